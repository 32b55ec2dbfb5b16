#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# grow.sh [next_release]: every reader of extensions, with tables that are shorter and longer than its own.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"
unset ASCEND_HOME_PATH
socket=lib/hcomm_plugin/libhcomm_nic_socket.so

# all_is_read PROGRAM_FOLDER PLUGIN
all_is_read() {
    export HCOMM_NIC_PLUGIN_SO=$2
    exits 0 "$1/hcomm-info" --json "$2"
    json_holds '.plugins[0] | .extensions == ["caps", "diag"] and all(.warnings[]; contains("sanitizers")) and (.caps.options | length) > 0'
    json_holds '.plugins[0].caps.flags == ["data_plane", "strict", "cross_host"]'
    exits 0 "$1/hcomm-conform" "$2" --only CAPS-001,CAPS-003,DIAG-001,DIAG-002,DIAG-004 --json -
    json_holds '[.protocols[0].rules[] | select(.status == "passed") | .id | select(test("^(CAPS|DIAG)"))] | length == 5'
    exits 0 "$1/hcomm-monitor" inspect --backend socket --device lo counters --json
    json_holds 'has("tx_pfc")'
    exits 0 "$1/hcomm-monitor" inspect --backend socket --device lo trace 127.0.0.1 --json
    json_holds '.hops == ["127.0.0.1"]'
}

if [[ ${1:-} != next_release ]]; then
    export QUIRKY_BASE=$build/$socket
    quirky=$build/tests/libquirky_plugin.so
    touch later
    all_is_read "$build" "$quirky"

    mv later cut_tables
    exits 0 "$build/hcomm-info" "$quirky"
    shows 'its caps extension is ignored: .* and 80; expected .* at least 88'
    shows 'its diag extension is ignored: .* and 88; expected .* at least 96'
    exits 1 "$build/hcomm-conform" "$quirky" --only CAPS-001,DIAG-001
    printed "a size of at least 88"
    printed "a size of at least 96"
    exits 2 "$build/hcomm-monitor" inspect --backend socket --device lo ip
    complained 'the diag extension of "socket" has a wrong magic word or size'
    exit
fi

# This tree with a member appended to each table, against this tree as it is.
mkdir source
cp -r "$HCOMM_SOURCE_DIR"/{CMakeLists.txt,LICENSE,conformance,docs,framework,monitor_app,reference_plugins,sdk} source
sed -i -E 's/^\} HcommNic(Caps|Host|DiagOps);/    void (*appended)(void);\n&/' source/sdk/include/hcomm_nic_{caps,diag}.h
prints $'2\n1' grep -hc '(\*appended)' source/sdk/include/hcomm_nic_{caps,diag}.h
exits 0 cmake -S source -B next -G Ninja -DCMAKE_BUILD_TYPE=None -DHCOMM_BUILD_MOCKS=OFF -DHCOMM_PLUGIN_{ROCE,UB,HCCN}=OFF
exits 0 cmake --build next --target hcomm-info hcomm-conform hcomm-monitor hcomm_nic hcomm_nic_socket
all_is_read "$PWD/next" "$build/$socket"
all_is_read "$build" "$PWD/next/$socket"

# Each plugin takes the other's host: with a logger of its own it would keep to the level that it last read.
cat >host.c <<'PROGRAM'
#include <hcomm_nic.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    EndpointDesc desc = {.protocol = 1100, .loc.locType = ENDPOINT_LOC_TYPE_HOST, .commAddr.type = COMM_ADDR_TYPE_ID};
    EndpointHandle endpoint;
    setenv("HCOMM_NIC_LOG_LEVEL", "error", 1);
    const HcommResult loaded = HcommNicLoadOnly(argv[argc - 1]);
    setenv("HCOMM_NIC_LOG_LEVEL", "off", 1);
    return loaded != 0 || HcommEndpointCreate(&desc, &endpoint) == 0;
}
PROGRAM
exits 0 cc -D_GNU_SOURCE -I source/sdk/include host.c -L next/lib -lhcomm_nic -o host
LD_LIBRARY_PATH=$build/lib exits 0 ./host "$PWD/next/$socket"
complained "error: [socket]"
LD_LIBRARY_PATH=next/lib exits 0 ./host "$build/$socket"
complained "error: [socket]"
