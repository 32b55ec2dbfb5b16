/* A channel: the kit's stream of operations, cut into the packets of one flow. */
#include <errno.h>
#include <stdio.h>

#include "kit_base.h"
#include "sim_plugin.h"

/* An offer: the device (4), the fabric's devices (4) and links (4), then the stages' names. */
enum {
    OFFER_NAMES_AT = 12
};

static struct sim_channel *channel_of(struct kit_channel *base)
{
    return KIT_CONTAINER(base, struct sim_channel, stream.channel.face);
}

static const struct sim_endpoint *endpoint_of(const struct kit_channel *base)
{
    return (const struct sim_endpoint *)base->endpoint;
}

/* A channel's role is settled only by the time of its offer. */
static struct sim_port *port_for_role(const struct kit_channel *base)
{
    return base->is_server ? endpoint_of(base)->port : endpoint_of(base)->client_port;
}

static struct sim_channel *enter(struct kit_channel *base)
{
    pthread_mutex_lock(&endpoint_of(base)->world->lock);
    return channel_of(base);
}

static void leave(const struct sim_channel *channel)
{
    pthread_mutex_unlock(&channel->port->world->lock);
}

static ssize_t carrier_send(struct kit_channel *base, const struct iovec *parts, size_t count)
{
    struct sim_channel *channel = enter(base);
    const size_t taken = channel->open ? sim_flow_write(&channel->flow, parts, count) : 0;

    if (taken > 0)
        sim_port_pump(channel->port, NULL);
    leave(channel);
    return (ssize_t)taken;
}

static void carrier_want_room(struct kit_channel *base, bool wanted)
{
    struct sim_channel *channel = enter(base);

    channel->wants_room = wanted;
    if (wanted && sim_flow_has_room(&channel->flow))
        sim_port_pump(channel->port, NULL);
    leave(channel);
}

static ssize_t carrier_peek(struct kit_channel *base, const uint8_t **data)
{
    struct sim_channel *channel = enter(base);
    ssize_t result = channel->wire.arrivals.head == NULL ? channel->ended : 0;

    if (channel->shown == NULL)
        channel->shown = kit_packets_take(&channel->flow.ready);
    if (channel->shown != NULL) {
        *data = channel->shown->data;
        result = channel->shown->length;
    }
    leave(channel);
    return result;
}

static void carrier_consume(struct kit_channel *base)
{
    struct sim_channel *channel = channel_of(base);

    kit_packet_free(channel->shown);
    channel->shown = NULL;
}

static bool channel_poll(struct kit_channel *base)
{
    struct sim_channel *channel = enter(base);
    /* Acknowledged packets wait in `ready`, so reading on would let them pile up. */
    const bool reads = channel->open && channel->ended == 0 && channel->flow.ready.head == NULL;
    const int received = reads ? sim_wire_receive(&channel->wire, base->socket.fd) : 0;
    uint32_t rounds = 0;

    if (received < 0)
        channel->ended = received;
    sim_port_pump(channel->port, channel);
    leave(channel);
    while (rounds < SIM_MAX_WINDOW && kit_stream_poll(base))
        rounds++;

    /* More may have come meanwhile, or the thread that has the stream's lock may have missed it. */
    enter(base);
    if (channel->open && sim_channel_has_news(channel))
        kit_timer_set(kit_endpoint_state_of(base->endpoint)->reactor, &channel->port->timer, kit_now_ns());
    leave(channel);
    return rounds > 0 || received > 0;
}

static void socket_ready(struct kit_channel *base, uint32_t events)
{
    (void)events;
    channel_poll(base);
}

static void channel_arm(struct kit_channel *base, bool on)
{
    struct sim_channel *channel = enter(base);

    channel->armed = on;
    sim_channel_watch(channel);
    leave(channel);
}

int32_t sim_channel_init(struct kit_channel *base, const HcommChannelDesc *desc)
{
    static const struct kit_carrier carrier = {
        .hold_bytes = 4096,
        .send = carrier_send,
        .want_room = carrier_want_room,
        .peek = carrier_peek,
        .consume = carrier_consume,
    };
    struct sim_channel *channel = channel_of(base);
    const struct sim_endpoint *endpoint = endpoint_of(base);

    (void)desc;
    channel->port = endpoint->port; /* until it starts */
    sim_flow_init(&channel->flow, &endpoint->world->settings, 0);
    channel->flow.checksums = endpoint->world->settings.stage_count > 0;
    const int32_t result = sim_sharing_join(endpoint->world, kit_endpoint_state_of(base->endpoint)->reactor);
    channel->has_joined = result == HCCL_SUCCESS;
    return channel->has_joined ? kit_stream_init(&channel->stream, &carrier) : result;
}

