#include "fabric_graph.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "lookup.h"

static bool ends_with_destination(const struct fabric_graph *graph, const struct path *path)
{
    uint32_t end = path->direction == PATH_REQUEST ? path->flow.to : path->flow.from;
    return path->hop_count > 0 && graph->devices[end].hop == path->hops[path->hop_count - 1];
}

static struct fabric_route route_of(const struct fabric_graph *graph, const struct path *path)
{
    struct fabric_route route = {0};
    if (path == NULL || path->hop_count == 0)
        return route;
    bool arrives = ends_with_destination(graph, path);
    uint32_t switches = path->hop_count - arrives;
    while (!arrives && switches > 0 && path->hops[switches - 1] == PATH_SILENT)
        switches--;
    route.links = path->hops + 1;
    route.count = switches > 0 ? switches - 1 : 0;
    route.traced = true;
    route.reached = arrives || (graph->destinations_omitted && route.count >= 2);
    route.whole = route.reached;
    for (uint32_t i = 0; i < route.count; i++)
        route.whole = route.whole && route.links[i] != PATH_SILENT;
    return route;
}

struct fabric_route fabric_graph_route(const struct fabric_graph *graph, struct flow flow,
                                       enum path_direction direction)
{
    return route_of(graph, path_set_find(graph->paths, flow, direction));
}

/* Each end of each link starts as a switch of its own; ends that paths show to be one switch are joined. */
static uint32_t find_switch(uint32_t *parent, uint32_t end)
{
    while (parent[end] != end)
        end = parent[end] = parent[parent[end]];
    return end;
}

static void join(uint32_t *parent, uint32_t domain_count, uint32_t a, uint32_t b)
{
    a = find_switch(parent, a);
    b = find_switch(parent, b);
    if (a < domain_count && b < domain_count)
        return;
    parent[a > b ? a : b] = a > b ? b : a;
}

static void add_path(struct fabric_graph *graph, uint32_t *parent, const struct path *path)
{
    const struct topology *topo = graph->topo;
    bool request = path->direction == PATH_REQUEST;
    uint32_t at = graph->devices[request ? path->flow.from : path->flow.to].domain;
    uint32_t end = graph->devices[request ? path->flow.to : path->flow.from].domain;
    struct fabric_route route = route_of(graph, path);
    if (at == TOPO_NONE || end == TOPO_NONE || route.count == 0)
        return;
    uint32_t heard = path->hops[0];
    for (uint32_t i = 0; i < route.count; i++) {
        uint32_t hop = route.links[i];
        if (hop == PATH_SILENT) {
            at = TOPO_NONE;
            continue;
        }
        struct fabric_link *link = &graph->links[hop];
        link->seen = true;
        if (link->from_hop == PATH_SILENT)
            link->from_hop = heard;
        uint32_t tail = topo->domain_count + 2 * hop;
        if (at != TOPO_NONE)
            join(parent, topo->domain_count, at, tail);
        at = tail + 1;
        heard = hop;
    }
    if (route.reached && at != TOPO_NONE)
        join(parent, topo->domain_count, at, end);
}

static void find_ends(struct fabric_graph *graph, uint32_t *parent)
{
    for (uint32_t hop = 0; hop < graph->link_limit; hop++) {
        graph->links[hop].tail = find_switch(parent, graph->topo->domain_count + 2 * hop);
        graph->links[hop].head = find_switch(parent, graph->topo->domain_count + 2 * hop + 1);
    }
}

/* The two ends of a cable are usually numbered from one /31, or are the .1 and .2 of a /30. */
static uint32_t neighbour_address(uint32_t address, bool from_odd)
{
    return ((address - from_odd) ^ 1) + from_odd;
}

static uint32_t leaf_or_none(const struct fabric_graph *graph, uint32_t end)
{
    return end < graph->topo->domain_count ? end : TOPO_NONE;
}

/* Fills @partners by one numbering. Returns how many links at ToRs it pairs, or 0 if any contradicts it. */
static uint32_t pair_by_address(const struct fabric_graph *graph, const uint32_t *addresses,
                                const struct index_map *by_address, bool from_odd, uint32_t *partners)
{
    uint32_t count = 0;
    for (uint32_t hop = 0; hop < graph->link_limit; hop++) {
        const struct fabric_link *link = &graph->links[hop];
        partners[hop] = addresses[hop] != 0
                            ? index_map_get(by_address, neighbour_address(addresses[hop], from_odd))
                            : LOOKUP_NONE;
        if (partners[hop] == LOOKUP_NONE)
            continue;
        const struct fabric_link *back = &graph->links[partners[hop]];
        if (leaf_or_none(graph, link->tail) != leaf_or_none(graph, back->head) ||
            (link->reverse != TOPO_NONE && link->reverse != partners[hop]))
            return 0;
        count += link->tail < graph->topo->domain_count;
    }
    return count;
}

