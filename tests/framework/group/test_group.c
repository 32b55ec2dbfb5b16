/* SPDX-License-Identifier: Apache-2.0 */
/* HcommNicGroupCreate and HcommNicChannelGetSlots, with threads for ranks. Usage: test_group [core] */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "hcomm_nic.h"
#include "test.h"

enum {
    MAX_RANKS = 3,
    MAX_STEPS = 8
};

#define SPECIMEN ((CommProtocol)1234)

static struct rank {
    HcommNicGroupDesc desc;
    CommMem mems[2];
    char small[8], large[256];
    HcommNicGroup *group;
    HcommResult result;
    int64_t took_ms;
    atomic_int step;
    atomic_bool has_returned;
    int late_step; /* after this many exchanges, it goes on only when rank 0 has given up */
    char notes[MAX_STEPS][2048];
} ranks[MAX_RANKS];
static uint32_t rank_count;

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int32_t gather(void *user, const void *mine, void *all, uint32_t bytes, uint32_t timeout_ms)
{
    struct rank *self = user;
    const int step = self->step;
    const int64_t deadline_ms = now_ms() + timeout_ms;

    if (step == MAX_STEPS || bytes > sizeof self->notes[0])
        return HCCL_E_INTERNAL;
    memcpy(self->notes[step], mine, bytes);
    self->step++;
    for (uint32_t i = 0; i < rank_count; i++) {
        for (; ranks[i].step <= step; usleep(500)) {
            if (ranks[i].has_returned && ranks[i].step <= step)
                return HCCL_E_TCP_TRANSFER;
            if (now_ms() > deadline_ms)
                return HCCL_E_TIMEOUT;
        }
        memcpy((char *)all + (size_t)i * bytes, ranks[i].notes[step], bytes);
    }
    while (self->step == self->late_step && !ranks[0].has_returned && now_ms() < deadline_ms)
        usleep(1000);
    return HCCL_SUCCESS;
}

static void prepare(uint32_t count, CommProtocol protocol)
{
    memset(ranks, 0, sizeof ranks);
    rank_count = count;
    for (uint32_t i = 0; i < count; i++) {
        struct rank *rank = &ranks[i];
        rank->mems[0] = (CommMem){COMM_MEM_TYPE_HOST, rank->small, sizeof rank->small};
        rank->mems[1] = (CommMem){COMM_MEM_TYPE_HOST, rank->large, 100 + i};
        rank->desc = (HcommNicGroupDesc){.rank = i,
                                         .rankNum = count,
                                         .mems = rank->mems,
                                         .memNum = 2,
                                         .notifyNum = 2,
                                         .timeoutMs = 30000,
                                         .allGather = gather,
                                         .user = rank};
        EndpointDescInit(&rank->desc.endpoint, 1);
        rank->desc.endpoint.protocol = protocol;
        rank->desc.endpoint.commAddr = (CommAddr){COMM_ADDR_TYPE_IP_V4, {.addr = {htonl(INADDR_LOOPBACK)}}};
        rank->desc.endpoint.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    }
}

static void *run_rank(void *argument)
{
    struct rank *rank = argument;
    const int64_t start_ms = now_ms();

    rank->result = HcommNicGroupCreate(&rank->desc, &rank->group);
    rank->took_ms = now_ms() - start_ms;
    rank->has_returned = true;
    return NULL;
}

