#!/usr/bin/env bash
# Each public header compiles alone, and twice, as strict C11 and C++14, and the layout checks can fail.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"

compiler=$1
include=$HCOMM_SOURCE_DIR/sdk/include
kit=$HCOMM_SOURCE_DIR/sdk/kit/include
flags=(-I "$include" -I "$kit" -pedantic -Wall -Wextra -Wconversion -Wshadow -Wundef -Werror)

for header in "$include"/*.h "$kit"/*.h; do
    name=${header##*/}
    printf '#include <%s>\n#include <%s>\n' "$name" "$name" >"$scratch/${name%.h}.c"
done
"$compiler" -x c -std=c11 "${flags[@]}" -fsyntax-only "$scratch"/*.c
"$compiler" -x c++ -std=c++14 "${flags[@]}" -fsyntax-only "$scratch"/*.c
for header in "$kit"/*.h; do
    found -F 'extern "C"' "$header"
done

for flag in -fshort-enums -fpack-struct; do
    exits 1 "$compiler" "$flag" -I "$include" -fsyntax-only "$scratch/hcomm_nic_plugin.c"
    complained 'differs from the HCOMM ABI'
done

# A C++ plugin needs one header and no library, and exports its entry point under the C name.
"$compiler" -x c++ -std=c++14 "${flags[@]}" -fvisibility=hidden -shared -fPIC -Wl,--no-undefined \
    -o "$scratch/plugin.so" - <<'PLUGIN'
#include <hcomm_nic_plugin.h>
constexpr CommProtocol mine = static_cast<CommProtocol>(COMM_PROTOCOL_CUSTOM_BASE + 70000);
const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = {
        {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof info, 0}, "mine", 1, {mine}, {}};
    return &info;
}
PLUGIN
nm -D --defined-only "$scratch/plugin.so" | grep -q ' T HcommNicPluginGetInfo$'
