if(TARGET monitor_controller AND TARGET hcomm_fabric_model)
    hcomm_add_test_program(synthetic_agents SOURCES synthetic_agents.c LIBS monitor_rpc hcomm_fabric_model)
    hcomm_add_test_program(time_analysis SOURCES time_analysis.c LIBS monitor_rundir)
endif()
