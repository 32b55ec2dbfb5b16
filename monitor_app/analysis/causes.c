#include "causes.h"

#include <stdlib.h>

enum {
    SEVERAL_LINKS = PATH_SILENT
};

struct builder {
    struct cause_map *map;
    struct index_map link_by_ends;
    uint32_t task_start;
};

static void add(struct builder *builder, enum cause_kind kind, uint32_t index)
{
    struct index_list *causes = &builder->map->task_causes;
    uint32_t cause = builder->map->first[kind] + index;
    for (uint32_t i = builder->task_start; i < causes->count; i++) {
        if (causes->items[i] == cause)
            return;
    }
    if (causes->count == causes->capacity)
        LOOKUP_GROW(causes->items, causes->capacity, causes->count + 1);
    causes->items[causes->count++] = cause;
}

static uint32_t cable_of(const struct fabric_graph *graph, uint32_t hop)
{
    return graph->links[hop].reverse < hop ? graph->links[hop].reverse : hop;
}

static void add_link(struct builder *builder, uint32_t hop)
{
    const struct fabric_graph *graph = &builder->map->graph;
    add(builder, CAUSE_HOP, hop);
    if (graph->links[hop].reverse != TOPO_NONE)
        add(builder, CAUSE_CABLE, cable_of(graph, hop));
    if (graph->links[hop].tail >= graph->topo->domain_count)
        add(builder, CAUSE_SWITCH, graph->links[hop].tail);
    if (graph->links[hop].head >= graph->topo->domain_count)
        add(builder, CAUSE_SWITCH, graph->links[hop].head);
}

static uint64_t ends_key(uint32_t tail, uint32_t head)
{
    return (uint64_t)tail << 32 | head;
}

/* A link that did not answer. Returns whether the switches on either side show which one it is. */
static bool add_gap(struct builder *builder, uint32_t from_hop, uint32_t tail, uint32_t head)
{
    struct cause_map *map = builder->map;
    uint64_t anchor = ends_key(tail, head);
    uint32_t hop = index_map_get(&builder->link_by_ends, anchor);
    if (hop != LOOKUP_NONE && hop != SEVERAL_LINKS) {
        add_link(builder, hop);
        return true;
    }
    if (hop == SEVERAL_LINKS || (tail == TOPO_NONE && head == TOPO_NONE))
        return false;
    uint32_t index = index_map_get(&map->unseen_by_anchor, anchor);
    if (index == LOOKUP_NONE) {
        index = map->unseen_by_anchor.count;
        LOOKUP_GROW(map->unseen, map->unseen_capacity, index + 1);
        map->unseen[index] = (struct unseen_link){anchor, from_hop, tail};
        index_map_put(&map->unseen_by_anchor, anchor, index);
    }
    add(builder, CAUSE_UNSEEN, index);
    return false;
}

/* Returns whether every link of the route is known. */
static bool add_route(struct builder *builder, const struct fabric_route *route, uint32_t at, uint32_t end)
{
    const struct fabric_link *links = builder->map->graph.links;
    if (!route->traced)
        return false;
    bool known = true;
    uint32_t heard = route->links[-1];
    for (uint32_t i = 0; i < route->count; i++) {
        uint32_t hop = route->links[i];
        uint32_t head = hop != PATH_SILENT ? links[hop].head : end;
        if (hop == PATH_SILENT && i + 1 < route->count)
            head = route->links[i + 1] != PATH_SILENT ? links[route->links[i + 1]].tail : TOPO_NONE;
        if (hop != PATH_SILENT) {
            add_link(builder, hop);
            heard = hop;
        } else if (!add_gap(builder, heard, at, head)) {
            known = false;
        }
        at = head;
    }
    if (route->reached || at == end)
        return known;
    /* The trace ended early, perhaps at a dead link. From a ToR, that link does not depend on the target. */
    return add_gap(builder, heard, at, route->count > 0 ? end : TOPO_NONE) && known;
}

