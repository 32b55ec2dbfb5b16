/*
 * The links and switches that traced paths reveal. A switch answers a trace from the port by which the probe
 * came in, so a hop's address stands for one direction of one link, and links share the numbers of hops.
 */
#ifndef MONITOR_FABRIC_GRAPH_H
#define MONITOR_FABRIC_GRAPH_H

#include "paths.h"
#include "topology.h"

/* Switches are numbered: a domain's ToR as the domain, and the others from domain_count up. */
struct fabric_link {
    bool seen;
    uint32_t from_hop; /* a hop before it; PATH_SILENT if none answered */
    uint32_t tail;     /* the switch that it leaves */
    uint32_t head;     /* the switch at which it arrives */
    uint32_t reverse;  /* the other direction of the cable; TOPO_NONE when unknown */
};

/* The little of a device that walking the paths needs, kept together for speed. */
struct fabric_device {
    uint32_t domain;
    uint32_t hop; /* its address; TOPO_NONE if no path has it */
};

struct fabric_graph {
    const struct topology *topo;
    const struct path_set *paths;
    struct fabric_link *links; /* by hop */
    struct fabric_device *devices;
    uint32_t link_limit;
    uint32_t switch_limit;
    bool destinations_omitted; /* no path ends with its destination, so none is taken to be cut short */
};

/* The fabric links of one direction of a flow: its hops less the first switch and the destination. */
struct fabric_route {
    const uint32_t *links; /* PATH_SILENT where a hop did not answer */
    uint32_t count;
    bool traced;
    bool reached;
    bool whole; /* reached, with no silent link */
};

/* Valid until the topology or the paths change. */
void fabric_graph_build(struct fabric_graph *graph, const struct topology *topo,
                        const struct path_set *paths);
void fabric_graph_free(struct fabric_graph *graph);

struct fabric_route fabric_graph_route(const struct fabric_graph *graph, struct flow flow,
                                       enum path_direction direction);

/* The domain of the ToR at either end of a link; TOPO_NONE if it joins two upper switches. */
uint32_t fabric_graph_leaf(const struct fabric_graph *graph, uint32_t link);

#endif
