/* The queue engine, through either plugin: limits, flow control, doorbells and reductions. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "mock_fabric.h"

#define TINY ", 'max_queue_depth': 4, 'max_transfer_bytes': 1000, 'max_inline_bytes': 0, 'jitter_us': 10"

static const char *post_call(void)
{
    return is_roce() ? "ibv_post_send" : "urma_post_jetty_send_wr";
}

static void transfers_work_without_misuse(void **state)
{
    struct pair *pair = *state;
    const size_t refusals = mock_refusals();

    use_plain_fabric();
    assert_int_equal(connect_pair(pair), 0);
    assert_int_equal(exercise(pair, 16), 0);
    assert_int_equal(exercise(pair, REGION_BYTES), 0);
    assert_nothing_leaks(pair);
    assert_int_equal(mock_refusals(), refusals);
}

static void either_end_may_have_tiny_limits(void **state)
{
    struct pair *pair = *state;

    set_option("STAGE_KIB", "4");
    for (int tiny = 0; tiny < 2; tiny++) {
        use_fabric(tiny == 0 ? TINY : "", tiny == 1 ? TINY : "", " ");
        assert_int_equal(connect_pair(pair), 0);
        assert_logged("of depth 4");
        assert_int_equal(exercise(pair, 50004), 0);
        assert_nothing_leaks(pair);
    }
}

static void impossible_limits_are_refused(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'max_queue_depth': 3", ", 'max_transfer_bytes': 127", " ");
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_UNAVAIL);
    assert_int_equal(create_channel(pair, &pair->b), HCCL_E_UNAVAIL);
    assert_logged("transfers of 127 bytes; a channel needs 4 and 128");
    close_pair(pair);
    set_option("STAGE_KIB", "3");
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_PARA);
    assert_logged("STAGE_KIB is \"3\"");
    close_pair(pair);
    set_option("STAGE_KIB", "1048577");
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_PARA);
    assert_logged("1048576");
    close_pair(pair);
    set_option("STAGE_KIB", "1048576");
    set_option("QUEUE_DEPTH", "32769");
    assert_int_equal(create_channel(pair, &pair->a), HCCL_E_PARA);
    assert_logged("32768");
    close_pair(pair);
    use_fabric(", 'max_queue_depth': 32768, 'max_cq_depth': 70000", "", " ");
    set_option("QUEUE_DEPTH", "32768");
    assert_int_equal(connect_pair(pair), 0);
    assert_logged("of depth 32768");
}

/*
 * Doorbell 101 is made to fail, so each batch and its notify must have needed only one. The pauses let the
 * progress thread take turns in the middle of some.
 */
static void a_batch_rings_once(void **state)
{
    struct pair *pair = *state;
    HcommBatchTransferDesc batch[50] = {0};

    use_fabric("", "", "{'kind': 'call', 'call': '%s', 'nth': 101}", post_call());
    assert_int_equal(connect_pair(pair), 0);
    fill(pair, pair->a.memory, 49 * 300);
    for (size_t i = 0; i < 49; i++) {
        batch[i].transType = HCOMM_TRANSFER_TYPE_WRITE;
        batch[i].transferInfo.write.dst = pair->b.memory + i * 300;
        batch[i].transferInfo.write.src = pair->a.memory + i * 300;
        batch[i].transferInfo.write.len = 300;
    }
    batch[49].transType = HCOMM_TRANSFER_TYPE_NOTIFY_RECORD;
    for (useconds_t round = 0; round < 100; round++) {
        assert_int_equal(HcommBatchTransferOnThread(0, pair->a.channel, batch, 50), 0);
        assert_int_equal(HcommChannelFence(pair->a.channel), 0);
        usleep(round);
    }
    assert_memory_equal(pair->b.memory, pair->a.memory, 49 * 300);
    assert_int_equal(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, 8), HCCL_E_DRV);
}

