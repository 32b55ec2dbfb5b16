/* The RoCE plugin's objects. */
#ifndef ROCE_H
#define ROCE_H

#include "kit_rdma.h"
#include "roce_device.h"

enum {
    ROCE_OPTION_DEVICE,
    ROCE_OPTION_GID_INDEX,
    ROCE_OPTION_COUNT
};

extern const HcommNicOptionInfo roce_options[ROCE_OPTION_COUNT];

struct roce_endpoint {
    struct kit_endpoint kit;
    struct roce_device device;
    struct ibv_pd *pd;
    struct ibv_comp_channel *events; /* for all its channels' completion queues */
    struct kit_watch completion_watch;
    struct kit_watch async_watch;
    struct roce_ud *ud; /* for probes; NULL until the first */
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
    struct kit_channel kit;
    struct kit_rdma_shape *shape;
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

static inline struct roce_channel *roce_channel_of(struct kit_channel *base)
{
    return KIT_CONTAINER(base, struct roce_channel, kit);
}

/* roce_endpoint.c. A local region's key is its lkey, and an imported one's its rkey. */
int32_t roce_endpoint_init(struct kit_endpoint *base);
void roce_endpoint_fini(struct kit_endpoint *base);
int32_t roce_region_register(struct kit_endpoint *base, struct kit_region *region);
int roce_region_unregister(struct kit_endpoint *base, struct kit_region *region);
int32_t roce_region_import(struct kit_endpoint *base, struct kit_region *region);

/* roce_channel.c */
int32_t roce_open(struct kit_channel *base, const HcommChannelDesc *desc, struct kit_rdma_shape *shape);
void roce_close(struct kit_channel *base);
int32_t roce_describe(struct kit_channel *base, struct kit_blob *mine);
int32_t roce_connect(struct kit_channel *base, const struct kit_blob *theirs);

/* roce_diag.c */
extern const struct kit_diag_backend roce_diag;

/* roce_queue.c */
extern const struct kit_rdma_driver roce_driver;

#endif
