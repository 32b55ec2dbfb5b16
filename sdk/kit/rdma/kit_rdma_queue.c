/* SPDX-License-Identifier: Apache-2.0 */
/* The queues: numbering and signalling requests, getting them to the driver, and counting them done. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "kit_rdma_private.h"

enum {
    SIGNAL_EVERY = 64,
    SIGNAL_BYTES = 1 << 20, /* so that a long run of large writes shows its progress */
};

/* At most half a queue is ever unsignalled, so a wait for room always ends. */
static uint64_t signal_due(const struct kit_rdma_channel *channel, const struct kit_rdma_queue *queue)
{
    return queue->signalled +
           (channel->finished != NULL ? 1 : kit_rdma_min(SIGNAL_EVERY, channel->shape.depth / 2));
}

uint64_t kit_rdma_fast_limit(const struct kit_rdma_channel *channel)
{
    const struct kit_rdma_queue *queue = &channel->queues[0];
    if (channel->halted || channel->leave_ns != 0 || channel->batch_count != 0 ||
        channel->backlog_count != 0 || channel->push.issued != channel->push.finished)
        return 0;
    return kit_rdma_min(signal_due(channel, queue) - 1, queue->completed + channel->shape.depth);
}

/* Returns how many are off our hands, which on an error is all. */
static uint32_t submit_to_driver(struct kit_rdma_channel *channel, uint32_t queue,
                                 const struct kit_rdma_request *requests, uint32_t count)
{
    const int taken = channel->driver->submit(&channel->kit.face, queue, requests, count);

    if (taken >= 0 || taken == -EAGAIN)
        return taken > 0 ? (uint32_t)kit_rdma_min((uint32_t)taken, count) : 0;
    kit_rdma_fail_call(channel, -taken, "post a request");
    return count;
}

static struct kit_rdma_request *backlog_at(const struct kit_rdma_channel *channel, uint32_t index)
{
    return &channel->backlog[(channel->backlog_head + index) % channel->places];
}

static void submit_or_keep(struct kit_rdma_channel *channel, uint32_t queue,
                           const struct kit_rdma_request *requests, uint32_t count)
{
    if (channel->halted)
        return;
    uint32_t taken = channel->backlog_count == 0 ? submit_to_driver(channel, queue, requests, count) : 0;
    if (taken == count)
        return;
    if (channel->backlog == NULL && (channel->backlog = calloc(channel->places, sizeof *requests)) == NULL) {
        kit_rdma_fail(channel, HCCL_E_MEMORY, "no memory for requests that the device cannot take yet");
        return;
    }
    while (taken < count)
        *backlog_at(channel, channel->backlog_count++) = requests[taken++];
    kit_channel_poll_soon(&channel->kit); /* no completion need come to say that there is room */
}

void kit_rdma_submit_backlog(struct kit_rdma_channel *channel)
{
    while (channel->backlog_count != 0 && !channel->halted) {
        const struct kit_rdma_request *first = backlog_at(channel, 0);
        const uint32_t queue = first->id & KIT_RDMA_ID_QUEUE_MASK;
        const uint64_t most = kit_rdma_min(kit_rdma_min(channel->backlog_count, KIT_RDMA_DOORBELL),
                                           channel->places - channel->backlog_head);
        uint32_t count = 1;

        while (count < most && (first[count].id & KIT_RDMA_ID_QUEUE_MASK) == queue)
            count++;
        const uint32_t taken = submit_to_driver(channel, queue, first, count);
        channel->backlog_head = (channel->backlog_head + taken) % channel->places;
        channel->backlog_count -= taken;
        if (taken < count) {
            kit_channel_poll_soon(&channel->kit);
            return;
        }
    }
}

/* Submits the batch's requests for one queue, and returns how many others stay, closed up. */
static uint32_t ring_queue(struct kit_rdma_channel *channel, uint32_t queue, uint32_t count)
{
    struct kit_rdma_request own[KIT_RDMA_DOORBELL];
    uint32_t taken = 0;

    for (uint32_t i = 0; i < count; i++) {
        if ((channel->batch[i].id & KIT_RDMA_ID_QUEUE_MASK) == queue)
            own[taken++] = channel->batch[i];
        else
            channel->batch[i - taken] = channel->batch[i];
    }
    submit_or_keep(channel, queue, own, taken);
    return count - taken;
}

void kit_rdma_ring(struct kit_rdma_channel *channel)
{
    uint32_t count = channel->batch_count;

    channel->batch_count = 0;
    for (; channel->batch_queues != 0; channel->batch_queues &= channel->batch_queues - 1)
        count = ring_queue(channel, (uint32_t)__builtin_ctz(channel->batch_queues), count);
    if (count != 0)
        submit_or_keep(channel, 0, channel->batch, count);
}

