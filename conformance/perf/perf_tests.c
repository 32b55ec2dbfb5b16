/*
 * The measurements. A run is a series of rounds of the same operation. The warm-up doubles a round until
 * it is long enough to time; then the buffers get a new pattern, which is checked after the timed rounds.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "kit_base.h"
#include "kit_dma.h"
#include "perf.h"

enum order {
    ORDER_ROUND = 1, /* followed by the count of operations */
    ORDER_FILL,
    ORDER_CHECK, /* followed by the count of operations since the fill */
};

enum {
    ROUNDS_WANTED = 10,
    MAX_SAMPLES = 1 << 22,
    FLOAT_EXACT_LIMIT = 1 << 24,
};
#define LONGEST_ROUND_NS (100 * KIT_NS_PER_MS)

struct samples {
    float *ns;
    size_t count;
    size_t limit; /* grows as the time passes, so that a long run is sampled all along */
};

__attribute__((noinline)) static void failed(int32_t result, const char *what)
{
    perf_fail(result == HCCL_E_NOT_SUPPORT ? PERF_CANNOT_RUN : PERF_BAD, "%s failed with %s (%d)", what,
              HcommNicResultName(result), result);
}

static inline void must(int32_t result, const char *what)
{
    if (result != HCCL_SUCCESS)
        failed(result, what);
}

/* The notify that ends a round only keeps the target polling, so a plugin may lack it. */
static int32_t unless_absent(int32_t result)
{
    return result == HCCL_E_NOT_SUPPORT ? HCCL_SUCCESS : result;
}

/* Some plugins answer AGAIN until a fence. */
#define SUBMIT(channel, call)                              \
    do {                                                   \
        int32_t result = (call);                           \
        if (result == HCCL_E_AGAIN) {                      \
            must(HcommChannelFence(channel), "the fence"); \
            result = (call);                               \
        }                                                  \
        must(result, "the transfer");                      \
    } while (0)

static uint8_t pattern(uint64_t index, bool of_initiator)
{
    return (uint8_t)(1 + (index * 131 + (index >> 8) * 7 + (of_initiator ? 0 : 97)) % 251);
}

static void fill(const struct perf_session *session)
{
    const uint64_t bytes = session->settings.bytes;

    memset(session->in, 0, bytes);
    if (session->settings.test == PERF_REDUCE_BW) {
        for (uint64_t i = 0; i < bytes / sizeof(float); i++)
            ((float *)(void *)session->out)[i] = i % 3 != 1 ? 1.0F : 0.0F;
        return;
    }
    for (uint64_t i = 0; i < bytes; i++)
        session->out[i] = pattern(i, session->is_initiator);
}

static void check(const struct perf_session *session, uint64_t operations)
{
    const uint64_t bytes = session->settings.bytes;
    const uint64_t test = session->settings.test;

    if (test != PERF_WRITE_LAT && session->is_initiator != (test == PERF_READ_BW))
        return;
    if (test == PERF_REDUCE_BW) {
        /* Adding 1 to a float stops having an effect at the limit. */
        const float sum = operations < FLOAT_EXACT_LIMIT ? (float)operations : (float)FLOAT_EXACT_LIMIT;
        for (uint64_t i = 0; i < bytes / sizeof(float); i++) {
            if (((const float *)(void *)session->in)[i] != (i % 3 != 1 ? sum : 0.0F))
                perf_fail(PERF_BAD, "wrong data: element %" PRIu64 " is not the sum of what was sent", i);
        }
        return;
    }
    for (uint64_t i = test == PERF_WRITE_LAT && session->settings.touch; i < bytes; i++) {
        if (session->in[i] != pattern(i, !session->is_initiator))
            perf_fail(PERF_BAD, "wrong data: byte %" PRIu64 " is not what was sent", i);
    }
}

static inline uint64_t next_channel(const struct perf_session *session, uint64_t index)
{
    return index + 1 < session->settings.channels ? index + 1 : 0;
}

static inline void send_message(const struct perf_session *session, ChannelHandle channel, uint64_t number)
{
    if (session->settings.touch)
        session->out[0] = (uint8_t)number;
    SUBMIT(channel,
           HcommWriteWithNotifyNbi(channel, session->remote_in, session->out, session->settings.bytes, 0));
}

static inline void await_message(const struct perf_session *session, ChannelHandle channel, uint64_t number)
{
    must(HcommChannelNotifyWait(channel, 0, PERF_WAIT_S), "the wait");
    if (session->settings.touch && session->in[0] != (uint8_t)number)
        perf_fail(PERF_BAD, "wrong data: a notify came before its message");
}

static void fence_all(const struct perf_session *session)
{
    for (uint64_t i = 0; i < session->settings.channels; i++)
        must(HcommChannelFence(session->channels[i]), "the fence");
}

/* The clock is read while the message is in flight, so reading it adds nothing to the round trip. */
static void ping(const struct perf_session *session, uint64_t count, struct samples *samples)
{
    uint64_t before_ns = 0;

    for (uint64_t i = 0, at = 0; i <= count; i++, at = next_channel(session, at)) {
        send_message(session, session->channels[at], i);
        const uint64_t now_ns = kit_now_ns();
        if (i > 0 && samples->count < samples->limit)
            samples->ns[samples->count++] = (float)(now_ns - before_ns) / 2;
        before_ns = now_ns;
        await_message(session, session->channels[at], i);
    }
}

