#include "rdma_fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "kit_base.h"

CommProtocol fixture_protocol = COMM_PROTOCOL_ROCE;
const char *fixture_addresses[2] = {"127.0.0.1", "127.0.0.2"};

/* Present only in a sanitizer build, whose reports must not end up in the captured log. */
void __sanitizer_set_report_fd(void *fd) __attribute__((weak));

static int real_stderr = -1;
static char log_text[1 << 18];
static char options[8][64];
static size_t option_count;

static const char *read_log(void)
{
    const ssize_t bytes = pread(STDERR_FILENO, log_text, sizeof log_text - 1, 0);
    log_text[bytes > 0 ? bytes : 0] = '\0';
    return log_text;
}

bool log_has(const char *text)
{
    return strstr(read_log(), text) != NULL;
}

void log_clear(void)
{
    assert_int_equal(ftruncate(STDERR_FILENO, 0), 0);
}

/* The mock repeats an injected cause itself, so only the plugin's and the framework's lines count. */
void check_logged(const char *text, const char *file, int line)
{
    char *rest = NULL;
    read_log();
    for (char *row = strtok_r(log_text, "\n", &rest); row != NULL; row = strtok_r(NULL, "\n", &rest)) {
        if (strncmp(row, "hcomm-mock", strlen("hcomm-mock")) != 0 && strstr(row, text) != NULL)
            return;
    }
    print_error("the log lacks \"%s\"\n", text);
    _fail(file, line);
}

size_t count_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    assert_non_null(folder);
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

void set_option(const char *name, const char *value)
{
    char *variable = options[option_count++];
    snprintf(variable, sizeof options[0], "HCOMM_NIC_%s_%s",
             fixture_protocol == COMM_PROTOCOL_ROCE ? "ROCE" : "UB", name);
    setenv(variable, value, 1);
}

void set_address(struct end *end, const char *text)
{
    assert_true(kit_address_parse(text, &end->address));
}

int fixture_setup(void **state)
{
    static struct pair pair;
    static uint8_t memory[2][REGION_BYTES] __attribute__((aligned(4096)));
    const int capture = memfd_create("log", MFD_CLOEXEC);

    setenv("HCOMM_NIC_LOG_LEVEL", "info", 0);
    if (real_stderr < 0)
        real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (__sanitizer_set_report_fd != NULL)
        __sanitizer_set_report_fd((void *)(intptr_t)real_stderr);
    fcntl(capture, F_SETFL, O_APPEND);
    dup2(capture, STDERR_FILENO);
    close(capture);

    pair = (struct pair){.protocol = fixture_protocol, .random = 1};
    struct end *ends[] = {&pair.a, &pair.b};
    for (size_t i = 0; i < 2; i++) {
        ends[i]->memory = memory[i];
        set_address(ends[i], fixture_addresses[i]);
        HcommChannelDescInit(&ends[i]->desc, 1);
    }
    *state = &pair;
    return 0;
}

int fixture_teardown(void **state)
{
    close_pair(*state);
    while (option_count > 0)
        unsetenv(options[--option_count]);
    read_log();
    dup2(real_stderr, STDERR_FILENO);
    fputs(log_text, stderr);
    return 0;
}

static EndpointDesc describe(const struct pair *pair, const struct end *end)
{
    EndpointDesc desc;
    EndpointDescInit(&desc, 1);
    desc.protocol = pair->protocol;
    desc.commAddr = end->address;
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    return desc;
}

int32_t open_end(struct pair *pair, struct end *end)
{
    const EndpointDesc desc = describe(pair, end);
    const CommMem memory = {COMM_MEM_TYPE_HOST, end->memory, REGION_BYTES};

    if (end->endpoint == NULL)
        TRY(HcommEndpointCreate(&desc, &end->endpoint));
    return end->handle == NULL ? HcommMemReg(end->endpoint, "test", &memory, &end->handle) : 0;
}

int32_t create_channel(struct pair *pair, struct end *end)
{
    const bool serves = end == &pair->b;
    uint32_t port = pair->b.desc.port;

    TRY(open_end(pair, end));
    if (serves)
        TRY(HcommEndpointGetListenPort(end->endpoint, &port));
    end->desc.remoteEndpoint = describe(pair, serves ? &pair->a : &pair->b);
    end->desc.role = serves ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
    end->desc.port = (uint16_t)port;
    end->desc.notifyNum = NOTIFY_NUM;
    end->desc.exchangeAllMems = true;
    return HcommChannelCreate(end->endpoint, COMM_ENGINE_CPU, &end->desc, 1, &end->channel);
}

int32_t connect_pair(struct pair *pair)
{
    const time_t deadline = time(NULL) + WAIT_S;
    int32_t status[2] = {0};

    disconnect_pair(pair);
    TRY(create_channel(pair, &pair->b));
    TRY(create_channel(pair, &pair->a));
    const ChannelHandle channels[] = {pair->a.channel, pair->b.channel};
    do {
        assert_true(time(NULL) < deadline);
        usleep(200);
        TRY(HcommChannelGetStatus(channels, 2, status));
    } while (status[0] == HCOMM_CHANNEL_STATUS_CONNECTING || status[1] == HCOMM_CHANNEL_STATUS_CONNECTING);
    return status[0] == 0 && status[1] == 0 ? 0 : HCCL_E_TCP_CONNECT;
}

