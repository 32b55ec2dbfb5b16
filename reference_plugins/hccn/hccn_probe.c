#include "hccn_probe.h"

#include <string.h>

enum {
    NPU_COUNT = 128, /* the least that RPing sets aside */
};

/* One `probe` call. RPing knows a target by its address alone, so flows to one peer go in separate waves. */
struct call {
    struct hccn_prober *prober;
    const HcommNicDiagProbeParams *params;
    const HcommNicDiagFlow *flows;
    HcommNicDiagFlowResult *results;
    HcommNicDiagSample *samples;
    uint32_t flow_count;
    bool done[RPING_MAX_TARGETS];
    struct hccn_peer *peers[RPING_MAX_TARGETS]; /* by flow, for those of this wave */
    bool waited;                                /* a connection has timed out, and one such wait is enough */
    struct hccn_wave wave;
};

static int32_t select_device(const struct hccn_prober *prober)
{
    const int status = prober->context.cann->set_device((int32_t)prober->logical_id);
    if (status != 0)
        return KIT_DIAG_ERROR(
            HCCL_E_DRV, "aclrtSetDevice(%u) returned %d for physical device %u; see HCOMM_NIC_HCCN_DEVICES",
            prober->logical_id, status, prober->device);
    return HCCL_SUCCESS;
}

static int32_t open_context(struct hccn_prober *prober, const struct kit_address *own, uint16_t port)
{
    int32_t result = hccn_cann_load(&prober->context.cann);
    if (result != HCCL_SUCCESS)
        return result;
    const struct hccn_cann *cann = prober->context.cann;
    prober->logical_id = prober->fixed_logical_id >= 0 ? (uint32_t)prober->fixed_logical_id : prober->device;
    if (prober->fixed_logical_id < 0 && cann->logical_id != NULL &&
        cann->logical_id(prober->device, &prober->logical_id) != 0)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND,
                              "CANN cannot see physical device %u; check ASCEND_RT_VISIBLE_DEVICES, or set "
                              "HCOMM_NIC_HCCN_DEVICES",
                              prober->device);
    result = select_device(prober);
    if (result != HCCL_SUCCESS)
        return result;
    prober->own_text = kit_diag_address_text(own);
    struct rping_init init = {.mode = RPING_MODE_ROCE,
                              .port = port,
                              .npu_count = NPU_COUNT,
                              .buffer_bytes = HCCN_BUFFER_BYTES,
                              .sl = prober->reply_sl,
                              .tc = prober->reply_tc,
                              .address = prober->own_text.text};
    void *handle = NULL;
    const int status = cann->init(prober->logical_id, &init, &handle);
    if (status != RPING_SUCCESS || handle == NULL)
        return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "HccnRpingInit returned %d on device %u (%s, port %u); %s",
                              status, prober->device, prober->own_text.text, port,
                              status == RPING_E_MEM ? "it is out of memory" : "is another agent using it?");
    prober->context = (struct hccn_context){cann, handle, *own, .singly = cann->payload == NULL};
    prober->port = port;
    memset(prober->peers, 0, sizeof prober->peers);
    return HCCL_SUCCESS;
}

int32_t hccn_prober_start(struct hccn_prober *prober, const struct kit_address *own, uint16_t port)
{
    int32_t result = HCCL_SUCCESS;
    pthread_mutex_lock(&prober->lock);
    if (prober->context.handle == NULL)
        result = open_context(prober, own, port);
    else if (prober->port != port)
        result = KIT_DIAG_ERROR(HCCL_E_PARA, "the responder is on port %u; stop it before moving it to %u",
                                prober->port, port);
    pthread_mutex_unlock(&prober->lock);
    return result;
}

void hccn_prober_stop(struct hccn_prober *prober)
{
    pthread_mutex_lock(&prober->lock);
    if (prober->context.handle != NULL && select_device(prober) == HCCL_SUCCESS)
        prober->context.cann->deinit(prober->context.handle);
    prober->context.handle = NULL;
    pthread_mutex_unlock(&prober->lock);
}

