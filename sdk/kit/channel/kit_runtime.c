/* SPDX-License-Identifier: Apache-2.0 */
#include "kit_runtime.h"

#include <ctype.h>
#include <stdio.h>

#include "kit_channel.h"
#include "kit_reduce.h"

enum {
    WIRE_VERSION = 2, /* of the kit's own frames and messages, below the plugin's */
    MAX_NAME_BYTES = 32,
};

static const HcommNicOptionInfo common_options[KIT_COMMON_OPTION_COUNT] = {
    KIT_OPTION_INT("CONNECT_TIMEOUT_MS", "120000", 1, 86400000,
                   "How long a channel waits for its peer before its status is TIMEOUT."),
    KIT_OPTION_INT("PEER_TIMEOUT_MS", "30000", 1, 86400000,
                   "How long a peer may stay silent, while a call waits, before the channel fails."),
};

/* Static, as getDevices has no context. */
static struct kit_runtime library_runtime;

static const char *find_problem(const struct kit_plugin *plugin, const struct kit_transport *transport)
{
    if (plugin->name == NULL || plugin->name[0] == '\0' || strlen(plugin->name) > MAX_NAME_BYTES)
        return "it needs a `name` of 1 to 32 bytes";
    if (plugin->protocol_count == 0 || plugin->protocol_count > KIT_COUNT(plugin->protocols))
        return "it needs a `protocol_count` of 1 to 4";
    if (plugin->option_count > KIT_MAX_OPTIONS || (plugin->options == NULL && plugin->option_count != 0))
        return "its `option_count` is above 48, or it has no `options`";
    if (transport == NULL)
        return plugin->diag == NULL ? "it needs one of `rdma`, `stream`, `transport` and `diag`" : NULL;
    if (transport->post == NULL)
        return "its transport has no `post`";
    if (transport->fence == NULL)
        return "its transport has no `fence`";
    return transport->poll == NULL ? "its transport has no `poll`" : NULL;
}

int32_t kit_runtime_check(const struct kit_runtime *runtime)
{
    return runtime->problem == NULL
               ? HCCL_SUCCESS
               : KIT_ERROR(HCCL_E_INTERNAL, "the plugin's kit_plugin is refused: %s", runtime->problem);
}

static int32_t list_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count)
{
    const struct kit_plugin *plugin = library_runtime.plugin;

    if (count == NULL || (devices == NULL && capacity != 0))
        return KIT_ERROR(HCCL_E_PTR, "getDevices: a required argument is NULL");
    *count = 0;
    const int32_t result = kit_runtime_check(&library_runtime);
    for (uint32_t i = 0; result == HCCL_SUCCESS && i < plugin->protocol_count; i++) {
        if (plugin->protocols[i] == protocol)
            return plugin->list_devices(protocol, devices, capacity, count);
    }
    return result;
}

static void add_prefixed(struct kit_runtime *runtime, const HcommNicOptionInfo *options, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t row = runtime->caps.optionCount++;
        char name[KIT_OPTION_NAME_BYTES];
        snprintf(name, sizeof name, "%s%s", runtime->prefix, options[i].name);
        runtime->options[row] = options[i];
        runtime->options[row].name = memcpy(runtime->option_names[row], name, sizeof name);
    }
}

static void gather_options(struct kit_runtime *runtime)
{
    const struct kit_plugin *plugin = runtime->plugin;

    snprintf(runtime->prefix, sizeof runtime->prefix, "HCOMM_NIC_%.*s_", MAX_NAME_BYTES, plugin->name);
    for (char *at = runtime->prefix; *at != '\0'; at++) {
        /* Not toupper(), which in a Turkish locale leaves an i as it is. */
        if (*at >= 'a' && *at <= 'z')
            *at = (char)(*at - 'a' + 'A');
        else if (!isalnum((unsigned char)*at))
            *at = '_';
    }
    if (runtime->transport.post != NULL)
        add_prefixed(runtime, common_options, KIT_COMMON_OPTION_COUNT);
    add_prefixed(runtime, runtime->engine.options, runtime->engine.option_count);
    for (uint32_t i = 0; i < plugin->option_count; i++)
        runtime->options[runtime->caps.optionCount++] = plugin->options[i];
    runtime->caps.options = runtime->caps.optionCount != 0 ? runtime->options : NULL;
}

static void declare_data_plane(struct kit_runtime *runtime, const struct kit_transport *transport)
{
    runtime->transport = *transport;
    if (transport->engine != NULL)
        runtime->engine = *transport->engine;
    runtime->channel_ops = kit_channel_ops;
    if (runtime->engine.shorten_slots != NULL)
        runtime->engine.shorten_slots(runtime->plugin, &runtime->channel_ops);
    runtime->caps.flags |= HCOMM_NIC_CAP_DATA_PLANE | HCOMM_NIC_CAP_STRICT;
    runtime->caps.channelSlots = HCOMM_NIC_ALL_CHANNEL_SLOTS;
    runtime->caps.reduceTypes = KIT_REDUCE_TYPE_MASK;
    runtime->caps.reduceOps = KIT_REDUCE_OP_MASK;
    runtime->caps.maxNotifyNum = KIT_MAX_NOTIFY_NUM;
}

const struct kit_runtime *kit_runtime_build(const struct kit_plugin *plugin,
                                            const struct kit_transport *transport, const char *problem)
{
    struct kit_runtime *runtime = &library_runtime;

    *runtime = (struct kit_runtime){
        .plugin = plugin,
        .problem = problem != NULL ? problem : find_problem(plugin, transport),
        .wire_version = (uint16_t)(plugin->wire_version << 8 | WIRE_VERSION),
        .info = {.header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD,
                            sizeof runtime->info, 0},
                 .name = plugin->name != NULL ? plugin->name : "unnamed",
                 .protocolCount = plugin->protocol_count},
        .caps = {.header = {HCOMM_NIC_CAPS_VERSION, HCOMM_NIC_CAPS_MAGIC_WORD, sizeof runtime->caps, 0},
                 .description = plugin->description,
                 .version = plugin->version,
                 .flags = plugin->flags,
                 .setHost = kit_set_host},
    };
    memcpy(runtime->info.protocols, plugin->protocols, sizeof plugin->protocols);
    kit_log_set_source(runtime->info.name);
    if (plugin->list_devices != NULL || runtime->problem != NULL)
        runtime->caps.getDevices = list_devices;
    if (kit_runtime_check(runtime) != HCCL_SUCCESS)
        return runtime;
    if (transport != NULL)
        declare_data_plane(runtime, transport);
    gather_options(runtime);
    return runtime;
}

const void *kit_runtime_caps(const struct kit_runtime *runtime, const char *name, uint32_t version)
{
    const bool wanted =
        name != NULL && strcmp(name, HCOMM_NIC_CAPS_NAME) == 0 && version == HCOMM_NIC_CAPS_VERSION;
    return wanted ? &runtime->caps : NULL;
}
