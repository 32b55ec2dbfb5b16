if(TARGET hcomm_conform_base)
    hcomm_add_fuzzer(conform_text SOURCES fuzz_conform_text.c LIBS hcomm_conform_base)
endif()
