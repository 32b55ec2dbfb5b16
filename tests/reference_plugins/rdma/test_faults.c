/* Under each fault every call ends, an error names its cause, nothing leaks and a new channel works. */
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "mock_fabric.h"

enum {
    SOME_BYTES = 6000
};

/* RoCE's default is to retry for seconds. UB has no such attribute, and always waits for 8 s. */
static void retry_quickly(struct pair *pair, uint32_t retries)
{
    if (!is_roce())
        return;
    pair->a.desc.roceAttr.retryCnt = pair->b.desc.roceAttr.retryCnt = retries;
    pair->a.desc.roceAttr.retryInterval = pair->b.desc.roceAttr.retryInterval = 8;
}

static int32_t connect_and_exercise(struct pair *pair)
{
    TRY(connect_pair(pair));
    return exercise(pair, SOME_BYTES);
}

static void assert_failure_is_final(struct pair *pair)
{
    int32_t status = 0;
    assert_int_not_equal(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 8), 0);
    assert_int_not_equal(HcommChannelFence(pair->a.channel), 0);
    assert_int_equal(HcommChannelGetStatus(&pair->a.channel, 1, &status), 0);
    assert_int_equal(status, HCOMM_CHANNEL_STATUS_FAILED);

    const int32_t result = HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S);
    assert_true(result != 0 && result != HCCL_E_TIMEOUT);
}

static void every_call_may_fail(void **state)
{
    struct pair *pair = *state;
    const size_t refusals = mock_refusals();
    int failures = 0;

    set_option("QUEUE_DEPTH", "8"); /* so that receives are replaced too */
    set_option("STAGE_KIB", "16");
    for (int nth = 1;; nth++) {
        log_clear();
        use_fabric("", "", "{'kind': 'call', 'call': 'any', 'errno': 'EIO', 'nth': %d}", nth);
        if (connect_and_exercise(pair) != 0) {
            failures++;
            assert_logged("Input/output error");
            assert_int_equal(connect_and_exercise(pair), 0);
        }
        assert_nothing_leaks(pair);
        if (!log_has("failing as the fabric file asks"))
            break;
    }
    assert_true(failures > 30);
    assert_int_equal(mock_refusals(), refusals);
}

static void polling_may_fail(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "", "{'kind': 'call', 'call': '%s', 'nth': 5}",
               is_roce() ? "ibv_poll_cq" : "urma_poll_jfc");
    assert_int_not_equal(connect_and_exercise(pair), 0);
    assert_logged("refused to poll");
    assert_int_equal(connect_and_exercise(pair), 0);
}

static void each_failed_completion_is_named(void **state)
{
    static const struct {
        const char *status;
        const char *roce;
        const char *ub;
    } cases[] = {
        {"local_length", "local length", "local length"},
        {"local_operation", "local QP operation", "local operation"},
        {"local_access", "local protection", "local access"},
        {"bad_response", "bad response", "wrong length"},
        {"remote_invalid", "remote invalid request", "does not support"},
        {"remote_operation", "remote operation", "remote operation"},
        {"remote_access", "remote access", "remote access"},
        {"retry_exceeded", "retries exceeded", "retries exceeded"},
        {"rnr_exceeded", "RNR retry", "RNR retries"},
        {"flushed", "flushed", "flushed"},
        {"unsupported", NULL, "unsupported opcode"},
        {"local_poison", NULL, "local memory is poisoned"},
        {"remote_poison", NULL, "peer's memory is poisoned"},
    };
    struct pair *pair = *state;

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const char *cause = is_roce() ? cases[i].roce : cases[i].ub;
        if (cause == NULL)
            continue;
        log_clear();
        use_fabric("", "", "{'kind': 'completion', 'device': 'a', 'status': '%s', 'nth': %zu}",
                   cases[i].status, 1 + i % 5);
        assert_int_not_equal(connect_and_exercise(pair), 0);
        assert_failure_is_final(pair);
        assert_logged(cause);
        assert_logged("the peer's end failed");
        assert_int_equal(connect_and_exercise(pair), 0);
        assert_nothing_leaks(pair);
    }
}

static void loss_is_recovered(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "", is_roce() ? "{'kind': 'loss', 'probability': 0.2}" : "{'kind': 'loss', 'nth': 3}");
    retry_quickly(pair, 7);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 300000), 0);
}

