#!/usr/bin/env bash
# Finds, or installs, what the build, the tests and the benchmark need.
#
#   services.sh install NAME...   installs what is missing; fails if anything still is
#   services.sh locate NAME       prints where NAME is; fails if it is missing
#
# `locate` changes nothing, and is how the test harness finds its services. `install` uses the
# system's package manager only when that needs no sudo; otherwise it prints the one command.
# Keep this runnable by bash 3.2, which macOS ships.
set -euo pipefail

names="build redis postgresql java maven openssl kafka flink shellcheck ruff clang_format java_format"
names="$names opensearch elasticsearch registry python node go python_clients node_clients go_clients jdbc"
names="$names browser browser_clients s3 iproute2"
project=$(cd "$(dirname "$0")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/freshet
# Pinned, because formatting differs between versions.
ruff=ruff==0.17.8
clang_format=clang-format==23.1.3
# Pinned, because the tests start it by its jars and not by its script.
opensearch=opensearch=3.5.0
# A server with the API of S3. Pinned, because its flags differ between versions.
seaweedfs=seaweedfs=4.18
elasticsearch_version=${FRESHET_TEST_ELASTICSEARCH:-8.19.5}
# A schema registry with Confluent's API. Maven has this version with its libraries in one archive.
registry=apicurio-registry-app:2.3.1.Final
maven_plugin=org.apache.maven.plugins:maven-dependency-plugin:3.8.1

say() { printf 'freshet: %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }
is_root() { [ "$(id -u)" = 0 ]; }

# These refuse to run as root, and the user they run as instead cannot enter root's home.
if is_root; then
    public_cache=/var/cache/freshet
else
    public_cache=$cache
fi
postgresql_prefix=$public_cache/postgresql
opensearch_prefix=$public_cache/opensearch
elasticsearch_home=$public_cache/elasticsearch-$elasticsearch_version

# Finding: each function prints a path, or fails.

locate_build() {
    # librdkafka's build also wants a C++ compiler.
    have pkg-config && have cc && have c++ && have make || return 1
    # Homebrew's OpenSSL may be off the compiler's own search path.
    # shellcheck disable=SC2046
    printf '#include <openssl/ssl.h>\n#include <zlib.h>\n' |
        cc $(pkg-config --cflags openssl 2>/dev/null) -E - >/dev/null 2>&1 || return 1
    command -v cc
}

locate_maven() { command -v mvn; }
locate_iproute2() { PATH=/usr/bin:/bin:$PATH:/usr/sbin:/sbin command -v ip; }
locate_openssl() { command -v openssl; }
locate_shellcheck() { command -v shellcheck || if_executable "$cache/shellcheck/bin/shellcheck"; }

locate_ruff() { if_executable "$cache/$ruff/bin/ruff"; }
locate_clang_format() { if_executable "$cache/$clang_format/clang_format/data/bin/clang-format"; }

locate_redis() {
    command -v redis-server || if_executable "$cache/redis/bin/redis-server"
}

# Only conda-forge has it. The folder holds its Java too.
locate_opensearch() {
    [ -f "$opensearch_prefix/libexec/opensearch/agent/opensearch-agent.jar" ] &&
        [ -x "$opensearch_prefix/bin/java" ] && echo "$opensearch_prefix"
}

locate_s3() { if_executable "$cache/seaweedfs/bin/weed"; }

locate_elasticsearch() { [ -d "$elasticsearch_home" ] && echo "$elasticsearch_home"; }

if_executable() {
    [ -x "$1" ] && echo "$1"
}

# The folder of the newest PostgreSQL that has both the server and psql.
locate_postgresql() {
    local folder major newest='' newest_major=0
    for folder in "$postgresql_prefix/bin" /usr/lib/postgresql/*/bin /usr/pgsql-*/bin \
        /opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin \
        "$(dirname "$(command -v initdb || echo /)")"; do
        if [ -x "$folder/initdb" ] && [ -x "$folder/psql" ]; then
            major=$(postgresql_major "$folder")
            if [ "${major:-0}" -gt "$newest_major" ]; then
                newest=$folder newest_major=$major
            fi
        fi
    done
    [ -n "$newest" ] && echo "$newest"
}

postgresql_major() {
    "$1/postgres" --version 2>/dev/null | sed -n 's/^[^0-9]*\([0-9][0-9]*\).*/\1/p'
}

# A JDK, 17 or later: Kafka 4 needs that version, and the Flink job needs the compiler.
locate_java() {
    local java major
    for java in "${JAVA_HOME:-/nonexistent}/bin/java" "$(command -v java || true)" \
        "$cache/java/lib/jvm/bin/java" /usr/lib/jvm/*/bin/java \
        /opt/homebrew/opt/openjdk*/bin/java /usr/local/opt/openjdk*/bin/java; do
        if [ -x "$java" ] && [ -x "${java}c" ]; then
            major=$("$java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
            if [ "${major:-0}" -ge 17 ]; then
                echo "$java"
                return
            fi
        fi
    done
    return 1
}

locate_node() { { have npm && command -v node; } || if_executable "$cache/node/bin/node"; }
locate_go() { command -v go || if_executable "$cache/go/bin/go"; }

locate_browser() {
    command -v chromium || command -v chromium-browser || command -v google-chrome ||
        if_executable '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome'
}

# The pinned clients need Python 3.11 to 3.13, and Debian leaves ensurepip out of its own.
locate_python() {
    local python check='import ensurepip, sys; sys.exit(not 11 <= sys.version_info[1] <= 13)'
    for python in python3 python3.13 python3.12 python3.11 "$cache/python/bin/python3"; do
        if "$python" -c "$check" 2>/dev/null; then
            command -v "$python"
            return
        fi
    done
    return 1
}

# Client libraries are kept under the checksum of the file that pins them. A Python environment
# cannot be moved, so a mark tells a complete folder from an interrupted one.
pins_of() {
    case $1 in
    python_clients) echo "$project/tests/clients/python/requirements.txt" ;;
    node_clients) echo "$project/tests/clients/node/package-lock.json" ;;
    browser_clients) echo "$project/tests/console/package-lock.json" ;;
    go_clients) echo "$project/tests/clients/pgx/go.sum" ;;
    esac
}
runner_of() { if [ "$1" = browser_clients ]; then echo node; else echo "${1%_clients}"; fi; }
clients_of() { echo "$cache/$1-$(cksum <"$(pins_of "$1")" | cut -d ' ' -f 1)"; }
locate_clients() { [ -f "$(clients_of "$1")/complete" ] && clients_of "$1"; }
locate_python_clients() { locate_clients python_clients; }
locate_node_clients() { locate_clients node_clients; }
locate_browser_clients() { locate_clients browser_clients; }
locate_go_clients() { locate_clients go_clients; }

