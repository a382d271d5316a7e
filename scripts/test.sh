#!/usr/bin/env bash
# Installs the services, runs every test, and ends by listing the tests that lacked a service.
# Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo=${CARGO:-cargo}

# Only Linux has network namespaces.
linux_only=()
[ "$(uname)" != Linux ] || linux_only=(iproute2)

# Installing mostly waits for the network, so the build goes on meanwhile. The end-to-end tests run
# the binary, which `cargo test` alone need not build.
scripts/services.sh install build
scripts/services.sh install redis postgresql kafka opensearch elasticsearch registry s3 python_clients node_clients go_clients jdbc browser browser_clients ${linux_only[@]+"${linux_only[@]}"} &
installer=$!
$cargo build --workspace --bins --tests || { wait $installer; exit 1; }
# Outside CI, a service that cannot be had costs only the tests that need it.
wait $installer || [ "${CI:-}" != true ]

# Most tests spend more time waiting for servers than computing.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(getconf _NPROCESSORS_ONLN) + 2))}

FRESHET_LEFT_OUT=$(mktemp)
export FRESHET_LEFT_OUT
trap 'rm -f "$FRESHET_LEFT_OUT"' EXIT

status=0
$cargo test --workspace --no-fail-fast "$@" || status=$?

if [ -s "$FRESHET_LEFT_OUT" ]; then
    echo
    echo '******************** THESE TESTS WERE LEFT OUT ********************'
    sort -u "$FRESHET_LEFT_OUT"
    echo
    echo 'They count as passed above, but did not run. To see what to install:'
    echo '    scripts/services.sh install redis postgresql kafka opensearch elasticsearch registry s3 python_clients node_clients go_clients jdbc browser browser_clients'
    echo '*******************************************************************'
fi >&2
exit $status
