hcomm_add_program(hcomm-info COMPONENT runtime SOURCES info_examine.c info_main.c info_print.c
                  LIBS hcomm_nic_static)
