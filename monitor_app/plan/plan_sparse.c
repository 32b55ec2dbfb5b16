/*
 * The sparse plan. Inside a domain each device probes its next two neighbours, which makes a strip of
 * triangles: it stays solvable when a task, a device or a whole host drops out. Its other tasks cross the
 * fabric, chosen from traced candidates to cover the links that have the fewest paths so far.
 */
#include <stdlib.h>

#include "graph.h"
#include "lookup.h"
#include "planners.h"
#include "topo_files.h"

enum {
    MAX_ROUNDS = 6,
    PORTS_PER_ROUND = 12,
    FLOWS_PER_LATER_ROUND = 3, /* from a device, and as many to it */
    WANTED_CANDIDATES = 4,     /* for each link; fewer suggests that other links are still unseen */
    MAX_INCOMING = 12,         /* cross-domain tasks that one device answers */
    DESTINATION_DRAWS = 6,
    IMPROVEMENT_PASSES = 2,
};

struct ground {
    const struct plan_options *options;
    struct rails rails;
};

struct rails plan_find_rails(const struct network *traced)
{
    const struct topo_device *devices = traced->topo->devices;
    struct rails rails;
    bool tried = false;
    for (uint32_t i = 0; i < path_set_count(traced->paths) && !tried; i++) {
        struct flow flow = path_set_at(traced->paths, i)->flow;
        tried = devices[flow.from].domain != devices[flow.to].domain;
    }
    rails_begin(&rails, traced);
    if (tried)
        rails_settle(&rails, traced->topo);
    return rails;
}

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

/* How many devices a domain may probe outside itself. */
static uint32_t partners_of(const struct topology *topo, const struct ground *ground, uint32_t domain)
{
    bool in_rail = ground->rails.count > 0 && ground->rails.sizes[domain] > 0;
    if (ground->options->l1_only)
        return 0;
    return (in_rail ? ground->rails.sizes[domain] : topo->discovered_count) -
           topo->domains[domain].device_count;
}

static uint32_t task_limit(const struct ground *ground)
{
    uint32_t limit = ground->options->max_tasks_per_device;
    return limit == 0 ? PLAN_SPARSE_TASKS_PER_DEVICE : least(limit, PLAN_SPARSE_TASKS_PER_DEVICE);
}

static uint32_t inner_tasks(const struct topology *topo, const struct ground *ground, uint32_t domain)
{
    uint32_t size = topo->domains[domain].device_count;
    uint32_t limit = task_limit(ground);
    if (partners_of(topo, ground, domain) == 0)
        return least(least(4, limit), size - 1);
    return least(least(2, limit > 2 ? limit - 1 : limit), size - 1);
}

static uint32_t cross_tasks(const struct topology *topo, const struct ground *ground, uint32_t device)
{
    uint32_t domain = topo->devices[device].domain;
    if (domain == TOPO_NONE)
        return 0;
    return least(task_limit(ground) - inner_tasks(topo, ground, domain), partners_of(topo, ground, domain));
}

static uint16_t port_at(const struct ground *ground, uint32_t offset)
{
    uint32_t begin = ground->options->sport_begin != 0 ? ground->options->sport_begin : TOPO_DEFAULT_SPORT;
    return (uint16_t)(begin + offset <= UINT16_MAX ? begin + offset : UINT16_MAX - offset);
}

static void add_inner_tasks(struct plan *plan, const struct ground *ground, const struct topology *topo)
{
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        const struct topo_domain *domain = &topo->domains[d];
        uint32_t size = domain->device_count;
        /* The long steps reach other hosts. */
        const uint32_t steps[] = {1, 2, size > 9 ? size / 3 : 3, size > 9 ? size / 2 : 4};
        uint32_t count = least(inner_tasks(topo, ground, d), MON_COUNT(steps));
        for (uint32_t i = 0; i < size; i++) {
            for (uint32_t k = 0; k < count; k++)
                flow_list_add(&plan->tasks,
                              (struct flow){domain->devices[i], domain->devices[(i + steps[k]) % size],
                                            port_at(ground, 0)});
        }
    }
    plan->l1_count = plan->tasks.count;
}

/* Draws partners in other domains, repeatably, and spreads them over the devices. */
struct partner_draw {
    const struct topology *topo;
    const struct rails *rails;
    uint32_t *load;
    uint32_t chosen[PLAN_SPARSE_TASKS_PER_DEVICE];
    uint32_t chosen_count;
};

