/* Traces flows in the background: all devices at once, each doing one at a time, with retries. */
#ifndef MONITOR_TRACER_H
#define MONITOR_TRACER_H

#include "cluster.h"
#include "plan.h"

enum trace_request {
    TRACE_AGAIN = 1,  /* even if its path is known */
    TRACE_REPLY = 2,  /* both directions, where the back end can */
    TRACE_URGENT = 4, /* before the others */
};

struct tracer;

/* `rerouted` is false when the path is only the first, or fills in silent hops. */
typedef void tracer_change_fn(void *arg, const struct path *path, bool rerouted);

/*
 * Results go into `paths`. A trace that fails is stored with no hops, unless the path is known: hops that
 * fall silent, as beyond a dead link, never replace what was seen before. `on_change` may be NULL.
 */
struct tracer *tracer_create(struct cluster *cluster, struct path_set *paths, tracer_change_fn *on_change,
                             void *arg);
/* After the cluster, or when idle. */
void tracer_destroy(struct tracer *tracer);

/* `how` is a set of enum trace_request. Does nothing where the back end cannot trace. */
void tracer_add(struct tracer *tracer, const struct flow *flows, uint32_t count, unsigned how);
bool tracer_is_idle(const struct tracer *tracer);

/* Until it is idle, interrupted, or `until_ms` has come (0 for never). Logs progress if it takes long. */
void tracer_wait(struct tracer *tracer, uint64_t until_ms);

/* Traces all rounds of plan_candidates(), waiting likewise. */
void tracer_find_candidates(struct tracer *tracer, const struct plan_options *options, uint64_t until_ms);

#endif
