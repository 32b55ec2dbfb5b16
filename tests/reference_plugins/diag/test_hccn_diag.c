/* The hccn plugin on the mock hccn_tool and RPing, and on scripts that misbehave. No packet is sent. */
#include "diag_device.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fabric.h"
#include "kit_base.h"
#include "rping_api.h"

#define MOCK_BIN HCOMM_BUILD_DIR "/lib/hcomm_mock/bin"
#define SYMBOL(library, name) __typeof__(name) *const name = dlsym(library, #name)

enum {
    SRC_PORT = 49152,
    PATIENT_US = 1000000
};

/* One host of 20 ports under 2 leaves, so that one process holds both ends of every path. */
static void set_fabric(const char *hccn, const char *faults)
{
    setenv("HCOMM_MOCK_FABRIC",
           put_file("fabric.json",
                    "{\"version\": 1, \"hccn\": {%s}, \"network\": {\"faults\": [%s], \"topology\": "
                    "{\"kind\": \"leaf_spine\","
                    "\"hosts\": 1, \"devices_per_host\": 20, \"leaves\": 2, \"spines\": 4}}}",
                    hccn, faults),
           1);
}

static int set_up(void **state)
{
    (void)state;
    set_fabric("", "");
    setenv("PATH", MOCK_BIN, 1);
    setenv("TMPDIR", scratch_folder(), 1);
    setenv("HCOMM_MOCK_RUN_ID", strrchr(scratch_folder(), '.') + 1, 1);
    setenv("HCOMM_NIC_HCCN_TRACE_GAP_MS", "0", 1);
    setenv("HCOMM_NIC_HCCN_CONNECT_TIMEOUT_MS", "300", 1);
    unsetenv("HCOMM_NIC_HCCN_TOOL_TIMEOUT_MS");
    unsetenv("HCOMM_NIC_HCCN_BUSY_MS");
    unsetenv("HCOMM_NIC_HCCN_DEVICES");
    return 0;
}

/* A hccn_tool that logs its arguments in $LOG and then runs `body`. */
static void set_script(const char *body)
{
    put_file("log", "%s", "");
    put_file("bin/hccn_tool", "#!/bin/sh\nPATH=/usr/bin:/bin LOG=%s/log\necho \"$*\" >>$LOG\n%s\n",
             scratch_folder(), body);
    char folder[512];
    snprintf(folder, sizeof folder, "%s/bin", scratch_folder());
    setenv("PATH", folder, 1);
}

static const char *script_log(void)
{
    static char text[4096];
    snprintf(text, sizeof text, "%s/log", scratch_folder());
    FILE *file = fopen(text, "re");
    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

static struct device open_responder(uint32_t id)
{
    const struct device device = open_device(id, NULL);
    assert_ok(diag->startResponder(device.ctx, 0));
    return device;
}

static void queries_need_no_cann(void **state)
{
    (void)state;
    set_fabric("\"first_physical_id\": 4",
               "{\"kind\": \"congestion\", \"device\": \"host0/1\", \"delay_us\": 1, \"pauses_per_s\": "
               "100000}, {\"kind\": \"dead\", \"device\": \"host0/2\"}");
    struct device device = open_device(0, "10.1.0.2"), other = open_device(6, NULL);
    HcommNicDiagNeighbor neighbor;
    HcommNicDiagCounters counters;
    assert_ok(diag->getNeighbor(device.ctx, 0, &neighbor));
    assert_string_equal(neighbor.management.text, "10.250.0.1");
    assert_string_equal(neighbor.name, "leaf0");
    assert_ok(diag->getCounters(device.ctx, &counters));
    assert_int_equal(counters.present, HCOMM_NIC_DIAG_CONGESTION_COUNTERS);
    assert_true(counters.values[HCOMM_NIC_DIAG_RX_PFC] > 0);
    assert_refused(diag->getNeighbor(other.ctx, 0, &neighbor), HCCL_E_UNAVAIL, "Link status is down");
    close_device(&device);
    close_device(&other);

    assert_ok(try_open_device(3, NULL, &device));
    assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_NOT_FOUND, "physical id");
    close_device(&device);
    assert_refused(try_open_device(0, "eth0", &device), HCCL_E_NOT_FOUND, "eth0");
    HcommNicDeviceInfo first;
    uint32_t count;
    assert_ok(caps->getDevices(1102, &first, 1, &count));
    assert_true(count == 12 && first.addr.id == 4);
    assert_null(dlopen("libhccl_plf.so", RTLD_NOW | RTLD_NOLOAD));
}

static void keeps_the_contract(void **state)
{
    (void)state;
    set_fabric("\"first_physical_id\": 8", "");
    struct device a = open_device(8, NULL), b = open_device(23, NULL);
    check_diag_contract(&a, &b, SRC_PORT, 14000);
    close_device(&a);
    close_device(&b);
}

