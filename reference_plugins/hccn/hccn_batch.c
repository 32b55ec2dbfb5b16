#include "hccn_batch.h"

#include "hccn_parse.h"

enum {
    BATCH_PACKETS = HCCN_BUFFER_BYTES / RPING_SLOT_BYTES - 1,
    /* Replies are awaited this long past the timeout, to tell the late from the lost. */
    GRACE_MS = 20,
    DEVICE_DEADLINE_MS = 3000,
    POLL_MS = 2,
};

struct batch {
    struct hccn_context *context;
    struct hccn_wave *wave;
    const HcommNicDiagProbeParams *params;
    uint32_t first, packets; /* which samples of each target */
    uint32_t interval_ms, patience_ms;
    struct rping_result results[RPING_MAX_TARGETS];
};

static bool all_answered(const struct batch *batch)
{
    for (uint32_t t = 0; t < batch->wave->count; t++) {
        if (batch->results[t].state == RPING_RESULT_VALID &&
            batch->results[t].received < batch->results[t].sent)
            return false;
    }
    return true;
}

/* RPing has a result as soon as the last packet has left, so the wait for replies is ours. */
static int32_t await_results(struct batch *batch)
{
    const struct hccn_context *context = batch->context;
    const uint64_t sending_ms = (uint64_t)batch->packets * batch->wave->count * batch->interval_ms;
    const uint64_t sent_ns = kit_now_ns() + sending_ms * KIT_NS_PER_MS;
    uint64_t deadline_ns = sent_ns + (sending_ms + DEVICE_DEADLINE_MS) * KIT_NS_PER_MS;
    bool sent = false;
    kit_diag_sleep_until(sent_ns);
    for (;;) {
        const uint64_t now_ns = kit_now_ns();
        const int status =
            context->cann->result(context->handle, batch->wave->count, batch->wave->targets, batch->results);
        if (status != RPING_SUCCESS && status != RPING_E_AGAIN)
            return KIT_DIAG_ERROR(HCCL_E_DRV, "HccnRpingGetResult returned %d; see CANN's log", status);
        if (status == RPING_SUCCESS && !sent) {
            sent = true;
            deadline_ns = kit_now_ns() + batch->patience_ms * KIT_NS_PER_MS;
        }
        if (status == RPING_SUCCESS && (all_answered(batch) || now_ns >= deadline_ns))
            return HCCL_SUCCESS;
        if (now_ns >= deadline_ns)
            return KIT_DIAG_ERROR(HCCL_E_TIMEOUT, "RPing did not finish sending; see `npu-smi info`");
        kit_diag_sleep_until(now_ns + POLL_MS * KIT_NS_PER_MS);
    }
}

static HcommNicDiagSample reply_sample(const struct batch *batch, uint64_t rtt_ns, uint32_t delay_ns)
{
    const bool late = rtt_ns > batch->params->timeoutUs * KIT_NS_PER_US;
    return (HcommNicDiagSample){rtt_ns, delay_ns, late ? HCOMM_NIC_DIAG_LATE : HCOMM_NIC_DIAG_ANSWERED};
}

static void assume_lost(const struct batch *batch)
{
    for (uint32_t t = 0; t < batch->wave->count; t++) {
        const uint32_t sent = batch->results[t].state == RPING_RESULT_VALID ? batch->results[t].sent : 0;
        for (uint32_t i = 0; i < batch->packets; i++)
            batch->wave->samples[t][batch->first + i] =
                (HcommNicDiagSample){.outcome = i < sent ? HCOMM_NIC_DIAG_LOST : HCOMM_NIC_DIAG_NOT_SENT};
    }
}

static void read_averages(const struct batch *batch)
{
    for (uint32_t t = 0; t < batch->wave->count; t++) {
        const struct rping_result *result = &batch->results[t];
        if (result->state != RPING_RESULT_VALID || result->received == 0)
            continue;
        /* A reply that missed RPing's own timeout is counted, but has no time. */
        const uint64_t rtt_us =
            result->min_us == UINT32_MAX ? batch->patience_ms * UINT64_C(1000) : result->smoothed_us;
        batch->wave->samples[t][batch->first] = reply_sample(batch, rtt_us * 1000, 0);
    }
}

