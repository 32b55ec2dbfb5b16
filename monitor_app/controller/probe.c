#include "probe.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "measure.h"
#include "mon_file.h"
#include "settings_config.h"
#include "stored.h"
#include "topo_files.h"
#include "upkeep.h"
#include "watch.h"

struct probe {
    const struct probe_options *options;
    struct config *config;
    struct plan_options plan_options;
    struct analysis_settings settings;
    struct analysis *analysis;
    struct stored_files files;
    const char *topology_file;
    struct topology *topo;
    struct path_set *paths;
    FILE *out;
    struct watch *watch;
    struct cluster *cluster;
    struct upkeep *upkeep;
    struct rundir *run;
    struct measurer *measurer;
    char run_dir[PATH_MAX];
    bool run_is_empty; /* its directory is made, and holds no turn */
};

static bool read_settings(struct probe *probe, struct mon_error *err)
{
    const struct probe_options *options = probe->options;
    if (!config_load(options->file, &probe->config, err) ||
        !stored_plan_options(probe->config, options->plan, &probe->plan_options, err) ||
        !analysis_read_config(probe->config, &probe->settings, err))
        return false;
    config_use_key_file(probe->config, options->key_file);
    probe->plan_options.l1_only = options->l1_only;
    probe->files = stored_files_of(probe->config);
    if (options->detector != NULL && !detector_parse(options->detector, &probe->settings.detector))
        return mon_fail(err, "--detector: expected robust or rfc, found \"%s\"", options->detector);
    if (options->print_plan)
        return watch_check_config(probe->config, err);
    probe->out = options->follow != NULL ? fopen("/dev/null", "we") : stdout;
    if (probe->out == NULL)
        return mon_fail(err, "cannot open /dev/null: %s", strerror(errno));
    probe->watch = watch_create(
        probe->config, &(struct watch_options){options->metrics_listen, options->check, probe->out}, err);
    return probe->watch != NULL;
}

static int read_topology(struct probe *probe, struct mon_error *err)
{
    const struct stored_files *files = &probe->files;
    /* With a legacy configuration, upstream's discovery writes only the tree. */
    bool legacy = probe->config->schema == CONFIG_LEGACY && mon_is_absent(files->lldp);
    probe->topology_file = legacy ? files->tree : files->lldp;
    struct topology *stored = topo_read(probe->topology_file, files->allpath, err);
    if (stored == NULL) {
        mon_error_set(err, "%s; run `hcomm-monitor topo` in this directory first", err->text);
        return MON_EXIT_MISUSE;
    }
    probe->topo = cluster_configured_topology(probe->config);
    bool ok = topo_apply_stored(probe->topo, stored, err);
    if (ok && !probe->topo->complete && !probe->options->allow_incomplete)
        ok = mon_fail(
            err,
            "the topology is incomplete, with %u of %u devices; run `hcomm-monitor topo` again, or pass "
            "--allow-incomplete",
            stored->discovered_count, stored->device_count);
    topo_destroy(stored);
    if (!ok)
        mon_error_prefix(err, "%s", probe->topology_file);
    return ok ? MON_EXIT_GOOD : MON_EXIT_PROBE_STOP;
}

/* Stored paths only save tracing, so a damaged file costs no more than a warning. */
static void read_paths(struct probe *probe)
{
    struct mon_error err;
    bool sparse = probe->plan_options.kind == PLAN_SPARSE;
    probe->paths = path_set_create();
    bool ok = !sparse || stored_read_candidates(&probe->files, probe->topo, probe->paths, &err);
    if (ok && (!sparse || (probe->options->print_plan && path_set_count(probe->paths) == 0))) {
        ok = stored_read_discovered(&probe->files, probe->topo, probe->paths, &err);
        if (sparse && path_set_count(probe->paths) != 0)
            mon_log_warning(
                "there is no %s, so a run will trace its own candidates and may choose other tasks",
                probe->files.candidates);
    }
    if (!ok) {
        mon_log_warning("%s; going on without stored paths", err.text);
        path_set_destroy(probe->paths);
        probe->paths = path_set_create();
    }
}

static void print_config(FILE *out, const struct probe *probe)
{
    const struct config_pingpong *pingpong = &probe->config->pingpong;
    const struct topology *topo = probe->topo;
    fputs("[config] probe.scope={", out);
    for (const struct topo_host *host = topo->hosts; host < topo->hosts + topo->host_count; host++) {
        fprintf(out, "%s%s:[", host != topo->hosts ? ", " : "", host->address);
        for (uint32_t slot = 0; slot < host->device_count; slot++)
            fprintf(out, "%s%s", slot != 0 ? "," : "", topo->devices[host->first_device + slot].id);
        fputc(']', out);
    }
    fprintf(out, "}, times=%u, turns=%u, payload_len=%u, interval_ms=%u, topo_input=%s\n", pingpong->times,
            pingpong->turns, pingpong->payload_len, pingpong->interval_ms, probe->topology_file);
}

