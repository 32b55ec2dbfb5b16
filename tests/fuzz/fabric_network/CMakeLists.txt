if(TARGET hcomm_fabric_model)
    hcomm_add_fuzzer(fabric_network SOURCES fuzz_fabric_network.c LIBS hcomm_fabric_model)
endif()
