/* SPDX-License-Identifier: Apache-2.0 */
/* A peer reaches what it was given, with those rights, for as long as that lasts, and whatever overlaps it.
 */
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit_base.h"
#include "rig.h"
#include "scratch.h"

enum {
    POOL_BYTES = 128 << 10,
    SLICE_BYTES = 32 << 10,
};

TEST(a_revoked_import_reaches_no_later_registration)
{
    for (int round = 0; round < 3 * RIG_MEMORY_KINDS; round++) {
        const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
        uint8_t *pool = rig_memory((enum rig_memory)(round % RIG_MEMORY_KINDS), POOL_BYTES);
        uint8_t *local = rig_memory(RIG_HEAP, POOL_BYTES);
        HcommMemHandle lent = rig_lend(&pair, pool, POOL_BYTES);

        rig_register(pair.peer, local, POOL_BYTES);
        OK(rig_read(&pair, local, pool, 64));
        OK(HcommMemUnreg(pair.owner, lent));
        memset(pool, 5, POOL_BYTES);
        memset(local, 1, POOL_BYTES);
        rig_register(pair.owner, pool, POOL_BYTES);

        int32_t result = 0;
        if (round / RIG_MEMORY_KINDS == 0)
            result = HcommWriteNbi(pair.at_peer, pool, local, 8);
        else if (round / RIG_MEMORY_KINDS == 1)
            result = HcommReadNbi(pair.at_peer, local, pool, 4096);
        else
            result = HcommWriteReduceOnThread(0, pair.at_peer, pool, local, 64, HCOMM_DATA_TYPE_INT8,
                                              HCOMM_REDUCE_SUM);
        assert_int_not_equal(result != 0 ? result : HcommChannelFence(pair.at_peer), 0);
        assert_true(rig_is_all(pool, POOL_BYTES, 5) && rig_is_all(local, POOL_BYTES, 1));
    }
}

TEST(a_revoked_slice_is_not_saved_by_an_arena_that_the_peer_lacks)
{
    for (enum rig_memory kind = 0; kind < RIG_MEMORY_KINDS; kind++) {
        const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
        uint8_t *pool = rig_memory(kind, POOL_BYTES);
        uint8_t *local = memset(rig_memory(RIG_HEAP, POOL_BYTES), 1, POOL_BYTES);

        rig_register(pair.peer, local, POOL_BYTES);
        rig_register(pair.owner, pool, POOL_BYTES);
        rig_import(rig_connect(test_protocol, pair.owner, NULL).peer, pair.owner,
                   rig_register(pair.owner, pool, POOL_BYTES));
        OK(HcommMemUnreg(pair.owner, rig_lend(&pair, pool + 4096, 4096)));
        assert_int_not_equal(rig_write(&pair, pool + 4096, local, 64), 0);
        assert_true(rig_is_all(pool, POOL_BYTES, 0));
    }
}

TEST(a_revoked_import_is_not_saved_by_one_that_was_given_up)
{
    const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
    uint8_t *pool = rig_memory(RIG_HEAP, POOL_BYTES);
    uint8_t *local = rig_memory(RIG_HEAP, POOL_BYTES);

    rig_register(pair.peer, local, POOL_BYTES);
    OK(HcommMemUnreg(pair.owner, rig_lend(&pair, pool, POOL_BYTES)));
    const struct rig_descriptor later =
        rig_import(pair.peer, pair.owner, rig_register(pair.owner, pool, POOL_BYTES));
    OK(rig_write(&pair, pool, local, 64));
    OK(HcommMemUnimport(pair.peer, later.data, later.bytes));
    assert_int_not_equal(rig_write(&pair, pool, memset(local, 1, 64), 64), 0);
    assert_true(rig_is_all(pool, POOL_BYTES, 0));
}

TEST(either_of_two_regions_may_end_before_the_channel_exists)
{
    for (int round = 0; round < 4; round++) {
        struct rig_pair pair = {rig_endpoint(test_protocol), rig_endpoint(test_protocol), 0, 0};
        uint8_t *pool = rig_memory((enum rig_memory)(round % 2), POOL_BYTES);
        uint8_t *local = memset(rig_memory(RIG_HEAP, POOL_BYTES), 7, POOL_BYTES);
        HcommMemHandle both[2];

        rig_register(pair.peer, local, POOL_BYTES);
        both[0] = rig_lend(&pair, pool, POOL_BYTES);
        both[1] = rig_lend(&pair, pool + 4096, 4096);
        OK(HcommMemUnreg(pair.owner, both[round / 2]));
        pair = rig_connect(test_protocol, pair.owner, pair.peer);
        OK(rig_write(&pair, pool + 4096, local, 64));
        assert_true(rig_is_all(pool + 4096, 64, 7));
    }
}

