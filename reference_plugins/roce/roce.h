/* The RoCE plugin's objects. */
#ifndef ROCE_H
#define ROCE_H

#include "kit_rdma.h"
#include "roce_device.h"

enum {
    ROCE_OPTION_DEVICE = KIT_RDMA_OPTION_COUNT,
    ROCE_OPTION_GID_INDEX,
    ROCE_OPTION_COUNT
};

struct roce_endpoint {
    struct kit_endpoint kit;
    struct roce_device device;
    struct ibv_pd *pd;
    struct ibv_comp_channel *events; /* for all its channels' completion queues */
    struct kit_watch completion_watch;
    struct kit_watch async_watch;
};

/* The descriptor's attributes, with the defaults filled in. */
struct roce_path {
    uint32_t flow_labels[KIT_RDMA_MAX_QUEUES];
    uint8_t retry_count;
    uint8_t retry_interval;
    uint8_t traffic_class;
    uint8_t service_level;
};

struct roce_channel {
    struct kit_rdma_channel rdma;
    /* A small write, filled in once but for its addresses, length and key. */
    struct ibv_send_wr small_wr;
    struct ibv_sge small_sge;
    struct ibv_send_wr *refused_wr;
    struct ibv_cq *cq;
    struct ibv_qp *qps[KIT_RDMA_MAX_QUEUES];
    uint32_t first_psn;
    enum ibv_mtu mtu;
    struct roce_path path;
};

static inline struct roce_endpoint *roce_endpoint_of(struct kit_endpoint *base)
{
    return KIT_CONTAINER(base, struct roce_endpoint, kit);
}

static inline struct roce_channel *roce_channel_of(struct kit_rdma_channel *rdma)
{
    return KIT_CONTAINER(rdma, struct roce_channel, rdma);
}

/* roce_endpoint.c. A local region's key is its lkey, and an imported one's its rkey. */
int32_t roce_endpoint_init(struct kit_endpoint *base);
void roce_endpoint_fini(struct kit_endpoint *base);
int32_t roce_region_register(struct kit_endpoint *base, struct kit_region *region);
void roce_region_unregister(struct kit_endpoint *base, struct kit_region *region);
int32_t roce_region_import(struct kit_endpoint *base, struct kit_region *region);

/* roce_channel.c */
int32_t roce_channel_init(struct kit_channel *base, const HcommChannelDesc *desc);
void roce_channel_fini(struct kit_channel *base);
uint32_t roce_describe(struct kit_rdma_channel *rdma, uint8_t blob[KIT_RDMA_DRIVER_BLOB_BYTES]);
int32_t roce_connect(struct kit_rdma_channel *rdma, const uint8_t *blob, uint32_t bytes);

/* roce_queue.c */
extern const struct kit_rdma_driver roce_driver;
int32_t roce_write(void *ctx, void *dst, const void *src, uint64_t len);
int32_t roce_write_on_thread(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len);

#endif
