#!/usr/bin/env bash
# Runs a program that tests the socket back end, on a fabric of 2 leaves, 2 spines and 2 hosts of 2 ports.
set -euo pipefail
# shellcheck source=fabric.bash
source "$(dirname "$0")/fabric.bash"
isolate "$@"

make_fabric 2 2 1 2
start_lldpd host0 192.0.2.1 'p*'
"$@"
