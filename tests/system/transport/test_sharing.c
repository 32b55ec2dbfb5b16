/* SPDX-License-Identifier: Apache-2.0 */
/* One buffer with several users: reductions from all sides, and a peer that stalls inside it. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "kit_access.h"
#include "rig.h"

enum {
    TERMS = 4096,
    SUM_BYTES = TERMS * sizeof(int32_t),
    PAGE_BYTES = 64 << 10, /* at least one, on any host */
    STALLED_BYTES = 4 * PAGE_BYTES,
};

struct adder {
    ChannelHandle channel;
    int32_t *sum, *ones;
    bool pulls;
    pthread_t thread;
    int32_t rounds, result;
};

static void *keep_adding(void *argument)
{
    struct adder *adder = argument;
    const uint64_t until_ns = kit_now_ns() + 150 * KIT_NS_PER_MS;

    for (; adder->result == 0 && (adder->rounds % 16 != 0 || kit_now_ns() < until_ns); adder->rounds++) {
        adder->result = (adder->pulls ? HcommReadReduceOnThread : HcommWriteReduceOnThread)(
            0, adder->channel, adder->sum, adder->ones, TERMS, HCOMM_DATA_TYPE_INT32, HCOMM_REDUCE_SUM);
        if (adder->result == 0 && adder->rounds % 16 == 15)
            adder->result = HcommChannelFence(adder->channel);
    }
    return NULL;
}

/* With an endpoint of its own at the owner. */
static struct adder make_adder(CommProtocol protocol, int32_t *sum, bool pulls)
{
    const struct rig_pair pair = rig_connect(protocol, NULL, NULL);
    int32_t *ones = (int32_t *)(void *)rig_memory(RIG_SHARED, SUM_BYTES);

    for (int i = 0; i < TERMS; i++)
        ones[i] = 1;
    rig_lend(&pair, sum, SUM_BYTES);
    rig_import(pair.owner, pair.peer, rig_register(pair.peer, ones, SUM_BYTES));
    return (struct adder){
        .channel = pulls ? pair.at_owner : pair.at_peer, .sum = sum, .ones = ones, .pulls = pulls};
}

static void check_sum(struct adder *adders, size_t count)
{
    int32_t total = 0;

    for (size_t i = 0; i < count; i++)
        OK(pthread_create(&adders[i].thread, NULL, keep_adding, &adders[i]));
    for (size_t i = 0; i < count; i++)
        OK(pthread_join(adders[i].thread, NULL));
    for (size_t i = 0; i < count; i++) {
        OK(adders[i].result);
        total += adders[i].rounds;
    }
    for (int i = 0; i < TERMS; i++)
        assert_int_equal(adders->sum[i], total);
}

TEST(reductions_from_every_side_lose_nothing)
{
    for (enum rig_memory kind = 0; kind < RIG_MEMORY_KINDS; kind++) {
        int32_t *sum = (int32_t *)(void *)rig_memory(kind, SUM_BYTES);
        struct adder adders[] = {
            make_adder(test_protocol, sum, false),     make_adder(test_protocol, sum, false),
            make_adder(test_protocol, sum, true),      make_adder(COMM_PROTOCOL_PCIE, sum, false),
            make_adder(COMM_PROTOCOL_PCIE, sum, true),
        };
        check_sum(adders, KIT_COUNT(adders));
    }
}

