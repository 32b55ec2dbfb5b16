/* Transfers to a peer's HcommNicMemAlloc memory: one copy, by the initiator, with no system call. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "kit_reduce.h"
#include "shm.h"

enum {
    REDUCE_STEP_BYTES = 4 << 20 /* under one hold of the lock */
};

static struct shm_mapping *find(struct shm_endpoint *endpoint, uint64_t id)
{
    KIT_LIST_EACH (node, &endpoint->mappings) {
        struct shm_mapping *mapping = KIT_CONTAINER(node, struct shm_mapping, node);
        if (mapping->id == id)
            return mapping;
    }
    return NULL;
}

int32_t shm_region_import(struct kit_endpoint *endpoint, struct kit_region *region)
{
    if (region->blob_bytes == 0)
        return HCCL_SUCCESS;
    const uint64_t id = kit_get64(region->blob + SHM_BLOB_ID);
    const uint64_t start = kit_get64(region->blob + SHM_BLOB_START);
    const uint64_t bytes = kit_get64(region->blob + SHM_BLOB_BYTES);
    const uint64_t offset = region->start - start;
    struct shm_mapping *mapping = find((struct shm_endpoint *)endpoint, id);

    region->key = kit_get32(region->blob + SHM_BLOB_INDEX);
    if (region->blob_bytes != SHM_BLOB_LENGTH || region->key >= KIT_MAX_REGIONS || bytes > INT64_MAX ||
        bytes % _Alignof(struct shm_trailer) != 0 || offset >= bytes || region->bytes > bytes - offset ||
        (mapping != NULL && (mapping->start != start || mapping->bytes != bytes)))
        return KIT_ERROR(HCCL_E_PARA, "a memory descriptor does not fit the allocation that it names");
    if (mapping == NULL) {
        mapping = calloc(1, sizeof *mapping);
        if (mapping == NULL)
            return KIT_ERROR(HCCL_E_MEMORY, "no memory for a peer's region");
        mapping->id = id;
        mapping->start = start;
        mapping->bytes = bytes;
        kit_list_append(&((struct shm_endpoint *)endpoint)->mappings, &mapping->node);
    }
    mapping->references++;
    region->aux = mapping;
    return HCCL_SUCCESS;
}

void shm_region_unimport(struct kit_endpoint *endpoint, struct kit_region *region)
{
    struct shm_mapping *mapping = region->aux;
    (void)endpoint;
    if (mapping == NULL || --mapping->references != 0)
        return;
    if (mapping->base != NULL)
        munmap(mapping->base, mapping->bytes + sizeof(struct shm_trailer));
    kit_list_remove(&mapping->node);
    free(mapping);
}

void shm_mapping_answered(struct shm_endpoint *endpoint, uint64_t allocation_id, int fd)
{
    struct shm_mapping *mapping = find(endpoint, allocation_id);
    void *base = NULL;

    if (mapping == NULL || mapping->base != NULL)
        return;
    if (fd >= 0 && shm_file_map(fd, mapping->bytes + sizeof(struct shm_trailer), &base) == HCCL_SUCCESS)
        mapping->base = base;
    else
        mapping->refused = true;
}

static bool is_settled(void *argument)
{
    const struct shm_mapping *mapping = argument;
    return mapping->base != NULL || mapping->refused;
}

/* The first transfer waits for the mapping, so that a later direct one cannot overtake it. */
__attribute__((noinline)) static int32_t post_unmapped(struct shm_channel *channel, const struct kit_op *op)
{
    struct shm_mapping *mapping = op->remote_region->aux;

    if (!is_settled(mapping) && shm_request_mapping(channel, op->remote_region, mapping->id)) {
        const int32_t result = kit_channel_await(&channel->stream.channel, is_settled, mapping);
        if (result != HCCL_SUCCESS)
            return result;
    }
    return mapping->base != NULL ? shm_post(&channel->stream.channel, op)
                                 : kit_stream_post(&channel->stream.channel, op);
}