static void add_task(struct builder *builder, const struct task *task, struct task_route *summary)
{
    const struct topology *topo = builder->map->view->topo;
    const struct topo_device *ends[] = {&topo->devices[task->flow.from], &topo->devices[task->flow.to]};
    add(builder, CAUSE_ACCESS, task->flow.from);
    add(builder, CAUSE_ACCESS, task->flow.to);
    for (size_t i = 0; i < MON_COUNT(ends); i++) {
        if (topo->hosts[ends[i]->host].device_count > 1)
            add(builder, CAUSE_HOST, ends[i]->host);
        if (topo->hosts[ends[i]->host].device_count > 1 || topo->hosts_known)
            add(builder, i == 0 ? CAUSE_SENDER : CAUSE_RESPONDER, ends[i]->host);
        if (topo->domains[ends[i]->domain].device_count > 1)
            add(builder, CAUSE_SWITCH, ends[i]->domain);
    }
    if (!task->crosses)
        return;
    summary->class = CLASS_UNTRACED;
    for (enum path_direction way = PATH_REQUEST; way <= PATH_REPLY; way++) {
        struct fabric_route route = fabric_graph_route(&builder->map->graph, task->flow, way);
        add(builder, CAUSE_UPLINKS, ends[way]->domain);
        if (!add_route(builder, &route, ends[way]->domain, ends[1 - way]->domain))
            summary->partly_traced = true;
        if (route.reached && summary->class == CLASS_UNTRACED &&
            CLASS_FIRST_TRACED + route.count < TASK_CLASSES)
            summary->class = (uint8_t)(CLASS_FIRST_TRACED + route.count);
    }
}

static void index_links(struct builder *builder)
{
    struct cause_map *map = builder->map;
    map->switch_hop = mon_calloc(map->graph.switch_limit, sizeof(*map->switch_hop));
    for (uint32_t hop = map->graph.link_limit; hop-- > 0;) {
        const struct fabric_link *link = &map->graph.links[hop];
        uint64_t key = ends_key(link->tail, link->head);
        if (!link->seen)
            continue;
        map->switch_hop[link->head] = hop;
        index_map_put(&builder->link_by_ends, key,
                      index_map_get(&builder->link_by_ends, key) == LOOKUP_NONE ? hop : SEVERAL_LINKS);
    }
}

static void invert(struct cause_map *map)
{
    uint32_t *first = map->cause_first = mon_calloc((size_t)map->count + 2, sizeof(*first));
    map->cause_tasks = mon_realloc(map->cause_tasks, map->task_causes.capacity, sizeof(*map->cause_tasks));
    for (uint32_t i = 0; i < map->task_causes.count; i++)
        first[map->task_causes.items[i] + 2]++;
    for (uint32_t cause = 0; cause < map->count; cause++)
        first[cause + 2] += first[cause + 1];
    for (uint32_t task = 0; task < map->view->task_count; task++) {
        for (uint32_t i = map->task_first[task]; i < map->task_first[task + 1]; i++)
            map->cause_tasks[first[map->task_causes.items[i] + 1]++] = task;
    }
}

void cause_map_build(struct cause_map *map, const struct turn_view *view)
{
    const struct topology *topo = view->topo;
    /* The two large lists are reused: fresh pages cost more than filling them. */
    struct cause_map kept = {.view = view, .task_causes = map->task_causes, .cause_tasks = map->cause_tasks};
    kept.task_causes.count = 0;
    map->task_causes.items = map->cause_tasks = NULL;
    cause_map_free(map);
    *map = kept;
    fabric_graph_build(&map->graph, topo, view->paths);
    const uint32_t sizes[] = {topo->device_count,      map->graph.link_limit, map->graph.link_limit,
                              topo->host_count,        topo->host_count,      topo->host_count,
                              map->graph.switch_limit, topo->domain_count};
    for (size_t kind = 0; kind < MON_COUNT(sizes); kind++)
        map->first[kind + 1] = map->first[kind] + sizes[kind];

    struct builder builder = {.map = map};
    index_links(&builder);
    map->routes = mon_calloc(view->task_count, sizeof(*map->routes));
    map->task_first = mon_calloc((size_t)view->task_count + 1, sizeof(*map->task_first));
    LOOKUP_GROW(map->task_causes.items, map->task_causes.capacity, view->task_count * 8);
    for (uint32_t t = 0; t < view->task_count; t++) {
        if (view->tasks[t].planned)
            add_task(&builder, &view->tasks[t], &map->routes[t]);
        if (map->routes[t].partly_traced)
            index_list_add(&map->partly_traced, t);
        builder.task_start = map->task_first[t + 1] = map->task_causes.count;
    }
    index_map_free(&builder.link_by_ends);
    map->count = map->first[CAUSE_UNSEEN] + map->unseen_by_anchor.count;
    invert(map);
}

