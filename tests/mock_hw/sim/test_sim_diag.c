/* The sim plugin's `diag` and `caps` extensions. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "sim_fixture.h"

enum {
    COUNT = 1000
};

static HcommNicDiagSample samples[COUNT];

static HcommNicDiagFlow flow_to(const char *peer, uint16_t port)
{
    HcommNicDiagFlow flow = {.srcPort = port};
    snprintf(flow.peer.text, sizeof flow.peer.text, "%s", peer);
    return flow;
}

static HcommNicDiagFlowResult probe(struct fixture_endpoint from, const char *peer, uint16_t port)
{
    const HcommNicDiagProbeParams params = {.count = COUNT, .timeoutUs = 1000000};
    const HcommNicDiagFlow flow = flow_to(peer, port);
    HcommNicDiagFlowResult result;
    assert_int_equal(diag->probe(from.ctx, &params, &flow, 1, &result, samples), 0);
    return result;
}

static HcommNicDiagPath trace(struct fixture_endpoint from, const char *peer, uint16_t port,
                              uint32_t direction)
{
    const HcommNicDiagFlow flow = flow_to(peer, port);
    HcommNicDiagPath path;
    assert_int_equal(diag->trace(from.ctx, &flow, &(HcommNicDiagTraceParams){.direction = direction}, &path),
                     0);
    return path;
}

static void devices_are_found_by_host_id_and_name(void **state)
{
    HcommNicDeviceInfo devices[16];
    EndpointDesc desc;
    uint32_t count = 0;

    (void)state;
    fixture_write("'faults': [{'kind': 'dead', 'device': 'host0/1'}]");
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){.id = 3, .host = "127.1.0.3"}, &desc), 0);
    assert_string_equal(inet_ntoa(desc.commAddr.addr), "10.1.2.4");
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){.id = 1}, &desc), 0);
    assert_string_equal(inet_ntoa(desc.commAddr.addr), "10.1.0.2");
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){.id = 4}, &desc), HCCL_E_NOT_FOUND);
    assert_string_equal(diag->lastError(), "host0 has no device 4; its devices are 0 to 3");
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){.host = "127.1.0.5"}, &desc),
                     HCCL_E_NOT_FOUND);
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){.name = "eth0"}, &desc), HCCL_E_NOT_FOUND);

    assert_int_equal(caps->getDevices(1101, devices, 16, &count), 0);
    assert_int_equal(count, 16);
    assert_string_equal(devices[15].name, "host3/3");
    assert_true(devices[0].up && !devices[1].up && devices[0].rateMbps == 100000);

    fixture_write("'topolgy': {}");
    assert_int_equal(diag->resolveDevice(&(HcommNicDiagDevice){0}, &desc), HCCL_E_PARA);
    assert_non_null(strstr(diag->lastError(), "did you mean \"topology\""));
}

static void a_device_knows_its_address_neighbour_and_counters(void **state)
{
    HcommNicDiagAddress address;
    HcommNicDiagNeighbor neighbor;
    HcommNicDiagCounters counters;

    (void)state;
    fixture_write("'epoch': 0, 'no_lldp': ['leaf2'], 'faults': [{'kind': 'congestion', 'device': 'host1/2',"
                  "'delay_us': 1, 'pauses_per_s': 10, 'end_s': 7}]");
    const struct fixture_endpoint one = fixture_open("host1/2");
    const struct fixture_endpoint deaf = fixture_open("host2/0");
    assert_int_equal(diag->getAddress(one.ctx, &address), 0);
    assert_string_equal(address.text, "10.1.1.3");
    assert_int_equal(diag->getNeighbor(one.ctx, 0, &neighbor), 0);
    assert_string_equal(neighbor.management.text, "10.250.0.2");
    assert_string_equal(neighbor.name, "leaf1");
    assert_string_equal(neighbor.port, "Ethernet3");
    assert_int_equal(diag->getNeighbor(deaf.ctx, 0, &neighbor), 0);
    assert_string_equal(neighbor.management.text, "");
    assert_int_equal(diag->getCounters(one.ctx, &counters), 0);
    assert_int_equal(counters.present & HCOMM_NIC_DIAG_CONGESTION_COUNTERS,
                     HCOMM_NIC_DIAG_CONGESTION_COUNTERS);
    assert_int_equal(counters.values[HCOMM_NIC_DIAG_RX_PFC], 70);
    assert_int_equal(diag->getCounters(one.ctx, NULL), HCCL_E_PTR);
    fixture_close(deaf);
    fixture_close(one);
}

static void probes_cross_the_links_that_traces_show(void **state)
{
    uint32_t cut = 0;

    (void)state;
    fixture_write("");
    const struct fixture_endpoint a = fixture_open("10.1.0.1");
    const struct fixture_endpoint b = fixture_open("10.1.3.1");
    assert_int_equal(diag->startResponder(b.ctx, 0), 0);
    assert_int_equal(trace(a, "10.1.3.1", 1, HCOMM_NIC_DIAG_REQUEST).hopCount, 4);
    assert_int_equal(trace(a, "10.9.9.9", 1, HCOMM_NIC_DIAG_REQUEST).hopCount, 0);
    fixture_write("'faults': [{'kind': 'dead', 'link': ['leaf0', 'spine1']}]");
    for (uint16_t port = 50000; port < 50032; port++) {
        const bool whole = trace(a, "10.1.3.1", port, HCOMM_NIC_DIAG_REQUEST).reached &&
                           trace(b, "10.1.0.1", port, HCOMM_NIC_DIAG_REPLY).reached;
        const HcommNicDiagFlowResult result = probe(a, "10.1.3.1", port);
        assert_int_equal(result.sent, COUNT);
        assert_int_equal(result.received, whole ? COUNT : 0);
        cut += !whole;
    }
    assert_in_range(cut, 1, 31);

    fixture_write("'faults': [{'kind': 'loss', 'device': 'host3/0', 'one_way': true, 'probability': 0.2}]");
    assert_in_range(probe(a, "10.1.3.1", 1).received, 740, 860);
    fixture_write("'faults': [{'kind': 'delay', 'device': 'host3/0', 'delay_us': 600000}]");
    assert_int_equal(probe(a, "10.1.3.1", 1).late, COUNT);
    fixture_write("'faults': [");
    assert_int_equal(probe(a, "10.1.3.1", 1).late, COUNT);
    assert_non_null(strstr(fixture_logged, "the earlier faults stay in force"));
    fixture_close(b);
    fixture_close(a);
}

static void a_run_repeats_but_its_batches_differ(void **state)
{
    static HcommNicDiagSample first[COUNT];

    (void)state;
    fixture_write("");
    for (int run = 0; run < 2; run++) {
        const struct fixture_endpoint a = fixture_open("host0/0");
        assert_int_equal(diag->startResponder(a.ctx, 0), 0);
        assert_int_equal(probe(a, "10.1.0.1", 7).received, COUNT);
        if (run == 0)
            memcpy(first, samples, sizeof first);
        assert_memory_equal(first, samples, sizeof first);
        probe(a, "10.1.0.1", 7);
        assert_memory_not_equal(first, samples, sizeof first);
        fixture_close(a);
    }
}

static void a_peer_without_a_responder_is_unmeasured(void **state)
{
    int ready[2];
    char byte = 0;

    (void)state;
    fixture_write("");
    assert_int_equal(pipe(ready), 0);
    const pid_t child = child_fork();
    if (child == 0) {
        struct fixture_endpoint b;
        if (fixture_try_open("host1/0", &b) == 0 && diag->startResponder(b.ctx, 0) == 0 &&
            write(ready[1], "", 1) == 1)
            sleep(60);
        _exit(1);
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &byte, 1), 1);
    close(ready[0]);
    const struct fixture_endpoint a = fixture_open("host0/0");
    const HcommNicDiagFlowResult alive = probe(a, "10.1.1.1", 7);
    child_stop(child, SIGKILL);
    assert_int_equal(alive.received, COUNT);
    const HcommNicDiagFlowResult dead = probe(a, "10.1.1.1", 7);
    assert_int_equal(dead.status, HCCL_E_TCP_CONNECT);
    assert_int_equal(dead.sent, 0);

    assert_int_equal(diag->startResponder(a.ctx, 9), 0);
    assert_int_equal(diag->startResponder(a.ctx, 9), 0);
    assert_int_equal(diag->startResponder(a.ctx, 10), HCCL_E_PARA);
    assert_int_equal(probe(a, "10.1.0.1", 7).status, HCCL_E_TCP_CONNECT);
    fixture_close(a);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(devices_are_found_by_host_id_and_name),
        cmocka_unit_test(a_device_knows_its_address_neighbour_and_counters),
        cmocka_unit_test(probes_cross_the_links_that_traces_show),
        cmocka_unit_test(a_run_repeats_but_its_batches_differ),
        cmocka_unit_test(a_peer_without_a_responder_is_unmeasured),
    };
    return cmocka_run_group_tests(tests, fixture_setup, NULL);
}