static uint32_t partner_cost(const struct partner_draw *draw, uint32_t partner)
{
    uint32_t cost = 2 * draw->load[partner];
    for (uint32_t i = 0; i < draw->chosen_count; i++) {
        if (draw->chosen[i] == partner)
            return UINT32_MAX;
        cost += draw->topo->devices[draw->chosen[i]].domain == draw->topo->devices[partner].domain ? 3 : 0;
    }
    return cost;
}

/* The caller asks for no more partners than there are devices outside the domain. */
static uint32_t draw_partner(struct partner_draw *draw, uint32_t device, uint32_t round)
{
    const struct topology *topo = draw->topo;
    const struct topo_domain *own = &topo->domains[topo->devices[device].domain];
    const uint32_t *by_domain = topo->domains[0].devices; /* all domains share one array */
    uint32_t after = (uint32_t)(own->devices - by_domain) + own->device_count;
    uint32_t outside = topo->discovered_count - own->device_count;
    uint32_t best = TOPO_NONE;
    uint32_t best_cost = UINT32_MAX;
    for (uint32_t i = 0; i < DESTINATION_DRAWS || best == TOPO_NONE; i++) {
        uint64_t seed = (uint64_t)device << 40 | (uint64_t)round << 32 | draw->chosen_count << 24 | i;
        uint32_t partner = by_domain[(after + kit_scatter(seed) % outside) % topo->discovered_count];
        bool apart =
            rails_are_apart(draw->rails, topo->devices[device].domain, topo->devices[partner].domain);
        uint32_t cost = apart ? UINT32_MAX : partner_cost(draw, partner);
        if (cost < best_cost) {
            best = partner;
            best_cost = cost;
        }
    }
    draw->load[best]++;
    draw->chosen[draw->chosen_count++] = best;
    return best;
}

static void add_first_candidates(const struct topology *topo, const struct ground *ground,
                                 struct flow_list *flows)
{
    struct partner_draw draw = {
        .topo = topo, .rails = &ground->rails, .load = mon_calloc(topo->device_count, sizeof(uint32_t))};
    for (uint32_t device = 0; device < topo->device_count; device++) {
        draw.chosen_count = 0;
        for (uint32_t slot = 0; slot < cross_tasks(topo, ground, device); slot++) {
            uint32_t partner = draw_partner(&draw, device, 0);
            flow_list_add(flows, (struct flow){device, partner, port_at(ground, 2 * slot)});
            flow_list_add(flows, (struct flow){device, partner, port_at(ground, 2 * slot + 1)});
        }
    }
    free(draw.load);
}

/* Marks the domains beside links that few candidates cross. Free the result. */
static bool *find_thin_domains(const struct network *graph)
{
    const struct topology *topo = graph->topo;
    bool *thin = mon_calloc(topo->domain_count, sizeof(*thin));
    uint32_t *crossings = mon_calloc(graph->link_limit, sizeof(*crossings));
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < path_set_count(graph->paths); i++) {
            const struct path *path = path_set_at(graph->paths, i);
            struct net_route route = graph->routes[i];
            for (uint32_t k = 0; k < route.count; k++) {
                uint32_t link = route.links[k];
                crossings[link] += pass == 0;
                if (pass == 0 || link == NET_UNKNOWN || crossings[link] >= WANTED_CANDIDATES)
                    continue;
                uint32_t domain = network_leaf_of(graph, link);
                domain = domain != TOPO_NONE ? domain : topo->devices[path->flow.from].domain;
                if (domain != TOPO_NONE)
                    thin[domain] = true;
            }
        }
    }
    free(crossings);
    return thin;
}

static void add_later_candidates(const struct topology *topo, const struct ground *ground,
                                 const struct network *graph, uint32_t round, struct flow_list *flows)
{
    bool *thin = find_thin_domains(graph);
    struct partner_draw draw = {
        .topo = topo, .rails = &ground->rails, .load = mon_calloc(topo->device_count, sizeof(uint32_t))};
    for (uint32_t device = 0; device < topo->device_count; device++) {
        uint32_t count = least(cross_tasks(topo, ground, device), FLOWS_PER_LATER_ROUND);
        draw.chosen_count = 0;
        for (uint32_t slot = 0; slot < count && thin[topo->devices[device].domain]; slot++) {
            uint32_t partner = draw_partner(&draw, device, round);
            uint32_t offset = round * PORTS_PER_ROUND + 2 * slot;
            flow_list_add(flows, (struct flow){device, partner, port_at(ground, offset)});
            flow_list_add(flows, (struct flow){partner, device, port_at(ground, offset + 1)});
        }
    }
    free(draw.load);
    free(thin);
}

