#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# The tools' default address crosses the fabric, so neither passes when every spine is dead.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

echo '{"version": 1, "network": {"faults": [{"kind": "dead", "switch": "spine0"},
    {"kind": "dead", "switch": "spine1"}]}}' >"$scratch/dead.json"

fails_on_the_network() {
    HCOMM_NIC_SIM_PEER_TIMEOUT_MS=200 exits 1 "$build/hcomm-mock" run --fabric "$scratch/dead.json" -- \
        "$build/$1" --protocol 1101 "${@:2}"
    grep -q NETWORK "$scratch"/{out,err} || fail "$1 names no network error"
}

fails_on_the_network hcomm-perf --test write_lat --size 8 --duration-ms 100
fails_on_the_network hcomm-conform --only WRITE-001
