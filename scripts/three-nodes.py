#!/usr/bin/env python3
"""Stands in for `freshet serve`, and runs three processes. For test suites that take a binary.

    FRESHET_BIN=target/debug/freshet scripts/three-nodes.py serve --listen 127.0.0.1:4566

This process becomes node 2, with the flags given, so clients are relayed. They are let in once the
cluster has formed. The other nodes and their data last only as long as this process does.
"""

from __future__ import annotations

import contextlib
import os
import random
import secrets
import signal
import socket
import subprocess
import sys
import tempfile

NODES = 3
# Below the range from which the system numbers outgoing connections.
PORTS = range(15_000, 32_000)


def free_addresses() -> list[str]:
    addresses: set[str] = set()
    while len(addresses) < NODES:
        port = random.choice(PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            addresses.add(f"127.0.0.1:{port}")
    return sorted(addresses)


def keep_other_nodes(binary: str, lifeline: int) -> None:
    """Runs every node but the last, until the other end of `lifeline` closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    common = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--init", os.devnull]
    with tempfile.TemporaryDirectory(prefix="freshet-nodes-") as directory:
        nodes = [
            subprocess.Popen(
                [binary, "serve", "--node", str(node), "--data-dir", f"{directory}/{node}", *common]
            )
            for node in range(NODES - 1)
        ]
        os.read(lifeline, 1)
        for process in nodes:
            process.kill()
            process.wait()


def main() -> None:
    binary = os.environ.get("FRESHET_BIN")
    if not binary or sys.argv[1:2] != ["serve"]:
        sys.exit(__doc__)
    os.environ["FRESHET_CLUSTER"] = ",".join(free_addresses())
    os.environ["FRESHET_CLUSTER_SECRET"] = secrets.token_hex(32)
    os.environ.setdefault("FRESHET_WORKERS", "1")
    # A pipe closes even when its holder gets SIGKILL.
    lifeline, held = os.pipe()
    if os.fork() == 0:
        os.close(held)
        keep_other_nodes(binary, lifeline)
    else:
        os.set_inheritable(held, True)
        os.execv(binary, [binary, *sys.argv[1:], "--node", str(NODES - 1)])


if __name__ == "__main__":
    main()
