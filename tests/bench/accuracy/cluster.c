#include "cluster.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"

enum {
    CORES_PER_SPINE = 2,
    MAX_ROUTE = 4,
    NOISE_BANK = 4096,
};

#define ACCESS_US 5.0 /* out and back */
#define FABRIC_US 1.5 /* one way */

/* Access links first, then fabric links. */
struct link_state {
    double base_us;
    double wander;
    uint32_t burst_turns;
    double delay_us;
    double loss;
};

struct route {
    uint32_t links[2 + 2 * MAX_ROUTE];
    uint32_t count;
    uint32_t request_end;
    double healthy_us;
    struct index_list faults;
};

struct cluster_state {
    uint64_t random;
    struct link_state *links;
    struct route *routes;
    double fault_round_trip_us[CLUSTER_MAX_FAULTS];
    struct summary bank[NOISE_BANK]; /* of jitter alone: drawing every packet of every task takes too long */
};

double cluster_random(uint64_t *state)
{
    return (double)(kit_scatter(*state += 0x632be59bd9b4e019U) >> 11) / 0x1p53;
}

static double normal(uint64_t *state)
{
    double radius = sqrt(-2 * log(1 - cluster_random(state)));
    return radius * cos(2 * M_PI * cluster_random(state));
}

static double jitter(enum noise_shape shape, uint64_t *state)
{
    double u = 1 - cluster_random(state);
    switch (shape) {
    case NOISE_EXPONENTIAL:
        return -log(u) * (cluster_random(state) < 0.01 ? 30 : 1);
    case NOISE_LOGNORMAL:
        return exp(normal(state));
    case NOISE_PARETO:
        return pow(u, -1 / 1.3) - 1;
    case NOISE_BIMODAL:
        return fabs(normal(state)) + (u < 0.15 ? 6 : 0);
    case NOISE_WEIBULL:
        return pow(-log(u), 1 / 0.6);
    default:
        return 2 * u;
    }
}

static struct summary summarise(const double *times_us, uint32_t count)
{
    uint64_t times_ns[CLUSTER_PROBES];
    for (uint32_t i = 0; i < count; i++)
        times_ns[i] = (uint64_t)(fmin(times_us[i], 1e4) * 1e3);
    return reduce_round_trips(times_ns, count, CLUSTER_PROBES, count);
}

static uint32_t leaf_of(const struct cluster_spec *spec, uint32_t device)
{
    return device / (spec->hosts_per_leaf * spec->devices_per_host);
}

static uint32_t pod_of(const struct cluster_spec *spec, uint32_t leaf)
{
    return spec->leaves_per_pod > 0 ? leaf / spec->leaves_per_pod : 0;
}

/* The spine at the top of a leaf's link, or at the bottom of a core's. */
static uint32_t spine_of(const struct cluster_spec *spec, uint32_t link)
{
    uint32_t cable = link / 2;
    if (cable >= spec->leaves * spec->spines)
        return (cable - spec->leaves * spec->spines) / CORES_PER_SPINE;
    return pod_of(spec, cable / spec->spines) * spec->spines + cable % spec->spines;
}

static uint32_t route_links(const struct cluster_spec *spec, struct flow flow, enum path_direction direction,
                            uint32_t *links)
{
    uint32_t from = leaf_of(spec, direction == PATH_REQUEST ? flow.from : flow.to);
    uint32_t to = leaf_of(spec, direction == PATH_REQUEST ? flow.to : flow.from);
    uint64_t hash =
        kit_scatter(kit_scatter(flow_key(flow) ^ spec->seed) + (spec->replies_retrace ? 0 : direction));
    uint32_t plane = (uint32_t)hash % spec->spines;
    uint32_t count = 0;
    if (from == to)
        return 0;
    links[count++] = 2 * (from * spec->spines + plane);
    for (uint32_t down = 0; pod_of(spec, from) != pod_of(spec, to) && down < 2; down++) {
        uint32_t spine = pod_of(spec, down ? to : from) * spec->spines + plane;
        links[count++] = 2 * (spec->leaves * spec->spines + spine * CORES_PER_SPINE +
                              (uint32_t)(hash >> 40) % CORES_PER_SPINE) +
                         down;
    }
    links[count++] = 2 * (to * spec->spines + plane) + 1;
    return count;
}

