#!/usr/bin/env bash
# SPDX-License-Identifier: Apache-2.0
# A C++14 plugin on the kit builds on an installed SDK, with each compiler's sanitizers, and conforms under them.
# shellcheck source=../../support/check.bash
source "$HCOMM_SOURCE_DIR/tests/support/check.bash"
cd "$scratch"

exits 0 cmake --install "$build" --prefix prefix --component sdk
exits 0 cmake --install "$build" --prefix prefix --component runtime
prints "$(printf 'kit_%s.h\n' base diag rdma reduce stage stream transport)" ls prefix/include/hcomm-nic/kit

# conforms COMPILER RUNTIME RULES CMAKE_OPTION...
conforms() {
    local wrap
    wrap="env LD_PRELOAD=$("$1" -print-file-name="$2")"
    exits 0 cmake -S "$HCOMM_SOURCE_DIR/tests/system/release/cxx_plugin" -B "$1" -DCMAKE_CXX_COMPILER="$1" \
        -DCMAKE_PREFIX_PATH="$scratch/prefix" -DCONFORM_ARGS="--wrap;$wrap;--jobs;4;$3" "${@:4}"
    exits 0 cmake --build "$1"
    exits 0 nm -D --undefined-only "$1/libhcomm_nic_acme.so"
    printed __asan_init
    exits 0 nm -D --defined-only --format=just-symbols "$1/libhcomm_nic_acme.so"
    not grep -v '^HcommNicPlugin' out
    exits 0 ctest --test-dir "$1" --no-tests=error --output-on-failure
}
conforms g++ libasan.so "--only;CONN;--only;WRITE;--only;DIAG" -DCMAKE_CXX_FLAGS=-fsanitize=address,undefined
conforms clang++ "libclang_rt.asan-$(uname -m).so" "--only;WRITE" -DTARGET_FLAGS=-fsanitize=address,undefined
