if(TARGET hcomm_mock_check)
    hcomm_add_fuzzer(fabric_file SOURCES fuzz_fabric_file.c LIBS hcomm_mock_check)
endif()
