/* Transfers to a peer's HcommNicMemAlloc memory: one copy, by the initiator, with no system call. */
#include <sched.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "kit_reduce.h"
#include "shm.h"

enum {
    REDUCE_STEP_BYTES = 4 << 20 /* under one hold of the lock */
};

/* How long a wait for another's reduction goes without a look at the channel. */
#define LOCK_SLICE_NS (10 * KIT_NS_PER_MS)

enum visit {
    VISIT_DONE,
    VISIT_BUSY,      /* another process is reducing into the destination; nothing was touched */
    VISIT_WITHDRAWN, /* nothing was touched */
    VISIT_EVICTED,   /* some of it may have landed */
    VISIT_FAILED,    /* the channel has */
};

struct mapping_wait {
    const struct shm_mapping *mapping;
    uint32_t misses;
};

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

__attribute__((cold)) static int32_t fail_evicted(struct kit_channel_state *kit)
{
    kit_channel_mark_failed(kit, HCCL_E_REMOTE,
                            "this process stopped during a transfer, and the peer took its memory back");
    return kit_channel_result(kit);
}

/* After some of it may have landed. A copy can be made again, but neither a sum nor a flag may count twice.
 */
static inline bool can_repeat(const struct kit_op *op)
{
    return !op->reduce && op->bytes > sizeof(uint64_t);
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

/* Tells threads apart. pthread_self() is this load, behind a call that costs as much as the rest of a small
 * write. */
static inline uintptr_t shm_thread_mark(void)
{
#if defined(__x86_64__)
    uintptr_t mark;
    __asm__("mov %%fs:0, %0" : "=r"(mark));
    return mark;
#else
    return (uintptr_t)pthread_self();
#endif
}

/* A multiplicative hash, since threads' stacks lie a power of two apart. */
static inline size_t seat_index_of(uintptr_t thread_mark)
{
    return (size_t)(thread_mark * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SHM_OWN_SEAT_BITS));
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

static inline struct shm_trailer *trailer_of(const struct kit_op *op, uint8_t *base)
{
    return shm_trailer_at(base, ((const struct shm_mapping *)op->remote_aux)->bytes);
}

static inline bool is_withdrawn(const struct shm_channel *channel, const struct kit_op *op, uint8_t *base)
{
    return atomic_load_explicit(&trailer_of(op, base)->live[op->remote_key], memory_order_acquire) !=
               op->remote_token ||
           atomic_load_explicit(&channel->theirs->closed, memory_order_acquire) != 0;
}

static bool reduce_step(struct shm_channel *channel, const struct kit_op *op, uint8_t *remote)
{
    const uint64_t count = op->bytes / kit_reduce_element_bytes(op->data_type);

    if (op->kind == KIT_OP_READ)
        return kit_reduce_exclusively(&channel->stream.channel.face, op->local, remote, count, op->data_type,
                                      op->reduce_op);
    kit_dma_begin();
    kit_reduce(remote, op->local, count, op->data_type,
               op->reduce_op); /* our caller has the trailer's lock */
    kit_dma_end();
    return true;
}

/* Copies or reduces, from a seat that the caller has made its own. */
__attribute__((always_inline)) static inline enum visit visit_from(struct shm_channel *channel,
                                                                   const struct kit_op *op, uint8_t *base,
                                                                   struct shm_seat *seat, bool fences,
                                                                   bool reduces)
{
    const struct kit_op asked = *op; /* stays in registers across the atomics */
    uint8_t *remote = base + (asked.remote - ((const struct shm_mapping *)asked.remote_aux)->start);
    enum visit visit = VISIT_DONE;

    atomic_store_explicit(&seat->address, asked.remote, memory_order_relaxed);
    atomic_store_explicit(&seat->bytes, asked.bytes, memory_order_relaxed);
    atomic_store_explicit(&seat->token, asked.remote_token, memory_order_release);
    order_for_owner(fences);
    if (__builtin_expect(is_withdrawn(channel, &asked, base), 0))
        visit = VISIT_WITHDRAWN;
    else if (reduces)
        visit = reduce_step(channel, op, remote) ? VISIT_DONE : VISIT_BUSY;
    else if (op->kind == KIT_OP_WRITE)
        kit_dma_copy(remote, op->local, asked.bytes);
    else
        kit_dma_copy(op->local, remote, asked.bytes);
    order_for_owner(fences);
    if (visit == VISIT_DONE && atomic_load_explicit(&seat->token, memory_order_relaxed) == SHM_SEAT_EVICTED)
        visit = VISIT_EVICTED;
    atomic_store_explicit(&seat->token, 0, memory_order_release);
    return visit;
}

/* For a thread with no seat of its own. The others leave theirs as soon as they have copied. */
__attribute__((noinline)) static enum visit
visit_from_any_seat(struct shm_channel *channel, const struct kit_op *op, uint8_t *base, size_t first)
{
    for (size_t i = first; channel->stream.channel.error == HCCL_SUCCESS; i++) {
        struct shm_seat *seat = &channel->theirs->seats[SHM_OWN_SEATS + i % (SHM_SEATS - SHM_OWN_SEATS)];
        if (atomic_compare_exchange_strong(&seat->token, &(uint64_t){0}, SHM_SEAT_EVICTED))
            return visit_from(channel, op, base, seat, !shm_is_fenced_by_owners, op->reduce);
        if (i - first >= SHM_SEATS - SHM_OWN_SEATS)
            sched_yield();
    }
    return VISIT_FAILED;
}

__attribute__((always_inline)) static inline enum visit
visit_peer(struct shm_channel *channel, const struct kit_op *op, uint8_t *base, bool reduces)
{
    const uintptr_t self = shm_thread_mark();
    const size_t index = seat_index_of(self);
    uintptr_t owner = atomic_load_explicit(&channel->seat_owners[index], memory_order_relaxed);

    if (__builtin_expect(owner != self, 0) &&
        (owner != 0 || !shm_is_fenced_by_owners ||
         !atomic_compare_exchange_strong(&channel->seat_owners[index], &owner, self)))
        return visit_from_any_seat(channel, op, base, index);
    return visit_from(channel, op, base, &channel->theirs->seats[index], false, reduces);
}

/* `op` is what was left to do before that visit. */
__attribute__((cold)) static int32_t recover_from(enum visit visit, struct shm_channel *channel,
                                                  const struct kit_op *op, uint8_t *base)
{
    if (visit == VISIT_WITHDRAWN)
        return post_withdrawn(channel, op, trailer_of(op, base));
    if (visit == VISIT_EVICTED)
        return can_repeat(op) ? kit_stream_post(&channel->stream.channel.face, op)
                              : fail_evicted(&channel->stream.channel);
    if (visit == VISIT_BUSY)
        kit_channel_mark_failed(&channel->stream.channel, HCCL_E_NETWORK,
                                "another process has stopped while reducing into the same memory");
    return kit_channel_result(&channel->stream.channel);
}

/* It waits for the lock with no seat, so that the eviction of whoever holds that is not ours too. */
static enum visit try_step(struct shm_channel *channel, const struct kit_op *step, uint8_t *base)
{
    struct shm_trailer *trailer = trailer_of(step, base);
    const bool writes = step->kind == KIT_OP_WRITE;

    if (writes && shm_lock_trailer(trailer, LOCK_SLICE_NS) != 0)
        return is_withdrawn(channel, step, base) ? VISIT_WITHDRAWN : VISIT_BUSY;
    const enum visit visit = visit_peer(channel, step, base, true);
    if (writes)
        pthread_mutex_unlock(&trailer->reduce_lock);
    return visit;
}

__attribute__((noinline)) static int32_t reduce_directly(struct shm_channel *channel, const struct kit_op *op,
                                                         uint8_t *base)
{
    const struct kit_channel_state *kit = &channel->stream.channel;
    struct kit_op rest = *op;

    for (uint64_t until_ns = 0; rest.bytes != 0;) {
        const uint64_t left_bytes = rest.bytes;
        const uint64_t step_bytes = left_bytes < REDUCE_STEP_BYTES ? left_bytes : REDUCE_STEP_BYTES;
        rest.bytes = step_bytes;
        const enum visit visit = try_step(channel, &rest, base);
        rest.bytes = left_bytes;
        if (visit == VISIT_BUSY && until_ns == 0)
            until_ns = kit_now_ns() + kit->endpoint->peer_timeout_ns;
        if (visit == VISIT_BUSY && kit->error == HCCL_SUCCESS && kit_now_ns() < until_ns)
            continue;
        if (visit != VISIT_DONE)
            return recover_from(visit, channel, &rest, base);
        rest.local += step_bytes;
        rest.remote += step_bytes;
        rest.bytes -= step_bytes;
        until_ns = 0;
    }
    return op->notify ? notify(channel, op->notify_index) : HCCL_SUCCESS;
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
    if (op->reduce)
        return reduce_directly(channel, op, base);

    const enum visit visit = visit_peer(channel, op, base, false);
    if (visit != VISIT_DONE)
        return recover_from(visit, channel, op, base);
    return op->notify ? notify(channel, op->notify_index) : HCCL_SUCCESS;
}

/*
 * A plain write by a thread that has its seat, between two sole regions. It keeps no kit_op in memory, which
 * costs as much as the seat does. The kit's slot does every other write, and reports what is wrong with one.
 */
static int32_t write_seated(void *ctx, void *dst, const void *src, uint64_t bytes)
{
    struct shm_channel *channel = shm_channel_of(ctx);
    struct kit_channel_state *kit = &channel->stream.channel;
    const uintptr_t self = shm_thread_mark();
    const size_t index = seat_index_of(self);
    struct kit_found found;

    if (atomic_load_explicit(&channel->seat_owners[index], memory_order_relaxed) != self ||
        atomic_load_explicit(&kit->error, memory_order_acquire) != HCCL_SUCCESS || bytes == 0 ||
        !kit_regions_find_sole(&kit->endpoint->regions, (uintptr_t)src, bytes, KIT_MAY_READ, &found) ||
        !kit_regions_find_sole(kit->remote_regions, (uintptr_t)dst, bytes, KIT_MAY_WRITE, &found) ||
        found.aux == NULL)
        return kit_channel_ops.writeNbi(ctx, dst, src, bytes);

    const struct kit_op op = {.kind = KIT_OP_WRITE,
                              .local = (uint8_t *)src,
                              .remote = (uintptr_t)dst,
                              .bytes = bytes,
                              .remote_key = found.key,
                              .remote_token = found.token,
                              .remote_aux = found.aux};
    uint8_t *base =
        atomic_load_explicit(&((const struct shm_mapping *)found.aux)->base, memory_order_acquire);
    const enum visit visit =
        base != NULL ? visit_from(channel, &op, base, &channel->theirs->seats[index], false, false)
                     : VISIT_WITHDRAWN;
    if (__builtin_expect(visit == VISIT_DONE, 1))
        return HCCL_SUCCESS;
    if (visit == VISIT_EVICTED && !can_repeat(&op))
        return fail_evicted(kit);
    return kit_channel_ops.writeNbi(ctx, dst, src, bytes);
}

static int32_t write_seated_on_thread(void *ctx, ThreadHandle thread, void *dst, const void *src,
                                      uint64_t bytes)
{
    (void)thread;
    return write_seated(ctx, dst, src, bytes);
}

void shm_shorten_slots(const struct kit_plugin *plugin, HcommNicChannelOps *ops)
{
    (void)plugin;
    ops->writeNbi = write_seated;
    ops->writeNbiOnThread = write_seated_on_thread;
    ops->writeOnThread = write_seated_on_thread;
}