static struct rping_target target_of(struct hccn_prober *prober, struct hccn_peer *peer)
{
    struct rping_target target = {.src_port = peer->flow.srcPort,
                                  .sl = peer->flow.serviceLevel,
                                  .tc = peer->flow.trafficClass,
                                  .port = peer->flow.responderPort,
                                  .payload_bytes = peer->payload_bytes,
                                  .src_address = prober->own_text.text,
                                  .dst_address = peer->flow.peer.text};
    /* Varied bits, which a marginal link is likelier to corrupt than zeros. */
    for (uint32_t i = 0; i < peer->payload_bytes; i++)
        target.payload[i] = (char)((i + 1) * 167U);
    return target;
}

static void disconnect(struct hccn_prober *prober, struct hccn_peer *peer)
{
    struct rping_target target = target_of(prober, peer);
    prober->context.cann->remove(prober->context.handle, 1, &target);
    peer->connected = false;
}

/* One at a time, because RPing gives up on a list at its first failure. */
static void connect_peer(struct call *call, uint32_t f)
{
    struct hccn_prober *prober = call->prober;
    const struct hccn_context *context = &prober->context;
    struct hccn_peer *peer = call->peers[f];
    if (peer->connected)
        disconnect(prober, peer);
    peer->flow = call->flows[f];
    peer->payload_bytes = call->params->payloadBytes;
    peer->tried_ns = kit_now_ns();
    struct rping_target target = target_of(prober, peer);
    struct rping_add_config config = {.connect_timeout_ms = prober->connect_timeout_ms};
    const int status = context->cann->add_with_config != NULL
                           ? context->cann->add_with_config(context->handle, 1, &target, &config)
                           : context->cann->add(context->handle, 1, &target);
    const uint64_t spent_ms = (kit_now_ns() - peer->tried_ns) / KIT_NS_PER_MS;
    peer->connected = status == RPING_SUCCESS;
    peer->known |= peer->connected;
    peer->stalled = !peer->connected && spent_ms >= prober->connect_timeout_ms * 9 / 10;
    call->waited |= peer->stalled;
    if (!peer->connected)
        disconnect(prober, peer);
}

static struct hccn_peer *remember(struct hccn_prober *prober, const struct kit_address *ip)
{
    struct hccn_peer *oldest = prober->peers;
    for (struct hccn_peer *peer = prober->peers; peer < prober->peers + HCCN_REMEMBERED_PEERS; peer++) {
        if (kit_address_equal(&peer->ip, ip))
            return peer;
        if (peer->used < oldest->used)
            oldest = peer;
    }
    /* Only the latest wave's peers are connected, and they are never the oldest. */
    *oldest = (struct hccn_peer){.ip = *ip};
    return oldest;
}

static bool fits(const struct call *call, uint32_t f)
{
    const struct hccn_peer *peer = call->peers[f];
    const HcommNicDiagFlow *flow = &call->flows[f];
    return peer->flow.srcPort == flow->srcPort && peer->flow.responderPort == flow->responderPort &&
           peer->flow.trafficClass == flow->trafficClass && peer->flow.serviceLevel == flow->serviceLevel &&
           peer->payload_bytes == call->params->payloadBytes;
}

/* Takes the flows of the next wave and drops every other target. False when none are left. */
static bool choose_wave(struct call *call)
{
    struct hccn_prober *prober = call->prober;
    const uint64_t wave = ++prober->waves;
    bool any = false;
    for (uint32_t f = 0; f < call->flow_count; f++) {
        struct kit_address ip;
        call->peers[f] = NULL;
        if (call->done[f] || !kit_diag_read_address(&call->flows[f].peer, &ip))
            continue;
        struct hccn_peer *peer = remember(prober, &ip);
        if (peer->used == wave)
            continue;
        peer->used = wave;
        call->peers[f] = peer;
        call->done[f] = any = true;
        if (peer->connected && !fits(call, f))
            disconnect(prober, peer);
    }
    for (size_t i = 0; any && i < HCCN_REMEMBERED_PEERS; i++) {
        if (prober->peers[i].connected && prober->peers[i].used != wave)
            disconnect(prober, &prober->peers[i]);
    }
    return any;
}

