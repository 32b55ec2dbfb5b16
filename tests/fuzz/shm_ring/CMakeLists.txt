hcomm_add_fuzzer(shm_ring SOURCES fuzz_shm_ring.c LIBS hcomm_shm RUNS 1000)
