/* The NIC and its stages in virtual time. Every figure here is exact and repeats. */
#include <math.h>
#include <stdio.h>

#include "sim_virtual.h"
#include "test.h"

#define EXAMPLES HCOMM_SOURCE_DIR "/mock_hw/model/examples/"
#define QUIET "'noise': {'jitter_us': 0, 'spike_probability': 0},"
#define ONE_TRANSFER "'traffic': [{'from': 0, 'to': 15, 'kib': 400}]"
/* Device 0 is on switch 2, device 1 on switch 1 and device 2 on switch 0. */
#define GRAPH                                                                                                \
    "'topology': {'kind': 'graph', 'switches': 4, 'devices': [2, 1, 0], 'cables': [[0, 1], [1, 2], [0, 3], " \
    "[3, 1]]},"

static struct fabric *fabric;
static struct sim_settings settings;
static struct sim_outcome outcome;
static struct fabric_error error;

static int forget(void **state)
{
    (void)state;
    sim_outcome_free(&outcome);
    sim_settings_free(&settings);
    fabric_free(fabric);
    outcome = (struct sim_outcome){0};
    fabric = NULL;
    return 0;
}

static void run_example(const char *file, bool with_stages)
{
    forget(NULL);
    fabric = fabric_open(file, &error);
    assert_true(fabric != NULL && sim_settings_read(&settings, fabric, &error));
    if (!with_stages)
        sim_settings_free(&settings);
    assert_true(sim_virtual_run(fabric, &settings, 1000000000, &outcome, &error));
    assert_true(outcome.complete);
}

/* The members of "network", with ' for ". */
static bool try_network(uint64_t seed, const char *network)
{
    char *text = NULL;

    forget(NULL);
    assert_true(asprintf(&text, "{'version': 1, 'seed': %u, 'network': {%s}}", (unsigned)seed, network) > 0);
    for (char *at = text; (at = strchr(at, '\'')) != NULL;)
        *at = '"';
    fabric = fabric_parse(text, strlen(text), &error);
    free(text);
    return fabric != NULL && sim_settings_read(&settings, fabric, &error) &&
           sim_virtual_run(fabric, &settings, 100000000000, &outcome, &error);
}

static void run_network(uint64_t seed, const char *network)
{
    if (!try_network(seed, network))
        fail_msg("%s", error.text);
    if (!outcome.complete)
        fail_msg("incomplete with seed %u: %s", (unsigned)seed, network);
}

static uint64_t carried(const char *from, const char *to)
{
    return outcome
        .links[fabric_link_between(fabric, fabric_find_switch(fabric, from), fabric_find_switch(fabric, to))]
        .data_packets;
}

static uint64_t overflows(void)
{
    uint64_t sum = 0;
    for (uint32_t link = 0; link < fabric_link_count(fabric); link++)
        sum += outcome.links[link].overflows;
    return sum;
}

static void a_transfer_takes_what_the_links_say(void **state)
{
    (void)state;
    run_network(1, QUIET "'links': {'gbps': 8, 'delay_us': 10, 'delay_spread': 0}," ONE_TRANSFER);
    /* 100 packets of 4166 bytes at a byte a nanosecond; the last crosses three more links. */
    assert_int_equal(outcome.transfers[0].end_ns, 103 * 4166 + 4 * 10000);
    assert_int_equal(outcome.transfers[0].retransmits, 0);
}

static void traffic_follows_the_weights(void **state)
{
    static const double weights[] = {0.6, 0.3, 0.1};
    static const char *const spines[] = {"spine0", "spine1", "spine2"};

    (void)state;
    run_example(EXAMPLES "weights.json", true);
    for (int i = 0; i < 3; i++) {
        const double sigma = sqrt(4000 * weights[i] * (1 - weights[i]));
        assert_true(fabs((double)carried("leaf0", spines[i]) - 4000 * weights[i]) < 3 * sigma);
    }
    run_network(1, QUIET
                "'stages': [{'stage': 'source_routing', 'params': {'path_selection_algorithm': 'round_robin',"
                "'routing_string': ' 15:3,0,4,3 | 15:1.0, 0,5,3 | 15:9,1,4,3|'}}]," ONE_TRANSFER);
    assert_int_equal(carried("leaf0", "spine0"), 75);
    assert_int_equal(carried("leaf0", "spine1"), 25);
}

