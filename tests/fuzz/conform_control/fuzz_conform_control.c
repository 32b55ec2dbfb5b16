/*
 * All that hcomm-conform's --serve and --peer hear from each other, with no network and no worker. Messages
 * are this build's own structures, so the input holds changes to right ones: for each message a count, and
 * that many offsets of two bytes, each with a new byte. The connection ends with the input.
 */
#include <fcntl.h>

#include "control.h"
#include "kit_base.h"
#include "runner/cf_runner.h"
#include "test.h"

enum {
    PROTOCOL = 1000,
    ORDER_START = 1,
    ORDER_STOP = 2
};

static const uint8_t *input;
static size_t input_bytes;
static uint8_t hello[512];
static size_t hello_bytes;
static struct cf_plan right_plan;
static bool in_case;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static int connection(void)
{
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int __wrap_control_listen(const struct kit_address *address, const uint16_t *port)
{
    (void)address, (void)port;
    return connection();
}

int __wrap_control_accept(int listener, int64_t timeout_ms)
{
    (void)listener, (void)timeout_ms;
    return input_bytes > 0 ? connection() : -ETIMEDOUT;
}

int __wrap_control_dial(const struct addrinfo *addresses)
{
    (void)addresses;
    return connection();
}

int __wrap_control_dial_again(int fd)
{
    (void)fd;
    return connection();
}

int __wrap_control_own_address(int fd, CommAddr *address)
{
    (void)fd;
    *address = (CommAddr){.type = COMM_ADDR_TYPE_IP_V4};
    return 0;
}

int __wrap_control_await(int fd, int64_t timeout_ms)
{
    (void)fd, (void)timeout_ms;
    return 0;
}

/* The first message of all is the client's hello, which is a right one for either end. */
int __wrap_control_send(int fd, const void *data, size_t bytes, int64_t timeout_ms)
{
    (void)fd, (void)timeout_ms;
    if (hello_bytes == 0) {
        require(bytes <= sizeof hello);
        memcpy(hello, data, bytes);
        hello_bytes = bytes;
    }
    return 0;
}

int __wrap_control_receive(int fd, uint8_t *data, size_t bytes, int64_t timeout_ms)
{
    (void)fd, (void)timeout_ms;
    if (input_bytes == 0)
        return -EPIPE;
    memset(data, 0, bytes);
    if (bytes == hello_bytes) {
        memcpy(data, hello, bytes);
    } else if (bytes == sizeof right_plan) {
        memcpy(data, &right_plan, bytes);
    } else if (bytes != sizeof(struct cf_outcome)) {
        memcpy(data, &(uint32_t){in_case ? ORDER_STOP : ORDER_START}, sizeof(uint32_t));
        in_case = false;
    }
    uint8_t changes = *input++;
    for (input_bytes--; changes > 0 && input_bytes >= 3; changes--, input += 3, input_bytes -= 3)
        data[kit_get16(input) % bytes] = input[2];
    return 0;
}

static void check_facts(const struct cf_facts *facts)
{
    require(facts->stage <= CF_STAGE_DATA && facts->protocol_count <= CF_COUNT(facts->protocols) &&
            memchr(facts->name, 0, sizeof facts->name) && memchr(facts->device, 0, sizeof facts->device));
}

/* A worker believes all of its plan. */
int __wrap_cf_process_start(struct cf_process *process, const struct cf_plan *plan, const int *links,
                            const char *wrap)
{
    const struct cf_facts *facts = &plan->facts;
    HcommChannelDesc channel = {0};
    EndpointDesc endpoint = {0};

    (void)process, (void)links, (void)wrap;
    require(plan->case_index < cf_case_count && plan->side == 1 && plan->spoke == 0 &&
            cf_spoke_count(&cf_cases[plan->case_index]) == 0 && plan->protocol == PROTOCOL &&
            strcmp(plan->path, "own.so") == 0 && !plan->wrapped && !facts->built_in);
    require(plan->timeout_s - 1 < CF_MAX_TIMEOUT_S && plan->lonely_timeout_s - 1 < CF_MAX_TIMEOUT_S);
    check_facts(facts);
    require(facts->stage >= cf_cases[plan->case_index].needs && facts->progress <= CF_PROGRESS_WAIT &&
            (facts->present | facts->absent) < CF_BIT(CF_ROUTE_COUNT) &&
            facts->broken < CF_BIT(ABI_SLOT_COUNT));
    for (uint32_t i = 0; i < CF_ROUTE_COUNT * CF_TYPE_COUNT; i++)
        require(facts->reduces[i / CF_TYPE_COUNT][i % CF_TYPE_COUNT] < CF_BIT(CF_OP_COUNT));
    cf_settings_fill_endpoint(&plan->settings, &endpoint);
    cf_settings_fill_channel(&plan->settings, &channel);
    in_case = true;
    return EAGAIN;
}

static void be_the_peer(void)
{
    static struct cf_options options = {.peer = "127.0.0.1"};
    static struct cf_remote remote;

    if (!cf_remote_connect(&remote, &options, "abc"))
        return;
    require(remote.sha256[strspn(remote.sha256, "0123456789abcdef")] == '\0');
    cf_remote_receive(&remote);
    require(remote.outcome.verdict <= CF_CRASHED && remote.outcome.slot <= CF_NO_SLOT);
    check_facts(&remote.outcome.facts);
    cf_remote_close(&remote, CF_EXIT_GOOD);
}

static void be_the_server(void)
{
    static struct cf_options options = {
        .plan = {.protocol = -1, .path = "own.so", .facts = {.protocol_count = 1, .protocols = {PROTOCOL}}}};

    in_case = false;
    const int status = cf_serve(&options, "abc");
    require(status >= CF_EXIT_GOOD && status <= CF_EXIT_MISUSE);
}

static void set_up(void)
{
    stderr = fopen("/dev/null", "we"); /* a sanitizer still has descriptor 2 */
    right_plan =
        (struct cf_plan){.side = 1,
                         .protocol = PROTOCOL,
                         .timeout_s = 1,
                         .lonely_timeout_s = 1,
                         .facts = {.stage = CF_STAGE_DATA, .protocol_count = 1, .protocols = {PROTOCOL}}};
    while (cf_cases[right_plan.case_index].needs != CF_STAGE_DATA)
        right_plan.case_index++;
    memset(right_plan.facts.name, 'n', sizeof right_plan.facts.name - 1);
    memset(right_plan.facts.device, 'd', sizeof right_plan.facts.device - 1);
    be_the_peer();

    /* The fuzzing is worth nothing unless unchanged messages reach a worker. */
    input = (const uint8_t[4]){0};
    input_bytes = 4;
    be_the_server();
    require(in_case);

    /* Mutation is slow to find one byte among thousands, so each before the path is tried here. */
    for (uint32_t i = 0; i < 2 * offsetof(struct cf_plan, path); i++) {
        input = (const uint8_t[7]){0, 0, 1, (uint8_t)(i / 2 >> 8), (uint8_t)(i / 2), i % 2 ? 0xff : 0, 0};
        input_bytes = 7;
        be_the_server();
    }
    input = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (hello_bytes == 0)
        set_up();
    input = data;
    input_bytes = size;
    be_the_server();
    input = data;
    input_bytes = size;
    be_the_peer();
    return 0;
}
