#!/bin/sh
# The image's entry point. The container listens on every address, so the server needs a password;
# without one, this shows the command to use instead.
set -eu

needs_password() {
    [ "${1:-}" = serve ] && [ -z "${FRESHET_PASSWORD:-}" ] || return 1
    case $(printf %s "${FRESHET_TRUST:-}" | tr '[:upper:]' '[:lower:]') in
    true | t | yes | y | on | 1) return 1 ;;
    esac
    for argument in "$@"; do
        case $argument in --trust | --help | -h) return 1 ;; esac
    done
}

# Flags alone, as in `docker run freshet --workers 2`, are meant for `serve`.
case ${1:-} in
--help | -h | --version | -V) ;;
'' | -*) set -- serve "$@" ;;
esac

if needs_password "$@"; then
    cat >&2 <<'MESSAGE'
Freshet needs a password, because this container listens on every address. Choose one:

    docker run -e FRESHET_PASSWORD=your-password -p 4566:4566 -v freshet-data:/var/lib/freshet freshet

Then connect with:

    psql -h localhost -p 4566 -U root -d dev

To let anyone who can reach the port in without a password, add --trust after the image's name.
MESSAGE
    exit 2
fi
exec freshet "$@"