static void a_short_flap_is_ridden_out(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "", "{'kind': 'port_flap', 'device': 'a', 'nth': 2, 'down_ms': 30}");
    retry_quickly(pair, 7);
    assert_int_equal(connect_and_exercise(pair), 0);
    assert_logged(is_roce() ? "a: port error" : "is down");
}

static void a_long_flap_fails_the_channel_until_it_ends(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "", "{'kind': 'port_flap', 'device': 'a', 'nth': 2, 'down_ms': 1000}");
    set_option("PEER_TIMEOUT_MS", is_roce() ? "30000" : "300");
    retry_quickly(pair, 1);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(transfer_until_failure(pair), HCCL_E_NETWORK);
    assert_logged(is_roce() ? "retries exceeded" : "silent");
    assert_failure_is_final(pair);
    for (const time_t deadline = time(NULL) + WAIT_S; connect_and_exercise(pair) != 0; usleep(100000))
        assert_true(time(NULL) < deadline);
}

/* A retry count of 7 means for ever on some devices, so only the plugin's own deadline ends these. */
static void a_silent_peer_fails_a_fence_and_a_wait(void **state)
{
    struct pair *pair = *state;

    set_option("PEER_TIMEOUT_MS", "200");
    for (int waits = 0; waits < 2; waits++) {
        log_clear();
        use_fabric("", "", "{'kind': 'dead_peer', 'device': 'a', 'nth': 1}");
        assert_int_equal(connect_pair(pair), 0);
        assert_int_equal(waits ? HcommChannelNotifyWait(pair->a.channel, 0, WAIT_S)
                               : transfer_until_failure(pair),
                         HCCL_E_NETWORK);
        assert_logged("silent for 200 ms");
        assert_failure_is_final(pair);
        assert_logged("the peer's end failed: the p");
        assert_nothing_leaks(pair);
    }
}

/* Each write takes 4 ms or more, so the notify comes long after the timeout. */
static void a_backlog_is_not_silence(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'latency_us': 4000", "", " ");
    set_option("PEER_TIMEOUT_MS", "1500");
    set_option("QUEUE_DEPTH", "1024");
    assert_int_equal(connect_pair(pair), 0);
    for (int i = 0; i < 600; i++)
        assert_int_equal(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 65536), 0);
    assert_int_equal(HcommChannelNotifyRecord(pair->a.channel, 0), 0);
    assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), 0);
}

static void unregistering_without_a_fence_stops_the_transfer(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'latency_us': 30000", "", " ");
    assert_int_equal(connect_pair(pair), 0);
    memset(pair->b.memory, 5, REGION_BYTES);
    assert_int_equal(HcommReadNbi(pair->a.channel, pair->a.memory, pair->b.memory, REGION_BYTES), 0);
    assert_int_equal(HcommMemUnreg(pair->a.endpoint, pair->a.handle), 0);
    pair->a.handle = NULL;
    pair->a.memory[REGION_BYTES - 1] = 9;
    assert_int_not_equal(HcommChannelFence(pair->a.channel), 0);
    assert_logged("unregistered before a fence");
    assert_int_equal(pair->a.memory[REGION_BYTES - 1], 9);
    assert_nothing_leaks(pair);
}

static void a_new_channel_works_after_a_dead_peer(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "", "{'kind': 'dead_peer', 'device': 'a', 'nth': 4}");
    set_option("PEER_TIMEOUT_MS", is_roce() ? "30000" : "2000");
    retry_quickly(pair, 2);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(transfer_until_failure(pair), HCCL_E_NETWORK);
    assert_logged(is_roce() ? "retries exceeded" : "silent");
    assert_int_equal(connect_and_exercise(pair), 0);
}

static void a_goodbye_does_not_cover_what_was_lost(void **state)
{
    struct pair *pair = *state;

    for (int notifies = 0; notifies < 2; notifies++) {
        use_fabric("", "", "{'kind': 'dead_peer', 'device': 'a', 'nth': 2}");
        assert_int_equal(connect_pair(pair), 0);
        const ChannelHandle a = pair->a.channel;
        assert_int_equal(HcommWriteWithNotifyNbi(a, pair->b.memory, pair->a.memory, 8, 0), 0);
        assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), 0);
        assert_int_equal(notifies ? HcommWriteWithNotifyNbi(a, pair->b.memory, pair->a.memory, 8, 0)
                                  : HcommWriteNbi(a, pair->b.memory, pair->a.memory, 8),
                         0);
        assert_int_equal(HcommChannelDestroy(&pair->b.channel, 1), 0);
        pair->b.channel = 0;
        assert_int_equal(HcommChannelFence(a), HCCL_E_NETWORK);
        assert_int_equal(HcommChannelFence(a), HCCL_E_NETWORK);
        assert_nothing_leaks(pair);
    }
}

