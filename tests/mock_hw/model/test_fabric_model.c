/* The fabric model: shapes, routes, names, noise, faults and its part of the fabric file. */
#include "fabric.h"
#include "test.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "scratch.h"

#define S 1000000000LL
#define QUIET "'links':{'delay_spread':0},'noise':{'jitter_us':0,'spike_probability':0}"

static struct fabric_error error;

/* The file around @network, which is written with single quotes. */
static const char *file_text(const char *network)
{
    static char text[2048];
    snprintf(text, sizeof(text), "{'version':1,'seed':5,'network':{%s}}", network);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    return text;
}

static struct fabric *make(const char *network)
{
    const char *text = file_text(network);
    struct fabric *fabric = fabric_parse(text, strlen(text), &error);
    if (fabric == NULL)
        print_error("%s\n", error.text);
    assert_non_null(fabric);
    return fabric;
}

static const struct {
    const char *network;
    uint32_t devices, switches, trunks;
} shapes[] = {
    {"", 16, 6, 8},
    {"'topology':{'hosts':6,'leaves':8,'spines':3,'wiring':'rail'}", 24, 11, 24},
    {"'topology':{'hosts':8,'leaves':8,'pods':4,'spines':2,'cores':3}", 32, 22, 40},
    {"'topology':{'kind':'torus','size':[4,3,2]}", 24, 24, 60},
    {"'topology':{'kind':'torus','size':[5,1,1],'hosts':5,'devices_per_host':2}", 10, 5, 5},
    {"'topology':{'kind':'hammingmesh','board':[2,2],'boards':[2,2]}", 16, 24, 48},
    {"'topology':{'kind':'hammingmesh','board':[6,1],'boards':[2,3]}", 36, 51, 78},
    {"'topology':{'kind':'graph','switches':4,'cables':[[0,1],[1,2],[0,3],[3,1]],'devices':[2,1,0]}", 3, 4,
     4},
};

/* Floyd and Warshall, over the links as the model lists them. */
static void all_distances(const struct fabric *fabric, uint32_t distances[64][64])
{
    const uint32_t count = fabric_switch_count(fabric);
    for (uint32_t i = 0; i < 64; i++)
        for (uint32_t j = 0; j < 64; j++)
            distances[i][j] = i == j ? 0 : 1000;
    for (uint32_t link = 2 * fabric_device_count(fabric); link < fabric_link_count(fabric); link++)
        distances[fabric_link(fabric, link).from_switch][fabric_link(fabric, link).to_switch] = 1;
    for (uint32_t k = 0; k < count; k++)
        for (uint32_t i = 0; i < count; i++)
            for (uint32_t j = 0; j < count; j++)
                if (distances[i][k] + distances[k][j] < distances[i][j])
                    distances[i][j] = distances[i][k] + distances[k][j];
}

static void routes_are_shortest_and_use_every_link(void **state)
{
    (void)state;
    for (size_t shape = 0; shape < sizeof(shapes) / sizeof(*shapes); shape++) {
        struct fabric *fabric = make(shapes[shape].network);
        const uint32_t devices = fabric_device_count(fabric);
        uint32_t distances[64][64];
        bool used[512] = {false};
        struct fabric_path path;

        assert_int_equal(devices, shapes[shape].devices);
        assert_int_equal(fabric_switch_count(fabric), shapes[shape].switches);
        assert_int_equal(fabric_link_count(fabric), 2 * (devices + shapes[shape].trunks));
        all_distances(fabric, distances);
        for (uint32_t i = 0; i < devices * devices * 4; i++) {
            const struct fabric_flow flow = {i % devices, i / devices % devices, (uint16_t)i, 4791};
            fabric_route(fabric, flow, &path);
            assert_int_equal(path.length, 2 + distances[fabric_device_switch(fabric, flow.source)]
                                                       [fabric_device_switch(fabric, flow.destination)]);
            assert_int_equal(path.links[0], 2 * flow.source);
            assert_int_equal(path.links[path.length - 1], 2 * flow.destination + 1);
            for (uint32_t hop = 1; hop < path.length; hop++) {
                assert_int_equal(fabric_link(fabric, path.links[hop - 1]).to_switch,
                                 fabric_link(fabric, path.links[hop]).from_switch);
                used[path.links[hop]] = true;
            }
        }
        for (uint32_t link = 2 * devices; link < fabric_link_count(fabric) && devices > 3; link++)
            assert_true(used[link]);
        fabric_free(fabric);
    }
}

