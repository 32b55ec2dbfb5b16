/* Bad arguments and bad peers. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit_base.h"
#include "side.h"

static void bad_transfers_touch_nothing(void **state)
{
    uint8_t unregistered[8] = {1};
    (void)state;

    pair_connect(MIB, 1);
    const ChannelHandle channel = me.channels[0];
    for (int i = 0; i < BUFFERS; i++) {
        uint8_t *here = me.memory[i];
        uint8_t *there = me.remote[i];
        HERE(DO_FILL, i, 0, MIB, 1);
        assert_int_equal(HcommWriteNbi(channel, NULL, here, 8), HCCL_E_PTR);
        assert_int_equal(HcommReadNbi(channel, NULL, there, 8), HCCL_E_PTR);
        assert_int_equal(HcommWriteNbi(channel, there, unregistered, 8), HCCL_E_PARA);
        assert_int_equal(HcommWriteNbi(channel, there + MIB - 7, here, 8), HCCL_E_PARA);
        assert_int_equal(HcommWriteNbi(channel, there - 1, here, 8), HCCL_E_PARA);
        assert_int_equal(HcommWriteNbi(channel, there, here, UINT64_MAX), HCCL_E_PARA);
        assert_int_equal(HcommReadNbi(channel, here + MIB - 7, there, 8), HCCL_E_PARA);
        assert_int_equal(HcommWriteWithNotifyNbi(channel, there, here, 8, NOTIFY_NUM), HCCL_E_PARA);
        assert_int_equal(HcommWriteReduceOnThread(0, channel, there, here, UINT64_C(1) << 61,
                                                  HCOMM_DATA_TYPE_FP64, HCOMM_REDUCE_SUM),
                         HCCL_E_PARA);
        assert_int_equal(
            HcommWriteReduceOnThread(0, channel, there, here, 1, HCOMM_DATA_TYPE_HIF8, HCOMM_REDUCE_SUM),
            HCCL_E_NOT_SUPPORT);
        OK(HcommWriteNbi(channel, there, here, 0));
        OK(HcommChannelFence(channel));
        OK(THERE(DO_CHECK, i, 0, MIB, 0));
        OK(HERE(DO_CHECK, i, 0, MIB, 1));
    }
    assert_int_equal(HERE(DO_WAIT, 0, NOTIFY_NUM, 1), HCCL_E_PARA);
    assert_int_equal(HcommBatchTransferOnThread(0, channel, NULL, 1), HCCL_E_PTR);
}

static void bad_memory_calls_are_refused(void **state)
{
    uint8_t copy[512];
    HcommMemHandle handle = NULL;
    void *blob = NULL;
    uint32_t bytes = 0;
    CommMem mem;
    (void)state;

    HERE(DO_OPEN, MIB);
    assert_int_equal(HcommMemReg(me.endpoint, NULL, NULL, &handle), HCCL_E_PTR);
    assert_int_equal(HcommMemReg(me.endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, copy, 0}, &handle),
                     HCCL_E_PARA);
    OK(HcommMemExport(me.endpoint, me.handles[0], &blob, &bytes));
    memcpy(copy, blob, bytes);
    assert_int_equal(HcommMemImport(me.endpoint, copy, bytes - 1, &mem), HCCL_E_PARA);
    copy[bytes - 1] ^= 1;
    assert_int_equal(HcommMemImport(me.endpoint, copy, bytes, &mem), HCCL_E_PARA);
    copy[bytes - 1] ^= 1;
    OK(HcommMemImport(me.endpoint, copy, bytes, &mem));
    OK(HcommMemUnimport(me.endpoint, copy, bytes));
    assert_int_equal(HcommMemUnimport(me.endpoint, copy, bytes), HCCL_E_NOT_FOUND);
    OK(HcommMemUnreg(me.endpoint, me.handles[0]));
    assert_int_equal(HcommMemUnreg(me.endpoint, me.handles[0]), HCCL_E_NOT_FOUND);
    if (test_protocol == COMM_PROTOCOL_PCIE)
        assert_int_equal(HcommNicMemFree(me.memory[1]), HCCL_E_UNAVAIL);
}

static int32_t write_and_fence(ChannelHandle channel, uint64_t buffer, uint64_t bytes)
{
    const int32_t result = HcommWriteNbi(channel, me.remote[buffer], me.memory[buffer], bytes);
    return result != 0 ? result : HcommChannelFence(channel);
}

static void unregistered_memory_is_out_of_reach(void **state)
{
    (void)state;
    pair_connect(MIB, BUFFERS);
    for (uint64_t i = 0; i < BUFFERS; i++) {
        OK(write_and_fence(me.channels[i], i, 4096));
        OK(THERE(DO_UNREGISTER, i));
        HERE(DO_FILL, i, 0, 4096, 1);
        assert_int_not_equal(write_and_fence(me.channels[i], i, 4096), 0);
        OK(THERE(DO_CHECK, i, 0, MIB, 0));
    }
}

static void *kill_peer_later(void *delay_us)
{
    usleep((useconds_t)(uintptr_t)delay_us);
    kill(peer_pid, SIGKILL);
    return NULL;
}

/* One endpoint outlives them all. */
static void peers_killed_mid_transfer_fail_calls_and_successors_work(void **state)
{
    const char *wanted = getenv("TEST_SOAK_ROUNDS");
    const uint64_t rounds = wanted != NULL ? strtoull(wanted, NULL, 10) : 6;
    uint64_t random = 5;
    (void)state;

    for (uint64_t round = 0; round < rounds; round++) {
        const uint64_t until_ns = kit_now_ns() + WAIT_S * KIT_NS_PER_S;
        const uint64_t buffer = round % BUFFERS;
        const uint64_t bytes = 1 + test_random(&random) % (4 * MIB);
        pthread_t killer;

        pair_connect(4 * MIB, 2);
        HERE(DO_FILL, buffer, 0, bytes, round + 1);
        OK(write_and_fence(me.channels[0], buffer, bytes));
        OK(THERE(DO_CHECK, buffer, 0, bytes, round + 1));
        OK(pthread_create(&killer, NULL, kill_peer_later, (void *)(uintptr_t)(test_random(&random) % 5000)));
        while (write_and_fence(me.channels[0], buffer, bytes) == 0 && kit_now_ns() < until_ns)
            continue;
        OK(pthread_join(killer, NULL));
        const int64_t waited = HERE(DO_WAIT, 1, 0, WAIT_S);
        assert_true(waited != 0 && waited != HCCL_E_TIMEOUT);
        assert_int_not_equal(HcommChannelNotifyRecord(me.channels[0], 0), 0);
        peer_kill();
        OK(HcommChannelDestroy(me.channels, me.channel_count));
        me.channel_count = 0;
    }
}

