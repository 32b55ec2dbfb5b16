/* SPDX-License-Identifier: Apache-2.0 */
#include "kit_exclusion.h"

#include <pthread.h>

#include "kit_base.h"
#include "kit_channel.h"
#include "kit_dma.h"
#include "kit_lock.h"
#include "kit_reduce.h"

enum {
    STRIPES = 64, /* a bit each in a word */
    STRIPE_BITS =
        20, /* 1 MiB: a piece of a reduction takes a lock or two, and far buffers seldom share one */
};

static struct {
    _Alignas(64) struct kit_lock lock;
} stripes[STRIPES];

struct reduction {
    void *dst;
    const void *src;
    uint64_t count;
    HcommDataType type;
    HcommReduceOp op;
};

static void free_stripes_in_child(void)
{
    memset(stripes, 0, sizeof stripes);
}

__attribute__((constructor)) static void free_stripes_across_fork(void)
{
    pthread_atfork(NULL, NULL, free_stripes_in_child);
}

int32_t kit_run_exclusive(void *dst, uint64_t bytes, void (*work)(void *argument), void *argument)
{
    const uint64_t first = (uintptr_t)dst >> STRIPE_BITS;
    const uint64_t last = ((uintptr_t)dst + bytes - (bytes != 0)) >> STRIPE_BITS;
    uint64_t wanted = 0;

    for (uint64_t stripe = first; stripe <= last && stripe - first < STRIPES; stripe++)
        wanted |= UINT64_C(1) << stripe % STRIPES;
    for (uint64_t left = wanted; left != 0; left &= left - 1)
        kit_lock_take(&stripes[__builtin_ctzll(left)].lock);
    work(argument);
    for (uint64_t left = wanted; left != 0; left &= left - 1)
        kit_lock_give(&stripes[__builtin_ctzll(left)].lock);
    return HCCL_SUCCESS;
}

static void apply_reduction(void *argument)
{
    const struct reduction *reduction = argument;

    kit_dma_begin();
    kit_reduce(reduction->dst, reduction->src, reduction->count, reduction->type, reduction->op);
    kit_dma_end();
}

bool kit_reduce_exclusively(struct kit_channel *channel, void *dst, const void *src, uint64_t count,
                            HcommDataType type, HcommReduceOp op)
{
    const kit_exclusive_runner run = kit_host_runner();
    struct reduction reduction = {dst, src, count, type, op};
    uint64_t bytes = count * kit_reduce_element_bytes(type);
    struct kit_found found;

    /* Its other address could be anywhere. */
    if (kit_regions_find(&kit_channel_state_of(channel)->endpoint->regions, (uintptr_t)dst, bytes,
                         KIT_MAY_WRITE, &found) &&
        (found.rights & KIT_MAY_ALIAS) != 0)
        bytes = UINT64_MAX - (uintptr_t)dst;
    return (run != NULL ? run : kit_run_exclusive)(dst, bytes, apply_reduction, &reduction) == HCCL_SUCCESS;
}
