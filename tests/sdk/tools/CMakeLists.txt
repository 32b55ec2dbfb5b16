# SPDX-License-Identifier: Apache-2.0
hcomm_add_test(test_tool_options SOURCES test_tool_options.c LIBS hcomm_tool_options)
hcomm_add_test(test_tool_text SOURCES test_tool_text.c LIBS hcomm_tool_text)