static void run(uint32_t count)
{
    pthread_t threads[MAX_RANKS];

    for (uint32_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_rank, &ranks[i]), 0);
    for (uint32_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

TEST(each_rank_reaches_each_region_of_each_peer)
{
    prepare(3, COMM_PROTOCOL_PCIE);
    run(3);
    for (uint32_t i = 0; i < 3; i++) {
        assert_int_equal(ranks[i].result, HCCL_SUCCESS);
        assert_int_equal(ranks[i].step, 4); /* a strict plugin takes one round */
        assert_int_equal(ranks[i].group->peers[i].channel, 0);
        assert_ptr_equal(ranks[i].group->peers[i].mems[1].addr, ranks[i].large);
    }
    for (uint32_t from = 0; from < 3; from++) {
        for (uint32_t to = (from + 1) % 3; to != from; to = (to + 1) % 3) {
            const HcommNicPeer *peer = &ranks[from].group->peers[to];
            uint64_t slots = 0;

            assert_int_equal(HcommNicChannelGetSlots(peer->channel, &slots), HCCL_SUCCESS);
            assert_int_equal(slots | HCOMM_NIC_CHANNEL_SLOT_BIT(init), HCOMM_NIC_ALL_CHANNEL_SLOTS);
            assert_int_equal(peer->mems[1].size, 100 + to);
            ranks[from].small[to] = (char)(10 * from + to + 1);
            assert_int_equal(HcommWriteWithNotifyNbi(peer->channel, (char *)peer->mems[1].addr + from,
                                                     &ranks[from].small[to], 1, 1),
                             HCCL_SUCCESS);
            assert_int_equal(HcommChannelNotifyWait(ranks[to].group->peers[from].channel, 1, 30), 0);
            assert_int_equal(HcommChannelFence(peer->channel), HCCL_SUCCESS);
            assert_int_equal(ranks[to].large[from], 10 * from + to + 1);
        }
    }
    const ChannelHandle gone = ranks[0].group->peers[1].channel;
    for (uint32_t i = 0; i < 3; i++)
        assert_int_equal(HcommNicGroupDestroy(ranks[i].group), HCCL_SUCCESS);
    assert_int_equal(HcommNicChannelGetSlots(gone, &(uint64_t){0}), HCCL_E_NOT_FOUND);
    assert_int_equal(HcommNicChannelGetSlots(gone, NULL), HCCL_E_PTR);
}

TEST(one_failure_fails_all)
{
    prepare(3, COMM_PROTOCOL_PCIE);
    ranks[1].mems[1].size = 0;
    run(3);
    assert_int_equal(ranks[0].result, HCCL_E_REMOTE);
    assert_int_equal(ranks[1].result, HCCL_E_PARA);
    assert_int_equal(ranks[2].result, HCCL_E_REMOTE);
    assert_null(ranks[0].group);
}

TEST(ranks_that_disagree_are_told)
{
    for (int mistake = 0; mistake < 2; mistake++) {
        prepare(2, COMM_PROTOCOL_PCIE);
        *(mistake ? &ranks[1].desc.rank : &ranks[1].desc.memNum) = 0;
        run(2);
        assert_int_equal(ranks[0].result, HCCL_E_PARA);
        assert_int_equal(ranks[1].result, HCCL_E_PARA);
    }
}

TEST(a_missing_rank_is_a_timeout)
{
    prepare(2, COMM_PROTOCOL_PCIE);
    ranks[0].desc.timeoutMs = 50;
    run(1);
    assert_int_equal(ranks[0].result, HCCL_E_TIMEOUT);
}

static void run_with_a_late_rank(CommProtocol protocol, int late_step, uint32_t late_timeout_ms)
{
    prepare(2, protocol);
    ranks[0].desc.timeoutMs = 1000;
    ranks[1].desc.timeoutMs = late_timeout_ms;
    ranks[1].late_step = late_step;
    run(2);
    assert_int_equal(ranks[0].result, HCCL_E_TIMEOUT);
    assert_true(ranks[0].took_ms >= 999);
    assert_int_equal(ranks[0].step, late_step); /* so it was connecting */
    assert_int_not_equal(ranks[1].result, HCCL_SUCCESS);
}

TEST(a_rank_that_never_dials_is_a_timeout)
{
    run_with_a_late_rank(COMM_PROTOCOL_PCIE, 3, 1100);
}

TEST(bad_arguments_are_refused_before_any_exchange)
{
    HcommNicGroup *group = NULL;
    HcommChannelDesc channel;

    prepare(2, COMM_PROTOCOL_PCIE);
    HcommChannelDescInit(&channel, 1);
    channel.port = UINT16_MAX;
    HcommNicGroupDesc bad[7];
    for (int i = 0; i < 7; i++)
        bad[i] = ranks[0].desc;
    bad[0].allGather = NULL;
    bad[1].mems = NULL;
    bad[2].rank = 2;
    bad[3].rankNum = HCOMM_NIC_GROUP_MAX_RANKS + 1;
    bad[4].memNum = HCOMM_NIC_GROUP_MAX_MEMS + 1;
    bad[5].timeoutMs = 0;
    bad[6].channel = &channel;
    for (int i = 0; i < 7; i++)
        assert_int_equal(HcommNicGroupCreate(&bad[i], &group), i < 2 ? HCCL_E_PTR : HCCL_E_PARA);
    assert_int_equal(HcommNicGroupCreate(NULL, &group), HCCL_E_PTR);
    assert_int_equal(HcommNicGroupCreate(&ranks[0].desc, NULL), HCCL_E_PTR);
    assert_int_equal(ranks[0].step, 0);
    assert_int_equal(HcommNicGroupDestroy(NULL), HCCL_SUCCESS);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    assert_non_null(folder);
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

TEST(the_deadline_holds_while_the_plugin_blocks_and_its_thread_cleans_up)
{
    const int threads = count_entries("/proc/self/task"), files = count_entries("/proc/self/fd");

    run_with_a_late_rank(SPECIMEN, 4, 30000);
    assert_int_equal(ranks[1].result, HCCL_E_TCP_TRANSFER); /* it did connect, to the call that was left */
    for (int64_t end_ms = now_ms() + 30000; count_entries("/proc/self/task") > threads && now_ms() < end_ms;)
        usleep(1000);
    assert_int_equal(count_entries("/proc/self/task"), threads);
    assert_int_equal(count_entries("/proc/self/fd"), files);
}

TEST(slots_are_those_that_the_plugin_filled)
{
    const uint64_t present = HCOMM_NIC_CHANNEL_SLOT_BIT(writeNbi) | HCOMM_NIC_CHANNEL_SLOT_BIT(notifyWait);
    /* The one is NULL, and the others are beyond the table's size. */
    const uint64_t absent = HCOMM_NIC_CHANNEL_SLOT_BIT(writeOnThread) | HCOMM_NIC_CHANNEL_SLOT_BIT(fence) |
                            HCOMM_NIC_CHANNEL_SLOT_BIT(fenceOnThread);
    uint64_t slots = 0;

    prepare(2, SPECIMEN);
    run(2);
    assert_int_equal(ranks[0].result, HCCL_SUCCESS);
    assert_int_equal(HcommNicChannelGetSlots(ranks[0].group->peers[1].channel, &slots), HCCL_SUCCESS);
    assert_int_equal(slots & (present | absent), present);
    for (uint32_t i = 0; i < 2; i++)
        assert_int_equal(HcommNicGroupDestroy(ranks[i].group), HCCL_SUCCESS);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest strict_tests[] = {
        cmocka_unit_test(each_rank_reaches_each_region_of_each_peer),
        cmocka_unit_test(one_failure_fails_all),
        cmocka_unit_test(ranks_that_disagree_are_told),
        cmocka_unit_test(a_missing_rank_is_a_timeout),
        cmocka_unit_test(a_rank_that_never_dials_is_a_timeout),
        cmocka_unit_test(bad_arguments_are_refused_before_any_exchange)};
    const struct CMUnitTest core_tests[] = {
        cmocka_unit_test(the_deadline_holds_while_the_plugin_blocks_and_its_thread_cleans_up),
        cmocka_unit_test(slots_are_those_that_the_plugin_filled)};

    if (argc < 2 || strcmp(argv[1], "core") != 0)
        return cmocka_run_group_tests(strict_tests, NULL, NULL);
    setenv("SPECIMEN", "CREATE_BLOCKS,UPSTREAM_SLOTS,SHORT_CHANNEL_TABLE", 1);
    setenv("HCOMM_NIC_PLUGIN_SO", HCOMM_BUILD_DIR "/tests/conform/libspecimen.so", 1);
    setenv("HCOMM_NIC_LAYERS", "validate", 1); /* which wraps the absent slots too */
    return cmocka_run_group_tests(core_tests, NULL, NULL);
}
