/* The two planners behind plan_build(). Each appends its tasks to @plan and sets l1_count. */
#ifndef MONITOR_PLANNERS_H
#define MONITOR_PLANNERS_H

#include "plan.h"

void plan_fill_rfc(struct plan *plan, const struct topology *topo);
void plan_fill_sparse(struct plan *plan, const struct topology *topo, const struct path_set *traced,
                      const struct plan *previous);

/* libstdc++'s hash of a string, by which upstream picks the partner of an even domain's last device. */
uint64_t plan_rfc_hash(const char *text);

#endif
