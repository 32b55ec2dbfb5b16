/* hcomm-sim: runs a fabric file's traffic through its stages in virtual time, and says what happened. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "kit_base.h"
#include "mock_config.h"
#include "sim_virtual.h"
#include "tool_options.h"

enum {
    EXIT_MISUSE = 2,
    MAX_LIMIT_S = 3600,
};

static const char usage[] =
    "Usage: hcomm-sim FABRIC.json [--no-stages] [--limit SECONDS] [--json]\n"
    "\n"
    "Runs the transfers in the file's network.traffic between simulated NICs, through its network.stages,\n"
    "in virtual time. The same file always gives the same figures.\n";

struct name {
    char text[FABRIC_NAME_SIZE];
};

static struct name device_name(const struct fabric *fabric, uint32_t device)
{
    const uint32_t ports = fabric_devices_per_host(fabric);
    struct name name;
    snprintf(name.text, sizeof name.text, "host%u/%u", device / ports, device % ports);
    return name;
}

static struct name link_start(const struct fabric *fabric, uint32_t link)
{
    const uint32_t from = fabric_link(fabric, link).from_switch;
    struct name name;

    if (from == FABRIC_NONE)
        return device_name(fabric, link / 2);
    fabric_switch_name(fabric, from, name.text);
    return name;
}

static double gbps(const struct sim_transfer *transfer)
{
    return transfer->end_ns > transfer->start_ns
               ? 8 * (double)transfer->delivered_bytes / (double)(transfer->end_ns - transfer->start_ns)
               : 0;
}

static const char *state(const struct sim_transfer *transfer)
{
    return transfer->corrupt                             ? "corrupt"
           : transfer->delivered_bytes < transfer->bytes ? "unfinished"
                                                         : "done";
}

static void print_text(const struct fabric *fabric, const struct sim_outcome *outcome)
{
    uint64_t overflows = 0;
    uint64_t losses = 0;

    printf("%-24s %10s %10s %8s %8s %9s\n", "transfer", "KiB", "end us", "Gb/s", "resent", "reordered");
    for (uint32_t i = 0; i < outcome->transfer_count; i++) {
        const struct sim_transfer *transfer = &outcome->transfers[i];
        printf("%-10s -> %-10s %10" PRIu64 " %10.1f %8.2f %8" PRIu64 " %9" PRIu64 "  %s\n",
               device_name(fabric, transfer->from).text, device_name(fabric, transfer->to).text,
               transfer->delivered_bytes / 1024, (double)transfer->end_ns / 1e3, gbps(transfer),
               transfer->retransmits, transfer->reordered, state(transfer));
    }
    printf("\n%-24s %12s %14s %9s %8s\n", "link", "data packets", "most queued KiB", "overflows", "lost");
    for (uint32_t link = 0; link < fabric_link_count(fabric); link++) {
        const struct sim_link_totals *totals = &outcome->links[link];
        overflows += totals->overflows;
        losses += totals->losses;
        if (totals->data_packets + totals->overflows + totals->losses > 0)
            printf("%-10s -> %-10s %12" PRIu64 " %15" PRIu64 " %9" PRIu64 " %8" PRIu64 "\n",
                   link_start(fabric, link).text, link_start(fabric, link ^ 1).text, totals->data_packets,
                   totals->deepest_bytes / 1024, totals->overflows, totals->losses);
    }
    printf("\n%s %.1f us of virtual time; packets dropped: %" PRIu64 " by full queues, %" PRIu64
           " by faults, %" PRIu64 " by stages\n",
           outcome->complete ? "Done in" : "Incomplete after", (double)outcome->end_ns / 1e3, overflows,
           losses, outcome->refused);
}

static bool print_json(const struct fabric *fabric, const struct sim_outcome *outcome)
{
    json_t *transfers = json_array();
    json_t *links = json_array();
    int failed = 0;

    for (uint32_t i = 0; i < outcome->transfer_count; i++) {
        const struct sim_transfer *transfer = &outcome->transfers[i];
        failed |= json_array_append_new(
            transfers,
            json_pack("{ss ss ss sI sf sf sI sI}", "from", device_name(fabric, transfer->from).text, "to",
                      device_name(fabric, transfer->to).text, "state", state(transfer), "bytes",
                      (json_int_t)transfer->delivered_bytes, "end_us", (double)transfer->end_ns / 1e3, "gbps",
                      gbps(transfer), "retransmits", (json_int_t)transfer->retransmits, "reordered",
                      (json_int_t)transfer->reordered));
    }
    for (uint32_t link = 0; link < fabric_link_count(fabric); link++) {
        const struct sim_link_totals *totals = &outcome->links[link];
        if (totals->data_packets + totals->other_packets + totals->overflows > 0)
            failed |= json_array_append_new(
                links,
                json_pack("{ss ss sI sI sI sI sI}", "from", link_start(fabric, link).text, "to",
                          link_start(fabric, link ^ 1).text, "data_packets", (json_int_t)totals->data_packets,
                          "other_packets", (json_int_t)totals->other_packets, "most_queued_bytes",
                          (json_int_t)totals->deepest_bytes, "overflows", (json_int_t)totals->overflows,
                          "lost", (json_int_t)totals->losses));
    }
    json_t *root = json_pack("{si sb sf sI so so}", "version", 1, "complete", outcome->complete, "end_us",
                             (double)outcome->end_ns / 1e3, "dropped_by_stages", (json_int_t)outcome->refused,
                             "transfers", transfers, "links", links);
    failed = failed || json_dumpf(root, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(13)) != 0;
    json_decref(root);
    return !failed && putchar('\n') != EOF;
}

static int simulate(const char *file, bool bypass, uint64_t limit_ns, bool json)
{
    struct fabric_error error;
    struct fabric *fabric = fabric_open(file, &error);
    struct sim_settings settings = {0};
    struct sim_outcome outcome = {0};
    bool ran = fabric != NULL && sim_settings_read(&settings, fabric, &error);

    if (bypass)
        sim_settings_free(&settings);
    ran = ran && sim_virtual_run(fabric, &settings, limit_ns, &outcome, &error);
    if (ran && !json)
        print_text(fabric, &outcome);
    if (ran && ((json && !print_json(fabric, &outcome)) || fflush(stdout) != 0 || ferror(stdout))) {
        snprintf(error.text, sizeof error.text, "cannot write the results: %s", kit_strerror(errno));
        ran = false;
    }
    if (!ran)
        tool_complain("%s", error.text);
    sim_outcome_free(&outcome);
    sim_settings_free(&settings);
    fabric_free(fabric);
    return !ran ? EXIT_MISUSE : outcome.complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool take_limit(void *context, const char *text)
{
    double *limit_s = context;
    char *end = NULL;

    *limit_s = strtod(text, &end);
    return (*end == '\0' && *limit_s > 0 && *limit_s <= MAX_LIMIT_S) ||
           tool_complain("--limit takes seconds, above 0 and up to %d", MAX_LIMIT_S);
}

int main(int argc, char **argv)
{
    double limit_s = 10;
    bool bypass = false;
    bool json = false;
    const struct tool_option options[] = {
        {"--no-stages", "bypass the pipeline, for comparison", .flag = &bypass},
        {"--limit SECONDS", "virtual time after which to give up (default 10)", .take = take_limit},
        {"--json", "print one JSON object", .flag = &json},
    };
    struct tool_command_line line = {
        usage, "Exit status: 0 every byte arrived intact, 1 some did not, 2 misuse or a refused file.",
        TOOL_OPTIONS(options), .context = &limit_s, .max_operands = 1};
    int status = EXIT_SUCCESS;

    kit_log_set_source("hcomm-sim");
    tool_exit_without_memory("hcomm-sim", EXIT_MISUSE);
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    if (line.operand_count == 0 || line.operands[0][0] == '\0') {
        tool_complain("expected one fabric file; see --help");
        return EXIT_MISUSE;
    }
    return simulate(line.operands[0], bypass, (uint64_t)(limit_s * (double)KIT_NS_PER_S), json);
}