/* A wait for each channel in turn would take 15 s. */
static void channels_to_a_silent_peer_share_one_wait_at_destroy(void **state)
{
    struct pair *pair = *state;
    ChannelHandle channels[2][60];
    const uint32_t count = sizeof channels[0] / sizeof channels[0][0];

    set_option("QUEUE_DEPTH", "8");
    use_fabric("", "", "{'kind': 'loss', 'device': 'a', 'probability': 1}");
    for (uint32_t i = 0; i < count; i++) {
        assert_int_equal(connect_pair(pair), 0);
        channels[0][i] = pair->a.channel;
        channels[1][i] = pair->b.channel;
        pair->a.channel = pair->b.channel = 0;
    }
    for (uint32_t i = 0; i < count; i++)
        assert_int_equal(HcommChannelNotifyRecord(channels[0][i], 0), 0);
    const time_t deadline = time(NULL) + 7;
    assert_int_equal(HcommChannelDestroy(channels[0], count), 0);
    assert_true(time(NULL) < deadline);
    assert_int_equal(HcommChannelDestroy(channels[1], count), 0);
    assert_nothing_leaks(pair);
}

static void an_idle_peer_is_not_silent(void **state)
{
    struct pair *pair = *state;

    use_plain_fabric();
    set_option("PEER_TIMEOUT_MS", "1500");
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(HcommChannelNotifyWait(pair->a.channel, 0, 2), HCCL_E_TIMEOUT);
    assert_int_equal(exercise(pair, SOME_BYTES), 0);
}

static void a_memlock_failure_names_the_limit(void **state)
{
    static uint8_t more[2 * REGION_BYTES];
    const CommMem memory = {COMM_MEM_TYPE_HOST, more, sizeof more};
    struct pair *pair = *state;
    HcommMemHandle handle = NULL;
    struct rlimit before;

    /* The mock enforces the first; the second is what the plugin can see. */
    use_fabric("", "", "{'kind': 'memlock', 'bytes': %d}", 2560 << 10);
    assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){48 << 10, before.rlim_max}), 0);
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(HcommMemReg(pair->a.endpoint, "more", &memory, &handle), HCCL_E_MEMORY);
    assert_logged("cannot pin 2097152 bytes: Cannot allocate memory; the memlock limit is 48 KiB");

    /* Plain transfers pin nothing more, but the peer has no room for a stage. */
    log_clear();
    assert_int_equal(exercise(pair, SOME_BYTES), HCCL_E_REMOTE);
    assert_logged("the peer's end failed: cannot pin 1024 KiB to stage reductions");
    assert_logged("the memlock limit is 48 KiB");
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &before), 0);
    close_pair(pair);
    set_option("STAGE_KIB", "64");
    assert_int_equal(connect_and_exercise(pair), 0);
}

static void unregistered_memory_is_out_of_reach(void **state)
{
    struct pair *pair = *state;

    use_plain_fabric();
    for (int reduces = 0; reduces < 2; reduces++) {
        log_clear();
        assert_int_equal(connect_pair(pair), 0);
        assert_int_equal(HcommMemUnreg(pair->b.endpoint, pair->b.handle), 0);
        pair->b.handle = NULL;
        memset(pair->a.memory, 1, 8);
        memset(pair->b.memory, 0, 8);
        int32_t result = reduces
                             ? HcommWriteReduceOnThread(0, pair->a.channel, pair->b.memory, pair->a.memory, 8,
                                                        HCOMM_DATA_TYPE_INT8, HCOMM_REDUCE_SUM)
                             : HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 8);
        result = result != 0 ? result : HcommChannelFence(pair->a.channel);
        assert_int_equal(result, HCCL_E_REMOTE);
        assert_logged(reduces ? "which are not registered" : "remote access error");
        assert_memory_equal(pair->b.memory, (uint8_t[8]){0}, 8);
    }
}