void cause_map_free(struct cause_map *map)
{
    fabric_graph_free(&map->graph);
    index_list_free(&map->partly_traced);
    index_list_free(&map->task_causes);
    index_map_free(&map->unseen_by_anchor);
    free(map->routes);
    free(map->task_first);
    free(map->cause_first);
    free(map->cause_tasks);
    free(map->switch_hop);
    free(map->unseen);
    *map = (struct cause_map){0};
}

enum cause_kind cause_kind(const struct cause_map *map, uint32_t cause)
{
    enum cause_kind kind = CAUSE_ACCESS;
    while (kind + 1 < CAUSE_KINDS && cause >= map->first[kind + 1])
        kind++;
    return kind;
}

uint32_t cause_index(const struct cause_map *map, uint32_t cause)
{
    return cause - map->first[cause_kind(map, cause)];
}

bool cause_is_link(const struct cause_map *map, uint32_t cause)
{
    return cause < map->first[CAUSE_HOST] || cause >= map->first[CAUSE_UNSEEN];
}

bool cause_is_tor(const struct cause_map *map, uint32_t cause)
{
    return cause - map->first[CAUSE_SWITCH] < map->view->topo->domain_count;
}

bool cause_is_in_fabric(const struct cause_map *map, uint32_t cause)
{
    enum cause_kind kind = cause_kind(map, cause);
    return kind == CAUSE_HOP || kind == CAUSE_CABLE || (kind >= CAUSE_SWITCH && !cause_is_tor(map, cause));
}

uint32_t cause_site(const struct cause_map *map, uint32_t cause)
{
    uint32_t index = cause_index(map, cause);
    switch (cause_kind(map, cause)) {
    case CAUSE_HOP:
        return map->first[CAUSE_CABLE] + cable_of(&map->graph, index);
    case CAUSE_SENDER:
    case CAUSE_RESPONDER:
        return map->first[CAUSE_HOST] + index;
    case CAUSE_UPLINKS:
        return map->first[CAUSE_SWITCH] + index;
    default:
        return cause;
    }
}

bool cause_may_reverse(const struct cause_map *map, uint32_t a, uint32_t b)
{
    if (cause_kind(map, a) != CAUSE_HOP || cause_kind(map, b) != CAUSE_HOP)
        return false;
    const struct fabric_link *one = &map->graph.links[cause_index(map, a)];
    const struct fabric_link *other = &map->graph.links[cause_index(map, b)];
    return one->reverse == TOPO_NONE && other->reverse == TOPO_NONE &&
           fabric_graph_leaf(&map->graph, cause_index(map, a)) ==
               fabric_graph_leaf(&map->graph, cause_index(map, b)) &&
           (one->tail == other->head) != (one->head == other->tail) &&
           (fabric_graph_leaf(&map->graph, cause_index(map, a)) == TOPO_NONE ||
            (one->tail == other->head ? one->tail : one->head) < map->view->topo->domain_count);
}

/* Domains are renumbered when a device is adopted, so one goes by a device, and an upper switch by a link. */
struct cause_name cause_name_of(const struct cause_map *map, uint32_t cause)
{
    const struct topology *topo = map->view->topo;
    uint32_t index = cause_index(map, cause);
    struct cause_name name = {cause_kind(map, cause), index};
    if (name.kind == CAUSE_UPLINKS || cause_is_tor(map, cause))
        name.anchor = topo->domains[index].devices[0];
    else if (name.kind == CAUSE_SWITCH)
        name.anchor = topo->device_count + (uint64_t)(index - topo->domain_count);
    else if (name.kind == CAUSE_UNSEEN)
        name.anchor = map->unseen[index].anchor;
    return name;
}