static void a_source_route_may_leave_the_shortest_path(void **state)
{
    (void)state;
    run_network(
        1, GRAPH QUIET
        "'stages': [{'stage': 'source_routing', 'params': {'routing_string': '0:1.0,0,1,2|1:1.0,0,3,1'}}],"
        "'traffic': [{'from': 2, 'to': 0, 'kib': 40}, {'from': 2, 'to': 1, 'kib': 80}]");
    assert_int_equal(carried("switch0", "switch1"), 10);
    assert_int_equal(carried("switch0", "switch3"), 20);
}

static void spraying_relieves_a_collision(void **state)
{
    (void)state;
    run_example(EXAMPLES "collision.json", false);
    const uint64_t collided_ns = outcome.end_ns;
    assert_int_equal(carried("leaf0", "spine0"), 4000);
    run_example(EXAMPLES "collision.json", true);
    assert_in_range(carried("leaf0", "spine0"), 1900, 2100);
    assert_true(outcome.end_ns < collided_ns * 55 / 100);
    assert_true(outcome.transfers[0].reordered > 0);
}

static void per_flow_entropy_spreads_flows_and_keeps_each_in_order(void **state)
{
    char traffic[1024] = "";
    char network[1400];

    (void)state;
    for (int i = 0; i < 16; i++)
        snprintf(traffic + strlen(traffic), 64, "%s{'from': 0, 'to': 15, 'kib': 40}", i > 0 ? "," : "");
    snprintf(network, sizeof network, QUIET "'traffic': [%s]", traffic);
    run_network(1, network);
    assert_int_equal(carried("leaf0", "spine0") % 160, 0);
    snprintf(network, sizeof network, QUIET "'stages': [{'stage': 'ecmp'}], 'traffic': [%s]", traffic);
    run_network(1, network);
    assert_in_range(carried("leaf0", "spine0"), 10, 150);
    assert_int_equal(carried("leaf0", "spine0") % 10, 0);
    for (int i = 0; i < 16; i++)
        assert_int_equal(outcome.transfers[i].reordered, 0);
}

static void credits_stop_the_drops_of_an_incast(void **state)
{
    (void)state;
    run_example(EXAMPLES "incast.json", false);
    const uint64_t unpaced_ns = outcome.end_ns;
    assert_true(overflows() > 1000);
    run_example(EXAMPLES "incast.json", true);
    assert_int_equal(overflows(), 0);
    assert_true(outcome.end_ns < unpaced_ns);
    /* The link stays busy, and everyone gets a share: 16000 KiB alone take 1311 us. */
    for (uint32_t i = 0; i < outcome.transfer_count; i++)
        assert_in_range(outcome.transfers[i].end_ns, 1100000, 1400000);
}

static void a_cut_off_sender_does_not_keep_the_credits(void **state)
{
    (void)state;
    assert_true(try_network(
        1, QUIET
        "'stages': [{'stage': 'credits', 'params': {'credits': 4, 'retry_us': 100000}}],"
        "'faults': [{'kind': 'dead', 'device': 4, 'start_s': 0.0001}],"
        "'traffic': [{'from': 4, 'to': 0, 'kib': 4000}, {'from': 8, 'to': 0, 'kib': 400, 'start_us': 200}]"));
    assert_false(outcome.complete);
    assert_in_range(outcome.transfers[0].delivered_bytes, 1, 4000 * 1024 - 1);
    assert_int_equal(outcome.transfers[1].delivered_bytes, 400 * 1024);
}