void plan_candidates(const struct topology *topo, const struct plan_options *options,
                     const struct path_set *traced, uint32_t round, struct flow_list *flows)
{
    struct ground ground = {.options = options};
    struct network graph = {0};
    if (options->kind != PLAN_SPARSE || round >= MAX_ROUNDS)
        return;
    if (traced != NULL) {
        network_build(&graph, topo, traced, NULL, 0);
        ground.rails = plan_find_rails(&graph);
    }
    if (round == 0)
        add_first_candidates(topo, &ground, flows);
    else if (traced != NULL)
        add_later_candidates(topo, &ground, &graph, round, flows);
    rails_free(&ground.rails);
    network_free(&graph);
}

struct candidate {
    struct flow flow;
    struct net_route routes[2];
    bool in_force; /* in the previous plan */
    bool chosen;
};

struct selection {
    const struct topology *topo;
    const struct rails *rails;
    struct candidate *candidates; /* sorted by source */
    uint32_t count;
    uint32_t capacity;
    struct index_map by_flow;
    uint32_t *first;     /* by device, and one more */
    uint32_t *crossings; /* by link: chosen tasks */
    uint32_t *incoming;  /* by device */
};

static void offer(struct selection *selection, const struct network *graph, struct flow flow, bool in_force)
{
    uint32_t from = selection->topo->devices[flow.from].domain;
    uint32_t to = selection->topo->devices[flow.to].domain;
    if (from == to || from == TOPO_NONE || to == TOPO_NONE || rails_are_apart(selection->rails, from, to) ||
        index_map_get(&selection->by_flow, flow_key(flow)) != LOOKUP_NONE)
        return;
    index_map_put(&selection->by_flow, flow_key(flow), 0);
    LOOKUP_GROW(selection->candidates, selection->capacity, selection->count + 1);
    selection->candidates[selection->count++] = (struct candidate){
        .flow = flow,
        .routes = {network_route(graph, flow, PATH_REQUEST), network_route(graph, flow, PATH_REPLY)},
        .in_force = in_force,
    };
}

static int compare_by_flow(const void *left, const void *right)
{
    uint64_t a = flow_key(((const struct candidate *)left)->flow);
    uint64_t b = flow_key(((const struct candidate *)right)->flow);
    return (a > b) - (a < b);
}

static void gather(struct selection *selection, const struct network *graph, const struct ground *ground,
                   const struct plan *previous)
{
    for (uint32_t i = 0; previous != NULL && i < previous->tasks.count; i++)
        offer(selection, graph, previous->tasks.items[i], true);
    for (uint32_t i = 0; i < path_set_count(graph->paths); i++)
        offer(selection, graph, path_set_at(graph->paths, i)->flow, false);
    struct flow_list untraced = {0};
    add_first_candidates(selection->topo, ground, &untraced);
    for (uint32_t i = 0; i < untraced.count; i++)
        offer(selection, graph, untraced.items[i], false);
    flow_list_free(&untraced);

    LOOKUP_GROW(selection->candidates, selection->capacity, 1);
    qsort(selection->candidates, selection->count, sizeof(*selection->candidates), compare_by_flow);
    for (uint32_t i = 0; i < selection->count; i++)
        selection->first[selection->candidates[i].flow.from + 1]++;
    for (uint32_t device = 0; device < selection->topo->device_count; device++)
        selection->first[device + 1] += selection->first[device];
}

static void set_chosen(struct selection *selection, struct candidate *candidate, bool chosen)
{
    uint32_t step = chosen ? 1 : UINT32_MAX;
    candidate->chosen = chosen;
    selection->incoming[candidate->flow.to] += step;
    for (size_t r = 0; r < MON_COUNT(candidate->routes); r++) {
        for (uint32_t k = 0; k < candidate->routes[r].count; k++)
            selection->crossings[candidate->routes[r].links[k]] += step;
    }
}