/* RPing takes whole milliseconds, and refuses 0. The mock answers no packet before it is due. */
static void an_interval_is_raised_to_whole_milliseconds(void **state)
{
    static const uint32_t intervals_us[][2] = {{0, 1000}, {999, 1000}, {1001, 2000}};
    (void)state;
    struct device a = open_responder(0), b = open_responder(1);
    const HcommNicDiagFlow flow = flow_to(&b, SRC_PORT, 0);
    struct outcome outcome = probe_flows(&a, &flow, 1, PATIENT_US);
    for (size_t i = 0; i < sizeof intervals_us / sizeof intervals_us[0]; i++) {
        const HcommNicDiagProbeParams params = {TEST_COUNT, intervals_us[i][0], PATIENT_US, 12, {0}};
        const uint64_t since_ns = kit_now_ns();
        assert_ok(diag->probe(a.ctx, &params, &flow, 1, outcome.results, outcome.samples));
        assert_int_equal(outcome.results[0].received, TEST_COUNT);
        assert_true(kit_now_ns() - since_ns >= (TEST_COUNT - 1) * KIT_NS_PER_US * intervals_us[i][1]);
    }
    close_device(&a);
    close_device(&b);
}

static void logical_ids_can_be_given(void **state)
{
    (void)state;
    struct device device;
    setenv("HCOMM_NIC_HCCN_DEVICES", "1, 0", 1);
    assert_int_equal(try_open_device(2, NULL, &device), HCCL_E_NOT_FOUND);
    device = open_device(1, NULL);
    assert_refused(diag->startResponder(device.ctx, 0), HCCL_E_UNAVAIL, "HccnRpingInit");
    close_device(&device);
    setenv("HCOMM_NIC_HCCN_DEVICES", "0-7", 1);
    assert_int_equal(try_open_device(0, NULL, &device), HCCL_E_PARA);
}

/* Exactly the source ports whose traces cross a dead link lose their probes. */
static void trace_shows_the_probes_own_path(void **state)
{
    (void)state;
    struct device a = open_responder(0), b = open_responder(19);
    struct fabric_error error;
    struct fabric *model = fabric_open(NULL, &error);
    char doomed[FABRIC_ADDRESS_SIZE];
    assert_non_null(model);
    const uint32_t link =
        fabric_link_between(model, fabric_find_switch(model, "leaf0"), fabric_find_switch(model, "spine1"));
    fabric_address_text(fabric_link(model, link).hop_address, doomed);
    fabric_free(model);

    HcommNicDiagFlow flows[16];
    bool crosses[16];
    int crossing = 0;
    HcommNicDiagPath path;
    for (int f = 0; f < 16; f++) {
        flows[f] = flow_to(&b, SRC_PORT + f, 0);
        assert_ok(diag->trace(a.ctx, &flows[f], &(HcommNicDiagTraceParams){0}, &path));
        assert_true(path.reached && path.hopCount == 4);
        crossing += crosses[f] = strcmp(path.hops[1].text, doomed) == 0;
    }
    assert_in_range(crossing, 1, 15);
    set_fabric("", "{\"kind\": \"dead\", \"link\": [\"leaf0\", \"spine1\"], \"one_way\": true}");
    const struct outcome out = probe_flows(&a, flows, 16, 10000);
    for (int f = 0; f < 16; f++)
        assert_true(out.results[f].sent == TEST_COUNT &&
                    out.results[f].received == (crosses[f] ? 0 : TEST_COUNT));
    assert_refused(
        diag->trace(a.ctx, flows, &(HcommNicDiagTraceParams){.direction = HCOMM_NIC_DIAG_REPLY}, &path),
        HCCL_E_NOT_SUPPORT, "replies");
    close_device(&a);
    close_device(&b);
}

