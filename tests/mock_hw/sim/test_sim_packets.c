/* The plugin's packets by the real clock. Times are checked only from below, which load cannot break. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "kit_base.h"
#include "sim_fixture.h"

enum {
    BYTES = 1 << 20,
    PATIENCE_S = 60,
    MAX_CHILDREN = 4,
};

/* At the same address in every process, so a region needs no export. */
static uint8_t memory[BYTES];
static pid_t children[MAX_CHILDREN];
static size_t child_count;

struct side {
    struct fixture_endpoint endpoint;
    void *ctx;
    HcommNicChannelOps *ops;
};

/* What the processes of one test tell each other. */
static struct {
    _Atomic uint32_t connected;
    _Atomic uint64_t drops;
} * shared;

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

static bool becomes_ready(const struct side *side)
{
    const uint64_t deadline_ns = kit_now_ns() + PATIENCE_S * KIT_NS_PER_S;
    int32_t status = HCOMM_CHANNEL_STATUS_CONNECTING;

    while (side->ops->getStatus(side->ctx, &status) == 0 && status == HCOMM_CHANNEL_STATUS_CONNECTING &&
           kit_now_ns() < deadline_ns)
        pause_briefly();
    return status == HCOMM_CHANNEL_STATUS_READY;
}

/* The lower device is the server. False unless the channel becomes READY. */
static bool join(struct side *side, const char *own, const char *peer)
{
    const CommMem region = {.type = COMM_MEM_TYPE_HOST, .addr = memory, .size = BYTES};
    HcommChannelDesc desc;
    void *handle = NULL;

    HcommChannelDescInit(&desc, 1);
    desc.notifyNum = 1;
    desc.exchangeAllMems = true;
    desc.channelName = fixture_file;
    desc.port = fixture_port;
    desc.role = strcmp(own, peer) < 0 ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
    if (fixture_try_open(own, &side->endpoint) != 0 ||
        diag->resolveDevice(&(HcommNicDiagDevice){.name = peer}, &desc.remoteEndpoint) != 0 ||
        side->endpoint.ops->registerMemory(side->endpoint.ctx, &region, NULL, &handle) != 0 ||
        fixture_create_channel(side->endpoint.ctx, &desc, &side->ctx, &side->ops) != 0)
        _exit(2);
    return becomes_ready(side);
}

static void part(struct side *side)
{
    side->ops->destroy(side->ctx);
    fixture_close(side->endpoint);
}

static uint64_t counter(const struct side *side, HcommNicDiagCounter which)
{
    HcommNicDiagCounters counters = {0};
    diag->getCounters(side->endpoint.ctx, &counters);
    return counters.values[which];
}

static void spawn(bool (*body)(struct side *), const char *own, const char *peer)
{
    const pid_t child = child_fork();
    struct side side;

    if (child > 0) {
        children[child_count++] = child;
        return;
    }
    alarm(2 * PATIENCE_S);
    const bool good = join(&side, own, peer) ? body != NULL && body(&side) : body == NULL;
    part(&side);
    _exit(good ? 0 : 1);
}

static void expect_children_to_succeed(void)
{
    while (child_count > 0)
        assert_int_equal(child_wait_for(children[--child_count], 2 * PATIENCE_S), 0);
}

static int end_children(void **state)
{
    (void)state;
    while (child_count > 0)
        child_stop(children[--child_count], SIGKILL);
    memset(memory, 0, sizeof memory);
    return 0;
}

static uint8_t pattern(size_t offset)
{
    return (uint8_t)(offset * 0x9e3779b97f4a7c15U >> 56);
}

static bool receive_pattern(struct side *side)
{
    bool good = side->ops->notifyWait(side->ctx, 0, PATIENCE_S) == 0;
    for (size_t i = 0; i < BYTES; i++)
        good = good && memory[i] == pattern(i);
    return good && side->ops->notifyRecord(side->ctx, 0) == 0;
}