static void ecmp_is_even_and_replies_choose_for_themselves(void **state)
{
    struct fabric *fabric = make("'topology':{'spines':4}");
    uint32_t per_spine[4] = {0};
    uint32_t same = 0;
    struct fabric_path out;
    struct fabric_path back;

    (void)state;
    for (uint16_t port = 0; port < 4000; port++) {
        fabric_route(fabric, (struct fabric_flow){0, 15, port, 4791}, &out);
        fabric_route(fabric, (struct fabric_flow){15, 0, port, 4791}, &back);
        per_spine[fabric_link(fabric, out.links[1]).to_switch - 4]++;
        same += out.links[1] == (back.links[2] ^ 1);
    }
    for (int spine = 0; spine < 4; spine++)
        assert_in_range(per_spine[spine], 900, 1100);
    assert_in_range(same, 900, 1100);
    fabric_free(fabric);
}

static void names_and_addresses_lead_back_at_full_size(void **state)
{
    struct fabric *fabric =
        make("'topology':{'hosts':2048,'devices_per_host':8,'leaves':512,'pods':16,'spines':32,'cores':16}");
    char text[FABRIC_NAME_SIZE];

    (void)state;
    assert_int_equal(fabric_device_count(fabric), 16384);
    for (uint32_t link = 0; link < fabric_link_count(fabric); link++)
        assert_int_equal(fabric_link_at(fabric, fabric_link(fabric, link).hop_address), link);
    for (uint32_t at = 0; at < fabric_switch_count(fabric); at++) {
        fabric_switch_name(fabric, at, text);
        assert_int_equal(fabric_find_switch(fabric, text), at);
        assert_int_equal(fabric_find_switch(fabric, fabric_address_text(fabric_switch_address(at), text)),
                         at);
    }
    for (uint32_t host = 0; host < 2048; host++)
        assert_int_equal(fabric_find_host(fabric, fabric_address_text(fabric_host_address(host), text)),
                         host);
    assert_string_equal(fabric_address_text(fabric_device_address(fabric, 8 * 257 + 2), text), "10.2.1.3");
    assert_int_equal(fabric_find_device(fabric, "host257/2"), 8 * 257 + 2);
    assert_int_equal(fabric_find_host(fabric, "host12"), 12);
    assert_int_equal(fabric_find_host(fabric, "12"), 12);
    const char *strangers[] = {"",         "host",     "host2048", "host1/8", "host1/",
                               "10.1.0.0", "10.1.0.9", "leaf512",  "-1"};
    for (size_t i = 0; i < sizeof(strangers) / sizeof(*strangers); i++)
        assert_int_equal(fabric_find_device(fabric, strangers[i]) & fabric_find_host(fabric, strangers[i]) &
                             fabric_find_switch(fabric, strangers[i]),
                         FABRIC_NONE);
    fabric_free(fabric);
}

