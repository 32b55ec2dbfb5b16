/* The carrier: one ring in each inbox, with one sender and one receiver. The peer's words are all checked. */
#include <errno.h>
#include <string.h>

#include "kit_dma.h"
#include "kit_frame.h"
#include "shm.h"

enum {
    CHUNK_BYTES = 32 << 10 /* small enough that the two copies overlap */
};

#define PEEK(word) atomic_load_explicit(&(word), memory_order_relaxed)
#define POKE(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)

static uint32_t whole_lines(uint32_t bytes)
{
    return (bytes + SHM_LINE_BYTES - 1) & ~(uint32_t)(SHM_LINE_BYTES - 1);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The most that the next slot can carry, if the peer has got as far as `consumed`. */
static size_t room(const struct shm_channel *channel, uint64_t consumed)
{
    const uint32_t bulk_used = channel->bulk_sent - (uint32_t)(consumed >> 32);
    if (PEEK(channel->slots_sent) - (uint32_t)consumed >= SHM_SLOTS ||
        bulk_used > SHM_BULK_BYTES - CHUNK_BYTES)
        return 0;
    return least(CHUNK_BYTES, SHM_BULK_BYTES - channel->bulk_sent % SHM_BULK_BYTES);
}

/* The peer's cursor is a cache miss, so it is read only when the last look will not do. */
static uint64_t look(struct shm_channel *channel)
{
    channel->consumed_seen = channel->theirs->consumed;
    return channel->consumed_seen;
}

static struct shm_slot *next_slot(const struct shm_channel *channel)
{
    return &channel->theirs->slots[PEEK(channel->slots_sent) % SHM_SLOTS];
}

static void publish(struct shm_channel *channel, struct shm_slot *slot, size_t bytes)
{
    const uint32_t number = PEEK(channel->slots_sent) + 1;

    POKE(slot->bytes, (uint32_t)bytes);
    POKE(channel->slots_sent, number);
#ifdef KIT_THREAD_SANITIZER
    slot->sequence = number; /* it does not understand fences */
#else
    /* A locked store would start only after the data's had ended, and the poller would take the line between.
     */
    atomic_store_explicit(&slot->sequence, number, memory_order_release);
    atomic_thread_fence(memory_order_seq_cst);
#endif
    if (channel->theirs->armed != 0)
        shm_ring_doorbell(channel);
}

static ssize_t ring_send(struct kit_channel *face, const struct iovec *parts, size_t count)
{
    struct shm_channel *channel = shm_channel_of(face);
    size_t total = 0;
    size_t sent = 0;
    size_t part_done = 0;

    for (size_t i = 0; i < count; i++)
        total += parts[i].iov_len;
    while (sent < total) {
        size_t bytes = room(channel, channel->consumed_seen);
        if (bytes == 0 && (bytes = room(channel, look(channel))) == 0)
            break;
        bytes = least(bytes, total - sent);

        struct shm_slot *slot = next_slot(channel);
        uint8_t *to = slot->data;
        if (bytes > SHM_INLINE_BYTES) {
            to = channel->theirs->bulk + channel->bulk_sent % SHM_BULK_BYTES;
            POKE(channel->bulk_sent, channel->bulk_sent + whole_lines((uint32_t)bytes));
        }
        for (size_t filled = 0; filled < bytes;) {
            const size_t piece = least(parts->iov_len - part_done, bytes - filled);
            memcpy(to + filled, (const uint8_t *)parts->iov_base + part_done, piece);
            filled += piece;
            part_done += piece;
            if (part_done == parts->iov_len) {
                parts++;
                part_done = 0;
            }
        }
        publish(channel, slot, bytes);
        sent += bytes;
    }
    return (ssize_t)sent;
}

/* A write that fits in one slot is built there, if nothing is queued before it. */
int32_t shm_ring_post(struct shm_channel *channel, const struct kit_op *op)
{
    struct kit_sender *tx = &channel->stream.tx;

    if (op->kind != KIT_OP_WRITE || op->bytes > SHM_INLINE_BYTES - KIT_FRAME_BYTES)
        return kit_stream_post(&channel->stream.channel.face, op);
    kit_lock_take(&tx->lock);
    const bool sends = tx->queued_bytes == 0 && !tx->broken && room(channel, channel->consumed_seen) != 0;
    if (sends) {
        const struct kit_frame frame = kit_frame_of_write(op);
        struct shm_slot *slot = next_slot(channel);
        kit_frame_encode(&frame, slot->data);
        kit_dma_copy(slot->data + KIT_FRAME_BYTES, op->local, op->bytes);
        publish(channel, slot, KIT_FRAME_BYTES + op->bytes);
        kit_stream_count_write(tx);
    }
    kit_lock_give(&tx->lock);
    return sends ? HCCL_SUCCESS : kit_stream_post(&channel->stream.channel.face, op);
}

static void ring_want_room(struct kit_channel *face, bool wanted)
{
    struct shm_channel *channel = shm_channel_of(face);

    channel->theirs->room_wanted = wanted;
    /* Room that was made before the flag went up rings no doorbell. */
    if (wanted && channel->reactor_driven && shm_ring_has_work(channel))
        kit_timer_set(channel->stream.channel.endpoint->reactor, &channel->service, 0);
}

static const struct shm_slot *arrival(const struct shm_channel *channel)
{
    const uint32_t number = PEEK(channel->slots_taken);
    const struct shm_slot *slot = &channel->mine->slots[number % SHM_SLOTS];
    return slot->sequence == number + 1 ? slot : NULL;
}

static ssize_t ring_peek(struct kit_channel *face, const uint8_t **data)
{
    struct shm_channel *channel = shm_channel_of(face);
    const bool gone = channel->peer_gone;
    const struct shm_slot *slot = arrival(channel);
    if (slot == NULL)
        return gone ? -EPIPE : 0;

    const uint32_t bytes = PEEK(slot->bytes);
    const uint32_t offset = channel->bulk_taken % SHM_BULK_BYTES;
    if (bytes == 0 || bytes > SHM_BULK_BYTES - offset)
        return -EPROTO;
    channel->bulk_shown = bytes > SHM_INLINE_BYTES ? whole_lines(bytes) : 0;
    *data = bytes > SHM_INLINE_BYTES ? channel->mine->bulk + offset : slot->data;
    return bytes;
}

static void ring_consume(struct kit_channel *face)
{
    struct shm_channel *channel = shm_channel_of(face);
    const uint32_t taken = PEEK(channel->slots_taken) + 1;

    POKE(channel->slots_taken, taken);
    channel->bulk_taken += channel->bulk_shown;
    /* With no fence a sender may miss this one step. That is harmless: a full ring is many steps deep. */
    atomic_store_explicit(&channel->mine->consumed, (uint64_t)channel->bulk_taken << 32 | taken,
                          memory_order_release);
    if (channel->mine->room_wanted != 0 && channel->theirs->armed != 0)
        shm_ring_doorbell(channel);
}

const struct kit_carrier shm_carrier = {
    .send = ring_send, .want_room = ring_want_room, .peek = ring_peek, .consume = ring_consume};

bool shm_poll(struct kit_channel *face)
{
    const struct shm_channel *channel = shm_channel_of(face);
    return (arrival(channel) != NULL || PEEK(channel->stream.tx.pending)) && kit_stream_poll(face);
}

bool shm_ring_has_work(struct shm_channel *channel)
{
    return arrival(channel) != NULL ||
           (channel->stream.tx.pending && room(channel, channel->theirs->consumed) != 0);
}

bool shm_ring_is_drained(struct shm_channel *channel)
{
    if (channel->stream.tx.pending)
        return false;
    const uint32_t sent = PEEK(channel->slots_sent);
    if (channel->slots_drained == sent)
        return true;
    if ((uint32_t)channel->theirs->consumed != sent)
        return false;
    channel->slots_drained = sent;
    return true;
}
