/* Which verbs device, port and GID serve an address. */
#ifndef ROCE_DEVICE_H
#define ROCE_DEVICE_H

#include <infiniband/verbs.h>
#include <string.h>

#include "kit_base.h"

enum {
    ROCE_MIN_SRC_PORT = 0xc000 /* a flow label reaches only the ports from here up */
};

struct roce_device {
    struct ibv_context *context;
    struct ibv_device_attr attr;
    struct ibv_port_attr port_attr; /* as it was at the choice */
    union ibv_gid gid;
    uint32_t ifindex; /* of the GID's network interface, or 0 */
    uint8_t port;
    uint8_t gid_index;
};

/* What the user has fixed. */
struct roce_override {
    const char *device; /* "", "NAME" or "NAME:PORT" */
    int64_t gid_index;  /* or -1 */
};

/*
 * Opens the device whose RoCE v2 GID is `address`, and logs the choice. A GID index picks another entry of
 * that port, and a named device need not have the address at all. The caller closes `device->context`.
 */
int32_t roce_device_open(const struct kit_address *address, const struct roce_override *override,
                         struct roce_device *device);

/* For kit_plugin::list_devices: one entry for each RoCE v2 GID. */
int32_t roce_list_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                          uint32_t *count);

static inline struct kit_address roce_gid_address(const union ibv_gid *gid)
{
    struct kit_address address;
    memcpy(address.bytes, gid->raw, sizeof address.bytes);
    return address;
}

static inline uint32_t roce_mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/*
 * The label that gives a UDP source port, which is 0xc000 | (its low 14 bits ^ its high 6). Never 0, which
 * lets the driver choose.
 */
static inline uint32_t roce_flow_label(uint16_t source_port)
{
    return source_port == ROCE_MIN_SRC_PORT ? 1U << 14 | 1U : source_port & 0x3fffU;
}

#endif