# Jars are kept under the checksum of the pom that lists them, so a changed pom fetches anew.
pom_of() {
    case $1 in
    kafka) echo "$project/scripts/kafka/pom.xml" ;;
    flink) echo "$project/bench/flink/pom.xml" ;;
    jdbc) echo "$project/tests/clients/jdbc/pom.xml" ;;
    java_format) echo "$project/scripts/java-format/pom.xml" ;;
    esac
}
jars_of() { echo "$cache/$1-$(cksum <"$(pom_of "$1")" | cut -d ' ' -f 1)"; }
locate_jars() { [ -d "$(jars_of "$1")" ] && jars_of "$1"; }
locate_kafka() { locate_jars kafka; }
locate_flink() { locate_jars flink; }
locate_jdbc() { locate_jars jdbc; }
locate_java_format() { locate_jars java_format; }

registry_jar() { echo "$cache/${registry/:/-}/${registry/:/-}-runner.jar"; }
locate_registry() { [ -f "$(registry_jar)" ] && registry_jar; }

found() { "locate_$1" >/dev/null; }

# Installing.

package_manager() {
    local manager
    for manager in apt-get dnf brew; do
        if have $manager; then
            echo $manager
            return
        fi
    done
}

packages_of() {
    case $1:$2 in
    apt-get:build) echo build-essential pkg-config libssl-dev zlib1g-dev ;;
    dnf:build) echo gcc gcc-c++ make pkgconf-pkg-config openssl-devel zlib-devel ;;
    brew:build) echo pkgconf openssl@3 ;;
    apt-get:redis) echo redis-server ;;
    dnf:redis) echo /usr/bin/redis-server ;;
    dnf:postgresql) echo postgresql-server postgresql ;;
    brew:postgresql) echo postgresql@17 ;;
    apt-get:java) apt_jdk ;;
    dnf:java) echo java-21-openjdk-devel ;;
    brew:java) echo openjdk@21 ;;
    apt-get:python) echo python3-venv ;;
    dnf:python) echo python3.12 ;;
    brew:python) echo python@3.12 ;;
    apt-get:node | dnf:node) echo nodejs npm ;;
    apt-get:go | dnf:go) echo golang ;;
    apt-get:browser) echo chromium fonts-liberation ;;
    dnf:browser) echo chromium ;;
    brew:browser) echo google-chrome ;;
    dnf:iproute2) echo iproute ;;
    dnf:shellcheck) echo ShellCheck ;;
    *) echo "$2" ;;
    esac
}

