#include "mock_plugin.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hcomm_nic_caps.h"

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
static bool does(const char *what)
{
    const char *how = getenv("MOCK_PLUGIN_DOES");
    return how != NULL && strcmp(how, what) == 0;
}

__attribute__((constructor)) static void misbehave(void)
{
    if (does("hang"))
        pause();
    if (does("old_channel_table"))
        channel_ops.header.size = 112;
    if (does("crash"))
        raise(SIGABRT);
    if (does("exit"))
        _Exit(0);
    if (does("old_table"))
        endpoint_ops.header.size = 72;
    if (does("bad_magic"))
        mock.info.header.magicWord = 0x1234;
    if (does("rude")) {
        mock.info.name = "a\"b\\c\n\033[2J\xff";
        puts("noise");
        fflush(stdout);
    }
}

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    mock.info_calls++;
    if (does("announce"))
        fputs("the mock is asked for its info\n", stderr);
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
    if (does("await_peer"))
        pause();
    if (does("crash_in_channel"))
        raise(SIGABRT);
    mock.desc = *desc;
    *outCtx = &mock.contexts[1];
    *outOps = mock.channel_ops;
    return 0;
}

static int32_t many_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count)
{
    (void)protocol;
    memset(devices, 0, capacity * sizeof *devices);
    *count = 257;
    return 0;
}

const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    static const HcommNicOptionInfo options[65];
    static const HcommNicCaps caps = {.header = {1, HCOMM_NIC_CAPS_MAGIC_WORD, sizeof caps, 0},
                                      .optionCount = 65,
                                      .options = options,
                                      .getDevices = many_devices};
    return does("overflow") && strcmp(name, HCOMM_NIC_CAPS_NAME) == 0 && version == 1 ? &caps : NULL;
}
