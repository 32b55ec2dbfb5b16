if(TARGET monitor_plan)
    hcomm_add_fuzzer(topology_files SOURCES fuzz_topology_files.c LIBS monitor_plan)
endif()
