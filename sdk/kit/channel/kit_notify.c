#include "kit_notify.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kit_base.h"

void kit_bell_wake(struct kit_bell *bell)
{
    atomic_fetch_add(&bell->rings, 1);
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

bool kit_bell_sleep(struct kit_bell *bell, bool (*done)(void *), void *argument, uint64_t limit_ns)
{
    const struct timespec limit = kit_timespec(limit_ns);

    atomic_fetch_add(&bell->sleepers, 1);
    const uint32_t rings = atomic_load(&bell->rings);
    const bool finished = done(argument);
    if (!finished)
        syscall(SYS_futex, &bell->rings, FUTEX_WAIT, rings, &limit, NULL, 0);
    atomic_fetch_sub(&bell->sleepers, 1);
    return finished;
}
