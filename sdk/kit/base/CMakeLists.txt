# SPDX-License-Identifier: Apache-2.0
hcomm_add_library(hcomm_kit_base SOURCES kit_address.c kit_lock.c kit_log.c kit_option.c kit_text.c)
target_include_directories(hcomm_kit_base PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>")
