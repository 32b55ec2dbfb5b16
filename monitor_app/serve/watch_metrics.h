/* A turn in Prometheus's text format. The number of series does not depend on the size of the cluster. */
#ifndef WATCH_METRICS_H
#define WATCH_METRICS_H

#include "rundir.h"

struct watch_metrics {
    uint32_t max_links;     /* in a larger cluster only the links of open incidents have series */
    uint32_t max_incidents; /* further ones are only counted */
    double start_time_s;
    uint64_t turns;
    uint64_t raised[INCIDENT_KINDS * INCIDENT_LAYERS];
};

/* Each returns a page to free. */
char *watch_metrics_before_turns(const struct watch_metrics *metrics) MON_ALLOCATES;
char *watch_metrics_turn(struct watch_metrics *metrics, const struct topology *topo, const struct rundir *run,
                         const struct assessment *result) MON_ALLOCATES;

#endif
