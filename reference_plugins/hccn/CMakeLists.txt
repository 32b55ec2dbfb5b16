option(HCOMM_PLUGIN_HCCN "Build the hccn plugin: diagnostics of Ascend NPU ports" ON)
if(NOT HCOMM_PLUGIN_HCCN)
    return()
endif()

hcomm_add_library(hcomm_hccn_parse SOURCES hccn_parse.c LIBS hcomm_kit_diag)
hcomm_add_plugin(hccn
    SOURCES hccn_batch.c hccn_cann.c hccn_command.c hccn_plugin.c hccn_probe.c hccn_tool.c
    LIBS hcomm_hccn_parse hcomm_kit ${CMAKE_DL_LIBS})
