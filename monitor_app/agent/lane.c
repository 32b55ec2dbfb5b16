#include "lane.h"

#include <string.h>

static void *run_lane(void *arg)
{
    struct lane *lane = arg;
    for (;;) {
        pthread_mutex_lock(&lane->lock);
        while (lane->first == NULL && !lane->stopping)
            pthread_cond_wait(&lane->changed, &lane->lock);
        struct lane_work *work = lane->first;
        if (work != NULL)
            lane->first = work->next;
        pthread_mutex_unlock(&lane->lock);
        if (work == NULL)
            return NULL;
        work->run(work);
        lane->unfinished--;
    }
}

void lane_init(struct lane *lane)
{
    *lane = (struct lane){.started = false};
    pthread_mutex_init(&lane->lock, NULL);
    pthread_cond_init(&lane->changed, NULL);
}

bool lane_push(struct lane *lane, struct lane_work *work, struct mon_error *err)
{
    int cause = lane->started ? 0 : pthread_create(&lane->thread, NULL, run_lane, lane);
    if (cause != 0)
        return mon_fail(err, "cannot start a thread: %s", strerror(cause));
    lane->started = true;
    lane->unfinished++;
    work->next = NULL;
    pthread_mutex_lock(&lane->lock);
    *(lane->first != NULL ? &lane->last->next : &lane->first) = work;
    lane->last = work;
    pthread_cond_signal(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
    return true;
}

void lane_finish(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    lane->stopping = true;
    pthread_cond_signal(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
    if (lane->started)
        pthread_join(lane->thread, NULL);
    pthread_cond_destroy(&lane->changed);
    pthread_mutex_destroy(&lane->lock);
}
