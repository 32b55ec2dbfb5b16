/*
 * Keeps a run's plan true to the cluster: traces its paths again, slowly and after a change, adopts devices
 * that return, and plans anew. It works in the background, and changes the plan only between turns.
 */
#ifndef MONITOR_UPKEEP_H
#define MONITOR_UPKEEP_H

#include "analysis.h"
#include "cluster.h"
#include "plan.h"

struct upkeep;

struct plan_traffic upkeep_traffic(const struct config *config);

/*
 * After cluster_connect(): adopts what has changed since discovery, traces what `paths` lacks, and makes the
 * first plan. `paths` must outlive it.
 */
struct upkeep *upkeep_create(struct cluster *cluster, const struct plan_options *options,
                             struct path_set *paths);
/* After the cluster. */
void upkeep_destroy(struct upkeep *upkeep);

const struct plan *upkeep_plan(const struct upkeep *upkeep);

/* From now on the paths of tasks go to `analysis`, starting with those that are known. */
void upkeep_report_to(struct upkeep *upkeep, struct analysis *analysis);

/* Returns true when it has replaced the plan; the old one is then gone. */
bool upkeep_after_turn(struct upkeep *upkeep, const struct assessment *result);

#endif