static void probes_and_traces_meet_fabrics_as_they_are_built(void **state)
{
    (void)state;
    struct fabric *loopbacks =
        make("'unnumbered':['spine0','spine1'],'faults':[{'kind':'withdrawn','switch':'spine0','start_s':5},"
             "{'kind':'loss','switch':'spine1','probability':1,'flows':0.25,'start_s':9}]");
    struct fabric *sprayed =
        make("'spray':true,'faults':[{'kind':'dead','link':['leaf0','spine0'],'one_way':true}]");
    struct fabric *rails = make("'topology':{'wiring':'rail'},'rail_only':true");
    struct fabric *other_port = make("'other_port':['leaf1']");
    uint32_t hops[FABRIC_MAX_HOPS];
    uint32_t by_first = 0, holed = 0, misnamed = 0;
    for (uint16_t port = 0; port < 64; port++) {
        const struct fabric_flow flow = {0, 5, port, 4791};
        fabric_trace(loopbacks, flow, 0, hops);
        by_first += hops[1] == fabric_switch_address(4);
        fabric_trace(loopbacks, flow, 5 * S, hops);
        assert_int_equal(hops[1], fabric_switch_address(5));
        assert_true(fabric_round_trip(loopbacks, flow, 5 * S, 64).loss == 0);
        holed += fabric_round_trip(loopbacks, flow, 9 * S, 64).loss == 1;
        assert_in_range((int)(100 * fabric_round_trip(sprayed, flow, 0, 64).loss), 15, 85);
        assert_true(fabric_round_trip(rails, flow, 0, 64).loss == 1);
        assert_true(fabric_round_trip(rails, (struct fabric_flow){0, 4, port, 4791}, 0, 64).loss == 0);
        fabric_trace(other_port, flow, 0, hops);
        misnamed += fabric_link(other_port, fabric_link_at(other_port, hops[1])).to_switch !=
                    fabric_link(other_port, fabric_link_at(other_port, hops[2])).from_switch;
    }
    assert_in_range(by_first, 16, 48);
    assert_in_range(holed, 14, 42);
    assert_in_range(misnamed, 16, 48);
    fabric_free(loopbacks);
    fabric_free(sprayed);
    fabric_free(rails);
    fabric_free(other_port);
}

static void lldp_and_traces_show_what_an_operator_would_see(void **state)
{
    struct fabric *fabric = make("'topology':{'spines':1},'no_lldp':['leaf2'],'silent':['spine0'],"
                                 "'faults':[{'kind':'dead','device':'host1/1','start_s':5}]");
    const struct fabric_flow flow = {0, 5, 49152, 4791};
    struct fabric_neighbour neighbour;
    uint32_t hops[FABRIC_MAX_HOPS];

    (void)state;
    assert_true(fabric_neighbour(fabric, 5, 0, &neighbour));
    assert_string_equal(neighbour.name, "leaf1");
    assert_string_equal(neighbour.port, "Ethernet2");
    assert_int_equal(neighbour.management_address, 0x0afa0002);
    assert_false(fabric_neighbour(fabric, 5, 5 * S, &neighbour));
    assert_false(fabric_neighbour(fabric, 8, 0, &neighbour));
    assert_int_equal(fabric_trace(fabric, flow, 0, hops), 4);
    assert_int_equal(fabric_link_at(fabric, hops[0]), 0);
    assert_int_equal(hops[1], 0);
    assert_int_equal(fabric_link_at(fabric, hops[2]), fabric_link_between(fabric, 4, 1));
    assert_int_equal(hops[3], 0x0a010102);
    fabric_trace(fabric, flow, 5 * S, hops);
    assert_int_equal(hops[3], 0);
    assert_false(fabric_device_up(fabric, 5, 5 * S));
    fabric_free(fabric);
}

static void faults_follow_their_schedule(void **state)
{
    static const struct {
        const char *fault;
        int64_t time_s, extra_us;
        double loss;
    } cases[] = {
        {"'kind':'loss','device':'host0/0','probability':0.1", 0, 0, 0.19},
        {"'kind':'loss','device':'host0/0','probability':0.1,'one_way':true", 0, 0, 0.1},
        {"'kind':'loss','device':'host0/1','probability':0.1", 0, 0, 0},
        {"'kind':'delay','link':['leaf0','spine0'],'delay_us':7,'start_s':2,'end_s':4", 1, 0, 0},
        {"'kind':'delay','link':['leaf0','spine0'],'delay_us':7,'start_s':2,'end_s':4", 2, 14, 0},
        {"'kind':'delay','link':['leaf0','spine0'],'delay_us':7,'start_s':2,'end_s':4", 4, 0, 0},
        {"'kind':'delay','link':['leaf1','10.1.1.1'],'delay_us':7,'one_way':true", 0, 7, 0},
        {"'kind':'drift','switch':'spine0','delay_us':40,'period_s':8,'start_s':1", 3, 20, 0},
        {"'kind':'drift','switch':'spine0','delay_us':40,'period_s':8,'start_s':1", 99, 80, 0},
        {"'kind':'flap','host':1,'period_s':10,'down_fraction':0.3", 22, 0, 1},
        {"'kind':'flap','host':'host1','period_s':10,'down_fraction':0.3", 23, 0, 0},
        {"'kind':'dead','switch':'leaf1'", 0, 0, 1},
        {"'kind':'dead','host':2", 0, 0, 0},
        {"'kind':'congestion','all':true,'delay_us':1", 0, 8, 0},
    };
    char network[512];

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        snprintf(network, sizeof(network), QUIET ",'topology':{'spines':1},'faults':[{%s}]", cases[i].fault);
        struct fabric *fabric = make(network);
        const struct fabric_conditions met =
            fabric_round_trip(fabric, (struct fabric_flow){0, 4, 1, 2}, cases[i].time_s * S, 1250);
        assert_int_equal(met.delay_ns, 8 * 1100 + cases[i].extra_us * 1000);
        assert_true(fabs(met.loss - cases[i].loss) < 1e-9);
        fabric_free(fabric);
    }
}