/* Prints it, unless `out` is NULL, and holds it to the budget. */
static bool present_plan(FILE *out, const struct probe *probe, const struct plan *plan, struct mon_error *err)
{
    struct plan_traffic traffic = upkeep_traffic(probe->config);
    struct plan_bandwidth bandwidth = plan_estimate(probe->topo, plan, &traffic);
    if (out != NULL) {
        print_config(out, probe);
        plan_print(out, probe->topo, plan, probe->options->print_plan);
        plan_print_bandwidth(out, &bandwidth, &traffic);
        plan_report_coverage(out, probe->topo, plan, probe->paths);
        if (probe->options->print_plan)
            fputs("[pingpong-plan] exit before set_pinglist and pingpong probe\n", out);
        fflush(out);
    }
    return plan_check_budget(&bandwidth, &traffic, err);
}

static int print_plan(const struct probe *probe, struct mon_error *err)
{
    struct plan *plan = plan_build(probe->topo, &probe->plan_options, probe->paths, NULL);
    bool ok = present_plan(stdout, probe, plan, err);
    plan_destroy(plan);
    return ok ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}

static bool check_limits(const struct cluster *cluster, struct mon_error *err)
{
    const struct config *config = cluster->config;
    const HcommNicDiagLimits *limits = &cluster->limits;
    if (cluster->ready_count == 0)
        return mon_fail(err, "no agent answers; start them with `hcomm-monitor deploy`");
    if (!cluster_has(cluster, HCOMM_NIC_DIAG_HAS_PROBE))
        return true;
    if (config->pingpong.payload_len > limits->maxPayloadBytes)
        return mon_fail(err, "%s: payload_len is %u, and the back end %s allows %u", config->path,
                        config->pingpong.payload_len, config->backend, limits->maxPayloadBytes);
    if (config->pingpong.interval_ms > limits->maxIntervalUs / 1000)
        return mon_fail(err, "%s: interval_ms is %u, and the back end %s allows %u", config->path,
                        config->pingpong.interval_ms, config->backend, limits->maxIntervalUs / 1000);
    return true;
}

static bool connect_and_plan(struct probe *probe, struct mon_error *err)
{
    const struct probe_options *options = probe->options;
    probe->cluster = cluster_create(probe->config, probe->topo, !options->no_metrics, err);
    if (probe->cluster == NULL)
        return false;
    cluster_catch_signals(probe->cluster);
    cluster_connect(probe->cluster);
    if (probe->cluster->interrupted)
        return true;
    if (!check_limits(probe->cluster, err))
        return false;
    probe->upkeep = upkeep_create(probe->cluster, &probe->plan_options, probe->paths);
    if (!present_plan(options->check || options->follow != NULL ? NULL : stdout, probe,
                      upkeep_plan(probe->upkeep), err))
        return false;
    if (!cluster_has(probe->cluster, HCOMM_NIC_DIAG_HAS_PROBE)) {
        printf("[backend] %s has no diag probes, so round trips go over reliable channels: loss is hidden by "
               "retries, and shows only as latency\n",
               probe->config->backend);
        fflush(stdout);
    }
    return true;
}

static json_t *settings_in_force(const struct probe *probe)
{
    const struct config *config = probe->config;
    const struct config_pingpong *pingpong = &config->pingpong;
    return json_pack("{s:f, s:b, s:s, s:s, s:b, s:b, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:s, s:s}",
                     "min_coverage", probe->settings.min_coverage, "scope_in_doubt", config->scope_in_doubt,
                     "backend", config->backend, "plan", plan_kind_name(probe->plan_options.kind),
                     "loss_hidden_by_retries", !cluster_has(probe->cluster, HCOMM_NIC_DIAG_HAS_PROBE),
                     "allow_incomplete", probe->options->allow_incomplete, "times",
                     (json_int_t)pingpong->times, "turns", (json_int_t)watch_turn_limit(probe->watch),
                     "payload_len", (json_int_t)pingpong->payload_len, "interval_ms",
                     (json_int_t)pingpong->interval_ms, "turn_interval_ms",
                     (json_int_t)pingpong->turn_interval_ms, "tc", (json_int_t)config->tc, "sl",
                     (json_int_t)config->sl, "timeout_ms", (json_int_t)config->timeout_ms,
                     "retrace_interval_s", (json_int_t)config->topology.retrace_interval_s, "allpath_output",
                     config->topology.allpath_output, "l2_path_output", config->topology.l2_path_output);
}

static bool open_run(struct probe *probe, struct mon_error *err)
{
    probe->settings.min_coverage = watch_min_coverage(probe->watch);
    probe->settings.l1_only = probe->options->l1_only;
    probe->settings.scope_in_doubt = probe->config->scope_in_doubt;
    probe->settings.loss_hidden_by_retries = !cluster_has(probe->cluster, HCOMM_NIC_DIAG_HAS_PROBE);
    json_t *settings = settings_in_force(probe);
    struct rundir_options options = {.analysis = probe->settings,
                                     .l1_only = probe->options->l1_only,
                                     .metrics = !probe->options->no_metrics,
                                     .settings = settings,
                                     .copy = {probe->files.tree, probe->files.allpath, probe->files.l2},
                                     .echo = watch_echo(probe->watch)};
    watch_make_room(probe->watch, STORED_OUTPUT);
    probe->run_is_empty = rundir_make_dated(STORED_OUTPUT, probe->run_dir, sizeof(probe->run_dir), err);
    if (probe->run_is_empty)
        probe->run = rundir_create(probe->run_dir, probe->topo, &options, err);
    json_decref(settings);
    if (probe->run == NULL)
        return false;
    probe->analysis = analysis_create(probe->topo, &probe->settings);
    upkeep_report_to(probe->upkeep, probe->analysis);
    mon_log_info("writing to %s", probe->run_dir);
    return watch_begin(probe->watch, probe->run_dir, probe->topo, err);
}

