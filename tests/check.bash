# shellcheck shell=bash source=support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
