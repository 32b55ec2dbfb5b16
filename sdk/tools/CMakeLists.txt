# SPDX-License-Identifier: Apache-2.0
hcomm_add_library(hcomm_tool_draft SOURCES tool_draft.c)
