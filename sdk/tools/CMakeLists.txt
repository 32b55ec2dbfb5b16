# SPDX-License-Identifier: Apache-2.0
# For this tree's programs. Nothing here is installed.
hcomm_add_library(hcomm_tool_draft SOURCES tool_draft.c)
hcomm_add_library(hcomm_tool_options SOURCES tool_options.c LIBS hcomm_kit_base)
