/* Threads of our own. */
#ifndef KIT_THREAD_H
#define KIT_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create() for a thread that takes none of the application's signals. */
static inline int kit_start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
