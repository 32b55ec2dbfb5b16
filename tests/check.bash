# shellcheck shell=bash
# What the tests of programs share: a scratch folder, and checks on a command's status and output.
set -euo pipefail

build=${HCOMM_BUILD_DIR:?run this through ctest}
scratch=$(mktemp -d "$build/tests/scratch-XXXXXX")
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "FAIL: $*" >&2
    cat "$scratch/out" "$scratch/err" >&2 2>/dev/null || true
    exit 1
}

# exits STATUS COMMAND...: runs it, keeping its output for the checks below.
exits() {
    local status=0
    "${@:2}" >"$scratch/out" 2>"$scratch/err" || status=$?
    ((status == $1)) || fail "'${*:2}' exited with $status, not $1"
}

printed() { grep -qF -- "$1" "$scratch/out" || fail "stdout lacks '$1'"; }
complained() { grep -qF -- "$1" "$scratch/err" || fail "stderr lacks '$1'"; }
json_holds() { jq -e "$1" "$scratch/out" >/dev/null || fail "stdout does not satisfy $1"; }
