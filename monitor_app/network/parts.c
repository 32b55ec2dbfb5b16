/* SPDX-License-Identifier: Apache-2.0 */
#include "parts.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_GUESSED_CABLES = 16 /* for a link whose other direction is unknown */
};

/* The stretches are the links, then two for each device, then these for each domain. Up comes before down. */
enum domain_stretch {
    CROSSING,              /* tasks that leave it or enter it */
    FAR,                   /* and its pod; this and BEYOND are kept by the pod's first domain */
    UNTRACED,              /* one of its uplinks, or downlinks, with no word of which */
    SILENT = UNTRACED + 2, /* the same, where a trace was tried */
    BEYOND = SILENT + 2,   /* one of its pod's links to the tier above */
    DOMAIN_STRETCHES = BEYOND + 2,
};

static uint32_t device_stretch(const struct parts *parts, uint32_t device, bool answers)
{
    return parts->net->link_limit + 2 * device + answers;
}

static uint32_t domain_stretch(const struct parts *parts, uint32_t domain, uint32_t which)
{
    return device_stretch(parts, parts->net->topo->device_count, false) + domain * DOMAIN_STRETCHES + which;
}

static void route_stretches(const struct parts *parts, struct net_route route, const uint32_t domains[2],
                            bool far, struct index_list *stretches)
{
    const struct network *net = parts->net;
    bool silent_between = false;
    for (uint32_t i = 0; i < route.count; i++) {
        if (route.links[i] != NET_UNKNOWN)
            index_list_add(stretches, route.links[i]);
        else
            silent_between |= i > 0 && i + 1 < route.count;
    }
    if (route.whole)
        return;
    if (route.count == 0 || route.links[0] == NET_UNKNOWN)
        index_list_add(stretches, domain_stretch(parts, domains[0], route.traced ? SILENT : UNTRACED));
    if (!route.reached || route.links[route.count - 1] == NET_UNKNOWN) {
        bool tried = route.reached ? !net->descent_in_doubt : route.count > 0;
        index_list_add(stretches, domain_stretch(parts, domains[1], (tried ? SILENT : UNTRACED) + 1));
    }
    for (uint32_t down = 0; far && (silent_between || !route.reached) && down < 2; down++) {
        uint32_t place = down ? route.count - 2 : 1;
        if (place >= route.count || route.links[place] == NET_UNKNOWN || (down && !route.reached))
            index_list_add(stretches, domain_stretch(parts, net->pods[domains[down]], BEYOND + down));
    }
}

/* Appends a task's stretches, and returns its class. */
static uint8_t task_stretches(const struct parts *parts, struct flow flow, struct index_list *stretches)
{
    const struct network *net = parts->net;
    const uint32_t ends[] = {net->topo->devices[flow.from].domain, net->topo->devices[flow.to].domain,
                             net->topo->devices[flow.from].domain};
    index_list_add(stretches, device_stretch(parts, flow.from, false));
    index_list_add(stretches, device_stretch(parts, flow.to, true));
    if (ends[0] == ends[1])
        return CLASS_INNER;
    const struct net_route routes[] = {network_route(net, flow, PATH_REQUEST),
                                       network_route(net, flow, PATH_REPLY)};
    const struct net_route *known = &routes[!routes[0].reached];
    bool far = known->reached ? known->count > 2 : net->pods[ends[0]] != net->pods[ends[1]];
    for (size_t i = 0; i < MON_COUNT(routes); i++) {
        index_list_add(stretches, domain_stretch(parts, ends[i], CROSSING));
        if (far && known->reached)
            index_list_add(stretches, domain_stretch(parts, net->pods[ends[i]], FAR));
        route_stretches(parts, routes[i], &ends[i], far, stretches);
    }
    uint32_t class = known->reached ? CLASS_UNTRACED + 1 + known->count : CLASS_UNTRACED;
    return (uint8_t)(class < TASK_CLASSES ? class : TASK_CLASSES - 1);
}

static void list_stretches(struct parts *parts, const struct flow *flows)
{
    struct index_list stretches = {0};
    uint32_t *ends = mon_calloc(parts->task_count, sizeof(*ends));
    uint32_t *first = parts->first_task = mon_calloc((size_t)parts->stretch_count + 2, sizeof(*first));
    for (uint32_t t = 0; t < parts->task_count; t++) {
        if (flows[t].from != flows[t].to)
            parts->classes[t] = task_stretches(parts, flows[t], &stretches);
        ends[t] = stretches.count;
    }
    for (uint32_t i = 0; i < stretches.count; i++)
        first[stretches.items[i] + 2]++;
    for (uint32_t i = 0; i < parts->stretch_count; i++)
        first[i + 2] += first[i + 1];
    parts->tasks = mon_calloc(stretches.count, sizeof(*parts->tasks));
    for (uint32_t t = 0, i = 0; t < parts->task_count; t++) {
        for (; i < ends[t]; i++)
            parts->tasks[first[stretches.items[i] + 1]++] = t;
    }
    free(ends);
    index_list_free(&stretches);
}

