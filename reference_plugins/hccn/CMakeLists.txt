# A copy of this folder builds by itself, on an installed SDK.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    cmake_minimum_required(VERSION 3.16)
    project(hcomm_nic_hccn VERSION 0.1.0 LANGUAGES C)
    find_package(HcommNic REQUIRED)
endif()

option(HCOMM_PLUGIN_HCCN "Build the hccn plugin: diagnostics of Ascend NPU ports" ON)
if(NOT HCOMM_PLUGIN_HCCN)
    return()
endif()

hcomm_add_plugin(hccn
    SOURCES hccn_batch.c hccn_cann.c hccn_command.c hccn_parse.c hccn_plugin.c hccn_probe.c hccn_tool.c
    LIBS HcommNic::kit_diag ${CMAKE_DL_LIBS})
