hcomm_add_test_program(test_rdma
    SOURCES mock_fabric.c "${HCOMM_TEST_SUPPORT}/rdma_fixture.c" test_engine.c test_faults.c test_roce.c test_ub.c
    LIBS hcomm_nic hcomm_kit hcomm_kit_rdma PkgConfig::ROCE_VERBS ${CMAKE_DL_LIBS})

target_include_directories(test_rdma PRIVATE "${PROJECT_SOURCE_DIR}/reference_plugins/roce")
hcomm_add_check(roce_on_mock COMMAND hcomm-mock run -- $<TARGET_FILE:test_rdma> 1 LABELS ST)
hcomm_add_check(transport_roce COMMAND hcomm-mock run -- $<TARGET_FILE:test_transport> 1 LABELS ST)
hcomm_add_check(ub_on_mock COMMAND hcomm-mock run -- $<TARGET_FILE:test_rdma> 5 LABELS ST)
hcomm_add_check(transport_ub COMMAND hcomm-mock run -- $<TARGET_FILE:test_transport> 4 LABELS ST)
