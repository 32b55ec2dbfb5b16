/* SPDX-License-Identifier: Apache-2.0 */
/* What the kit makes of a plugin's table. A library has one plugin, so each table gets a process. */
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "child.h"
#include "kit_diag.h"
#include "kit_rdma.h"
#include "kit_stream.h"
#include "scratch.h"

static void never_called(void)
{
    abort();
}

#define HOOK(type, member) .member = (__typeof__(((type *)0)->member))never_called

static const struct kit_rdma_driver whole_driver = {
    HOOK(struct kit_rdma_driver, open),    HOOK(struct kit_rdma_driver, describe),
    HOOK(struct kit_rdma_driver, connect), HOOK(struct kit_rdma_driver, submit),
    HOOK(struct kit_rdma_driver, poll),    HOOK(struct kit_rdma_driver, halt)};
static const struct kit_carrier whole_carrier = {
    HOOK(struct kit_carrier, send), HOOK(struct kit_carrier, want_room), HOOK(struct kit_carrier, peek),
    HOOK(struct kit_carrier, arm)};
static const struct kit_transport whole_transport = {
    HOOK(struct kit_transport, post), HOOK(struct kit_transport, fence), HOOK(struct kit_transport, poll)};
static const struct kit_plugin bare = {.name = "Acme-nic", .protocols = {1000}, .protocol_count = 1};

/* Registers, exports and imports with no region hook at all. */
static void use_endpoint(const struct kit_plugin *plugin)
{
    static uint8_t memory[64];
    const EndpointDesc desc = {.protocol = 1000, .loc.locType = ENDPOINT_LOC_TYPE_HOST};
    const HcommNicCaps *caps = kit_export_extension(plugin, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION);
    HcommNicEndpointOps *ops = NULL;
    void *ctx = NULL, *handle = NULL, *blob = NULL;
    uint32_t bytes = 0;
    CommMem imported;

    if (kit_export_endpoint(plugin, &desc, &ctx, &ops) != 0)
        _exit(caps->getDevices(1000, NULL, 0, &bytes) != 0 ? 1 : 2);
    for (uint32_t i = 0; i < caps->optionCount; i++)
        fprintf(stderr, "%s\n", caps->options[i].name);
    _exit(ops->registerMemory(ctx, &(CommMem){COMM_MEM_TYPE_HOST, memory, sizeof memory}, NULL, &handle) ||
                  ops->memoryExport(ctx, handle, &blob, &bytes) ||
                  ops->memoryImport(ctx, blob, bytes, &imported) || ops->unregisterMemory(ctx, handle) ||
                  ops->destroy(ctx)
              ? 3
              : 0);
}

static void check_table(const struct kit_plugin *plugin, int status, const char *words)
{
    scratch_write("log", "");
    const pid_t child = child_fork();
    if (child == 0) {
        child_redirect(NULL, "log");
        use_endpoint(plugin);
    }
    assert_int_equal(child_wait(child), status);
    char *log = scratch_read("log");
    assert_holds(log, words);
    free(log);
}

