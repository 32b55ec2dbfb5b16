#!/usr/bin/env bash
# hcomm-mock's arguments, exit statuses and environment.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mock=$HCOMM_BUILD_DIR/hcomm-mock

# expect STATUS PATTERN ARGUMENT...
expect() {
    local status=0
    "$mock" "${@:3}" >out 2>&1 || status=$?
    [[ $status == "$1" ]] && grep -Eq -- "$2" out && return
    echo "FAILED: hcomm-mock ${*:3}: expected status $1 and '$2'; got status $status and:" >&2
    cat out >&2
    exit 1
}

expect 0 '^Usage' --help
expect 0 '^hcomm-mock [0-9]' --version
expect 2 '^Usage'
expect 2 "unknown command 'walk'" walk
expect 2 'no command' run --
expect 2 'needs a value' run --fabric
expect 2 "unknown option '--fabrik'" run --fabrik x -- true
expect 2 "cannot run './absent'" run -- ./absent
expect 7 '^--help$' run -- sh -c 'echo --help; exit 7'
expect 2 'absent.json: cannot read' run --fabric absent.json -- true
expect 2 'regular file' run --fabric . -- true

echo '{"version": 1, "network": {"no_such_key": 1}}' >bad.json
expect 2 'bad.json: network' run --fabric bad.json -- true
HCOMM_MOCK_FABRIC=bad.json expect 2 'bad.json: network' run -- true

echo '{"version": 1, "faults": [{"kind": "memlock", "bytes": 8192}]}' >'my fabric.json'
expect 0 '^/.*/my fabric.json$' run '--fabric=my fabric.json' printenv HCOMM_MOCK_FABRIC
expect 0 '^8$' run --fabric 'my fabric.json' -- bash -c 'ulimit -l'
LD_LIBRARY_PATH='' expect 0 '^/[^:]*/lib/hcomm_mock$' run -- printenv LD_LIBRARY_PATH
LD_LIBRARY_PATH=/kept expect 0 '/lib/hcomm_mock:/kept$' run -- printenv LD_LIBRARY_PATH

# Installed, the program is in bin/ beside lib/.
mkdir -p prefix/bin
cp "$mock" prefix/bin
mock=prefix/bin/hcomm-mock
expect 2 'mock libraries are not in' run -- true
mkdir -p prefix/lib/hcomm_mock
expect 0 '^/[^:]*/prefix/lib/hcomm_mock/bin:' run -- printenv PATH
