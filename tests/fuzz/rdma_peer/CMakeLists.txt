hcomm_add_fuzzer(rdma_peer SOURCES fuzz_rdma_peer.c LIBS hcomm_kit_rdma)
