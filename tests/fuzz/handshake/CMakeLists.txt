hcomm_add_fuzzer(handshake SOURCES fuzz_handshake.c LIBS hcomm_kit RUNS 1000)
