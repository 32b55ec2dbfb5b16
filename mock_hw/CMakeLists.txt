option(HCOMM_PLUGIN_SIM "Build the simulated NIC" ON)
option(HCOMM_MOCK_VERBS "Build the mock libibverbs (needs the real one's headers)" ON)

if(PKG_CONFIG_FOUND)
    pkg_check_modules(MOCK_JANSSON QUIET IMPORTED_TARGET GLOBAL jansson>=2.12)
endif()
if(NOT MOCK_JANSSON_FOUND)
    hcomm_leave_out("The mock hardware" "jansson 2.12 or later (libjansson-dev)" HCOMM_BUILD_MOCKS)
    return()
endif()

hcomm_add_folders(config engine model npu run stages urma IF HCOMM_MOCK_VERBS verbs IF HCOMM_PLUGIN_SIM sim)