# The default JDK of older releases is too old, and the newest releases no longer carry 17.
apt_jdk() {
    if apt-cache show openjdk-17-jdk-headless 2>/dev/null | grep '^Filename' >/dev/null; then
        echo openjdk-17-jdk-headless
    else
        echo default-jdk-headless
    fi
}

install_from_system() {
    local manager name packages=''
    manager=$(package_manager)
    if [ -z "$manager" ]; then
        say "no apt-get, dnf or brew here; please install: $*"
        return 1
    fi
    if [ "$manager" = apt-get ] && is_root; then
        apt-get update -qq >&2 || true
    fi
    for name in "$@"; do
        packages="$packages $(packages_of "$manager" "$name")"
    done
    if [ "$manager" != brew ] && ! is_root; then
        say "installing$packages needs root. Run this, then try again:"
        if [ "$manager" = apt-get ]; then
            printf '\n    sudo sh -c "apt-get update && apt-get install -y%s"\n\n' "$packages" >&2
        else
            printf '\n    sudo dnf install -y%s\n\n' "$packages" >&2
        fi
        return 1
    fi
    say "installing with $manager:$packages"
    # shellcheck disable=SC2086
    case $manager in
    apt-get)
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
        ;;
    dnf) dnf install -y -q $packages ;;
    brew) brew install $packages ;;
    esac >&2
}

install_from_conda() {
    have micromamba || return 1
    say "installing $2 from conda-forge into $1"
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2" >&2
}

install_from_pypi() {
    say "installing $2 from PyPI into $1"
    python3 -m pip install --quiet --target "$1" "$2" >&2
}

# conda-forge and PyPI need no root, and conda-forge's PostgreSQL is as new as the one Freshet follows.
try_without_root() {
    local folder
    case $1 in
    postgresql)
        if folder=$(locate_postgresql) && [ "$(postgresql_major "$folder")" -ge 17 ]; then
            return
        fi
        install_from_conda "$postgresql_prefix" 'postgresql>=17'
        ;;
    redis) is_root || found redis || install_from_conda "$cache/redis" redis-server ;;
    opensearch) found opensearch || install_from_conda "$opensearch_prefix" $opensearch ;;
    s3) found s3 || install_from_conda "$cache/seaweedfs" $seaweedfs ;;
    java) is_root || found java || install_from_conda "$cache/java" openjdk=21 ;;
    shellcheck) is_root || found shellcheck || install_from_conda "$cache/shellcheck" shellcheck ;;
    python) found python || install_from_conda "$cache/python" python=3.12 ;;
    node) found node || install_from_conda "$cache/node" nodejs ;;
    go) found go || install_from_conda "$cache/go" go-nocgo ;;
    ruff) found ruff || install_from_pypi "$cache/$ruff" $ruff || install_from_conda "$cache/$ruff" $ruff ;;
    clang_format) found clang_format || install_from_pypi "$cache/$clang_format" $clang_format ;;
    esac
}

install_jars() {
    local folder partial
    folder=$(jars_of "$1")
    say "fetching $1 with Maven into $folder"
    mkdir -p "$cache"
    # The folder appears only when complete, so an interrupted fetch is not mistaken for one.
    partial=$(mktemp -d "$folder.partial.XXXXXX")
    if mvn --batch-mode --quiet --file "$(pom_of "$1")" "$maven_plugin:copy-dependencies" \
        -DincludeScope=runtime -DoutputDirectory="$partial" >&2 && [ ! -d "$folder" ]; then
        mv "$partial" "$folder"
    else
        rm -rf "$partial"
    fi
}

