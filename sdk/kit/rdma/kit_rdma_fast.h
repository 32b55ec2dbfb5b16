/* The short path of a small write, which a plugin compiles together with its driver. */
#ifndef KIT_RDMA_FAST_H
#define KIT_RDMA_FAST_H

#include "kit_rdma.h"

/* Fails the channel, and gives up its lock. */
int32_t kit_rdma_write_refused(struct kit_rdma_channel *channel, int error) __attribute__((cold));

/* The writeNbi slot. `send` posts one unsignalled, inline write on queue 0; all else goes the long way. */
__attribute__((always_inline)) static inline int32_t
kit_rdma_write(struct kit_rdma_channel *channel, void *dst, const void *src, uint64_t len,
               int (*send)(struct kit_rdma_channel *channel, const struct kit_rdma_request *request))
{
    if (atomic_load_explicit(&channel->kit.error, memory_order_acquire) != 0 ||
        len - 1 >= channel->inline_bytes)
        return kit_channel_ops.writeNbi(channel, dst, src, len);

    const struct kit_region *local = kit_regions_find(&channel->kit.endpoint->regions, (uintptr_t)src, len);
    const struct kit_region *remote = kit_regions_find(channel->kit.remote_regions, (uintptr_t)dst, len);
    if (local == NULL || remote == NULL || !kit_lock_try(&channel->lock))
        return kit_channel_ops.writeNbi(channel, dst, src, len);
    if (channel->queues[0].posted >= channel->fast_until) {
        kit_lock_give(&channel->lock);
        return kit_channel_ops.writeNbi(channel, dst, src, len);
    }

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