static void address(uint32_t network, uint32_t index, char *text)
{
    snprintf(text, TOPO_ADDRESS_SIZE, "10.%u.%u.%u", network + index / 62500, index / 250 % 250,
             index % 250 + 1);
}

static uint32_t address_step(const struct cluster *cluster)
{
    return cluster->spec.unrelated_addresses ? 5 : 1;
}

void cluster_link_address(const struct cluster *cluster, uint32_t link, char text[TOPO_ADDRESS_SIZE])
{
    address(100, link * address_step(cluster), text);
}

static void trace(struct cluster *cluster, struct flow flow)
{
    for (enum path_direction way = PATH_REQUEST; way <= PATH_REPLY; way++) {
        uint32_t links[MAX_ROUTE];
        char texts[MAX_ROUTE + 1][TOPO_ADDRESS_SIZE];
        const char *hops[MAX_ROUTE + 2] = {texts[0]};
        if (cluster->spec.tracing == TRACE_NOTHING ||
            (way == PATH_REPLY && cluster->spec.tracing == TRACE_REQUESTS))
            return;
        uint32_t count = route_links(&cluster->spec, flow, way, links);
        address(50, leaf_of(&cluster->spec, way == PATH_REQUEST ? flow.from : flow.to), texts[0]);
        for (uint32_t i = 0; i < count; i++) {
            cluster_link_address(cluster, links[i], texts[i + 1]);
            hops[i + 1] = texts[i + 1];
        }
        hops[count + 1] = cluster->topo->devices[way == PATH_REQUEST ? flow.to : flow.from].ip;
        path_set_put(cluster->paths, flow, way, hops, count + 2);
    }
}

static struct topology *make_topology(const struct cluster_spec *spec)
{
    struct topology *topo = topo_create();
    for (uint32_t device = 0; device < spec->leaves * spec->hosts_per_leaf * spec->devices_per_host;
         device++) {
        char text[TOPO_ADDRESS_SIZE];
        char name[TOPO_ID_SIZE];
        char port[TOPO_ID_SIZE];
        struct mon_error err;
        snprintf(text, sizeof(text), "node%05u", device / spec->devices_per_host);
        if (device % spec->devices_per_host == 0)
            topo_add_host(topo, text);
        snprintf(text, sizeof(text), "%u", device % spec->devices_per_host);
        topo_add_device(topo, text);
        address(1, device, text);
        if (!topo_set_address(topo, device, text, &err))
            abort();
        address(250, leaf_of(spec, device), text);
        snprintf(name, sizeof(name), "leaf%u", leaf_of(spec, device));
        snprintf(port, sizeof(port), "Ethernet%u", device % (spec->hosts_per_leaf * spec->devices_per_host));
        topo_set_neighbour(topo, device, text, name, port);
    }
    topo_group(topo);
    return topo;
}

static void make_plan(struct cluster *cluster)
{
    struct plan_options options = {.kind = cluster->spec.plan};
    for (uint32_t round = 0, found = 1; found > 0; round++) {
        struct flow_list flows = {0};
        plan_candidates(cluster->topo, &options, cluster->paths, round, &flows);
        for (uint32_t i = 0; i < flows.count; i++)
            trace(cluster, flows.items[i]);
        found = flows.count;
        flow_list_free(&flows);
    }
    cluster->plan = plan_build(cluster->topo, &options, cluster->paths, NULL);
    for (uint32_t i = cluster->plan->l1_count; i < cluster->plan->tasks.count; i++)
        trace(cluster, cluster->plan->tasks.items[i]);
}

