/* hcomm-monitor topo, also called probe_topo: discovery, in the four batches of RFC 0001. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "inventory.h"
#include "mon_file.h"
#include "mon_stage.h"
#include "report.h"
#include "stored.h"
#include "tool_draft.h"
#include "tool_options.h"
#include "topo_files.h"
#include "tracer.h"

#define EARLIER_SUFFIX ".earlier"

enum {
    MAX_TRACES = 1 << 22,
    RETURN_WAIT_MS = 5000,
    MAX_REPEATS = 8, /* in all, for agents that came back */
};

static const char usage[] =
    "Usage: hcomm-monitor topo [OPTION...]    (or: probe_topo)\n"
    "\n"
    "Asks the agents for each device's address, switch and paths, and writes the topology files in output/.\n"
    "Exits 2 if a device is missing or its agent is lost, and 1 if too many traces fail.\n";

struct discovery {
    const struct config *config;
    struct plan_options plan;
    struct stored_files files;
    struct topology *topo;
    struct cluster *cluster;
    struct path_set *traced; /* by every batch, so that no flow is traced twice */
    struct path_set *ring, *across, *adjacent, *candidates; /* NULL until they are traced */
    bool allow_incomplete;

    uint32_t agent_count; /* those that should answer */
    uint64_t departures;  /* the cluster's, as far as they have been dealt with */
    uint32_t repeats;
    uint32_t separate_rails;
    bool has_gaps; /* a lost agent has left questions unanswered */
};

/* A lost agent leaves its answers empty. Returns whether to ask again, because it is back. */
static bool should_repeat(struct discovery *discovery)
{
    struct cluster *cluster = discovery->cluster;
    uint64_t until_ms = mon_monotonic_ms() + RETURN_WAIT_MS;
    if (discovery->departures == cluster->departures)
        return false;
    while (cluster->ready_count < discovery->agent_count && mon_monotonic_ms() < until_ms)
        cluster_step(cluster, until_ms);
    bool back = cluster->ready_count >= discovery->agent_count && discovery->repeats++ < MAX_REPEATS;
    discovery->has_gaps |= !back;
    discovery->agent_count = cluster->ready_count;
    discovery->departures = cluster->departures;
    return back;
}

static bool check_gaps(const struct discovery *discovery, struct mon_error *err)
{
    return !discovery->has_gaps || discovery->allow_incomplete ||
           mon_fail(err, "an agent was lost during discovery, so no topology is written; see "
                         "`hcomm-monitor deploy status`, and run topo again or pass --allow-incomplete");
}

static void find_devices(struct discovery *discovery)
{
    struct cluster *cluster = discovery->cluster;
    struct topology *topo = discovery->topo;
    struct inventory *inventory = inventory_create(cluster);
    uint32_t open_count = 0;
    cluster_connect(cluster);
    discovery->agent_count = cluster->ready_count;
    for (uint32_t i = 0; i < topo->device_count; i++)
        open_count += cluster->devices[i].open;
    mon_log_info("%u of %u agents answer, with %u of %u devices", cluster->ready_count, topo->host_count,
                 open_count, topo->device_count);
    for (bool asking = open_count == topo->device_count || discovery->allow_incomplete; asking;
         asking = should_repeat(discovery))
        cluster_wait(cluster, inventory_ask(inventory, discovery->config->topology.lldp_wait_s * 1000));
    inventory_skip_neighbours(inventory);
    inventory_apply(inventory, false);
    inventory_destroy(inventory);
    topo_group(topo);
}

static void report_domains(const struct discovery *discovery)
{
    const struct topology *topo = discovery->topo;
    uint32_t unplaced = topo->discovered_count - topo->link_count;
    mon_log_info("LLDP and probe.domains: %u devices under %u switches", topo->link_count,
                 topo->domain_count - unplaced);
    if (unplaced != 0)
        mon_log_warning("%u devices have no known switch, and so no access link to watch; enable LLDP, "
                        "or list them in probe.domains",
                        unplaced);
    if (!cluster_has(discovery->cluster, HCOMM_NIC_DIAG_HAS_TRACE))
        mon_log_warning("the back end %s cannot trace, so the path files hold no paths",
                        discovery->config->backend);
}

