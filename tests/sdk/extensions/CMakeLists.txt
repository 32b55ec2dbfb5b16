# SPDX-License-Identifier: Apache-2.0
hcomm_add_test(test_extensions SOURCES test_extensions.c LIBS hcomm_kit_base)
