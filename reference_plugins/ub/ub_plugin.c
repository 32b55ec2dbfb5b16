/* The entry points of the UB plugin. It has run on the mock only, never on UB hardware. */
#include "kit_caps.h"
#include "ub.h"

#define PREFIX "HCOMM_NIC_UB_"

const HcommNicOptionInfo ub_options[UB_OPTION_COUNT] = {
    KIT_RDMA_OPTIONS(PREFIX),
    KIT_OPTION_TEXT(PREFIX "DEVICE", "", "The device to use when several have the endpoint's EID."),
    KIT_OPTION_TEXT(
        PREFIX "RENDEZVOUS", "",
        "EID=IP pairs, comma-separated: where the TCP handshake finds an EID that is no IP address."),
    KIT_OPTION_INT(
        PREFIX "TRUST_LIBRARY", "0", 0, 1,
        "1 lets a build without the vendor's headers use a real liburma, whose layouts may differ."),
};

static const struct kit_transport transport = {
    KIT_RDMA_HOOKS,
    .name = "ub",
    .option_prefix = PREFIX,
    .options = ub_options,
    .option_count = UB_OPTION_COUNT,
    .endpoint_bytes = sizeof(struct ub_endpoint),
    .channel_bytes = sizeof(struct ub_channel),
    .rendezvous_address = ub_rendezvous_address,
    .endpoint_init = ub_endpoint_init,
    .endpoint_fini = ub_endpoint_fini,
    .region_register = ub_region_register,
    .region_unregister = ub_region_unregister,
    .region_import = ub_region_import,
    .region_unimport = ub_region_unimport,
    .channel_init = ub_channel_init,
    .channel_fini = ub_channel_fini,
};

static const HcommNicCaps caps = {
    KIT_STRICT_CAPS(HCOMM_NIC_CAP_CROSS_HOST),
#ifdef HCOMM_URMA_MOCK_MARKER
    .description = "UB on liburma, built for the mock",
#else
    .description = "UB on liburma",
#endif
    .version = HCOMM_NIC_VERSION_STRING,
    .optionCount = UB_OPTION_COUNT,
    .options = ub_options,
    .getDevices = ub_list_devices,
};

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = KIT_PLUGIN_INFO("ub", COMM_PROTOCOL_UB_CTP, COMM_PROTOCOL_UBC_TP);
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
    return kit_rdma_create_channel(epCtx, desc, outCtx, outOps, ub_write, ub_write_on_thread);
}

const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    if (KIT_ASKS_FOR(CAPS, name, version))
        return &caps;
    return NULL;
}