static void log_cost(uint64_t turn)
{
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    mon_log_debug("turn %llu is written; so far %.3f s of CPU and at most %ld KiB of memory",
                  (unsigned long long)turn,
                  (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                      (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6,
                  used.ru_maxrss);
}

/* With no agent to wait for, turns must not follow each other without a pause. */
static void pause_until_next(struct probe *probe, uint64_t start_ms)
{
    const struct config_pingpong *pingpong = &probe->config->pingpong;
    uint64_t least_ms = probe->cluster->ready_count == 0 ? 100 : 0;
    uint64_t next_ms =
        start_ms + (pingpong->turn_interval_ms > least_ms ? pingpong->turn_interval_ms : least_ms);
    while (!probe->cluster->interrupted && mon_monotonic_ms() < next_ms)
        cluster_step(probe->cluster, next_ms);
}

static bool run_turns(struct probe *probe, struct mon_error *err)
{
    const struct probe_options *options = probe->options;
    uint64_t limit = watch_turn_limit(probe->watch);
    for (struct turn input = {0};; input.turn++) {
        const struct plan *plan = upkeep_plan(probe->upkeep);
        uint64_t start_ms = mon_monotonic_ms();
        if (probe->measurer == NULL)
            probe->measurer = measurer_create(probe->cluster, plan, probe->run);
        input.time_s = mon_unix_seconds();
        input.sample_count = plan->tasks.count;
        input.samples = probe->cluster->interrupted ? NULL : measurer_run_turn(probe->measurer);
        if (!rundir_check_in_place(probe->run, err)) {
            probe->run_is_empty = false; /* whatever has its name now is not ours to discard */
            return false;
        }
        if (input.samples == NULL)
            return true;
        struct turn turn = rundir_complete_turn(probe->run, &input);
        const struct assessment *result = analysis_step(probe->analysis, &turn);
        if (!rundir_write(probe->run, &turn, result, err))
            return false;
        probe->run_is_empty = false;
        /* Again, since a rotation would hide a file that went meanwhile, and this turn may be the last. */
        if (!rundir_check_in_place(probe->run, err) || !watch_turn(probe->watch, probe->run, result, err))
            return false;
        log_cost(input.turn);
        if ((options->follow != NULL &&
             !options->follow(options->follow_arg, probe->run_dir, probe->topo, result)) ||
            input.turn + 1 == limit)
            return true;
        if (upkeep_after_turn(probe->upkeep, result)) {
            measurer_destroy(probe->measurer);
            probe->measurer = NULL;
        }
        pause_until_next(probe, start_ms);
    }
}

static int run(struct probe *probe, struct mon_error *err)
{
    if (!read_settings(probe, err))
        return MON_EXIT_MISUSE;
    int status = read_topology(probe, err);
    if (status != MON_EXIT_GOOD)
        return status;
    read_paths(probe);
    if (probe->options->print_plan)
        return print_plan(probe, err);
    if (!connect_and_plan(probe, err))
        return MON_EXIT_MISUSE;
    if (probe->cluster->interrupted)
        return MON_EXIT_GOOD;
    return open_run(probe, err) && run_turns(probe, err) ? MON_EXIT_GOOD : MON_EXIT_PROBE_STOP;
}

int probe_run(const struct probe_options *options)
{
    struct probe probe = {.options = options};
    struct mon_error err;
    struct mon_error close_err;
    rpc_prepare_process();
    int status = run(&probe, &err);
    cluster_destroy(probe.cluster);
    if (!rundir_close(probe.run, &close_err) && status == MON_EXIT_GOOD) {
        status = MON_EXIT_PROBE_STOP;
        err = close_err;
    }
    if (status != MON_EXIT_GOOD)
        mon_log_error("%s", err.text);
    int verdict = watch_finish(probe.watch);
    if (probe.run_is_empty && status != MON_EXIT_GOOD)
        rundir_discard(probe.run_dir);

    if (probe.out != NULL && probe.out != stdout)
        fclose(probe.out);
    measurer_destroy(probe.measurer);
    upkeep_destroy(probe.upkeep);
    analysis_destroy(probe.analysis);
    if (probe.paths != NULL)
        path_set_destroy(probe.paths);
    if (probe.topo != NULL)
        topo_destroy(probe.topo);
    stored_files_free(&probe.files);
    analysis_free_settings(&probe.settings);
    config_free(probe.config);
    return status != MON_EXIT_GOOD ? status : verdict;
}
