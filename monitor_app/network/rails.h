/* SPDX-License-Identifier: Apache-2.0 */
/* Tells a rail-only cluster, whose rails were never joined, from one in which a part is cut off. */
#ifndef MONITOR_RAILS_H
#define MONITOR_RAILS_H

#include "graph.h"

struct rails {
    uint32_t count;   /* 0 unless there are separate rails */
    uint32_t *groups; /* by domain: disjoint sets of those that reach each other */
    uint32_t *sizes;  /* by domain: the devices of its rail; 0 if it is in none */
};

/* Starts from the traces that arrived. Join more `groups` if you know of them, then settle. */
void rails_begin(struct rails *rails, const struct network *net);
void rails_settle(struct rails *rails, const struct topology *topo);
void rails_free(struct rails *rails);

static inline bool rails_are_apart(const struct rails *rails, uint32_t domain, uint32_t other)
{
    return rails->count > 0 && rails->sizes[domain] > 0 && rails->sizes[other] > 0 &&
           rails->groups[domain] != rails->groups[other];
}

#endif
