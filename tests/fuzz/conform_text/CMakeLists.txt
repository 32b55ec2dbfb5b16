if(TARGET hcomm_conform_parts)
    hcomm_add_fuzzer(conform_text SOURCES fuzz_conform_text.c LIBS hcomm_conform_parts)
endif()
