option(HCOMM_PLUGIN_SIM "Build the simulated NIC" ON)
option(HCOMM_MOCK_VERBS "Build the mock libibverbs (needs the real one's headers)" ON)
option(HCOMM_MOCK_RDMACM "Build the mock librdmacm with it (needs the real one's headers)" ON)

if(NOT TARGET hcomm_tool_json)
    hcomm_leave_out("The mock hardware" "jansson 2.12 or later (libjansson-dev)" HCOMM_BUILD_MOCKS)
    return()
endif()

hcomm_add_folders(config engine host model npu run stages urma
    IF HCOMM_MOCK_VERBS verbs IF HCOMM_MOCK_RDMACM rdmacm IF HCOMM_PLUGIN_SIM sim)
