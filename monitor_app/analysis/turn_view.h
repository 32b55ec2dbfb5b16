/* The current turn as the solver and the detectors see it. Internal. */
#ifndef MONITOR_TURN_VIEW_H
#define MONITOR_TURN_VIEW_H

#include "incident_log.h"
#include "moves.h"
#include "parts.h"

/* A task keeps its index for the whole run, in or out of the plan. */
struct task {
    struct flow flow;
    uint32_t l2_index;  /* TOPO_NONE until it first crosses domains */
    uint64_t step;      /* the last in which it was planned */
    struct summary now; /* valid, or else unmeasured */
    uint64_t first_step;
    uint64_t traced_step; /* in which a trace of it was last asked for */
    const char *firewall; /* the reason, if one has stopped its probes lately */
    uint8_t firewall_turns;
    uint8_t stalled_turns; /* a bit for each in which its loss was put down to an agent that was held up */
    bool answered;         /* ever */
    bool planned;
    bool crosses;     /* joins two domains */
    bool rerouted;    /* its path changed since the last turn */
    bool maintenance; /* in a window */
};

struct device_state {
    bool starts_tasks; /* at some time in the run */
    bool maintenance;
    uint8_t loaded_turns;     /* above 0 while its counters rise */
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
    struct network net;
    struct parts parts;
    struct moves moves;
    double time_s;
    struct task *tasks;
    uint32_t task_count;
    struct device_state *devices;
    struct link_result *links;
    uint64_t step;          /* counts turns from 1, without gaps */
    uint64_t plan_revision; /* grows when the tasks or the domains change */
    uint64_t path_revision; /* grows with that, and when a path changes */
};

/* Unless it stays inside a domain, or was asked for lately. */
void view_ask_for_trace(struct turn_view *view, uint32_t index, struct incident_log *log);

/* The default detector. With the RFC's it raises nothing, and what it finds only keeps the verdict from GOOD.
 */
struct diagnosis *diagnosis_create(struct turn_view *view, struct incident_log *log);
void diagnosis_add_turn(struct diagnosis *diagnosis);
void diagnosis_destroy(struct diagnosis *diagnosis);

/* Hosts and devices that give no measurements, or whose firewall stops them. Free the state with free(). */
struct absence *absences_create(const struct turn_view *view);
void absences_add_turn(struct absence *absences, const struct turn_view *view, struct incident_log *log);

/* The RFC's detector, likewise. */
struct link_history *rfc_detector_create(const struct turn_view *view);
void rfc_detector_add_turn(struct link_history *histories, const struct turn_view *view,
                           struct incident_log *log);
/* The RFC's alarm lines for an open incident of the default detector. */
void rfc_repeat_alarms(const struct turn_view *view, const struct incident *incident, double threshold_us,
                       struct incident_log *log);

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
/* Whether an open window names an end of one of the suspects. */
bool maintenance_covers(const struct turn_view *view, const struct incident *incident);

#endif