static void each_packet_has_its_time_in_every_buffer_layout(void **state)
{
    (void)state;
    static const char *const layouts[] = {"\"payload\": \"mixed\"", "\"payload\": \"text\"",
                                          "\"payload\": \"unknown\""};
    for (int layout = 0; layout < 3; layout++) {
        set_fabric(layouts[layout],
                   "{\"kind\": \"tail\", \"device\": \"host0/1\", \"probability\": 0.3, \"delay_us\": 2000},"
                   "{\"kind\": \"delay\", \"device\": \"host0/2\", \"delay_us\": 6000},"
                   "{\"kind\": \"loss\", \"device\": \"host0/3\", \"probability\": 0.3}");
        const uint32_t count = layout == 0 ? 16 : 4;
        struct device devices[17];
        HcommNicDiagFlow flows[16];
        for (uint32_t i = 0; i <= count; i++)
            devices[i] = open_responder(i);
        for (uint32_t f = 0; f < count; f++)
            flows[f] = flow_to(&devices[f + 1], SRC_PORT, 0);
        const struct outcome out = probe_flows(&devices[0], flows, count, 10000);
        int slow = 0;
        for (int i = 0; i < TEST_COUNT; i++)
            slow += out.samples[i].rttNs > 2000000;
        assert_in_range(slow, 2, TEST_COUNT - 2);
        assert_true(out.results[1].late == TEST_COUNT && out.results[1].received == 0);
        assert_in_range(out.samples[TEST_COUNT].rttNs, 12000000, 13000000);
        assert_in_range(out.results[2].received, 2, TEST_COUNT - 2);
        assert_int_equal(out.samples[0].responderDelayNs, layout < 2 ? 7000 : 0);
        for (uint32_t f = 0; f < count; f++)
            assert_true(out.results[f].sent == TEST_COUNT &&
                        (f < 3 || out.results[f].received == TEST_COUNT));
        for (uint32_t i = 0; i <= count; i++)
            close_device(&devices[i]);
    }
}

static void a_link_that_dies_is_loss_until_it_returns(void **state)
{
    (void)state;
    struct device a = open_responder(0), b = open_responder(1), c = open_responder(2), d = open_responder(3);
    const HcommNicDiagFlow flows[] = {flow_to(&b, SRC_PORT, 0), flow_to(&c, SRC_PORT, 0),
                                      flow_to(&d, SRC_PORT, 0)};
    assert_int_equal(probe_flows(&a, flows, 2, PATIENT_US).results[0].received, TEST_COUNT);
    set_fabric(
        "", "{\"kind\": \"dead\", \"device\": \"host0/1\"}, {\"kind\": \"dead\", \"device\": \"host0/3\"}");
    for (int turn = 0; turn < 3; turn++) {
        const struct outcome out = probe_flows(&a, flows, 3, 10000);
        assert_true(out.results[0].sent == TEST_COUNT && out.results[0].received == 0);
        assert_int_equal(out.results[1].received, TEST_COUNT);
        assert_int_equal(out.results[2].status, HCCL_E_TCP_CONNECT);
    }
    set_fabric("", "");
    const struct outcome out = probe_flows(&a, flows, 3, PATIENT_US);
    for (int f = 0; f < 3; f++)
        assert_int_equal(out.results[f].received, TEST_COUNT);
    close_device(&a);
    close_device(&b);
    close_device(&c);
    close_device(&d);
}

static void a_busy_tool_is_tried_again_but_not_for_ever(void **state)
{
    (void)state;
    set_script("[ $(wc -l <$LOG) = 3 ] || { echo 'hccn_tool is busy'; exit 11; }; echo ipaddr:192.0.2.1");
    setenv("HCOMM_NIC_HCCN_BUSY_MS", "60000", 1);
    struct device device = open_device(13, NULL);
    assert_string_equal(script_log(), "-i 13 -ip -g\n-i 13 -ip -g\n-i 13 -ip -g\n");
    close_device(&device);
    setenv("HCOMM_NIC_HCCN_BUSY_MS", "30", 1);
    assert_ok(try_open_device(0, NULL, &device));
    assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_UNAVAIL, "busy");
    close_device(&device);
}

static void a_tool_that_hangs_floods_or_is_missing_is_an_error(void **state)
{
    (void)state;
    struct device device;
    assert_ok(try_open_device(0, NULL, &device));
    set_script("{ echo ipaddr:192.0.2.1; yes; } | head -c 32768");
    assert_ok(diag->getAddress(device.ctx, &device.address));
    set_script("{ echo ipaddr:192.0.2.1; yes; } | head -c 32769");
    assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_DRV, "more than 32768 bytes");
    set_script("yes");
    assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_DRV, "more than 32768 bytes");
    set_script("echo ipaddr:192.0.2.1; kill -9 $$");
    assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_DRV, "status 137");
    setenv("PATH", scratch_folder(), 1);
    if (access("/usr/local/Ascend/driver/tools/hccn_tool", F_OK) != 0)
        assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_OPEN_FILE_FAILURE, "PATH");
    close_device(&device);

    set_script("sleep 100");
    setenv("HCOMM_NIC_HCCN_TOOL_TIMEOUT_MS", "100", 1);
    assert_ok(try_open_device(0, NULL, &device));
    assert_refused(diag->getAddress(device.ctx, &device.address), HCCL_E_TIMEOUT, "100 ms");
    assert_int_equal(caps->getDevices((CommProtocol)1102, NULL, 0, &(uint32_t){0}), HCCL_E_TIMEOUT);
    close_device(&device);
}

