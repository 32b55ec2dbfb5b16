if(NOT TARGET hcomm_nic OR NOT TARGET hcomm-mock)
    return()
endif()

hcomm_add_test_program(test_rdma
    SOURCES mock_fabric.c rdma_fixture.c test_engine.c test_faults.c test_ub.c
    LIBS hcomm_nic hcomm_kit ${CMAKE_DL_LIBS})

if(TARGET hcomm_nic_roce AND TARGET hcomm_mock_verbs)
    target_sources(test_rdma PRIVATE test_roce.c)
    target_compile_definitions(test_rdma PRIVATE WITH_ROCE)
    target_include_directories(test_rdma PRIVATE "${PROJECT_SOURCE_DIR}/reference_plugins/roce")
    target_link_libraries(test_rdma PRIVATE hcomm_kit_rdma PkgConfig::ROCE_VERBS)
    hcomm_add_check(roce_on_mock COMMAND hcomm-mock run -- $<TARGET_FILE:test_rdma> 1 LABELS ST)
    hcomm_add_check(transport_roce COMMAND hcomm-mock run -- $<TARGET_FILE:test_transport> 1 LABELS ST)
endif()
if(TARGET hcomm_nic_ub AND TARGET hcomm_mock_urma)
    hcomm_add_check(ub_on_mock COMMAND hcomm-mock run -- $<TARGET_FILE:test_rdma> 5 LABELS ST)
    hcomm_add_check(transport_ub COMMAND hcomm-mock run -- $<TARGET_FILE:test_transport> 4 LABELS ST)
endif()
