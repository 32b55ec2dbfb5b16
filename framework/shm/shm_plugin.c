/* The built-in transport's tables, and the setting up of a channel. */
#include "shm_plugin.h"

#include <sys/mman.h>

#include "kit_base.h"
#include "shm.h"

static size_t inbox_bytes(uint32_t notify_num)
{
    return sizeof(struct shm_inbox) + notify_num * sizeof(uint64_t);
}

static int32_t endpoint_init(struct kit_endpoint *endpoint)
{
    kit_list_init(&((struct shm_endpoint *)endpoint)->mappings);
    return HCCL_SUCCESS;
}

static int32_t channel_init(struct kit_channel *face, const HcommChannelDesc *desc)
{
    struct shm_channel *channel = shm_channel_of(face);
    (void)desc;
    kit_timer_init(&channel->service, shm_on_service);
    channel->reactor_driven = true;
    return kit_stream_init(&channel->stream, &shm_carrier);
}

/* The inbox is made only now, so that a channel which waits for its peer holds no descriptor. */
static int32_t channel_offer(struct kit_channel *face, struct kit_blob *mine)
{
    struct shm_channel *channel = shm_channel_of(face);
    struct kit_channel_state *kit = &channel->stream.channel;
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

static int32_t channel_accept(struct kit_channel *face, const struct kit_blob *theirs)
{
    void *base = NULL;
    const int32_t result =
        shm_file_map(theirs->fd, inbox_bytes(kit_channel_state_of(face)->peer_notify_num), &base);
    shm_channel_of(face)->theirs = base;
    return result;
}

static int32_t channel_start(struct kit_channel *face)
{
    shm_borrower_meet(shm_channel_of(face));
    return HCCL_SUCCESS;
}

static void channel_stop(struct kit_channel *face)
{
    kit_timer_cancel(kit_channel_state_of(face)->endpoint->reactor, &shm_channel_of(face)->service);
}

static void channel_fini(struct kit_channel *face)
{
    struct shm_channel *channel = shm_channel_of(face);
    if (channel->borrower != NULL)
        shm_borrower_release(channel->borrower);
    if (channel->theirs != NULL)
        munmap(channel->theirs, inbox_bytes(channel->stream.channel.peer_notify_num));
    kit_stream_fini(&channel->stream.channel);
}

static int32_t list_devices(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                            uint32_t *count)
{
    (void)protocol;
    *count = 1;
    if (capacity > 0) {
        devices[0] = (HcommNicDeviceInfo){.name = "memory", .up = 1};
        kit_address_parse("127.0.0.1", &devices[0].addr);
    }
    return HCCL_SUCCESS;
}

static const struct kit_engine engine = {
    .state_bytes = KIT_STREAM_STATE_BYTES,
    .region_settle = shm_settle_region,
    .channel_settle = shm_settle_channel,
    .shorten_slots = shm_shorten_slots,
};

static const struct kit_transport transport = {
    KIT_STREAM_HOOKS,
    .offer = channel_offer,
    .accept = channel_accept,
    .start = channel_start,
    .socket_ready = shm_socket_ready,
    .post = shm_post,
    .poll = shm_poll,
    .arm = shm_arm,
    .linger = kit_stream_linger,
    .stop = channel_stop,
    .engine = &engine,
};

static const struct kit_plugin plugin = {
    .name = "shm",
    .description = "Shared memory between processes of one user on one host",
    .version = HCOMM_NIC_VERSION_STRING,
    .protocols = {COMM_PROTOCOL_PCIE},
    .protocol_count = 1,
    .flags = HCOMM_NIC_CAP_UNPINNED,
    .endpoint_bytes = sizeof(struct shm_endpoint),
    .channel_bytes = KIT_STREAM_CHANNEL_BYTES(struct shm_channel),
    .rendezvous = KIT_RENDEZVOUS_LOCAL,
    .list_devices = list_devices,
    .endpoint_init = endpoint_init,
    .region_register = shm_region_register,
    .region_unregister = shm_region_unregister,
    .region_import = shm_region_import,
    .region_unimport = shm_region_unimport,
    .channel_init = channel_init,
    .channel_fini = channel_fini,
    .transport = &transport,
};

/* What KIT_EXPORT_PLUGIN does, under names that are not exported and with no other engine linked. */
static const struct kit_runtime *runtime;

static void build_runtime(void)
{
    runtime = kit_runtime_build(&plugin, &transport, NULL);
}

static const struct kit_runtime *shm_runtime(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_runtime);
    return runtime;
}

const HcommNicPluginInfo *shm_info(void)
{
    return &shm_runtime()->info;
}

int32_t shm_create_endpoint(const EndpointDesc *desc, void **ctx, HcommNicEndpointOps **ops)
{
    return kit_create_endpoint(shm_runtime(), desc, ctx, ops);
}

int32_t shm_create_channel(void *endpoint_ctx, const HcommChannelDesc *desc, void **ctx,
                           HcommNicChannelOps **ops)
{
    return kit_create_channel(endpoint_ctx, desc, ctx, ops);
}

const void *shm_get_extension(const char *name, uint32_t version)
{
    return kit_runtime_caps(shm_runtime(), name, version);
}