/* The mock reads a source late, unless it is inline. */
static void small_writes_are_inline(void **state)
{
    struct pair *pair = *state;
    uint8_t sent[128];

    use_fabric(", 'latency_us': 20000", "", " ");
    assert_int_equal(connect_pair(pair), 0);
    fill(pair, sent, sizeof sent);
    memcpy(pair->a.memory, sent, sizeof sent);
    assert_int_equal(HcommWriteNbi(pair->a.channel, pair->b.memory, pair->a.memory, sizeof sent), 0);
    assert_int_equal(HcommWriteWithNotifyNbi(pair->a.channel, pair->b.memory + sizeof sent, pair->a.memory,
                                             sizeof sent, 0),
                     0);
    memset(pair->a.memory, 0, sizeof sent);
    assert_int_equal(HcommChannelFence(pair->a.channel), 0);
    assert_memory_equal(pair->b.memory, sent, sizeof sent);
    assert_memory_equal(pair->b.memory + sizeof sent, sent, sizeof sent);
}

static void small_writes_never_overrun_the_queue(void **state)
{
    struct pair *pair = *state;
    const size_t refusals = mock_refusals();

    use_plain_fabric();
    assert_int_equal(connect_pair(pair), 0);
    fill(pair, pair->a.memory, 40000);
    for (size_t at = 0; at < 40000; at += 8)
        assert_int_equal(HcommWriteNbi(pair->a.channel, pair->b.memory + at, pair->a.memory + at, 8), 0);
    assert_int_equal(HcommChannelFence(pair->a.channel), 0);
    assert_memory_equal(pair->b.memory, pair->a.memory, 40000);
    assert_int_equal(mock_refusals(), refusals);
}

static void small_writes_notice_every_change_of_region(void **state)
{
    struct pair *pair = *state;
    uint8_t *const end = pair->b.memory + REGION_BYTES;

    use_plain_fabric();
    assert_int_equal(connect_pair(pair), 0);
    const ChannelHandle channel = pair->a.channel;
    assert_int_equal(HcommWriteNbi(channel, end - 8, pair->a.memory, 8), 0);
    assert_int_equal(HcommWriteNbi(channel, end - 7, pair->a.memory, 8), HCCL_E_PARA);
    assert_int_equal(HcommWriteNbi(channel, pair->b.memory - 1, pair->a.memory, 8), HCCL_E_PARA);
    assert_int_equal(HcommWriteNbi(channel, end - 8, pair->a.memory + REGION_BYTES - 7, 8), HCCL_E_PARA);
    assert_int_equal(HcommChannelFence(channel), 0);

    assert_int_equal(HcommMemUnreg(pair->a.endpoint, pair->a.handle), 0);
    pair->a.handle = NULL;
    assert_int_equal(HcommWriteNbi(channel, end - 8, pair->a.memory, 8), HCCL_E_PARA);
    assert_int_equal(open_end(pair, &pair->a), 0);
    assert_int_equal(exercise(pair, 64), 0);
}

enum {
    FLOOD = 200,
    FLOOD_WORDS = 300
};

struct flood {
    ChannelHandle channel;
    uint8_t *from;
    uint8_t *to;
    int32_t result;
};

static void *send_flood(void *argument)
{
    struct flood *flood = argument;
    for (uint32_t i = 0; i < FLOOD && flood->result == 0; i++)
        flood->result =
            HcommWriteReduceWithNotifyOnThread(0, flood->channel, flood->to, flood->from, FLOOD_WORDS,
                                               HCOMM_DATA_TYPE_UINT32, HCOMM_REDUCE_SUM, i % 2);
    flood->result = flood->result != 0 ? flood->result : HcommChannelFence(flood->channel);
    return NULL;
}

