#!/usr/bin/env bash
# Checks the formatting of, and lints, the Rust, C, shell, Python, Java, Go, JavaScript and CSS in the project.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo=${CARGO:-cargo}
locate() { scripts/services.sh locate "$1"; }

scripts/services.sh install build shellcheck ruff clang_format java_format node_clients browser_clients go_clients

$cargo fmt --all --check
$cargo clippy --workspace --all-targets -- -D warnings
c_files=(tests/src/disk/*.c tests/tests/e2e/containment/*.c)
"$(locate clang_format)" --dry-run --Werror "${c_files[@]}"
# These stand in for functions of glibc.
[ "$(uname)" != Linux ] || cc -fsyntax-only -Wall -Wextra -Werror "${c_files[@]}"
"$(locate shellcheck)" .ci/run scripts/*.sh
"$(locate ruff)" format --no-cache --check .
"$(locate ruff)" check --no-cache .
"$(locate java)" -jar "$(locate java_format)"/google-java-format-*-all-deps.jar \
    --aosp --dry-run --set-exit-if-changed bench/flink/*.java scripts/elasticsearch/*.java tests/clients/jdbc/*.java
"$(locate node)" "$(locate node_clients)/node_modules/.bin/prettier" --check tests/clients/node/*.js
go=$(locate go)
"$("$go" env GOROOT)/bin/gofmt" -d tests/clients/pgx | (! grep .)
GOMODCACHE=$(locate go_clients) "$go" -C tests/clients/pgx vet ./...

# The type checker and the linter look for their packages beside their settings.
modules=tests/console/node_modules
ln -sfn "$(locate browser_clients)/node_modules" $modules
PATH="$(dirname "$(locate node)"):$PATH"
$modules/.bin/prettier --print-width 100 --check examples/*.{yml,yaml} server/console/*.{js,html} \
    server/console/style tests/console/*.{js,mjs}
$modules/.bin/eslint --config tests/console/eslint.config.mjs server/console tests/console
$modules/.bin/tsc --project tests/console
for file in server/console/vendor/dagre.esm.js*; do
    cmp "$file" "$modules/@dagrejs/dagre/dist/${file##*/}"
done
