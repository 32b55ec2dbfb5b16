hcomm_add_test_program(bench_roce_posting
    SOURCES bench_roce_posting.c ../../reference_plugins/rdma/rdma_fixture.c LIBS hcomm_nic hcomm_kit)
target_include_directories(bench_roce_posting PRIVATE ../../reference_plugins/rdma)