static void set_peer_timeout(const char *text)
{
    const HcommNicCaps *caps = NULL;
    OK(HcommNicGetExtension(test_protocol, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION,
                            (const void **)&caps));
    for (uint32_t i = 0; i < caps->optionCount; i++) {
        if (strstr(caps->options[i].name, "_PEER_TIMEOUT_MS") != NULL)
            setenv(caps->options[i].name, text, 1);
    }
}

static void a_silent_peer_fails_the_wait_and_an_idle_one_does_not(void **state)
{
    (void)state;
    set_peer_timeout("800");
    pair_connect(MIB, 1);
    set_peer_timeout("");
    assert_int_equal(HERE(DO_WAIT, 0, 0, 1), HCCL_E_TIMEOUT);
    OK(kill(peer_pid, SIGSTOP));
    assert_int_equal(HERE(DO_WAIT, 0, 0, WAIT_S), HCCL_E_NETWORK);
}

static void a_failed_channel_leaves_its_buffers_alone(void **state)
{
    int64_t result;
    (void)state;

    set_peer_timeout("500");
    pair_connect(MIB, 1);
    set_peer_timeout("");
    OK(THERE(DO_FILL, 0, 0, 64, 7));
    OK(kill(peer_pid, SIGSTOP));
    assert_int_equal(waitpid(peer_pid, NULL, WUNTRACED), peer_pid);
    OK(HcommReadNbi(me.channels[0], me.memory[0], me.remote[0], 64));
    while ((result = HERE(DO_WAIT, 0, 0, 0)) == HCCL_E_TIMEOUT)
        usleep(1000);
    assert_int_equal(result, HCCL_E_NETWORK);
    OK(HERE(DO_FILL, 0, 0, 64, 9));
    OK(kill(peer_pid, SIGCONT));
    assert_int_not_equal(THERE(DO_WAIT, 0, 0, WAIT_S), 0);
    usleep(50000); /* for a late answer */
    assert_int_equal(HERE(DO_WAIT, 0, 0, 0), HCCL_E_NETWORK);
    OK(HERE(DO_CHECK, 0, 0, 64, 9));
}