/*
 * Paths alone may show one switch as several, when no two of them share a port of it. The addresses put those
 * together, if one numbering fits the whole fabric.
 */
static void join_by_address(struct fabric_graph *graph, uint32_t *parent)
{
    uint32_t domains = graph->topo->domain_count;
    uint32_t *addresses = mon_calloc(graph->link_limit, sizeof(*addresses));
    uint32_t *partners = mon_calloc(graph->link_limit, sizeof(*partners));
    struct index_map by_address = {0};
    for (uint32_t hop = 0; hop < graph->link_limit; hop++) {
        struct in_addr address;
        if (graph->links[hop].seen &&
            inet_pton(AF_INET, path_set_hop_text(graph->paths, hop), &address) == 1) {
            addresses[hop] = ntohl(address.s_addr);
            index_map_put(&by_address, addresses[hop], hop);
        }
    }
    uint32_t from_even = pair_by_address(graph, addresses, &by_address, false, partners);
    uint32_t from_odd = pair_by_address(graph, addresses, &by_address, true, partners);
    if (from_even > from_odd)
        pair_by_address(graph, addresses, &by_address, false, partners);
    for (uint32_t hop = 0; from_even != from_odd && hop < graph->link_limit; hop++) {
        if (partners[hop] != LOOKUP_NONE)
            join(parent, domains, domains + 2 * hop, domains + 2 * partners[hop] + 1);
    }
    index_map_free(&by_address);
    free(addresses);
    free(partners);
}

/* Two links are the directions of one cable if they alone join their two switches. */
static void pair_directions(struct fabric_graph *graph)
{
    struct index_map by_ends = {0};
    for (uint32_t hop = 0; hop < graph->link_limit; hop++) {
        const struct fabric_link *link = &graph->links[hop];
        uint64_t key = (uint64_t)link->tail << 32 | link->head;
        if (link->seen)
            index_map_put(&by_ends, key, index_map_get(&by_ends, key) == LOOKUP_NONE ? hop : PATH_SILENT);
    }
    for (uint32_t hop = 0; hop < graph->link_limit; hop++) {
        struct fabric_link *link = &graph->links[hop];
        uint32_t back = index_map_get(&by_ends, (uint64_t)link->head << 32 | link->tail);
        bool alone = index_map_get(&by_ends, (uint64_t)link->tail << 32 | link->head) == hop;
        link->reverse = link->seen && alone && back != PATH_SILENT && back != hop ? back : TOPO_NONE;
    }
    index_map_free(&by_ends);
}

void fabric_graph_build(struct fabric_graph *graph, const struct topology *topo, const struct path_set *paths)
{
    *graph = (struct fabric_graph){.topo = topo, .paths = paths, .destinations_omitted = true};
    graph->link_limit = path_set_hop_limit(paths);
    graph->switch_limit = topo->domain_count + 2 * graph->link_limit;
    graph->links = mon_calloc(graph->link_limit, sizeof(*graph->links));
    graph->devices = mon_calloc(topo->device_count, sizeof(*graph->devices));
    for (uint32_t d = 0; d < topo->device_count; d++)
        graph->devices[d] =
            (struct fabric_device){topo->devices[d].domain, path_set_find_hop(paths, topo->devices[d].ip)};
    for (uint32_t i = 0; graph->destinations_omitted && i < path_set_count(paths); i++)
        graph->destinations_omitted = !ends_with_destination(graph, path_set_at(paths, i));

    uint32_t *parent = mon_calloc(graph->switch_limit, sizeof(*parent));
    for (uint32_t i = 0; i < graph->switch_limit; i++)
        parent[i] = i;
    for (uint32_t i = 0; i < path_set_count(paths); i++)
        add_path(graph, parent, path_set_at(paths, i));
    find_ends(graph, parent);
    pair_directions(graph);
    join_by_address(graph, parent);
    find_ends(graph, parent);
    pair_directions(graph);
    free(parent);
}

void fabric_graph_free(struct fabric_graph *graph)
{
    free(graph->links);
    free(graph->devices);
    *graph = (struct fabric_graph){0};
}

uint32_t fabric_graph_leaf(const struct fabric_graph *graph, uint32_t link)
{
    const struct fabric_link *ends = &graph->links[link];
    if (ends->tail < graph->topo->domain_count)
        return ends->tail;
    return ends->head < graph->topo->domain_count ? ends->head : TOPO_NONE;
}
