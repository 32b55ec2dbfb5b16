/* What every transport on the kit declares. */
#ifndef KIT_CAPS_H
#define KIT_CAPS_H

#include <string.h>

#include "kit_base.h"
#include "kit_reduce.h"
#include "kit_transport.h"

/* An HcommNicPluginInfo initialiser, from the name and the protocols. */
#define KIT_PLUGIN_INFO(plugin_name, ...)                                              \
    {                                                                                  \
        .header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD,    \
                   sizeof(HcommNicPluginInfo), 0},                                     \
        .name = (plugin_name),                                                         \
        .protocolCount = sizeof((CommProtocol[]){__VA_ARGS__}) / sizeof(CommProtocol), \
        .protocols = {__VA_ARGS__},                                                    \
    }

/* The start of an HcommNicCaps initialiser. */
#define KIT_STRICT_CAPS(more_flags)                                                         \
    .header = {HCOMM_NIC_CAPS_VERSION, HCOMM_NIC_CAPS_MAGIC_WORD, sizeof(HcommNicCaps), 0}, \
    .flags = HCOMM_NIC_CAP_DATA_PLANE | HCOMM_NIC_CAP_STRICT | (more_flags),                \
    .channelSlots = HCOMM_NIC_ALL_CHANNEL_SLOTS, .reduceTypes = KIT_REDUCE_TYPE_MASK,       \
    .reduceOps = KIT_REDUCE_OP_MASK, .maxNotifyNum = KIT_MAX_NOTIFY_NUM, .setHost = kit_set_host

/* Whether HcommNicPluginGetExtension was asked for the extension, which is CAPS or DIAG. */
#define KIT_ASKS_FOR(extension, name, version)                            \
    ((name) != NULL && strcmp(name, HCOMM_NIC_##extension##_NAME) == 0 && \
     (version) == HCOMM_NIC_##extension##_VERSION)

#endif