static void make_routes(struct cluster *cluster)
{
    struct cluster_state *state = cluster->state;
    state->routes = mon_calloc(cluster->plan->tasks.count, sizeof(*state->routes));
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        struct flow flow = cluster->plan->tasks.items[t];
        struct route *route = &state->routes[t];
        route->links[0] = flow.from;
        route->links[1] = flow.to;
        route->request_end = 2 + route_links(&cluster->spec, flow, PATH_REQUEST, route->links + 2);
        route->count = route->request_end +
                       route_links(&cluster->spec, flow, PATH_REPLY, route->links + route->request_end);
        for (uint32_t i = 0; i < route->count; i++) {
            route->links[i] += i >= 2 ? cluster->topo->device_count : 0;
            route->healthy_us += state->links[route->links[i]].base_us;
        }
    }
}

struct cluster *cluster_create(const struct cluster_spec *spec)
{
    struct cluster *cluster = mon_calloc(1, sizeof(*cluster));
    struct cluster_state *state = cluster->state = mon_calloc(1, sizeof(*state));
    cluster->spec = *spec;
    cluster->topo = make_topology(spec);
    cluster->paths = path_set_create();
    uint32_t pods = pod_of(spec, spec->leaves - 1) + 1;
    cluster->fabric_links =
        spec->leaves > 1 ? 2 * spec->spines * (spec->leaves + (pods > 1 ? pods * CORES_PER_SPINE : 0)) : 0;
    make_plan(cluster);
    cluster->samples = mon_calloc(cluster->plan->tasks.count, sizeof(*cluster->samples));
    state->random = kit_scatter(spec->seed);
    uint32_t devices = cluster->topo->device_count;
    state->links = mon_calloc(devices + cluster->fabric_links, sizeof(*state->links));
    for (uint32_t i = 0; i < devices + cluster->fabric_links; i++)
        state->links[i].base_us = (i < devices ? ACCESS_US : FABRIC_US) *
                                  (1 + spec->link_spread * (2 * cluster_random(&state->random) - 1));
    make_routes(cluster);
    for (size_t i = 0; i < NOISE_BANK; i++) {
        double times[CLUSTER_PROBES];
        for (size_t k = 0; k < CLUSTER_PROBES; k++)
            times[k] = jitter(spec->noise, &state->random);
        state->bank[i] = summarise(times, CLUSTER_PROBES);
    }
    return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++)
        index_list_free(&cluster->state->routes[t].faults);
    plan_destroy(cluster->plan);
    path_set_destroy(cluster->paths);
    topo_destroy(cluster->topo);
    free(cluster->state->links);
    free(cluster->state->routes);
    free(cluster->state);
    free(cluster->samples);
    free(cluster);
}

static bool holds_link(const struct cluster *cluster, const struct fault *fault, uint32_t link)
{
    uint32_t devices = cluster->topo->device_count;
    if (link >= devices)
        return (fault->place == AT_FABRIC && link - devices == fault->index) ||
               (fault->place == AT_CABLE && (link - devices) / 2 == fault->index / 2) ||
               (fault->place == AT_SPINE && spine_of(&cluster->spec, link - devices) == fault->index);
    return (fault->place == AT_ACCESS && link == fault->index) ||
           (fault->place == AT_LEAF && leaf_of(&cluster->spec, link) == fault->index) ||
           (fault->place >= AT_HOST && cluster->topo->devices[link].host == fault->index);
}

void cluster_add_fault(struct cluster *cluster, struct fault fault)
{
    uint32_t index = cluster->fault_count++;
    uint32_t shortest = UINT32_MAX;
    cluster->faults[index] = fault;
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        struct route *route = &cluster->state->routes[t];
        uint32_t crossings = 0;
        for (uint32_t i = 0; i < route->count; i++)
            crossings += holds_link(cluster, &fault, route->links[i]);
        for (uint32_t i = 0; i < (fault.place == AT_CABLE ? crossings : crossings > 0); i++)
            index_list_add(&route->faults, index);
        shortest = crossings > 0 && route->count < shortest ? route->count : shortest;
    }
    double median_jitter = 0;
    for (size_t i = 0; i < NOISE_BANK; i++)
        median_jitter += cluster->state->bank[i].p50_us / NOISE_BANK;
    cluster->state->fault_round_trip_us[index] =
        (2 * ACCESS_US + (shortest - 2) * FABRIC_US) * (1 + cluster->spec.noise_ratio * median_jitter);
}