static int32_t channel_offer(struct kit_channel *base, struct kit_blob *mine)
{
    const struct sim_port *port = port_for_role(base);
    const struct sim_settings *settings = &port->world->settings;
    char *names = (char *)mine->data + OFFER_NAMES_AT;
    size_t length = 0;

    kit_put32(mine->data, port->nic.device);
    kit_put32(mine->data + 4, fabric_device_count(port->world->fabric));
    kit_put32(mine->data + 8, fabric_link_count(port->world->fabric));
    for (uint32_t i = 0; i < settings->stage_count; i++)
        length += (size_t)snprintf(names + length, sizeof mine->data - OFFER_NAMES_AT - length, "%s%s",
                                   i > 0 ? ", " : "", settings->stages[i].ops.name);
    mine->bytes = (uint32_t)(OFFER_NAMES_AT + length);
    return HCCL_SUCCESS;
}

static int32_t channel_accept(struct kit_channel *base, const struct kit_blob *theirs)
{
    struct sim_channel *channel = channel_of(base);
    struct kit_blob mine;

    channel_offer(base, &mine);
    if (theirs->bytes < OFFER_NAMES_AT || memcmp(theirs->data + 4, mine.data + 4, 8) != 0 ||
        kit_get32(theirs->data) >= kit_get32(mine.data + 4))
        return KIT_ERROR(HCCL_E_PARA,
                         "%s: the peer is on another fabric; give both ends the same fabric file",
                         base->label);
    const int own_length = (int)mine.bytes - OFFER_NAMES_AT;
    const int their_length = (int)theirs->bytes - OFFER_NAMES_AT;
    if (own_length != their_length ||
        memcmp(theirs->data + OFFER_NAMES_AT, mine.data + OFFER_NAMES_AT, (size_t)own_length) != 0)
        return KIT_ERROR(
            HCCL_E_PARA,
            "%s: the stages are [%.*s] here and [%.*s] at the peer; give both ends the same ones",
            base->label, own_length, (const char *)mine.data + OFFER_NAMES_AT, their_length,
            (const char *)theirs->data + OFFER_NAMES_AT);
    channel->flow.peer = kit_get32(theirs->data);
    return HCCL_SUCCESS;
}

static int32_t channel_start(struct kit_channel *base)
{
    struct sim_channel *channel = enter(base);

    channel->port = port_for_role(base);
    sim_nic_open(&channel->port->nic, &channel->flow);
    channel->open = channel->armed = true;
    channel->events = EPOLLIN;
    leave(channel);
    return HCCL_SUCCESS;
}

static bool is_delivered(void *base)
{
    const bool sending = atomic_load(&kit_stream_of(base)->tx.pending);
    const struct sim_channel *channel = enter(base);
    const bool delivered = channel->flow.oldest == channel->flow.next;
    leave(channel);
    return delivered && !sending;
}

/* Once this end has gone nobody repeats its packets, so a last notify must be known to have arrived. */
static void channel_linger(struct kit_channel *base)
{
    kit_stream_linger(base);
    kit_channel_linger(kit_channel_state_of(base), is_delivered, base);
}

static void channel_stop(struct kit_channel *base)
{
    struct sim_channel *channel = enter(base);

    sim_channel_close(channel);
    kit_timer_cancel(kit_endpoint_state_of(base->endpoint)->reactor, &channel->port->timer);
    sim_port_pump(channel->port, NULL);
    leave(channel);
}

void sim_channel_fini(struct kit_channel *base)
{
    struct sim_channel *channel = channel_of(base);

    kit_stream_fini(&channel->stream.channel);
    kit_packet_free(channel->shown);
    sim_flow_fini(&channel->flow);
    sim_wire_fini(&channel->wire);
    if (channel->has_joined)
        sim_sharing_leave(channel->port->world);
}

static const struct kit_engine engine = {.state_bytes = KIT_STREAM_STATE_BYTES};

const struct kit_transport sim_transport = {
    KIT_STREAM_HOOKS,
    .offer = channel_offer,
    .accept = channel_accept,
    .start = channel_start,
    .socket_ready = socket_ready,
    .post = kit_stream_post,
    .poll = channel_poll,
    .arm = channel_arm,
    .linger = channel_linger,
    .stop = channel_stop,
    .engine = &engine,
};
