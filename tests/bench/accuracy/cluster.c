#include "cluster.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lookup.h"

enum {
    CORES_PER_SPINE = 2,
    MAX_ROUTE = 4,
    NOISE_BANK = 4096,
    PATH_CHOICES = 64,
    SENTINEL_TURNS = 45,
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
    double queue_us; /* under the job */
};

struct route {
    uint32_t links[2 + 2 * MAX_ROUTE];
    uint32_t count;
    uint32_t request_end;
    double healthy_us;
    struct index_list faults;
    struct index_list parts; /* by fault: of PATH_CHOICES, how often a sprayed packet meets it */
};

struct cluster_state {
    uint64_t random;
    uint64_t trace_random;
    uint32_t turn;
    struct congestion *congestion;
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
    uint32_t size = spec->hosts_per_leaf * spec->devices_per_host;
    uint32_t rails = spec->wiring == WIRING_RACKS ? 1 : spec->devices_per_host;
    return device / (size * rails) * rails + device % rails;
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
    return pod_of(spec, cable / spec->spines) * spec->spines +
           (cable % spec->spines & ~(uint32_t)spec->parallel);
}

static bool is_joined(const struct cluster_spec *spec, struct flow flow)
{
    return spec->wiring != WIRING_RAIL_ONLY ||
           flow.from % spec->devices_per_host == flow.to % spec->devices_per_host;
}

static bool holds_link(const struct cluster *cluster, const struct fault *fault, uint32_t link);

static bool is_gone(const struct cluster *cluster, uint32_t leaf, uint32_t plane)
{
    for (const struct fault *fault = cluster->faults; fault < cluster->faults + cluster->fault_count;
         fault++) {
        if (fault->gone && cluster->state->turn >= fault->start_turn &&
            holds_link(cluster, fault,
                       cluster->topo->device_count + 2 * (leaf * cluster->spec.spines + plane)))
            return true;
    }
    return false;
}

/* As Linux does, by thresholds of the hash, so a link that goes moves some flows of the others too. */
static uint32_t choose_plane(const struct cluster *cluster, uint32_t from, uint32_t to, uint64_t hash)
{
    uint32_t spines = cluster->spec.spines;
    uint32_t other = cluster->spec.parallel;
    uint32_t open[PATH_CHOICES];
    uint32_t count = 0;
    for (uint32_t plane = 0; plane < spines; plane++) {
        if (!is_gone(cluster, from, plane) &&
            !(is_gone(cluster, to, plane) && is_gone(cluster, to, plane ^ other)))
            open[count++] = plane;
    }
    return count > 0
               ? open[((uint32_t)hash % spines * 16 + (uint32_t)(hash >> 32) % 16) * count / (16 * spines)]
               : 0;
}

static uint64_t hash_of(const struct cluster_spec *spec, struct flow flow, enum path_direction direction)
{
    return kit_scatter(kit_scatter(flow_key(flow) ^ spec->seed) + (spec->replies_retrace ? 0 : direction));
}