TEST(reductions_through_two_mappings_of_one_buffer_lose_nothing)
{
    uint8_t *places = rig_memory(RIG_HEAP, 4 * MIB);
    const int fd = memfd_create("sum", MFD_CLOEXEC);

    OK(ftruncate(fd, SUM_BYTES));
    int32_t *one = mmap(places, SUM_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    int32_t *other = mmap(places + 3 * MIB, SUM_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    OK(close(fd));
    struct adder adders[] = {make_adder(test_protocol, one, false),
                             make_adder(COMM_PROTOCOL_PCIE, other, true)};
    check_sum(adders, KIT_COUNT(adders));
}

/* A transfer into a peer's HcommNicMemAlloc memory, held up halfway by a fault on its own source. */
static struct stall {
    struct rig_pair pair;
    uint8_t *target, *source;
    HcommMemHandle handle;
    bool reduces;
    _Atomic bool has_stalled, may_go_on;
    int32_t result;
    pthread_t thread;
    struct sigaction before;
} stall;

static void hold_in_fault(int signal_number)
{
    (void)signal_number;
    stall.has_stalled = true;
    while (!stall.may_go_on)
        usleep(200);
    mprotect(stall.source, STALLED_BYTES, PROT_READ);
}

static void *transfer_and_stall(void *unused)
{
    stall.result = stall.reduces
                       ? HcommWriteReduceOnThread(0, stall.pair.at_peer, stall.target, stall.source,
                                                  STALLED_BYTES, HCOMM_DATA_TYPE_UINT8, HCOMM_REDUCE_SUM)
                       : rig_write(&stall.pair, stall.target, stall.source, STALLED_BYTES);
    stall.has_stalled = true;
    return unused;
}

/* The target is twice as long as the transfer. */
static void prepare_stall(bool reduces)
{
    stall = (struct stall){.pair = rig_connect(COMM_PROTOCOL_PCIE, NULL, NULL),
                           .target = rig_memory(RIG_SHARED, 2 * STALLED_BYTES),
                           .source = memset(rig_memory(RIG_HEAP, STALLED_BYTES), 1, STALLED_BYTES),
                           .reduces = reduces};
    rig_register(stall.pair.peer, stall.source, STALLED_BYTES);
}

static void begin_stall(void)
{
    stall.handle = rig_lend(&stall.pair, stall.target, STALLED_BYTES);
    OK(mprotect(stall.source + PAGE_BYTES, PAGE_BYTES, PROT_NONE));
    OK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = hold_in_fault}, &stall.before));
    OK(pthread_create(&stall.thread, NULL, transfer_and_stall, NULL));
    while (!stall.has_stalled)
        usleep(200);
}

static int32_t end_stall(void)
{
    stall.may_go_on = true;
    OK(pthread_join(stall.thread, NULL));
    OK(sigaction(SIGSEGV, &stall.before, NULL));
    return stall.result;
}

TEST(nothing_lands_after_an_unregistration_or_a_destroy)
{
    for (int way = 0; way < 3; way++) {
        prepare_stall(way == 2);
        const struct rig_pair other = rig_connect(COMM_PROTOCOL_PCIE, NULL, NULL);
        uint8_t *threes = memset(rig_memory(RIG_HEAP, PAGE_BYTES), 3, PAGE_BYTES);
        rig_register(other.peer, threes, PAGE_BYTES);
        rig_lend(&other, stall.target, 2 * STALLED_BYTES);
        OK(rig_write(&other, stall.target + STALLED_BYTES, threes, PAGE_BYTES));

        begin_stall();
        /* Pages that the owner cannot write just now are taken too, and stay so. */
        OK(mprotect(stall.target + PAGE_BYTES, PAGE_BYTES, way == 0 ? PROT_READ : PROT_NONE));
        if (way == 0)
            OK(HcommMemUnreg(stall.pair.owner, stall.handle));
        else if (way == 1)
            OK(HcommChannelDestroy(&stall.pair.at_owner, 1));
        else
            rig_destroy(stall.pair.owner, 0);
        const uintptr_t sealed = (uintptr_t)stall.target + PAGE_BYTES;
        assert_int_equal(kit_access_touch(sealed, sealed + 1, way == 0), sealed);
        OK(mprotect(stall.target, STALLED_BYTES, PROT_READ | PROT_WRITE));
        memset(stall.target, 9, STALLED_BYTES);
        /* The other peer is still served, in the same pages, though the stalled one may hold the lock. */
        OK(HcommWriteReduceOnThread(0, other.at_peer, stall.target, threes, PAGE_BYTES, HCOMM_DATA_TYPE_UINT8,
                                    HCOMM_REDUCE_SUM));
        OK(HcommChannelFence(other.at_peer));

        assert_int_not_equal(end_stall(), 0);
        assert_true(rig_is_all(stall.target, PAGE_BYTES, 12));
        assert_true(rig_is_all(stall.target + PAGE_BYTES, STALLED_BYTES - PAGE_BYTES, 9));
        assert_true(rig_is_all(stall.target + STALLED_BYTES, PAGE_BYTES, 3));
    }
}

