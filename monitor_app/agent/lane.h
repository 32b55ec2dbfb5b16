/* A thread that does queued work in order, started at its first use. Only the event loop's thread calls
 * these. */
#ifndef AGENT_LANE_H
#define AGENT_LANE_H

#include <pthread.h>
#include <stdatomic.h>

#include "mon_base.h"

struct lane_work {
    struct lane_work *next;
    void (*run)(struct lane_work *work);
};

struct lane {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool started;
    bool stopping;
    struct lane_work *first;
    struct lane_work *last;
    atomic_uint unfinished; /* work that is queued or running */
};

void lane_init(struct lane *lane);

bool lane_push(struct lane *lane, struct lane_work *work, struct mon_error *err);

/* Waits for all that is queued. */
void lane_finish(struct lane *lane);

#endif
