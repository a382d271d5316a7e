#!/usr/bin/env bash
# Builds the Dockerfile and checks the image, with neither a Docker engine nor an image registry.
#
#   check-container.sh          all three steps:
#   check-container.sh bases    make base images from debootstrap and this machine's Rust (kept)
#   check-container.sh build    build the image on them
#   check-container.sh check    run the image, and check what it promises
#
# Needs Linux, root, and buildah, debootstrap, iproute2 and psql.
set -euo pipefail
cd "$(dirname "$0")/.."

export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
runtime_base=localhost/freshet-runtime-base
build_base=localhost/freshet-build-base
image=localhost/freshet
password='container-check'
container='' server=''

fail() {
    echo "FAILED: $*" >&2
    [ ! -f "$scratch/log" ] || cat "$scratch/log" >&2
    exit 1
}

# Runs a command that must succeed, and says what that shows.
expect() {
    local promise=$1
    shift
    "$@" >/dev/null || fail "$promise"
    echo "ok: $promise"
}

clean_up() {
    if [ -n "$server" ]; then
        kill -KILL "$(cat "$scratch/run/pid")" 2>/dev/null || true
        wait "$server" || true
    fi
    [ -z "$container" ] || buildah rm "$container" >/dev/null
    rm -rf --one-file-system "$scratch"
}

commit_container() {
    buildah commit --quiet --rm --format docker "$container" "$1" >/dev/null
    container=''
}

make_bases() {
    local file
    if ! buildah inspect --type image $runtime_base >/dev/null 2>&1; then
        echo "making $runtime_base"
        debootstrap --variant=minbase bookworm "$scratch/root" >"$scratch/log" || fail debootstrap
        rm -f "$scratch"/root/var/cache/apt/archives/*.deb
        container=$(buildah from scratch)
        buildah add --quiet "$container" "$scratch/root" /
        buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
            "$container"
        commit_container $runtime_base
    fi
    if ! buildah inspect --type image $build_base >/dev/null 2>&1; then
        echo "making $build_base"
        container=$(buildah from --pull-never $runtime_base)
        for file in bin lib; do
            buildah add --quiet "$container" "$(rustc --print sysroot)/$file" "/usr/local/$file"
        done
        # Cargo must reach its registry as it does from this machine.
        buildah add --quiet "$container" /etc/ssl/certs/ca-certificates.crt /etc/cargo-ca.crt
        buildah config --env CARGO_HTTP_CAINFO=/etc/cargo-ca.crt "$container"
        file=${CARGO_HOME:-$HOME/.cargo}/config.toml
        [ ! -f "$file" ] || buildah add --quiet "$container" "$file" /root/.cargo/config.toml
        commit_container $build_base
    fi
}

build_image() {
    # The OCI format has no place for a health check.
    buildah bud --pull-never --format docker --tag $image \
        --build-arg BUILD_IMAGE=$build_base --build-arg RUNTIME_IMAGE=$runtime_base .
}

setting() { buildah inspect --type image --format "{{$1}}" $image; }
inside() { buildah run --volume "$scratch/volume:/var/lib/freshet" "$@"; }
new_container() {
    container=$(buildah from --pull-never $image)
    # Otherwise buildah picks at random between the volume given to it and one of its own.
    buildah config --volume /var/lib/freshet- "$container"
}
fails() { ! "$@" 2>/dev/null; }

# A server that listened on 127.0.0.1 alone would refuse 127.0.0.2.
query() {
    PGPASSWORD=${2:-$password} psql -h 127.0.0.2 -p 4566 -U root -d dev -XwqAt -c "$1"
}

start_server() {
    local attempt
    # shellcheck disable=SC2016,SC2086
    inside --env FRESHET_PASSWORD=$password --volume "$scratch/run:/run/check" "$container" -- \
        sh -c 'echo $$ >/run/check/pid && exec "$@"' sh $start_command >"$scratch/log" 2>&1 &
    server=$!
    for attempt in $(seq 60); do
        if is_healthy 2>/dev/null; then return; fi
        kill -0 $server 2>/dev/null || break
        sleep 1
    done
    fail "the health check did not pass in $attempt attempts"
}

stop_server() {
    local status=0
    kill -TERM "$(cat "$scratch/run/pid")"
    wait $server || status=$?
    server=''
    return $status
}

is_healthy() {
    # shellcheck disable=SC2086
    inside "$container" -- $health_command
}

check_image() {
    local status=0
    ip link set lo up
    start_command=$(setting 'range .Docker.Config.Entrypoint}}{{.}} {{end')
    start_command+=$(setting 'range .Docker.Config.Cmd}}{{.}} {{end')
    health_command=$(setting 'range slice .Docker.Config.Healthcheck.Test 1}}{{.}} {{end')
    new_container
    # As Docker does, give the new volume the owner of the directory that it covers.
    install -d -o "$(buildah run "$container" -- stat -c %u /var/lib/freshet)" \
        "$scratch/volume" "$scratch/run"

    expect 'it does not run as root' test "$(inside "$container" -- id -u)" -ne 0
    expect 'it has CA certificates' inside "$container" -- test -s /etc/ssl/certs/ca-certificates.crt
    expect 'it has no compiler' fails inside "$container" -- sh -c 'command -v cc || command -v cargo'
    expect 'it declares the volume' grep /var/lib/freshet <<<"$(setting .Docker.Config.Volumes)"

    # shellcheck disable=SC2086
    inside "$container" -- timeout 30 $start_command >"$scratch/log" 2>&1 || status=$?
    expect 'without a password it refuses to start' test $status -eq 2
    expect 'and prints the docker run line' grep 'docker run .*FRESHET_PASSWORD' "$scratch/log"
    expect 'the health check fails while nothing runs' fails is_healthy

    start_server
    echo 'ok: the health check passes'
    expect 'psql connects on another address' query 'SELECT 1'
    expect 'a wrong password is refused' fails query 'SELECT 1' wrong
    query 'CREATE TABLE numbers (n int)'
    query 'CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM numbers'
    query 'INSERT INTO numbers VALUES (20), (22)'
    expect 'SIGTERM stops it cleanly' stop_server

    buildah rm "$container" >/dev/null
    new_container
    start_server
    expect 'a new container finds the data in the volume' test "$(query 'SELECT n FROM total')" = 42
    stop_server
}

# In a network of its own, the image can use its usual ports and is exposed to nobody.
check_in_private_network() { unshare --net scripts/check-container.sh check-here; }

scratch=$(mktemp -d)
trap clean_up EXIT
[ "$(id -u)" = 0 ] || fail 'this check needs root'
for program in buildah debootstrap ip psql; do
    command -v $program >/dev/null ||
        fail "no $program; run: apt-get install buildah debootstrap iproute2 postgresql-client"
done

case ${1:-all} in
bases) make_bases ;;
build) build_image ;;
check) check_in_private_network ;;
check-here) check_image ;;
all)
    make_bases
    build_image
    check_in_private_network
    ;;
*) fail "usage: $0 [bases | build | check]" ;;
esac
