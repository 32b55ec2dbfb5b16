/* The channel's socket, and the reactor's service of a ring whose owner makes no call. */
#include <errno.h>
#include <unistd.h>

#include "kit_socket.h"
#include "shm.h"

enum message_type {
    MESSAGE_DOORBELL = 1,
    MESSAGE_MAP_REQUEST,
    MESSAGE_MAP_ANSWER, /* with the allocation's descriptor, or with none for a refusal */
    MESSAGE_MAP_MISS,   /* the request named a region that has ended */
};

enum {
    MESSAGES_PER_WAKE = 64
};

/* In host order, and small enough that the kernel never splits it. */
struct message {
    uint64_t type;
    uint64_t allocation_id;
    uint64_t token;
};

static bool send_message(const struct shm_channel *channel, const struct message *message, int fd)
{
    return kit_socket_send(channel->stream.channel.face.socket.fd, message, sizeof *message, fd) ==
           sizeof *message;
}

/* One that cannot be rung now is left armed, for the next message or ping to ring. */
void shm_ring_doorbell(struct shm_channel *channel)
{
    if (atomic_exchange(&channel->theirs->armed, 0) != 0 &&
        !send_message(channel, &(struct message){.type = MESSAGE_DOORBELL}, -1))
        channel->theirs->armed = 1;
}

bool shm_request_mapping(struct shm_channel *channel, uint64_t allocation_id, uint64_t token)
{
    return send_message(channel, &(struct message){MESSAGE_MAP_REQUEST, allocation_id, token}, -1);
}

static void serve_soon(struct shm_channel *channel)
{
    kit_timer_set(channel->stream.channel.endpoint->reactor, &channel->service, 0);
}

/* What came before the flag went up rang no doorbell, so the ring is looked at after. */
static void rearm(struct shm_channel *channel)
{
    channel->mine->armed = 1;
    if (shm_ring_has_work(channel))
        serve_soon(channel);
}

void shm_arm(struct kit_channel *face, bool on)
{
    struct shm_channel *channel = shm_channel_of(face);

    channel->reactor_driven = on;
    if (on)
        rearm(channel);
    else
        channel->mine->armed = 0;
}

static void serve(struct shm_channel *channel)
{
    const bool unfinished = kit_stream_serve(&channel->stream.channel.face);
    if (channel->stream.channel.error != HCCL_SUCCESS || !channel->reactor_driven)
        return;
    if (unfinished)
        serve_soon(channel);
    else
        rearm(channel);
}

void shm_on_service(struct kit_timer *timer)
{
    serve(KIT_CONTAINER(timer, struct shm_channel, service));
}

static void answer_map_request(struct shm_channel *channel, const struct message *request)
{
    struct kit_channel_state *kit = &channel->stream.channel;
    const struct kit_region *region = kit_tokens_find(&kit->endpoint->tokens, request->token);
    const struct message answer = {region != NULL ? MESSAGE_MAP_ANSWER : MESSAGE_MAP_MISS,
                                   request->allocation_id, request->token};
    const int fd = region != NULL ? shm_region_lend(region, request->allocation_id) : -1;

    if (!send_message(channel, &answer, fd) && !send_message(channel, &answer, -1))
        kit_channel_mark_failed(kit, HCCL_E_NETWORK, "the peer asks for memory but takes no answer");
    if (fd >= 0)
        close(fd);
}

void shm_socket_ready(struct kit_channel *face, uint32_t events)
{
    struct shm_channel *channel = shm_channel_of(face);
    struct kit_channel_state *kit = &channel->stream.channel;

    /* A peer that only fails its end shuts one direction. Both go when it has no thread left in our memory.
     */
    if ((events & EPOLLHUP) != 0)
        shm_borrower_died(channel->borrower);
    for (int i = 0; i < MESSAGES_PER_WAKE; i++) {
        struct message message;
        int fd = -1;
        const ssize_t received = kit_socket_receive(kit->face.socket.fd, &message, sizeof message, &fd);
        const bool whole = received == sizeof message;

        if (whole && message.type == MESSAGE_MAP_REQUEST) {
            answer_map_request(channel, &message);
        } else if (whole && message.type == MESSAGE_MAP_ANSWER) {
            shm_mapping_answered((struct shm_endpoint *)kit->face.endpoint, message.allocation_id, fd);
            kit_channel_ring_bell(kit);
        } else if (whole && message.type == MESSAGE_MAP_MISS) {
            kit_channel_forget(kit, message.token);
            shm_mapping_missed((struct shm_endpoint *)kit->face.endpoint, message.allocation_id);
            kit_channel_ring_bell(kit);
        } else if (received != 0 && received != -ENOMEM && !(whole && message.type == MESSAGE_DOORBELL)) {
            channel->peer_gone = true; /* the stream reports it, after what is in the ring */
        }
        if (fd >= 0)
            close(fd);
        if (!whole)
            break;
    }
    serve(channel);
}
