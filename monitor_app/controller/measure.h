/* Measures one turn of a plan on all hosts at once, and keeps an agent's troubles from passing for loss. */
#ifndef MONITOR_MEASURE_H
#define MONITOR_MEASURE_H

#include "cluster.h"
#include "plan.h"
#include "rundir.h"

struct measurer;

/* `plan` must outlive it. Counter readings go to `run`. */
struct measurer *measurer_create(struct cluster *cluster, const struct plan *plan, struct rundir *run);
/* Between turns, or after the cluster. */
void measurer_destroy(struct measurer *measurer);

/* A sample for each task, valid until the next call; NULL if it was interrupted. */
const struct sample *measurer_run_turn(struct measurer *measurer);

#endif