static uint32_t route_links(const struct cluster *cluster, struct flow flow, enum path_direction direction,
                            uint64_t hash, uint32_t *links)
{
    const struct cluster_spec *spec = &cluster->spec;
    uint32_t from = leaf_of(spec, direction == PATH_REQUEST ? flow.from : flow.to);
    uint32_t to = leaf_of(spec, direction == PATH_REQUEST ? flow.to : flow.from);
    uint32_t plane = choose_plane(cluster, from, to, hash);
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
    plane ^= spec->parallel && (hash >> 48 & 1);
    plane ^= spec->parallel && is_gone(cluster, to, plane);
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

/* The switch at which a link arrives: leaves, then spines, then cores. */
static uint32_t head_of(const struct cluster_spec *spec, uint32_t link)
{
    uint32_t cable = link / 2;
    uint32_t lower = spec->leaves * spec->spines;
    if ((cable < lower) == (link % 2 == 0))
        return spec->leaves + spine_of(spec, link);
    return cable < lower ? cable / spec->spines
                         : spec->leaves + lower + (cable - lower) % (spec->spines * CORES_PER_SPINE);
}

void cluster_link_address(const struct cluster *cluster, uint32_t link, char text[TOPO_ADDRESS_SIZE])
{
    address(100,
            cluster->spec.answering == ANSWER_LOOPBACK ? head_of(&cluster->spec, link)
                                                       : link * address_step(cluster),
            text);
}

static void answer(struct cluster *cluster, uint32_t link, uint64_t hash, char text[TOPO_ADDRESS_SIZE])
{
    const struct cluster_spec *spec = &cluster->spec;
    uint32_t lower = spec->leaves * spec->spines;
    uint32_t ports = link / 2 < lower ? spec->spines : CORES_PER_SPINE;
    if (spec->answering == ANSWER_OTHER_PORT && link % 2 == 1)
        link = 2 * (link / 2 / ports * ports + (uint32_t)(kit_scatter(hash + link) % ports)) + 1;
    cluster_link_address(cluster, link, text);
    if (spec->answering == ANSWER_SOMETIMES
            ? cluster_random(&cluster->state->trace_random) < 0.2
            : spec->answering == ANSWER_LEAVES_ONLY && head_of(spec, link) >= spec->leaves)
        text[0] = '\0';
}

static void trace(struct cluster *cluster, struct flow flow, struct analysis *analysis)
{
    const struct cluster_spec *spec = &cluster->spec;
    for (enum path_direction way = PATH_REQUEST; way <= PATH_REPLY; way++) {
        uint32_t links[MAX_ROUTE];
        char texts[MAX_ROUTE + 1][TOPO_ADDRESS_SIZE];
        const char *hops[MAX_ROUTE + 2] = {texts[0]};
        if (spec->tracing == TRACE_NOTHING || (way == PATH_REPLY && spec->tracing == TRACE_REQUESTS))
            return;
        uint64_t hash = hash_of(spec, flow, way);
        uint32_t count = route_links(cluster, flow, way, hash, links);
        address(50, leaf_of(spec, way == PATH_REQUEST ? flow.from : flow.to), texts[0]);
        for (uint32_t i = 0; i < count; i++) {
            if (spec->sprays)
                route_links(cluster, flow, way, kit_scatter(++cluster->state->trace_random), links);
            answer(cluster, links[i], hash, texts[i + 1]);
            hops[i + 1] = texts[i + 1];
        }
        hops[count + 1] = cluster->topo->devices[way == PATH_REQUEST ? flow.to : flow.from].ip;
        count = is_joined(spec, flow) ? count + 2 : 1;
        if (analysis != NULL)
            analysis_set_path(analysis, flow, way, hops, count);
        else
            path_set_put(cluster->paths, flow, way, hops, count);
    }
}

void cluster_retrace(struct cluster *cluster, struct analysis *analysis, const struct assessment *result)
{
    struct flow_list flows = {0};
    for (uint32_t i = 0; i < result->retrace_count; i++)
        flow_list_add(&flows, result->retrace[i]);
    if (result->turn % SENTINEL_TURNS == SENTINEL_TURNS - 1)
        analysis_list_sentinels(analysis, &flows);
    for (uint32_t i = 0; i < flows.count; i++)
        trace(cluster, flows.items[i], analysis);
    flow_list_free(&flows);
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
            trace(cluster, flows.items[i], NULL);
        found = flows.count;
        flow_list_free(&flows);
    }
    cluster->plan = plan_build(cluster->topo, &options, cluster->paths, NULL);
    for (uint32_t i = cluster->plan->l1_count; i < cluster->plan->tasks.count; i++)
        trace(cluster, cluster->plan->tasks.items[i], NULL);
}

static void make_routes(struct cluster *cluster)
{
    struct cluster_state *state = cluster->state;
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        struct flow flow = cluster->plan->tasks.items[t];
        struct route *route = &state->routes[t];
        route->healthy_us = route->faults.count = route->parts.count = 0;
        route->links[0] = flow.from;
        route->links[1] = flow.to;
        route->request_end = 2 + route_links(cluster, flow, PATH_REQUEST,
                                             hash_of(&cluster->spec, flow, PATH_REQUEST), route->links + 2);
        route->count = route->request_end + route_links(cluster, flow, PATH_REPLY,
                                                        hash_of(&cluster->spec, flow, PATH_REPLY),
                                                        route->links + route->request_end);
        for (uint32_t i = 0; i < route->count; i++) {
            route->links[i] += i >= 2 ? cluster->topo->device_count : 0;
            route->healthy_us += state->links[route->links[i]].base_us;
        }
    }
}