static void break_one_of_two_channels(struct pair *pair, const char *part, const char *cause)
{
    ChannelHandle others[2];

    log_clear();
    use_fabric("", "", "{'kind': 'queue_fatal', 'device': 'a', 'nth': 1, 'part': '%s'}", part);
    assert_int_equal(connect_pair(pair), 0);
    others[0] = pair->a.channel;
    others[1] = pair->b.channel;
    pair->a.channel = pair->b.channel = 0;
    assert_int_equal(connect_pair(pair), 0);
    assert_int_not_equal(transfer_until_failure(pair), 0);
    assert_failure_is_final(pair);
    /* A queue pair's flushes may be seen before its event. */
    for (const time_t deadline = time(NULL) + WAIT_S; !log_has(cause); usleep(1000))
        assert_true(time(NULL) < deadline);
    disconnect_pair(pair);
    pair->a.channel = others[0];
    pair->b.channel = others[1];
    assert_int_equal(exercise(pair, SOME_BYTES), 0);
    assert_nothing_leaks(pair);
}

static void a_fatal_queue_error_fails_its_channel_alone(void **state)
{
    const char *const of_queue_pair = "work queue catastrophic error";

    break_one_of_two_channels(*state, "send", is_roce() ? of_queue_pair : "the jetty has failed");
    break_one_of_two_channels(*state, "receive", is_roce() ? of_queue_pair : "the receive queue has failed");
    break_one_of_two_channels(*state, "completion",
                              is_roce() ? "CQ error" : "the completion queue has failed");
}

static void a_fatal_device_error_fails_its_channels(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "", "{'kind': 'device_fatal', 'device': 'a', 'nth': 2}");
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(transfer_until_failure(pair), HCCL_E_NETWORK);
    assert_failure_is_final(pair);
    assert_logged("the peer's end failed: the device had a fatal error");
    assert_int_equal(connect_pair(pair), HCCL_E_UNAVAIL);
    assert_nothing_leaks(pair);
    assert_int_equal(connect_and_exercise(pair), 0);
}

/* The flap only makes the descriptor ready. Reading it then fails, as it does once a device is removed. */
static void a_removed_device_fails_its_channels(void **state)
{
    struct pair *pair = *state;

    use_fabric("", "",
               "{'kind': 'port_flap', 'device': 'a', 'nth': 1, 'down_ms': 1}, "
               "{'kind': 'call', 'call': '%s_get_async_event', 'errno': 'EIO', 'probability': 1}",
               is_roce() ? "ibv" : "urma");
    assert_int_equal(connect_pair(pair), 0);
    HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 8);
    assert_int_equal(HcommChannelNotifyWait(pair->a.channel, 0, 10), HCCL_E_NETWORK);
    assert_logged("the device is gone (Input/output error)");
    assert_nothing_leaks(pair);
}

int run_fault_tests(void)
{
    const struct CMUnitTest faults[] = {
        MOCK_TEST(every_call_may_fail),
        MOCK_TEST(polling_may_fail),
        MOCK_TEST(each_failed_completion_is_named),
        MOCK_TEST(loss_is_recovered),
        MOCK_TEST(a_short_flap_is_ridden_out),
        MOCK_TEST(a_long_flap_fails_the_channel_until_it_ends),
        MOCK_TEST(a_silent_peer_fails_a_fence_and_a_wait),
        MOCK_TEST(a_backlog_is_not_silence),
        MOCK_TEST(unregistering_without_a_fence_stops_the_transfer),
        MOCK_TEST(a_new_channel_works_after_a_dead_peer),
        MOCK_TEST(a_goodbye_does_not_cover_what_was_lost),
        MOCK_TEST(channels_to_a_silent_peer_share_one_wait_at_destroy),
        MOCK_TEST(an_idle_peer_is_not_silent),
        MOCK_TEST(a_memlock_failure_names_the_limit),
        MOCK_TEST(unregistered_memory_is_out_of_reach),
        MOCK_TEST(a_fatal_queue_error_fails_its_channel_alone),
        MOCK_TEST(a_fatal_device_error_fails_its_channels),
        MOCK_TEST(a_removed_device_fails_its_channels),
    };
    return cmocka_run_group_tests(faults, NULL, NULL);
}