#define CHECK_WITHOUT(level, whole, member)              \
    do {                                                 \
        __typeof__(whole) *const model = &(whole);       \
        struct kit_plugin plugin = bare;                 \
        union {                                          \
            struct kit_rdma_driver rdma;                 \
            struct kit_carrier stream;                   \
            struct kit_transport transport;              \
        } table = {.level = *model};                     \
        table.level.member = NULL;                       \
        plugin.level = &table.level;                     \
        check_table(&plugin, 1, "has no `" #member "`"); \
    } while (0)

TEST(a_missing_hook_is_refused_by_name)
{
    CHECK_WITHOUT(rdma, whole_driver, open);
    CHECK_WITHOUT(rdma, whole_driver, describe);
    CHECK_WITHOUT(rdma, whole_driver, connect);
    CHECK_WITHOUT(rdma, whole_driver, submit);
    CHECK_WITHOUT(rdma, whole_driver, poll);
    CHECK_WITHOUT(rdma, whole_driver, halt);
    CHECK_WITHOUT(stream, whole_carrier, send);
    CHECK_WITHOUT(stream, whole_carrier, want_room);
    CHECK_WITHOUT(stream, whole_carrier, peek);
    CHECK_WITHOUT(stream, whole_carrier, arm);
    CHECK_WITHOUT(transport, whole_transport, post);
    CHECK_WITHOUT(transport, whole_transport, fence);
    CHECK_WITHOUT(transport, whole_transport, poll);
}

TEST(a_table_has_a_name_and_one_level)
{
    struct kit_plugin plugin = bare;

    check_table(&plugin, 1, "it needs one of");
    plugin.stream = &whole_carrier;
    plugin.flags = HCOMM_NIC_CAP_DEVICE_MEMORY;
    check_table(&plugin, 1, "cannot have HCOMM_NIC_CAP_DEVICE_MEMORY");
    plugin.rdma = &whole_driver;
    check_table(&plugin, 1, "more than one of");
    plugin.stream = NULL;
    plugin.name = NULL;
    check_table(&plugin, 1, "needs a `name`");
}

TEST(optional_hooks_may_be_null_and_the_name_gives_the_settings)
{
    struct kit_plugin plugin = bare;

    plugin.rdma = &whole_driver;
    check_table(&plugin, 0, "HCOMM_NIC_ACME_NIC_PEER_TIMEOUT_MS\nHCOMM_NIC_ACME_NIC_QUEUE_DEPTH\n");
    plugin.rdma = NULL;
    plugin.stream = &whole_carrier;
    check_table(&plugin, 0, "HCOMM_NIC_ACME_NIC_CONNECT_TIMEOUT_MS\n");
    plugin.stream = NULL;
    plugin.transport = &whole_transport;
    check_table(&plugin, 0, "HCOMM_NIC_ACME_NIC_CONNECT_TIMEOUT_MS\n");
}

TEST(a_back_end_that_lacks_a_hook_or_breaks_a_limit_is_refused)
{
#define DIAG(member) HOOK(struct kit_diag_backend, member)
    const struct {
        struct kit_diag_backend backend;
        const char *words;
    } cases[] = {
        {{DIAG(send), DIAG(close)}, "has no `open`"},
        {{DIAG(send), DIAG(open)}, "has no `close`"},
        {{DIAG(open), DIAG(close)}, "has no `send`"},
        {{DIAG(send), DIAG(open), DIAG(close), DIAG(probe)}, "cannot have `probe`"},
        {{DIAG(start_responder)}, "has no `stop_responder`"},
        {{DIAG(stop_responder)}, "has no `start_responder`"},
        {{.limits.maxTargets = KIT_DIAG_MAX_FLOWS + 1}, "`maxTargets`"},
        {{.limits.maxPayloadBytes = KIT_DIAG_MAX_PAYLOAD_BYTES + 1}, "`maxPayloadBytes`"},
    };

    for (size_t i = 0; i < KIT_COUNT(cases); i++) {
        struct kit_plugin plugin = bare;
        plugin.diag = &cases[i].backend;
        check_table(&plugin, 1, cases[i].words);
    }
}

static struct kit_endpoint *open_endpoint(const struct kit_plugin *plugin, const char *address)
{
    EndpointDesc desc = {.protocol = 1000, .loc.locType = ENDPOINT_LOC_TYPE_HOST};
    HcommNicEndpointOps *ops = NULL;
    void *ctx = NULL;

    if (!kit_address_parse(address, &desc.commAddr) || kit_export_endpoint(plugin, &desc, &ctx, &ops) != 0)
        _exit(2);
    return ctx;
}

/* epoll refuses to add a descriptor that it has, so each add shows that the change left nothing behind. */
TEST(a_change_does_not_revive_a_watch)
{
    const pid_t child = child_fork();
    if (child == 0) {
        struct kit_plugin plugin = bare;
        plugin.transport = &whole_transport;
        struct kit_endpoint *endpoint = open_endpoint(&plugin, "127.0.0.1");
        struct kit_watch watch = {.fd = eventfd(0, 0), HOOK(struct kit_watch, on_ready)};
        for (int round = 0; round < 2; round++) {
            if (!kit_watch_change(endpoint, &watch, EPOLLIN) || kit_watch_add(endpoint, &watch, EPOLLIN) != 0)
                _exit(1);
            kit_watch_remove(endpoint, &watch);
        }
        _exit(0);
    }
    assert_int_equal(child_wait(child), 0);
}

static atomic_int polls_left;

static bool count_poll(struct kit_channel *channel)
{
    (void)channel;
    return polls_left-- > 0;
}

static bool has_polled_enough(struct kit_channel *channel)
{
    (void)channel;
    return polls_left <= 0;
}

static void destroy_before_it_settles(void)
{
    const struct kit_transport transport = {HOOK(struct kit_transport, post),
                                            HOOK(struct kit_transport, fence), .poll = count_poll,
                                            .is_settled = has_polled_enough};
    struct kit_plugin plugin = bare;
    plugin.transport = &transport;
    plugin.rendezvous = KIT_RENDEZVOUS_LOCAL;
    char address[32];
    const unsigned own = (unsigned)getpid(); /* keeps other runs off this socket's name */
    snprintf(address, sizeof address, "127.%u.%u.%u", own >> 16, own >> 8 & 0xff, own & 0xff);
    struct kit_endpoint *ends[] = {open_endpoint(&plugin, address), open_endpoint(&plugin, address)};
    HcommNicChannelOps *ops = NULL;
    void *channels[2];

    for (size_t i = 0; i < KIT_COUNT(ends); i++) {
        HcommChannelDesc desc;
        HcommChannelDescInit(&desc, 1);
        desc.remoteEndpoint = ends[1 - i]->desc;
        desc.role = i == 0 ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
        if (kit_create_channel(ends[i], &desc, &channels[i], &ops) != 0)
            _exit(3);
    }
    int32_t status = HCOMM_CHANNEL_STATUS_CONNECTING;
    while (ops->getStatus(channels[0], &status) == 0 && status == HCOMM_CHANNEL_STATUS_CONNECTING)
        usleep(1000);
    polls_left = 1;
    _exit(status != HCOMM_CHANNEL_STATUS_READY || ops->destroy(channels[0]) != 0 ? 4 : polls_left > 0);
}

TEST(with_no_linger_a_destroy_polls_until_the_channel_is_settled)
{
    const pid_t child = child_fork();
    if (child == 0)
        destroy_before_it_settles();
    assert_int_equal(child_wait(child), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_missing_hook_is_refused_by_name),
        SCRATCH_TEST(a_back_end_that_lacks_a_hook_or_breaks_a_limit_is_refused),
        SCRATCH_TEST(a_table_has_a_name_and_one_level),
        SCRATCH_TEST(optional_hooks_may_be_null_and_the_name_gives_the_settings),
        SCRATCH_TEST(a_change_does_not_revive_a_watch),
        SCRATCH_TEST(with_no_linger_a_destroy_polls_until_the_channel_is_settled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
