/* A mutex whose uncontended path is inline: a pthread mutex costs more than the rest of a small write. */
#ifndef KIT_LOCK_H
#define KIT_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    KIT_LOCK_FREE,
    KIT_LOCK_HELD,
    KIT_LOCK_WANTED
};

/* All zero is unlocked. */
struct kit_lock {
    _Atomic uint32_t state;
};

void kit_lock_contend(struct kit_lock *lock);
void kit_lock_hand_over(struct kit_lock *lock);

static inline bool kit_lock_try(struct kit_lock *lock)
{
    uint32_t expected = KIT_LOCK_FREE;
    return atomic_compare_exchange_strong_explicit(&lock->state, &expected, KIT_LOCK_HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline void kit_lock_take(struct kit_lock *lock)
{
    if (!kit_lock_try(lock))
        kit_lock_contend(lock);
}

static inline void kit_lock_give(struct kit_lock *lock)
{
    if (atomic_exchange_explicit(&lock->state, KIT_LOCK_FREE, memory_order_release) == KIT_LOCK_WANTED)
        kit_lock_hand_over(lock);
}

#endif
