/* What stands behind handles. The lock that guards all this is never held while a plugin runs. */
#ifndef FW_HOLDER_H
#define FW_HOLDER_H

#include "fw_layers.h"
#include "fw_plugin.h"
#include "kit_list.h"

struct fw_endpoint {
    void *ctx;
    HcommNicEndpointOps ops;
    const struct fw_plugin *plugin;
    struct fw_layer_endpoint *layers;
    struct kit_list node;
    struct kit_list channels;
    uintptr_t id; /* the handle; never reused */
    size_t users; /* the handle, each channel, and each call in progress */
};

/* Never freed, so that a stale handle meets a table that reports it. */
struct fw_channel {
    void *ctx;
    HcommNicChannelOps ops;
    struct fw_endpoint *endpoint;
    struct fw_layer_channel *layers;
    struct kit_list node;
    uint64_t slots;       /* those that the plugin filled */
    ChannelHandle handle; /* 0 unless it is live */
    uint16_t generation;
};

/* A channel handle is bit 63, 15 bits of generation, and the holder's address. */
#define FW_HANDLE_ADDRESS_BITS 48

static inline const struct fw_channel *fw_channel_decode(ChannelHandle handle)
{
    return (const struct fw_channel *)(uintptr_t)(handle & ((UINT64_C(1) << FW_HANDLE_ADDRESS_BITS) - 1));
}

EndpointHandle fw_endpoint_publish(struct fw_endpoint *endpoint);

/* Both give the caller a use to put back, or NULL for an unknown handle. After withdraw, it is unknown. */
struct fw_endpoint *fw_endpoint_get(EndpointHandle handle);
struct fw_endpoint *fw_endpoint_withdraw(EndpointHandle handle);

/* True for the last use: the caller then destroys the endpoint. */
bool fw_endpoint_put(struct fw_endpoint *endpoint);

struct fw_channel *fw_channel_allocate(void);
void fw_channel_recycle(struct fw_channel *channel);

/* Takes a use of the endpoint. Returns 0 if that has been withdrawn. */
ChannelHandle fw_channel_publish(struct fw_channel *channel, struct fw_endpoint *endpoint);

/* These take any number, and give NULL unless it is a live handle. */
const struct fw_channel *fw_channel_find(ChannelHandle handle);
struct fw_channel *fw_channel_withdraw(ChannelHandle handle);

/* A live channel of the endpoint, or 0. */
ChannelHandle fw_endpoint_any_channel(struct fw_endpoint *endpoint);

/* In fw_endpoint.c and fw_channel.c: these run the plugin's `destroy`. */
int32_t fw_endpoint_release(struct fw_endpoint *endpoint);
bool fw_channel_destroy(ChannelHandle handle, int32_t *first_error); /* false for an unknown one */

#endif
