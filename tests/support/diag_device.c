#include "diag_device.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const HcommNicDiagOps *diag;
const HcommNicCaps *caps;
static HcommNicPluginCreateEndpointFunc create_endpoint;

void load_plugin(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, HCOMM_BUILD_DIR "/lib/hcomm_plugin/libhcomm_nic_%s.so", name);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    HcommNicPluginGetExtensionFunc get_extension = dlsym(library, "HcommNicPluginGetExtension");
    create_endpoint = dlsym(library, "HcommNicPluginCreateEndpoint");
    assert_non_null(get_extension);
    diag = get_extension(HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION);
    caps = get_extension(HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION);
    assert_non_null(diag);
    assert_null(get_extension(HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION + 1));
}

const char *put_file(const char *name, const char *format, ...)
{
    static char path[PATH_MAX];
    char draft[PATH_MAX + 8], *text = NULL;
    snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
    snprintf(draft, sizeof draft, "%s.draft", path);
    va_list arguments;
    va_start(arguments, format);
    assert_true(vasprintf(&text, format, arguments) >= 0);
    va_end(arguments);
    scratch_write(draft, text);
    free(text);
    assert_int_equal(chmod(draft, 0700), 0);
    assert_int_equal(rename(draft, path), 0);
    return path;
}

HcommNicDiagAddress own_loopback(uint32_t number)
{
    const uint32_t bits = (uint32_t)getpid() << 2 | number;
    HcommNicDiagAddress address;
    snprintf(address.text, sizeof address.text, "127.%u.%u.%u", 128 | (bits >> 16 & 63), bits >> 8 & 255,
             bits & 255);
    return address;
}

int32_t try_open_device(uint32_t id, const char *name, struct device *device)
{
    EndpointDesc desc;
    *device = (struct device){0};
    int32_t result = diag->resolveDevice(&(HcommNicDiagDevice){.id = id, .name = name}, &desc);
    if (result == HCCL_SUCCESS)
        result = create_endpoint(&desc, &device->ctx, &device->ops);
    if (result == HCCL_SUCCESS && device->ops->init != NULL)
        assert_ok(device->ops->init(device->ctx));
    return result;
}

struct device open_device(uint32_t id, const char *name)
{
    struct device device;
    assert_ok(try_open_device(id, name, &device));
    assert_ok(diag->getAddress(device.ctx, &device.address));
    return device;
}

void close_device(struct device *device)
{
    assert_ok(device->ops->destroy(device->ctx));
}

HcommNicDiagFlow flow_to(const struct device *peer, uint16_t src_port, uint16_t responder_port)
{
    return (HcommNicDiagFlow){peer->address, src_port, responder_port, .trafficClass = 132,
                              .serviceLevel = 4};
}

struct outcome probe_flows(const struct device *device, const HcommNicDiagFlow *flows, uint32_t count,
                           uint32_t timeout_us)
{
    const HcommNicDiagProbeParams params = {TEST_COUNT, 100, timeout_us, 12, {0}};
    struct outcome outcome;
    assert_ok(diag->probe(device->ctx, &params, flows, count, outcome.results, outcome.samples));
    return outcome;
}

void assert_says(const char *words)
{
    if (strstr(diag->lastError(), words) == NULL)
        fail_msg("\"%s\" is not in \"%s\"", words, diag->lastError());
}

static void check_null_arguments(void *ctx)
{
    HcommNicDiagAddress address;
    HcommNicDiagPath path;
    EndpointDesc desc;
    const int32_t results[] = {
        diag->getLimits(NULL),
        diag->resolveDevice(NULL, &desc),
        diag->getAddress(NULL, &address),
        diag->getAddress(ctx, NULL),
        diag->getNeighbor(ctx, 0, NULL),
        diag->getCounters(ctx, NULL),
        diag->trace(ctx, NULL, NULL, &path),
        diag->startResponder(NULL, 0),
        diag->stopResponder(NULL),
        diag->probe(ctx, NULL, NULL, 1, NULL, NULL),
    };
    for (size_t i = 0; i < sizeof results / sizeof results[0]; i++)
        assert_int_equal(results[i], HCCL_E_PTR);
}