static void pong(const struct perf_session *session, uint64_t count)
{
    for (uint64_t i = 0, at = 0; i <= count; i++, at = next_channel(session, at)) {
        await_message(session, session->channels[at], i);
        send_message(session, session->channels[at], i);
    }
}

static void stream(const struct perf_session *session, uint64_t count)
{
    const uint64_t bytes = session->settings.bytes;

    for (uint64_t i = 0, at = 0; i < count; i++, at = next_channel(session, at)) {
        const ChannelHandle channel = session->channels[at];
        if (session->settings.test == PERF_WRITE_BW)
            SUBMIT(channel, HcommWriteNbi(channel, session->remote_in, session->out, bytes));
        else if (session->settings.test == PERF_READ_BW)
            SUBMIT(channel, HcommReadNbi(channel, session->in, session->remote_out, bytes));
        else
            SUBMIT(channel,
                   HcommWriteReduceOnThread(0, channel, session->remote_in, session->out,
                                            bytes / sizeof(float), HCOMM_DATA_TYPE_FP32, HCOMM_REDUCE_SUM));
    }
    fence_all(session);
}

/* Returns the nanoseconds that it took. */
static uint64_t lead_round(const struct perf_session *session, uint64_t count, struct samples *samples)
{
    const bool is_latency = session->settings.test == PERF_WRITE_LAT;

    perf_send_number(session->control_fd, ORDER_ROUND);
    perf_send_number(session->control_fd, count);
    perf_receive_number(session->control_fd);
    const uint64_t start_ns = kit_now_ns();
    if (is_latency)
        ping(session, count, samples);
    else
        stream(session, count);
    const uint64_t took_ns = kit_now_ns() - start_ns;

    if (!is_latency && samples->count < samples->limit)
        samples->ns[samples->count++] = (float)took_ns / (float)count;
    SUBMIT(session->channels[0], unless_absent(HcommChannelNotifyRecord(session->channels[0], 0)));
    fence_all(session);
    return took_ns;
}

static int compare_floats(const void *a, const void *b)
{
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

struct perf_result perf_lead(struct perf_session *session)
{
    const uint64_t duration_ns = session->settings.duration_ms * KIT_NS_PER_MS;
    const uint64_t round_ns =
        duration_ns / ROUNDS_WANTED < LONGEST_ROUND_NS ? duration_ns / ROUNDS_WANTED : LONGEST_ROUND_NS;
    struct samples samples = {malloc(MAX_SAMPLES * sizeof(float)), 0, 0};
    struct perf_result result = {0};
    uint64_t count = session->settings.channels;

    if (samples.ns == NULL)
        perf_fail(PERF_CANNOT_RUN, "out of memory");
    lead_round(session, count, &samples); /* maps and faults everything in */
    /* Two long rounds in a row, as one may only have been interrupted. */
    for (int long_rounds = 0; long_rounds < 2;) {
        long_rounds = lead_round(session, count, &samples) >= round_ns / 2 ? long_rounds + 1 : 0;
        count *= long_rounds == 0 ? 2 : 1;
    }

    perf_send_number(session->control_fd, ORDER_FILL);
    fill(session);
    for (uint64_t spent_ns = 0; spent_ns < duration_ns; result.operations += count) {
        const double share = (double)(spent_ns + round_ns) / (double)duration_ns;
        samples.limit = share < 1 ? (size_t)(share * MAX_SAMPLES) : MAX_SAMPLES;
        spent_ns += lead_round(session, count, &samples);
    }
    perf_send_number(session->control_fd, ORDER_CHECK);
    perf_send_number(session->control_fd, result.operations);
    check(session, result.operations);
    perf_receive_number(session->control_fd);

    qsort(samples.ns, samples.count, sizeof(float), compare_floats);
    result.latency_us = (double)samples.ns[samples.count / 2] / KIT_NS_PER_US;
    result.latency_p99_us = (double)samples.ns[samples.count * 99 / 100] / KIT_NS_PER_US;
    result.ops_per_s = 1e6 / result.latency_us;
    free(samples.ns);
    return result;
}

void perf_follow(struct perf_session *session)
{
    for (;;) {
        const uint64_t order = perf_receive_number(session->control_fd);
        if (order == ORDER_FILL) {
            kit_dma_begin(); /* the control connection orders this before the initiator's next transfer */
            fill(session);
            kit_dma_end();
            continue;
        }
        if (order != ORDER_ROUND && order != ORDER_CHECK)
            perf_fail(PERF_CANNOT_RUN, "the other side sent an unknown order, %" PRIu64, order);
        const uint64_t count = perf_receive_number(session->control_fd);
        if (order == ORDER_CHECK)
            check(session, count);
        perf_send_number(session->control_fd, 0);
        if (order == ORDER_CHECK)
            return;
        if (session->settings.test == PERF_WRITE_LAT)
            pong(session, count);
        must(unless_absent(HcommChannelNotifyWait(session->channels[0], 0, PERF_WAIT_S)), "the wait");
        fence_all(session);
    }
}
