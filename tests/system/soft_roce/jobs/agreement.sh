#!/bin/sh
# The kernel still does what the mock is held to. With --record, prints the transcript anew;
# run that through in_guest.sh, and drop the carriage returns that its console adds.
set -eu
transcript=$HCOMM_SOURCE_DIR/tests/support/soft-roce.tsv
ip link set wire1 mtu 1500
trap 'ip link set wire1 mtu 4200' EXIT
if [ "${1:-}" = --record ]; then
    "$HCOMM_BUILD_DIR/tests/test_verbs_agreement" | grep "$(printf '\t')"
else
    "$HCOMM_BUILD_DIR/tests/test_verbs_agreement" "$transcript"
fi