/* Traces and frees `flows`, and returns their paths. */
static struct path_set *run_batch(struct discovery *discovery, const char *name, struct flow_list *flows)
{
    struct path_set *paths = path_set_create();
    struct tracer *tracer = tracer_create(discovery->cluster, discovery->traced, NULL, NULL);
    uint32_t empty = 0;
    do {
        tracer_add(tracer, flows->items, flows->count, 0);
        tracer_wait(tracer, 0);
    } while (should_repeat(discovery));
    tracer_destroy(tracer);
    for (uint32_t i = 0; i < flows->count; i++) {
        const char *hops[PATH_MAX_HOPS];
        const struct path *path = path_set_find(discovery->traced, flows->items[i], PATH_REQUEST);
        if (path != NULL)
            path_set_put(paths, path->flow, PATH_REQUEST, hops,
                         path_set_texts(discovery->traced, path, hops));
        empty += path != NULL && path->hop_count == 0;
    }
    if (path_set_count(paths) != 0)
        mon_log_info("%s: %u paths, %u empty", name, path_set_count(paths), empty);
    flow_list_free(flows);
    *flows = (struct flow_list){0};
    return paths;
}

static bool has_earlier_topology(const struct stored_files *files)
{
    return !mon_is_absent(files->lldp) || !mon_is_absent(files->tree);
}

static bool write_across(const struct discovery *discovery, const char *path, struct mon_error *err)
{
    const struct config_topology *settings = &discovery->config->topology;
    return topo_write_allpath(path, discovery->topo, discovery->across, (uint16_t)settings->sport_begin,
                              settings->sport_count, err);
}

static struct rails find_rails(const struct discovery *discovery)
{
    struct network net;
    network_build(&net, discovery->topo, discovery->traced, NULL, 0);
    struct rails rails = plan_find_rails(&net);
    network_free(&net);
    return rails;
}

static bool is_between(const struct rails *rails, const struct topology *topo, struct flow flow)
{
    return rails_are_apart(rails, topo->devices[flow.from].domain, topo->devices[flow.to].domain);
}

/* The batch before has tried the same pairs of domains, and a trace with no route is slow. */
static void drop_between_rails(const struct discovery *discovery, struct flow_list *flows)
{
    struct rails rails = find_rails(discovery);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < flows->count; i++) {
        if (!is_between(&rails, discovery->topo, flows->items[i]))
            flows->items[kept++] = flows->items[i];
    }
    flows->count = kept;
    rails_free(&rails);
}

/* The failed traces are left to be looked at, but not as a part of an earlier topology. */
static int check_batch(const struct discovery *discovery, struct mon_error *err)
{
    double most = discovery->config->topology.max_empty_path_rate;
    uint32_t count = path_set_count(discovery->traced);
    uint32_t empty = 0;
    if (!check_gaps(discovery, err))
        return MON_EXIT_MISUSE;
    struct rails rails = find_rails(discovery);
    for (uint32_t i = 0; i < path_set_count(discovery->traced); i++) {
        const struct path *path = path_set_at(discovery->traced, i);
        bool routed = !is_between(&rails, discovery->topo, path->flow);
        count -= !routed;
        empty += routed && path->hop_count == 0;
    }
    rails_free(&rails);
    if (empty <= most * count)
        return MON_EXIT_GOOD;
    char *path = mon_format("%s%s", discovery->files.allpath,
                            has_earlier_topology(&discovery->files) ? ".failed" : "");
    bool written = write_across(discovery, path, err);
    if (written)
        mon_error_set(
            err,
            "%u of %u traces came back empty, so no topology is written; see %s, try `hcomm-monitor "
            "inspect trace` on a host, or raise probe.topology.max_empty_path_rate from %g",
            empty, count, path, most);
    free(path);
    return written ? MON_EXIT_BAD : MON_EXIT_MISUSE;
}

