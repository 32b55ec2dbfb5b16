#include "kit_lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* About as long as one doorbell or one poll holds the lock. */
enum {
    SPINS = 1000
};

void kit_lock_contend(struct kit_lock *lock)
{
    for (uint32_t i = 0; i < SPINS; i++) {
        if (atomic_load_explicit(&lock->state, memory_order_relaxed) == KIT_LOCK_FREE && kit_lock_try(lock))
            return;
    }
    while (atomic_exchange_explicit(&lock->state, KIT_LOCK_WANTED, memory_order_acquire) != KIT_LOCK_FREE)
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, KIT_LOCK_WANTED, NULL, NULL, 0);
}

void kit_lock_hand_over(struct kit_lock *lock)
{
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