static void a_trace_left_running_is_reset(void **state)
{
    (void)state;
#define TRACE "-i 2 -traceroute -g -w 1 -m 8 -sport 50001 -dport 4791 -t 33 -d 192.0.2.9\n"
#define RESET "-i 2 -traceroute reset\n"
    const HcommNicDiagFlow flow = {{"192.0.2.9"}, 50001, .trafficClass = 132};
    struct device device;
    HcommNicDiagPath path;
    setenv("HCOMM_NIC_HCCN_BUSY_MS", "0", 1);
    assert_ok(try_open_device(2, NULL, &device));
    set_script("grep -q reset $LOG && echo '1 192.0.2.9' || echo 'Traceroute is running' >&2");
    assert_ok(diag->trace(device.ctx, &flow, &(HcommNicDiagTraceParams){0}, &path));
    assert_true(path.reached);
    assert_string_equal(script_log(), TRACE RESET TRACE RESET);
    set_script("echo 'Traceroute is running' >&2");
    assert_refused(diag->trace(device.ctx, &flow, &(HcommNicDiagTraceParams){0}, &path), HCCL_E_UNAVAIL,
                   "reset");
    close_device(&device);
}

/* The tests above mean something only if the mock refuses what RPing refuses. */
static void the_mock_has_rpings_limits(void **state)
{
    (void)state;
    struct device peer = open_responder(1);
    void *library = dlopen("libhccl_plf.so", RTLD_NOW), *context;
    assert_non_null(library);
    SYMBOL(library, aclrtSetDevice);
    SYMBOL(library, HccnRpingInit);
    SYMBOL(library, HccnRpingDeinit);
    SYMBOL(library, HccnRpingAddTarget);
    SYMBOL(library, HccnRpingRemoveTarget);
    SYMBOL(library, HccnRpingBatchPingStart);
    SYMBOL(library, HccnRpingBatchPingStop);
    SYMBOL(library, HccnRpingGetResult);
    struct rping_init init = {.port = 13886, .buffer_bytes = 204800, .address = "10.1.0.1"};
    struct rping_target target = {.port = 13886, .src_address = "10.1.0.1", .dst_address = peer.address.text};
    struct rping_result result;
    assert_int_equal(HccnRpingInit(0, &init, &context), RPING_E_FAIL);
    assert_int_equal(aclrtSetDevice(0), 0);
    assert_int_equal(HccnRpingInit(0, &init, &context), RPING_SUCCESS);
    assert_int_equal(HccnRpingInit(0, &init, &context), RPING_E_FAIL);
    assert_int_equal(HccnRpingBatchPingStop(context), RPING_E_FAIL);
    assert_int_equal(HccnRpingBatchPingStart(context, 1, 1, 1), RPING_E_FAIL);
    assert_int_equal(HccnRpingAddTarget(context, 17, &target), RPING_E_PARA);
    for (target.src_port = 1; target.src_port <= 2; target.src_port++)
        assert_int_equal(HccnRpingAddTarget(context, 1, &target), RPING_SUCCESS);
    assert_int_equal(HccnRpingBatchPingStart(context, 1, 1000, 1), RPING_E_PARA);
    assert_int_equal(HccnRpingBatchPingStart(context, 100, 999, 1), RPING_E_FAIL);
    assert_int_equal(HccnRpingBatchPingStart(context, 99, 999, 1), RPING_SUCCESS);
    assert_int_equal(HccnRpingGetResult(context, 1, &target, &result), RPING_E_AGAIN);
    assert_int_equal(HccnRpingRemoveTarget(context, 1, &target), RPING_E_FAIL);
    assert_int_equal(HccnRpingDeinit(context), RPING_SUCCESS);
    close_device(&peer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(queries_need_no_cann, set_up),
        cmocka_unit_test_setup(keeps_the_contract, set_up),
        cmocka_unit_test_setup(an_interval_is_raised_to_whole_milliseconds, set_up),
        cmocka_unit_test_setup(logical_ids_can_be_given, set_up),
        cmocka_unit_test_setup(trace_shows_the_probes_own_path, set_up),
        cmocka_unit_test_setup(each_packet_has_its_time_in_every_buffer_layout, set_up),
        cmocka_unit_test_setup(a_link_that_dies_is_loss_until_it_returns, set_up),
        cmocka_unit_test_setup(a_busy_tool_is_tried_again_but_not_for_ever, set_up),
        cmocka_unit_test_setup(a_tool_that_hangs_floods_or_is_missing_is_an_error, set_up),
        cmocka_unit_test_setup(a_trace_left_running_is_reset, set_up),
        cmocka_unit_test_setup(the_mock_has_rpings_limits, set_up),
    };
    load_plugin("hccn");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
