# SPDX-License-Identifier: Apache-2.0
hcomm_add_check(extensions_grow COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/grow.sh")
hcomm_add_check(extensions_grow_next_release COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/grow.sh" next_release
                LABELS full plain TIMEOUT 600)
