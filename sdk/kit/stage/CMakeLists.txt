hcomm_add_library(hcomm_kit_stage SOURCES stage_load.c stage_params.c stage_runner.c
                  LIBS hcomm_kit_base ${CMAKE_DL_LIBS})
