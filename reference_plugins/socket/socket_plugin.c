/* The custom-protocol reference: one-sided transfers over TCP. The kit does all but move the bytes. */
#include <errno.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_caps.h"
#include "socket_carrier.h"
#include "socket_diag.h"

#define PREFIX "HCOMM_NIC_SOCKET_"

static const HcommNicOptionInfo options[] = {KIT_COMMON_OPTIONS(PREFIX)};

/* A wrong address is reported here, and not as a channel that never connects. */
static int32_t endpoint_init(struct kit_endpoint *endpoint)
{
    struct sockaddr_storage name;
    const socklen_t length = kit_address_to_socket(&endpoint->address, 0, &endpoint->address, &name);
    const int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const int error = fd < 0 || bind(fd, (struct sockaddr *)&name, length) != 0 ? errno : 0;

    if (fd >= 0)
        close(fd);
    if (error == 0)
        return HCCL_SUCCESS;
    return KIT_ERROR(error == EADDRNOTAVAIL || error == EAFNOSUPPORT ? HCCL_E_NOT_FOUND : HCCL_E_SYSCALL,
                     "cannot use address %s: %s; hcomm-info lists this host's addresses",
                     kit_address_format(&endpoint->address).text, kit_strerror(error));
}

static void endpoint_fini(struct kit_endpoint *endpoint)
{
    socket_diag_release(endpoint);
}

static const struct kit_transport transport = {
    KIT_STREAM_HOOKS,
    .name = "socket",
    .option_prefix = PREFIX,
    .options = options,
    .option_count = KIT_COUNT(options),
    .wire_version = 2,
    .rendezvous = KIT_RENDEZVOUS_TCP,
    .endpoint_bytes = sizeof(struct kit_endpoint),
    .channel_bytes = sizeof(struct socket_channel),
    .endpoint_init = endpoint_init,
    .endpoint_fini = endpoint_fini,
    .channel_init = socket_channel_init,
    .socket_ready = socket_ready,
    .channel_linger = kit_stream_linger,
    .channel_fini = socket_channel_fini,
    .post = kit_stream_post,
    .poll = kit_stream_poll,
    .arm = socket_arm,
};

static const HcommNicCaps caps = {
    KIT_STRICT_CAPS(HCOMM_NIC_CAP_CROSS_HOST | HCOMM_NIC_CAP_UNPINNED),
    .description = "One-sided transfers over TCP, and UDP probes, on any Linux interface",
    .version = HCOMM_NIC_VERSION_STRING,
    .optionCount = KIT_COUNT(options),
    .options = options,
    .getDevices = kit_list_interfaces,
};

const HcommNicPluginInfo *HcommNicPluginGetInfo(void)
{
    static const HcommNicPluginInfo info = KIT_PLUGIN_INFO("socket", SOCKET_PROTOCOL);
    return &info;
}

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc *desc, void **outCtx, HcommNicEndpointOps **outOps)
{
    return kit_create_endpoint(&transport, desc, outCtx, outOps);
}

int32_t HcommNicPluginCreateChannel(void *epCtx, const HcommChannelDesc *desc, void **outCtx,
                                    HcommNicChannelOps **outOps)
{
    return kit_create_channel(epCtx, desc, outCtx, outOps);
}

const void *HcommNicPluginGetExtension(const char *name, uint32_t version)
{
    if (KIT_ASKS_FOR(CAPS, name, version))
        return &caps;
    if (KIT_ASKS_FOR(DIAG, name, version))
        return socket_diag_extension();
    return NULL;
}
