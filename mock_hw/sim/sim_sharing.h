/*
 * The links' queues, in memory that all processes of a simulation share, so that they congest each other.
 *
 * One process, the keeper, listens on an abstract socket and hands the memory to the others. When it leaves,
 * one of them takes over with the same memory. Nobody waits, and nothing is left behind: until the keeper
 * answers, a process has queues of its own.
 */
#ifndef SIM_SHARING_H
#define SIM_SHARING_H

#include <stdatomic.h>
#include <stddef.h>

#include "kit_reactor.h"

struct sim_world;

/* Under the reactor's lock, but for `idle_ns`, which is under the world's. */
struct sim_sharing {
    _Atomic uint64_t *idle_ns; /* by link; see sim_queue.h */
    struct kit_reactor *reactor;
    size_t users;
    int memory_fd;
    struct kit_watch socket; /* the listener, or the connection to the keeper */
    struct kit_timer retry;
    struct kit_list members; /* the keeper's connections */
};

/* Counted. Call both without the world's lock or the reactor's. */
int32_t sim_sharing_join(struct sim_world *world, struct kit_reactor *reactor);
void sim_sharing_leave(struct sim_world *world);

#endif
