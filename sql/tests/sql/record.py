#!/usr/bin/env python3
"""Rewrites the answers in postgres.txt with those of a real PostgreSQL.

Usage: record.py PORT. The server is on 127.0.0.1 and trusts the user postgres. Nothing is kept.
"""

import pathlib
import socket
import struct
import sys

path = pathlib.Path(__file__).with_name("postgres.txt")
stream = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rwb")


def exchange(*messages):
    """Sends the messages and returns the last reply of each kind."""
    for kind, body in messages:
        stream.write(kind + struct.pack("!i", len(body) + 4) + body)
    stream.flush()
    replies = {}
    while b"Z" not in replies:
        kind, length = struct.unpack("!ci", stream.read(5))
        replies[kind] = stream.read(length - 4)
    return replies


def run(sql):
    return exchange((b"Q", sql.encode() + b"\0"))


def type_name(oid):
    return run(f"SELECT typname FROM pg_type WHERE oid = {oid}")[b"D"][6:].decode()


def answer(sql):
    run("SAVEPOINT attempt")
    if sql.startswith(("CREATE", "DROP")):
        replies = run(sql)
    else:
        replies = exchange((b"P", b"\0" + sql.encode() + b"\0\0\0"), (b"D", b"S\0"), (b"S", b""))
    if b"E" in replies:
        run("ROLLBACK TO attempt")
        fields = {field[:1]: field[1:] for field in replies[b"E"].decode().split("\0")}
        return f"{fields['C']} at {fields.get('P', '-')}: {fields['M']}"
    oids = struct.iter_unpack("!I", replies.get(b"t", b"")[2:])
    items = [f"${number} {type_name(oid)}" for number, (oid,) in enumerate(oids, 1)]
    rest = replies.get(b"T", b"")[2:]
    while rest:
        name, rest = rest.split(b"\0", 1)
        items.append(f"{name.decode()} {type_name(struct.unpack('!I', rest[6:10])[0])}")
        rest = rest[18:]
    return f"({', '.join(items)})"


exchange((b"", struct.pack("!i", 3 << 16) + b"user\0postgres\0client_encoding\0UTF8\0\0"))
run("BEGIN")
lines = []
for line in path.read_text().splitlines():
    if not line or line.startswith("#"):
        lines.append(line)
    elif not line.startswith(" "):
        lines += [line, "  " + answer(line)]
path.write_text("\n".join(lines) + "\n")
