#include "suspects.h"

#include <stdlib.h>
#include <string.h>

#include "mon_text.h"

enum incident_layer suspects_layer(const struct cause_map *map, uint32_t cause)
{
    enum cause_kind kind = cause_kind(map, cause);
    if (cause_is_link(map, cause))
        return kind == CAUSE_ACCESS ? LAYER_L1 : LAYER_FABRIC;
    return kind == CAUSE_SWITCH || kind == CAUSE_UPLINKS ? LAYER_SWITCH : LAYER_HOST;
}

static void add_device(struct incident *incident, const struct topology *topo, uint32_t device)
{
    for (uint32_t i = 0; i < incident->suspect_count; i++) {
        if (incident->suspects[i].device == device)
            return;
    }
    incident_add_access_link(incident, topo, device);
}

static void add_fabric_link(struct incident *incident, const struct topology *topo, const char *from,
                            const char *to, uint32_t leaf)
{
    const struct topo_device *neighbour =
        leaf < topo->domain_count ? &topo->devices[topo->domains[leaf].devices[0]] : NULL;
    if (from[0] == '\0' && neighbour != NULL)
        from = neighbour->tor;
    for (uint32_t i = 0; i < incident->suspect_count; i++) {
        if (strcmp(incident->suspects[i].to, to) == 0 && strcmp(incident->suspects[i].from, from) == 0)
            return;
    }
    if (incident->suspect_count == INCIDENT_MAX_SUSPECTS)
        return;
    struct suspect *suspect = incident_add_suspect(incident);
    mon_copy_text(suspect->from, sizeof(suspect->from), from);
    mon_copy_text(suspect->to, sizeof(suspect->to), to);
    if (neighbour != NULL)
        mon_copy_text(suspect->switch_name, sizeof(suspect->switch_name), neighbour->switch_name);
}

static void add_hop(struct incident *incident, const struct fabric_graph *graph, uint32_t hop)
{
    if (hop != TOPO_NONE)
        add_fabric_link(incident, graph->topo, path_set_hop_text(graph->paths, graph->links[hop].from_hop),
                        path_set_hop_text(graph->paths, hop), fabric_graph_leaf(graph, hop));
}

/* The links that arrive at a switch, then those that leave it. */
static void add_switch_links(struct incident *incident, const struct fabric_graph *graph, uint32_t index)
{
    uint32_t before = incident->suspect_count;
    for (int leaving = 0; leaving < 2; leaving++) {
        for (uint32_t hop = 0; hop < graph->link_limit; hop++) {
            if (graph->links[hop].seen &&
                (leaving ? graph->links[hop].tail : graph->links[hop].head) == index)
                add_hop(incident, graph, hop);
        }
    }
    if (incident->suspect_count == before)
        add_fabric_link(incident, graph->topo, "", "", index);
}

static void add_cause(struct incident *incident, const struct cause_map *map, uint32_t cause)
{
    const struct topology *topo = map->view->topo;
    uint32_t index = cause_index(map, cause);
    enum cause_kind kind = cause_kind(map, cause);
    if (kind == CAUSE_ACCESS) {
        add_device(incident, topo, index);
    } else if (kind == CAUSE_HOP || kind == CAUSE_CABLE) {
        add_hop(incident, &map->graph, index);
        if (kind == CAUSE_CABLE)
            add_hop(incident, &map->graph, map->graph.links[index].reverse);
    } else if (kind == CAUSE_UNSEEN) {
        add_fabric_link(incident, topo, path_set_hop_text(map->graph.paths, map->unseen[index].from_hop), "",
                        map->unseen[index].tail);
    } else if (cause_is_tor(map, cause)) {
        for (uint32_t i = 0; i < topo->domains[index].device_count; i++)
            add_device(incident, topo, topo->domains[index].devices[i]);
    } else if (kind == CAUSE_SWITCH || kind == CAUSE_UPLINKS) {
        add_switch_links(incident, &map->graph, index);
    } else {
        for (uint32_t i = 0; i < topo->hosts[index].device_count; i++)
            add_device(incident, topo, topo->hosts[index].first_device + i);
    }
}

void suspects_describe(struct incident *incident, const struct cause_map *map, uint32_t cause,
                       const struct index_list *rivals)
{
    const struct topology *topo = map->view->topo;
    uint32_t index = cause_index(map, cause);
    add_cause(incident, map, cause);
    uint32_t own_count = incident->suspect_count;
    for (uint32_t i = 0; i < rivals->count; i++)
        add_cause(incident, map, rivals->items[i]);
    incident->ambiguous = incident->ambiguous || incident->suspect_count > own_count ||
                          cause_kind(map, cause) == CAUSE_UNSEEN ||
                          (rivals->count > 0 && !cause_is_link(map, cause));
    if (incident->layer == LAYER_HOST)
        mon_copy_text(incident->place, sizeof(incident->place), topo->hosts[index].address);
    else if (incident->layer == LAYER_SWITCH)
        mon_copy_text(incident->place, sizeof(incident->place),
                      index < topo->domain_count
                          ? topo->domains[index].tor
                          : path_set_hop_text(map->graph.paths, map->switch_hop[index]));
}

void suspects_describe_unplaced(struct incident *incident, const struct cause_map *map,
                                struct index_span tasks)
{
    const struct topology *topo = map->view->topo;
    uint32_t *shares = mon_calloc(topo->domain_count, sizeof(*shares));
    uint32_t most = 0;
    for (uint32_t i = 0; i < 2 * tasks.count; i++) {
        struct flow flow = map->view->tasks[tasks.items[i / 2]].flow;
        uint32_t share = ++shares[topo->devices[i % 2 == 0 ? flow.from : flow.to].domain];
        most = share > most ? share : most;
    }
    for (uint32_t domain = 0; domain < topo->domain_count; domain++) {
        if (3 * shares[domain] > 2 * most && incident->suspect_count < INCIDENT_MAX_SUSPECTS)
            add_switch_links(incident, &map->graph, domain);
    }
    free(shares);
    incident->ambiguous = true;
}

static void add_counters(struct incident *incident, const struct turn_view *view, uint32_t device,
                         struct index_map *counted)
{
    if (device == TOPO_NONE || index_map_get(counted, device) != LOOKUP_NONE)
        return;
    index_map_put(counted, device, 0);
    for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
        incident->evidence.congestion[kind] += view->devices[device].congestion[kind];
}

void suspects_add_congestion(struct incident *incident, const struct turn_view *view, struct index_span tasks)
{
    struct index_map counted = {0};
    for (uint32_t i = 0; i < incident->suspect_count; i++)
        add_counters(incident, view, incident->suspects[i].device, &counted);
    uint32_t task_count = counted.count == 0 ? tasks.count : 0;
    for (uint32_t i = 0; i < task_count; i++) {
        add_counters(incident, view, view->tasks[tasks.items[i]].flow.from, &counted);
        add_counters(incident, view, view->tasks[tasks.items[i]].flow.to, &counted);
    }
    index_map_free(&counted);
}
