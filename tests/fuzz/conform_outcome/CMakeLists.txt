if(TARGET hcomm_conform_parts)
    hcomm_add_fuzzer(conform_outcome SOURCES fuzz_conform_outcome.c LIBS hcomm_conform_parts RUNS 300)
endif()