/* What choosing @candidate would add. Returns false if its source cannot take it. */
static bool appraise(const struct selection *selection, const struct candidate *candidate, double *gain)
{
    static const double link_gain[] = {1000, 250, 60, 15};
    const struct topo_device *devices = selection->topo->devices;
    struct flow flow = candidate->flow;
    *gain = (candidate->in_force ? 30.0 : 0.0) - 2.0 * selection->incoming[flow.to];
    for (uint32_t i = selection->first[flow.from]; i < selection->first[flow.from + 1]; i++) {
        const struct candidate *other = &selection->candidates[i];
        if (other->chosen && other->flow.to == flow.to)
            return false;
        /* Links are told apart by paths that go on to different places. */
        if (other->chosen && devices[other->flow.to].domain == devices[flow.to].domain)
            *gain -= 4;
    }
    for (size_t r = 0; r < MON_COUNT(candidate->routes); r++) {
        const struct net_route *route = &candidate->routes[r];
        *gain += route->whole ? 20 : 0;
        for (uint32_t k = 0; k < route->count; k++) {
            uint32_t crossings = selection->crossings[route->links[k]];
            if (route->links[k] != NET_UNKNOWN)
                *gain += crossings < MON_COUNT(link_gain) ? link_gain[crossings] : 24.0 / crossings;
        }
    }
    return selection->incoming[flow.to] < MAX_INCOMING;
}

static void choose_one(struct selection *selection, uint32_t device)
{
    struct candidate *best = NULL;
    double best_gain = 0;
    for (uint32_t i = selection->first[device]; i < selection->first[device + 1]; i++) {
        double gain;
        if (appraise(selection, &selection->candidates[i], &gain) && (best == NULL || gain > best_gain)) {
            best = &selection->candidates[i];
            best_gain = gain;
        }
    }
    if (best != NULL)
        set_chosen(selection, best, true);
}

static void choose_all(struct selection *selection, const struct ground *ground)
{
    const struct topology *topo = selection->topo;
    uint32_t *kept = mon_calloc(topo->device_count, sizeof(*kept));
    for (uint32_t i = 0; i < selection->count; i++) {
        struct candidate *candidate = &selection->candidates[i];
        uint32_t from = candidate->flow.from;
        if (candidate->in_force && kept[from] < cross_tasks(topo, ground, from)) {
            set_chosen(selection, candidate, true);
            kept[from]++;
        }
    }
    for (uint32_t slot = 0; slot < PLAN_SPARSE_TASKS_PER_DEVICE; slot++) {
        for (uint32_t device = 0; device < topo->device_count; device++) {
            if (slot >= kept[device] && slot < cross_tasks(topo, ground, device))
                choose_one(selection, device);
        }
    }
    free(kept);
    /* Early choices were made blind to later ones, so each is made again. */
    for (int pass = 0; pass < IMPROVEMENT_PASSES; pass++) {
        for (uint32_t i = 0; i < selection->count; i++) {
            if (selection->candidates[i].chosen) {
                set_chosen(selection, &selection->candidates[i], false);
                choose_one(selection, selection->candidates[i].flow.from);
            }
        }
    }
}

void plan_fill_sparse(struct plan *plan, const struct topology *topo, const struct path_set *traced,
                      const struct plan *previous)
{
    struct network graph;
    network_build(&graph, topo, traced, NULL, 0);
    struct ground *ground = &(struct ground){&plan->options, plan_find_rails(&graph)};
    plan->separate_rails = ground->rails.count;
    add_inner_tasks(plan, ground, topo);
    struct selection selection = {
        .topo = topo,
        .rails = &ground->rails,
        .first = mon_calloc((size_t)topo->device_count + 1, sizeof(uint32_t)),
        .crossings = mon_calloc(graph.link_limit, sizeof(uint32_t)),
        .incoming = mon_calloc(topo->device_count, sizeof(uint32_t)),
    };
    gather(&selection, &graph, ground, previous);
    choose_all(&selection, ground);
    for (uint32_t i = 0; i < selection.count; i++) {
        if (selection.candidates[i].chosen)
            flow_list_add(&plan->tasks, selection.candidates[i].flow);
    }
    free(selection.candidates);
    free(selection.first);
    free(selection.crossings);
    free(selection.incoming);
    index_map_free(&selection.by_flow);
    rails_free(&ground->rails);
    network_free(&graph);
}
