/* The roce back end on the mock libibverbs and loopback; or, given their names, on two real devices. */
#include "diag_device.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#include "roce_device.h"

enum {
    SRC_PORT = 62000, /* above the ports that the kernel hands out */
    PORT = 21100,
    PATIENT_US = 10000000
};

static struct device a, b;

static size_t mock_count(const char *name)
{
    size_t (*count)(void) = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name);
    assert_non_null(count);
    return count();
}

static void open_pair(const char *faults)
{
    static int files;
    char name[32];
    snprintf(name, sizeof name, "fabric%d.json", files++);
    setenv(
        "HCOMM_MOCK_FABRIC",
        put_file(
            name,
            "{\"version\": 1, \"faults\": [%s], \"devices\": ["
            "{\"name\": \"nic_a\", \"kind\": \"verbs\", \"addresses\": [\"%s\"], \"sysfs_path\": \"%s/sys\"},"
            "{\"name\": \"nic_b\", \"kind\": \"verbs\", \"addresses\": [\"%s\"]}]}",
            faults, own_loopback(1).text, scratch_folder(), own_loopback(2).text),
        1);
    a = open_device(7, "nic_a");
    b = open_device(1, NULL);
}

static int close_pair(void **state)
{
    (void)state;
    close_device(&a);
    close_device(&b);
    assert_int_equal(mock_count("hcomm_mock_live_objects"), 0);
    assert_int_equal(mock_count("hcomm_mock_refusals"), 0);
    return 0;
}

static void labels_give_every_source_port(void **state)
{
    (void)state;
    for (uint32_t port = ROCE_MIN_SRC_PORT; port <= UINT16_MAX; port++) {
        assert_int_not_equal(roce_flow_label(port), 0);
        assert_int_equal(ibv_flow_label_to_udp_sport(roce_flow_label(port)), port);
    }
}

static void keeps_the_contract(void **state)
{
    (void)state;
    open_pair("");
    check_diag_contract(&a, &b, SRC_PORT, PORT);
}

static void devices_and_counters(void **state)
{
    (void)state;
    struct device device;
    HcommNicDiagCounters counters;
    open_pair("");
    assert_string_equal(b.address.text, own_loopback(2).text);
    device = open_device(0, b.address.text);
    close_device(&device);
    assert_refused(try_open_device(0, "nic_c", &device), HCCL_E_NOT_FOUND, "hcomm-info");
    assert_refused(try_open_device(2, NULL, &device), HCCL_E_NOT_FOUND, "hcomm-info");
    assert_refused(try_open_device(0, "lo", &device), HCCL_E_NOT_FOUND, "RoCE v2");

    put_file("sys/ports/1/hw_counters/np_cnp_sent", "18446744073709551615\n");
    put_file("sys/ports/1/hw_counters/rp_cnp_handled", "N/A\n");
    assert_ok(diag->getCounters(a.ctx, &counters));
    assert_int_equal(counters.present & HCOMM_NIC_DIAG_CONGESTION_COUNTERS, 1U << HCOMM_NIC_DIAG_TX_CNP);
    assert_true(counters.values[HCOMM_NIC_DIAG_TX_CNP] == UINT64_MAX);
}

static void the_flow_label_chooses_the_path_both_ways(void **state)
{
    char fault[256];
    for (int end = 0; end < 2; end++) {
        snprintf(fault, sizeof fault,
                 "{\"kind\": \"loss\", \"device\": \"nic_%c\", \"flow_label\": %u, \"probability\": 1}",
                 'a' + end, roce_flow_label(SRC_PORT + 1));
        open_pair(fault);
        const HcommNicDiagFlow flows[] = {flow_to(&b, SRC_PORT, PORT), flow_to(&b, SRC_PORT + 1, PORT)};
        assert_ok(diag->startResponder(b.ctx, PORT));
        const struct outcome out = probe_flows(&a, flows, 2, 700000);
        assert_int_equal(out.results[0].received + out.results[0].late, TEST_COUNT);
        assert_true(out.results[1].sent == TEST_COUNT && out.results[1].received + out.results[1].late == 0);
        close_pair(state);
    }
}

static void a_queue_pair_recovers_from_an_error(void **state)
{
    (void)state;
    open_pair("{\"kind\": \"completion\", \"device\": \"nic_a\", \"nth\": 3, \"status\": \"local_access\"}");
    const HcommNicDiagFlow flow = flow_to(&b, SRC_PORT, PORT);
    assert_ok(diag->startResponder(b.ctx, PORT));
    struct outcome out = probe_flows(&a, &flow, 1, 700000);
    assert_true(out.results[0].sent < TEST_COUNT &&
                out.results[0].sent == out.results[0].received + out.results[0].late);
    out = probe_flows(&a, &flow, 1, PATIENT_US);
    assert_int_equal(out.results[0].received, TEST_COUNT);
}

static void keeps_the_contract_on_real_verbs(void **state)
{
    char **names = *state;
    a = open_device(0, names[0]);
    b = open_device(0, names[1]);
    check_diag_contract(&a, &b, SRC_PORT, PORT);
    close_device(&a);
    close_device(&b);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest real[] = {cmocka_unit_test_prestate(keeps_the_contract_on_real_verbs, argv + 1)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_give_every_source_port),
        cmocka_unit_test_teardown(keeps_the_contract, close_pair),
        cmocka_unit_test_teardown(devices_and_counters, close_pair),
        cmocka_unit_test(the_flow_label_chooses_the_path_both_ways),
        cmocka_unit_test_teardown(a_queue_pair_recovers_from_an_error, close_pair),
    };
    load_plugin("roce");
    if (argc == 3)
        return cmocka_run_group_tests(real, NULL, NULL);
    setenv("HCOMM_MOCK_RUN_ID", strrchr(scratch_folder(), '.') + 1, 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
