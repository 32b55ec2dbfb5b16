# SPDX-License-Identifier: Apache-2.0
# Every test program links this.
add_library(test_support STATIC child.c scratch.c)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA)

hcomm_add_test(test_support_helpers SOURCES test_support.c)
hcomm_add_check(test_support_checks COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/test_check.sh")