static int32_t lock_for_reduce(struct kit_channel *channel, pthread_mutex_t *mutex)
{
    struct timespec now;
    int error = pthread_mutex_trylock(mutex);

    if (error == EBUSY) {
        clock_gettime(CLOCK_REALTIME, &now);
        const struct timespec until = kit_timespec(
            (uint64_t)now.tv_sec * KIT_NS_PER_S + (uint64_t)now.tv_nsec + channel->endpoint->peer_timeout_ns);
        error = pthread_mutex_timedlock(mutex, &until);
    }
    if (error == EOWNERDEAD)
        error = pthread_mutex_consistent(mutex);
    if (error == 0)
        return HCCL_SUCCESS;
    kit_channel_fail(channel, HCCL_E_NETWORK,
                     "another process has stopped while reducing into the same memory");
    return kit_channel_result(channel);
}

__attribute__((noinline)) static int32_t reduce(struct kit_channel *channel, const struct kit_op *op,
                                                uint8_t *remote, struct shm_trailer *trailer)
{
    const bool writes = op->kind == KIT_OP_WRITE;
    pthread_mutex_t *mutex = writes ? &trailer->reduce_lock : &channel->endpoint->reduce_lock;

    for (uint64_t done = 0; done < op->bytes; done += REDUCE_STEP_BYTES) {
        const uint64_t bytes = op->bytes - done < REDUCE_STEP_BYTES ? op->bytes - done : REDUCE_STEP_BYTES;
        const int32_t result = lock_for_reduce(channel, mutex);
        if (result != HCCL_SUCCESS)
            return result;
        kit_dma_begin();
        kit_reduce((writes ? remote : op->local) + done, (writes ? op->local : remote) + done,
                   bytes / kit_reduce_element_bytes(op->data_type), op->data_type, op->reduce_op);
        kit_dma_end();
        pthread_mutex_unlock(mutex);
    }
    return HCCL_SUCCESS;
}

/* A notify follows our earlier writes into the ring for as long as any of them is still there. */
static int32_t notify(struct shm_channel *channel, uint32_t index)
{
    if (!shm_ring_is_drained(channel) && !kit_stream_is_confirmed(&channel->stream))
        return kit_stream_post(&channel->stream.channel,
                               &(struct kit_op){.notify = true, .notify_index = index});
    kit_notify_post(&(struct kit_notify){.posted = channel->theirs->posted, .bell = &channel->theirs->bell},
                    index);
    return HCCL_SUCCESS;
}

int32_t shm_post(struct kit_channel *kit, const struct kit_op *op)
{
    struct shm_channel *channel = (struct shm_channel *)kit;

    if (op->bytes == 0)
        return notify(channel, op->notify_index);
    const struct shm_mapping *mapping = op->remote_region->aux;
    if (mapping == NULL)
        return shm_ring_post(channel, op);
    uint8_t *base = atomic_load_explicit(&mapping->base, memory_order_acquire);
    if (base == NULL)
        return post_unmapped(channel, op);

    struct shm_trailer *trailer = (struct shm_trailer *)(void *)(base + mapping->bytes);
    uint8_t *remote = base + (op->remote - mapping->start);
    if (atomic_load_explicit(&trailer->live[op->remote_region->key], memory_order_acquire) !=
        op->remote_region->id)
        return kit_stream_post(kit, op); /* the owner knows whether another region covers the range */
    if (op->reduce) {
        const int32_t result = reduce(kit, op, remote, trailer);
        if (result != HCCL_SUCCESS)
            return result;
    } else if (op->kind == KIT_OP_WRITE) {
        kit_dma_copy(remote, op->local, op->bytes);
    } else {
        kit_dma_copy(op->local, remote, op->bytes);
    }
    return op->notify ? notify(channel, op->notify_index) : HCCL_SUCCESS;
}
