/* SPDX-License-Identifier: Apache-2.0 */
/* The short path of a small write, for a driver with write_inline. */
#include <stdlib.h>

#include "kit_memory.h"
#include "kit_rdma_private.h"

/* A multiplicative hash of the page, since buffers tend to lie a power of two apart. */
static inline size_t window_of(const void *address)
{
    return (uint32_t)((uintptr_t)address >> 12) * 0x9e3779b1U >> (32 - KIT_RDMA_WINDOW_BITS);
}

static inline bool is_in_window(const struct kit_rdma_window *window, const struct kit_regions *table,
                                const void *start, uint64_t bytes)
{
    const uint64_t offset = (uintptr_t)start - window->start;
    return offset < window->bytes && offset + bytes <= window->bytes &&
           atomic_load_explicit(&table->sequence, memory_order_acquire) == window->sequence;
}

static bool aim_window(struct kit_rdma_window *window, const struct kit_regions *table, const void *start,
                       uint64_t bytes, uint32_t need)
{
    struct kit_found found;

    if (is_in_window(window, table, start, bytes))
        return true;
    if (!kit_regions_find(table, (uintptr_t)start, bytes, need, &found))
        return false;
    *window = (struct kit_rdma_window){found.start, found.end - found.start, found.key, found.sequence};
    return true;
}

__attribute__((cold, noinline)) static int32_t write_refused(struct kit_channel *face, int result)
{
    kit_rdma_fail_call(kit_rdma_of(face), abs(result), "post a request");
    return kit_rdma_finish_call(kit_rdma_of(face), false);
}

/* Gives up the lock. */
__attribute__((always_inline)) static inline int32_t write_unsignalled(struct kit_channel *face, void *dst,
                                                                       const void *src, uint64_t len,
                                                                       const struct kit_rdma_window *local,
                                                                       const struct kit_rdma_window *remote)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);

    channel->queues[0].posted++;
    const int result =
        channel->write_inline(face, (uintptr_t)dst, remote->key, src, (uint32_t)len, local->key);
    if (result != 0)
        return write_refused(face, result);
    kit_lock_give(&channel->lock);
    return HCCL_SUCCESS;
}

/* Gives up the lock. Aims the windows, for this write and the next, and asks for a completion if one is due.
 */
__attribute__((noinline)) static int32_t write_and_aim(struct kit_channel *face, void *dst, const void *src,
                                                       uint64_t len)
{
    struct kit_rdma_channel *channel = kit_rdma_of(face);
    struct kit_rdma_window *local = &channel->local[window_of(src)];
    struct kit_rdma_window *remote = &channel->remote[window_of(dst)];

    /* The kit reports bad ranges and sees to overlaps, and kit_rdma_post() does all waiting. */
    if (channel->fast_until == 0 || kit_rdma_room(channel, 0) == 0 ||
        !aim_window(local, &channel->kit.endpoint->regions, src, len, KIT_MAY_READ | KIT_MAY_TOUCH) ||
        !aim_window(remote, channel->kit.remote_regions, dst, len, KIT_MAY_WRITE) ||
        channel->kit.peer->newest_overlap != 0) {
        remote->bytes = 0;
        kit_lock_give(&channel->lock);
        return kit_channel_ops.writeNbi(face, dst, src, len);
    }
    if (channel->queues[0].posted < channel->fast_until)
        return write_unsignalled(face, dst, src, len, local, remote);
    const struct kit_rdma_request request = {
        .local = (uint8_t *)src,
        .remote = (uintptr_t)dst,
        .remote_offset = (uintptr_t)dst - remote->start,
        .local_key = local->key,
        .remote_key = remote->key,
        .bytes = (uint32_t)len,
    };
    kit_rdma_enqueue(channel, 0, request);
    return kit_rdma_ring_and_finish(channel);
}

static int32_t write_small(void *ctx, void *dst, const void *src, uint64_t len)
{
    struct kit_rdma_channel *channel = kit_rdma_of(ctx);

    if (atomic_load_explicit(&channel->kit.error, memory_order_acquire) != 0 ||
        len - 1 >= channel->shape.inline_bytes || !kit_lock_try(&channel->lock))
        return kit_channel_ops.writeNbi(ctx, dst, src, len);

    const struct kit_rdma_window *local = &channel->local[window_of(src)];
    const struct kit_rdma_window *remote = &channel->remote[window_of(dst)];
    if (channel->queues[0].posted >= channel->fast_until ||
        !is_in_window(local, &channel->kit.endpoint->regions, src, len) ||
        !is_in_window(remote, channel->kit.remote_regions, dst, len))
        return write_and_aim(ctx, dst, src, len);

    return write_unsignalled(ctx, dst, src, len, local, remote);
}

static int32_t write_small_on_thread(void *ctx, ThreadHandle thread, void *dst, const void *src, uint64_t len)
{
    (void)thread;
    return write_small(ctx, dst, src, len);
}

void kit_rdma_shorten_slots(const struct kit_plugin *plugin, HcommNicChannelOps *ops)
{
    if (plugin->rdma->write_inline == NULL)
        return;
    ops->writeNbi = write_small;
    ops->writeNbiOnThread = write_small_on_thread;
    ops->writeOnThread = write_small_on_thread;
}
