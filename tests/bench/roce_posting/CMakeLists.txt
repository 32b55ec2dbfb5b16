hcomm_add_test_program(bench_roce_posting
    SOURCES bench_roce_posting.c "${HCOMM_TEST_SUPPORT}/rdma_fixture.c" LIBS hcomm_nic hcomm_kit)
