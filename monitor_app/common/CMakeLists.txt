hcomm_add_library(monitor_common SOURCES lookup.c mon_base.c mon_file.c mon_stage.c mon_text.c
    LIBS hcomm_kit_base hcomm_tool_draft hcomm_tool_options hcomm_tool_text m)
