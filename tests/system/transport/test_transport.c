/* Moving data. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit_dma.h"
#include "side.h"

enum {
    GUARD = 64,
    THREADS = 6,
    THREAD_BYTES = 70000,
    THREAD_ROUNDS = 40,
    SUM_COUNT = 9001,
};

/* A write to `to`, and a read of it back, each between guards that must stay zero. */
static void round_trip(uint64_t buffer, uint64_t from, uint64_t to, uint64_t bytes, uint64_t seed)
{
    const ChannelHandle channel = me.channels[0];

    THERE(DO_FILL, buffer, to - GUARD, bytes + 2 * GUARD, 0);
    HERE(DO_FILL, buffer, from, bytes, seed);
    OK(HcommWriteNbi(channel, me.remote[buffer] + to, me.memory[buffer] + from, bytes));
    OK(HcommChannelFence(channel));
    OK(THERE(DO_CHECK, buffer, to, bytes, seed));
    OK(THERE(DO_CHECK, buffer, to - GUARD, GUARD, 0));
    OK(THERE(DO_CHECK, buffer, to + bytes, GUARD, 0));

    HERE(DO_FILL, buffer, from - GUARD, bytes + 2 * GUARD, 0);
    OK(HcommReadNbi(channel, me.memory[buffer] + from, me.remote[buffer] + to, bytes));
    OK(HcommChannelFence(channel));
    OK(HERE(DO_CHECK, buffer, from, bytes, seed));
    OK(HERE(DO_CHECK, buffer, from - GUARD, GUARD, 0));
    OK(HERE(DO_CHECK, buffer, from + bytes, GUARD, 0));
}

static void odd_sizes_arrive_with_guards(void **state)
{
    static const uint64_t sizes[] = {1,     3,     8,      31,      32,         33,    57,
                                     1023,  1024,  1025,   8191,    8193,       32744, 32745,
                                     65535, 65537, 262145, MIB + 7, 5 * MIB + 3};
    uint64_t random = 1;
    (void)state;

    pair_connect(6 * MIB, 1);
    for (uint64_t buffer = 0; buffer < BUFFERS; buffer++) {
        for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++)
            round_trip(buffer, GUARD + test_random(&random) % 4099, GUARD + test_random(&random) % 4099,
                       sizes[i], i + 1);
    }
}

static void a_lone_write_arrives_with_no_further_call(void **state)
{
    (void)state;
    pair_connect(MIB, 1);
    for (uint64_t bytes = 8; bytes <= MIB; bytes *= 50) {
        HERE(DO_FILL, 0, 0, bytes, bytes);
        OK(HcommWriteNbi(me.channels[0], me.remote[0], me.memory[0], bytes));
        OK(THERE(DO_AWAIT_DATA, 0, 0, bytes, bytes));
        OK(HcommChannelFence(me.channels[0]));
    }
}

static void notifies_count_per_index_in_any_order(void **state)
{
    (void)state;
    pair_connect(MIB, 1);
    assert_int_equal(THERE(DO_WAIT, 0, 3, 0), HCCL_E_TIMEOUT);
    for (uint32_t i = 0; i < 3; i++)
        OK(HcommChannelNotifyRecord(me.channels[0], 3));
    OK(HcommChannelNotifyRecord(me.channels[0], NOTIFY_NUM - 1));
    OK(THERE(DO_WAIT, 0, NOTIFY_NUM - 1, WAIT_S));
    assert_int_equal(THERE(DO_WAIT, 0, 0, 0), HCCL_E_TIMEOUT);
    for (uint32_t i = 0; i < 3; i++)
        OK(THERE(DO_WAIT, 0, 3, 0));
    assert_int_equal(THERE(DO_WAIT, 0, 3, 0), HCCL_E_TIMEOUT);

    /* The default timeout reaches the plugin, and a timeout leaves the channel usable. */
    OK(HcommSetNotifyWaitTimeOut(1.5F));
    assert_int_equal(HcommChannelNotifyWaitOnThreadWithDefaultTimeout(0, me.channels[0], 1), HCCL_E_TIMEOUT);
    OK(THERE(DO_RECORD, 0, 1));
    OK(HERE(DO_WAIT, 0, 1, WAIT_S));
}

