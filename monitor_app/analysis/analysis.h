/* Solving and detecting: a function of the topology, the paths and the turns so far. It does no I/O. */
#ifndef MONITOR_ANALYSIS_H
#define MONITOR_ANALYSIS_H

#include "incident.h"
#include "paths.h"
#include "reduce.h"
#include "settings.h"
#include "verdict.h"

#define REASON_AGENT_STALLED "agent_stalled"
#define REASON_PEER_STALLED "peer_stalled"
#define REASON_PEER_FIREWALL "peer_firewall"
#define REASON_OWN_FIREWALL "own_firewall"

/* Give one for every task of the plan, measured or not. The plan may change from turn to turn. */
struct sample {
    struct flow flow;
    struct summary summary;
    const char *reason; /* why it was not measured, such as "agent_unreachable"; else NULL */
};

/* How much a device's counters rose during the turn. */
struct congestion {
    uint32_t device;
    uint64_t increase[COUNTER_KINDS];
};

struct turn {
    uint64_t turn; /* from 0, rising */
    double time_s; /* Unix time */
    const struct sample *samples;
    uint32_t sample_count;
    const struct congestion *congestion; /* rundir_complete_turn() fills this in from the readings */
    uint32_t congestion_count;
};

/* A device's access link. */
struct link_result {
    double latency_us; /* solved from P99; NaN when it could not be */
    double pass_rate;
    bool solvable; /* the tasks determine it when all are measured */
    bool measured; /* a task from or to the device was measured */
    bool answers;  /* and not all of those were lost */
    bool missing;  /* it has no address, or none of the tasks that it starts was measured */
};

/* A task across domains. */
struct l2_result {
    struct flow flow;
    uint32_t task_index; /* stable for the run */
    double latency_us;   /* P99 less both access links */
    double pass_rate;
};

enum link_alarm_kind {
    ALARM_LATENCY,
    ALARM_LOSS,
    ALARM_CANDIDATE,
};

/* A line of bad_link.txt or bad_link_candidate.txt. */
struct link_alarm {
    enum link_alarm_kind kind;
    uint32_t device;
    double latency_us;
    double pass_rate;
    double temporal_threshold_us;
    double spatial_threshold_us;
    uint32_t streak; /* for a candidate, the temporal one */
    uint32_t spatial_streak;
};

/* Valid until the next turn. */
struct assessment {
    uint64_t turn;
    double time_s;
    const struct link_result *links; /* by device */
    const struct l2_result *l2;
    uint32_t l2_count;
    const struct link_alarm *alarms;
    uint32_t alarm_count;
    const struct incident *const *events; /* raised or cleared in this turn */
    uint32_t event_count;
    const struct incident *const *open;
    uint32_t open_count;
    const struct incident *const *notices; /* raised or cleared in this turn */
    uint32_t notice_count;
    const struct flow *retrace; /* tasks that have just changed behaviour: trace these first */
    uint32_t retrace_count;
    uint32_t task_count;
    uint32_t measured_task_count;
    uint32_t measured_device_count;
    uint32_t missing_device_count;
    uint32_t missing_host_count;   /* hosts all of whose devices are missing */
    const struct path_set *paths;  /* all that are in force */
    const struct path_set *traced; /* those that are new or changed in this turn */
    struct standing standing;
};

struct analysis;

/* @topo must outlive the analysis. Between turns it may be regrouped, but may not gain devices. */
struct analysis *analysis_create(const struct topology *topo, const struct analysis_settings *settings);
void analysis_destroy(struct analysis *analysis);

/* The path holds from the next turn on. Returns whether it is new or changed. A failed trace is ignored. */
bool analysis_set_path(struct analysis *analysis, struct flow flow, enum path_direction direction,
                       const char *const *hops, size_t hop_count);

/* Appends one task for each traced link. Tracing those shows any link that goes. */
void analysis_list_sentinels(const struct analysis *analysis, struct flow_list *flows);
const struct assessment *analysis_step(struct analysis *analysis, const struct turn *input);

#endif