struct modelled_region {
    size_t start, bytes;
    HcommMemHandle handle; /* NULL once it is unregistered */
    bool imported;
    struct rig_descriptor descriptor;
};

static void change_region(const struct rig_pair *pair, uint8_t *pool, struct modelled_region *region,
                          uint64_t *random)
{
    if (region->handle != NULL && (!region->imported || test_random(random) % 3 != 0)) {
        OK(HcommMemUnreg(pair->owner, region->handle));
        region->handle = NULL;
    } else if (region->imported) {
        OK(HcommMemUnimport(pair->peer, region->descriptor.data, region->descriptor.bytes));
        region->imported = false;
    } else {
        region->start = test_random(random) % 8 * (POOL_BYTES / 16);
        region->bytes = (1 + test_random(random) % 8) * (POOL_BYTES / 16);
        region->handle = rig_register(pair->owner, pool + region->start, region->bytes);
        region->descriptor = rig_import(pair->peer, pair->owner, region->handle);
        region->imported = true;
    }
}

/* Whatever has happened to the others, a region that is both registered and imported works. */
TEST(overlapping_regions_are_independent)
{
    for (enum rig_memory kind = 0; kind < RIG_MEMORY_KINDS; kind++) {
        struct rig_pair pairs[2] = {rig_connect(test_protocol, NULL, NULL)};
        uint8_t *pool = rig_memory(kind, POOL_BYTES);
        uint8_t *local = rig_memory(RIG_HEAP, POOL_BYTES);
        struct modelled_region regions[6] = {{0}};
        uint64_t random = 11 + kind;
        size_t transfers = 0;

        pairs[1] = rig_connect(test_protocol, pairs[0].owner, pairs[0].peer);
        rig_register(pairs[0].peer, local, POOL_BYTES);
        for (int step = 1; step <= 120; step++) {
            const struct rig_pair *pair = &pairs[test_random(&random) % 2];
            change_region(pair, pool, &regions[test_random(&random) % 6], &random);
            for (const struct modelled_region *region = regions; region < regions + 6; region++) {
                if (region->handle == NULL || !region->imported)
                    continue;
                const size_t bytes = 1 + test_random(&random) % (step % 2 ? 16 : 4096);
                uint8_t *remote = pool + region->start + test_random(&random) % (region->bytes - bytes);
                memset(local, step, bytes);
                OK(rig_write(pair, remote, local, bytes));
                OK(HcommWriteReduceOnThread(0, pair->at_peer, remote, local, bytes, HCOMM_DATA_TYPE_UINT8,
                                            HCOMM_REDUCE_SUM));
                OK(rig_read(pair, local + 8192, remote, bytes));
                assert_true(rig_is_all(local + 8192, bytes, (uint8_t)(2 * step)));
                transfers++;
            }
        }
        assert_in_range(transfers, 100, 720);
    }
}

struct traffic {
    struct rig_pair pair;
    uint8_t *remote, *local;
    _Atomic bool stop;
    _Atomic uint64_t rounds;
    _Atomic int32_t result;
};

static void *keep_transferring(void *argument)
{
    struct traffic *traffic = argument;

    while (!traffic->stop && traffic->result == 0) {
        for (size_t bytes = 2; bytes <= SLICE_BYTES && traffic->result == 0; bytes *= 4)
            traffic->result = HcommWriteNbi(traffic->pair.at_peer, traffic->remote, traffic->local, bytes);
        if (traffic->result == 0)
            traffic->result = rig_read(&traffic->pair, traffic->local + 8192, traffic->remote, 2048);
        traffic->rounds++;
    }
    return NULL;
}