/* The first write is wrong, so the outcome shows whether the second stayed behind it. */
static bool send_pattern(struct side *side)
{
    for (size_t i = 0; i < BYTES; i++)
        memory[i] = pattern(i);
    return side->ops->writeNbi(side->ctx, memory, memory + 1, 50000) == 0 &&
           side->ops->writeWithNotifyNbi(side->ctx, memory, memory, BYTES, 0) == 0 &&
           side->ops->notifyWait(side->ctx, 0, PATIENCE_S) == 0;
}

/* Returns how long it took, and leaves the channel open. */
static uint64_t transfer(const char *network, struct side *side)
{
    fixture_write(network);
    spawn(receive_pattern, "host3/0", "host0/0");
    assert_true(join(side, "host0/0", "host3/0"));
    const uint64_t start_ns = kit_now_ns();
    assert_true(send_pattern(side));
    const uint64_t elapsed_ns = kit_now_ns() - start_ns;
    expect_children_to_succeed();
    return elapsed_ns;
}

static void bytes_land_in_place_despite_loss_and_reordering(void **state)
{
    struct side side;

    (void)state;
    transfer("'links': {'loss': 0.02}, 'noise': {'jitter_us': 200}, 'nic': {'mtu': 1000},"
             "'stages': [{'file': '" HCOMM_BUILD_DIR "/tests/libexample_stage.so'}]",
             &side);
    assert_true(counter(&side, HCOMM_NIC_DIAG_TX_PACKETS) > 1100);
    assert_true(counter(&side, HCOMM_NIC_DIAG_TX_DROPS) > 40);
    assert_true(counter(&side, HCOMM_NIC_DIAG_TX_ERRORS) > 40);
    part(&side);
}

static void links_have_their_rate_and_delay(void **state)
{
    struct side side;

    (void)state;
    assert_true(transfer("'links': {'fabric_gbps': 0.025, 'queue_kib': 1024}", &side) >
                8 * UINT64_C(40) * BYTES);
    assert_int_equal(counter(&side, HCOMM_NIC_DIAG_TX_DROPS), 0);
    part(&side);
    /* The window fills twice, so three round trips of eight links. */
    assert_true(transfer("'links': {'delay_us': 15000, 'delay_spread': 0}", &side) > 24 * 15 * KIT_NS_PER_MS);
    part(&side);
}

static void a_source_route_steers_real_packets_round_a_dead_spine(void **state)
{
    char network[400];
    struct side side;

    (void)state;
    for (int dead = 0; dead < 2; dead++) {
        snprintf(network, sizeof network,
                 "'faults': [{'kind': 'dead', 'switch': 'spine%d'}], 'stages': [{'stage': 'source_routing',"
                 "'params': {'routing_string': '12:1,0,%d,3|0:1,3,%d,0'}}]",
                 dead, 5 - dead, 5 - dead);
        transfer(network, &side);
        assert_int_equal(counter(&side, HCOMM_NIC_DIAG_TX_DROPS), 0);
        part(&side);
    }
}

static void await_connections(uint32_t count)
{
    const uint64_t deadline_ns = kit_now_ns() + PATIENCE_S * KIT_NS_PER_S;
    while (shared->connected < count && kit_now_ns() < deadline_ns)
        pause_briefly();
}

static bool send_together(struct side *side)
{
    shared->connected++;
    await_connections(4);
    const bool good = send_pattern(side);
    shared->drops += counter(side, HCOMM_NIC_DIAG_TX_DROPS);
    return good;
}

static bool stand_by(struct side *side)
{
    (void)side;
    shared->connected++;
    await_connections(4);
    return true;
}

/*
 * Either window fits the slow link's queue, but not both. The two pairs have no channel in common, and the
 * process that made the queues is killed before the second pair comes.
 */
