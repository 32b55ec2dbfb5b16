if(TARGET monitor_deploy)
    hcomm_add_fuzzer(deploy_output SOURCES fuzz_deploy_output.c LIBS monitor_deploy)
endif()
