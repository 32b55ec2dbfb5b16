hcomm_add_fuzzer(descriptor SOURCES fuzz_descriptor.c LIBS hcomm_shm RUNS 20000)
