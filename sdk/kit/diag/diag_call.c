/* The start and the end of a `probe` or `trace` call: checking its arguments, and summing up. */
#include "diag_common.h"

static int32_t check_range(const char *what, uint32_t value, uint32_t least, uint32_t most)
{
    if (value < least || value > most)
        return KIT_DIAG_ERROR(HCCL_E_PARA, "%s is %u; this back end takes %u to %u", what, value, least,
                              most);
    return HCCL_SUCCESS;
}

static bool is_unicast(const struct kit_address *ip)
{
    return !kit_address_is_any(ip) && (kit_address_is_v4(ip) ? ip->bytes[12] < 224 : ip->bytes[0] != 0xff);
}

static int32_t settle_flow(const HcommNicDiagLimits *limits, HcommNicDiagFlow *flow)
{
    struct kit_address peer;
    if (!kit_diag_read_address(&flow->peer, &peer) || !is_unicast(&peer))
        return KIT_DIAG_ERROR(HCCL_E_PARA, "the peer \"%.*s\" is not a numeric unicast IP address",
                              HCOMM_NIC_DIAG_ADDRESS_SIZE, flow->peer.text);
    flow->peer = kit_diag_address_text(&peer);
    if (flow->responderPort == 0)
        flow->responderPort = KIT_DIAG_RESPONDER_PORT;
    if (check_range("the source port", flow->srcPort, limits->minSrcPort, limits->maxSrcPort) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    return check_range("the service level", flow->serviceLevel, 0, DIAG_MAX_SERVICE_LEVEL);
}

int32_t diag_begin_probe(const HcommNicDiagLimits *limits, const HcommNicDiagProbeParams *params,
                         const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlow *settled,
                         HcommNicDiagFlowResult *results, HcommNicDiagSample *samples)
{
    if (flow_count > 0 && (flows == NULL || results == NULL || samples == NULL))
        return DIAG_FAIL_NULL();
    if (check_range("the number of flows", flow_count, 0, limits->maxTargets) != HCCL_SUCCESS ||
        check_range("the packet count", params->count, 1, limits->maxCount) != HCCL_SUCCESS ||
        check_range("the interval in us", params->intervalUs, 0, limits->maxIntervalUs) != HCCL_SUCCESS ||
        check_range("the timeout in us", params->timeoutUs, 1, DIAG_MAX_TIMEOUT_US) != HCCL_SUCCESS ||
        check_range("the payload size", params->payloadBytes, 0, limits->maxPayloadBytes) != HCCL_SUCCESS)
        return HCCL_E_PARA;
    for (uint32_t f = 0; f < flow_count; f++) {
        settled[f] = flows[f];
        if (settle_flow(limits, &settled[f]) != HCCL_SUCCESS)
            return HCCL_E_PARA;
    }
    if (flow_count > 0) {
        memset(results, 0, flow_count * sizeof *results);
        memset(samples, 0, (size_t)flow_count * params->count * sizeof *samples);
    }
    return HCCL_SUCCESS;
}

void diag_tally(HcommNicDiagFlowResult *result, HcommNicDiagSample *samples, uint32_t count)
{
    *result = (HcommNicDiagFlowResult){.status = result->status};
    if (result->status != HCCL_SUCCESS)
        memset(samples, 0, count * sizeof *samples);
    for (uint32_t i = 0; i < count; i++) {
        result->sent += samples[i].outcome != HCOMM_NIC_DIAG_NOT_SENT;
        result->received += samples[i].outcome == HCOMM_NIC_DIAG_ANSWERED;
        result->late += samples[i].outcome == HCOMM_NIC_DIAG_LATE;
    }
}

int32_t diag_begin_trace(const HcommNicDiagLimits *limits, HcommNicDiagFlow *flow,
                         HcommNicDiagTraceParams *params)
{
    if (settle_flow(limits, flow) != HCCL_SUCCESS ||
        check_range("the direction", params->direction, 0, HCOMM_NIC_DIAG_REPLY) != HCCL_SUCCESS ||
        check_range("the hop limit", params->maxHops, 0, HCOMM_NIC_DIAG_MAX_HOPS) != HCCL_SUCCESS ||
        check_range("the hop timeout in ms", params->hopTimeoutMs, 0, DIAG_MAX_HOP_TIMEOUT_MS) !=
            HCCL_SUCCESS)
        return HCCL_E_PARA;
    if (params->direction == HCOMM_NIC_DIAG_REPLY && !(limits->features & HCOMM_NIC_DIAG_HAS_REPLY_TRACE))
        return KIT_DIAG_ERROR(HCCL_E_NOT_SUPPORT,
                              "this back end cannot trace replies: their source port is unknown");
    if (params->maxHops == 0)
        params->maxHops = DIAG_DEFAULT_MAX_HOPS;
    if (params->hopTimeoutMs == 0)
        params->hopTimeoutMs = DIAG_DEFAULT_HOP_TIMEOUT_MS;
    return HCCL_SUCCESS;
}

void diag_finish_path(HcommNicDiagPath *path, const HcommNicDiagAddress *peer)
{
    path->hopCount = path->reached = 0;
    for (uint32_t i = 0; i < HCOMM_NIC_DIAG_MAX_HOPS; i++) {
        if (path->reached) {
            path->hops[i] = (HcommNicDiagAddress){""};
        } else if (path->hops[i].text[0] != '\0') {
            path->hopCount = i + 1;
            path->reached = strcmp(path->hops[i].text, peer->text) == 0;
        }
    }
}
