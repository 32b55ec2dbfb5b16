/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeps overlapping registrations independent. A request carries the key of one region, and a NIC that finds
 * that key dead ends the connection, though another region that the sender holds may cover the range.
 *
 * So an initiator shows the owner its overlapping regions before it uses one, and is told which have gone.
 * Before the owner ends a region that overlaps another, it tells the peers that showed it, and waits until
 * their requests with that key, and its own, have completed. Regions that overlap none cost nothing.
 */
#include <time.h>

#include "kit_rdma_private.h"

enum {
    TOKENS_PER_SYNC = 64 /* they and their answers fit in any socket's buffer */
};

/* The owner waits no longer for a silent peer, which on waking reads the socket before it posts. */
#define PATIENCE_NS (2 * KIT_NS_PER_S)
#define LISTEN_EVERY_NS (PATIENCE_NS / 2)
#define PING_EVERY_NS (PATIENCE_NS / 8)
#define PAUSE_NS (50 * KIT_NS_PER_US)

static size_t put_word(uint8_t *at, enum kit_rdma_word word, uint64_t value)
{
    at[0] = (uint8_t)word;
    kit_put64(at + 1, value);
    return KIT_RDMA_WORD_BYTES;
}

static void say_words(struct kit_rdma_channel *channel, const uint8_t *words, size_t bytes)
{
    if (channel->leave_ns == 0 && !kit_rdma_say(channel, words, bytes))
        kit_rdma_fail(channel, HCCL_E_NETWORK, "the peer no longer reads what it is told about regions");
}

static void say_word(struct kit_rdma_channel *channel, enum kit_rdma_word word, uint64_t value)
{
    uint8_t words[KIT_RDMA_WORD_BYTES];
    say_words(channel, words, put_word(words, word, value));
}

static void start_drain(struct kit_rdma_channel *channel)
{
    for (uint32_t i = 0; i < channel->shape.queues; i++) {
        struct kit_rdma_queue *queue = &channel->queues[i];
        if (queue->drain_goal < kit_rdma_last_of_caller(queue))
            queue->drain_goal = kit_rdma_last_of_caller(queue);
    }
    channel->draining = true;
}

void kit_rdma_advance_drain(struct kit_rdma_channel *channel)
{
    channel->draining = false;
    for (uint32_t i = 0; i < channel->shape.queues; i++) {
        const struct kit_rdma_queue *queue = &channel->queues[i];
        channel->draining = channel->draining || queue->completed < queue->drain_goal;
        if (queue->signalled < queue->drain_goal && kit_rdma_room(channel, i) > 0)
            kit_rdma_send_probe(channel, i);
    }
    if (!channel->draining && channel->syncs_owed != 0) {
        say_word(channel, KIT_RDMA_SYNCED, channel->syncs_owed);
        channel->syncs_owed = 0;
    }
}

/* Under the reactor's lock too. */
void kit_rdma_on_word(struct kit_rdma_channel *channel, enum kit_rdma_word word, uint64_t value)
{
    channel->patient_until_ns = kit_now_ns() + PATIENCE_NS;
    if (word == KIT_RDMA_SHOW && !kit_channel_take_token(&channel->kit, value)) {
        say_word(channel, KIT_RDMA_GONE, value);
    } else if (word == KIT_RDMA_GONE) {
        kit_channel_forget(&channel->kit, value);
        start_drain(channel);
    } else if (word == KIT_RDMA_SYNC) {
        channel->syncs_owed++;
        kit_rdma_advance_drain(channel);
        kit_rdma_ring(channel);
    } else if (word == KIT_RDMA_SYNCED) {
        channel->syncs_answered += kit_rdma_min(value, channel->syncs_sent - channel->syncs_answered);
        kit_channel_ring_bell(&channel->kit);
    }
}

void kit_rdma_catch_up(struct kit_rdma_channel *channel)
{
    const uint64_t now_ns = kit_now_ns();

    if (now_ns < atomic_load_explicit(&channel->listened_ns, memory_order_acquire) + LISTEN_EVERY_NS)
        return;
    kit_reactor_lock(channel->kit.endpoint->reactor);
    kit_rdma_socket_ready(&channel->kit.face, 0);
    kit_reactor_unlock(channel->kit.endpoint->reactor);
    channel->listened_ns = now_ns;
}

static bool is_synced(const struct kit_rdma_channel *channel, const void *syncs)
{
    return channel->syncs_answered >= *(const uint64_t *)syncs;
}

int32_t kit_rdma_show_tokens(struct kit_channel *face, const uint64_t *tokens, size_t count)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);
    bool good = true;

    kit_lock_take(&channel->lock);
    for (size_t shown = 0; good && shown < count;) {
        uint8_t words[(TOKENS_PER_SYNC + 1) * KIT_RDMA_WORD_BYTES];
        const uint64_t syncs = ++channel->syncs_sent;
        size_t bytes = 0;

        for (const size_t end = kit_rdma_min(count, shown + TOKENS_PER_SYNC); shown < end; shown++)
            bytes += put_word(words + bytes, KIT_RDMA_SHOW, tokens[shown]);
        bytes += put_word(words + bytes, KIT_RDMA_SYNC, 0);
        say_words(channel, words, bytes);
        good = kit_rdma_wait(channel, is_synced, &syncs);
    }
    const int32_t result = good ? HCCL_SUCCESS : kit_channel_result(&channel->kit);
    kit_rdma_unlock(channel);
    return result;
}

