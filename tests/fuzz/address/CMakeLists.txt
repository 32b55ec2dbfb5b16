hcomm_add_fuzzer(address SOURCES fuzz_address.c LIBS hcomm_kit RUNS 5000)
