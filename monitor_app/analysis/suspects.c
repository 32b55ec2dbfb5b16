/* SPDX-License-Identifier: Apache-2.0 */
#include "suspects.h"

#include <math.h>
#include <string.h>

#include "incident_log.h"
#include "mon_text.h"

static void add_device(struct incident *incident, const struct topology *topo, uint32_t device)
{
    for (uint32_t i = 0; i < incident->suspect_count; i++) {
        if (incident->suspects[i].device == device)
            return;
    }
    incident_add_access_link(incident, topo, device);
}

/* Returns whether it is on a cable that was not listed. */
static bool add_link(struct incident *incident, const struct topology *topo, const char *from, const char *to,
                     uint32_t leaf)
{
    bool known_cable = false;
    for (const struct suspect *listed = incident->suspects;
         incident->suspect_count > 0 && listed < incident->suspects + incident->suspect_count; listed++) {
        if (strcmp(listed->to, to) == 0 && strcmp(listed->from, from) == 0)
            return false;
        known_cable |= strcmp(listed->to, from) == 0 && strcmp(listed->from, to) == 0;
    }
    if (incident->suspect_count == INCIDENT_MAX_SUSPECTS)
        return true;
    struct suspect *suspect = incident_add_suspect(incident);
    mon_copy_text(suspect->from, sizeof(suspect->from), from);
    mon_copy_text(suspect->to, sizeof(suspect->to), to);
    if (leaf != TOPO_NONE && incident->layer == LAYER_FABRIC)
        mon_copy_text(suspect->switch_name, sizeof(suspect->switch_name),
                      topo->devices[topo->domains[leaf].devices[0]].switch_name);
    return !known_cable;
}

/* A link of a leaf that no trace has shown. */
static bool add_unseen(struct incident *incident, const struct network *net, uint32_t leaf)
{
    uint32_t hop = net->switch_hops[leaf];
    return add_link(incident, net->topo,
                    hop != PATH_SILENT ? path_set_hop_text(net->paths, hop) : net->topo->domains[leaf].tor,
                    "", leaf);
}

/* Returns whether it added more than the other direction of a cable. */
static bool add_part(struct incident *incident, const struct turn_view *view, struct part part)
{
    const struct network *net = &view->net;
    const struct topology *topo = view->topo;
    uint32_t before = incident->suspect_count;
    if (part.kind == PART_ACCESS)
        add_device(incident, topo, part.index);
    for (uint32_t i = 0; part.kind == PART_LEAF && i < topo->domains[part.index].device_count; i++)
        add_device(incident, topo, topo->domains[part.index].devices[i]);
    for (uint32_t i = 0;
         part.kind >= PART_SENDER && part.kind <= PART_HOST && i < topo->hosts[part.index].device_count; i++)
        add_device(incident, topo, topo->hosts[part.index].first_device + i);
    for (uint32_t d = 0; part.kind == PART_CLUSTER && d < topo->device_count; d++)
        incident_add_access_link(incident, topo, d);
    bool added = incident->suspect_count > before;
    struct index_list links = {0};
    parts_list_links(net, part, &links);
    /* Replies that retrace their requests make a direction that no trace names look like the other. */
    uint32_t back = part.kind == PART_LINK ? net->links[part.index].reverse : NET_UNKNOWN;
    if (back != NET_UNKNOWN && parts_crossings(&view->parts, back) == 0)
        index_list_add(&links, back);
    if (part.kind == PART_UNSEEN || (links.count == 0 && (part.kind == PART_BUNDLE || part.kind == PART_POD)))
        added |= add_unseen(incident, net, part.index);
    for (uint32_t d = 0; part.kind == PART_FABRIC && links.count == 0 && d < topo->domain_count; d++)
        added |= add_unseen(incident, net, d);
    for (uint32_t i = 0; i < links.count; i++)
        added |= add_link(incident, topo, network_from_address(net, links.items[i]),
                          path_set_hop_text(net->paths, net->links[links.items[i]].arrival),
                          network_leaf_of(net, links.items[i]));
    index_list_free(&links);
    /* So with the way up to a silent switch. */
    if (part.kind == PART_LINK && net->links[part.index].tail == TOPO_NONE &&
        network_is_leaf(net, net->links[part.index].head))
        added |= add_unseen(incident, net, net->links[part.index].head);
    return added;
}

