#!/usr/bin/env bash
# Each public header compiles alone, and twice, as strict C11 and C++14, and the layout checks can fail.
set -euo pipefail

compiler=$1
include=$HCOMM_SOURCE_DIR/sdk/include
flags=(-I "$include" -pedantic -Wall -Wextra -Wconversion -Wshadow -Wundef -Werror)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for header in "$include"/*.h; do
    name=${header##*/}
    printf '#include <%s>\n#include <%s>\n' "$name" "$name" >"$work/${name%.h}.c"
done
"$compiler" -x c -std=c11 "${flags[@]}" -fsyntax-only "$work"/*.c
"$compiler" -x c++ -std=c++14 "${flags[@]}" -fsyntax-only "$work"/*.c

for flag in -fshort-enums -fpack-struct; do
    if "$compiler" "$flag" -I "$include" -fsyntax-only "$work/hcomm_nic_plugin.c" 2>"$work/errors"; then
        echo "$flag changes the layout, but the headers accept it" >&2
        exit 1
    fi
    grep -q 'differs from the HCOMM ABI' "$work/errors"
done

# A C++ plugin needs one header and no library, and exports its entry point under the C name.
"$compiler" -x c++ -std=c++14 "${flags[@]}" -fvisibility=hidden -shared -fPIC -Wl,--no-undefined \
    -o "$work/plugin.so" - <<'PLUGIN'
#include <hcomm_nic_plugin.h>
constexpr CommProtocol mine = static_cast<CommProtocol>(COMM_PROTOCOL_CUSTOM_BASE + 70000);
const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = {
        {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof info, 0}, "mine", 1, {mine}, {}};
    return &info;
}
PLUGIN
nm -D --defined-only "$work/plugin.so" | grep -q ' T HcommNicPluginGetInfo$'
