hcomm_add_fuzzer(stream SOURCES fuzz_stream.c LIBS hcomm_kit RUNS 3000)
