hcomm_add_library(hcomm_control SOURCES control.c LIBS hcomm_kit)
