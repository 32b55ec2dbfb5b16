# SPDX-License-Identifier: Apache-2.0
# A vendor's project, with no C compiler enabled. cxx_plugin.sh builds it on an installed SDK.
cmake_minimum_required(VERSION 3.16)
project(acme LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 14)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(HcommNic REQUIRED)

hcomm_add_plugin(acme SOURCES acme.cpp LIBS HcommNic::kit)
target_compile_options(hcomm_nic_acme PRIVATE -pedantic -Wall -Wextra -Werror ${TARGET_FLAGS})
target_link_options(hcomm_nic_acme PRIVATE ${TARGET_FLAGS})

enable_testing()
hcomm_add_conformance_test(hcomm_nic_acme STRICT ARGS ${CONFORM_ARGS})