/* False unless the buffer holds every reply that RPing counted. */
static bool read_slots(const struct batch *batch)
{
    const struct hccn_context *context = batch->context;
    const struct hccn_wave *wave = batch->wave;
    void *buffer = NULL;
    uint32_t bytes = 0, count = 0, newest = 0, found[RPING_MAX_TARGETS] = {0};
    if (context->cann->payload(context->handle, &buffer, &bytes) != RPING_SUCCESS || buffer == NULL)
        return false;
    struct hccn_reply replies[BATCH_PACKETS + 1];
    for (size_t slot = 0; slot <= BATCH_PACKETS && (slot + 1) * RPING_SLOT_BYTES <= bytes; slot++) {
        if (!hccn_parse_slot((const char *)buffer + slot * RPING_SLOT_BYTES, &context->own, &replies[count]))
            continue;
        if (count == 0 || (int32_t)(replies[count].batch_id - newest) > 0)
            newest = replies[count].batch_id;
        count++;
    }
    for (const struct hccn_reply *reply = replies; reply < replies + count; reply++) {
        for (uint32_t t = 0; t < wave->count; t++) {
            /* A very late reply lands in the next batch's buffer. */
            if (reply->batch_id != newest || found[t] == batch->packets ||
                !kit_address_equal(&reply->peer, &wave->peers[t]))
                continue;
            wave->samples[t][batch->first + found[t]++] =
                reply->timed ? reply_sample(batch, reply->rtt_ns, reply->delay_ns) : (HcommNicDiagSample){0};
        }
    }
    for (uint32_t t = 0; t < wave->count; t++) {
        const struct rping_result *result = &batch->results[t];
        if (result->state == RPING_RESULT_VALID && found[t] < result->received && found[t] < batch->packets)
            return false;
    }
    return true;
}

/* Moves `first` on, unless the buffer could not be read and the packets must go again. */
static int32_t run_one(struct batch *batch, bool singly)
{
    const struct hccn_context *context = batch->context;
    const uint32_t left = batch->params->count - batch->first,
                   room = singly ? 1 : BATCH_PACKETS / batch->wave->count;
    batch->packets = left < room ? left : room;
    const int status =
        context->cann->start(context->handle, batch->packets, batch->interval_ms, batch->patience_ms);
    if (status != RPING_SUCCESS)
        return KIT_DIAG_ERROR(HCCL_E_DRV, "HccnRpingBatchPingStart returned %d; see CANN's log", status);
    const int32_t result = await_results(batch);
    if (result == HCCL_SUCCESS) {
        assume_lost(batch);
        if (singly)
            read_averages(batch);
        if (singly || read_slots(batch))
            batch->first += batch->packets;
    }
    context->cann->stop(context->handle);
    return result;
}

int32_t hccn_batch_run(struct hccn_context *context, struct hccn_wave *wave,
                       const HcommNicDiagProbeParams *params)
{
    struct batch batch = {.context = context,
                          .wave = wave,
                          .params = params,
                          .interval_ms = params->intervalUs > 1000 ? (params->intervalUs + 999) / 1000 : 1,
                          .patience_ms = (params->timeoutUs + 999) / 1000 + GRACE_MS};
    int32_t result = HCCL_SUCCESS;
    /* One unreadable buffer may be a stray reply; two in a row are another layout. */
    for (int unreadable = 0; wave->count > 0 && batch.first < params->count && result == HCCL_SUCCESS;) {
        const uint32_t before = batch.first;
        result = run_one(&batch, context->singly);
        unreadable = batch.first == before ? unreadable + 1 : 0;
        if (result == HCCL_SUCCESS && unreadable == 2)
            context->singly = true;
    }
    return result;
}
