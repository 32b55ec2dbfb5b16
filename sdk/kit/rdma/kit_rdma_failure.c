/* How a channel fails, and how its ends learn of each other's state over the handshake's socket. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "kit_base.h"
#include "kit_rdma_private.h"

enum {
    WORDS_PER_TURN = 16384, /* more than a peer says before it waits, or in the time of a stop */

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
    channel->driver->halt(&channel->kit.face);
}

bool kit_rdma_say(const struct kit_rdma_channel *channel, const void *words, size_t bytes)
{
    return channel->halted ||
           send(channel->kit.face.socket.fd, words, bytes, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)bytes;
}

/* A channel that is ending need not act on what it reads. True if last words, or the end, come next. */
static bool take_words(struct kit_rdma_channel *channel, bool acts)
{
    const int fd = channel->kit.face.socket.fd;
    uint8_t *word = channel->word;

    for (uint32_t i = 0; i < WORDS_PER_TURN; i++) {
        ssize_t bytes = channel->word_bytes != 0 ? 1 : recv(fd, word, 1, MSG_DONTWAIT | MSG_PEEK);
        if (bytes > 0 && (word[0] < KIT_RDMA_PING || word[0] > KIT_RDMA_SYNCED))
            return true;
        const uint32_t whole_bytes = word[0] >= KIT_RDMA_SHOW ? KIT_RDMA_WORD_BYTES : 1;
        if (bytes > 0)
            bytes = recv(fd, word + channel->word_bytes, whole_bytes - channel->word_bytes, MSG_DONTWAIT);
        if (bytes <= 0)
            return bytes == 0 || (errno != EAGAIN && errno != EINTR);
        channel->word_bytes = (channel->word_bytes + (uint32_t)bytes) % whole_bytes;
        if (channel->word_bytes != 0)
            continue;
        kit_channel_note_life(&channel->kit);
        if (word[0] == KIT_RDMA_PING)
            kit_rdma_say(channel, &(uint8_t){KIT_RDMA_PONG}, 1);
        if (acts)
            kit_rdma_on_word(channel, (enum kit_rdma_word)word[0], kit_get64(word + 1));
    }
    return false;
}

/* Takes the peer's last words, if there are any. True once it has left. */
static bool hear_peer(struct kit_rdma_channel *channel, bool acts)
{
    uint8_t words[sizeof channel->peer_cause] = {0};

    if (channel->leave_ns == 0 && !take_words(channel, acts))
        return false;
    if (channel->leave_ns != 0)
        return true;
    const ssize_t bytes = recv(channel->kit.face.socket.fd, words, sizeof words - 1, MSG_DONTWAIT);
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
    if (channel->running && !hear_peer(channel, false))
        kit_rdma_say(channel, cause, strlen(cause));
    kit_rdma_halt(channel);
    kit_channel_mark_failed(&channel->kit, code, "%s", cause);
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
    kit_rdma_say(channel, &(uint8_t){KIT_RDMA_PING}, 1);
    for (uint32_t i = 0; i < channel->shape.queues && !channel->halted; i++) {
        struct kit_rdma_queue *queue = &channel->queues[i];
        if (queue->completed >= queue->signalled)
            kit_rdma_send_probe(channel, i);
        if (queue->awaited != queue->completed + 1) {
            queue->awaited = queue->completed + 1;
            queue->since_ns = now_ns;
        } else if (now_ns - queue->since_ns > timeout_ns) {
            kit_rdma_fail(channel, HCCL_E_NETWORK,
                          "the path of queue %" PRIu32 " was silent for %" PRIu64
                          " ms; if it is only slow, raise %s",
                          i, timeout_ns / KIT_NS_PER_MS,
                          channel->kit.endpoint->runtime->options[KIT_OPTION_PEER_TIMEOUT].name);
        }
    }
}

/* What has arrived is bounded by the queues, but a busy peer would keep adding to it. */
static void take_completions(struct kit_rdma_channel *channel)
{
    for (uint32_t i = 0; i < channel->places && kit_rdma_progress(channel); i++)
        continue;
}

void kit_rdma_on_fault(struct kit_channel *face, int32_t code, const char *cause)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    if (channel->running) {
        take_completions(channel); /* one of them may know more */
        kit_rdma_fail(channel, code, "%s", cause);
    }
    kit_rdma_unlock(channel);
}

bool kit_rdma_is_busy(struct kit_channel *face)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);
    bool busy = false;

    kit_lock_take(&channel->lock);
    for (uint32_t i = 0; i < channel->shape.queues && channel->running; i++)
        busy = busy || channel->queues[i].completed < kit_rdma_last_of_caller(&channel->queues[i]);
    kit_lock_give(&channel->lock);
    return busy;
}

void kit_rdma_socket_ready(struct kit_channel *face, uint32_t events)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    (void)events;
    kit_lock_take(&channel->lock);
    const bool left = hear_peer(channel, true);
    kit_rdma_unlock(channel);
    if (!left)
        return;
    kit_reactor_unwatch(channel->kit.endpoint->reactor, &face->socket);
    kit_rdma_event(face);
}

/* The peer's fence may still wait for acknowledgements, which our queues will no longer send or repeat. */
void kit_rdma_say_goodbye(struct kit_rdma_channel *channel)
{
    uint8_t words[GOODBYE_BYTES] = {0};

    take_completions(channel);
    kit_put64(words + GOODBYE_TAKEN, channel->ordered_taken);
    take_words(channel, false); /* closing a socket with unread bytes resets it */
    kit_rdma_say(channel, words, sizeof words);
}
