# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
# What every shell test shares: a scratch folder, and checks. No check here holds when its own command fails.
set -euo pipefail

# shellcheck disable=SC2034
build=${HCOMM_BUILD_DIR:?run this through ctest}
scratch=$(mktemp -d -t hcomm-test.XXXXXX)
started=() # processes to end at exit
patience_s=60

# A process that has only just been forked can miss SIGTERM, so it is repeated.
end_started() {
    local deadline=$((SECONDS + 10)) process
    for process in "${started[@]}"; do
        while kill -s "$( ((SECONDS < deadline)) && echo TERM || echo KILL)" "$process" 2>/dev/null; do sleep 0.1; done
    done
    started=()
}

end_test() {
    local status=$? command=$BASH_COMMAND
    ((BASHPID == $$)) || return
    if [[ -e $scratch/.failed ]]; then
        status=1
    elif ((status != 0)); then
        report_failure "'$command' ended with $status"
    fi
    end_started
    rm -rf "$scratch"
    exit "$status"
}
trap end_test EXIT

report_failure() {
    tail -v -n 40 "$scratch"/{*.log,output/*/alerts.jsonl,out,err} >&2 2>/dev/null || true
    echo "FAIL: $1" >&2
}

# The mark fails the test even from a subshell whose status nobody reads.
fail() {
    : >"$scratch/.failed"
    report_failure "$* (called from lines ${BASH_LINENO[*]})"
    exit 1
}

# exits STATUS COMMAND...: keeps its output in $scratch/out and err, and adds both to the file $transcript, if set.
exits() {
    local status=0
    (($# > 1)) || fail "there is no command to run"
    "${@:2}" >"$scratch/out" 2>"$scratch/err" || status=$?
    [[ -z ${transcript:-} ]] || cat "$scratch/out" "$scratch/err" >>"$transcript"
    [[ $status == "$1" ]] || fail "'${*:2}' exited with $status, not $1"
}

# found GREP_OPTION PATTERN FILE
found() { { [[ -n $2 ]] && grep -q "$1" -- "$2" "$3"; } || fail "${3##*/} lacks '$2'"; }
printed() { found -F "$1" "$scratch/out"; }
complained() { found -F "$1" "$scratch/err"; }
# shows EXTENDED_PATTERN [FILE]
shows() { found -E "$1" "${2-$scratch/out}"; }

# satisfies JQ_FILTER FILE: it gives results, all true. `jq -e` passes an empty file, and reads only the last result.
satisfies() { jq -en "[inputs | ($1)] | length > 0 and all" "$2" >/dev/null; }
# json_holds JQ_FILTER [FILE]
json_holds() { satisfies "$1" "${2-$scratch/out}" || fail "${2-stdout} does not satisfy $1"; }

# prints TEXT COMMAND...: it succeeds with just that output, whitespace at the ends aside. TEXT may be empty.
prints() {
    local output
    (($# > 1)) || fail "there is no command to run"
    output=$("${@:2}") || fail "'${*:2}' exited with $?"
    read -rd '' output <<<"$output" || true
    [[ $output == "$1" ]] || fail "'${*:2}' printed '$output', not '$1'"
}

# not COMMAND...: it answers no, which is status 1 and nothing on stderr. Its stdin cannot be read, so give it files.
not() {
    local status=0 errors
    { errors=$("$@" 2>&1 >&3 0>/dev/null) || status=$?; } 3>&2
    ((status != 0)) || fail "'$*' should not hold"
    [[ $status == 1 && -z $errors ]] || fail "'$*' gave no answer, but status $status and: $errors"
}

# eventually COMMAND...: repeats it until it succeeds, for $patience_s seconds.
eventually() {
    local deadline=$((SECONDS + patience_s))
    (($# > 0)) || fail "there is no command to run"
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 0.1
    done
}