static void every_byte_arrives_whatever_the_fabric_does(void **state)
{
    static const char *const pipelines[] = {
        "",
        "{'stage': 'ecmp', 'params': {'mode': 'per_packet'}}",
        "{'stage': 'credits', 'params': {'credits': 3}}",
        "{'file': '" HCOMM_BUILD_DIR "/tests/libexample_stage.so', 'params': {'drop_percent': 10}}",
        "{'stage': 'credits'}, {'file': '" HCOMM_BUILD_DIR
        "/tests/libexample_stage.so'}, {'stage': 'credits'},"
        "{'stage': 'source_routing', 'params': {'routing_string': '15:1,0,4,3|15:1,0,5,1,4,3'}}",
    };
    uint64_t random = 1;
    uint64_t retransmits = 0;
    uint64_t reordered = 0;
    char network[2048];

    (void)state;
    for (uint32_t seed = 0; seed < 50; seed++) {
        unsigned draws[5];
        for (int i = 0; i < 5; i++)
            draws[i] = (unsigned)test_random(&random);
        snprintf(network, sizeof network,
                 "'links': {'loss': 0.0%u, 'queue_kib': %u}, 'noise': {'jitter_us': %u},"
                 "'nic': {'mtu': %u, 'window': %u}, 'stages': [%s],"
                 "'faults': [{'kind': 'flap', 'device': 15, 'period_s': 0.0011, 'down_fraction': 0.1}],"
                 "'traffic': [{'from': 0, 'to': 15, 'kib': 150}, {'from': 15, 'to': 0, 'kib': 33}, {'from': "
                 "5, 'to': 15, 'kib': 70}]",
                 draws[0] % 7, 16 + draws[1] % 100, draws[2] % 30, 256 + draws[3] % 8745, 1 + draws[4] % 256,
                 pipelines[seed % 5]);
        run_network(seed, network);
        retransmits += outcome.transfers[0].retransmits;
        reordered += outcome.transfers[0].reordered;
    }
    assert_true(retransmits > 500 && reordered > 500);
}

static void a_stage_that_spoils_bytes_is_caught(void **state)
{
    (void)state;
    assert_true(try_network(1, "'stages': [{'file': '" HCOMM_BUILD_DIR
                               "/tests/libexample_stage.so', 'params': {'restore': 'no'}}]," ONE_TRANSFER));
    assert_false(outcome.complete);
    assert_true(outcome.transfers[0].corrupt);
}

static void a_version_1_file_opens_whole(void **state)
{
    (void)state;
    run_example(HCOMM_SOURCE_DIR "/tests/formats/fabric-v1-network.json", true);
    assert_int_equal(fabric_switch_count(fabric), 10);
    assert_true(settings.mtu_bytes == 2048 && settings.window == 32 && settings.retransmit_ns == 500000);
    assert_int_equal(settings.stage_count, 3);
    assert_int_equal(settings.stages[1].values[2].number, 7);
    assert_int_equal(outcome.transfers[0].start_ns, 10000);
    assert_true(carried("leaf0", "spine0") > 100 && outcome.transfers[0].retransmits > 0);
}

static void expect_refusal(const char *network, const char *words)
{
    if (try_network(1, network) || strstr(error.text, words) == NULL)
        fail_msg("%.200s: \"%s\" does not say \"%s\"", network, error.text, words);
}

static void expect_bad_routes(const char *routes, const char *words)
{
    char *network = NULL;
    assert_true(
        asprintf(&network,
                 "'stages': [{'stage': 'source_routing', 'params': {'routing_string': '%s'}}]," ONE_TRANSFER,
                 routes) > 0);
    expect_refusal(network, words);
    free(network);
}

static void impossible_routes_are_refused_by_name(void **state)
{
    static char many[4097 * 6 + 1];

    (void)state;
    expect_bad_routes(
        "15:1,0,4,3|15:1,0,3",
        "stage source_routing: routing_string, route 2, \"15:1,0,3\": no cable joins switch 0 and switch 3");
    expect_bad_routes("16:1,0", "there is no device 16");
    expect_bad_routes("15:1,0,6,3", "there is no switch 6");
    expect_bad_routes("15:1,0,4,2", "it ends at switch 2, but device 15 is plugged into switch 3");
    expect_bad_routes("15:1,4,3", "it starts at switch 4, which has no device");
    expect_bad_routes("7:1,2,1", "no cable joins"); /* though no NIC of this run would take it */
    expect_bad_routes("15:1", "1 to 32 hops");
    expect_bad_routes("", "expected a device number");
    expect_bad_routes("15:1,0,4,3||", "route 2");
    expect_bad_routes("15:0,0,4,3", "expected a weight");
    expect_bad_routes("15:-1,0,4,3", "expected a weight");
    expect_bad_routes("15:1000001,0,4,3", "expected a weight");
    expect_bad_routes("15:1,0,4,", "expected a switch number");
    expect_bad_routes("15:1,0,4,4294967299", "expected a switch number");
    expect_bad_routes("15:1,0,4,3;15:1,0,5,3", "| between routes");
    expect_bad_routes("0:1,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0,4,0",
                      "more than 32 hops");
    for (size_t i = 0; i < 4097; i++)
        snprintf(many + 6 * i, 7, "0:1,0|");
    expect_bad_routes(many, "the limit is 4096 routes");
}