/* Peers in good standing are connected at once. The doubtful take turns, until one of them times out. */
static void connect_wave(struct call *call)
{
    bool doubtful[RPING_MAX_TARGETS] = {false};
    for (uint32_t f = 0; f < call->flow_count; f++) {
        const struct hccn_peer *peer = call->peers[f];
        doubtful[f] = peer != NULL && (peer->connected ? peer->silent : peer->stalled);
        if (peer != NULL && !doubtful[f] && !peer->connected)
            connect_peer(call, f);
    }
    while (!call->waited) {
        uint32_t next = UINT32_MAX;
        for (uint32_t f = 0; f < call->flow_count; f++) {
            if (doubtful[f] && (next == UINT32_MAX || call->peers[f]->tried_ns < call->peers[next]->tried_ns))
                next = f;
        }
        if (next == UINT32_MAX)
            break;
        doubtful[next] = false;
        connect_peer(call, next);
    }
}

static HcommNicDiagSample *samples_of(const struct call *call, uint32_t f)
{
    return call->samples + (size_t)f * call->params->count;
}

static int32_t ping(struct call *call)
{
    struct hccn_wave *wave = &call->wave;
    wave->count = 0;
    for (uint32_t f = 0; f < call->flow_count; f++) {
        struct hccn_peer *peer = call->peers[f];
        if (peer == NULL || !peer->connected)
            continue;
        wave->targets[wave->count] = target_of(call->prober, peer);
        wave->peers[wave->count] = peer->ip;
        wave->samples[wave->count++] = samples_of(call, f);
    }
    return hccn_batch_run(&call->prober->context, wave, call->params);
}

static void conclude(const struct call *call, uint32_t f)
{
    const struct hccn_peer *peer = call->peers[f];
    HcommNicDiagFlowResult *result = &call->results[f];
    /* A dead link also stops the connection that the packets would need. It must not pass for an idle agent.
     */
    if (!peer->connected && peer->known && peer->stalled) {
        for (uint32_t i = 0; i < call->params->count; i++)
            samples_of(call, f)[i] = (HcommNicDiagSample){.outcome = HCOMM_NIC_DIAG_LOST};
    } else if (!peer->connected) {
        result->status = KIT_DIAG_ERROR(HCCL_E_TCP_CONNECT,
                                        "RPing cannot connect to port %u of %s; check its agent and its link",
                                        call->flows[f].responderPort, call->flows[f].peer.text);
    }
}

static bool heard_nothing(const struct call *call, uint32_t f)
{
    const HcommNicDiagSample *samples = samples_of(call, f);
    for (uint32_t i = 0; i < call->params->count; i++) {
        if (samples[i].outcome == HCOMM_NIC_DIAG_ANSWERED || samples[i].outcome == HCOMM_NIC_DIAG_LATE)
            return false;
    }
    return true;
}

static int32_t run_wave(struct call *call)
{
    bool again = false;
    const uint64_t start_ns = kit_now_ns();
    connect_wave(call);
    int32_t result = ping(call);
    /* A restarted peer ignores the old connection. Silence on a new one is the link's. */
    for (uint32_t f = 0; f < call->flow_count && result == HCCL_SUCCESS; f++) {
        const struct hccn_peer *peer = call->peers[f];
        if (peer == NULL || !peer->connected || peer->tried_ns >= start_ns || call->waited ||
            !heard_nothing(call, f))
            continue;
        connect_peer(call, f);
        again |= peer->connected;
    }
    if (again)
        result = ping(call);
    for (uint32_t f = 0; f < call->flow_count && result == HCCL_SUCCESS; f++) {
        if (call->peers[f] != NULL) {
            call->peers[f]->silent = heard_nothing(call, f);
            conclude(call, f);
        }
    }
    return result;
}

int32_t hccn_prober_probe(struct hccn_prober *prober, const HcommNicDiagProbeParams *params,
                          const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                          HcommNicDiagSample *samples)
{
    struct call call = {.prober = prober,
                        .params = params,
                        .flows = flows,
                        .results = results,
                        .samples = samples,
                        .flow_count = flow_count};
    pthread_mutex_lock(&prober->lock);
    int32_t result =
        prober->context.handle != NULL
            ? select_device(prober)
            : KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "device %u has no RPing context; call startResponder first",
                             prober->device);
    while (result == HCCL_SUCCESS && choose_wave(&call))
        result = run_wave(&call);
    pthread_mutex_unlock(&prober->lock);
    return result;
}