void disconnect_pair(struct pair *pair)
{
    struct end *ends[] = {&pair->a, &pair->b};
    for (size_t i = 0; i < 2; i++) {
        if (ends[i]->channel != 0)
            assert_int_equal(HcommChannelDestroy(&ends[i]->channel, 1), 0);
        ends[i]->channel = 0;
    }
}

void close_pair(struct pair *pair)
{
    struct end *ends[] = {&pair->a, &pair->b};
    disconnect_pair(pair);
    for (size_t i = 0; i < 2; i++) {
        if (ends[i]->endpoint != NULL)
            assert_int_equal(HcommEndpointDestroy(ends[i]->endpoint), 0);
        ends[i]->endpoint = NULL;
        ends[i]->handle = NULL;
    }
}

void fill(struct pair *pair, uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i += 8) {
        const uint64_t word = test_random(&pair->random);
        memcpy(bytes + i, &word, count - i < 8 ? count - i : 8);
    }
}

static void assert_same(const uint8_t *a, const uint8_t *b, size_t bytes)
{
    assert_true(memcmp(a, b, bytes) == 0);
}

/* Both directions of reduce, on 32-bit sums that wrap. */
static int32_t exercise_reduce(struct pair *pair, size_t count)
{
    static uint32_t expected[REGION_BYTES / 4];
    uint32_t *local = (uint32_t *)(void *)pair->a.memory;
    uint32_t *remote = (uint32_t *)(void *)pair->b.memory;
    const ChannelHandle channel = pair->a.channel;

    fill(pair, pair->a.memory, count * 4);
    for (size_t i = 0; i < count; i++)
        expected[i] = remote[i] + local[i];
    TRY(HcommWriteReduceWithNotifyOnThread(0, channel, remote, local, count, HCOMM_DATA_TYPE_UINT32,
                                           HCOMM_REDUCE_SUM, 2));
    TRY(HcommChannelNotifyWait(pair->b.channel, 2, WAIT_S));
    assert_same((uint8_t *)remote, (uint8_t *)expected, count * 4);
    TRY(HcommChannelFence(channel));

    for (size_t i = 0; i < count; i++)
        expected[i] += local[i];
    TRY(HcommReadReduceOnThread(0, channel, local, remote, count, HCOMM_DATA_TYPE_UINT32, HCOMM_REDUCE_SUM));
    TRY(HcommChannelFence(channel));
    assert_same((uint8_t *)local, (uint8_t *)expected, count * 4);
    return 0;
}

int32_t exercise(struct pair *pair, size_t bytes)
{
    uint8_t *local = pair->a.memory;
    uint8_t *remote = pair->b.memory;
    const ChannelHandle channel = pair->a.channel;

    fill(pair, local, bytes);
    TRY(HcommWriteNbi(channel, remote, local, 8));
    TRY(HcommWriteNbi(channel, remote + 8, local + 8, bytes - 8));
    TRY(HcommChannelFence(channel));
    assert_same(remote, local, bytes);

    fill(pair, local, bytes);
    TRY(HcommWriteWithNotifyNbi(channel, remote, local, bytes, 1));
    TRY(HcommChannelNotifyWait(pair->b.channel, 1, WAIT_S));
    assert_same(remote, local, bytes);
    TRY(HcommChannelFence(channel));

    fill(pair, remote, bytes);
    TRY(HcommReadNbi(channel, local, remote, bytes));
    TRY(HcommChannelFence(channel));
    assert_same(local, remote, bytes);

    TRY(HcommChannelNotifyRecord(pair->b.channel, 3));
    TRY(HcommChannelNotifyWait(channel, 3, WAIT_S));
    TRY(exercise_reduce(pair, bytes / 4));
    return HcommChannelFence(pair->b.channel);
}

void check_notifies_follow_data(struct pair *pair, size_t bytes, int rounds)
{
    const ChannelHandle channel = pair->a.channel;

    for (int round = 0; round < rounds; round++) {
        fill(pair, pair->a.memory, bytes);
        if (round % 2 == 0) {
            assert_int_equal(HcommWriteWithNotifyNbi(channel, pair->b.memory, pair->a.memory, bytes, 0), 0);
        } else {
            assert_int_equal(HcommWriteNbi(channel, pair->b.memory, pair->a.memory, bytes), 0);
            assert_int_equal(HcommChannelNotifyRecord(channel, 0), 0);
        }
        assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), 0);
        /* The last stripe is the likeliest to be late. */
        assert_same(pair->b.memory + bytes - 8, pair->a.memory + bytes - 8, 8);
        assert_same(pair->b.memory, pair->a.memory, bytes);
        assert_int_equal(HcommChannelFence(channel), 0);
    }
}

int32_t transfer_until_failure(struct pair *pair)
{
    for (const time_t deadline = time(NULL) + WAIT_S; time(NULL) < deadline;) {
        TRY(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 1000));
        TRY(HcommReadNbi(pair->a.channel, pair->a.memory + 1000, pair->b.memory + 1000, 1000));
        TRY(HcommChannelFence(pair->a.channel));
    }
    return 0;
}
