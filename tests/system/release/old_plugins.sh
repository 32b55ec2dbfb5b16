#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Plugins built on the first release's kit load, move data and diagnose. Their source is in the repository's history.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
release=e170604
cd "$scratch"

mkdir old
git -C "$HCOMM_SOURCE_DIR" archive "$release" | tar -x -C old || fail "this needs a clone that has $release"
exits 0 cmake -S old -B old/build -G Ninja -DCMAKE_BUILD_TYPE=Debug -DHCOMM_BUILD_MOCKS=OFF -DHCOMM_BUILD_MONITOR=OFF
exits 0 cmake --build old/build --target hcomm_nic_{socket,roce,hccn}

on_mock() { "$build/hcomm-mock" run -- "$@"; }
plugins=$scratch/old/build/lib/hcomm_plugin
for name in socket roce hccn; do
    exits 0 on_mock "$build/hcomm-conform" "$plugins/libhcomm_nic_$name.so" --strict --only DIAG --only CAPS
done
export HCOMM_NIC_PLUGIN_SO=$plugins/libhcomm_nic_socket.so:$plugins/libhcomm_nic_roce.so
for protocol in 1100 1; do
    HCOMM_NIC_LOG_LEVEL=info exits 0 on_mock "$build/tests/allgather" "$protocol" 3
    complained "protocol[$protocol] handler["
    printed "3 of 3 ranks"
done
