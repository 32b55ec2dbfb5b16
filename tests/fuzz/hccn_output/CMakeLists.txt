if(TARGET hcomm_hccn_parse)
    hcomm_add_fuzzer(hccn_output SOURCES fuzz_hccn_output.c LIBS hcomm_hccn_parse)
endif()
