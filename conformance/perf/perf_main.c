/* hcomm-perf's command line, its two processes and its report. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_list.h"
#include "perf.h"

#define UNSET UINT64_MAX

enum {
    DEFAULT_CONTROL_PORT = 60011,
    MAX_DURATION_MS = 3600000,
    TARGET_EXIT_WAIT_MS = 5000,
};

static const char usage[] =
    "Usage: hcomm-perf --protocol N --test TEST --size BYTES [OPTION...]\n"
    "       hcomm-perf --serve [--addr ADDRESS] [--port N] [--cpus A,B]\n"
    "Measures a transport between two processes, after a warm-up, and checks the data.\n\n"
    "  --protocol N       a number, or a plugin's name; hcomm-info lists them\n"
    "  --test TEST        write_lat, write_bw, read_bw or reduce_bw (FP32 SUM)\n"
    "  --size BYTES       of each transfer; K, M and G are powers of 1024\n"
    "  --memory KIND      heap (the default), or shared for HcommNicMemAlloc\n"
    "  --cpus A,B         pin the initiator to A and the target to B\n"
    "  --json             print one object\n"
    "  --duration-ms N    how long to measure (1000)\n"
    "  --channels N       use N channels in turn (1)\n"
    "  --regions N        register N regions at each side (1)\n"
    "  --touch            with write_lat, also read and check every message\n"
    "  --addr ADDRESS     the endpoint's: an IP address, eid:HEX or id:N (127.0.0.1)\n"
    "  --serve            be the target of one run from another host\n"
    "  --peer HOST        use the target that serves there\n"
    "  --port N           of the control connection between two hosts (60011); 0 serves on a free one\n"
    "  --help, --version\n\n"
    "Exit status: 0 measured, 1 a transfer failed or the data was wrong, 2 could not run.\n";

static const char *const test_names[PERF_TEST_COUNT] = {"write_lat", "write_bw", "read_bw", "reduce_bw"};

struct arguments {
    struct perf_settings settings;
    const char *protocol_name;
    CommAddr address;
    uint64_t cpus[2];
    uint16_t port;
    const char *peer;
    bool serve, json;
};

static pid_t target_pid;   /* in the initiator, when it started the target itself */
static bool is_own_target; /* in that target */

/* As waitpid(), but not for ever: a driver may hold the target in the kernel. */
static pid_t await_target(int *status)
{
    pid_t ended = 0;

    for (int waited_ms = 0; waited_ms < TARGET_EXIT_WAIT_MS && ended == 0; waited_ms++) {
        ended = waitpid(target_pid, status, WNOHANG);
        if (ended == 0)
            usleep(1000);
    }
    return ended;
}

/* Whatever but PERF_GOOD it returns, the target has explained on stderr. */
static enum perf_exit collect_target(void)
{
    int status = 0;
    const pid_t ended = await_target(&status);

    if (ended <= 0)
        perf_fail(PERF_CANNOT_RUN, "the target did not end: %s", strerror(ended < 0 ? errno : ETIMEDOUT));
    target_pid = 0;
    if (WIFSIGNALED(status))
        perf_fail(PERF_BAD, "the target was killed by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) > PERF_CANNOT_RUN)
        perf_fail(PERF_BAD, "the target exited with status %d", WEXITSTATUS(status));
    return (enum perf_exit)WEXITSTATUS(status);
}

void perf_fail(enum perf_exit status, const char *format, ...)
{
    va_list arguments;
    char message[512];
    int ending = 0;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "hcomm-perf: %s%s\n", is_own_target ? "target: " : "", message);
    /* A transfer also fails when the target has given up, for reasons of its own. */
    if (target_pid > 0 && kill(target_pid, SIGKILL) == 0 && await_target(&ending) > 0 && WIFEXITED(ending) &&
        WEXITSTATUS(ending) == PERF_CANNOT_RUN)
        status = PERF_CANNOT_RUN;
    _exit((int)status);
}

/* On one host both sides share stderr, where the cause already stands. */
void perf_peer_stopped(void)
{
    if (target_pid > 0) {
        const enum perf_exit status = collect_target();
        if (status != PERF_GOOD)
            _exit((int)status);
        perf_fail(PERF_BAD, "the target exited in the middle of the run");
    }
    perf_fail(PERF_CANNOT_RUN, "the other side stopped; its own message says why");
}

static uint64_t parse_number(const char *option, const char *text, uint64_t least, uint64_t most)
{
    static const char units[] = "KMG";
    char *end = NULL;

    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    const char *unit =
        *end != '\0' && strcmp(option, "size") == 0 ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit != NULL && (end[1] == '\0' || strcasecmp(end + 1, "B") == 0 || strcasecmp(end + 1, "iB") == 0)) {
        const int shift = 10 * (int)(unit - units + 1);
        value = value <= most >> shift ? value << shift : UINT64_MAX;
        end += strlen(end);
    }
    if (!isdigit((unsigned char)text[0]) || errno != 0 || *end != '\0' || value < least || value > most)
        perf_fail(PERF_CANNOT_RUN, "--%s is '%s': give a whole number from %" PRIu64 " to %" PRIu64, option,
                  text, least, most);
    return value;
}

static uint64_t parse_choice(const char *option, const char *text, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(text, names[i]) == 0)
            return i;
    }
    perf_fail(PERF_CANNOT_RUN, "--%s is '%s': see --help for the choices", option, text);
}