static void trace_candidates(struct discovery *discovery)
{
    discovery->candidates = path_set_create();
    struct tracer *tracer = tracer_create(discovery->cluster, discovery->candidates, NULL, NULL);
    discovery->plan.max_tasks_per_device = discovery->cluster->limits.maxTargets;
    do {
        tracer_find_candidates(tracer, &discovery->plan, 0);
    } while (should_repeat(discovery));
    tracer_destroy(tracer);
    if (path_set_count(discovery->candidates) != 0)
        mon_log_info("candidates for the sparse plan: %u paths", path_set_count(discovery->candidates));
    struct network net;
    network_build(&net, discovery->topo,
                  path_set_count(discovery->candidates) != 0 ? discovery->candidates : discovery->traced,
                  NULL, 0);
    struct rails rails = plan_find_rails(&net);
    discovery->separate_rails = rails.count;
    rails_free(&rails);
    network_free(&net);
}

/* Counted before any is listed, since a setting can ask for more than memory holds. */
static bool check_trace_count(const struct discovery *discovery, struct mon_error *err)
{
    const struct config_topology *settings = &discovery->config->topology;
    const struct topology *topo = discovery->topo;
    uint64_t count = (uint64_t)topo->discovered_count * settings->tree_probe_sport_count;
    for (uint32_t d = 0; topo->domain_count > 1 && d < topo->domain_count; d++) {
        uint64_t own = topo->domains[d].device_count;
        uint64_t next = topo->domains[(d + 1) % topo->domain_count].device_count;
        uint64_t pairs =
            settings->topology_optimized ? (own < next ? own : next) : own * (topo->discovered_count - own);
        count += pairs * settings->sport_count + (settings->l2_path_aware ? own * next : 0);
    }
    return count <= MAX_TRACES ||
           mon_fail(
               err,
               "discovery would trace %llu paths, and the limit is %d; in probe.topology, lower sport_count "
               "and tree_probe_sport_count, or set topology_optimized to true and l2_path_aware to false",
               (unsigned long long)count, MAX_TRACES);
}

static int trace(struct discovery *discovery, struct mon_error *err)
{
    const struct config_topology *settings = &discovery->config->topology;
    const struct topology *topo = discovery->topo;
    uint16_t sport = (uint16_t)settings->sport_begin;
    struct flow_list flows = {0};

    topo_ring_flows(topo, sport, settings->tree_probe_sport_count, &flows);
    discovery->ring = run_batch(discovery, "ring", &flows);
    topo_allpath_flows(topo, settings->topology_optimized, sport, settings->sport_count, &flows);
    discovery->across = run_batch(discovery, "across domains", &flows);
    int status = check_batch(discovery, err);
    if (status == MON_EXIT_GOOD && settings->l2_path_aware) {
        topo_l2_flows(topo, &flows);
        drop_between_rails(discovery, &flows);
        discovery->adjacent = run_batch(discovery, "adjacent domains", &flows);
        status = check_batch(discovery, err);
    }
    if (status != MON_EXIT_GOOD)
        return status;
    trace_candidates(discovery);
    return check_gaps(discovery, err) ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}

