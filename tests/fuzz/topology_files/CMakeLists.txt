if(TARGET monitor_report)
    hcomm_add_fuzzer(topology_files SOURCES fuzz_topology_files.c LIBS monitor_plan monitor_report)
endif()
