#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# The tools' default address crosses the fabric, so neither passes when every spine is dead.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
echo '{"version": 1, "network": {"faults": [{"kind": "dead", "switch": "spine0"},
    {"kind": "dead", "switch": "spine1"}]}}' >"$work/dead.json"

expect_network_error() {
    local tool=$1 status=0
    shift
    HCOMM_NIC_SIM_PEER_TIMEOUT_MS=200 "$HCOMM_BUILD_DIR/hcomm-mock" run --fabric "$work/dead.json" -- \
        "$HCOMM_BUILD_DIR/$tool" --protocol 1101 "$@" >"$work/output" 2>&1 || status=$?
    if ((status != 1)) || ! grep -q NETWORK "$work/output"; then
        echo "$tool $*: expected status 1 and a network error, got $status and:" >&2
        cat "$work/output" >&2
        exit 1
    fi
}

expect_network_error hcomm-perf --test write_lat --size 8 --duration-ms 100
expect_network_error hcomm-conform --only WRITE-001
