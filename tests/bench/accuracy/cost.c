/* What a turn costs from the samples on: solving and detecting, then with the output too. */
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "cluster.h"

#include "recording.h"
#include "scratch.h"
#include "tool_options.h"

static int compare_costs(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median_of(double *costs, size_t count)
{
    qsort(costs, count, sizeof(*costs), compare_costs);
    return costs[(count - 1) / 2];
}

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

/* Noisy, with a fault on one link in 256. They come and go, so that incidents do. With @spine, a failing
 * spine and two bad links instead, as in the benchmark of the whole controller. */
static struct cluster *make_cluster(uint32_t leaves, bool spine)
{
    struct cluster_spec spec = {1,
                                leaves,
                                4,
                                8,
                                16,
                                32,
                                .noise = NOISE_LOGNORMAL,
                                .load = LOAD_WAVE,
                                .noise_ratio = 0.1,
                                .link_spread = 0.1,
                                .link_wander = 0.02,
                                .burst_chance = 1e-3,
                                .stray_loss = 1e-5};
    struct cluster *cluster = cluster_create(&spec);
    if (spine)
        cluster_add_fault(cluster, (struct fault){.place = AT_SPINE, .index = 2, .loss = 0.1});
    for (uint32_t i = 0; i < (spine ? 2 : leaves / 4) && i < CLUSTER_MAX_FAULTS; i++)
        cluster_add_fault(cluster, (struct fault){.place = i % 2 ? AT_FABRIC : AT_ACCESS,
                                                  .index = i * 125 + 1,
                                                  .start_turn = spine ? 0 : 10 + i % 20,
                                                  .loss = i % 4 < 2 ? 0.05 : 0,
                                                  .delay_ratio = i % 4 < 2 ? 0 : 1,
                                                  .on_turns = 100,
                                                  .off_turns = 400});
    return cluster;
}

static void measure_reroute(struct cluster *cluster, struct analysis *analysis, uint32_t first_turn)
{
    double costs[3];
    for (uint32_t i = 0; i < MON_COUNT(costs); i++) {
        const char *const hops[] = {i % 2 ? "192.0.2.1" : "192.0.2.2"};
        struct turn input = cluster_turn(cluster, first_turn + i);
        double start = cpu_ms();
        analysis_set_path(analysis, cluster->plan->tasks.items[cluster->plan->l1_count], PATH_REPLY, hops, 1);
        analysis_step(analysis, &input);
        costs[i] = cpu_ms() - start;
    }
    printf("%6u devices, in a turn after a path changed: median %.1f ms\n", cluster->topo->device_count,
           median_of(costs, MON_COUNT(costs)));
}

static void measure_analysis(struct cluster *cluster, enum detector_kind detector, uint32_t turns)
{
    struct analysis_settings settings = analysis_default_settings();
    settings.detector = detector;
    struct analysis *analysis = cluster_analysis(cluster, &settings);
    double *costs = mon_calloc(turns, sizeof(*costs));
    double early_mib = 0;
    for (uint32_t turn = 0; turn < turns; turn++) {
        struct turn input = cluster_turn(cluster, turn);
        double start = cpu_ms();
        analysis_step(analysis, &input);
        costs[turn] = cpu_ms() - start;
        early_mib = turn <= turns / 10 ? peak_mib() : early_mib;
    }
    double first = costs[0];
    double median = median_of(costs + 1, turns - 1);
    printf("%6u devices, %6u tasks, %-6s solve and detect: median %.1f ms, worst %.1f, first %.1f; "
           "%.1f MiB after %u turns, %.1f after %u\n",
           cluster->topo->device_count, cluster->plan->tasks.count, detector_name(detector), median,
           costs[turns - 1], first, early_mib, turns / 10, peak_mib(), turns);
    free(costs);
    if (detector == DETECTOR_ROBUST && cluster->topo->domain_count > 1)
        measure_reroute(cluster, analysis, turns);
    analysis_destroy(analysis);
}

static bool measure_output(struct cluster *cluster)
{
    enum {
        TURNS = 9
    };
    char *dir = scratch_make();
    struct rundir_options options = {.analysis = analysis_default_settings(), .metrics = true};
    struct mon_error err = {""};
    struct rundir *run = rundir_create(dir, cluster->topo, &options, &err);
    struct analysis *analysis = cluster_analysis(cluster, &options.analysis);
    double costs[TURNS];
    bool ok = run != NULL;
    for (uint32_t turn = 0; ok && turn < TURNS; turn++) {
        struct turn input = cluster_turn(cluster, turn);
        double start = cpu_ms();
        for (uint32_t device = 0; device < cluster->topo->device_count; device++)
            rundir_add_counters(run,
                                &(struct counter_reading){device, true, input.time_s, {turn, turn, 0, 0}});
        ok = record_turn(run, analysis, &input, &err) != NULL;
        costs[turn] = cpu_ms() - start;
    }
    analysis_destroy(analysis);
    if (ok)
        printf("%6u devices, with every file written: median %.1f ms; %.1f MiB\n",
               cluster->topo->device_count, median_of(costs, TURNS), peak_mib());
    else
        mon_log_error("%s", err.text);
    rundir_close(run, &err);
    scratch_remove(dir);
    return ok;
}

int main(int argc, char **argv)
{
    uint32_t devices = 16384;
    uint32_t turns = 60;
    bool spine = false;
    bool brief = false;
    const struct tool_option table[] = {
        {"--devices N", "rounded up to leaves of 32 (16384)", .u32 = &devices, .max = 131072},
        {"--turns N", "of solving and detecting (60)", .u32 = &turns, .max = 1000000},
        {"--spine", "a failing spine and two bad links, not a fault on one link in 256", .flag = &spine},
        {"--brief", "only the default detector, and no files", .flag = &brief},
    };
    struct tool_command_line line = {.usage = "bench_analysis_cost [OPTION...]\n\nCPU time for a turn. The "
                                              "memory includes the synthetic cluster's.",
                                     TOOL_OPTIONS(table)};
    int status;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    setvbuf(stdout, NULL, _IOLBF, 0);
    double start = cpu_ms();
    struct cluster *cluster = make_cluster(devices > 32 ? (devices + 31) / 32 : 1, spine);
    printf("%6u devices, traced and planned: %.0f ms\n", cluster->topo->device_count, cpu_ms() - start);
    if (!brief)
        measure_analysis(cluster, DETECTOR_RFC, 20);
    measure_analysis(cluster, DETECTOR_ROBUST, turns > 2 ? turns : 2);
    bool ok = brief || measure_output(cluster);
    cluster_destroy(cluster);
    return ok ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}