TEST(a_stalled_transfer_passes_from_its_slice_to_the_arena)
{
    for (int ends_both = 0; ends_both < 2; ends_both++) {
        prepare_stall(true);
        HcommMemHandle arena = rig_lend(&stall.pair, stall.target, 2 * STALLED_BYTES);
        begin_stall();
        OK(HcommMemUnreg(stall.pair.owner, stall.handle));
        if (ends_both) {
            OK(HcommMemUnreg(stall.pair.owner, arena));
            memset(stall.target, 9, STALLED_BYTES);
        }
        assert_int_equal(end_stall(), ends_both ? HCCL_E_REMOTE : 0);
        assert_true(rig_is_all(stall.target, STALLED_BYTES, ends_both ? 9 : 1));
    }
}

TEST(a_peer_that_waits_behind_an_evicted_one_goes_on)
{
    prepare_stall(true);
    struct adder adder =
        make_adder(COMM_PROTOCOL_PCIE, (int32_t *)(void *)(stall.target + STALLED_BYTES), false);

    begin_stall();
    OK(pthread_create(&adder.thread, NULL, keep_adding, &adder));
    OK(HcommChannelDestroy(&stall.pair.at_owner, 1));
    OK(pthread_join(adder.thread, NULL));
    assert_int_not_equal(end_stall(), 0);
    OK(adder.result);
    assert_int_equal(adder.sum[TERMS - 1], adder.rounds);
}

/* The channel has failed by then, so its socket no longer tells of the death. */
TEST(a_peer_that_was_killed_in_its_seat_is_not_waited_for)
{
    EndpointHandle device = rig_endpoint(test_protocol);

    setenv("HCOMM_NIC_SHM_PEER_TIMEOUT_MS", "100", 1);
    const CommProtocol protocol = test_protocol;
    test_protocol = COMM_PROTOCOL_PCIE;
    pair_connect(8 * MIB, 1);
    test_protocol = protocol;
    unsetenv("HCOMM_NIC_SHM_PEER_TIMEOUT_MS");
    rig_register(device, me.memory[1], MIB);
    peer_order(DO_STALL, (const uint64_t[4]){0});
    assert_int_equal(waitpid(peer_pid, NULL, WUNTRACED), peer_pid);
    assert_int_equal(HERE(DO_WAIT, 0, 0, WAIT_S), HCCL_E_NETWORK);
    OK(kill(peer_pid, SIGKILL));
    OK(HERE(DO_UNREGISTER, 1));
    peer_kill();
}

TEST(a_reduction_waits_for_a_stalled_one_and_holds_up_nothing_else)
{
    prepare_stall(true);
    const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
    const struct rig_pair bystander = rig_connect(test_protocol, pair.owner, pair.peer);
    uint8_t *twos = memset(rig_memory(RIG_HEAP, PAGE_BYTES), 2, PAGE_BYTES);
    uint8_t *sum = stall.target + PAGE_BYTES;

    rig_import(pair.owner, pair.peer, rig_register(pair.peer, twos, PAGE_BYTES));
    rig_lend(&pair, stall.target, 2 * STALLED_BYTES);
    begin_stall();
    OK(HcommWriteReduceWithNotifyOnThread(0, pair.at_peer, sum, twos, 1001, HCOMM_DATA_TYPE_UINT16,
                                          HCOMM_REDUCE_SUM, 0));
    OK(HcommReadReduceOnThread(0, pair.at_owner, sum, twos, 2002, HCOMM_DATA_TYPE_UINT8, HCOMM_REDUCE_SUM));
    OK(rig_write(&bystander, stall.target + STALLED_BYTES, twos, 64));
    usleep(20000);
    assert_int_equal(HcommChannelNotifyWait(pair.at_owner, 0, 0), HCCL_E_TIMEOUT);

    OK(end_stall());
    OK(HcommChannelFence(pair.at_peer));
    OK(HcommChannelFence(pair.at_owner));
    OK(HcommChannelNotifyWait(pair.at_owner, 0, WAIT_S));
    assert_true(rig_is_all(sum, 2002, 5) && sum[2002] == 1);
}

