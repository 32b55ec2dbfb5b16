/* A plugin like HCOMM's example: no ctx, and every slot returns 0 without doing anything. It is also the
 * body of the libraries whose fault lies in how they are linked. */
#include <hcomm_nic_plugin.h>

#ifdef STUB_CALLS
const char *STUB_CALLS(int32_t result);
#endif

#ifdef STUB_EXPORTS
HCOMM_NIC_EXPORT const char *STUB_EXPORTS(int32_t result)
{
    return result ? "stub" : "";
}
#endif

static int32_t succeed(void)
{
    return 0;
}

static void *filled(void *table, uint32_t magic, uint32_t size)
{
    int32_t (*slot)(void) = succeed;

    *(CommAbiHeader *)table = (CommAbiHeader){1, magic, size, 0};
    for (size_t at = sizeof(CommAbiHeader); at < size; at += sizeof(slot))
        memcpy((char *)table + at, &slot, sizeof(slot));
    return table;
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static HcommNicPluginInfo info = {
        {1, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof(info), 0}, "stub", 1, {1100}, {0}};

#ifdef STUB_CALLS
    info.name = STUB_CALLS(1);
#endif
    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    static HcommNicEndpointOps ops;

    (void)desc, (void)outCtx;
    *outOps = filled(&ops, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof(ops));
    return 0;
}

#ifndef STUB_LACKS_CHANNELS
int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    static HcommNicChannelOps ops;

    (void)epCtx, (void)desc, (void)outCtx;
    *outOps = filled(&ops, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof(ops));
    return 0;
}
#endif