TEST(slices_come_and_go_under_traffic_to_their_arenas)
{
    for (enum rig_memory kind = 0; kind < RIG_MEMORY_KINDS; kind++) {
        struct traffic traffic = {.pair = rig_connect(test_protocol, NULL, NULL),
                                  .remote = rig_memory(kind, POOL_BYTES),
                                  .local = rig_memory(RIG_HEAP, POOL_BYTES)};
        const struct rig_pair *pair = &traffic.pair;
        pthread_t thread;

        rig_register(pair->peer, traffic.local, POOL_BYTES);
        rig_lend(pair, traffic.remote, POOL_BYTES);
        OK(pthread_create(&thread, NULL, keep_transferring, &traffic));
        for (int round = 0; round < 24 && traffic.result == 0; round++) {
            HcommMemHandle mine = rig_register(pair->peer, traffic.local, SLICE_BYTES);
            HcommMemHandle theirs = rig_register(pair->owner, traffic.remote, SLICE_BYTES);
            const struct rig_descriptor slice = rig_import(pair->peer, pair->owner, theirs);
            for (const uint64_t before = traffic.rounds; traffic.rounds < before + 2 && traffic.result == 0;)
                usleep(50);
            if (round % 3 == 0)
                OK(HcommMemUnreg(pair->peer, mine));
            if (round % 2 == 0)
                OK(HcommMemUnreg(pair->owner, theirs));
            OK(HcommMemUnimport(pair->peer, slice.data, slice.bytes));
            if (round % 2 != 0)
                OK(HcommMemUnreg(pair->owner, theirs));
            if (round % 3 != 0)
                OK(HcommMemUnreg(pair->peer, mine));
        }
        traffic.stop = true;
        OK(pthread_join(thread, NULL));
        OK(traffic.result);
    }
}

static void stop_peer(void)
{
    OK(kill(peer_pid, SIGSTOP));
    assert_int_equal(waitpid(peer_pid, NULL, WUNTRACED), peer_pid);
}

TEST(a_slice_may_end_while_the_peer_is_stopped)
{
    pair_connect(MIB, 1);
    me.handles[1] = rig_register(me.endpoint, me.memory[1], 64);
    OK(HERE(DO_EXPORT, 1));
    OK(THERE(DO_IMPORT, 1));
    OK(THERE(DO_WRITE_SECOND, 0));
    THERE(DO_FILL, 0, 0, 8, 3);
    stop_peer();
    OK(HERE(DO_UNREGISTER, 1));
    peer_order(DO_WRITE_SECOND, (const uint64_t[4]){0});
    OK(kill(peer_pid, SIGCONT));
    OK(peer_answer());
    OK(HERE(DO_CHECK, 1, 0, 8, 3));
}

TEST(a_late_answer_does_not_land_in_a_later_registration)
{
    pair_connect(MIB, 1);
    THERE(DO_FILL, 0, 0, 4096, 7);
    stop_peer();
    OK(HcommReadNbi(me.channels[0], me.memory[0], me.remote[0], 4096));
    OK(HERE(DO_UNREGISTER, 0));
    HERE(DO_FILL, 0, 0, 4096, 9);
    rig_register(me.endpoint, me.memory[0], MIB);
    OK(kill(peer_pid, SIGCONT));
    assert_int_not_equal(HcommChannelFence(me.channels[0]), 0);
    OK(HERE(DO_CHECK, 0, 0, 4096, 9));
}

TEST(each_region_has_its_own_rights)
{
    for (enum rig_memory kind = 0; kind < RIG_MEMORY_KINDS; kind++) {
        const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
        uint8_t *pool = rig_memory(kind, POOL_BYTES);
        uint8_t *local = memset(rig_memory(RIG_HEAP, POOL_BYTES), 7, POOL_BYTES);
        uint8_t *fixed = pool + POOL_BYTES / 2;

        OK(mprotect(fixed, POOL_BYTES / 2, PROT_READ));
        OK(mprotect(local + POOL_BYTES / 2, POOL_BYTES / 2, PROT_READ));
        rig_register(pair.peer, local, POOL_BYTES / 2);
        rig_register(pair.peer, local, POOL_BYTES);
        rig_lend(&pair, pool, POOL_BYTES / 2);
        rig_lend(&pair, pool, POOL_BYTES);

        OK(rig_write(&pair, pool, local + POOL_BYTES / 2, 64));
        assert_int_equal(rig_write(&pair, fixed, local, 64), HCCL_E_PARA);
        assert_int_equal(HcommWriteReduceOnThread(0, pair.at_peer, fixed, local, 1, HCOMM_DATA_TYPE_INT8,
                                                  HCOMM_REDUCE_SUM),
                         HCCL_E_PARA);
        OK(rig_read(&pair, local, fixed, 64));
        assert_true(rig_is_all(pool, 64, 7) && rig_is_all(fixed, 64, 0) && rig_is_all(local, 64, 0));
    }
}

