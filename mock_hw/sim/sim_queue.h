/* A link's queue is one number: the time at which it will have sent all that it has accepted. */
#ifndef SIM_QUEUE_H
#define SIM_QUEUE_H

#include <stdatomic.h>

#include "fabric.h"

static inline uint64_t sim_link_time_ns(const struct fabric_link *link, uint64_t bytes)
{
    return bytes * 8 * 1000000000 / link->bits_per_s;
}

/* How long a packet waits for its turn, or -1 if the queue is full. A device keeps its own packets back. */
static inline int64_t sim_queue_admit(_Atomic uint64_t *idle_ns, const struct fabric_link *link,
                                      uint32_t bytes, uint64_t now_ns)
{
    const uint64_t sending_ns = sim_link_time_ns(link, bytes);
    uint64_t seen_ns = atomic_load(idle_ns);
    uint64_t wait_ns;

    do {
        wait_ns = seen_ns > now_ns ? seen_ns - now_ns : 0;
        if (link->from_switch != FABRIC_NONE &&
            wait_ns + sending_ns > sim_link_time_ns(link, link->queue_bytes))
            return -1;
    } while (!atomic_compare_exchange_weak(idle_ns, &seen_ns, now_ns + wait_ns + sending_ns));
    return (int64_t)wait_ns;
}

#endif
