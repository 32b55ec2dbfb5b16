#include "cluster.h"

#include "lookup.h"
#include "test.h"

enum {
    PROBES = 50,
    TEXT_SIZE = 32,
};

static uint32_t spine_of(struct flow flow, enum path_direction direction)
{
    return (uint32_t)(kit_scatter(flow_key(flow) * 2 + direction) % CLUSTER_SPINES);
}

/* The ends of the cable from a leaf to a spine are 10.(200 + spine).x.y and 10.(220 + spine).x.y. */
static size_t trace(const struct topology *topo, struct flow flow, enum path_direction direction,
                    char texts[][TEXT_SIZE], const char **hops)
{
    const struct topo_device *from = &topo->devices[direction == PATH_REQUEST ? flow.from : flow.to];
    const struct topo_device *to = &topo->devices[direction == PATH_REQUEST ? flow.to : flow.from];
    uint32_t spine = spine_of(flow, direction);
    size_t count = 0;
    hops[count++] = from->tor;
    if (from->domain != to->domain) {
        snprintf(texts[0], TEXT_SIZE, "10.%u.%u.%u", 200 + spine, from->domain / 256, from->domain % 256);
        snprintf(texts[1], TEXT_SIZE, "10.%u.%u.%u", 220 + spine, to->domain / 256, to->domain % 256);
        hops[count++] = texts[0];
        hops[count++] = texts[1];
    }
    hops[count++] = to->ip;
    return count;
}

static void trace_all(struct cluster *cluster, const struct flow_list *flows, bool record)
{
    char texts[2][TEXT_SIZE];
    const char *hops[PATH_MAX_HOPS];
    for (uint32_t i = 0; i < flows->count; i++) {
        for (enum path_direction direction = PATH_REQUEST; direction <= PATH_REPLY; direction++) {
            size_t count = trace(cluster->topo, flows->items[i], direction, texts, hops);
            if (record)
                analysis_set_path(cluster->analysis, flows->items[i], direction, hops, count);
            else
                path_set_put(cluster->paths, flows->items[i], direction, hops, count);
        }
    }
}

static struct topology *make_topology(uint32_t leaves, uint32_t leaf_devices)
{
    struct topology *topo = topo_create();
    struct mon_error err;
    for (uint32_t i = 0; i < leaves * leaf_devices; i++) {
        char text[4][TEXT_SIZE];
        uint32_t leaf = i / leaf_devices;
        snprintf(text[0], TEXT_SIZE, "node-%04u", i / CLUSTER_HOST_DEVICES);
        if (i % CLUSTER_HOST_DEVICES == 0)
            topo_add_host(topo, text[0]);
        snprintf(text[0], TEXT_SIZE, "%u", i % CLUSTER_HOST_DEVICES);
        topo_add_device(topo, text[0]);
        snprintf(text[0], TEXT_SIZE, "10.%u.%u.%u", 1 + leaf / 256, leaf % 256, 1 + i % leaf_devices);
        assert_true(topo_set_address(topo, i, text[0], &err));
        snprintf(text[1], TEXT_SIZE, "10.250.%u.%u", leaf / 200, 1 + leaf % 200);
        snprintf(text[2], TEXT_SIZE, "leaf-%u", leaf);
        snprintf(text[3], TEXT_SIZE, "Eth1/%u", 1 + i % leaf_devices);
        topo_set_neighbour(topo, i, text[1], leaf == 0 ? CLUSTER_ODD_NAME : text[2], text[3]);
    }
    topo_group(topo);
    return topo;
}

void cluster_open(struct cluster *cluster, const char *run_dir, uint32_t leaves, uint32_t leaf_devices)
{
    *cluster = (struct cluster){.topo = make_topology(leaves, leaf_devices),
                                .paths = path_set_create(),
                                .lossy_device = TOPO_NONE,
                                .slow_device = TOPO_NONE,
                                .lossy_uplink = TOPO_NONE,
                                .silent_host = TOPO_NONE};
    struct plan_options plan_options = {.kind = PLAN_SPARSE};
    for (uint32_t round = 0, count = 1; count != 0; round++) {
        struct flow_list flows = {0};
        plan_candidates(cluster->topo, &plan_options, cluster->paths, round, &flows);
        trace_all(cluster, &flows, false);
        count = flows.count;
        flow_list_free(&flows);
    }
    cluster->plan = plan_build(cluster->topo, &plan_options, cluster->paths, NULL);
    struct mon_error err;
    struct rundir_options options = {.analysis = analysis_default_settings(), .metrics = true};
    cluster->run = rundir_create(run_dir, cluster->topo, &options, &err);
    assert_non_null(cluster->run);
    cluster->settings = options.analysis;
    cluster_start_analysis(cluster);
}

void cluster_start_analysis(struct cluster *cluster)
{
    analysis_destroy(cluster->analysis);
    cluster->analysis = analysis_create(cluster->topo, &cluster->settings);
    trace_all(cluster, &cluster->plan->tasks, true);
}

static struct summary measure(struct cluster *cluster, struct flow flow)
{
    const struct topo_device *from = &cluster->topo->devices[flow.from];
    const struct topo_device *to = &cluster->topo->devices[flow.to];
    if (from->host == cluster->silent_host || to->host == cluster->silent_host)
        return reduce_unmeasured();
    bool crosses = from->domain != to->domain;
    bool lossy = flow.from == cluster->lossy_device || flow.to == cluster->lossy_device ||
                 (crosses && from->domain == cluster->lossy_uplink && spine_of(flow, PATH_REQUEST) == 0) ||
                 (crosses && to->domain == cluster->lossy_uplink && spine_of(flow, PATH_REPLY) == 0);
    bool slow = flow.from == cluster->slow_device || flow.to == cluster->slow_device;
    double base_us =
        (crosses ? 16 : 10) + (slow ? 30 : 0) + (double)(test_random(&cluster->seed) % 400) / 1000;
    uint32_t received = lossy ? PROBES - 8 - (uint32_t)(test_random(&cluster->seed) % 5) : PROBES;
    return (struct summary){PROBES, received, base_us, base_us + 1, base_us + 2, base_us + 0.2};
}

const struct assessment *cluster_turn(struct cluster *cluster)
{
    const struct flow_list *tasks = &cluster->plan->tasks;
    struct sample *samples = mon_calloc(tasks->count, sizeof(*samples));
    for (uint32_t i = 0; i < tasks->count; i++)
        samples[i] = (struct sample){tasks->items[i], measure(cluster, tasks->items[i]), NULL};
    struct turn input = {.turn = cluster->turn,
                         .time_s = 1767322800.0 + (double)cluster->turn,
                         .samples = samples,
                         .sample_count = tasks->count};
    if (cluster->slow_device != TOPO_NONE) {
        cluster->pfc_packets += 700;
        rundir_add_counters(
            cluster->run,
            &(struct counter_reading){cluster->slow_device, true, input.time_s, {0, cluster->pfc_packets}});
    }
    struct mon_error err;
    const struct assessment *result = record_turn(cluster->run, cluster->analysis, &input, &err);
    assert_non_null(result);
    free(samples);
    cluster->turn++;
    return result;
}

void cluster_close(struct cluster *cluster)
{
    struct mon_error err;
    assert_true(rundir_close(cluster->run, &err));
    analysis_destroy(cluster->analysis);
    plan_destroy(cluster->plan);
    path_set_destroy(cluster->paths);
    topo_destroy(cluster->topo);
}