static void destroy_needs_no_help_from_the_peer(void **state)
{
    (void)state;
    pair_connect(32 * MIB, 1);
    OK(kill(peer_pid, SIGSTOP));
    assert_int_equal(waitpid(peer_pid, NULL, WUNTRACED), peer_pid);
    OK(HcommWriteNbi(me.channels[0], me.remote[0], me.memory[0], 32 * MIB));
    OK(HERE(DO_CLOSE, 0));
}

static void a_fence_succeeds_after_the_peer_has_all_and_leaves(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 4; round++) {
        const uint64_t buffer = round % BUFFERS;
        pair_connect(MIB, 1);
        peer_order(DO_WAIT, (const uint64_t[4]){0, 0, WAIT_S});
        peer_order(DO_CLOSE, (const uint64_t[4]){0});
        OK(HcommWriteWithNotifyNbi(me.channels[0], me.remote[buffer], me.memory[buffer], 5000, 0));
        OK(peer_answer());
        OK(peer_answer());
        if (round >= 2)
            assert_int_equal(HERE(DO_WAIT, 0, 0, WAIT_S), HCCL_E_NETWORK);
        OK(HcommChannelFence(me.channels[0]));
        assert_int_not_equal(write_and_fence(me.channels[0], 0, 8), 0);
        pair_close(NULL);
    }
}

static void a_forked_child_does_not_hide_its_parents_death(void **state)
{
    (void)state;
    pair_connect(MIB, 1);
    OK(THERE(DO_FORK, 0));
    OK(kill(peer_pid, SIGKILL));
    assert_int_equal(HERE(DO_WAIT, 0, 0, 20), HCCL_E_NETWORK);
    peer_kill();
}

static void read_only_memory_is_a_source_and_never_a_target(void **state)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    HcommMemHandle handle = NULL;
    (void)state;

    pair_connect(MIB, 1);
    OK(mprotect(pages + page, page, PROT_NONE));
    assert_int_equal(HcommMemReg(me.endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, pages, page + 1}, &handle),
                     HCCL_E_PARA);
    OK(HcommMemReg(me.endpoint, NULL, &(CommMem){COMM_MEM_TYPE_HOST, pages, page}, &me.handles[0]));
    OK(HcommWriteNbi(me.channels[0], me.remote[0], pages, page));
    OK(HcommChannelFence(me.channels[0]));
    assert_int_equal(HcommReadNbi(me.channels[0], pages, me.remote[0], 8), HCCL_E_PARA);
    OK(HERE(DO_EXPORT, 0));
    OK(THERE(DO_IMPORT, 1));
    assert_int_equal(THERE(DO_WRITE_SECOND, 0), HCCL_E_PARA);
    munmap(pages, 2 * page);
}

static void a_bad_setting_is_refused(void **state)
{
    const EndpointDesc desc = endpoint_at(test_address);
    (void)state;
    set_peer_timeout("soon");
    const int32_t result = HcommEndpointCreate(&desc, &me.endpoint);
    set_peer_timeout("");
    assert_int_equal(result, HCCL_E_PARA);
}

int run_failure_tests(void)
{
    const struct CMUnitTest failures[] = {
        cmocka_unit_test_teardown(bad_transfers_touch_nothing, pair_close),
        cmocka_unit_test_teardown(bad_memory_calls_are_refused, pair_close),
        cmocka_unit_test_teardown(unregistered_memory_is_out_of_reach, pair_close),
        cmocka_unit_test_teardown(peers_killed_mid_transfer_fail_calls_and_successors_work, pair_close),
        cmocka_unit_test_teardown(a_silent_peer_fails_the_wait_and_an_idle_one_does_not, pair_close),
        cmocka_unit_test_teardown(a_failed_channel_leaves_its_buffers_alone, pair_close),
        cmocka_unit_test_teardown(destroy_needs_no_help_from_the_peer, pair_close),
        cmocka_unit_test_teardown(a_fence_succeeds_after_the_peer_has_all_and_leaves, pair_close),
        cmocka_unit_test_teardown(a_forked_child_does_not_hide_its_parents_death, pair_close),
        cmocka_unit_test_teardown(a_bad_setting_is_refused, pair_close),
    };
    /* Where software does the target's part. A NIC goes by keys and access flags. */
    const struct CMUnitTest in_software[] = {
        cmocka_unit_test_teardown(read_only_memory_is_a_source_and_never_a_target, pair_close),
    };
    const int failed = cmocka_run_group_tests(failures, NULL, NULL);
    return failed + (is_ours_alone() ? cmocka_run_group_tests(in_software, NULL, NULL) : 0);
}
