#!/usr/bin/env bash
# Cross-builds the agent bundle, checks that glibc 2.28 is enough, and runs its unit tests under qemu-user.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=${HCOMM_BUILD_DIR:?}
export HCOMM_SYSROOT=$build/aarch64/sysroot
# Tests that start a second aarch64 process are left out: that needs binfmt_misc, a setting of the whole machine.
tests=(test_headers test_kit_reduce test_kit_diag test_kit_core test_framework test_hccn_parse t1_config test_rpc)

bundle=$("$here/../../../monitor_app/bundle/build.sh" "$build" -DBUILD_TESTS=ON)

newest=$(find "$bundle"/{bin,lib} -type f -exec aarch64-linux-gnu-readelf -V {} + | grep -o 'GLIBC_2[0-9.]*' | sort -V | tail -n 1)
echo "the newest symbol version in the bundle is $newest"
[[ $(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1) == GLIBC_2.28 ]]

cmake --build "$build/aarch64/build" --target mock_rping "${tests[@]}"
cd "$build/aarch64/build"
for name in "${tests[@]}"; do
    ctest --output-on-failure --no-tests=error -R "^$name\$"
done
"$here/aarch64_agent.sh"
