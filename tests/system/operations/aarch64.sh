#!/usr/bin/env bash
# Cross-builds the agent bundle, checks that glibc 2.28 is enough, and runs its tests under qemu-user.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=${HCOMM_BUILD_DIR:?}
export HCOMM_SYSROOT=$build/aarch64/sysroot
tests=(test_headers test_kit_reduce test_kit_diag test_kit_core test_framework test_hccn_parse t1_config test_rpc)

bundle=$("$HCOMM_SOURCE_DIR/monitor_app/packaging/build.sh" "$build" -DBUILD_TESTS=ON -DHCOMM_TEST_FAULTS=OFF)

newest=$(find "$bundle"/{bin,lib} -type f -exec aarch64-linux-gnu-readelf -V {} + | grep -o 'GLIBC_2[0-9.]*' | sort -V | tail -n 1)
echo "the newest symbol version in the bundle is $newest"
[[ $(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -n 1) == GLIBC_2.28 ]]

cmake --build "$build/aarch64/build" --target mock_rping qemu_gaps test_transport "${tests[@]}"
cd "$build/aarch64/build"
for name in "${tests[@]}"; do
    ctest --output-on-failure --no-tests=error -R "^$name\$"
done
for protocol in 2 1100; do
    QEMU_LD_PREFIX=$HCOMM_SYSROOT QEMU_SET_ENV=LD_PRELOAD=$PWD/tests/libqemu_gaps.so HCOMM_NIC_LOG_LEVEL=error \
        qemu-aarch64 tests/test_transport $protocol
done
"$here/aarch64_agent.sh"