struct analysis *cluster_analysis(const struct cluster *cluster, const struct analysis_settings *settings)
{
    struct analysis *analysis = analysis_create(cluster->topo, settings);
    for (uint32_t i = 0; i < 2 * cluster->plan->tasks.count; i++) {
        const char *hops[PATH_MAX_HOPS];
        const struct path *path = path_set_find(cluster->paths, cluster->plan->tasks.items[i / 2], i % 2);
        if (path != NULL)
            analysis_set_path(analysis, path->flow, path->direction, hops,
                              path_set_texts(cluster->paths, path, hops));
    }
    return analysis;
}

/* From 0 to 1. */
static double strength(const struct fault *fault, uint32_t turn)
{
    uint32_t age = turn - fault->start_turn;
    if (turn < fault->start_turn || (fault->end_turn > 0 && turn >= fault->end_turn) ||
        (fault->off_turns > 0 && age % (fault->on_turns + fault->off_turns) >= fault->on_turns))
        return 0;
    return age < fault->ramp_turns ? (age + 1.0) / fault->ramp_turns : 1;
}

static double load_at(const struct cluster_spec *spec, uint32_t turn)
{
    if (spec->load == LOAD_WAVE)
        return 1 + 0.75 * (1 - cos(turn * 2 * M_PI / 70));
    return spec->load == LOAD_QUEUES && turn >= 30 && turn % 200 < 130 ? 1.8 : 1;
}

static void move_links(struct cluster *cluster, double load)
{
    const struct cluster_spec *spec = &cluster->spec;
    struct cluster_state *state = cluster->state;
    for (uint32_t i = 0; i < cluster->topo->device_count + cluster->fabric_links; i++) {
        struct link_state *link = &state->links[i];
        double step = cluster_random(&state->random) + cluster_random(&state->random) - 1;
        link->wander = 0.9 * link->wander + spec->link_wander * 1.07 * step;
        link->delay_us = link->base_us * (1 + link->wander);
        link->delay_us += (load - 1) * (spec->load == LOAD_WAVE ? link->delay_us : 3 * (1 + step / 2));
        link->loss = spec->stray_loss * load;
        if (link->burst_turns == 0 && cluster_random(&state->random) < spec->burst_chance)
            link->burst_turns = cluster_random(&state->random) < 0.7 ? 1 : 2;
        if (link->burst_turns > 0) {
            link->burst_turns--;
            link->delay_us += 40 * cluster_random(&state->random);
            link->loss += cluster_random(&state->random) < 0.2 ? 0.1 * cluster_random(&state->random) : 0;
        }
    }
}

static uint32_t draw_losses(uint64_t *random, double rate, double burst, uint32_t probes)
{
    if (rate <= 0 || rate >= 1)
        return rate >= 1 ? probes : 0;
    uint32_t lost = 0;
    for (double at = 0;;) {
        at += floor(log(1 - cluster_random(random)) / log1p(-rate / fmax(burst, 1))) + 1;
        if (at > probes)
            return lost;
        uint32_t run = 1;
        while (at + run <= probes && cluster_random(random) * burst > 1)
            run++;
        lost += run;
        at += run - 1;
    }
}

