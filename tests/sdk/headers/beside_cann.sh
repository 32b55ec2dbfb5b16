#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# Our extension and kit headers compile before and after CANN's. CANN_INCLUDE_DIRS="DIR;DIR" names the real ones.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
sdk=$HCOMM_SOURCE_DIR/sdk
cd "$scratch"

# Otherwise ours stand in, changed as CANN's differ: they have the same guards, none of our macros, and no result
# codes, which are in a header of their own.
if [[ -z ${CANN_INCLUDE_DIRS:-} ]]; then
    CANN_INCLUDE_DIRS=$scratch/cann
    mkdir cann cann/hccl
    for name in channel nic_plugin primitives res res_defs; do
        sed -E '/hcomm_nic_(base|layout)|define HCOMM_NIC_LAYOUT/d; s/^HCOMM_NIC_(API|EXPORT) //; s/return HCCL_\w+/return 0/' \
            "$sdk/include/hcomm_$name.h" >"cann/hcomm_$name.h"
    done
    printf '#ifndef HCCL_TYPES_H_\n#define HCCL_TYPES_H_\n%s\n#endif\n' \
        "$(sed -n '/^typedef enum/,/HcclResult;/p' "$sdk/include/hcomm_nic_base.h")" >cann/hccl/hccl_types.h
fi
IFS=';' read -ra folders <<<"$CANN_INCLUDE_DIRS"
flags=(-std=c++14 -Wall -Wextra -Werror "${folders[@]/#/-I}" -I "$sdk/include" -I "$sdk/kit/include")

includes() { printf '#include <%s>\n' "$@"; }
ours=("$sdk"/include/hcomm_nic{,_caps,_diag,_stage}.h "$sdk"/kit/include/*.h)
ours=("${ours[@]##*/}")
includes hccl/hccl_types.h hcomm_nic_plugin.h "${ours[@]}" >after.cpp
includes "${ours[@]}" hcomm_nic_plugin.h hccl/hccl_types.h >before.cpp
includes hcomm_res_defs.h "${ours[@]}" >after_one.cpp
for name in hcomm_nic_caps hcomm_nic_diag kit_diag; do
    includes hcomm_nic_plugin.h "$name.h" hccl/hccl_types.h >"$name.cpp"
done
g++ "${flags[@]}" -fsyntax-only ./*.cpp

# CANN's declarations do not make the entry points visible, so the kit's definitions must.
g++ "${flags[@]}" -include hcomm_nic_plugin.h -fvisibility=hidden -shared -fPIC -pthread -Wl,--no-undefined \
    "$HCOMM_SOURCE_DIR/tests/system/release/cxx_plugin/acme.cpp" \
    "$build"/sdk/kit/{libhcomm_kit,base/libhcomm_kit_base,reduce/libhcomm_kit_reduce}.a -o acme.so
exits 0 "$build/hcomm-info" ./acme.so
printed 1042