/* Four receives at each end, and two threads at each that want them all. */
static void floods_in_both_directions_lose_nothing(void **state)
{
    struct pair *pair = *state;
    struct end *ends[] = {&pair->a, &pair->b};
    struct flood floods[4];
    pthread_t threads[4];

    use_fabric(", 'jitter_us': 10", ", 'jitter_us': 10", " ");
    set_option("QUEUE_DEPTH", "4");
    set_option("STAGE_KIB", "4");
    assert_int_equal(connect_pair(pair), 0);
    for (size_t i = 0; i < 2; i++) {
        uint32_t *words = (uint32_t *)(void *)ends[i]->memory;
        for (uint32_t j = 0; j < 2 * FLOOD_WORDS; j++)
            words[j] = j < FLOOD_WORDS ? j : 0;
    }
    for (size_t i = 0; i < 4; i++) {
        floods[i] = (struct flood){ends[i % 2]->channel, ends[i % 2]->memory,
                                   ends[1 - i % 2]->memory + FLOOD_WORDS * 4, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, send_flood, &floods[i]), 0);
    }
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < 4; i++) {
        const uint32_t *sums = (const uint32_t *)(void *)floods[i].to;
        assert_int_equal(floods[i].result, 0);
        for (uint32_t j = 0; j < FLOOD_WORDS; j++)
            assert_int_equal(sums[j], 2 * FLOOD * j);
        for (uint32_t j = 0; j < FLOOD; j++)
            assert_int_equal(HcommChannelNotifyWait(floods[i].channel, (uint32_t)i / 2, WAIT_S), 0);
        assert_int_equal(HcommChannelNotifyWait(floods[i].channel, (uint32_t)i / 2, 0), HCCL_E_TIMEOUT);
    }
}

/* Writes and reductions to overlapping places, with no fence, against the order of the calls. */
static void reductions_keep_their_place_among_writes(void **state)
{
    static uint8_t model[8192];
    struct pair *pair = *state;

    use_fabric(", 'jitter_us': 10", ", 'jitter_us': 10", " ");
    set_option("STAGE_KIB", "4");
    assert_int_equal(connect_pair(pair), 0);
    fill(pair, pair->a.memory, sizeof model);
    memcpy(model, pair->b.memory, sizeof model);
    for (int round = 0; round < 300; round++) {
        const uint64_t dice = test_random(&pair->random);
        const size_t bytes = 1 + (dice >> 8) % (dice & 1 ? 100 : 3000);
        const size_t at = (dice >> 32) % (sizeof model - bytes);
        const uint8_t *from = pair->a.memory + round;
        const bool reduces = dice & 2;

        for (size_t i = 0; i < bytes; i++)
            model[at + i] = (uint8_t)(from[i] + (reduces ? model[at + i] : 0));
        assert_int_equal(reduces ? HcommWriteReduceOnThread(0, pair->a.channel, pair->b.memory + at, from,
                                                            bytes, HCOMM_DATA_TYPE_UINT8, HCOMM_REDUCE_SUM)
                                 : HcommWriteNbi(pair->a.channel, pair->b.memory + at, from, bytes),
                         0);
    }
    assert_int_equal(HcommChannelFence(pair->a.channel), 0);
    assert_true(memcmp(pair->b.memory, model, sizeof model) == 0);
}

static void the_last_notify_outlives_its_sender(void **state)
{
    struct pair *pair = *state;

    use_fabric(", 'latency_us': 5000", "", " ");
    assert_int_equal(connect_pair(pair), 0);
    fill(pair, pair->a.memory, 5000);
    assert_int_equal(HcommWriteWithNotifyNbi(pair->a.channel, pair->b.memory, pair->a.memory, 5000, 0), 0);
    assert_int_equal(HcommChannelDestroy(&pair->a.channel, 1), 0);
    pair->a.channel = 0;
    assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), 0);
    assert_memory_equal(pair->b.memory, pair->a.memory, 5000);
    assert_int_equal(HcommChannelNotifyWait(pair->b.channel, 0, WAIT_S), HCCL_E_NETWORK);
}

int run_engine_tests(void)
{
    const struct CMUnitTest engine[] = {
        MOCK_TEST(transfers_work_without_misuse),
        MOCK_TEST(either_end_may_have_tiny_limits),
        MOCK_TEST(impossible_limits_are_refused),
        MOCK_TEST(a_batch_rings_once),
        MOCK_TEST(small_writes_are_inline),
        MOCK_TEST(small_writes_never_overrun_the_queue),
        MOCK_TEST(small_writes_notice_every_change_of_region),
        MOCK_TEST(floods_in_both_directions_lose_nothing),
        MOCK_TEST(reductions_keep_their_place_among_writes),
        MOCK_TEST(the_last_notify_outlives_its_sender),
    };
    return cmocka_run_group_tests(engine, NULL, NULL);
}
