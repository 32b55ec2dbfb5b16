#!/usr/bin/env bash
# Runs every fuzz target under libFuzzer, AddressSanitizer and UBSan: ./run.sh fuzz [SECONDS [CTEST_OPTION...]]
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=${HCOMM_BUILD_DIR:?run this as ./run.sh fuzz}

CC=clang cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING -DBUILD_TESTS=ON -DHCOMM_FUZZ=ON \
    -DHCOMM_SANITIZE=address,undefined "-DHCOMM_FUZZ_SECONDS=${1:-180}" -DCMAKE_BUILD_TYPE=Debug \
    "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1"
cmake --build "$build" --target fuzzers
cd "$build"
setarch -R ctest --output-on-failure -j "$(nproc)" -L '^fuzz$' "${@:2}"
