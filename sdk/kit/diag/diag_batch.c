#include "diag_batch.h"

#include <stdlib.h>

struct diag_batch *diag_batch_new(const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                                  uint32_t flow_count, HcommNicDiagFlowResult *results)
{
    struct diag_batch *batch = calloc(1, sizeof *batch);
    if (batch == NULL)
        return NULL;
    batch->flights = calloc((size_t)flow_count * params->count, sizeof *batch->flights);
    if (batch->flights == NULL) {
        free(batch);
        return NULL;
    }
    batch->params = *params;
    if (params->intervalUs < DIAG_BATCH_MIN_INTERVAL_US)
        batch->params.intervalUs = DIAG_BATCH_MIN_INTERVAL_US;
    batch->flows = flows;
    batch->results = results;
    batch->flow_count = flow_count;
    batch->token = diag_packet_token();
    for (uint32_t f = 0; f < flow_count; f++)
        kit_diag_read_address(&flows[f].peer, &batch->peers[f]);
    return batch;
}

bool diag_batch_next(const struct diag_batch *batch, uint8_t header[KIT_DIAG_HEADER_BYTES])
{
    const uint32_t flow = diag_batch_flow(batch, batch->attempted);
    const struct diag_packet packet = {.kind = DIAG_PACKET_PROBE,
                                       .traffic_class = batch->flows[flow].trafficClass,
                                       .service_level = batch->flows[flow].serviceLevel,
                                       .token = batch->token,
                                       .index = batch->attempted,
                                       .value = batch->flows[flow].srcPort};
    diag_packet_write(&packet, header);
    return batch->results[flow].status == HCCL_SUCCESS;
}

void diag_batch_attempted(struct diag_batch *batch, bool sent, int64_t before_ns, int64_t after_ns)
{
    batch->awaited[diag_batch_flow(batch, batch->attempted)] += sent;
    batch->flights[batch->attempted++] =
        (struct diag_flight){.sent_ns = before_ns, .returned_ns = after_ns, .sent = sent};
}

void diag_batch_stamp(struct diag_batch *batch, uint16_t src_port, int64_t stamp_ns)
{
    uint32_t low = 0, high = batch->attempted;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (batch->flights[middle].returned_ns < stamp_ns)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == batch->attempted || batch->flows[diag_batch_flow(batch, low)].srcPort != src_port)
        return;
    struct diag_flight *flight = &batch->flights[low];
    if (!flight->stamped && flight->sent_ns <= stamp_ns) {
        flight->sent_ns = stamp_ns;
        flight->stamped = true;
    }
}

void diag_batch_reply(struct diag_batch *batch, const struct diag_packet *packet,
                      const struct kit_address *from, int64_t reply_ns)
{
    if (packet->kind != DIAG_PACKET_PROBE_REPLY || packet->token != batch->token ||
        packet->index >= batch->attempted)
        return;
    const uint32_t flow = diag_batch_flow(batch, packet->index);
    struct diag_flight *flight = &batch->flights[packet->index];
    if (!flight->sent || flight->answered || !kit_address_equal(from, &batch->peers[flow]))
        return;
    flight->answered = true;
    flight->reply_ns = reply_ns;
    flight->delay_ns = packet->value;
    batch->awaited[flow]--;
}

uint64_t diag_batch_next_round_ns(const struct diag_batch *batch, uint64_t start_ns)
{
    /* All devices keep one beat, so that a processor wakes once for them all. */
    const uint64_t interval_ns = batch->params.intervalUs * KIT_NS_PER_US;
    return (start_ns + interval_ns * 3 / 2) / interval_ns * interval_ns;
}

bool diag_batch_settled(const struct diag_batch *batch)
{
    for (uint32_t f = 0; f < batch->flow_count; f++) {
        if (batch->awaited[f] > 0 && batch->results[f].status == HCCL_SUCCESS)
            return false;
    }
    return true;
}

uint64_t diag_batch_patience_ns(const struct diag_batch *batch)
{
    return batch->params.timeoutUs * KIT_NS_PER_US + DIAG_BATCH_GRACE_MS * KIT_NS_PER_MS;
}

static HcommNicDiagSample judge(const struct diag_batch *batch, const struct diag_flight *flight,
                                bool overflowed)
{
    const int64_t timeout_ns = batch->params.timeoutUs * (int64_t)KIT_NS_PER_US;
    if (!flight->answered)
        return (HcommNicDiagSample){.outcome = flight->sent && !overflowed ? HCOMM_NIC_DIAG_LOST
                                                                           : HCOMM_NIC_DIAG_NOT_SENT};
    const int64_t rtt_ns = flight->reply_ns - flight->sent_ns - flight->delay_ns;
    /* A stepped clock or a stopped responder leaves no time to report, and the packet was not lost. */
    const bool stepped = batch->clock_step_ns >= (int64_t)KIT_NS_PER_MS && rtt_ns >= batch->clock_step_ns / 2;
    if (rtt_ns < 0 || stepped || flight->delay_ns == UINT32_MAX)
        return (HcommNicDiagSample){.outcome = HCOMM_NIC_DIAG_NOT_SENT};
    return (HcommNicDiagSample){.rttNs = (uint64_t)rtt_ns,
                                .responderDelayNs = flight->delay_ns,
                                .outcome =
                                    rtt_ns > timeout_ns ? HCOMM_NIC_DIAG_LATE : HCOMM_NIC_DIAG_ANSWERED};
}

void diag_batch_finish(struct diag_batch *batch, HcommNicDiagSample *samples)
{
    const uint32_t count = batch->params.count;
    for (uint32_t index = 0; index < count * batch->flow_count; index++) {
        const uint32_t f = diag_batch_flow(batch, index);
        samples[(size_t)f * count + index / batch->flow_count] =
            judge(batch, &batch->flights[index], batch->overflowed[f]);
    }
    for (uint32_t f = 0; f < batch->flow_count; f++)
        diag_tally(&batch->results[f], &samples[(size_t)f * count], count);
    free(batch->flights);
    free(batch);
}
