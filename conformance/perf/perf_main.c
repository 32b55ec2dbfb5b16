/* hcomm-perf's command line and its report. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "kit_base.h"
#include "perf.h"
#include "tool_options.h"

#define UNSET UINT64_MAX

enum {
    DEFAULT_CONTROL_PORT = 60011,
    MAX_DURATION_MS = 3600000,
};

static const char usage[] =
    "Usage: hcomm-perf --protocol N --test TEST --size BYTES [OPTION...]\n"
    "       hcomm-perf --serve [--addr ADDRESS] [--port N] [--cpus A,B]\n"
    "Measures a transport between two processes, after a warm-up, and checks the data.\n";

static const char *const test_names[PERF_TEST_COUNT + 1] = {"write_lat", "write_bw", "read_bw", "reduce_bw"};
static const char *const memory_names[] = {"heap", "shared", NULL};

struct arguments {
    struct perf_settings settings;
    const char *protocol_name;
    CommAddr address;
    uint64_t cpus[2];
    uint32_t port;
    const char *peer;
    bool serve, json, touch;
};

static bool take_cpus(void *context, const char *text)
{
    static const struct tool_option cpu = {"--cpus", .max = CPU_SETSIZE - 1};
    struct arguments *given = context;
    const char *comma = strchr(text, ',');
    char first[24];

    if (comma == NULL)
        return tool_complain("--cpus is '%s': give two numbers, such as 0,1", text);
    snprintf(first, sizeof first, "%.*s", (int)(comma - text), text);
    return tool_option_number(&cpu, first, &given->cpus[0]) &&
           tool_option_number(&cpu, comma + 1, &given->cpus[1]);
}

static bool take_address(void *given, const char *text)
{
    return kit_address_parse(text, &((struct arguments *)given)->address) ||
           tool_complain("--addr is '%s': give an IP address, eid:HEX or id:N", text);
}

static struct arguments parse(int argc, char **argv)
{
    struct arguments given = {.settings = {.test = UNSET, .channels = 1, .regions = 1, .duration_ms = 1000},
                              .address = {.type = COMM_ADDR_TYPE_RESERVED},
                              .cpus = {UNSET, UNSET},
                              .port = DEFAULT_CONTROL_PORT};
    struct perf_settings *settings = &given.settings;
    const struct tool_option options[] = {
        {"--protocol N", "a number, or a plugin's name; hcomm-info lists them", .text = &given.protocol_name},
        {"--test TEST", "write_lat, write_bw, read_bw or reduce_bw (FP32 SUM)", .u64 = &settings->test,
         .choices = test_names},
        {"--size BYTES", "of each transfer; K, M and G are powers of 1024", .u64 = &settings->bytes, .min = 1,
         .max = PERF_MAX_BYTES, .in_bytes = true},
        {"--memory KIND", "heap (the default), or shared for HcommNicMemAlloc", .u64 = &settings->shared,
         .choices = memory_names},
        {"--cpus A,B", "pin the initiator to A and the target to B", .take = take_cpus},
        {"--json", "print one object", .flag = &given.json},
        {"--duration-ms N", "how long to measure (1000)", .u64 = &settings->duration_ms, .min = 1,
         .max = MAX_DURATION_MS},
        {"--channels N", "use N channels in turn (1)", .u64 = &settings->channels, .min = 1,
         .max = PERF_MAX_CHANNELS},
        {"--regions N", "register N regions at each side (1)", .u64 = &settings->regions, .min = 1,
         .max = PERF_MAX_REGIONS},
        {"--touch", "with write_lat, also read and check every message", .flag = &given.touch},
        {"--addr ADDRESS", "the endpoint's: an IP address, eid:HEX or id:N (127.0.0.1)",
         .take = take_address},
        {"--serve", "be the target of one run from another host", .flag = &given.serve},
        {"--peer HOST", "use the target that serves there", .text = &given.peer},
        {"--port N", "of the control connection between two hosts (60011); 0 serves on a free one",
         .u32 = &given.port, .max = UINT16_MAX},
    };
    struct tool_command_line line = {
        usage, "Exit status: 0 measured, 1 a transfer failed or the data was wrong, 2 could not run.",
        TOOL_OPTIONS(options), .context = &given};
    int status = PERF_GOOD;

    if (!tool_parse_options(argc, argv, &line, &status))
        exit(status);
    settings->touch = given.touch;
    if (given.serve && given.peer != NULL)
        perf_fail(PERF_CANNOT_RUN, "give --serve on one host and --peer on the other, not both");
    if (given.peer != NULL && given.port == 0)
        perf_fail(PERF_CANNOT_RUN, "--port 0 is for --serve; give --peer the port that it printed");
    if (!given.serve &&
        (given.protocol_name == NULL || given.settings.test == UNSET || given.settings.bytes == 0))
        perf_fail(PERF_CANNOT_RUN, "--protocol, --test and --size are needed; see --help");
    if (given.settings.test == PERF_REDUCE_BW && given.settings.bytes % sizeof(float) != 0)
        perf_fail(PERF_CANNOT_RUN, "reduce_bw adds FP32 values: give a --size that is a multiple of 4");
    return given;
}

static uint64_t protocol_of(const char *name)
{
    static const struct tool_option numbered = {"--protocol", .max = INT32_MAX};
    CommProtocol protocol;
    uint64_t number = 0;

    if (isdigit((unsigned char)name[0])) {
        if (!tool_option_number(&numbered, name, &number))
            perf_fail(PERF_CANNOT_RUN, "hcomm-info lists the protocols");
        return number;
    }
    if (HcommNicFindProtocol(name, &protocol) != HCCL_SUCCESS) {
        HcommNicLogSearch();
        perf_fail(PERF_CANNOT_RUN, "no plugin is named '%s'; hcomm-info lists them", name);
    }
    return (uint64_t)protocol;
}

static void pin(uint64_t cpu)
{
    cpu_set_t set;
    if (cpu == UNSET)
        return;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        perf_fail(PERF_CANNOT_RUN, "cannot run on CPU %" PRIu64 ": %s; check --cpus", cpu, strerror(errno));
}

static void report(const struct perf_settings *settings, const struct perf_result *result, bool json)
{
    const double mib_per_s = result->ops_per_s * (double)settings->bytes / (1 << 20);
    const char *memory = memory_names[settings->shared];

    if (json)
        printf("{\"protocol\":%" PRIu64 ",\"test\":\"%s\",\"size\":%" PRIu64
               ",\"memory\":\"%s\",\"latency_us\":%.6g,"
               "\"latency_p99_us\":%.6g,\"mib_per_s\":%.6g,\"ops_per_s\":%.6g,\"operations\":%" PRIu64
               ",\"verified\":true}\n",
               settings->protocol, test_names[settings->test], settings->bytes, memory, result->latency_us,
               result->latency_p99_us, mib_per_s, result->ops_per_s, result->operations);
    else
        printf("protocol %-4" PRIu64 " %-9s %8" PRIu64
               " B %-6s %9.3f us %9.1f MiB/s %10.0f ops/s  data verified\n",
               settings->protocol, test_names[settings->test], settings->bytes, memory, result->latency_us,
               mib_per_s, result->ops_per_s);
}

int main(int argc, char **argv)
{
    const struct arguments given = parse(argc, argv);
    struct perf_session session = {.settings = given.settings, .address = given.address};
    struct perf_result result = {0};
    const uint16_t port = (uint16_t)given.port;
    bool is_target = given.serve;

    session.control_fd = given.serve          ? perf_control_accept(&given.address, port)
                         : given.peer != NULL ? perf_control_connect(given.peer, port)
                                              : perf_start_target(&is_target);
    session.is_initiator = !is_target;
    if (given.address.type == COMM_ADDR_TYPE_RESERVED && (given.serve || given.peer != NULL))
        session.address = perf_control_address(session.control_fd);
    else if (given.address.type == COMM_ADDR_TYPE_RESERVED)
        kit_address_parse("127.0.0.1", &session.address);
    pin(given.cpus[!session.is_initiator]);
    if (session.is_initiator)
        session.settings.protocol = protocol_of(given.protocol_name);
    perf_session_open(&session);
    if (session.is_initiator)
        result = perf_lead(&session);
    else
        perf_follow(&session);
    perf_session_close(&session);
    const enum perf_exit status = perf_collect_target();
    if (session.is_initiator && status == PERF_GOOD)
        report(&session.settings, &result, given.json);
    if (fflush(stdout) != 0 || ferror(stdout))
        perf_fail(PERF_CANNOT_RUN, "cannot write the result: %s", strerror(errno));
    return (int)status;
}