static void add_quirk(struct cluster *cluster)
{
    const struct cluster_spec *spec = &cluster->spec;
    uint32_t devices = cluster->topo->device_count;
    uint64_t random = spec->seed;
    for (uint32_t i = 0; i < devices + cluster->fabric_links; i++) {
        struct link_state *link = &cluster->state->links[i];
        uint32_t host = i / spec->devices_per_host;
        if (spec->quirk == QUIRK_MIXED_NICS && i < devices && host % 5 < 2)
            link->base_us += 4;
        if (spec->quirk == QUIRK_FAR_ROW && i >= devices &&
            4 * ((i - devices) / 2 / spec->spines) < spec->leaves)
            link->base_us += 4;
        if (spec->quirk >= QUIRK_JOB && spec->quirk <= QUIRK_SILENT_JOB && (i >= devices || host % 3 == 0))
            link->queue_us = (i < devices ? 12 : 3) * (0.5 + cluster_random(&random));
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
    add_quirk(cluster);
    state->routes = mon_calloc(cluster->plan->tasks.count, sizeof(*state->routes));
    state->congestion = mon_calloc(devices, sizeof(*state->congestion));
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
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        index_list_free(&cluster->state->routes[t].faults);
        index_list_free(&cluster->state->routes[t].parts);
    }
    free(cluster->state->congestion);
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
    if (fault->place == AT_EVERY_LINK)
        return true;
    if (link >= devices)
        return (fault->place == AT_FABRIC && link - devices == fault->index) ||
               (fault->place == AT_CABLE && (link - devices) / 2 == fault->index / 2) ||
               (fault->place == AT_SPINE && spine_of(&cluster->spec, link - devices) ==
                                                (fault->index & ~(uint32_t)cluster->spec.parallel));
    return (fault->place == AT_ACCESS && link == fault->index) ||
           (fault->place == AT_LEAF && leaf_of(&cluster->spec, link) == fault->index) ||
           (fault->place >= AT_HOST && cluster->topo->devices[link].host == fault->index);
}

/* Of PATH_CHOICES sprayed round trips, how many times a fault is met. */
static uint32_t sprayed_crossings(const struct cluster *cluster, const struct fault *fault, struct flow flow)
{
    uint32_t crossings = 0;
    for (uint64_t choice = 0; choice < 2 * PATH_CHOICES; choice++) {
        uint32_t links[MAX_ROUTE];
        uint32_t count =
            route_links(cluster, flow, choice % 2, (choice / 2 % 32) | (choice / 64) << 40, links);
        bool met = false;
        for (uint32_t i = 0; i < count; i++)
            met |= holds_link(cluster, fault, cluster->topo->device_count + links[i]);
        crossings += met;
    }
    return crossings;
}

/* Returns the length of the shortest route that it is on. */
static uint32_t put_on_routes(struct cluster *cluster, uint32_t index)
{
    const struct fault *fault = &cluster->faults[index];
    bool sprayed = cluster->spec.sprays &&
                   (fault->place == AT_FABRIC || fault->place == AT_CABLE || fault->place == AT_SPINE);
    uint32_t shortest = UINT32_MAX;
    for (uint32_t t = 0; t < cluster->plan->tasks.count; t++) {
        struct route *route = &cluster->state->routes[t];
        struct flow flow = cluster->plan->tasks.items[t];
        uint64_t member = flow_key(flow) ^ cluster->spec.seed;
        uint32_t part = sprayed ? sprayed_crossings(cluster, fault, flow) : PATH_CHOICES;
        uint32_t crossings = sprayed && part > 0;
        for (uint32_t i = 0; !sprayed && i < route->count; i++)
            crossings += holds_link(cluster, fault, route->links[i]);
        if (fault->flow_share > 0 && cluster_random(&member) >= fault->flow_share)
            continue;
        for (uint32_t i = 0;
             i < (fault->place == AT_CABLE || fault->place == AT_EVERY_LINK ? crossings : crossings > 0);
             i++) {
            index_list_add(&route->faults, index);
            index_list_add(&route->parts, part);
        }
        shortest = crossings > 0 && route->count < shortest ? route->count : shortest;
    }
    return shortest;
}

uint32_t cluster_last_struck(const struct cluster *cluster)
{
    uint32_t count = 0;
    for (const struct route *route = cluster->state->routes;
         route < cluster->state->routes + cluster->plan->tasks.count; route++)
        count += route->faults.count > 0 &&
                 route->faults.items[route->faults.count - 1] == cluster->fault_count - 1;
    return count;
}

