/* A device's tasks for one turn: cut into calls that the back end allows, and reduced to summaries. */
#include <stdlib.h>
#include <string.h>

#include "channel_probe.h"
#include "device.h"

enum {
    /* A long turn goes in pieces, so that it stops soon after its controller does. */
    MAX_CALL_MS = 2000,
    /* Back ends wait out a shorter hold, so on a merely busy host loss is still the link's. */
    STARVED_MS = 100
};

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint8_t outcome_of(int32_t failure)
{
    return failure == HCOMM_NIC_DIAG_PEER_FIREWALL  ? RPC_PEER_FIREWALL
           : failure == HCOMM_NIC_DIAG_OWN_FIREWALL ? RPC_OWN_FIREWALL
                                                    : RPC_DEVICE_ERROR;
}

static void probe_group(struct device *device, struct probe_batch *batch, uint32_t first, uint32_t count)
{
    const struct rpc_work *work = batch->work;
    uint32_t per_call = least(least(work->times, device->backend->limits.maxCount),
                              MAX_CALL_MS / (work->interval_ms != 0 ? work->interval_ms : 1) + 1);
    HcommNicDiagFlow *flows = mon_calloc(count, sizeof(*flows));
    HcommNicDiagFlowResult *totals = mon_calloc(count, sizeof(*totals));
    HcommNicDiagSample *samples = mon_calloc((size_t)count * per_call, sizeof(*samples));
    for (uint32_t f = 0; f < count; f++)
        flows[f] = device_flow(device, &batch->tasks[first + f], work);

    bool ok = true;
    for (uint32_t done = 0; ok && done < work->times && !*batch->cancelled; done += per_call) {
        HcommNicDiagProbeParams params = {.count = least(per_call, work->times - done),
                                          .intervalUs = work->interval_ms * 1000,
                                          .timeoutUs = work->timeout_ms * 1000,
                                          .payloadBytes = work->payload_bytes};
        ok = device_check(
            device, device->backend->diag.probe(device->context, &params, flows, count, totals, samples),
            &batch->problem);
        for (uint32_t f = 0; f < count; f++) {
            struct rpc_measurement *result = &batch->results[first + f];
            if (ok && totals[f].status == HCCL_E_TCP_CONNECT)
                result->outcome = RPC_NO_RESPONDER;
            else if (!ok || !device_check(device, totals[f].status, &batch->problem))
                result->outcome = outcome_of(ok ? totals[f].status : HCCL_E_INTERNAL);
            else
                memcpy(&batch->samples[(size_t)(first + f) * work->times + done],
                       &samples[(size_t)f * params.count], params.count * sizeof(*samples));
        }
    }
    free(samples);
    free(totals);
    free(flows);
}

static void summarise(const HcommNicDiagSample *samples, const struct rpc_work *work, uint64_t *rtt_ns,
                      struct rpc_measurement *result)
{
    uint32_t sent = 0;
    uint32_t received = 0;
    bool held = false;
    for (const HcommNicDiagSample *sample = samples; sample < samples + work->times; sample++) {
        sent += sample->outcome != HCOMM_NIC_DIAG_NOT_SENT;
        held |= sample->responderDelayNs / 1000000 >= work->timeout_ms + STARVED_MS;
        if (sample->outcome == HCOMM_NIC_DIAG_ANSWERED)
            rtt_ns[received++] = sample->rttNs;
    }
    /* A responder that held some probes past their deadline may never have got to the missing ones. */
    if (result->outcome == RPC_DONE && held && received < sent)
        result->outcome = RPC_PEER_STARVED;
    if (result->outcome == RPC_DONE && sent == 0)
        result->outcome = RPC_DEVICE_ERROR;
    result->summary = result->outcome == RPC_DONE ? reduce_round_trips(rtt_ns, received, sent, received)
                                                  : reduce_unmeasured();
}

static bool measure(struct device *device, struct probe_batch *batch)
{
    const HcommNicDiagLimits *limits = &device->backend->limits;
    bool ok = true;
    if (!device_enter(device, 0, &batch->problem))
        return false;
    if (limits->features & HCOMM_NIC_DIAG_HAS_PROBE) {
        uint32_t group = least(limits->maxTargets, batch->count);
        for (uint32_t first = 0; first < batch->count; first += group)
            probe_group(device, batch, first, least(group, batch->count - first));
    } else if (device->channels != NULL) {
        channel_prober_probe(device->channels, batch);
    } else {
        ok = mon_fail(&batch->problem, "it has no memory for channels");
    }
    device_leave(device);
    return ok;
}

void device_probe(struct device *device, struct probe_batch *batch)
{
    const uint32_t times = batch->work->times;
    uint64_t packets = (uint64_t)batch->count * times;
    bool ok = packets <= DEVICE_MAX_TURN_PACKETS ||
              mon_fail(&batch->problem, "%u tasks of %u packets pass the limit of %d a turn; lower times",
                       batch->count, times, DEVICE_MAX_TURN_PACKETS);
    for (uint32_t i = 0; i < batch->count; i++)
        batch->results[i].outcome = RPC_DONE;
    batch->samples = ok ? mon_calloc(packets, sizeof(*batch->samples)) : NULL;
    ok = ok && measure(device, batch);

    uint64_t *rtt_ns = mon_calloc(times, sizeof(*rtt_ns));
    for (uint32_t i = 0; i < batch->count; i++) {
        if (ok)
            summarise(&batch->samples[(size_t)i * times], batch->work, rtt_ns, &batch->results[i]);
        else
            batch->results[i] = (struct rpc_measurement){RPC_DEVICE_ERROR, reduce_unmeasured()};
    }
    free(rtt_ns);
}
