# SPDX-License-Identifier: Apache-2.0
hcomm_add_check(floor_toolchain COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/toolchain.sh" LABELS full plain TIMEOUT 900)