static void parse_cpus(char *text, uint64_t cpus[2])
{
    char *comma = strchr(text, ',');
    if (comma == NULL)
        perf_fail(PERF_CANNOT_RUN, "--cpus is '%s': give two numbers, such as 0,1", text);
    *comma = '\0';
    cpus[0] = parse_number("cpus", text, 0, CPU_SETSIZE - 1);
    cpus[1] = parse_number("cpus", comma + 1, 0, CPU_SETSIZE - 1);
}

static void take_option(int key, struct arguments *given)
{
    static const char *const memories[] = {"heap", "shared"};
    struct perf_settings *settings = &given->settings;

    switch (key) {
    case 'p':
        given->protocol_name = optarg;
        break;
    case 't':
        settings->test = parse_choice("test", optarg, test_names, KIT_COUNT(test_names));
        break;
    case 's':
        settings->bytes = parse_number("size", optarg, 1, PERF_MAX_BYTES);
        break;
    case 'm':
        settings->shared = parse_choice("memory", optarg, memories, KIT_COUNT(memories));
        break;
    case 'c':
        parse_cpus(optarg, given->cpus);
        break;
    case 'd':
        settings->duration_ms = parse_number("duration-ms", optarg, 1, MAX_DURATION_MS);
        break;
    case 'n':
        settings->channels = parse_number("channels", optarg, 1, PERF_MAX_CHANNELS);
        break;
    case 'r':
        settings->regions = parse_number("regions", optarg, 1, PERF_MAX_REGIONS);
        break;
    case 'o':
        given->port = (uint16_t)parse_number("port", optarg, 0, UINT16_MAX);
        break;
    case 'a':
        if (!kit_address_parse(optarg, &given->address))
            perf_fail(PERF_CANNOT_RUN, "--addr is '%s': give an IP address, eid:HEX or id:N", optarg);
        break;
    case 'P':
        given->peer = optarg;
        break;
    case 'T':
        settings->touch = 1;
        break;
    case 'S':
        given->serve = true;
        break;
    case 'j':
        given->json = true;
        break;
    case 'h':
    case 'V':
        fputs(key == 'h' ? usage : "hcomm-perf " HCOMM_NIC_VERSION_STRING "\n", stdout);
        exit(PERF_GOOD);
    default:
        perf_fail(PERF_CANNOT_RUN, "see --help");
    }
}

static struct arguments parse(int argc, char **argv)
{
    static const struct option options[] = {
        {"protocol", 1, NULL, 'p'}, {"test", 1, NULL, 't'},    {"size", 1, NULL, 's'},
        {"memory", 1, NULL, 'm'},   {"cpus", 1, NULL, 'c'},    {"duration-ms", 1, NULL, 'd'},
        {"channels", 1, NULL, 'n'}, {"regions", 1, NULL, 'r'}, {"port", 1, NULL, 'o'},
        {"addr", 1, NULL, 'a'},     {"peer", 1, NULL, 'P'},    {"touch", 0, NULL, 'T'},
        {"serve", 0, NULL, 'S'},    {"json", 0, NULL, 'j'},    {"help", 0, NULL, 'h'},
        {"version", 0, NULL, 'V'},  {NULL, 0, NULL, 0}};
    struct arguments given = {.settings = {.test = UNSET, .channels = 1, .regions = 1, .duration_ms = 1000},
                              .address = {.type = COMM_ADDR_TYPE_RESERVED},
                              .cpus = {UNSET, UNSET},
                              .port = DEFAULT_CONTROL_PORT};

    for (int key; (key = getopt_long(argc, argv, "h", options, NULL)) != -1;)
        take_option(key, &given);
    if (optind < argc)
        perf_fail(PERF_CANNOT_RUN, "unexpected argument '%s'; see --help", argv[optind]);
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
    CommProtocol protocol;
    if (isdigit((unsigned char)name[0]))
        return parse_number("protocol", name, 0, INT32_MAX);
    if (HcommNicFindProtocol(name, &protocol) != HCCL_SUCCESS)
        perf_fail(PERF_CANNOT_RUN, "no plugin is named '%s'; hcomm-info lists them", name);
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

/* Before any plugin is loaded, so that each side is a clean process. */
static int start_target(void)
{
    const pid_t parent = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || (target_pid = fork()) < 0)
        perf_fail(PERF_CANNOT_RUN, "cannot start the target: %s", strerror(errno));
    is_own_target = target_pid == 0;
    if (is_own_target && prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        perf_fail(PERF_CANNOT_RUN, "cannot tie its life to the initiator's: %s", strerror(errno));
    if (is_own_target && getppid() != parent)
        _exit(PERF_CANNOT_RUN);
    close(ends[!is_own_target]);
    return ends[is_own_target];
}

static void report(const struct perf_settings *settings, const struct perf_result *result, bool json)
{
    const double mib_per_s = result->ops_per_s * (double)settings->bytes / (1 << 20);
    const char *memory = settings->shared ? "shared" : "heap";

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

    session.control_fd = given.serve          ? perf_control_accept(&given.address, given.port)
                         : given.peer != NULL ? perf_control_connect(given.peer, given.port)
                                              : start_target();
    session.is_initiator = !given.serve && !is_own_target;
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
    const enum perf_exit status = target_pid > 0 ? collect_target() : PERF_GOOD;
    if (session.is_initiator && status == PERF_GOOD)
        report(&session.settings, &result, given.json);
    if (fflush(stdout) != 0 || ferror(stdout))
        perf_fail(PERF_CANNOT_RUN, "cannot write the result: %s", strerror(errno));
    return (int)status;
}