/* The two kinds of memory take different ways on the built-in transport. */
static void a_notify_never_overtakes_earlier_writes(void **state)
{
    (void)state;
    pair_connect(2 * MIB, 1);
    for (uint64_t round = 1; round <= 20; round++) {
        const uint64_t bytes = 2 * MIB - round;
        HERE(DO_FILL, 0, 0, bytes, round);
        HERE(DO_FILL, 1, 0, 8, round);
        peer_order(DO_WAIT, (const uint64_t[4]){0, 2, WAIT_S});
        peer_order(DO_CHECK, (const uint64_t[4]){0, 0, bytes, round});
        OK(HcommWriteNbi(me.channels[0], me.remote[0], me.memory[0], bytes));
        OK(round % 2 ? HcommWriteWithNotifyNbi(me.channels[0], me.remote[1], me.memory[1], 8, 2)
                     : HcommChannelNotifyRecord(me.channels[0], 2));
        OK(peer_answer());
        OK(peer_answer());
        OK(HcommChannelFence(me.channels[0]));
    }
}

static void a_batch_runs_in_order_or_not_at_all(void **state)
{
    HcommBatchTransferDesc batch[3] = {{.transType = HCOMM_TRANSFER_TYPE_WRITE},
                                       {.transType = HCOMM_TRANSFER_TYPE_WRITE},
                                       {.transType = HCOMM_TRANSFER_TYPE_NOTIFY_RECORD}};
    (void)state;

    pair_connect(MIB, 1);
    for (int i = 0; i < BUFFERS; i++) {
        HERE(DO_FILL, i, 0, 5000, 7);
        batch[i].transferInfo.write.dst = me.remote[i];
        batch[i].transferInfo.write.src = me.memory[i];
        batch[i].transferInfo.write.len = 5000;
    }
    batch[2].transferInfo.notifyRecord.notifyIdx = NOTIFY_NUM;
    assert_int_equal(HcommBatchTransferOnThread(0, me.channels[0], batch, 3), HCCL_E_PARA);
    OK(HcommChannelFence(me.channels[0]));
    OK(THERE(DO_CHECK, 0, 0, 5000, 0));

    batch[2].transferInfo.notifyRecord.notifyIdx = 4;
    OK(HcommBatchTransferOnThread(0, me.channels[0], batch, 3));
    OK(THERE(DO_WAIT, 0, 4, WAIT_S));
    OK(THERE(DO_CHECK, 0, 0, 5000, 7));
    OK(THERE(DO_CHECK, 1, 0, 5000, 7));
}

struct worker {
    pthread_t thread;
    uint64_t index;
    uint64_t failures;
};

