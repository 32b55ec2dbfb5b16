hcomm_add_fuzzer(routing_string LIBS hcomm_sim_nic
                 SOURCES fuzz_routing_string.c "${PROJECT_SOURCE_DIR}/mock_hw/stages/source_routing.c")