uint64_t cause_key(const struct cause_map *map, uint32_t cause)
{
    struct cause_name name = cause_name_of(map, cause);
    return kit_scatter(name.anchor) + name.kind;
}

uint32_t cause_find(const struct cause_map *map, struct cause_name name)
{
    const struct topology *topo = map->view->topo;
    uint32_t index = (uint32_t)name.anchor;
    if (name.kind == CAUSE_UNSEEN) {
        index = index_map_get(&map->unseen_by_anchor, name.anchor);
    } else if (name.kind == CAUSE_CABLE) {
        index = cable_of(&map->graph, index);
    } else if (name.kind >= CAUSE_SWITCH && index < topo->device_count) {
        index = topo->devices[index].domain;
    } else if (name.kind == CAUSE_SWITCH) {
        /* The graph numbers an upper switch after one end of one of its links. */
        uint32_t end = index - topo->device_count;
        index = end % 2 == 0 ? map->graph.links[end / 2].tail : map->graph.links[end / 2].head;
    }
    return index == TOPO_NONE ? TOPO_NONE : map->first[name.kind] + index;
}

static void add_partly_traced(const struct cause_map *map, struct index_span span, struct index_list *tasks)
{
    for (uint32_t i = 0; i < span.count; i++) {
        if (map->routes[span.items[i]].partly_traced)
            index_list_add(tasks, span.items[i]);
    }
}

static bool all_touch(const struct cause_map *map, struct index_span tasks, uint32_t domain)
{
    const struct topo_device *devices = map->view->topo->devices;
    for (uint32_t i = 0; i < tasks.count; i++) {
        struct flow flow = map->view->tasks[tasks.items[i]].flow;
        if (devices[flow.from].domain != domain && devices[flow.to].domain != domain)
            return false;
    }
    return true;
}

static bool all_share_upper_link(const struct cause_map *map, struct index_span tasks)
{
    struct index_span causes = task_causes(map, tasks.items[0]);
    for (uint32_t i = 0; i < causes.count; i++) {
        uint32_t other = causes.items[i];
        if (cause_kind(map, other) != CAUSE_HOP ||
            fabric_graph_leaf(&map->graph, cause_index(map, other)) != TOPO_NONE)
            continue;
        /* Both lists are in the order of tasks. */
        struct index_span more = cause_tasks(map, other);
        uint32_t shared = 0;
        for (uint32_t k = 0; k < more.count && shared < tasks.count; k++)
            shared += more.items[k] == tasks.items[shared];
        if (shared == tasks.count)
            return true;
    }
    return false;
}

void cause_shadow(const struct cause_map *map, uint32_t cause, struct index_list *tasks)
{
    enum cause_kind kind = cause_kind(map, cause);
    struct index_span own = cause_tasks(map, cause);
    if (!cause_is_in_fabric(map, cause) || kind == CAUSE_UPLINKS || own.count == 0 ||
        map->partly_traced.count == 0)
        return;
    struct flow flow = map->view->tasks[own.items[0]].flow;
    const uint32_t ends[] = {map->view->topo->devices[flow.from].domain,
                             map->view->topo->devices[flow.to].domain};
    /* A link above the ToRs' own may serve any path, and so may the one that this one stands in for. */
    bool local = (kind == CAUSE_HOP || kind == CAUSE_CABLE) &&
                 fabric_graph_leaf(&map->graph, cause_index(map, cause)) != TOPO_NONE &&
                 !all_share_upper_link(map, own);
    for (size_t i = 0; local && i < MON_COUNT(ends); i++) {
        if (all_touch(map, own, ends[i]))
            add_partly_traced(map, cause_tasks(map, map->first[CAUSE_UPLINKS] + ends[i]), tasks);
    }
    if (!local)
        add_partly_traced(map, (struct index_span){map->partly_traced.items, map->partly_traced.count},
                          tasks);
}
