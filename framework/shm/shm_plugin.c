/* The built-in transport's tables, and the setting up of a channel. */
#include "shm_plugin.h"

#include <sys/mman.h>

#include "kit_base.h"
#include "kit_caps.h"
#include "shm.h"

#define PREFIX "HCOMM_NIC_SHM_"

static const HcommNicOptionInfo options[] = {KIT_COMMON_OPTIONS(PREFIX)};

static size_t inbox_bytes(uint32_t notify_num)
{
    return sizeof(struct shm_inbox) + notify_num * sizeof(uint64_t);
}

static int32_t endpoint_init(struct kit_endpoint *endpoint)
{
    kit_list_init(&((struct shm_endpoint *)endpoint)->mappings);
    return HCCL_SUCCESS;
}

static int32_t channel_init(struct kit_channel *kit, const HcommChannelDesc *desc)
{
    struct shm_channel *channel = (struct shm_channel *)kit;
    (void)desc;
    kit_timer_init(&channel->service, shm_on_service);
    channel->reactor_driven = true;
    return kit_stream_init(&channel->stream, &shm_carrier);
}

/* The inbox is made only now, so that a channel which waits for its peer holds no descriptor. */
static int32_t channel_offer(struct kit_channel *kit, struct kit_offer *mine)
{
    struct shm_channel *channel = (struct shm_channel *)kit;
    void *base = NULL;

    int32_t result = shm_file_create("hcomm-nic-inbox", inbox_bytes(kit->notify_num), &mine->fd, &base);
    channel->mine = base;
    if (result == HCCL_SUCCESS)
        result = shm_borrower_add(channel, inbox_bytes(kit->notify_num));
    if (result == HCCL_SUCCESS) {
        channel->mine->armed = 1;
        kit->notify.posted = channel->mine->posted;
        kit->notify.bell = &channel->mine->bell;
    }
    return result;
}

static int32_t channel_accept(struct kit_channel *kit, const struct kit_offer *theirs)
{
    void *base = NULL;
    const int32_t result = shm_file_map(theirs->fd, inbox_bytes(kit->peer_notify_num), &base);
    ((struct shm_channel *)kit)->theirs = base;
    return result;
}

static void channel_stop(struct kit_channel *kit)
{
    kit_timer_cancel(kit->endpoint->reactor, &((struct shm_channel *)kit)->service);
}

static void channel_fini(struct kit_channel *kit)
{
    struct shm_channel *channel = (struct shm_channel *)kit;
    if (channel->borrower != NULL)
        shm_borrower_release(channel->borrower);
    if (channel->theirs != NULL)
        munmap(channel->theirs, inbox_bytes(kit->peer_notify_num));
    kit_stream_fini(kit);
}

static const struct kit_transport transport = {
    KIT_STREAM_HOOKS,
    .name = "shm",
    .option_prefix = PREFIX,
    .options = options,
    .option_count = KIT_COUNT(options),
    .wire_version = 2,
    .rendezvous = KIT_RENDEZVOUS_LOCAL,
    .endpoint_bytes = sizeof(struct shm_endpoint),
    .channel_bytes = sizeof(struct shm_channel),
    .endpoint_init = endpoint_init,
    .region_register = shm_region_register,
    .region_unregister = shm_region_unregister,
    .region_settle = shm_settle_region,
    .region_import = shm_region_import,
    .region_unimport = shm_region_unimport,
    .channel_init = channel_init,
    .channel_offer = channel_offer,
    .channel_accept = channel_accept,
    .socket_ready = shm_socket_ready,
    .channel_linger = kit_stream_linger,
    .channel_stop = channel_stop,
    .channel_settle = shm_settle_channel,
    .channel_fini = channel_fini,
    .post = shm_post,
    .poll = shm_poll,
    .arm = shm_arm,
};

static int32_t get_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                           uint32_t *count)
{
    (void)protocol;
    if (count == NULL || (devices == NULL && capacity > 0))
        return HCCL_E_PTR;
    *count = 1;
    if (capacity > 0) {
        devices[0] = (HcommNicDeviceInfo){.name = "memory", .up = 1};
        kit_address_parse("127.0.0.1", &devices[0].addr);
    }
    return HCCL_SUCCESS;
}

static const HcommNicCaps caps = {
    KIT_STRICT_CAPS(HCOMM_NIC_CAP_UNPINNED),
    .description = "Shared memory between processes of one user on one host",
    .version = HCOMM_NIC_VERSION_STRING,
    .optionCount = KIT_COUNT(options),
    .options = options,
    .getDevices = get_devices,
};

const HcommNicPluginInfo shm_info = KIT_PLUGIN_INFO("shm", COMM_PROTOCOL_PCIE);

int32_t shm_create_endpoint(const EndpointDesc *desc, void **ctx, HcommNicEndpointOps **ops)
{
    return kit_create_endpoint(&transport, desc, ctx, ops);
}

int32_t shm_create_channel(void *endpoint_ctx, const HcommChannelDesc *desc, void **ctx,
                           HcommNicChannelOps **ops)
{
    return kit_create_channel(endpoint_ctx, desc, ctx, ops);
}

const void *shm_get_extension(const char *name, uint32_t version)
{
    return KIT_ASKS_FOR(CAPS, name, version) ? &caps : NULL;
}
