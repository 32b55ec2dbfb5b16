#!/usr/bin/env bash
# hcomm-mock's arguments, exit statuses and environment.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
mock=$build/hcomm-mock

exits 0 "$mock" --help
shows '^Usage'
exits 0 "$mock" --version
shows '^hcomm-mock [0-9]'
exits 2 "$mock"
shows '^Usage' err
exits 2 "$mock" walk
complained "unknown command 'walk'"
exits 2 "$mock" run --
complained 'no command'
exits 2 "$mock" run --fabric
complained 'needs a value'
exits 2 "$mock" run --fabrik x -- true
complained "unknown option '--fabrik'"
exits 2 "$mock" run -- ./absent
complained "cannot run './absent'"
exits 7 "$mock" run -- sh -c 'echo --help; exit 7'
shows '^--help$'
exits 2 "$mock" run --fabric absent.json -- true
complained 'absent.json: cannot read'
exits 2 "$mock" run --fabric . -- true
complained 'regular file'

echo '{"version": 1, "network": {"no_such_key": 1}}' >bad.json
exits 2 "$mock" run --fabric bad.json -- true
complained 'bad.json: network'
HCOMM_MOCK_FABRIC=bad.json exits 2 "$mock" run -- true
complained 'bad.json: network'

echo '{"version": 1, "faults": [{"kind": "memlock", "bytes": 8192}]}' >'my fabric.json'
exits 0 "$mock" run '--fabric=my fabric.json' printenv HCOMM_MOCK_FABRIC
shows '^/.*/my fabric.json$'
exits 0 "$mock" run --fabric 'my fabric.json' -- bash -c 'ulimit -l'
shows '^8$'
LD_LIBRARY_PATH='' exits 0 "$mock" run -- printenv LD_LIBRARY_PATH
shows '^/[^:]*/lib/hcomm_mock$'
LD_LIBRARY_PATH=/kept exits 0 "$mock" run -- printenv LD_LIBRARY_PATH
shows '/lib/hcomm_mock:/kept$'

ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=libm.so.6 exits 0 "$mock" run -- "$mock" run -- printenv LD_PRELOAD
shows '^libm.so.6:[^:]*libhcomm_mock_host.so$'

echo '{"version": 1, "devices": [{"name": "a", "kind": "verbs", "profile": "mlx4"}]}' >bad.json
exits 2 "$mock" run --fabric bad.json -- true
shows 'profile.*mlx5.*bnxt_re.*hns.*irdma.*rxe' "$scratch/err"
echo '{"version": 1, "devices": [{"name": "a", "kind": "verbs", "profile": "hns", "follows": "soft_roce"}]}' >bad.json
exits 2 "$mock" run --fabric bad.json -- true
complained 'only one of the two'

# Installed, the program is in bin/ beside lib/.
mkdir -p prefix/bin
cp "$mock" prefix/bin
mock=prefix/bin/hcomm-mock
exits 2 "$mock" run -- true
complained 'mock libraries are not in'
mkdir -p prefix/lib/hcomm_mock
exits 0 "$mock" run -- printenv PATH
shows '^/[^:]*/prefix/lib/hcomm_mock/bin:'
