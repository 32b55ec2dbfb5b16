/* SPDX-License-Identifier: Apache-2.0 */
/* A plugin's table, and all that the kit derives from it. */
#ifndef KIT_RUNTIME_H
#define KIT_RUNTIME_H

#include "kit_transport.h"

struct kit_channel_state;
struct kit_endpoint_state;

enum {
    KIT_DEFAULT_PORT = 60001,
    KIT_MAX_NOTIFY_NUM = 65536,
    KIT_OPTION_NAME_BYTES = 96,
};

/* The first rows of the options of a plugin that moves data. Its engine's follow, and then its own. */
enum {
    KIT_OPTION_CONNECT_TIMEOUT,
    KIT_OPTION_PEER_TIMEOUT,
    KIT_COMMON_OPTION_COUNT,
    KIT_MAX_ADDED_OPTIONS = 8,
};

/* What the kit's own transports have besides a plugin's hooks. Any member may be zero. */
struct kit_engine {
    size_t state_bytes;                /* its state of a channel, before the kit_channel_state that ends it */
    const HcommNicOptionInfo *options; /* named without the plugin's prefix */
    uint32_t option_count;
    /* Inside the plugin's channel_init and channel_fini. Close follows each open. */
    int32_t (*open)(struct kit_channel_state *channel, const HcommChannelDesc *desc);
    void (*close)(struct kit_channel_state *channel);
    /* No new transfer can use the region. Waits out the others; on failure the caller may try again. */
    int32_t (*region_settle)(struct kit_endpoint_state *endpoint, const struct kit_region *region);
    int32_t (*channel_settle)(struct kit_channel_state *channel); /* likewise, after `stop` */
    bool (*is_busy)(struct kit_channel *channel);                 /* it has transfers under way */
    void (*region_ended)(struct kit_endpoint_state *endpoint);    /* after region_unregister */
    void (*shorten_slots)(const struct kit_plugin *plugin, HcommNicChannelOps *ops);
};

struct kit_runtime {
    const struct kit_plugin *plugin;
    struct kit_transport transport; /* with no `post` for a plugin that only diagnoses */
    struct kit_engine engine;
    const char *problem; /* why the table is refused, or NULL */
    uint16_t wire_version;
    HcommNicPluginInfo info;
    HcommNicCaps caps;
    HcommNicChannelOps channel_ops;
    char prefix[KIT_OPTION_NAME_BYTES / 2];
    char option_names[KIT_MAX_ADDED_OPTIONS][KIT_OPTION_NAME_BYTES];
    HcommNicOptionInfo options[KIT_MAX_ADDED_OPTIONS + KIT_MAX_OPTIONS];
};

/* A library has one plugin. `transport` may be NULL, and `problem` is one that the caller has found. */
const struct kit_runtime *kit_runtime_build(const struct kit_plugin *plugin,
                                            const struct kit_transport *transport, const char *problem);

/* Logs why the table is refused, if it is. */
int32_t kit_runtime_check(const struct kit_runtime *runtime);
const void *kit_runtime_caps(const struct kit_runtime *runtime, const char *name, uint32_t version);
int32_t kit_create_endpoint(const struct kit_runtime *runtime, const EndpointDesc *desc, void **ctx,
                            HcommNicEndpointOps **ops);

#endif