static void hold(struct parts *parts, uint32_t stretch, float chance)
{
    struct share_list *list = &parts->holdings;
    if (parts_crossings(parts, stretch) == 0)
        return;
    if (list->count == list->capacity)
        LOOKUP_GROW(list->items, list->capacity, list->count + 1);
    list->items[list->count++] = (struct share){stretch, chance};
}

/* Makes a part of what has been held since the last, if anything was. */
static void end_part(struct parts *parts, enum part_kind kind, uint32_t index, uint32_t other)
{
    uint32_t first = parts->items[parts->count].first_holding;
    if (first == parts->holdings.count)
        return;
    parts->items[parts->count++] = (struct part){kind, index, other, first};
    parts->kind_counts[kind]++;
    LOOKUP_GROW(parts->items, parts->capacity, parts->count + 1);
    parts->items[parts->count].first_holding = parts->holdings.count;
}

static void hold_device(struct parts *parts, uint32_t device, enum part_kind kind)
{
    if (kind != PART_RESPONDER)
        hold(parts, device_stretch(parts, device, false), 1);
    if (kind != PART_SENDER)
        hold(parts, device_stretch(parts, device, true), 1);
}

/* A part that would be a single access link, or the only switch, under another name is left out. */
static void add_edge_parts(struct parts *parts)
{
    const struct topology *topo = parts->net->topo;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        hold_device(parts, d, PART_ACCESS);
        end_part(parts, PART_ACCESS, d, 0);
    }
    for (uint32_t h = 0; h < topo->host_count; h++) {
        const struct topo_host *host = &topo->hosts[h];
        for (enum part_kind kind = PART_SENDER; kind <= (host->device_count > 1 ? PART_HOST : PART_RESPONDER);
             kind++) {
            for (uint32_t i = 0; i < host->device_count; i++)
                hold_device(parts, host->first_device + i, kind);
            end_part(parts, kind, h, 0);
        }
    }
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        const struct topo_domain *domain = &topo->domains[d];
        hold(parts, domain_stretch(parts, d, FAR), 1);
        end_part(parts, PART_POD, d, 0);
        for (uint32_t down = 0; down < 2; down++) {
            hold(parts, domain_stretch(parts, d, SILENT + down), 1);
            end_part(parts, PART_UNSEEN, d, down);
        }
        if (domain->device_count == 1)
            continue;
        for (uint32_t i = 0; i < domain->device_count; i++)
            hold_device(parts, domain->devices[i], PART_LEAF);
        end_part(parts, PART_LEAF, d, 0);
        hold(parts, domain_stretch(parts, d, CROSSING), 1);
        end_part(parts, PART_BUNDLE, d, 0);
    }
    for (uint32_t d = 0; topo->domain_count > 2 && d < topo->domain_count; d++)
        hold(parts, domain_stretch(parts, d, CROSSING), 1);
    end_part(parts, PART_FABRIC, 0, 0);
    for (uint32_t d = 0; topo->domain_count > 1 && d < topo->device_count; d++)
        hold_device(parts, d, PART_SENDER);
    end_part(parts, PART_CLUSTER, 0, 0);
}

/* The stretch of tasks that may be on a link with no trace to show it. The next goes the other way. */
static uint32_t open_stretch(const struct parts *parts, uint32_t link, bool *down)
{
    const struct network *net = parts->net;
    uint32_t leaf = network_leaf_of(net, link);
    *down = leaf != TOPO_NONE ? leaf != net->links[link].tail : net->links[link].descends;
    return leaf != TOPO_NONE ? domain_stretch(parts, leaf, UNTRACED)
                             : domain_stretch(parts, net->pods[net->links[link].domain], BEYOND);
}

/* @choices has the number of links that could serve each open stretch. */
static void hold_open(struct parts *parts, uint32_t link, bool opposite, const uint32_t *choices)
{
    bool down;
    uint32_t up = open_stretch(parts, link, &down);
    float chance = 1.0F / (float)(choices[up] > choices[up + 1] ? choices[up] : choices[up + 1]);
    hold(parts, up + (down != opposite), chance);
    if (network_leaf_of(parts->net, link) != TOPO_NONE)
        hold(parts, up + SILENT - UNTRACED + (down != opposite), chance);
}

static void hold_link(struct parts *parts, uint32_t link, const uint32_t *choices)
{
    hold(parts, link, 1);
    hold_open(parts, link, false, choices);
}

static void add_cable(struct parts *parts, uint32_t link, uint32_t back, const uint32_t *choices)
{
    hold_link(parts, link, choices);
    if (back != NET_UNKNOWN)
        hold_link(parts, back, choices);
    else
        hold_open(parts, link, true, choices);
    end_part(parts, PART_CABLE, link, back);
}

