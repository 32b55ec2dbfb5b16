/* How a channel fails, and how its ends learn of each other's state over the handshake's socket. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "kit_base.h"
#include "kit_rdma_private.h"

enum {
    WORD_PING = 1,
    WORD_PONG = 2,
    PINGS_PER_TURN = 64,

    /* An end's last words are the text of a cause, or a 0 byte and a count. */
    GOODBYE_TAKEN = 1,
    GOODBYE_BYTES = 9,
};

/* Acknowledgements that a peer's NIC sent before the peer left may arrive after its socket has closed. */
#define LEAVE_NS (500 * KIT_NS_PER_MS)

void kit_rdma_halt(struct kit_rdma_channel *channel)
{
    if (channel->halted)
        return;
    channel->halted = true;
    channel->driver->halt(channel);
}

static void say(const struct kit_rdma_channel *channel, const void *words, size_t bytes)
{
    if (!channel->halted)
        send(channel->kit.socket.fd, words, bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* True if something else comes next: last words, or the end. */
static bool take_pings(struct kit_rdma_channel *channel)
{
    for (uint32_t i = 0; i < PINGS_PER_TURN; i++) {
        uint8_t word = 0;
        const ssize_t bytes = recv(channel->kit.socket.fd, &word, 1, MSG_DONTWAIT | MSG_PEEK);
        if (bytes < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (word != WORD_PING && word != WORD_PONG)
            return true;
        recv(channel->kit.socket.fd, &word, 1, MSG_DONTWAIT);
        kit_channel_heard(&channel->kit);
        if (word == WORD_PING)
            say(channel, &(uint8_t){WORD_PONG}, 1);
    }
    return false;
}

/* Takes the peer's last words, if there are any. True once it has left. */
static bool hear_peer(struct kit_rdma_channel *channel)
{
    uint8_t words[sizeof channel->peer_cause] = {0};

    if (channel->leave_ns != 0)
        return true;
    if (!take_pings(channel))
        return false;
    const ssize_t bytes = recv(channel->kit.socket.fd, words, sizeof words - 1, MSG_DONTWAIT);
    memcpy(channel->peer_cause, words, sizeof words);
    channel->peer_said_goodbye = bytes >= GOODBYE_BYTES && words[0] == 0;
    channel->peer_taken = kit_get64(words + GOODBYE_TAKEN);
    channel->leave_ns = kit_now_ns() + LEAVE_NS;
    return true;
}

/* The handshake's socket outlives the queues, so the cause reaches the peer's log too. */
void kit_rdma_fail(struct kit_rdma_channel *channel, int32_t code, const char *format, ...)
{
    char cause[sizeof channel->kit.cause];
    va_list arguments;

    if (channel->halted)
        return;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    /* A request may fail before the reactor has read the goodbye that explains it. */
    if (channel->running && !hear_peer(channel))
        say(channel, cause, strlen(cause));
    kit_rdma_halt(channel);
    kit_channel_fail(&channel->kit, code, "%s", cause);
}

void kit_rdma_fail_call(struct kit_rdma_channel *channel, int error, const char *action)
{
    kit_rdma_fail(channel, HCCL_E_DRV, "the device refused to %s: %s", action, kit_strerror(error));
}

void kit_rdma_fail_departed(struct kit_rdma_channel *channel)
{
    if (channel->peer_cause[0] != '\0')
        kit_rdma_fail(channel, HCCL_E_REMOTE, "the peer's end failed: %s", channel->peer_cause);
    else
        kit_rdma_fail(channel, HCCL_E_NETWORK, "the peer has closed the channel, or has died");
}

void kit_rdma_give_up(struct kit_channel *base, int32_t code, const char *cause)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

    kit_lock_take(&channel->lock);
    kit_rdma_fail(channel, code, "%s", cause);
    kit_rdma_unlock(channel);
}

/*
 * The ping takes the socket, where no backlog of data delays its answer. Each queue may have a path of its
 * own, and some devices retry for ever, so each must complete something within the timeout.
 */
void kit_rdma_check_life(struct kit_rdma_channel *channel)
{
    const uint64_t timeout_ns = channel->kit.endpoint->peer_timeout_ns;
    const uint64_t now_ns = kit_now_ns();

    if (channel->leave_ns != 0)
        return;
    say(channel, &(uint8_t){WORD_PING}, 1);
    for (uint32_t i = 0; i < channel->queue_count && !channel->halted; i++) {
        struct kit_rdma_queue *queue = &channel->queues[i];
        if (queue->completed >= queue->signalled)
            kit_rdma_send_probe(channel, i);
        if (queue->awaited != queue->completed + 1) {
            queue->awaited = queue->completed + 1;
            queue->since_ns = now_ns;
        } else if (now_ns - queue->since_ns > timeout_ns) {
            kit_rdma_fail(
                channel, HCCL_E_NETWORK,
                "the path of queue %" PRIu32 " was silent for %" PRIu64 " ms; if it is only slow, raise %s",
                i, timeout_ns / KIT_NS_PER_MS, channel->kit.transport->options[KIT_OPTION_PEER_TIMEOUT].name);
        }
    }
}

void kit_rdma_on_fault(struct kit_rdma_channel *channel, const char *cause)
{
    kit_lock_take(&channel->lock);
    if (channel->running) {
        /* A completion, if there is one, knows more. */
        while (kit_rdma_progress(channel))
            continue;
        kit_rdma_fail(channel, HCCL_E_NETWORK, "%s", cause);
    }
    kit_rdma_unlock(channel);
}

void kit_rdma_on_device_fault(struct kit_endpoint *endpoint, const char *cause)
{
    endpoint->device_failed = true;
    KIT_LIST_EACH (node, &endpoint->channels)
        kit_rdma_on_fault(KIT_CONTAINER(node, struct kit_rdma_channel, kit.node), cause);
}

void kit_rdma_fail_busy(struct kit_endpoint *endpoint, const char *cause)
{
    kit_reactor_lock(endpoint->reactor);
    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_rdma_channel *channel = KIT_CONTAINER(node, struct kit_rdma_channel, kit.node);
        kit_lock_take(&channel->lock);
        for (uint32_t i = 0; i < channel->queue_count && channel->running; i++) {
            if (channel->queues[i].completed < kit_rdma_last_of_caller(&channel->queues[i]))
                kit_rdma_fail(channel, HCCL_E_UNAVAIL, "%s", cause);
        }
        kit_rdma_unlock(channel);
    }
    kit_reactor_unlock(endpoint->reactor);
}

void kit_rdma_socket_ready(struct kit_channel *base, uint32_t events)
{
    struct kit_rdma_channel *channel = kit_rdma_of(base);

    (void)events;
    kit_lock_take(&channel->lock);
    const bool left = hear_peer(channel);
    kit_rdma_unlock(channel);
    if (!left)
        return;
    kit_watch_remove(base->endpoint->reactor, &base->socket);
    kit_rdma_on_event(channel);
}

/* The peer's fence may still wait for acknowledgements, which our queues will no longer send or repeat. */
void kit_rdma_say_goodbye(struct kit_rdma_channel *channel)
{
    uint8_t words[GOODBYE_BYTES] = {0};

    /* What has arrived is bounded by the queues, but a busy peer would keep adding to it. */
    for (uint32_t i = 0; i < channel->queue_count * channel->depth && kit_rdma_progress(channel); i++)
        continue;
    kit_put64(words + GOODBYE_TAKEN, channel->ordered_taken);
    take_pings(channel); /* closing a socket with unread bytes resets it */
    say(channel, words, sizeof words);
}