static struct summary probe(struct cluster *cluster, uint32_t task, uint32_t turn, double load)
{
    struct cluster_state *state = cluster->state;
    const struct route *route = &state->routes[task];
    double delay_us = 0;
    double loss = 0;
    for (uint32_t i = 0; i < route->count; i++) {
        delay_us += state->links[route->links[i]].delay_us;
        loss += state->links[route->links[i]].loss;
    }
    uint32_t received = CLUSTER_PROBES - draw_losses(&state->random, loss, 1, CLUSTER_PROBES);
    double tail_us = 0;
    double tail_share = 0;
    for (uint32_t i = 0; i < route->faults.count; i++) {
        const struct fault *fault = &cluster->faults[route->faults.items[i]];
        double level = strength(fault, turn);
        double added_us =
            level * fault->delay_ratio * state->fault_round_trip_us[route->faults.items[i]] * load;
        if (fault->place == AT_AGENT && level > 0 && holds_link(cluster, fault, route->links[0]))
            return reduce_unmeasured();
        received -= draw_losses(&state->random, level * (fault->place == AT_AGENT ? 1 : fault->loss),
                                fault->loss_burst, received);
        *(fault->delay_share > 0 ? &tail_us : &delay_us) += added_us;
        tail_share = fmax(tail_share, level * fault->delay_share);
    }
    double scale_us = cluster->spec.noise_ratio * route->healthy_us * load;
    if (tail_share > 0 || received < CLUSTER_PROBES / 2) {
        double times[CLUSTER_PROBES];
        for (uint32_t i = 0; i < received; i++) {
            times[i] = delay_us + scale_us * jitter(cluster->spec.noise, &state->random);
            times[i] += cluster_random(&state->random) < tail_share ? tail_us : 0;
        }
        return summarise(times, received);
    }
    const struct summary *noise = &state->bank[(size_t)(cluster_random(&state->random) * NOISE_BANK)];
    return (struct summary){CLUSTER_PROBES,
                            received,
                            delay_us + scale_us * noise->p50_us,
                            delay_us + scale_us * noise->p90_us,
                            delay_us + scale_us * noise->p99_us,
                            delay_us + scale_us * noise->mean_us};
}

struct turn cluster_turn(struct cluster *cluster, uint32_t turn)
{
    double load = load_at(&cluster->spec, turn);
    move_links(cluster, load);
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        struct summary summary = probe(cluster, t, turn, load);
        if (cluster->spec.noise == NOISE_WHOLE_MICROSECONDS)
            summary = (struct summary){summary.sent,          summary.received,      floor(summary.p50_us),
                                       floor(summary.p90_us), floor(summary.p99_us), floor(summary.mean_us)};
        cluster->samples[t] = (struct sample){cluster->plan->tasks.items[t], summary, NULL};
    }
    return (struct turn){.turn = turn,
                         .time_s = 1767322800.0 + turn,
                         .samples = cluster->samples,
                         .sample_count = cluster->plan->tasks.count};
}

uint32_t cluster_crossings(const struct cluster *cluster, uint32_t link)
{
    uint32_t count = 0;
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        const struct route *route = &cluster->state->routes[t];
        for (uint32_t i = 2;
             i < (cluster->spec.tracing == TRACE_BOTH_WAYS ? route->count : route->request_end); i++)
            count += route->links[i] == cluster->topo->device_count + link;
    }
    return count;
}

static uint32_t link_at(const struct cluster *cluster, const struct suspect *suspect)
{
    if (suspect->device != TOPO_NONE)
        return suspect->device;
    uint32_t parts[4] = {0};
    char *rest = (char *)suspect->to;
    for (size_t i = 0; i < 4 && *rest != '\0'; i++)
        parts[i] = (uint32_t)strtoul(rest + (i > 0), &rest, 10);
    return parts[1] < 100
               ? TOPO_NONE
               : cluster->topo->device_count +
                     ((parts[1] - 100) * 62500 + parts[2] * 250 + parts[3] - 1) / address_step(cluster);
}

bool cluster_names(const struct cluster *cluster, const struct incident *incident, const struct fault *fault)
{
    static const enum incident_layer layers[] = {LAYER_L1,     LAYER_FABRIC, LAYER_FABRIC, LAYER_SWITCH,
                                                 LAYER_SWITCH, LAYER_HOST,   LAYER_HOST};
    if (incident->layer != layers[fault->place] && !(incident->ambiguous && fault->place >= AT_LEAF))
        return false;
    if (fault->place == AT_LEAF &&
        strcmp(incident->place,
               cluster->topo
                   ->devices[fault->index * cluster->spec.hosts_per_leaf * cluster->spec.devices_per_host]
                   .tor) == 0)
        return true;
    for (uint32_t i = 0; i < incident->suspect_count; i++) {
        uint32_t link = link_at(cluster, &incident->suspects[i]);
        if (link != TOPO_NONE && holds_link(cluster, fault, link))
            return true;
    }
    return false;
}
