hcomm_add_test_program(test_soft_roce
    SOURCES test_soft_roce.c "${HCOMM_TEST_SUPPORT}/rdma_fixture.c" LIBS hcomm_nic hcomm_kit)

hcomm_add_check(soft_roce
    COMMAND env GUEST_TIMEOUT_S=1200 "${CMAKE_CURRENT_SOURCE_DIR}/in_guest.sh" "${CMAKE_CURRENT_SOURCE_DIR}/run_jobs.sh"
    LABELS full plain TIMEOUT 1500)
if(TEST soft_roce)
    set_tests_properties(soft_roce PROPERTIES PROCESSORS 2)
endif()
