/* Connects a channel to its peer, on the reactor. kit_link.h draws the exchange. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_lifecycle.h"
#include "kit_listener.h"
#include "kit_memory.h"
#include "kit_offer.h"
#include "kit_socket.h"

#define FIRST_PAUSE_NS KIT_NS_PER_MS
#define LONGEST_PAUSE_NS (100 * KIT_NS_PER_MS)
#define ACCEPT_PAUSE_NS KIT_NS_PER_MS
#define BIG_ENDIAN_HOST (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum stage {
    STAGE_UNPAIRED, /* a server on its seat, or a client between dials */
    STAGE_DIALLING,
    STAGE_WANT_HELLO,
    STAGE_WANT_OFFER,
    STAGE_WANT_DONE,
    STAGE_ACCEPTING, /* only the transport has yet to finish */
    STAGE_SENDING_DONE,
};

struct kit_handshake {
    struct kit_channel_state *channel;
    enum stage stage;
    bool either_role; /* both ends have one address and no role, so whoever has the port serves */
    uint16_t port;
    char name[HCOMM_CHANNEL_NAME_MAX_LEN + 1];
    struct kit_offered offered;
    struct kit_link *link;
    struct kit_seat seat;
    struct kit_list dial_node;
    struct kit_timer deadline;
    struct kit_timer redial;
    uint64_t pause_ns;
    int dial_error;
    struct kit_blob theirs;
    bool is_accepted;
    struct kit_timer reaccept;
};

static void on_link_ready(struct kit_watch *watch, uint32_t events);

/* The oldest unpaired client with this one's server and name. Only it dials, so they pair in order. */
static struct kit_handshake *first_in_line(const struct kit_handshake *handshake)
{
    KIT_LIST_EACH (node, &handshake->channel->endpoint->dialling) {
        struct kit_handshake *other = KIT_CONTAINER(node, struct kit_handshake, dial_node);
        if (other->port == handshake->port && strcmp(other->name, handshake->name) == 0 &&
            kit_address_compare(&other->channel->peer_address, &handshake->channel->peer_address) == 0)
            return other;
    }
    return NULL;
}

static void leave_line(struct kit_handshake *handshake)
{
    if (kit_list_empty(&handshake->dial_node))
        return;
    const bool was_first = first_in_line(handshake) == handshake;
    kit_list_remove(&handshake->dial_node);
    struct kit_handshake *next = was_first ? first_in_line(handshake) : NULL;
    if (next != NULL)
        kit_timer_set(handshake->channel->endpoint->reactor, &next->redial, 0);
}

static void close_their_descriptor(struct kit_handshake *handshake)
{
    if (handshake->theirs.fd >= 0)
        close(handshake->theirs.fd);
    handshake->theirs.fd = -1;
}

void kit_handshake_stop(struct kit_channel_state *channel)
{
    struct kit_handshake *handshake = channel->handshake;
    if (handshake == NULL)
        return;
    leave_line(handshake);
    kit_list_remove(&handshake->seat.node);
    kit_timer_cancel(channel->endpoint->reactor, &handshake->deadline);
    kit_timer_cancel(channel->endpoint->reactor, &handshake->redial);
    kit_timer_cancel(channel->endpoint->reactor, &handshake->reaccept);
    close_their_descriptor(handshake);
    kit_link_close(handshake->link);
    free(handshake->offered.ids);
    free(handshake);
    channel->handshake = NULL;
}

/* Frees the handshake. Returns false, which the steps below use for "read no further". */
__attribute__((format(printf, 3, 4))) static bool
give_up(struct kit_handshake *handshake, HcommChannelLinkStatus status, const char *format, ...)
{
    struct kit_channel_state *channel = handshake->channel;
    char cause[sizeof channel->cause];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (handshake->link != NULL && handshake->stage >= STAGE_WANT_OFFER)
        kit_link_refuse(handshake->link, status, cause);
    kit_handshake_stop(channel);
    kit_channel_end(channel, status, HCCL_E_TCP_CONNECT, cause);
    return false;
}

static bool lacks_resources(struct kit_handshake *handshake, int32_t result)
{
    return give_up(handshake, HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL,
                   "the %s could not set the channel up (error %d); its log says why",
                   handshake->channel->face.is_server ? "server" : "client", result);
}

static bool lacks_memory(struct kit_handshake *handshake)
{
    return lacks_resources(handshake, KIT_ERROR(HCCL_E_MEMORY, "no memory for the handshake"));
}

static bool send_hello(struct kit_handshake *handshake)
{
    const struct kit_channel_state *channel = handshake->channel;
    struct kit_hello hello = {.protocol = (uint32_t)channel->endpoint->face.desc.protocol,
                              .notify_num = channel->notify_num,
                              .endpoint_id = channel->endpoint->id,
                              .address = channel->endpoint->face.address,
                              .wire_version = channel->endpoint->runtime->wire_version,
                              .big_endian = BIG_ENDIAN_HOST};
    memcpy(hello.name, handshake->name, sizeof hello.name);
    return kit_link_queue_hello(handshake->link, &hello) || lacks_memory(handshake);
}

