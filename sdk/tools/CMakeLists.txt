# SPDX-License-Identifier: Apache-2.0
# For this tree's programs. Nothing here is installed.
hcomm_add_library(hcomm_tool_draft SOURCES tool_draft.c)
hcomm_add_library(hcomm_tool_options SOURCES tool_options.c LIBS hcomm_kit_base)
hcomm_add_library(hcomm_tool_text SOURCES tool_text.c)

# The parts that link this say so when Jansson is missing.
if(PKG_CONFIG_FOUND)
    pkg_check_modules(JANSSON QUIET IMPORTED_TARGET GLOBAL jansson>=2.12)
endif()
if(JANSSON_FOUND)
    hcomm_add_library(hcomm_tool_json SOURCES tool_json.c tool_node.c
                      LIBS hcomm_kit_base hcomm_tool_text PkgConfig::JANSSON m)
endif()
