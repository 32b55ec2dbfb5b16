if(TARGET hcomm_sim_nic)
    hcomm_add_fuzzer(sim_traffic SOURCES fuzz_sim_traffic.c LIBS hcomm_sim_nic)
    add_dependencies(fuzz_sim_traffic hcomm_stage_credits hcomm_stage_ecmp hcomm_stage_source_routing)
endif()
