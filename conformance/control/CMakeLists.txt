hcomm_add_library(hcomm_control SOURCES control.c control_greeting.c LIBS hcomm_kit hcomm_tool_options)
