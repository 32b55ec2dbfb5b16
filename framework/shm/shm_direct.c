/* Transfers to a peer's HcommNicMemAlloc memory: one copy, by the initiator, with no system call. */
#include <linux/membarrier.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "kit_reduce.h"
#include "shm.h"

enum {
    REDUCE_STEP_BYTES = 4 << 20 /* under one hold of the lock */
};

/* Whether an owner's membarrier() reaches this process's threads. */
static _Atomic bool is_fenced_by_owners;

struct mapping_wait {
    const struct shm_mapping *mapping;
    uint32_t misses;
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
    is_fenced_by_owners = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
    if (fd >= 0 && shm_file_map(fd, mapping->bytes + sizeof(struct shm_trailer), &base) == HCCL_SUCCESS)
        mapping->base = base;
    else
        mapping->refused = true;
}

void shm_mapping_missed(struct shm_endpoint *endpoint, uint64_t allocation_id)
{
    struct shm_mapping *mapping = find(endpoint, allocation_id);
    if (mapping != NULL)
        mapping->misses++;
}

static bool is_answered(void *argument)
{
    const struct mapping_wait *wait = argument;
    return wait->mapping->base != NULL || wait->mapping->refused || wait->mapping->misses != wait->misses;
}

/* Tries the region that has taken this one's place, if any has. Otherwise the owner decides. */
static int32_t post_again(struct shm_channel *channel, const struct kit_op *op)
{
    struct kit_channel_state *kit = &channel->stream.channel;
    struct kit_op again = *op;

    const int32_t result = kit_channel_resolve(kit, &again);
    if (result != HCCL_SUCCESS)
        return result;
    return again.remote_token != op->remote_token ? shm_post(&kit->face, &again)
                                                  : kit_stream_post(&kit->face, op);
}

/* The first transfer waits for the mapping, so that a later direct one cannot overtake it. */
__attribute__((noinline)) static int32_t post_unmapped(struct shm_channel *channel, const struct kit_op *op)
{
    const struct shm_mapping *mapping = op->remote_aux;
    struct mapping_wait wait = {mapping, mapping->misses};

    if (!is_answered(&wait) && shm_request_mapping(channel, mapping->id, op->remote_token)) {
        const int32_t result = kit_channel_await(&channel->stream.channel, is_answered, &wait);
        if (result != HCCL_SUCCESS)
            return result;
    }
    return mapping->base != NULL ? shm_post(&channel->stream.channel.face, op) : post_again(channel, op);
}

/* The registration has ended, or the whole allocation has been recalled, or the channel is closed. */
__attribute__((cold)) static int32_t post_withdrawn(struct shm_channel *channel, const struct kit_op *op,
                                                    const struct shm_trailer *trailer)
{
    struct kit_channel_state *kit = &channel->stream.channel;

    if (trailer->recalled || channel->theirs->closed)
        return kit_stream_post(&kit->face, op);
    kit_reactor_lock(kit->endpoint->reactor);
    kit_channel_forget(kit, op->remote_token);
    kit_reactor_unlock(kit->endpoint->reactor);
    return post_again(channel, op);
}

/* Some of it may have landed. A copy can be made again, but neither a sum nor a flag may count twice. */
__attribute__((cold)) static int32_t post_evicted(struct kit_channel_state *kit, const struct kit_op *op)
{
    if (!op->reduce && (op->kind == KIT_OP_READ || op->bytes > sizeof(uint64_t)))
        return kit_stream_post(&kit->face, op);
    kit_channel_mark_failed(kit, HCCL_E_REMOTE,
                            "this process stopped during a transfer, and the peer took its memory back");
    return kit_channel_result(kit);
}

static bool reduce_there(const struct kit_op *op, uint8_t *remote, struct shm_trailer *trailer,
                         uint64_t offset, uint64_t count, uint64_t limit_ns)
{
    if (shm_lock_trailer(trailer, limit_ns) != 0)
        return false;
    kit_dma_begin();
    kit_reduce(remote + offset, op->local + offset, count, op->data_type, op->reduce_op);
    kit_dma_end();
    pthread_mutex_unlock(&trailer->reduce_lock);
    return true;
}

static bool reduce_here(const struct kit_op *op, const uint8_t *remote, uint64_t offset, uint64_t count,
                        uint64_t limit_ns)
{
    for (uint64_t until_ns = 0;
         !kit_reduce_exclusively(op->local + offset, remote + offset, count, op->data_type, op->reduce_op);) {
        if (until_ns == 0)
            until_ns = kit_now_ns() + limit_ns;
        else if (kit_now_ns() > until_ns)
            return false;
    }
    return true;
}

__attribute__((noinline)) static bool reduce_directly(struct kit_channel_state *channel,
                                                      const struct kit_op *op, uint8_t *remote,
                                                      struct shm_trailer *trailer)
{
    const uint64_t limit_ns = channel->endpoint->peer_timeout_ns;

