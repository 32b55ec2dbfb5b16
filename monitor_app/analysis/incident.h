/* One cause of trouble, from when it is raised until it clears. */
#ifndef MONITOR_INCIDENT_H
#define MONITOR_INCIDENT_H

#include "counters.h"
#include "topology.h"

enum incident_kind {
    INCIDENT_LOSS,
    INCIDENT_LATENCY,
    INCIDENT_DOWN,
    INCIDENT_UNMEASURED,
    INCIDENT_CAPACITY,
    INCIDENT_CONGESTION,
    INCIDENT_CONFIG,
    INCIDENT_KINDS,
};

enum incident_layer {
    LAYER_L1,
    LAYER_FABRIC,
    LAYER_SWITCH,
    LAYER_HOST,
    LAYER_CLUSTER,
    INCIDENT_LAYERS,
};

enum {
    INCIDENT_MAX_SUSPECTS = 1024 /* more are dropped */
};

/* A link. A switch or host incident lists the links of that switch or host. */
struct suspect {
    uint32_t device; /* of an access link; TOPO_NONE for a fabric link */
    char from[TOPO_ADDRESS_SIZE];
    char to[TOPO_ADDRESS_SIZE];
    char switch_name[TOPO_TEXT_SIZE]; /* untrusted text; "" when unknown */
    char switch_port[TOPO_TEXT_SIZE];
};

/* As it stood when the incident was raised. A number that does not apply is NaN. */
struct evidence {
    double loss_rate;
    double delay_us;                    /* added to the round trip */
    double baseline_us;                 /* the healthy round trip */
    uint32_t paths;                     /* tasks that show it */
    bool tail_only;                     /* the median is healthy */
    uint64_t congestion[COUNTER_KINDS]; /* recent increase on the suspects' devices */
    char cause[192];                    /* in words, where the rest does not say it; else "" */
};

struct incident {
    uint64_t id; /* from 1 */
    enum incident_kind kind;
    enum incident_layer layer;
    bool ambiguous;
    bool cleared;
    uint64_t raised_turn;
    uint64_t cleared_turn;
    double raised_time_s;
    double cleared_time_s;
    char place[TOPO_HOST_SIZE]; /* the address of the host or switch, for those layers; else "" */
    struct suspect *suspects;
    uint32_t suspect_count;
    struct evidence evidence;
};

void incident_set_cause(struct incident *incident, const char *format, ...) MON_PRINTF(2);
const char *incident_kind_name(enum incident_kind kind);
const char *incident_layer_name(enum incident_layer layer);

/* One line for a person, with control characters replaced: "loss on link 10.1.0.2 -> 10.250.0.1: 5.2% lost".
 */
void incident_describe(const struct incident *incident, char *text, size_t size);

#endif