/* The file that `probe` starts from comes last. Paths of an earlier discovery go if there are none now. */
static bool write_topology(const struct discovery *discovery, struct mon_error *err)
{
    const struct config_topology *settings = &discovery->config->topology;
    const char *names[] = {settings->l2_path_output, settings->allpath_output, STORED_CANDIDATES,
                           TOPO_TREE_FILE, TOPO_LLDP_FILE};
    const struct topology *topo = discovery->topo;
    struct mon_stage *stage = mon_stage_begin(discovery->files.folder, err);
    if (stage == NULL)
        return false;
    struct stored_files aside = stored_files_in(discovery->config, mon_stage_path(stage));
    bool ok = write_across(discovery, aside.allpath, err) &&
              (discovery->adjacent == NULL || topo_write_l2(aside.l2, topo, discovery->adjacent, err)) &&
              (path_set_count(discovery->candidates) == 0 ||
               stored_write_candidates(&aside, topo, discovery->candidates, err)) &&
              topo_write_tree(aside.tree, topo, discovery->ring, true, err) &&
              topo_write_lldp(aside.lldp, topo, true, err);
    stored_files_free(&aside);
    return mon_stage_end(stage, ok, names, MON_COUNT(names), err);
}

static bool copy_earlier(const char *from, const char *aside, struct mon_error *err)
{
    char *to = mon_format("%s" EARLIER_SUFFIX, aside);
    char *bytes = NULL;
    size_t size = 0;
    bool ok = mon_is_absent(from) || (mon_read_file(from, TOPO_MAX_FILE_BYTES, &bytes, &size, err) &&
                                      mon_write_file(to, bytes, size, 0644, err));
    free(bytes);
    free(to);
    return ok;
}

/* RFC 0001 has the two files say so, and list no domain, which stops `probe`. Those that did list some are
 * kept. */
static bool write_incomplete(const struct discovery *discovery, struct mon_error *err)
{
    static const char *const names[] = {TOPO_TREE_FILE, TOPO_LLDP_FILE, TOPO_TREE_FILE EARLIER_SUFFIX,
                                        TOPO_LLDP_FILE EARLIER_SUFFIX};
    const struct stored_files *files = &discovery->files;
    json_t *earlier = json_load_file(mon_is_absent(files->lldp) ? files->tree : files->lldp, 0, NULL);
    bool keeps = has_earlier_topology(files) &&
                 (earlier == NULL || json_object_size(json_object_get(earlier, "mesh_map")) != 0);
    json_decref(earlier);
    struct mon_stage *stage = mon_stage_begin(files->folder, err);
    if (stage == NULL)
        return false;
    struct stored_files aside = stored_files_in(discovery->config, mon_stage_path(stage));
    bool ok = (!keeps ||
               (copy_earlier(files->tree, aside.tree, err) && copy_earlier(files->lldp, aside.lldp, err))) &&
              topo_write_tree(aside.tree, discovery->topo, discovery->traced, false, err) &&
              topo_write_lldp(aside.lldp, discovery->topo, false, err);
    stored_files_free(&aside);
    ok = mon_stage_end(stage, ok, names, keeps ? MON_COUNT(names) : MON_COUNT(names) / 2, err);
    if (ok && keeps)
        mon_log_info("the earlier topology is kept in %s/*" EARLIER_SUFFIX, files->folder);
    return ok;
}

/* Before the slow part. */
static bool check_folder(const struct discovery *discovery, struct mon_error *err)
{
    const struct stored_files *files = &discovery->files;
    const char *outputs[] = {files->tree, files->lldp, files->allpath, files->l2, files->candidates};
    char *key_file = mon_expand_home(discovery->config->key_file);
    char *samples = mon_format("%s/samples.tsv", files->folder);
    bool ok = mon_is_absent(samples) ||
              mon_fail(err, "%s holds a run, whose paths would be lost; choose another output_subdir",
                       files->folder);
    for (size_t i = 0; ok && i < MON_COUNT(outputs); i++) {
        if (tool_is_same_file(outputs[i], discovery->config->path) || tool_is_same_file(outputs[i], key_file))
            ok = mon_fail(err, "%s is the configuration or the key, and topo would write over it; move it",
                          outputs[i]);
    }
    free(samples);
    free(key_file);
    return ok && mon_make_directories(files->folder, 0755, err);
}

