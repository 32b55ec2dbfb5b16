/* What is normal among tasks of one class, when many of them may be faulty. Faults only raise a value. */
#ifndef MONITOR_PEERS_H
#define MONITOR_PEERS_H

#include "causes.h"

enum {
    PEERS_MAX = 512
};

struct spread {
    double centre;
    double deviation;
};

/* Start it with count = 0. */
struct peer_values {
    uint32_t count;
    double items[PEERS_MAX];
};

/* A fixed sample of each class, of at most PEERS_MAX tasks. */
struct peer_sample {
    struct index_list tasks[TASK_CLASSES];
};

void peers_choose(struct peer_sample *sample, const struct cause_map *map);
void peers_free(struct peer_sample *sample);

/* Sorts @values. There must be at least one. */
double peers_quantile(double *values, uint32_t count, double fraction);

/*
 * Grows a group from the lowest values, taking in the next while it is within three deviations, or within
 * @slack, of the group's mean. So it stops at the gap below the faulty ones, even if they are most.
 */
struct spread peers_lowest_group(struct peer_values *values, double slack);

#endif
