/* The template, except that each write loses its last byte. */
#include <dlfcn.h>

#include "hcomm_nic_plugin.h"

static HcommNicChannelOps real;

#define REAL(name) ((name##Func)dlsym(dlopen(TEMPLATE, RTLD_NOW), #name))

static int32_t write_less(void *ctx, void *dst, const void *src, uint64_t len)
{
    return real.writeNbi(ctx, dst, src, len - 1);
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    return REAL(HcommNicPluginGetInfo)();
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    return REAL(HcommNicPluginCreateEndpoint)(desc, outCtx, outOps);
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    static HcommNicChannelOps lossy;
    const int32_t result = REAL(HcommNicPluginCreateChannel)(epCtx, desc, outCtx, outOps);
    if (result == 0) {
        lossy = real = **outOps;
        lossy.writeNbi = write_less;
        *outOps = &lossy;
    }
    return result;
}