/* Each has its own range and notify index, and all add into one vector at an odd address. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    const ChannelHandle channel = me.channels[0];
    const uint64_t buffer = worker->index % BUFFERS;
    const uint64_t at = MIB + worker->index * THREAD_BYTES;
    uint64_t random = worker->index;

    for (uint64_t round = 1; round <= THREAD_ROUNDS; round++) {
        const uint64_t bytes = 1 + test_random(&random) % (round % 4 ? 2000 : THREAD_BYTES);
        HERE(DO_FILL, buffer, at, bytes, round);
        worker->failures += HcommWriteWithNotifyNbi(channel, me.remote[buffer] + at, me.memory[buffer] + at,
                                                    bytes, (uint32_t)worker->index) != 0;
        worker->failures += HcommWriteReduceOnThread(0, channel, me.remote[buffer] + 3, me.memory[0],
                                                     SUM_COUNT, HCOMM_DATA_TYPE_INT64, HCOMM_REDUCE_SUM) != 0;
        worker->failures += HcommChannelFence(channel) != 0;
        HERE(DO_FILL, buffer, at, bytes, 0);
        worker->failures += HcommReadNbi(channel, me.memory[buffer] + at, me.remote[buffer] + at, bytes) != 0;
        worker->failures += HcommChannelFence(channel) != 0;
        worker->failures += HERE(DO_CHECK, buffer, at, bytes, round) != 0;
    }
    return NULL;
}

static void many_threads_share_a_channel(void **state)
{
    struct worker workers[THREADS] = {0};
    (void)state;

    pair_connect(2 * MIB, 1);
    int64_t *terms = (int64_t *)(void *)me.memory[0];
    for (int64_t i = 0; i < SUM_COUNT; i++)
        terms[i] = i - 4000;
    for (uint64_t i = 0; i < THREADS; i++) {
        workers[i].index = i;
        OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    }
    for (uint64_t i = 0; i < THREADS; i++)
        OK(pthread_join(workers[i].thread, NULL));
    for (uint64_t i = 0; i < THREADS; i++) {
        OK(workers[i].failures);
        for (int round = 0; round < THREAD_ROUNDS; round++)
            OK(THERE(DO_WAIT, 0, i, WAIT_S));
        assert_int_equal(THERE(DO_WAIT, 0, i, 0), HCCL_E_TIMEOUT);
    }
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        OK(HcommReadReduceOnThread(0, me.channels[0], terms, me.remote[buffer] + 3, SUM_COUNT,
                                   HCOMM_DATA_TYPE_INT64, HCOMM_REDUCE_SUM));
    OK(HcommChannelFence(me.channels[0]));
    for (int64_t i = 0; i < SUM_COUNT; i++)
        assert_int_equal(terms[i], (i - 4000) * (1 + THREADS * THREAD_ROUNDS));
}

static void stream_both_ways(uint64_t bytes, uint64_t rounds)
{
    pair_connect(2 * bytes, 1);
    for (uint64_t reads = 0; reads < 2; reads++) {
        HERE(DO_FILL, 0, 0, bytes, 1 + reads);
        THERE(DO_FILL, 0, 0, bytes, 3 + reads);
        peer_order(DO_STREAM, (const uint64_t[4]){bytes, rounds, reads});
        OK(HERE(DO_STREAM, bytes, rounds, reads));
        OK(peer_answer());
        OK(HERE(DO_CHECK, 0, bytes, bytes, 3 + reads));
        OK(THERE(DO_CHECK, 0, bytes, bytes, 1 + reads));
    }
}

static void both_sides_stream_at_once(void **state)
{
    (void)state;
    stream_both_ways(16 * MIB, 2);
    pair_close(NULL);
    stream_both_ways(1500, 3000); /* more than any queue holds */
}

static void both_sides_stream_gigabytes_at_once(void **state)
{
    (void)state;
    stream_both_ways(512 * MIB, 4);
}

static void one_transfer_exceeds_4_gib(void **state)
{
    const uint64_t bytes = (UINT64_C(4) << 30) + 12345;
    (void)state;
    /* Only the built-in transport tells the two kinds of memory apart. */
    for (uint64_t buffer = 0; buffer <= (test_protocol == COMM_PROTOCOL_PCIE); buffer++) {
        pair_connect(bytes + 1024, 1);
        round_trip(buffer, 101, 303, bytes, 5);
        pair_close(NULL);
    }
}

static void *transfer_under_seccomp(void *failures)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 1), /* where there is no vDSO */
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
    };
    const ChannelHandle channel = me.channels[0];
    int count = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) != 0;

    for (int i = 0; i < 1000; i++) {
        count += HcommWriteWithNotifyNbi(channel, me.remote[1], me.memory[1], 4096, 0) != 0;
        count += HcommWriteReduceOnThread(0, channel, me.remote[1] + 4096, me.memory[1], 64,
                                          HCOMM_DATA_TYPE_INT8, HCOMM_REDUCE_MAX) != 0;
        count += HcommReadNbi(channel, me.memory[1] + 8192, me.remote[1], 4096) != 0;
        count += HcommChannelFence(channel) != 0;
    }
    *(int *)failures = count;
    return NULL; /* the filter ends the thread here at the latest */
}