static bool is_letting_go(const struct kit_rdma_channel *channel)
{
    return channel->running && !channel->halted && channel->leave_ns == 0 &&
           (channel->draining || channel->syncs_answered != channel->syncs_sent);
}

static void start_letting_go(struct kit_rdma_channel *channel, uint64_t token)
{
    if (!channel->running)
        return;
    /* A peer that is still silent from the last time gets no new patience. */
    if (!is_letting_go(channel))
        channel->patient_until_ns = kit_now_ns() + PATIENCE_NS;
    start_drain(channel);
    if (kit_shown_has(&channel->kit.shown, token)) {
        uint8_t words[2 * KIT_RDMA_WORD_BYTES];
        const size_t bytes = put_word(words, KIT_RDMA_GONE, token);
        channel->syncs_sent++;
        say_words(channel, words, bytes + put_word(words + bytes, KIT_RDMA_SYNC, 0));
    }
}

/* One look at each channel, of which the first starts the work. True while any is worth waiting for. */
static bool await_channels(struct kit_endpoint_state *endpoint, const struct kit_region *first, bool pings)
{
    bool waits = false;

    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_rdma_channel *channel = KIT_CONTAINER(node, struct kit_rdma_channel, kit.node);
        kit_lock_take(&channel->lock);
        if (first != NULL)
            start_letting_go(channel, first->token);
        if (channel->draining)
            kit_rdma_progress(channel);
        if (is_letting_go(channel) && kit_now_ns() < channel->patient_until_ns) {
            waits = true;
            if (pings)
                kit_rdma_say(channel, &(uint8_t){KIT_RDMA_PING}, 1);
        }
        kit_rdma_unlock(channel);
    }
    return waits;
}

/* Under the reactor's lock, which it gives up between looks. */
static void keep_awaiting(struct kit_endpoint_state *endpoint)
{
    const struct timespec pause = kit_timespec(PAUSE_NS);
    const uint64_t start_ns = kit_now_ns();
    uint64_t pinged_ns = start_ns;

    for (bool waits = true; waits;) {
        kit_reactor_unlock(endpoint->reactor);
        nanosleep(&pause, NULL);
        const uint64_t now_ns = kit_now_ns();
        const bool pings = now_ns - pinged_ns > PING_EVERY_NS;
        pinged_ns = pings ? now_ns : pinged_ns;
        kit_reactor_lock(endpoint->reactor);
        waits = now_ns - start_ns < endpoint->peer_timeout_ns && await_channels(endpoint, NULL, pings);
    }
}

/* Past the deadline the key dies all the same, and a request that still has it fails its channel. */
int32_t kit_rdma_settle_region(struct kit_endpoint_state *endpoint, const struct kit_region *region)
{
    kit_reactor_lock(endpoint->reactor);
    if (kit_regions_overlap(&endpoint->regions, region->start, region->bytes) &&
        await_channels(endpoint, region, false))
        keep_awaiting(endpoint);
    kit_reactor_unlock(endpoint->reactor);
    return HCCL_SUCCESS;
}

/* For KIT_RDMA_CHECKS_ONCE. A new request and its answer travel behind every transfer that has started. */
void kit_rdma_outlast_transfers(struct kit_endpoint_state *endpoint)
{
    if ((endpoint->runtime->plugin->rdma->flags & KIT_RDMA_CHECKS_ONCE) == 0)
        return;
    kit_reactor_lock(endpoint->reactor);
    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_rdma_channel *channel = KIT_CONTAINER(node, struct kit_rdma_channel, kit.node);
        kit_lock_take(&channel->lock);
        for (uint32_t i = 0; channel->running && i < channel->shape.queues; i++)
            channel->queues[i].drain_goal = channel->queues[i].posted + 1;
        channel->draining = channel->running;
        channel->patient_until_ns = kit_now_ns() + PATIENCE_NS;
        kit_rdma_unlock(channel);
    }
    if (await_channels(endpoint, NULL, false))
        keep_awaiting(endpoint);
    KIT_LIST_EACH (node, &endpoint->channels) {
        struct kit_rdma_channel *channel = KIT_CONTAINER(node, struct kit_rdma_channel, kit.node);
        kit_lock_take(&channel->lock);
        if (channel->draining && channel->leave_ns != 0)
            kit_rdma_fail_departed(channel);
        else if (channel->draining)
            kit_rdma_fail(channel, HCCL_E_NETWORK, "the peer was silent while memory was unregistered");
        kit_rdma_unlock(channel);
    }
    kit_reactor_unlock(endpoint->reactor);
}