struct incident suspects_draft(const struct turn_view *view, struct part part, enum incident_kind kind)
{
    static const enum incident_layer layers[PART_KINDS] = {
        [PART_ACCESS] = LAYER_L1,      [PART_LINK] = LAYER_FABRIC,   [PART_CABLE] = LAYER_FABRIC,
        [PART_UNSEEN] = LAYER_FABRIC,  [PART_SENDER] = LAYER_HOST,   [PART_RESPONDER] = LAYER_HOST,
        [PART_HOST] = LAYER_HOST,      [PART_LEAF] = LAYER_SWITCH,   [PART_BUNDLE] = LAYER_FABRIC,
        [PART_POD] = LAYER_FABRIC,     [PART_SWITCH] = LAYER_SWITCH, [PART_FABRIC] = LAYER_CLUSTER,
        [PART_CLUSTER] = LAYER_CLUSTER};
    const struct network *net = &view->net;
    struct incident incident = {.kind = kind,
                                .layer = layers[part.kind],
                                .evidence = {.loss_rate = NAN, .delay_us = NAN, .baseline_us = NAN}};
    add_part(&incident, view, part);
    /* With an end unknown, one address may stand for several links. */
    bool is_link = part.kind == PART_LINK || part.kind == PART_CABLE;
    incident.ambiguous = is_link ? net->links[part.index].tail == TOPO_NONE : incident.layer == LAYER_FABRIC;
    mon_copy_text(incident.place, sizeof(incident.place),
                  incident.layer == LAYER_HOST ? view->topo->hosts[part.index].address
                  : part.kind == PART_LEAF     ? view->topo->domains[part.index].tor
                  : part.kind == PART_SWITCH   ? path_set_hop_text(net->paths, net->switch_hops[part.index])
                                               : "");
    return incident;
}

void suspects_add_rival(struct incident *incident, const struct turn_view *view, struct part part)
{
    bool is_wide = incident->layer != LAYER_L1 && incident->layer != LAYER_FABRIC;
    bool same_host = incident->layer == LAYER_HOST && part.kind >= PART_SENDER && part.kind <= PART_HOST;
    bool same_cluster = incident->layer == LAYER_CLUSTER && part.kind >= PART_FABRIC;
    incident->ambiguous |= (add_part(incident, view, part) || (is_wide && !same_host)) && !same_cluster;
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

void suspects_add_congestion(struct incident *incident, const struct turn_view *view,
                             const struct index_list *tasks)
{
    struct index_map counted = {0};
    for (uint32_t i = 0; i < incident->suspect_count; i++)
        add_counters(incident, view, incident->suspects[i].device, &counted);
    uint32_t task_count = counted.count == 0 ? tasks->count : 0;
    for (uint32_t i = 0; i < task_count; i++) {
        add_counters(incident, view, view->tasks[tasks->items[i]].flow.from, &counted);
        add_counters(incident, view, view->tasks[tasks->items[i]].flow.to, &counted);
    }
    index_map_free(&counted);
}

uint64_t suspects_site(const struct network *net, struct part part)
{
    uint64_t key = part.index;
    enum part_kind kind = part.kind;
    if (kind == PART_LINK || kind == PART_CABLE) {
        const struct net_link *link = &net->links[part.index];
        uint64_t back = net->links[link->reverse].key;
        key = back != 0 && back < link->key ? back : link->key;
        kind = PART_LINK;
    } else if (kind >= PART_SENDER && kind <= PART_HOST) {
        kind = PART_HOST;
    } else if (kind >= PART_FABRIC) {
        kind = PART_CLUSTER;
    } else if (kind != PART_ACCESS) {
        key = network_switch_key(net, part.index);
    }
    return key * PART_KINDS + kind;
}