static void check_limits(void *ctx, HcommNicDiagFlow flow)
{
    HcommNicDiagLimits limits;
    HcommNicDiagPath path;
    struct outcome out;
    assert_ok(diag->getLimits(&limits));
    const struct {
        HcommNicDiagProbeParams params;
        uint32_t flows;
        const char *words;
        uint32_t most;
    } cases[] = {
        {{1, 0, 1, 0, {0}}, limits.maxTargets + 1, "number of flows", limits.maxTargets},
        {{0, 0, 1, 0, {0}}, 1, "packet count", 10000},
        {{10001, 0, 1, 0, {0}}, 1, "packet count", 10000},
        {{1, limits.maxIntervalUs + 1, 1, 0, {0}}, 1, "interval", limits.maxIntervalUs},
        {{1, 0, 10000001, 0, {0}}, 1, "timeout", 10000000},
        {{1, 0, 1, 1501, {0}}, 1, "payload", 1500},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char limit[32];
        snprintf(limit, sizeof limit, " to %u", cases[i].most);
        assert_refused(diag->probe(ctx, &cases[i].params, &flow, cases[i].flows, out.results, out.samples),
                       HCCL_E_PARA, cases[i].words);
        assert_says(limit);
    }
    assert_refused(diag->trace(ctx, &flow, &(HcommNicDiagTraceParams){.maxHops = 17}, &path), HCCL_E_PARA,
                   "hop limit is 17; this back end takes 0 to 16");
    assert_refused(diag->trace(ctx, &flow, &(HcommNicDiagTraceParams){.hopTimeoutMs = 10001}, &path),
                   HCCL_E_PARA, "is 10001; this back end takes 0 to 10000");
    flow.srcPort = limits.minSrcPort - 1;
    assert_refused(diag->trace(ctx, &flow, &(HcommNicDiagTraceParams){0}, &path), HCCL_E_PARA, "source port");
    flow.peer = (HcommNicDiagAddress){"127.0.0.1 -m"};
    assert_refused(diag->trace(ctx, &flow, &(HcommNicDiagTraceParams){0}, &path), HCCL_E_PARA, "numeric");
}

struct errand {
    const struct device *device;
    HcommNicDiagFlow flow;
    bool good;
};

static void *probe_and_trace(void *argument)
{
    struct errand *errand = argument;
    struct outcome out;
    HcommNicDiagPath path;
    errand->good =
        diag->probe(errand->device->ctx, &(HcommNicDiagProbeParams){TEST_COUNT, 100, 10000000, 1500, {0}},
                    &errand->flow, 1, out.results, out.samples) == HCCL_SUCCESS &&
        out.results[0].received == TEST_COUNT &&
        diag->trace(errand->device->ctx, &errand->flow, &(HcommNicDiagTraceParams){0}, &path) ==
            HCCL_SUCCESS &&
        path.reached;
    return NULL;
}

static void check_overlap(const struct device *a, const struct device *b, uint16_t src_port, uint16_t port)
{
    struct errand errands[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        errands[i] = (struct errand){i % 2 ? a : b, flow_to(i % 2 ? b : a, src_port, port), false};
        assert_int_equal(pthread_create(&threads[i], NULL, probe_and_trace, &errands[i]), 0);
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++)
        assert_true(errands[i].good);
}

void check_diag_contract(const struct device *a, const struct device *b, uint16_t src_port, uint16_t port)
{
    const uint32_t patient_us = 10000000;
    const HcommNicDiagFlow flows[] = {flow_to(b, src_port, port), flow_to(b, src_port + 1, port)};
    check_null_arguments(a->ctx);
    assert_ok(diag->stopResponder(a->ctx));
    assert_ok(diag->startResponder(a->ctx, port));
    assert_ok(diag->startResponder(a->ctx, port));
    assert_refused(diag->startResponder(a->ctx, port + 1), HCCL_E_PARA, "stop it");
    check_limits(a->ctx, flows[0]);

    struct outcome out = probe_flows(a, flows, 1, patient_us);
    assert_int_equal(out.results[0].status, HCCL_E_TCP_CONNECT);
    assert_says("agent");
    assert_int_equal(out.results[0].sent, 0);

    /* The second time round, the peer has restarted between two calls. */
    for (int life = 0; life < 2; life++) {
        assert_ok(diag->stopResponder(b->ctx));
        assert_ok(diag->startResponder(b->ctx, port));
        out = probe_flows(a, flows, life == 0 ? 2 : 1, life == 0 ? patient_us : 500000);
        for (int f = 0; f < 2 - life; f++)
            assert_true(out.results[f].sent == TEST_COUNT &&
                        out.results[f].received + out.results[f].late == TEST_COUNT);
        assert_true(out.samples[0].rttNs > 0 && out.samples[0].responderDelayNs > 0);
        probe_flows(a, flows, 1, patient_us);
    }
    check_overlap(a, b, src_port, port);

    assert_ok(diag->stopResponder(b->ctx));
    out = probe_flows(a, flows, 1, 1000);
    assert_int_equal(out.results[0].status, HCCL_E_TCP_CONNECT);
    assert_int_equal(out.samples[0].outcome, HCOMM_NIC_DIAG_NOT_SENT);
}
