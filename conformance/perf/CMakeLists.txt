hcomm_add_program(hcomm-perf COMPONENT sdk
                  SOURCES perf_control.c perf_main.c perf_process.c perf_session.c perf_tests.c
                  LIBS hcomm_control hcomm_nic_static)