static void add_fabric_parts(struct parts *parts)
{
    const struct network *net = parts->net;
    const struct net_link *links = net->links;
    uint32_t *choices = mon_calloc(parts->stretch_count, sizeof(*choices));
    struct index_list *at_switch = mon_calloc(net->switch_limit, sizeof(*at_switch));
    for (uint32_t i = 1; i < net->link_limit; i++) {
        bool down;
        uint32_t up = open_stretch(parts, i, &down);
        choices[up + down]++;
        index_list_add(&at_switch[links[i].head], i);
        if (links[i].tail != TOPO_NONE)
            index_list_add(&at_switch[links[i].tail], i);
    }
    for (uint32_t i = 1; i < net->link_limit; i++) {
        hold_link(parts, i, choices);
        end_part(parts, PART_LINK, i, NET_UNKNOWN);
        if (links[i].reverse < i)
            add_cable(parts, i, links[i].reverse, choices);
        if (links[i].reverse != NET_UNKNOWN || links[i].descends || links[i].tail == TOPO_NONE)
            continue;
        const struct index_list *near = &at_switch[links[i].tail];
        for (uint32_t k = 0, guesses = 0; k < near->count && guesses < MOST_GUESSED_CABLES; k++) {
            const struct net_link *back = &links[near->items[k]];
            if (back->head == links[i].tail && back->descends && back->reverse == NET_UNKNOWN) {
                add_cable(parts, i, near->items[k], choices);
                guesses++;
            }
        }
    }
    for (uint32_t s = 0; s < net->switch_limit; s++) {
        for (uint32_t k = 0; !network_is_leaf(net, s) && at_switch[s].count > 2 && k < at_switch[s].count;
             k++)
            hold_link(parts, at_switch[s].items[k], choices);
        end_part(parts, PART_SWITCH, s, 0);
        index_list_free(&at_switch[s]);
    }
    free(at_switch);
    free(choices);
}

void parts_build(struct parts *parts, const struct network *net, const struct flow *flows, uint32_t count)
{
    *parts = (struct parts){.net = net, .task_count = count};
    parts->stretch_count = domain_stretch(parts, net->topo->domain_count, 0);
    parts->classes = mon_calloc(count, sizeof(*parts->classes));
    parts->places = mon_calloc((size_t)count + 1, sizeof(*parts->places));
    LOOKUP_GROW(parts->items, parts->capacity, 1);
    list_stretches(parts, flows);
    add_edge_parts(parts);
    add_fabric_parts(parts);
}

void parts_free(struct parts *parts)
{
    void *arrays[] = {parts->items, parts->holdings.items, parts->first_task,
                      parts->tasks, parts->classes,        parts->places};
    for (size_t i = 0; i < MON_COUNT(arrays); i++)
        free(arrays[i]);
    *parts = (struct parts){0};
}

void parts_list_tasks(const struct parts *parts, uint32_t part, struct share_list *tasks)
{
    uint32_t *places = parts->places;
    if (places[parts->task_count] > UINT32_MAX - parts->task_count)
        memset(places, 0, ((size_t)parts->task_count + 1) * sizeof(*places));
    uint32_t before = places[parts->task_count];
    uint32_t count = 0;
    LOOKUP_GROW(tasks->items, tasks->capacity, parts->task_count);
    struct share *listed = tasks->items;
    for (uint32_t h = parts->items[part].first_holding; h < parts->items[part + 1].first_holding; h++) {
        struct share held = parts->holdings.items[h];
        const uint32_t *end = &parts->tasks[parts->first_task[held.index + 1]];
        for (const uint32_t *task = &parts->tasks[parts->first_task[held.index]]; task < end; task++) {
            if (places[*task] <= before) {
                listed[count++] = (struct share){*task, held.chance};
                places[*task] = before + count;
            } else if (held.chance > listed[places[*task] - before - 1].chance) {
                listed[places[*task] - before - 1].chance = held.chance;
            }
        }
    }
    tasks->count = count;
    places[parts->task_count] = before + count;
}

static bool has_link(const struct network *net, struct part part, uint32_t index)
{
    const struct net_link *link = &net->links[index];
    switch (part.kind) {
    case PART_UNSEEN: /* its other direction may be among those that lack one */
        return link->reverse == NET_UNKNOWN && (part.other ? link->tail : link->head) == part.index;
    case PART_BUNDLE:
    case PART_SWITCH:
        return link->tail == part.index || link->head == part.index;
    case PART_POD:
        return network_leaf_of(net, index) == TOPO_NONE && net->pods[link->domain] == part.index;
    default:
        return true;
    }
}

void parts_list_links(const struct network *net, struct part part, struct index_list *links)
{
    if (part.kind == PART_LINK || part.kind == PART_CABLE) {
        index_list_add(links, part.index);
        if (part.other != NET_UNKNOWN)
            index_list_add(links, part.other);
        return;
    }
    bool in_fabric = part.kind == PART_UNSEEN || (part.kind >= PART_BUNDLE && part.kind <= PART_FABRIC);
    for (uint32_t i = 1; in_fabric && i < net->link_limit; i++) {
        if (has_link(net, part, i))
            index_list_add(links, i);
    }
}