/* The queue has room. The request waits for kit_rdma_ring(). */
void kit_rdma_enqueue(struct kit_rdma_channel *channel, uint32_t index, struct kit_rdma_request request)
{
    struct kit_rdma_queue *queue = &channel->queues[index];
    const uint64_t number = ++queue->posted;

    request.id |= number << KIT_RDMA_ID_SHIFT | index;
    if ((request.flags & (KIT_RDMA_READ | KIT_RDMA_UNTOUCHABLE)) == 0 &&
        request.bytes - 1 < channel->shape.inline_bytes)
        request.flags |= KIT_RDMA_INLINE;
    request.flags &= ~(uint32_t)KIT_RDMA_UNTOUCHABLE;
    /* With no fence in the device, a message will wait for this one's completion. */
    if ((request.flags & KIT_RDMA_READ) != 0 && (channel->driver->flags & KIT_RDMA_NO_FENCE) != 0)
        request.flags |= KIT_RDMA_SIGNAL;
    if ((request.flags & (KIT_RDMA_READ | KIT_RDMA_MESSAGE)) != 0)
        queue->flushed = number;
    queue->unsignalled_bytes += request.bytes;
    if ((request.flags & (KIT_RDMA_SIGNAL | KIT_RDMA_MESSAGE)) != 0 || number >= signal_due(channel, queue) ||
        queue->unsignalled_bytes >= SIGNAL_BYTES) {
        request.flags |= KIT_RDMA_SIGNAL;
        queue->signalled = number;
        queue->unsignalled_bytes = 0;
    }

    channel->batch_queues |= 1U << index & ~1U;
    channel->batch[channel->batch_count++] = request;
    if (channel->batch_count == KIT_RDMA_DOORBELL)
        kit_rdma_ring(channel);
}

/* Gives a request that has the key of a region which is ending that of another. False if there is none. */
static bool replace_keys(const struct kit_rdma_channel *channel, struct kit_rdma_request *request,
                         const struct kit_region *ending)
{
    const uint64_t local = (uintptr_t)request->local;
    struct kit_found found;

    if (request->local_key == ending->key && local - ending->start < ending->bytes) {
        if (!kit_regions_find(&channel->kit.endpoint->regions, local, request->bytes, KIT_MAY_READ, &found))
            return false;
        request->local_key = found.key;
    }
    if (request->remote_key == ending->key && request->remote - ending->start < ending->bytes) {
        if (!kit_regions_find(channel->kit.remote_regions, request->remote, request->bytes, KIT_MAY_READ,
                              &found))
            return false;
        request->remote_key = found.key;
        request->remote_offset = request->remote - found.start;
    }
    return true;
}

/* The CPU touches the caller's memory only under the lock, and no request is left unsent with an old key. */
void kit_rdma_quiesce(struct kit_channel *face, const struct kit_region *region)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    kit_lock_take(&channel->lock);
    kit_rdma_ring(channel);
    for (uint32_t i = 0; i < channel->backlog_count && !channel->halted; i++) {
        if (!replace_keys(channel, backlog_at(channel, i), region))
            kit_rdma_fail(channel, HCCL_E_PARA, "memory was unregistered before a fence ended its transfer");
    }
    /* So that a driver which counts a region's requests does not count those that have finished. */
    for (uint32_t i = 0;
         i < channel->places && channel->running &&
         channel->queues[0].completed < channel->queues[0].posted && kit_rdma_progress(channel);
         i++)
        continue;
    kit_rdma_unlock(channel);
}

void kit_rdma_complete(struct kit_rdma_channel *channel, uint64_t id)
{
    const uint32_t index = id & KIT_RDMA_ID_QUEUE_MASK;
    const uint64_t number = id >> KIT_RDMA_ID_SHIFT;
    const uint32_t depth = channel->shape.depth;
    struct kit_rdma_queue *queue = &channel->queues[index];

    if (number <= queue->completed || number > queue->posted) {
        kit_rdma_fail(channel, HCCL_E_INTERNAL,
                      "the driver completed id 0x%" PRIx64
                      ", which is not under way: if its completions come in "
                      "any order, it needs KIT_RDMA_ANY_ORDER",
                      id);
    } else if (channel->finished == NULL) {
        queue->completed = number;
    } else {
        bool *finished = channel->finished + (size_t)index * depth;
        for (finished[number % depth] = true; finished[(queue->completed + 1) % depth];)
            finished[++queue->completed % depth] = false;
    }
}

int kit_rdma_post_receives(struct kit_rdma_channel *channel, uint32_t index, uint32_t count)
{
    const struct kit_rdma_request receive = {.id = KIT_RDMA_RECEIVE_ID(index),
                                             .local = kit_rdma_control_of(channel)->scratch,
                                             .local_key = channel->control.key,
                                             .bytes = sizeof kit_rdma_control_of(channel)->scratch};
    int result = 0;

    while (channel->driver->receive != NULL && count != 0 && result >= 0) {
        const uint32_t chain = (uint32_t)kit_rdma_min(count, KIT_RDMA_DOORBELL);
        result = channel->driver->receive(&channel->kit.face, index, &receive, chain);
        count -= chain;
    }
    return result < 0 ? -result : 0;
}
