#!/usr/bin/env bash
# Runs a program that tests the socket back end, on a fabric of 2 leaves, 2 spines and 2 hosts of 2 ports.
# shellcheck source=isolated.bash
source "$HCOMM_SOURCE_DIR/tests/support/isolated.bash"
# shellcheck source=fabric.bash
source "$HCOMM_SOURCE_DIR/tests/support/fabric.bash"

make_fabric 2 2 1 2
start_lldpd host0 192.0.2.1 'p*'
"$@"
