hcomm_add_fuzzer(lldp SOURCES fuzz_lldp.c LIBS hcomm_kit_diag)
