#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Each check passes when it should, and fails both when it is untrue and when its command is broken.
# shellcheck disable=SC2016
set -euo pipefail

# gives STATUS SCRIPT
gives() {
    local status=0 output
    output=$(bash -c 'source "$HCOMM_SOURCE_DIR/tests/support/check.bash"; cd "$scratch"; echo word >file; '"$2" 2>&1) ||
        status=$?
    [[ $status == "$1" && ($1 == 0 || $output == *FAIL:*) ]] || { echo "'$2' gave $status and: $output" && exit 1; }
}

gives 0 'exits 3 sh -c "echo a; echo b >&2; exit 3"; printed a; complained b; shows "^a$"; shows "^w" file'
gives 1 'exits 0 false'
gives 1 'exits 0'
gives 1 'exits "" true'
gives 1 'exits 0 echo a; printed b'
gives 1 'exits 0 echo a; printed ""'
gives 1 'exits 0 echo a; complained a'
gives 1 'exits 0 echo a; shows a ""'
gives 1 'shows a absent'

gives 0 'exits 0 echo "[1, 2]"; json_holds ".[] > 0"'
gives 1 'exits 0 echo "[0, 2]"; json_holds ".[] > 0"'
gives 1 'exits 0 echo "[]"; json_holds ".[] > 0"'
gives 1 'exits 0 true; json_holds ".a == 1"'
gives 1 'json_holds true file'

gives 0 'prints 0 echo "  0"; prints "" find . -name absent'
gives 1 'prints 0 true'
gives 1 'prints 0 printf "0\n1\n"'
gives 1 'prints "" find absent'

gives 0 'not grep other file'
gives 1 'not grep word file'
gives 1 'not grep other file absent'
gives 1 'not grep other </dev/null'
gives 1 'not no-such-command'
gives 1 'not cat absent'
gives 1 'not'

gives 0 '(sleep 0.2; touch later) & eventually test -e later'
gives 1 'patience_s=0; eventually false'
gives 1 ': "$(fail in a subshell)"'
gives 1 'false'

# Nothing is left behind.
read -r folder process < <(bash -c 'source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
    sleep 60 >/dev/null & started+=($!); echo "$scratch $!"' | tail -n 1)
[[ $folder == /* && ! -e $folder && $process -gt 0 && ! -e /proc/$process ]]
