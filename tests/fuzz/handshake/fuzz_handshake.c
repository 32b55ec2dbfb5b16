/* All that a peer sends in a handshake, to a server and to a client, over this process's own Unix sockets. */
#include <poll.h>
#include <unistd.h>

#include "kit_channel.h"
#include "kit_socket.h"
#include "test.h"

static bool no_progress(struct kit_channel *channel)
{
    (void)channel;
    return false;
}

static int32_t no_fence(struct kit_channel *channel)
{
    (void)channel;
    abort();
}

static int32_t no_post(struct kit_channel *channel, const struct kit_op *op)
{
    (void)op;
    return no_fence(channel);
}

/* Each end has to be asked twice. */
static int32_t accept_late(struct kit_channel *channel, const struct kit_blob *theirs)
{
    bool *was_asked = (bool *)(channel + 1);
    (void)theirs;
    *was_asked = !*was_asked;
    return *was_asked ? HCCL_E_AGAIN : HCCL_SUCCESS;
}

static void leave_at_once(struct kit_channel *channel, uint32_t events)
{
    (void)events;
    kit_channel_fail(channel, HCCL_E_NETWORK, "the handshake is over");
}

static const struct kit_transport transport = {.accept = accept_late,
                                               .socket_ready = leave_at_once,
                                               .post = no_post,
                                               .fence = no_fence,
                                               .poll = no_progress};
static const struct kit_plugin plugin = {.name = "fuzz",
                                         .protocols = {2000},
                                         .protocol_count = 1,
                                         .channel_bytes = sizeof(struct kit_channel) + sizeof(bool),
                                         .rendezvous = KIT_RENDEZVOUS_LOCAL,
                                         .transport = &transport};
static const EndpointDesc here = {.protocol = 2000, .loc.locType = ENDPOINT_LOC_TYPE_HOST};
static struct kit_endpoint_state *endpoint;
static struct kit_place theirs, ours;
static int our_listener;

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* libFuzzer's own timer interrupts a poll. */
static void await(int fd)
{
    const uint64_t deadline_ns = kit_now_ns() + 15000 * KIT_NS_PER_MS;

    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1000) != 1)
        require(kit_now_ns() < deadline_ns);
}

static void set_up(void)
{
    HcommNicEndpointOps *ops = NULL;
    uint32_t port = 0;
    void *ctx = NULL;

    setenv("HCOMM_NIC_LOG_LEVEL", "off", 1);
    require(kit_export_endpoint(&plugin, &here, &ctx, &ops) == 0 && ops->getListenPort(ctx, &port) == 0);
    endpoint = kit_endpoint_state_of(ctx);
    theirs = (struct kit_place){&plugin, endpoint->face.address, (uint16_t)port};
    ours = (struct kit_place){&plugin, endpoint->face.address, 0};
    require(kit_socket_listen(&ours, &our_listener) == 0);
}

/* Whatever the bytes, the kit must hang up once they end. */
static void feed(HcommSocketRole role, const uint8_t *data, size_t size)
{
    HcommNicChannelOps *ops = NULL;
    HcommChannelDesc desc;
    void *channel = NULL;
    char answer[4096];
    int fd = -1;

    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = here;
    desc.role = role;
    desc.port = role == HCOMM_SOCKET_ROLE_SERVER ? theirs.port : ours.port;
    require(kit_create_channel(&endpoint->face, &desc, &channel, &ops) == 0);
    if (role == HCOMM_SOCKET_ROLE_SERVER) {
        require(kit_socket_dial(&theirs, &endpoint->face.address, &fd) == 0);
    } else {
        await(our_listener);
        require(kit_socket_accept(KIT_RENDEZVOUS_LOCAL, our_listener, &fd, NULL) == 0);
    }
    kit_socket_send(fd, data, size, -1);
    shutdown(fd, SHUT_WR);
    do
        await(fd);
    while (read(fd, answer, sizeof answer) > 0);
    ops->destroy(channel);
    do
        close(fd);
    while (kit_socket_accept(KIT_RENDEZVOUS_LOCAL, our_listener, &fd, NULL) == 0);
    require(kit_list_empty(&endpoint->peers));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (endpoint == NULL)
        set_up();
    feed(HCOMM_SOCKET_ROLE_SERVER, data, size);
    feed(HCOMM_SOCKET_ROLE_CLIENT, data, size);
    return 0;
}
