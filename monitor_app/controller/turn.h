/* Measures one turn of a plan on all hosts at once, and keeps an agent's troubles from passing for loss. */
#ifndef MONITOR_TURN_H
#define MONITOR_TURN_H

#include "cluster.h"
#include "plan.h"
#include "rundir.h"

struct turn;

/* `plan` must outlive it. Counter readings go to `run`. */
struct turn *turn_create(struct cluster *cluster, const struct plan *plan, struct rundir *run);
/* Between turns, or after the cluster. */
void turn_destroy(struct turn *turn);

/* A sample for each task, valid until the next call; NULL if it was interrupted. */
const struct sample *turn_measure(struct turn *turn);

#endif