static void expect_too_many(const char *key, size_t count, const char *words)
{
    static char list[32 + 3 * FABRIC_MAX_FAULTS];
    const int start = snprintf(list, 20, "'%s': [{}", key);

    for (size_t i = 0; i + 1 < count; i++)
        snprintf(list + start + 3 * i, 5, ",{}]");
    expect_refusal(list, words);
}

static void bad_settings_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"'stages': [{'stage': 'ecpm'}]", "network.stages[0].stage: there is no stage \"ecpm\""},
        {"'stages': [{'stage': 'ecmp'}, {'file': 'absent.so'}]",
         "network.stages[1]: cannot load the stage: ./absent.so"},
        {"'stages': [{'file': '" HCOMM_BUILD_DIR "/lib/hcomm_plugin/libhcomm_nic_sim.so'}]",
         "is not a stage"},
        {"'stages': [{}]", "expected either"},
        {"'stages': ['ecmp']", "expected an object"},
        {"'stages': [{}, {}, {}, {}, {}, {}, {}, {}, {}]", "the limit is 8"},
        {"'stages': [{'stage': 'ecmp', 'mode': 'per_flow'}]", "unknown key \"mode\""},
        {"'stages': [{'stage': 'ecmp', 'params': []}]", "expected an object"},
        {"'stages': [{'stage': 'ecmp', 'params': {'mod': 1}}]",
         "no parameter \"mod\"; it takes mode, values, salt"},
        {"'stages': [{'stage': 'ecmp', 'params': {'mode': 'spray'}}]",
         "mode must be one of per_flow, per_packet"},
        {"'stages': [{'stage': 'ecmp', 'params': {'mode': [1]}}]", "params.mode: expected text"},
        {"'stages': [{'stage': 'credits', 'params': {'credits': 0}}]",
         "credits must be a whole number from 1"},
        {"'stages': [{'stage': 'credits', 'params': {'credits': 1.5}}]", "not \"1.5\""},
        {"'stages': [{'stage': 'source_routing'}]," ONE_TRANSFER, "routing_string is required"},
        {"'nic': {'mtu': 9001}", "network.nic.mtu"},
        {"'nic': {'window': 257}", "network.nic.window"},
        {"", "network.traffic: expected transfers"},
        {"'traffic': [{'from': 0, 'to': 'host9/0', 'kib': 1}]", "there is no device \"host9/0\""},
        {"'traffic': [{'from': 0, 'to': 16, 'kib': 1}]",
         "traffic[0].to: expected a whole number from 0 to 15"},
        {"'traffic': [{'from': 0, 'to': 1, 'kib': 16777217}]", "traffic[0].kib"},
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        expect_refusal(cases[i][0], cases[i][1]);
    expect_too_many("traffic", SIM_MAX_TRANSFERS + 1, "the limit is 1024");
    expect_too_many("faults", FABRIC_MAX_FAULTS + 1, "the limit is 4096");
    run_network(1, "'stages': [{'stage': 'credits', 'params': {'credits': 8.0, 'retry_us': '500', 'comment': "
                   "''}}]," ONE_TRANSFER);
}

#define CASE(name) cmocka_unit_test_teardown(name, forget)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_transfer_takes_what_the_links_say),
        CASE(traffic_follows_the_weights),
        CASE(a_source_route_may_leave_the_shortest_path),
        CASE(spraying_relieves_a_collision),
        CASE(per_flow_entropy_spreads_flows_and_keeps_each_in_order),
        CASE(credits_stop_the_drops_of_an_incast),
        CASE(a_cut_off_sender_does_not_keep_the_credits),
        CASE(every_byte_arrives_whatever_the_fabric_does),
        CASE(a_stage_that_spoils_bytes_is_caught),
        CASE(a_version_1_file_opens_whole),
        CASE(impossible_routes_are_refused_by_name),
        CASE(bad_settings_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