TEST(a_mapping_past_the_end_of_its_file_is_refused)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    EndpointHandle endpoint = rig_endpoint(test_protocol);
    HcommMemHandle handle = NULL;
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/short", scratch_folder());
    for (int round = 0; round < 4; round++) {
        FILE *file = round % 2 ? fopen(path, "w+e") : fdopen(memfd_create("short", MFD_CLOEXEC), "r+");
        assert_non_null(file);
        OK(ftruncate(fileno(file), (off_t)page + 1));
        uint8_t *start = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, round / 2 ? MAP_SHARED : MAP_PRIVATE,
                              fileno(file), 0);
        assert_int_equal(
            HcommMemReg(endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, start, 2 * page + 1}, &handle),
            HCCL_E_PARA);
        if (is_ours_alone()) /* a kernel may refuse to pin a file's pages */
            OK(HcommMemUnreg(endpoint, rig_register(endpoint, start, 2 * page)));
        OK(munmap(start, 4 * page));
        OK(fclose(file));
    }
}

struct flag_watch {
    _Atomic uint64_t *flag;
    _Atomic uint64_t seen;
    _Atomic bool stop;
};

__attribute__((no_sanitize("thread"))) static void *take_flags(void *argument)
{
    struct flag_watch *watch = argument;

    while (!watch->stop || *watch->flag != 0)
        watch->seen += atomic_exchange(watch->flag, 0) != 0;
    return NULL;
}

/* It takes luck to catch a second store, so the kit's own tests also show each way to one. */
TEST(a_flag_is_seen_once)
{
    for (enum rig_memory kind = 0; kind < RIG_MEMORY_KINDS; kind++) {
        const struct rig_pair pair = rig_connect(test_protocol, NULL, NULL);
        struct flag_watch watch = {.flag = (_Atomic uint64_t *)(void *)rig_memory(kind, 8)};
        uint8_t *ones = memset(rig_memory(RIG_HEAP, 8), 1, 8);
        const uint64_t until_ns = kit_now_ns() + 200 * KIT_NS_PER_MS;
        uint64_t written = 0;
        pthread_t thread;

        rig_register(pair.peer, ones, 8);
        rig_lend(&pair, (void *)watch.flag, 8);
        OK(pthread_create(&thread, NULL, take_flags, &watch));
        int32_t result = 0;
        for (; result == 0 && kit_now_ns() < until_ns; written++) {
            result = rig_write(&pair, (void *)watch.flag, ones, (size_t)1 << written % 4);
            while (result == 0 && *watch.flag != 0)
                sched_yield();
        }
        watch.stop = true;
        OK(pthread_join(thread, NULL));
        OK(result);
        assert_int_equal(watch.seen, written);
    }
}

int run_region_tests(void)
{
    const struct CMUnitTest regions[] = {
        RIG_TEST(a_revoked_import_reaches_no_later_registration),
        RIG_TEST(a_revoked_slice_is_not_saved_by_an_arena_that_the_peer_lacks),
        RIG_TEST(a_revoked_import_is_not_saved_by_one_that_was_given_up),
        RIG_TEST(either_of_two_regions_may_end_before_the_channel_exists),
        RIG_TEST(overlapping_regions_are_independent),
        RIG_TEST(slices_come_and_go_under_traffic_to_their_arenas),
        RIG_TEST(a_slice_may_end_while_the_peer_is_stopped),
        RIG_TEST(a_mapping_past_the_end_of_its_file_is_refused),
    };
    /* A NIC pins only what is writable, and answers a read by itself. */
    const struct CMUnitTest in_software[] = {
        RIG_TEST(each_region_has_its_own_rights),
        RIG_TEST(a_late_answer_does_not_land_in_a_later_registration),
    };
    /* Soft-RoCE, at 192.0.2.1, copies with the kernel's memcpy. */
    const struct CMUnitTest on_loopback[] = {RIG_TEST(a_flag_is_seen_once)};

    int failed = cmocka_run_group_tests(regions, NULL, NULL);
    if (strncmp(test_address, "127.", 4) == 0)
        failed += cmocka_run_group_tests(on_loopback, NULL, NULL);
    return failed + (is_ours_alone() ? cmocka_run_group_tests(in_software, NULL, NULL) : 0);
}
