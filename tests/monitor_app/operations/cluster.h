/* A made-up leaf-spine cluster whose turns are written through the real run directory. */
#ifndef TESTS_CLUSTER_H
#define TESTS_CLUSTER_H

#include "plan.h"
#include "recording.h"

/* U+202E and U+202C around U+200F, U+061C, U+2067 and U+2069. */
#define CLUSTER_REORDERING "\xe2\x80\xae\xe2\x80\x8f\xd8\x9c\xe2\x81\xa7\xe2\x81\xa9\xe2\x80\xac"

/* What the first leaf calls itself over LLDP. */
#define CLUSTER_ODD_NAME \
    "</script><img src=x onerror=document.title=1>\"\\\033[2J\xff\xef\xbf\xbf" CLUSTER_REORDERING

enum {
    CLUSTER_SPINES = 4,
    CLUSTER_HOST_DEVICES = 4,
};

/* Each fault is off while it is TOPO_NONE. */
struct cluster {
    struct topology *topo;
    struct path_set *paths;
    struct plan *plan;
    struct analysis_settings settings;
    struct analysis *analysis;
    struct rundir *run;
    uint64_t turn;
    uint64_t seed;
    uint32_t lossy_device;
    uint32_t slow_device;
    uint32_t lossy_uplink; /* of this leaf, to the first spine */
    uint32_t silent_host;
    uint64_t pfc_packets;
};

void cluster_open(struct cluster *cluster, const char *run_dir, uint32_t leaves, uint32_t leaf_devices);
/* Before the first turn, after a change of the settings. */
void cluster_start_analysis(struct cluster *cluster);
const struct assessment *cluster_turn(struct cluster *cluster);
void cluster_close(struct cluster *cluster);

#endif
