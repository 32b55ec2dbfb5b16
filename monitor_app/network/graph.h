/* SPDX-License-Identifier: Apache-2.0 */
/* The switches and links that LLDP and the traces reveal. The plan, the analysis and the report share it. */
#ifndef MONITOR_GRAPH_H
#define MONITOR_GRAPH_H

#include "lookup.h"
#include "paths.h"
#include "topology.h"

/* In a route, a link that the trace does not name. No link has this number. */
#define NET_UNKNOWN 0U

/* One direction of a cable. Switches are numbered: a domain's leaf as the domain, the others above those. */
struct net_link {
    uint64_t key;     /* the same in each build */
    uint32_t tail;    /* the switch that it leaves; TOPO_NONE when unknown */
    uint32_t head;    /* the switch at which it arrives */
    uint32_t arrival; /* the hop that answers at its head; PATH_SILENT if none does */
    uint32_t before;  /* a hop that answers at its tail; likewise */
    uint32_t reverse; /* NET_UNKNOWN when unknown */
    uint32_t domain;  /* at the nearer end of a path that crosses it */
    bool descends;
};

/* One direction of a flow, from its first switch to its last. */
struct net_route {
    const uint32_t *links;
    uint32_t count;
    bool traced;
    bool reached;
    bool whole; /* reached, with no unknown link */
};

struct network {
    const struct topology *topo;
    const struct path_set *paths;
    struct net_link *links;
    uint32_t link_limit;
    uint32_t switch_limit;
    uint32_t *switch_hops; /* by switch: one of its addresses, or PATH_SILENT */
    uint32_t *pods;        /* by domain: the first of the domains that one switch above them joins */
    /* Switches answer from other ports than a probe came in by, or spray: no trace names a link going down.
     */
    bool descent_in_doubt;
    struct net_route *routes; /* by path, then by former path */
    uint32_t *route_links;
};

/* Valid until the topology or the paths change. @former, which may be NULL, keeps links that paths have left.
 */
void network_build(struct network *net, const struct topology *topo, const struct path_set *paths,
                   const struct path *former, uint32_t former_count);
void network_free(struct network *net);
struct net_route network_route(const struct network *net, struct flow flow, enum path_direction direction);

static inline bool network_is_leaf(const struct network *net, uint32_t index)
{
    return index < net->topo->domain_count;
}

/* The domain of the leaf at either end of a link; TOPO_NONE if it joins two upper switches. */
uint32_t network_leaf_of(const struct network *net, uint32_t link);
/* An address of the switch that a link leaves: its own end of the cable, where that is known. Else "". */
const char *network_from_address(const struct network *net, uint32_t link);
/* The same in each build. */
uint32_t network_switch_key(const struct network *net, uint32_t index);

#endif
