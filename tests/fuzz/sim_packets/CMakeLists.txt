hcomm_add_fuzzer(sim_packets SOURCES fuzz_sim_packets.c "${PROJECT_SOURCE_DIR}/mock_hw/stages/credits.c"
                 LIBS hcomm_sim_nic)
