# SPDX-License-Identifier: Apache-2.0
hcomm_add_test(test_kit_base SOURCES test_kit_base.c LIBS hcomm_kit_base)