static void shared_memory_needs_no_system_call_and_no_peer(void **state)
{
    pthread_t thread;
    int failures = -1;
    (void)state;

    pair_connect(MIB, 1);
    round_trip(1, GUARD, GUARD, 8, 1);
    OK(kill(peer_pid, SIGSTOP));
    assert_int_equal(waitpid(peer_pid, NULL, WUNTRACED), peer_pid);
    HERE(DO_FILL, 1, 0, 4096, 9);
    OK(pthread_create(&thread, NULL, transfer_under_seccomp, &failures));
    OK(pthread_join(thread, NULL));
    OK(failures);
    OK(HERE(DO_CHECK, 1, 8192, 4096, 9));
}

/* A wait leaves a ping in the ring, which is nothing that a notify has to follow. */
static void an_unanswered_ping_does_not_hold_shared_memory_up(void **state)
{
    (void)state;
    setenv("HCOMM_NIC_SHM_PEER_TIMEOUT_MS", "6000", 1); /* a ping after 750 ms */
    pair_connect(MIB, 1);
    unsetenv("HCOMM_NIC_SHM_PEER_TIMEOUT_MS");
    round_trip(1, GUARD, GUARD, 8, 1);
    round_trip(0, GUARD, GUARD, 8, 2);
    OK(kill(peer_pid, SIGSTOP));
    assert_int_equal(waitpid(peer_pid, NULL, WUNTRACED), peer_pid);
    assert_int_equal(HcommChannelNotifyWait(me.channels[0], 1, 1), HCCL_E_TIMEOUT);
    OK(HcommWriteWithNotifyNbi(me.channels[0], me.remote[1], me.memory[1], 4096, 1));
    OK(HcommChannelFence(me.channels[0]));
    OK(kill(peer_pid, SIGCONT));
    OK(THERE(DO_WAIT, 0, 1, WAIT_S));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest quick[] = {
        cmocka_unit_test_teardown(odd_sizes_arrive_with_guards, pair_close),
        cmocka_unit_test_teardown(a_lone_write_arrives_with_no_further_call, pair_close),
        cmocka_unit_test_teardown(notifies_count_per_index_in_any_order, pair_close),
        cmocka_unit_test_teardown(a_notify_never_overtakes_earlier_writes, pair_close),
        cmocka_unit_test_teardown(a_batch_runs_in_order_or_not_at_all, pair_close),
        cmocka_unit_test_teardown(many_threads_share_a_channel, pair_close),
        cmocka_unit_test_teardown(both_sides_stream_at_once, pair_close),
    };
    const struct CMUnitTest built_in[] = {
        cmocka_unit_test_teardown(shared_memory_needs_no_system_call_and_no_peer, pair_close),
        cmocka_unit_test_teardown(an_unanswered_ping_does_not_hold_shared_memory_up, pair_close),
    };
    const struct CMUnitTest large[] = {
        cmocka_unit_test_teardown(one_transfer_exceeds_4_gib, pair_close),
        cmocka_unit_test_teardown(both_sides_stream_gigabytes_at_once, pair_close),
    };
    const char *pattern = argc > 3 ? argv[3] : "*";
    struct rlimit files;

    if (argc < 2) {
        fputs("Usage: test_transport PROTOCOL [ADDRESS [CASE_PATTERN | --large]]\n", stderr);
        return 2;
    }
    test_protocol = (CommProtocol)strtol(argv[1], NULL, 10);
    test_address = argc > 2 ? argv[2] : test_address;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (strcmp(pattern, "--peer") == 0)
        return peer_main();
    if (strcmp(pattern, "--large") == 0)
        return cmocka_run_group_tests(large, NULL, NULL);

    cmocka_set_test_filter(pattern);
    int failed = cmocka_run_group_tests(quick, NULL, NULL);
#if defined(KIT_THREAD_SANITIZER) || defined(__SANITIZE_ADDRESS__)
    (void)built_in; /* a sanitizer makes system calls of its own */
#else
    if (test_protocol == COMM_PROTOCOL_PCIE)
        failed += cmocka_run_group_tests(built_in, NULL, NULL);
#endif
    failed += run_connecting_tests();
    failed += run_device_memory_tests();
    failed += run_region_tests();
    failed += run_sharing_tests();
    return failed + run_failure_tests() != 0;
}
