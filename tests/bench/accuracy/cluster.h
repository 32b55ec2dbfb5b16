/*
 * A synthetic cluster for judging the analysis. It shares nothing with the fabric model of the mocks, so that
 * the detector is tried on more than one idea of a network.
 */
#ifndef ACCURACY_CLUSTER_H
#define ACCURACY_CLUSTER_H

#include "analysis.h"
#include "plan.h"

enum noise_shape {
    NOISE_EXPONENTIAL,
    NOISE_LOGNORMAL,
    NOISE_PARETO,
    NOISE_BIMODAL,
    NOISE_WEIBULL,
    NOISE_WHOLE_MICROSECONDS,
    NOISE_SHAPES,
};

enum load_shape {
    LOAD_STEADY,
    LOAD_WAVE,   /* every round trip swells and shrinks */
    LOAD_QUEUES, /* from turn 30, every link adds a queue, and its noise grows */
    LOAD_SHAPES,
};

enum tracing {
    TRACE_BOTH_WAYS,
    TRACE_REQUESTS,
    TRACE_NOTHING,
};

enum wiring {
    WIRING_RACKS,
    WIRING_RAILS,     /* device k of each host is on a leaf of rail k; the leaves are a multiple of those */
    WIRING_RAIL_ONLY, /* and no route joins two rails */
};

/* How switches answer a trace. */
enum answering {
    ANSWER_INBOUND,
    ANSWER_LOOPBACK,
    ANSWER_OTHER_PORT, /* on the way down, from any uplink */
    ANSWER_SOMETIMES,
    ANSWER_LEAVES_ONLY,
};

/* What is no fault. */
enum quirk {
    QUIRK_NONE,
    QUIRK_JOB,        /* from turn 25, on a third of the hosts, with counters */
    QUIRK_PHASED_JOB, /* 8 turns on and 8 off */
    QUIRK_SILENT_JOB, /* with no counters */
    QUIRK_MIXED_NICS, /* two hosts in five are slower */
    QUIRK_FAR_ROW,    /* a quarter of the leaves have long uplinks */
};

struct cluster_spec {
    uint64_t seed;
    uint32_t leaves;
    uint32_t hosts_per_leaf;
    uint32_t devices_per_host;
    uint32_t spines;         /* of a pod */
    uint32_t leaves_per_pod; /* 0 for two tiers */
    enum plan_kind plan;
    enum tracing tracing;
    bool replies_retrace;     /* a reply takes its request's links */
    bool unrelated_addresses; /* at the two ends of a cable */
    enum noise_shape noise;
    enum load_shape load;
    double noise_ratio;  /* a packet's typical jitter, over the round trip */
    double link_spread;  /* healthy links differ by up to this share */
    double link_wander;  /* and each wanders slowly by this deviation */
    double burst_chance; /* for a link and turn: one or two turns of delay and loss */
    double stray_loss;   /* for a link and packet */
    enum wiring wiring;
    enum answering answering;
    enum quirk quirk;
    bool parallel; /* spines 2n and 2n + 1 are one switch; in two tiers */
    bool sprays;
};

enum fault_place {
    AT_ACCESS,
    AT_FABRIC, /* one direction */
    AT_CABLE,
    AT_LEAF,
    AT_SPINE,
    AT_HOST,
    AT_AGENT, /* it measures nothing, and answers nothing */
    AT_EVERY_LINK,
};

struct fault {
    enum fault_place place;
    uint32_t index; /* of the device, fabric link, leaf, spine or host */
    uint32_t start_turn;
    uint32_t end_turn; /* 0 for never */
    double loss;
    double loss_burst;  /* packets lost at a time, on average; 0 is 1 */
    double delay_ratio; /* of the healthy round trip of the shortest path through it */
    double delay_share; /* of the packets; 0 is all */
    uint32_t ramp_turns;
    uint32_t on_turns; /* with off_turns: it flaps */
    uint32_t off_turns;
    double flow_share; /* of the flows that it strikes; 0 is all */
    bool gone;         /* routes avoid a leaf's cable, or a spine, from start_turn on */
};

enum {
    CLUSTER_PROBES = 50,
    CLUSTER_MAX_FAULTS = 256,
};

struct cluster {
    struct cluster_spec spec;
    struct topology *topo;
    struct path_set *paths;
    struct plan *plan;
    uint32_t fabric_links; /* link 2n goes up, and 2n + 1 comes down the same cable */
    struct fault faults[CLUSTER_MAX_FAULTS];
    uint32_t fault_count;
    struct sample *samples;
    struct cluster_state *state;
};

struct cluster *cluster_create(const struct cluster_spec *spec);
void cluster_destroy(struct cluster *cluster);
void cluster_add_fault(struct cluster *cluster, struct fault fault);

/* An analysis that has been given the paths of the plan. */
struct analysis *cluster_analysis(const struct cluster *cluster, const struct analysis_settings *settings);
struct turn cluster_turn(struct cluster *cluster, uint32_t turn);

/* Traces what a controller would after that turn. */
void cluster_retrace(struct cluster *cluster, struct analysis *analysis, const struct assessment *result);
/* How many tasks the last fault that was added strikes. */
uint32_t cluster_last_struck(const struct cluster *cluster);
/* How many tasks are known to cross a fabric link. */
uint32_t cluster_crossings(const struct cluster *cluster, uint32_t link);
void cluster_link_address(const struct cluster *cluster, uint32_t link, char text[TOPO_ADDRESS_SIZE]);

/* Whether @incident is in the fault's layer and lists one of its links or names its ToR. */
bool cluster_names(const struct cluster *cluster, const struct incident *incident, const struct fault *fault);

/* In [0, 1). */
double cluster_random(uint64_t *state);

#endif
