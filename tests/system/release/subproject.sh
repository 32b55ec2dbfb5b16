#!/usr/bin/env bash
# A vendor's project fetches this one from a git URL, and builds only the SDK, the framework and the tools.
# shellcheck source=../../check.bash
source "$HCOMM_SOURCE_DIR/tests/check.bash"
cd "$scratch"

git init -q origin
git -C "$HCOMM_SOURCE_DIR" ls-files -z --cached --others --exclude-standard |
    tar -C "$HCOMM_SOURCE_DIR" --null -T - --ignore-failed-read -c | tar -C origin -x
git -C origin add -A
git -C origin -c user.name=test -c user.email=test@example.invalid commit -qm "The tree under test"

mkdir vendor
cp origin/sdk/template/template.c vendor
cat >vendor/CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.18)
project(vendor C)
include(FetchContent)
FetchContent_Declare(hcomm_nic GIT_REPOSITORY "file://$scratch/origin" GIT_TAG $(git -C origin rev-parse HEAD))
FetchContent_MakeAvailable(hcomm_nic)
add_library(hcomm_nic_template MODULE template.c)
target_link_libraries(hcomm_nic_template PRIVATE HcommNic::sdk pthread)
enable_testing()
hcomm_add_conformance_test(hcomm_nic_template)
CMAKE
exits 0 cmake -S vendor -B vendor/build -G Ninja -DHCOMM_BUILD_{PLUGINS,MOCKS,MONITOR}=OFF
exits 0 cmake --build vendor/build
exits 0 ctest --test-dir vendor/build --no-tests=error --output-on-failure
