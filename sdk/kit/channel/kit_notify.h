/* Notify counters, and the bell on which their waiters sleep. Both work in shared memory. */
#ifndef KIT_NOTIFY_H
#define KIT_NOTIFY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct kit_bell {
    _Atomic uint32_t rings; /* the futex word */
    _Atomic uint32_t sleepers;
};

/* One count of arrivals and one of satisfied waits for each index. */
struct kit_notify {
    _Atomic uint64_t *posted;
    _Atomic uint64_t *taken;
    struct kit_bell *bell;
};

void kit_bell_wake(struct kit_bell *bell);

/* Sleeps until the bell rings or the time passes, unless `done` already holds. Returns that `done`. */
bool kit_bell_sleep(struct kit_bell *bell, bool (*done)(void *), void *argument, uint64_t limit_ns);

/* Call after a sequentially consistent change that a sleeper may wait for. No system call if none sleeps. */
static inline void kit_bell_ring(struct kit_bell *bell)
{
    if (atomic_load(&bell->sleepers) != 0)
        kit_bell_wake(bell);
}

/* The caller has checked `index`. Writes before this call are visible to the waiter that takes it. */
static inline void kit_notify_post(const struct kit_notify *notify, uint32_t index)
{
    atomic_fetch_add(&notify->posted[index], 1);
    kit_bell_ring(notify->bell);
}

static inline bool kit_notify_take(const struct kit_notify *notify, uint32_t index)
{
    uint64_t taken = atomic_load_explicit(&notify->taken[index], memory_order_relaxed);
    while (taken < atomic_load(&notify->posted[index])) {
        if (atomic_compare_exchange_weak(&notify->taken[index], &taken, taken + 1))
            return true;
    }
    return false;
}

#endif