install_registry() {
    local folder partial
    folder=$(dirname "$(registry_jar)")
    say "fetching the schema registry with Maven into $folder"
    mkdir -p "$cache"
    partial=$(mktemp -d "$folder.partial.XXXXXX")
    if (cd "$partial" && mvn --batch-mode --quiet "$maven_plugin:copy" -DoutputDirectory=. \
        -Dartifact="io.apicurio:$registry:tar.gz:all" && tar xzf ./*.tar.gz && rm ./*.tar.gz) >&2 &&
        [ ! -d "$folder" ]; then
        mv "$partial" "$folder"
    else
        rm -rf "$partial"
    fi
}

# The distribution that its makers publish for tests: the server and its security, and little else.
install_elasticsearch() {
    local partial artifact=org.elasticsearch.distribution.integ-test-zip:elasticsearch
    say "fetching elasticsearch with Maven into $elasticsearch_home"
    mkdir -p "$public_cache"
    partial=$(mktemp -d "$elasticsearch_home.partial.XXXXXX")
    if (
        cd "$partial" &&
            mvn --batch-mode --quiet "$maven_plugin:unpack" -DoutputDirectory="$partial" \
                -Dartifact="$artifact:$elasticsearch_version:zip" &&
            cd "elasticsearch-$elasticsearch_version" && add_analyzers
    ) >&2 && ! found elasticsearch; then
        mv "$partial/elasticsearch-$elasticsearch_version" "$elasticsearch_home"
    fi
    rm -rf "$partial"
}

# Makes a plugin of Analyzers.java, for the Elasticsearch in the current folder.
add_analyzers() {
    local bin plugin=plugins/analyzers
    bin=$(dirname "$(locate_java)")
    mkdir -p $plugin
    printf '%s\n' name=analyzers description=analyzers version=1 classname=freshet.Analyzers \
        java.version=17 "elasticsearch.version=$elasticsearch_version" >$plugin/plugin-descriptor.properties
    "$bin/javac" --release 17 -proc:none -cp 'lib/*' -d ../classes "$project/scripts/elasticsearch/Analyzers.java" &&
        "$bin/jar" --create --file $plugin/analyzers.jar -C ../classes .
}

install_clients() {
    local folder pins
    folder=$(clients_of "$1") pins=$(pins_of "$1")
    say "installing $1 into $folder"
    mkdir -p "$folder"
    case $1 in
    python_clients)
        "$(locate_python)" -m venv "$folder" &&
            "$folder/bin/pip" install --quiet --no-deps --requirement "$pins"
        ;;
    node_clients | browser_clients)
        cp "$pins" "${pins%/*}/package.json" "$folder" &&
            (cd "$folder" && PATH="$(dirname "$(locate_node)"):$PATH" npm ci --silent)
        ;;
    go_clients) GOMODCACHE=$folder "$(locate_go)" -C "${pins%/*}" mod download -modcacherw ;;
    esac >&2 && touch "$folder/complete"
}

install() {
    local name programs='' jars='' clients='' missing='' status=0
    for name in "$@"; do
        case $name in
        *_clients)
            programs="$programs $(runner_of "$name")"
            found "$name" || clients="$clients $name"
            ;;
        kafka | flink | java_format | jdbc | registry | elasticsearch)
            programs="$programs java"
            [ "$name" != kafka ] || programs="$programs openssl"
            found "$name" || programs="$programs maven" jars="$jars $name"
            ;;
        *) programs="$programs $name" ;;
        esac
    done
    for name in $names; do
        case "$programs " in *" $name "*)
            try_without_root "$name" || true
            if found "$name"; then
                continue
            elif [ "$name" = opensearch ] || [ "$name" = s3 ]; then
                say "still missing: $name, which micromamba installs from conda-forge"
                status=1
            else
                missing="$missing $name"
            fi
            ;;
        esac
    done
    if [ -n "$missing" ]; then
        # shellcheck disable=SC2086
        install_from_system $missing || true
    fi
    for name in $jars; do
        if found maven && found java; then
            case $name in
            registry | elasticsearch) "install_$name" ;;
            *) install_jars "$name" ;;
            esac
        fi
    done
    for name in $clients; do
        if found "$(runner_of "$name")"; then install_clients "$name" || true; fi
    done
    for name in $missing $jars $clients; do
        if ! found "$name"; then
            say "still missing: $name"
            status=1
        fi
    done
    return $status
}

usage() {
    echo "usage: $0 install NAME... | locate NAME" >&2
    echo "names: $names" >&2
    exit 2
}

[ $# -ge 2 ] || usage
action=$1
shift
for name in "$@"; do
    case " $names " in *" $name "*) ;; *) usage ;; esac
done
case $action in
install) install "$@" ;;
locate) "locate_$1" ;;
*) usage ;;
esac