static void processes_congest_each_other(void **state)
{
    (void)state;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(shared != MAP_FAILED);
    fixture_write("'topology': {'spines': 1}, 'links': {'fabric_gbps': 0.02, 'queue_kib': 400},"
                  "'nic': {'window': 80, 'retransmit_us': 300000}");
    shared->connected = 3;
    spawn(receive_pattern, "host1/0", "host0/0");
    spawn(send_together, "host0/0", "host1/0");
    expect_children_to_succeed();
    assert_int_equal(shared->drops, 0);

    shared->connected = 0;
    spawn(stand_by, "host2/0", "host3/0");
    spawn(stand_by, "host3/0", "host2/0");
    await_connections(2);
    spawn(receive_pattern, "host1/0", "host0/0");
    spawn(send_together, "host0/0", "host1/0");
    await_connections(3);
    for (size_t i = 0; i < 2; i++) {
        child_stop(children[i], SIGKILL);
        children[i] = children[--child_count];
    }
    spawn(receive_pattern, "host1/1", "host0/1");
    spawn(send_together, "host0/1", "host1/1");
    expect_children_to_succeed();
    assert_true(shared->drops > 0);
    munmap(shared, sizeof *shared);
}

static bool wait_in_vain(struct side *side)
{
    return side->ops->notifyWait(side->ctx, 0, PATIENCE_S) == HCCL_E_NETWORK;
}

static bool send_in_vain(struct side *side)
{
    return !send_pattern(side);
}

static void a_cut_link_fails_the_channel(void **state)
{
    struct side side;

    (void)state;
    fixture_write("'faults': [{'kind': 'dead', 'device': 'host0/0', 'one_way': true}]");
    spawn(wait_in_vain, "host3/0", "host0/0");
    setenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS", "200", 1);
    assert_true(join(&side, "host0/0", "host3/0"));
    unsetenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS");
    assert_int_equal(side.ops->writeWithNotifyNbi(side.ctx, memory, memory, 8, 0), 0);
    assert_int_equal(side.ops->fence(side.ctx), HCCL_E_NETWORK);
    assert_non_null(strstr(fixture_logged, "silent for 200 ms"));
    expect_children_to_succeed();
    part(&side);
}

static void bytes_that_a_stage_spoils_never_land(void **state)
{
    struct side side;

    (void)state;
    fixture_write("'stages': [{'file': '" HCOMM_BUILD_DIR
                  "/tests/libexample_stage.so', 'params': {'restore': 'no'}}]");
    setenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS", "200", 1);
    spawn(send_in_vain, "host3/0", "host0/0");
    unsetenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS");
    assert_true(join(&side, "host0/0", "host3/0"));
    assert_true(wait_in_vain(&side));
    assert_true(memory[0] == 0 && memcmp(memory, memory + 1, BYTES - 1) == 0);
    assert_non_null(strstr(fixture_logged, "did not restore it"));
    expect_children_to_succeed();
    part(&side);
}

/* Both ends in this process. Says whether a write crossed, and checks that each end counted its packets. */
static bool write_crosses(const char *address, bool with_roles)
{
    const CommMem region = {.type = COMM_MEM_TYPE_HOST, .addr = memory, .size = BYTES};
    struct side sides[2];
    HcommChannelDesc desc;
    void *handle = NULL;

    HcommChannelDescInit(&desc, 1);
    desc.exchangeAllMems = true;
    desc.port = fixture_port;
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){.id = 0}, &desc.remoteEndpoint), 0);
    assert_true(kit_address_parse(address, &desc.remoteEndpoint.commAddr));
    for (int i = 0; i < 2; i++) {
        struct fixture_endpoint *endpoint = &sides[i].endpoint;
        desc.role = !with_roles ? HCOMM_SOCKET_ROLE_RESERVED
                    : i == 0    ? HCOMM_SOCKET_ROLE_SERVER
                                : HCOMM_SOCKET_ROLE_CLIENT;
        assert_int_equal(fixture_create_endpoint(&desc.remoteEndpoint, &endpoint->ctx, &endpoint->ops), 0);
        assert_int_equal(endpoint->ops->registerMemory(endpoint->ctx, &region, NULL, &handle), 0);
        assert_int_equal(fixture_create_channel(endpoint->ctx, &desc, &sides[i].ctx, &sides[i].ops), 0);
    }
    assert_true(becomes_ready(&sides[0]) && becomes_ready(&sides[1]));
    assert_int_equal(sides[1].ops->writeNbi(sides[1].ctx, memory, memory + 8, 8), 0);
    const bool crossed = sides[1].ops->fence(sides[1].ctx) == 0;
    assert_true(counter(&sides[1], HCOMM_NIC_DIAG_TX_PACKETS) > 0);
    part(&sides[1]);
    part(&sides[0]);
    return crossed;
}

