/* hcomm-monitor probe, also called probe_controller. */
#include "commands.h"
#include "config.h"
#include "probe.h"
#include "tool_options.h"

static const char usage[] =
    "Usage: hcomm-monitor probe [OPTION...]    (or: probe_controller)\n"
    "\n"
    "Probes the cluster that `topo` discovered, turn after turn, and writes a run directory in output/.\n"
    "Exits 255 if the topology is incomplete or does not match, or if the output cannot be written.\n";

int probe_command(int argc, char **argv)
{
    struct probe_options given = {.file = config_default_path()};
    const struct tool_option options[] = {
        {"-f, --file PATH", "the configuration", .text = &given.file},
        {"--print-pingpong-plan", "print the tasks and their bandwidth, and contact no agent",
         .flag = &given.print_plan},
        {"--l1-only", "probe only within each switch's domain", .flag = &given.l1_only},
        {"--no-metrics", "do not read PFC and CNP counters", .flag = &given.no_metrics},
        {"--plan sparse|rfc", "in place of probe.plan", .text = &given.plan},
        {"--detector robust|rfc", "in place of probe.detector", .text = &given.detector},
        {"--key-file PATH", "in place of security.key_file", .text = &given.key_file},
        {"--allow-incomplete", "run without missing devices, and adopt them when they return",
         .flag = &given.allow_incomplete},
        {"--check", "a few turns and a verdict: exits 1 for a bad link, 2 if it cannot say",
         .flag = &given.check},
        {"--metrics-listen ADDR", "serve Prometheus metrics there", .text = &given.metrics_listen},
    };
    struct tool_command_line line = {.usage = usage, TOOL_OPTIONS(options)};
    int status = MON_EXIT_GOOD;
    return tool_parse_options(argc, argv, &line, &status) ? probe_run(&given) : status;
}
