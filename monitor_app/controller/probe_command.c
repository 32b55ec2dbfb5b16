/* hcomm-monitor probe, also called probe_controller. */
#include "commands.h"
#include "config.h"
#include "mon_options.h"
#include "probe.h"

static const char usage[] =
    "Usage: hcomm-monitor probe [OPTION...]    (or: probe_controller)\n"
    "\n"
    "Probes the cluster that `topo` discovered, turn after turn, and writes a run directory in output/.\n"
    "Exits 255 if the topology is incomplete or does not match, or if the output cannot be written.\n";

int probe_command(int argc, char **argv)
{
    struct probe_options given = {.file = config_default_path()};
    const struct mon_option options[] = {
        {"file", 'f', MON_OPTION_TEXT, &given.file, "PATH", "the configuration", 0},
        {"print-pingpong-plan", 0, MON_OPTION_FLAG, &given.print_plan, NULL,
         "print the tasks and their bandwidth, and contact no agent", 0},
        {"l1-only", 0, MON_OPTION_FLAG, &given.l1_only, NULL, "probe only within each switch's domain", 0},
        {"no-metrics", 0, MON_OPTION_FLAG, &given.no_metrics, NULL, "do not read PFC and CNP counters", 0},
        {"plan", 0, MON_OPTION_TEXT, &given.plan, "sparse|rfc", "in place of probe.plan", 0},
        {"detector", 0, MON_OPTION_TEXT, &given.detector, "robust|rfc", "in place of probe.detector", 0},
        {"key-file", 0, MON_OPTION_TEXT, &given.key_file, "PATH", "in place of security.key_file", 0},
        {"allow-incomplete", 0, MON_OPTION_FLAG, &given.allow_incomplete, NULL,
         "run without missing devices, and adopt them when they return", 0},
        {"check", 0, MON_OPTION_FLAG, &given.check, NULL,
         "a few turns and a verdict: exits 1 for a bad link, 2 if it cannot say", 0},
        {"metrics-listen", 0, MON_OPTION_TEXT, &given.metrics_listen, "ADDR",
         "serve Prometheus metrics there", 0},
    };
    struct mon_command_line line = {.usage = usage, .options = options, .option_count = MON_COUNT(options)};
    int status = MON_EXIT_GOOD;
    return mon_parse_options(argc, argv, &line, &status) ? probe_run(&given) : status;
}