static void samples_have_the_stated_loss_and_tails(void **state)
{
    struct fabric *noisy = make("'links':{'delay_spread':0}");
    struct fabric *faulty =
        make(QUIET ",'faults':[{'kind':'loss','switch':'leaf0','probability':0.05},"
                   "{'kind':'tail','device':'host0/0','one_way':true,'probability':0.2,'delay_us':90}]");
    const struct fabric_flow flow = {0, 1, 49152, 4791};
    uint32_t below_median = 0, far = 0, lost = 0, slow = 0;

    (void)state;
    for (uint64_t i = 0; i < 100000; i++) {
        const int64_t healthy_ns = fabric_probe_ns(noisy, flow, 0, 0, i);
        const int64_t faulty_ns = fabric_probe_ns(faulty, flow, 0, 0, i);
        assert_true(healthy_ns > 4000);
        assert_true(faulty_ns == -1 || faulty_ns == 4000 || faulty_ns == 94000);
        below_median += healthy_ns < 5200;
        far += healthy_ns > 55200;
        lost += faulty_ns < 0;
        slow += faulty_ns == 94000;
    }
    assert_in_range(below_median, 48500, 50500);
    assert_in_range(far, 15, 55); /* 1% are spikes, and 10^-1.5 of those pass ten times the scale */
    assert_in_range(lost, 9400, 10100);
    assert_in_range(slow, 17500, 18600);
    assert_int_equal(fabric_probe_ns(noisy, flow, 0, 0, 9), fabric_probe_ns(noisy, flow, 0, 0, 9));
    fabric_free(noisy);
    fabric_free(faulty);
}

static void congestion_moves_the_counters(void **state)
{
    struct fabric *fabric = make("'faults':[{'kind':'congestion','switch':'leaf0','delay_us':1,"
                                 "'pauses_per_s':100,'start_s':1,'end_s':4}]");
    (void)state;
    assert_int_equal(fabric_counters(fabric, 0, S).rx_pfc, 0);
    assert_int_equal(fabric_counters(fabric, 0, 3 * S).rx_pfc, 200);
    assert_int_equal(fabric_counters(fabric, 0, 9 * S).rx_cnp, 300);
    assert_int_equal(fabric_counters(fabric, 0, 9 * S).tx_pfc, 0);
    assert_int_equal(fabric_counters(fabric, 4, 9 * S).rx_pfc, 0);
    fabric_free(fabric);
}

static void write_file(const char *path, const char *network)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(file_text(network), file);
    fclose(file);
}

static void a_rewritten_file_changes_the_faults(void **state)
{
    const char *path = "fabric.json";

    (void)state;
    write_file(path, "");
    struct fabric *fabric = fabric_open(path, &error);
    assert_non_null(fabric);
    assert_in_range(fabric_now_ns(fabric), 0, 100 * S);
    write_file(path, "'epoch':1000,'faults':[{'kind':'dead','host':0}]");
    assert_true(fabric_refresh(fabric, &error));
    assert_false(fabric_device_up(fabric, 0, fabric_now_ns(fabric)));
    assert_in_range(fabric_now_ns(fabric) / S, time(NULL) - 1100, time(NULL) - 999);
    write_file(path, "'faults':[{'kind':'dead','host':99}]");
    assert_false(fabric_refresh(fabric, &error));
    assert_true(fabric_refresh(fabric, &error));
    write_file(path, "'topology':{'hosts':5}");
    assert_false(fabric_refresh(fabric, &error));
    assert_non_null(strstr(error.text, "topology changed"));
    assert_false(fabric_device_up(fabric, 0, 0));
    unlink(path);
    fabric_free(fabric);
}

