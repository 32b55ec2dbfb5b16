#!/usr/bin/env bash
# The library exports the API, versioned, and nothing else. Plugins export their entry points and never use it.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

defined() { nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort; }

diff <(defined "$build/lib/libhcomm_nic.so") \
    <(grep -hoP '^HCOMM_NIC_API [\w *]*?\K\bHcomm\w+(?=\()' "$HCOMM_SOURCE_DIR"/sdk/include/*.h |
        sed 's/$/@@HCOMM_NIC_1/' | sort) || fail "the library's exports are not the headers' API"

for plugin in "$build"/lib/hcomm_plugin/*.so; do
    ! defined "$plugin" | grep -vE '^HcommNicPlugin(GetInfo|CreateEndpoint|CreateChannel|GetExtension)$' ||
        fail "$plugin exports more than its entry points"
    ! nm -D --undefined-only "$plugin" | grep Hcomm || fail "$plugin calls the framework"
done
for program in "$build"/hcomm-* "$build"/rpc_host; do
    [[ ! -f $program ]] || ! defined "$program" | grep ^Hcomm || fail "$program would capture CANN's calls"
done