static bool send_offer(struct kit_handshake *handshake)
{
    const int32_t result = kit_offer_send(handshake->channel, &handshake->offered, handshake->link);
    return result == HCCL_SUCCESS || lacks_resources(handshake, result);
}

static bool take_hello(struct kit_handshake *handshake, const struct kit_hello *hello)
{
    struct kit_channel_state *channel = handshake->channel;

    leave_line(handshake);
    handshake->stage = STAGE_WANT_OFFER;
    handshake->link->limit_bytes = KIT_OFFER_MESSAGE_BYTES;
    if (hello->protocol != (uint32_t)channel->endpoint->face.desc.protocol ||
        hello->wire_version != channel->endpoint->runtime->wire_version)
        return give_up(
            handshake, HCOMM_CHANNEL_STATUS_FAILED,
            "one end speaks protocol %d version %u and the other %u version %u: use one plugin at both",
            (int)channel->endpoint->face.desc.protocol, channel->endpoint->runtime->wire_version,
            hello->protocol, hello->wire_version);
    channel->peer = kit_peer_acquire(channel->endpoint, hello->endpoint_id);
    if (channel->peer == NULL)
        return lacks_memory(handshake);
    channel->remote_regions = &channel->peer->regions;
    channel->peer_notify_num = hello->notify_num;
    channel->peer_swaps_bytes = hello->big_endian != BIG_ENDIAN_HOST;
    return true;
}

static bool refuse_offer(struct kit_handshake *handshake, int32_t result)
{
    if (result != HCCL_E_PARA)
        return lacks_resources(handshake, result);
    return give_up(handshake, HCOMM_CHANNEL_STATUS_FAILED, "the %s refused the offer; its log says why",
                   handshake->channel->face.is_server ? "server" : "client");
}

/* A connection of the transport's own may need the peer's part, so the handshake does not stop for it. */
static bool try_accept(struct kit_handshake *handshake)
{
    struct kit_channel_state *channel = handshake->channel;
    const struct kit_transport *transport = channel->transport;
    const int32_t result =
        transport->accept != NULL ? transport->accept(&channel->face, &handshake->theirs) : HCCL_SUCCESS;

    if (result == HCCL_E_AGAIN) {
        kit_timer_set(channel->endpoint->reactor, &handshake->reaccept, kit_now_ns() + ACCEPT_PAUSE_NS);
        return true;
    }
    if (result != HCCL_SUCCESS)
        return refuse_offer(handshake, result);
    close_their_descriptor(handshake);
    handshake->is_accepted = true;
    if (!channel->face.is_server)
        return true;
    handshake->stage = STAGE_SENDING_DONE;
    return kit_link_queue(handshake->link, KIT_MESSAGE_DONE, 0) != NULL || lacks_memory(handshake);
}

static bool take_offer(struct kit_handshake *handshake)
{
    const bool is_server = handshake->channel->face.is_server;
    const int32_t result = kit_offer_take(handshake->channel, handshake->link, &handshake->theirs);

    if (result != HCCL_SUCCESS)
        return refuse_offer(handshake, result);
    handshake->link->limit_bytes = KIT_SHORT_MESSAGE_BYTES;
    handshake->stage = is_server ? STAGE_ACCEPTING : STAGE_WANT_DONE;
    return try_accept(handshake) && (is_server || send_offer(handshake));
}

static bool finish(struct kit_handshake *handshake)
{
    struct kit_channel_state *channel = handshake->channel;
    const int fd = kit_link_detach(handshake->link);
    handshake->link = NULL;
    kit_handshake_stop(channel);
    kit_channel_open(channel, fd);
    return false;
}

static bool take_done(struct kit_handshake *handshake)
{
    if (handshake->is_accepted)
        return finish(handshake);
    /* What comes on the socket from now on is the transport's. */
    handshake->stage = STAGE_ACCEPTING;
    kit_reactor_rewatch(handshake->link->reactor, &handshake->link->watch, 0);
    return false;
}

