hcomm_add_library(hcomm_roce_diag SOURCES roce_diag.c roce_gid.c roce_probe.c roce_ud.c
                  LIBS hcomm_kit_diag ibverbs)
