/* SPDX-License-Identifier: Apache-2.0 */
/* What the kit does around the hooks of a back end that measures by itself. */
#include "kit_diag.h"
#include "test.h"

static HcommNicDiagFlow seen_flow;
static uint32_t seen_number;
static char calls[64];

static void note(const char *call)
{
    snprintf(calls + strlen(calls), sizeof calls - strlen(calls), "%s ", call);
}

static int32_t trace(struct kit_endpoint *endpoint, const HcommNicDiagFlow *flow,
                     const HcommNicDiagTraceParams *params, HcommNicDiagPath *path)
{
    (void)endpoint;
    seen_number = params->maxHops;
    path->hops[1] = path->hops[2] = flow->peer;
    return HCCL_SUCCESS;
}

static int32_t start_responder(struct kit_endpoint *endpoint, uint16_t port)
{
    (void)endpoint;
    note("start");
    return port == 1 ? KIT_DIAG_ERROR(HCCL_E_DRV, "no port\n%u", port) : (seen_number = port, HCCL_SUCCESS);
}

static void stop_responder(struct kit_endpoint *endpoint)
{
    (void)endpoint;
    note("stop");
}

static void endpoint_fini(struct kit_endpoint *endpoint)
{
    (void)endpoint;
    note("fini");
}

static int32_t probe(struct kit_endpoint *endpoint, const HcommNicDiagProbeParams *params,
                     const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                     HcommNicDiagSample *samples)
{
    (void)endpoint;
    note("probe");
    seen_flow = flows[0];
    seen_number = params->intervalUs;
    for (uint32_t i = 0; i < flow_count * params->count; i++)
        samples[i].outcome = i % 4;
    results[1].status = HCCL_E_TCP_CONNECT;
    return HCCL_SUCCESS;
}

static const struct kit_diag_backend backend = {
    .limits = {.features = HCOMM_NIC_DIAG_HAS_TRACE | HCOMM_NIC_DIAG_HAS_PROBE,
               .maxTargets = 2,
               .minIntervalUs = 700},
    .trace = trace,
    .start_responder = start_responder,
    .stop_responder = stop_responder,
    .probe = probe};
static const struct kit_plugin plugin = {.name = "acme",
                                         .protocols = {1042},
                                         .protocol_count = 1,
                                         .endpoint_fini = endpoint_fini,
                                         .diag = &backend};
KIT_EXPORT_PLUGIN(plugin);

static const HcommNicDiagOps *diag;
static HcommNicEndpointOps *ops;
static void *ctx;
static const HcommNicDiagFlow flow = {.peer = {"2001:DB8:0::9"}, .srcPort = 5000};

static int open_endpoint(void **state)
{
    EndpointDesc desc;

    (void)state;
    calls[0] = '\0';
    diag = HcommNicPluginGetExtension(HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION);
    return diag->resolveDevice(&(HcommNicDiagDevice){.name = "127.0.0.1"}, &desc) || desc.protocol != 1042 ||
           HcommNicPluginCreateEndpoint(&desc, &ctx, &ops);
}

TEST(null_hooks_and_zero_limits_are_the_kits_and_absent_features_decline)
{
    HcommNicDiagLimits limits;
    HcommNicDiagAddress address;

    assert_int_equal(diag->getLimits(&limits), HCCL_SUCCESS);
    assert_true(limits.maxTargets == 2 && limits.maxCount == 10000 && limits.minSrcPort == 1024);
    assert_int_equal(diag->getAddress(ctx, &address), HCCL_SUCCESS);
    assert_string_equal(address.text, "127.0.0.1");
    assert_int_equal(diag->getCounters(ctx, &(HcommNicDiagCounters){0}), HCCL_E_NOT_SUPPORT);
    assert_int_equal(diag->getNeighbor(ctx, 0, &(HcommNicDiagNeighbor){0}), HCCL_E_NOT_SUPPORT);
    assert_holds(diag->lastError(), "no LLDP");
    ops->destroy(ctx);
}

TEST(a_probe_is_checked_settled_and_tallied)
{
    const HcommNicDiagFlow flows[3] = {flow, flow, flow};
    const HcommNicDiagProbeParams params = {.count = 4, .timeoutUs = 1};
    HcommNicDiagFlowResult results[3];
    HcommNicDiagSample samples[12];

    assert_int_equal(diag->probe(ctx, &params, flows, 3, results, samples), HCCL_E_PARA);
    assert_int_equal(diag->probe(ctx, &params, flows, 2, NULL, samples), HCCL_E_PTR);
    assert_string_equal(calls, "");
    assert_int_equal(diag->probe(ctx, &params, flows, 2, results, samples), HCCL_SUCCESS);
    assert_string_equal(seen_flow.peer.text, "2001:db8::9");
    assert_int_equal(seen_flow.responderPort, KIT_DIAG_RESPONDER_PORT);
    assert_int_equal(seen_number, 700);
    assert_memory_equal(results, ((HcommNicDiagFlowResult[]){{0, 3, 1, 1}, {HCCL_E_TCP_CONNECT, 0, 0, 0}}),
                        2 * sizeof results[0]);
    assert_int_equal(samples[5].outcome, HCOMM_NIC_DIAG_NOT_SENT);
    ops->destroy(ctx);
}

TEST(a_path_ends_at_the_peer)
{
    HcommNicDiagPath path;

    memset(&path, 'x', sizeof path);
    assert_int_equal(diag->trace(ctx, &flow, &(HcommNicDiagTraceParams){0}, &path), HCCL_SUCCESS);
    assert_true(seen_number == 8 && path.hopCount == 2 && path.reached && path.hops[0].text[0] == '\0');
    assert_int_equal(diag->trace(ctx, &flow, &(HcommNicDiagTraceParams){.direction = 1}, &path),
                     HCCL_E_NOT_SUPPORT);
    ops->destroy(ctx);
}

TEST(the_responder_stops_before_the_endpoint_ends)
{
    assert_int_equal(diag->startResponder(ctx, 1), HCCL_E_DRV);
    assert_string_equal(diag->lastError(), "no port 1");
    assert_int_equal(diag->startResponder(ctx, 0), HCCL_SUCCESS);
    assert_int_equal(seen_number, KIT_DIAG_RESPONDER_PORT);
    ops->destroy(ctx);
    assert_string_equal(calls, "start start stop fini ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(null_hooks_and_zero_limits_are_the_kits_and_absent_features_decline,
                               open_endpoint),
        cmocka_unit_test_setup(a_probe_is_checked_settled_and_tallied, open_endpoint),
        cmocka_unit_test_setup(a_path_ends_at_the_peer, open_endpoint),
        cmocka_unit_test_setup(the_responder_stops_before_the_endpoint_ends, open_endpoint)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
