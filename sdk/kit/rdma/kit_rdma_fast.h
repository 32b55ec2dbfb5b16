/* The short path of a small write, which a plugin compiles together with its driver. */
#ifndef KIT_RDMA_FAST_H
#define KIT_RDMA_FAST_H

#include "kit_rdma.h"

/* These give up the channel's lock. The first writes the long way, and aims the windows for the next time. */
int32_t kit_rdma_write_slowly(struct kit_rdma_channel *channel, void *dst, const void *src, uint64_t len);
int32_t kit_rdma_write_refused(struct kit_rdma_channel *channel, int error) __attribute__((cold));

/* A multiplicative hash of the page, since buffers tend to lie a power of two apart. */
static inline size_t kit_rdma_window_of(const void *address)
{
    return (uint32_t)((uintptr_t)address >> 12) * 0x9e3779b1U >> (32 - KIT_RDMA_WINDOW_BITS);
}

static inline bool kit_rdma_in_window(const struct kit_rdma_window *window, const struct kit_regions *table,
                                      const void *start, uint64_t bytes)
{
    const uint64_t offset = (uintptr_t)start - window->start;
    return offset < window->bytes && offset + bytes <= window->bytes &&
           atomic_load_explicit(&table->sequence, memory_order_acquire) == window->sequence;
}

/* The writeNbi slot. `send` posts one unsignalled, inline write on queue 0. */
__attribute__((always_inline)) static inline int32_t
kit_rdma_write(struct kit_rdma_channel *channel, void *dst, const void *src, uint64_t len,
               int (*send)(struct kit_rdma_channel *channel, const struct kit_rdma_request *request))
{
    if (atomic_load_explicit(&channel->kit.error, memory_order_acquire) != 0 ||
        len - 1 >= channel->inline_bytes || !kit_lock_try(&channel->lock))
        return kit_channel_ops.writeNbi(channel, dst, src, len);

    const struct kit_rdma_window *local = &channel->local[kit_rdma_window_of(src)];
    const struct kit_rdma_window *remote = &channel->remote[kit_rdma_window_of(dst)];
    if (channel->queues[0].posted >= channel->fast_until ||
        !kit_rdma_in_window(local, &channel->kit.endpoint->regions, src, len) ||
        !kit_rdma_in_window(remote, channel->kit.remote_regions, dst, len))
        return kit_rdma_write_slowly(channel, dst, src, len);

    const struct kit_rdma_request request = {
        .local = (uint8_t *)src,
        .remote = (uintptr_t)dst,
        .local_key = local->key,
        .remote_key = remote->key,
        .bytes = (uint32_t)len,
        .flags = KIT_RDMA_INLINE,
    };
    channel->queues[0].posted++;
    const int error = send(channel, &request);
    if (error != 0)
        return kit_rdma_write_refused(channel, error);
    kit_lock_give(&channel->lock);
    return HCCL_SUCCESS;
}

#endif