static void every_loopback_address_crosses_the_fabric(void **state)
{
    static const char *const addresses[] = {"127.0.0.1", "127.8.9.10", "::1", "::ffff:127.0.0.1"};

    (void)state;
    for (size_t i = 0; i < sizeof addresses / sizeof addresses[0]; i++) {
        fixture_write("");
        assert_true(write_crosses(addresses[i], i % 2 == 0));
        fixture_write(
            "'faults': [{'kind': 'dead', 'switch': 'spine0'}, {'kind': 'dead', 'switch': 'spine1'}]");
        setenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS", "100", 1);
        assert_false(write_crosses(addresses[i], i % 2 == 0));
        unsetenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS");
    }
    /* The last device is beside the first. */
    fixture_write("'topology': {'kind': 'graph', 'switches': 2, 'cables': [[0, 1]], 'devices': [0, 1, 0]},"
                  "'faults': [{'kind': 'dead', 'switch': 'switch1'}]");
    setenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS", "100", 1);
    assert_false(write_crosses("127.0.0.1", true));
    unsetenv("HCOMM_NIC_SIM_PEER_TIMEOUT_MS");
}

static void unfit_pipelines_are_refused_at_the_start(void **state)
{
    struct side side;

    (void)state;
    fixture_write("'stages': [{'stage': 'source_routing', 'params': {'routing_string': '12:1,0,3'}}]");
    assert_int_equal(fixture_try_open("host0/0", &side.endpoint), HCCL_E_PARA);
    assert_non_null(strstr(fixture_logged, "route 1, \"12:1,0,3\": no cable joins switch 0 and switch 3"));

    /* The child inherits the name of the file, so the parent moves to another. */
    char other[256];
    snprintf(other, sizeof other, "%s.other", fixture_file);
    fixture_write("'stages': [{'stage': 'ecmp'}, {'stage': 'credits'}]");
    assert_int_equal(rename(fixture_file, other), 0);
    fixture_write("");
    spawn(NULL, "host0/0", "host3/0");
    setenv("HCOMM_MOCK_FABRIC", other, 1);
    const bool joined = join(&side, "host3/0", "host0/0");
    setenv("HCOMM_MOCK_FABRIC", fixture_file, 1);
    unlink(other);
    assert_false(joined);
    assert_non_null(strstr(fixture_logged, "the stages are [ecmp, credits] here and [] at the peer"));
    part(&side);
    expect_children_to_succeed();
}

#define CASE(name) cmocka_unit_test_teardown(name, end_children)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(bytes_land_in_place_despite_loss_and_reordering),
        CASE(links_have_their_rate_and_delay),
        CASE(a_source_route_steers_real_packets_round_a_dead_spine),
        CASE(processes_congest_each_other),
        CASE(a_cut_link_fails_the_channel),
        CASE(bytes_that_a_stage_spoils_never_land),
        CASE(every_loopback_address_crosses_the_fabric),
        CASE(unfit_pipelines_are_refused_at_the_start),
    };
    return cmocka_run_group_tests(tests, fixture_setup, NULL);
}
