/* The entry points of the RoCE plugin. */
#include "kit_caps.h"
#include "roce.h"
#include "roce_diag.h"

#define PREFIX "HCOMM_NIC_ROCE_"

static const HcommNicOptionInfo options[ROCE_OPTION_COUNT] = {
    KIT_RDMA_OPTIONS(PREFIX),
    KIT_OPTION_TEXT(
        PREFIX "DEVICE", "",
        "NAME or NAME:PORT of the verbs device; by default, the one with the endpoint's address."),
    KIT_OPTION_INT(PREFIX "GID_INDEX", "-1", -1, 255,
                   "Entry of the GID table; -1 takes the RoCE v2 entry for the endpoint's address."),
};

static const struct kit_transport transport = {
    KIT_RDMA_HOOKS,
    .name = "roce",
    .option_prefix = PREFIX,
    .options = options,
    .option_count = ROCE_OPTION_COUNT,
    .endpoint_bytes = sizeof(struct roce_endpoint),
    .channel_bytes = sizeof(struct roce_channel),
    .endpoint_init = roce_endpoint_init,
    .endpoint_fini = roce_endpoint_fini,
    .region_register = roce_region_register,
    .region_unregister = roce_region_unregister,
    .region_import = roce_region_import,
    .channel_init = roce_channel_init,
    .channel_fini = roce_channel_fini,
};

static const HcommNicCaps caps = {
    KIT_STRICT_CAPS(HCOMM_NIC_CAP_CROSS_HOST),
    .description = "RoCE v2 on libibverbs",
    .version = HCOMM_NIC_VERSION_STRING,
    .optionCount = ROCE_OPTION_COUNT,
    .options = options,
    .getDevices = roce_list_devices,
};

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = KIT_PLUGIN_INFO("roce", COMM_PROTOCOL_ROCE);
    kit_log_set_source(info.name);
    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    return kit_create_endpoint(&transport, desc, outCtx, outOps);
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    return kit_rdma_create_channel(epCtx, desc, outCtx, outOps, roce_write, roce_write_on_thread);
}

const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    if (KIT_ASKS_FOR(CAPS, name, version))
        return &caps;
    if (KIT_ASKS_FOR(DIAG, name, version))
        return roce_diag_extension();
    return NULL;
}
