/* Keeps a process-wide lock usable in a forked child. */
#ifndef KIT_FORK_H
#define KIT_FORK_H

#include <pthread.h>

/* Once in a file, for a static mutex under which no other lock of ours is taken. */
#define KIT_HOLD_ACROSS_FORK(mutex)                                      \
    static void take_for_fork(void)                                      \
    {                                                                    \
        pthread_mutex_lock(&(mutex));                                    \
    }                                                                    \
    static void give_after_fork(void)                                    \
    {                                                                    \
        pthread_mutex_unlock(&(mutex));                                  \
    }                                                                    \
    __attribute__((constructor)) static void hold_across_fork(void)      \
    {                                                                    \
        pthread_atfork(take_for_fork, give_after_fork, give_after_fork); \
    }                                                                    \
    _Static_assert(sizeof(mutex) == sizeof(pthread_mutex_t), "takes a mutex")

#endif