static bool take_message(struct kit_handshake *handshake)
{
    struct kit_link *link = handshake->link;
    struct kit_hello hello;

    if (link->type == KIT_MESSAGE_REFUSE && link->body_bytes > 0) {
        handshake->stage = STAGE_UNPAIRED; /* a refusal needs no answer */
        return give_up(handshake,
                       link->body[0] == HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL
                           ? HCOMM_CHANNEL_STATUS_RES_RMT_UNAVAIL
                           : HCOMM_CHANNEL_STATUS_FAILED,
                       "the peer gave up: %.*s", (int)link->body_bytes - 1, (const char *)link->body + 1);
    }
    if (handshake->stage == STAGE_WANT_HELLO && link->type == KIT_MESSAGE_HELLO &&
        kit_hello_decode(link->body, link->body_bytes, &hello))
        return take_hello(handshake, &hello);
    if (handshake->stage == STAGE_WANT_OFFER && link->type == KIT_MESSAGE_OFFER)
        return take_offer(handshake);
    if (handshake->stage == STAGE_WANT_DONE && link->type == KIT_MESSAGE_DONE)
        return take_done(handshake);
    return give_up(handshake, HCOMM_CHANNEL_STATUS_FAILED, "the handshake went wrong: %s",
                   kit_link_strerror(EPROTO));
}

static void on_link_error(struct kit_handshake *handshake, int error)
{
    const bool local = error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
    const bool lasting = error == EPROTO || error == EPROTONOSUPPORT || error == EMSGSIZE ||
                         error == EACCES || error == EINVAL || error == EADDRNOTAVAIL ||
                         error == EAFNOSUPPORT;

    if (local || lasting || handshake->stage >= STAGE_WANT_OFFER) {
        give_up(handshake, local ? HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL : HCOMM_CHANNEL_STATUS_FAILED,
                "cannot connect: %s%s", kit_link_strerror(error), kit_socket_advice(error));
        return;
    }
    /* The server may not be there yet. */
    kit_link_close(handshake->link);
    handshake->link = NULL;
    handshake->stage = STAGE_UNPAIRED;
    handshake->dial_error = error;
    kit_timer_set(handshake->channel->endpoint->reactor, &handshake->redial,
                  kit_now_ns() + handshake->pause_ns);
    handshake->pause_ns =
        handshake->pause_ns < LONGEST_PAUSE_NS / 2 ? 2 * handshake->pause_ns : LONGEST_PAUSE_NS;
}

static void advance(struct kit_handshake *handshake)
{
    struct kit_link *link = handshake->link;

    for (;;) {
        const int flushed = kit_link_flush(link);
        if (handshake->stage == STAGE_SENDING_DONE && flushed == 0) {
            finish(handshake);
            return;
        }
        /* Read even after a failed send: the peer may have said why it left. */
        int error = handshake->stage == STAGE_SENDING_DONE ? EAGAIN : kit_link_receive(link);
        if (error == EAGAIN && flushed != 0)
            error = flushed;
        if (error == EAGAIN) {
            kit_reactor_rewatch(link->reactor, &link->watch,
                                flushed == EAGAIN ? EPOLLIN | EPOLLOUT : EPOLLIN);
            return;
        }
        if (error != 0) {
            on_link_error(handshake, error);
            return;
        }
        if (!take_message(handshake))
            return;
    }
}

static void on_reaccept(struct kit_timer *timer)
{
    struct kit_handshake *handshake = KIT_CONTAINER(timer, struct kit_handshake, reaccept);

    if (!try_accept(handshake))
        return;
    if (handshake->stage == STAGE_SENDING_DONE)
        advance(handshake);
    else if (handshake->stage == STAGE_ACCEPTING && handshake->is_accepted)
        finish(handshake);
}

static void on_link_ready(struct kit_watch *watch, uint32_t events)
{
    struct kit_handshake *handshake = KIT_CONTAINER(watch, struct kit_link, watch)->owner;
    (void)events;

    if (handshake->stage == STAGE_ACCEPTING && !handshake->channel->face.is_server)
        return;
    if (handshake->stage == STAGE_DIALLING) {
        const int error =
            kit_socket_dialled(handshake->channel->endpoint->runtime->plugin->rendezvous, watch->fd);
        if (error != 0) {
            if (error != EINPROGRESS)
                on_link_error(handshake, error);
            return;
        }
        handshake->stage = STAGE_WANT_HELLO;
        if (!send_hello(handshake))
            return;
    }
    advance(handshake);
}

static void on_client(struct kit_seat *seat, struct kit_link *link, const struct kit_hello *hello)
{
    struct kit_handshake *handshake = KIT_CONTAINER(seat, struct kit_handshake, seat);

    handshake->link = link;
    link->owner = handshake;
    link->watch.on_ready = on_link_ready;
    if (take_hello(handshake, hello) && send_hello(handshake) && send_offer(handshake))
        advance(handshake);
}

/* Returns 0 if the channel is now a server, in which case the handshake may already be over. */
static int serve(struct kit_handshake *handshake)
{
    struct kit_channel_state *channel = handshake->channel;
    struct kit_listener *listener = NULL;

    const int error = kit_listener_acquire(channel->endpoint, handshake->port, &listener);
    if (error != 0)
        return error;
    if (handshake->either_role && listener->owner_id != channel->endpoint->id) {
        kit_listener_release(listener);
        return EADDRINUSE;
    }
    leave_line(handshake);
    channel->face.is_server = true;
    channel->listener = listener;
    kit_listener_wait(listener, &handshake->seat);
    return 0;
}