void cluster_add_fault(struct cluster *cluster, struct fault fault)
{
    uint32_t index = cluster->fault_count++;
    cluster->faults[index] = fault;
    uint32_t shortest = put_on_routes(cluster, index);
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

static bool is_job_on(const struct cluster_spec *spec, uint32_t turn)
{
    return turn >= 25 && (spec->quirk != QUIRK_PHASED_JOB || turn / 8 % 2 == 1);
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
        link->delay_us += is_job_on(spec, state->turn) ? link->queue_us * (1 + step / 3) : 0;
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
        double part = fmin((double)route->parts.items[i] / PATH_CHOICES, 1);
        double added_us =
            level * fault->delay_ratio * state->fault_round_trip_us[route->faults.items[i]] * load;
        if (fault->place == AT_AGENT && level > 0 && holds_link(cluster, fault, route->links[0]))
            return reduce_unmeasured();
        received -= draw_losses(&state->random, level * part * (fault->place == AT_AGENT ? 1 : fault->loss),
                                fault->loss_burst, received);
        double share = part * (fault->delay_share > 0 ? fault->delay_share : 1);
        *(share < 1 ? &tail_us : &delay_us) += added_us;
        tail_share = share < 1 && added_us > 0 ? fmax(tail_share, level * share) : tail_share;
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
    uint32_t loaded = 0;
    cluster->state->turn = turn;
    for (uint32_t i = 0; i < cluster->fault_count; i++) {
        if (!cluster->faults[i].gone || cluster->faults[i].start_turn != turn)
            continue;
        make_routes(cluster);
        for (uint32_t k = 0; k < cluster->fault_count; k++)
            put_on_routes(cluster, k);
    }
    for (uint32_t d = 0; cluster->spec.quirk != QUIRK_SILENT_JOB && d < cluster->topo->device_count; d++) {
        if (cluster->state->links[d].queue_us > 0 && is_job_on(&cluster->spec, turn))
            cluster->state->congestion[loaded++] = (struct congestion){d, {0, 900, 400, 400}};
    }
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
                         .sample_count = cluster->plan->tasks.count,
                         .congestion = cluster->state->congestion,
                         .congestion_count = loaded};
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

/* Where only leaves answer, a link that leads up from one can be named only by that leaf. */
static bool is_link(const struct cluster *cluster, const struct suspect *suspect, uint32_t link)
{
    const struct cluster_spec *spec = &cluster->spec;
    char text[TOPO_ADDRESS_SIZE];
    cluster_link_address(cluster, link, text);
    if (suspect->to[0] == '\0' && spec->answering == ANSWER_LEAVES_ONLY) {
        address(50, head_of(spec, link ^ 1), text);
        return strcmp(suspect->from, text) == 0;
    }
    if (strcmp(suspect->to, text) != 0)
        return false;
    cluster_link_address(cluster, link ^ 1, text);
    bool from_leaf = strncmp(suspect->from, "10.50.", 6) == 0 && head_of(spec, link ^ 1) < spec->leaves;
    if (from_leaf)
        address(50, head_of(spec, link ^ 1), text);
    return spec->answering != ANSWER_LOOPBACK || strcmp(suspect->from, text) == 0;
}

bool cluster_names(const struct cluster *cluster, const struct incident *incident, const struct fault *fault)
{
    static const enum incident_layer layers[] = {LAYER_L1,     LAYER_FABRIC, LAYER_FABRIC, LAYER_SWITCH,
                                                 LAYER_SWITCH, LAYER_HOST,   LAYER_HOST,   LAYER_CLUSTER};
    uint32_t devices = cluster->topo->device_count;
    if (incident->layer != layers[fault->place] && !(incident->ambiguous && fault->place >= AT_LEAF))
        return false;
    char tor[TOPO_ADDRESS_SIZE];
    address(250, fault->index, tor);
    if (fault->place == AT_LEAF && strcmp(incident->place, tor) == 0)
        return true;
    for (const struct suspect *suspect = incident->suspects;
         suspect < incident->suspects + incident->suspect_count; suspect++) {
        if (suspect->device != TOPO_NONE && holds_link(cluster, fault, suspect->device))
            return true;
        for (uint32_t link = 0; suspect->device == TOPO_NONE && link < cluster->fabric_links; link++) {
            if (holds_link(cluster, fault, devices + link) && is_link(cluster, suspect, link))
                return true;
        }
    }
    return false;
}
