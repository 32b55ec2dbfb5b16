#!/usr/bin/env bash
# fault-walk passes a program that handles failures well, and names each way of handling them badly.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

# judged STATUS VERDICT WAY [OPTION...]
judged() {
    exits "$1" "$build/tests/fault-walk" --memory --same-output "${@:4}" -- "$build/tests/fault_specimen" "$3"
    printed "$2"
}

judged 0 "2 calls failed in turn: 2 gave an error, 0 were overcome; 0 findings" well
judged 1 "At least 3" well --at-least 3
judged 1 "0 calls failed" well --skip-call malloc
judged 1 "0 calls failed" well --program another
judged 1 "fails the check: status 1" well --check "((FAULT_STATUS == 0))"
judged 1 "leaks memory" memory
judged 1 "leaks a descriptor" descriptor
judged 1 "leaves a thread" thread
judged 1 "leaves a process" process --timeout 3 --depth 0
judged 1 "hangs" hang --timeout 3 --depth 0
judged 1 "dies by a signal" signal
judged 1 "does not name the cause" mute
judged 1 "exits with the wrong status" status
judged 1 "succeeds with other output" success
