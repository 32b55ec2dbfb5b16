hcomm_add_library(hcomm_kit_rdma
    SOURCES kit_rdma_channel.c kit_rdma_failure.c kit_rdma_plugin.c kit_rdma_progress.c kit_rdma_reduce.c
            kit_rdma_send.c kit_rdma_tokens.c
    LIBS hcomm_kit hcomm_kit_reduce)