/* A device would go on using the pages that were taken away. */
TEST(pages_are_not_taken_from_under_a_device)
{
    EndpointHandle device = rig_endpoint(test_protocol);
    const HcommNicCaps *caps = NULL;
    OK(HcommNicGetExtension(test_protocol, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION,
                            (const void **)&caps));
    const bool pins = (caps->flags & HCOMM_NIC_CAP_UNPINNED) == 0;
    const int32_t expected = pins ? HCCL_E_UNAVAIL : 0;

    prepare_stall(false);
    HcommMemHandle pinned = rig_register(device, stall.target, STALLED_BYTES);
    begin_stall();
    assert_int_equal(HcommChannelDestroy(&stall.pair.at_owner, 1), expected);
    assert_int_equal(HcommMemUnreg(stall.pair.owner, stall.handle), expected);
    OK(HcommMemUnreg(device, pinned));
    if (pins)
        OK(HcommMemUnreg(stall.pair.owner, stall.handle));
    memset(stall.target, 9, STALLED_BYTES);
    assert_int_not_equal(end_stall(), 0);
    assert_true(rig_is_all(stall.target, STALLED_BYTES, 9));
}

static long resident_shared_kib(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    long kib = -1;

    assert_non_null(status);
    while (fgets(line, sizeof line, status) != NULL) {
        if (strncmp(line, "RssShmem:", 9) == 0)
            kib = strtol(line + 9, NULL, 10);
    }
    fclose(status);
    assert_true(kib >= 0);
    return kib;
}

TEST(freed_memory_goes_back_though_a_peer_maps_it)
{
    const struct rig_pair pair = rig_connect(COMM_PROTOCOL_PCIE, NULL, NULL);
    uint8_t *source = rig_memory(RIG_HEAP, 16 * MIB);
    const long before_kib = resident_shared_kib();
    void *target = NULL;

    OK(HcommNicMemAlloc(16 * MIB, &target));
    rig_register(pair.peer, source, 16 * MIB);
    HcommMemHandle handle = rig_lend(&pair, target, 16 * MIB);
    OK(rig_write(&pair, target, source, 16 * MIB));
    assert_true(resident_shared_kib() > before_kib + (12 << 10));
    OK(HcommMemUnreg(pair.owner, handle));
    OK(HcommNicMemFree(target));
    assert_true(resident_shared_kib() < before_kib + (4 << 10));
}

TEST(a_forked_child_and_its_parent_do_not_free_for_each_other)
{
    for (int child_frees = 0; child_frees < 2; child_frees++) {
        const struct rig_pair pair = rig_connect(COMM_PROTOCOL_PCIE, NULL, NULL);
        uint8_t *sevens = memset(rig_memory(RIG_HEAP, 64), 7, 64);
        void *kept = NULL;

        OK(HcommNicMemAlloc(64, &kept));
        rig_register(pair.peer, sevens, 64);
        HcommMemHandle handle = rig_lend(&pair, kept, 64);
        OK(rig_write(&pair, kept, sevens, 64));
        OK(HcommMemUnreg(pair.owner, handle));
        const pid_t child = child_fork();
        if (child == 0)
            _exit(child_frees ? HcommNicMemFree(kept) : raise(SIGSTOP) || !rig_is_all(kept, 64, 7));
        if (child_frees) {
            OK(child_wait(child));
            assert_true(rig_is_all(kept, 64, 7));
        }
        OK(HcommNicMemFree(kept));
        if (!child_frees) {
            assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
            OK(child_stop(child, SIGCONT));
        }
    }
}

int run_sharing_tests(void)
{
    const struct CMUnitTest any[] = {RIG_TEST(reductions_from_every_side_lose_nothing),
                                     RIG_TEST(reductions_through_two_mappings_of_one_buffer_lose_nothing)};
    const struct CMUnitTest built_in[] = {
        RIG_TEST(nothing_lands_after_an_unregistration_or_a_destroy),
        RIG_TEST(a_stalled_transfer_passes_from_its_slice_to_the_arena),
        RIG_TEST(a_peer_that_waits_behind_an_evicted_one_goes_on),
        RIG_TEST(a_forked_child_and_its_parent_do_not_free_for_each_other),
        RIG_TEST(freed_memory_goes_back_though_a_peer_maps_it),
    };
    const struct CMUnitTest beside_built_in[] = {
        RIG_TEST(a_reduction_waits_for_a_stalled_one_and_holds_up_nothing_else),
        RIG_TEST(pages_are_not_taken_from_under_a_device),
        RIG_TEST(a_peer_that_was_killed_in_its_seat_is_not_waited_for),
    };

    const int failed = cmocka_run_group_tests(any, NULL, NULL);
    return failed + (test_protocol == COMM_PROTOCOL_PCIE
                         ? cmocka_run_group_tests(built_in, NULL, NULL)
                         : cmocka_run_group_tests(beside_built_in, NULL, NULL));
}
