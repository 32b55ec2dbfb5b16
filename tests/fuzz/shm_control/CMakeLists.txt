hcomm_add_fuzzer(shm_control SOURCES fuzz_shm_control.c LIBS hcomm_shm RUNS 300)
