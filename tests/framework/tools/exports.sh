#!/usr/bin/env bash
# The library exports the API, versioned, and nothing else. Plugins export their entry points and never use it.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

defined() { nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort; }

grep -hoP '^HCOMM_NIC_API [\w *]*?\K\bHcomm\w+(?=\()' "$HCOMM_SOURCE_DIR"/sdk/include/*.h |
    sed 's/$/@@HCOMM_NIC_1/' | sort >api
defined "$build/lib/libhcomm_nic.so" | diff - api || fail "the library's exports are not the headers' API"

shopt -s nullglob # every plugin can be turned off
for plugin in "$build"/lib/hcomm_plugin/*.so "$build/template/libhcomm_nic_template.so"; do
    echo "$plugin exports only its entry points, and does not call the framework"
    exits 0 defined "$plugin"
    printed HcommNicPluginGetInfo
    not grep -vE '^HcommNicPlugin(GetInfo|CreateEndpoint|CreateChannel|GetExtension)$' out
    exits 0 nm -D --undefined-only "$plugin"
    not grep Hcomm out
done
for program in "$build"/hcomm-* "$build"/rpc_hos[t]; do
    echo "$program would not capture CANN's calls"
    exits 0 defined "$program"
    not grep ^Hcomm out
done