static int discover(struct discovery *discovery, struct mon_error *err)
{
    const struct stored_files *files = &discovery->files;
    const struct topology *topo = discovery->topo;
    if (!check_folder(discovery, err))
        return MON_EXIT_MISUSE;
    find_devices(discovery);
    if (!topo->complete && (!discovery->allow_incomplete || topo->discovered_count == 0)) {
        /* With no agent, nothing was learnt that could outdate an earlier topology. */
        bool unanswered = discovery->cluster->ready_count == 0;
        if ((unanswered && has_earlier_topology(files)) || write_incomplete(discovery, err))
            mon_error_set(err, "the topology is incomplete: %u of %u devices were found; %s",
                          topo->discovered_count, topo->device_count,
                          unanswered
                              ? "start the agents with `hcomm-monitor deploy`"
                              : "mend the others, take them out of the scope, or pass --allow-incomplete");
        return MON_EXIT_MISUSE;
    }
    report_domains(discovery);
    if (!check_trace_count(discovery, err))
        return MON_EXIT_MISUSE;
    int status = trace(discovery, err);
    if (status == MON_EXIT_GOOD && !write_topology(discovery, err))
        status = MON_EXIT_MISUSE;
    if (status == MON_EXIT_GOOD && discovery->separate_rails > 0)
        printf("the %u rails are not joined: no trace passed between them\n", discovery->separate_rails);
    if (status == MON_EXIT_GOOD)
        printf("%s: %u of %u devices in %u domains, written to %s/\n",
               topo->complete ? "complete" : "incomplete", topo->discovered_count, topo->device_count,
               topo->domain_count, files->folder);
    return status;
}

static bool plot(const struct discovery *discovery, struct mon_error *err)
{
    const struct config_topology *names = &discovery->config->topology;
    return report_plot_topology(discovery->files.folder, names->allpath_output, names->l2_path_output, err);
}

int topo_command(int argc, char **argv)
{
    struct discovery discovery = {0};
    const char *file = config_default_path();
    const char *plan = NULL;
    const char *key_file = NULL;
    const char *plot_variable = getenv("PLOT_TOPO");
    bool plots = plot_variable != NULL && strcmp(plot_variable, "1") == 0;
    const struct tool_option options[] = {
        {"-f, --file PATH", "the configuration", .text = &file},
        {"--allow-incomplete", "go on with the devices that answer", .flag = &discovery.allow_incomplete},
        {"--plan sparse|rfc", "the plan to trace for; probe.plan by default", .text = &plan},
        {"--key-file PATH", "in place of security.key_file", .text = &key_file},
        {"--plot", "also draw topo_plot/topo.png", .flag = &plots},
    };
    struct tool_command_line line = {.usage = usage, TOOL_OPTIONS(options)};
    int status = MON_EXIT_GOOD;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    rpc_prepare_process();

    struct mon_error err;
    struct config *config = NULL;
    status = MON_EXIT_MISUSE;
    if (config_load(file, &config, &err) && stored_plan_options(config, plan, &discovery.plan, &err)) {
        config_use_key_file(config, key_file);
        discovery.config = config;
        discovery.files = stored_files_of(config);
        discovery.topo = cluster_configured_topology(config);
        discovery.traced = path_set_create();
        discovery.cluster = cluster_create(config, discovery.topo, false, &err);
        if (discovery.cluster != NULL)
            status = discover(&discovery, &err);
        cluster_destroy(discovery.cluster);
        struct path_set *sets[] = {discovery.traced, discovery.ring, discovery.across, discovery.adjacent,
                                   discovery.candidates};
        for (size_t i = 0; i < MON_COUNT(sets); i++) {
            if (sets[i] != NULL)
                path_set_destroy(sets[i]);
        }
        topo_destroy(discovery.topo);
        if (status == MON_EXIT_GOOD && plots && !plot(&discovery, &err))
            status = MON_EXIT_MISUSE;
        stored_files_free(&discovery.files);
    }
    if (status != MON_EXIT_GOOD)
        mon_log_error("%s", err.text);
    config_free(config);
    return status;
}