static void on_redial(struct kit_timer *timer)
{
    struct kit_handshake *handshake = KIT_CONTAINER(timer, struct kit_handshake, redial);
    const struct kit_channel_state *channel = handshake->channel;
    const struct kit_place place = {channel->endpoint->runtime->plugin, channel->peer_address,
                                    handshake->port};
    int fd = -1;

    if (handshake->either_role && serve(handshake) == 0)
        return;
    const int error = kit_socket_dial(&place, &channel->endpoint->face.address, &fd);
    if (error == 0)
        handshake->link = kit_link_open(channel->endpoint->reactor, fd, EPOLLOUT, on_link_ready, handshake);
    if (handshake->link != NULL)
        handshake->stage = STAGE_DIALLING;
    else
        on_link_error(handshake, error != 0 ? error : ENOMEM);
}

static void on_deadline(struct kit_timer *timer)
{
    struct kit_handshake *handshake = KIT_CONTAINER(timer, struct kit_handshake, deadline);
    const struct kit_channel_state *channel = handshake->channel;
    const struct kit_hello *other =
        channel->face.is_server ? kit_listener_unmatched(channel->listener) : NULL;
    char detail[200] = "the peer stopped in the middle of the handshake";

    if (handshake->stage >= STAGE_WANT_DONE && !handshake->is_accepted)
        snprintf(detail, sizeof detail,
                 "the ends have met, but the device did not connect; check its network");
    else if (handshake->stage == STAGE_WANT_HELLO)
        snprintf(detail, sizeof detail, "the server has no channel of this name that admits this address");
    else if (handshake->stage < STAGE_WANT_HELLO && !channel->face.is_server)
        snprintf(detail, sizeof detail, "%s%s",
                 handshake->dial_error != 0 ? kit_link_strerror(handshake->dial_error) : "no answer",
                 kit_socket_advice(handshake->dial_error));
    else if (handshake->stage == STAGE_UNPAIRED && other != NULL)
        snprintf(detail, sizeof detail, "a client came from %s for the name \"%.64s\", which does not match",
                 kit_address_format(&other->address).text, other->name);
    else if (handshake->stage == STAGE_UNPAIRED)
        snprintf(detail, sizeof detail, "no client came; check the peer's role, address and port");
    give_up(handshake, HCOMM_CHANNEL_STATUS_TIMEOUT, "not connected after %" PRIu64 " ms: %s",
            channel->endpoint->connect_timeout_ns / KIT_NS_PER_MS, detail);
}

int32_t kit_handshake_start(struct kit_channel_state *channel, const HcommChannelDesc *desc)
{
    struct kit_endpoint_state *endpoint = channel->endpoint;
    struct kit_handshake *handshake = calloc(1, sizeof *handshake);
    if (handshake == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");

    const int order = kit_address_compare(&endpoint->face.address, &channel->peer_address);
    const bool no_role = desc->role == HCOMM_SOCKET_ROLE_RESERVED;
    channel->handshake = handshake;
    handshake->channel = channel;
    handshake->either_role = no_role && order == 0;
    handshake->port = desc->port != 0 ? desc->port : KIT_DEFAULT_PORT;
    handshake->pause_ns = FIRST_PAUSE_NS;
    snprintf(handshake->name, sizeof handshake->name, "%s",
             desc->channelName != NULL ? desc->channelName : "");
    handshake->seat =
        (struct kit_seat){.name = handshake->name, .peer = &channel->peer_address, .on_client = on_client};
    kit_list_init(&handshake->seat.node);
    kit_list_init(&handshake->dial_node);
    kit_timer_init(&handshake->deadline, on_deadline);
    kit_timer_init(&handshake->redial, on_redial);
    kit_timer_init(&handshake->reaccept, on_reaccept);
    handshake->theirs.fd = -1;
    const int32_t result = kit_offered_init(&handshake->offered, endpoint, desc);
    if (result != HCCL_SUCCESS)
        return result;

    kit_timer_set(endpoint->reactor, &handshake->deadline, kit_now_ns() + endpoint->connect_timeout_ns);
    if (desc->role == HCOMM_SOCKET_ROLE_SERVER || (no_role && order < 0)) {
        const uint16_t port = handshake->port;
        const int error = serve(handshake);
        return error == 0 ? HCCL_SUCCESS : kit_listener_error(endpoint, port, error);
    }
    kit_list_append(&endpoint->dialling, &handshake->dial_node);
    if (first_in_line(handshake) == handshake)
        on_redial(&handshake->redial);
    return HCCL_SUCCESS;
}
