/* The current turn as the solver and the detectors see it. Internal. */
#ifndef MONITOR_TURN_VIEW_H
#define MONITOR_TURN_VIEW_H

#include "analysis.h"
#include "lookup.h"

/* A task keeps its index for the whole run, in or out of the plan. */
struct task {
    struct flow flow;
    uint32_t l2_index;    /* TOPO_NONE until it first crosses domains */
    uint64_t step;        /* the last in which it was planned */
    struct summary now;   /* valid, or else unmeasured */
    uint32_t lossy_turns; /* a bit for each; the latest is the lowest */
    bool planned;
    bool crosses;     /* joins two domains */
    bool rerouted;    /* its path changed since the last turn */
    bool maintenance; /* in a window */
};

struct device_state {
    bool starts_tasks; /* at some time in the run */
    bool maintenance;
    uint32_t measured_starts; /* this turn's counts of tasks */
    uint32_t answered;
    uint32_t failed_starts; /* unmeasured, and not for want of a peer on another host */
    uint32_t measured;
    uint32_t all_lost;
    uint64_t congestion[COUNTER_KINDS]; /* the increase over the last several turns */
};

struct turn_view {
    const struct topology *topo;
    struct analysis_settings settings;
    struct path_set *paths;
    struct task *tasks;
    uint32_t task_count;
    struct device_state *devices;
    struct link_result *links;
    uint64_t step;          /* counts turns from 1, without gaps */
    uint64_t plan_revision; /* grows when the tasks or the domains change */
    uint64_t path_revision; /* grows with that, and when a path changes */
};

static inline bool task_is_evidence(const struct task *task)
{
    return task->now.sent > 0 && !task->maintenance;
}

/* Solves the access links. Start it as {0}. */
struct link_values {
    struct solver *solver;
    uint64_t plan_revision;
    uint32_t *first; /* by domain, and one more: its place in the arrays below */
    uint32_t *tasks; /* those inside a domain */
    struct equation *equations;
    double *values;
    double *unknowns;
};

void link_values_solve(struct link_values *state, struct turn_view *view);
void link_values_free(struct link_values *state);

/* Sets the maintenance flags. @signature, which starts as 0, saves the work while nothing changes. */
void maintenance_apply(struct turn_view *view, double time_s, uint64_t *signature);

#endif
