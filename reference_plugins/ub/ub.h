/* The UB plugin's objects. */
#ifndef UB_H
#define UB_H

#include <stdatomic.h>
#include <string.h>

#include "kit_rdma.h"
#include "ub_library.h"

enum {
    UB_OPTION_DEVICE,
    UB_OPTION_RENDEZVOUS,
    UB_OPTION_TRUST_LIBRARY,
    UB_OPTION_COUNT
};

extern const HcommNicOptionInfo ub_options[UB_OPTION_COUNT];

struct ub_device {
    urma_device_t *handle;
    urma_device_attr_t attr;
    urma_eid_info_t eid;
    urma_tp_type_t tp_type;
    uint8_t priority; /* the first that carries that type */
};

struct ub_endpoint {
    struct kit_endpoint kit;
    struct ub_device device;
    urma_context_t *context;
    struct kit_watch async_watch;
    bool has_library;
};

/* The device does not notice that a segment is unregistered under a request, so its users are counted here.
 */
struct ub_own_segment {
    urma_target_seg_t *handle;
    _Atomic uint32_t requests;
};

struct ub_use {
    uint64_t id;
    struct ub_own_segment *segment;
};

struct ub_channel {
    struct kit_channel kit;
    struct kit_rdma_shape *shape;
    urma_jfc_t *jfc;
    urma_jfr_t *jfr;
    urma_jetty_t *jetty;
    urma_target_jetty_t *peer;
    urma_eid_t peer_eid;
    uint64_t tp_handle;
    uint32_t token;
    uint32_t first_psn;
    struct ub_use *uses; /* a ring of the shape's depth: the requests under way that are not inline */
    uint32_t first_use;
    uint32_t use_count;
    bool aborted; /* the jetty is in ERROR */
    bool drained;
};

static inline struct ub_endpoint *ub_endpoint_of(struct kit_endpoint *base)
{
    return KIT_CONTAINER(base, struct ub_endpoint, kit);
}

static inline struct ub_channel *ub_channel_of(struct kit_channel *base)
{
    return KIT_CONTAINER(base, struct ub_channel, kit);
}

static inline struct ub_own_segment *ub_own_segment_of(uint64_t key)
{
    return (struct ub_own_segment *)(uintptr_t)key;
}

/* Of an imported region. */
static inline urma_target_seg_t *ub_segment_of(uint64_t key)
{
    return (urma_target_seg_t *)(uintptr_t)key;
}

/* ub_device.c */
int32_t ub_device_choose(const EndpointDesc *desc, struct ub_device *device);
int32_t ub_list_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                        uint32_t *count);
int32_t ub_eid_of(const CommAddr *comm, urma_eid_t *eid);
int32_t ub_rendezvous_address(const CommAddr *comm, struct kit_address *address);

/* ub_endpoint.c */
int32_t ub_endpoint_init(struct kit_endpoint *base);
void ub_endpoint_fini(struct kit_endpoint *base);
int32_t ub_region_register(struct kit_endpoint *base, struct kit_region *region);
int ub_region_unregister(struct kit_endpoint *base, struct kit_region *region);
int32_t ub_region_import(struct kit_endpoint *base, struct kit_region *region);
void ub_region_unimport(struct kit_endpoint *base, struct kit_region *region);

/* ub_channel.c */
int32_t ub_open(struct kit_channel *base, const HcommChannelDesc *desc, struct kit_rdma_shape *shape);
void ub_close(struct kit_channel *base);
int32_t ub_describe(struct kit_channel *base, struct kit_blob *mine);
int32_t ub_connect(struct kit_channel *base, const struct kit_blob *theirs);

/* ub_queue.c */
extern const struct kit_rdma_driver ub_driver;
void ub_drain(struct ub_channel *channel);

#endif
