/* SPDX-License-Identifier: Apache-2.0 */
#include "rails.h"

#include <stdlib.h>

void rails_begin(struct rails *rails, const struct network *net)
{
    const struct topology *topo = net->topo;
    *rails = (struct rails){0, lookup_new_sets(topo->domain_count),
                            mon_calloc(topo->domain_count, sizeof(uint32_t))};
    for (uint32_t i = 0; i < path_set_count(net->paths); i++) {
        struct flow flow = path_set_at(net->paths, i)->flow;
        if (net->routes[i].reached)
            lookup_join(rails->groups, topo->devices[flow.from].domain, topo->devices[flow.to].domain);
    }
}

/* Rails are of about one size, run through several hosts, and meet in a host. */
void rails_settle(struct rails *rails, const struct topology *topo)
{
    uint32_t *sizes = rails->sizes;
    uint32_t largest = 0;
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        uint32_t group = rails->groups[d] = lookup_root(rails->groups, d);
        sizes[group] += topo->domains[d].device_count;
        largest = sizes[group] > largest ? sizes[group] : largest;
    }
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        sizes[d] = 3 * sizes[rails->groups[d]] > 2 * largest ? sizes[rails->groups[d]] : 0;
        rails->count += rails->groups[d] == d && sizes[d] > 0;
    }
    uint32_t meetings = 0;
    for (const struct topo_host *host = topo->hosts; host < topo->hosts + topo->host_count; host++) {
        const struct topo_device *devices = &topo->devices[host->first_device];
        bool meets = false;
        for (uint32_t i = 1; i < host->device_count && devices[0].domain != TOPO_NONE; i++)
            meets |= devices[i].domain != TOPO_NONE &&
                     rails_are_apart(rails, devices[0].domain, devices[i].domain);
        meetings += meets;
    }
    if (largest < 2 || meetings < 2)
        rails->count = 0;
}

void rails_free(struct rails *rails)
{
    free(rails->groups);
    free(rails->sizes);
    *rails = (struct rails){0};
}
