#include "mock_plugin.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

HCOMM_NIC_EXPORT extern struct mock mock;

static int32_t init(void *ctx)
{
    (void)ctx;
    return mock.init_result;
}

static int32_t destroy(void *ctx)
{
    (void)ctx;
    mock.destroys++;
    if (mock.on_destroy != NULL)
        mock.on_destroy();
    return 0;
}

static HcommNicEndpointOps endpoint_ops = {
    .header = {1, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof endpoint_ops, 0},
    .init = init,
    .destroy = destroy};
static HcommNicChannelOps channel_ops = {
    .header = {1, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof channel_ops, 0}, .init = init, .destroy = destroy};

struct mock mock = {
    .info = {{1, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof mock.info, 0}, "mock", 1, {2000}, {0}},
    .endpoint_ops = &endpoint_ops,
    .channel_ops = &channel_ops,
};

/* For the tests of programs, which cannot reach `mock`. */
__attribute__((constructor)) static void misbehave(void)
{
    const char *how = getenv("MOCK_PLUGIN_DOES");
    if (how == NULL)
        return;
    if (strcmp(how, "crash") == 0)
        raise(SIGABRT);
    if (strcmp(how, "exit") == 0)
        _Exit(0);
    if (strcmp(how, "old_table") == 0)
        endpoint_ops.header.size = 72;
    if (strcmp(how, "bad_magic") == 0)
        mock.info.header.magicWord = 0x1234;
    if (strcmp(how, "rude") == 0) {
        mock.info.name = "a\"b\\c\n\033[2J\xff";
        puts("noise");
        fflush(stdout);
    }
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    mock.info_calls++;
    return mock.null_info ? NULL : &mock.info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    (void)desc;
    __atomic_add_fetch(&mock.endpoints, 1, __ATOMIC_RELAXED);
    *outCtx = &mock.contexts[0];
    *outOps = mock.endpoint_ops;
    return mock.create_result;
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    if (epCtx != &mock.contexts[0] || ++mock.channels == mock.channels_until_failure)
        return HCCL_E_DRV;
    mock.desc = *desc;
    *outCtx = &mock.contexts[1];
    *outOps = mock.channel_ops;
    return 0;
}