static void mistakes_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"'topolgy':{}", "did you mean \"topology\""},
        {"'topology':{'kind':'ring'}", "network.topology.kind"},
        {"'topology':{'hosts':0}", "network.topology.hosts"},
        {"'topology':{'hosts':16384,'devices_per_host':8}", "131072 devices; the limit is 65536"},
        {"'topology':{'hosts':16385}", "from 1 to 16384"},
        {"'topology':{'devices_per_host':65}", "from 1 to 64"},
        {"'topology':{'leaves':65536}", "65538 switches; the limit is 65536"},
        {"'topology':{'kind':'graph','switches':1025,'cables':[],'devices':[0]}", "from 1 to 1024"},
        {"'topology':{'leaves':60000,'spines':1000}", "cables; the limit"},
        {"'topology':{'leaves':5,'pods':2}", "5 leaves do not divide into 2 pods"},
        {"'topology':{'cores':2}", "set \"pods\""},
        {"'topology':{'leaves':3,'wiring':'rail'}", "multiple of"},
        {"'topology':{'kind':'torus','size':[4,4]}", "list of 3 sizes"},
        {"'topology':{'kind':'torus','size':[200,1,1]}", "longest path"},
        {"'topology':{'kind':'hammingmesh','board':[2,2]}", "\"boards\" is required"},
        {"'topology':{'kind':'graph','switches':2,'cables':[],'devices':[0]}", "no cables lead"},
        {"'topology':{'kind':'graph','switches':2,'cables':[[0,1],[1,0]],'devices':[0]}", "cables[1]: these"},
        {"'links':{'loss':5}", "network.links.loss"},
        {"'silent':['spine9']", "they run from leaf0 to spine1"},
        {"'faults':[{'kind':'loss','host':0}]", "\"probability\" is required"},
        {"'faults':[{'kind':'dead'}]", "exactly one of"},
        {"'faults':[{'kind':'dead','device':'host9/0'}]", "host0/0 to host3/3"},
        {"'faults':[{'kind':'dead','link':['leaf0','leaf1']}]", "no cable joins leaf0 and leaf1"},
        {"'faults':[{'kind':'dead','all':true,'one_way':true}]", "has a direction"},
        {"'faults':[{'kind':'dead','all':true,'delay_us':1}]", "unknown key \"delay_us\""},
        {"'faults':[{'kind':'dead','all':true,'start_s':2,'end_s':1}]", "faults[0].end_s"},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        const char *text = file_text(cases[i][0]);
        assert_null(fabric_parse(text, strlen(text), &error));
        if (strstr(error.text, cases[i][1]) == NULL)
            fail_msg("%s gave: %s", cases[i][0], error.text);
    }
}

static void the_example_opens(void **state)
{
    struct fabric *fabric = fabric_open(HCOMM_SOURCE_DIR "/mock_hw/model/examples/leaf-spine.json", &error);
    uint32_t count = 0;

    (void)state;
    assert_non_null(fabric);
    fabric_faults(fabric, &count);
    assert_int_equal(count, 7);
    fabric_free(fabric);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(routes_are_shortest_and_use_every_link),
        cmocka_unit_test(ecmp_is_even_and_replies_choose_for_themselves),
        cmocka_unit_test(names_and_addresses_lead_back_at_full_size),
        cmocka_unit_test(probes_and_traces_meet_fabrics_as_they_are_built),
        cmocka_unit_test(lldp_and_traces_show_what_an_operator_would_see),
        cmocka_unit_test(faults_follow_their_schedule),
        cmocka_unit_test(samples_have_the_stated_loss_and_tails),
        cmocka_unit_test(congestion_moves_the_counters),
        SCRATCH_TEST(a_rewritten_file_changes_the_faults),
        cmocka_unit_test(mistakes_are_refused_by_name),
        cmocka_unit_test(the_example_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
