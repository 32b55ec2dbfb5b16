hcomm_add_fuzzer(conform_inputs SOURCES fuzz_conform_inputs.c LIBS hcomm_conform_parts RUNS 1000)
