# SPDX-License-Identifier: Apache-2.0
hcomm_add_test(test_mock_rdmacm SOURCES test_mock_rdmacm.c LIBS hcomm_mock_rdmacm hcomm_mock_verbs)