    for (uint64_t done = 0; done < op->bytes; done += REDUCE_STEP_BYTES) {
        const uint64_t bytes = op->bytes - done < REDUCE_STEP_BYTES ? op->bytes - done : REDUCE_STEP_BYTES;
        const uint64_t count = bytes / kit_reduce_element_bytes(op->data_type);
        if (!(op->kind == KIT_OP_WRITE ? reduce_there(op, remote, trailer, done, count, limit_ns)
                                       : reduce_here(op, remote, done, count, limit_ns))) {
            kit_channel_mark_failed(channel, HCCL_E_NETWORK,
                                    "another process has stopped while reducing into the same memory");
            return false;
        }
    }
    return true;
}

/* A notify follows our earlier writes into the ring for as long as any of them is still there. */
static int32_t notify(struct shm_channel *channel, uint32_t index)
{
    if (!shm_ring_is_drained(channel) && !kit_stream_is_confirmed(&channel->stream))
        return kit_stream_post(&channel->stream.channel.face,
                               &(struct kit_op){.notify = true, .notify_index = index});
    kit_notify_post(&(struct kit_notify){.posted = channel->theirs->posted, .bell = &channel->theirs->bell},
                    index);
    return HCCL_SUCCESS;
}

/* Keeps our stores before our loads, as the owner sees them. Its membarrier() usually spares us the fence. */
static inline void order_for_owner(bool fences)
{
    atomic_signal_fence(memory_order_seq_cst);
#ifdef KIT_THREAD_SANITIZER
    (void)fences; /* it does not understand them */
#else
    if (fences)
        atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Copies or reduces, from a seat that the caller has made its own. */
__attribute__((always_inline)) static inline int32_t post_seated(struct shm_channel *channel,
                                                                 const struct kit_op *op, uint8_t *base,
                                                                 struct shm_seat *seat, bool fences)
{
    struct kit_channel_state *kit = &channel->stream.channel;
    const struct shm_mapping *mapping = op->remote_aux;
    struct shm_trailer *trailer = shm_trailer_at(base, mapping->bytes);
    uint8_t *remote = base + (op->remote - mapping->start);
    const uint64_t token = op->remote_token;
    bool done = true;

    atomic_store_explicit(&seat->address, op->remote, memory_order_relaxed);
    atomic_store_explicit(&seat->bytes, op->bytes, memory_order_relaxed);
    atomic_store_explicit(&seat->token, token, memory_order_release);
    order_for_owner(fences);
    if (atomic_load_explicit(&trailer->live[op->remote_key], memory_order_acquire) != token ||
        atomic_load_explicit(&channel->theirs->closed, memory_order_acquire) != 0) {
        atomic_store_explicit(&seat->token, 0, memory_order_release);
        return post_withdrawn(channel, op, trailer);
    }
    if (op->reduce)
        done = reduce_directly(kit, op, remote, trailer);
    else if (op->kind == KIT_OP_WRITE)
        kit_dma_copy(remote, op->local, op->bytes);
    else
        kit_dma_copy(op->local, remote, op->bytes);
    order_for_owner(fences);
    const bool evicted = atomic_load_explicit(&seat->token, memory_order_relaxed) != token;
    atomic_store_explicit(&seat->token, 0, memory_order_release);
    if (evicted)
        return post_evicted(kit, op);
    if (!done)
        return kit_channel_result(kit);
    return op->notify ? notify(channel, op->notify_index) : HCCL_SUCCESS;
}

/* For a thread with no seat of its own. The others leave theirs within the peer timeout. */
__attribute__((noinline)) static int32_t
post_in_any_seat(struct shm_channel *channel, const struct kit_op *op, uint8_t *base, size_t first)
{
    for (size_t i = first;; i++) {
        struct shm_seat *seat = &channel->theirs->seats[SHM_OWN_SEATS + i % (SHM_SEATS - SHM_OWN_SEATS)];
        if (atomic_compare_exchange_strong(&seat->token, &(uint64_t){0}, SHM_SEAT_EVICTED))
            return post_seated(channel, op, base, seat, !is_fenced_by_owners);
        if (channel->stream.channel.error != HCCL_SUCCESS)
            return kit_channel_result(&channel->stream.channel);
        if (i - first >= SHM_SEATS - SHM_OWN_SEATS)
            sched_yield();
    }
}

int32_t shm_post(struct kit_channel *face, const struct kit_op *op)
{
    struct shm_channel *channel = shm_channel_of(face);

    if (op->bytes == 0)
        return notify(channel, op->notify_index);
    const struct shm_mapping *mapping = op->remote_aux;
    if (mapping == NULL)
        return shm_ring_post(channel, op);
    uint8_t *base = atomic_load_explicit(&mapping->base, memory_order_acquire);
    if (base == NULL)
        return post_unmapped(channel, op);

    /* A multiplicative hash, since threads' stacks lie a power of two apart. */
    const uintptr_t self = (uintptr_t)pthread_self();
    const size_t index = (size_t)(self * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SHM_OWN_SEAT_BITS));
    uintptr_t owner = atomic_load_explicit(&channel->seat_owners[index], memory_order_relaxed);
    if (owner != self && (owner != 0 || !is_fenced_by_owners ||
                          !atomic_compare_exchange_strong(&channel->seat_owners[index], &owner, self)))
        return post_in_any_seat(channel, op, base, index);
    return post_seated(channel, op, base, &channel->theirs->seats[index], false);
}
