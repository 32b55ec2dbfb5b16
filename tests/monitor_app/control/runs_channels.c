/* Whole runs on plugins without `diag`, probed through ordinary channels. */
#include <signal.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"

#define ONE_DOMAIN "'domains':{'10.250.0.1':['host0','host1']},'pingpong':{'times':5}"

static void start_on_template(void)
{
    bench.hosts = bench.devices = 2;
    bench.leaves = 1;
    bench.backend = "1000";
    bench.base_plugin = TEMPLATE_PLUGIN;
    bench.named_interfaces = true;
    bench_start("", ONE_DOMAIN);
    bench_expect(0, TOPO());
}

static void the_template_is_monitored_across_restarts(void **state)
{
    (void)state;
    start_on_template();
    assert_holds(bench.err, "cannot trace");
    assert_json(
        json_at(bench_json("output/probe_topo_lldp.json"), "mesh_map/TOPO[0,0]/kid_to_link/127.2.1.2"),
        "[['','10.250.0.1',3]]");
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();
    bench_kill_agent(1);
    run_await_turns(3);
    bench_start_agent(1);
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGKILL), -SIGKILL);
    assert_holds(bench.out, "loss is hidden by retries");
    assert_holds(run_read("run.json"), "\"loss_hidden_by_retries\": true");
    assert_no_loss();

    probe = bench_spawn("probe", PROBE());
    bench_await_text("probe.err", "writing to ");
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++)
        assert_true(row->sent == 0 || (row->received == 5 && row->p50_us > 0));
}

static void a_memory_descriptor_past_the_limit_is_refused(void **state)
{
    (void)state;
    bench.hosts = bench.devices = bench.leaves = 1;
    bench.backend = "1000";
    bench.base_plugin = TEMPLATE_PLUGIN;
    scratch_write("large_descriptor", "");
    scratch_write("descriptor_2049", "");
    bench_start("", "");
    bench_expect(0, TOPO());
    assert_holds(bench.err, "its memory descriptor has 2049 bytes; expected 1 to 2048");
    unlink("descriptor_2049");
    bench_expect(0, TOPO());
    assert_null(strstr(bench.err, "cannot answer probes"));
}

/* The conformance suite's specimen, with habits that the core contract allows. */
static void a_legal_plugin_is_monitored(void **state)
{
    const char *traits = *state;
    bench_enter(state);
    bench.hosts = bench.leaves = 1;
    bench.backend = "1234";
    bench.base_plugin = SPECIMEN_PLUGIN;
    bench.named_interfaces = true;
    setenv("SPECIMEN", bench_keep(mon_format("NO_EXTENSIONS,%s", traits)), 1);
    bench_start("", "'domains':{'leaf0':['host0']},'pingpong':{'times':5}");
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    assert_true(run_await_full_turn() >= 3);
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
}
#define SPECIMEN_TEST(traits)                                              \
    {                                                                      \
        (traits), a_legal_plugin_is_monitored, NULL, bench_leave, (traits) \
    }

static void a_slow_link_shows_in_the_round_trips_of_its_channels(void **state)
{
    (void)state;
    bench.hosts = 1;
    bench.leaves = 1;
    scratch_write("no_diag", "");
    bench_start("'faults':[{'kind':'delay','device':'host0/2','delay_us':15000}]",
                "'domains':{'leaf0':['host0']},'pingpong':{'times':3}");
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    /* The model's delay, both ways, is a floor however loaded the machine is. It is past timeout_ms, and no
     * loss. */
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++) {
        if (row->sent != 0 && (strcmp(row->from, "10.1.0.3") == 0 || strcmp(row->to, "10.1.0.3") == 0))
            assert_true(row->p50_us >= 30000);
    }
    assert_no_loss();
}

static void ub_is_monitored_on_its_mock(void **state)
{
    (void)state;
    bench.hosts = bench.leaves = 1;
    bench.backend = "ub";
    bench.base_plugin = UB_PLUGIN;
    bench.fabric_devices = "{'name':'udma0','kind':'urma','addresses':['127.2.0.1','127.2.0.2','127.2.0.3']}";
    setenv("LD_LIBRARY_PATH", HCOMM_BUILD_DIR "/lib/hcomm_mock", 1);
    bench_start("", "'domains':{'leaf0':['host0']},'pingpong':{'times':5}");
    unsetenv("LD_LIBRARY_PATH");
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    assert_true(run_await_full_turn() >= 3);
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_no_loss();
}

int runs_channels(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(the_template_is_monitored_across_restarts),
        BENCH_TEST(a_memory_descriptor_past_the_limit_is_refused),
        SPECIMEN_TEST("UPSTREAM_SLOTS,ARRIVAL_ORDER,AGAIN_UNTIL_FENCE,FIXED_REGIONS,NEEDS_ALL_MEMS,STATUS_"
                      "BLOCKS,IGNORES_NAME,WILDCARD,ANY_PEER,DEATH_UNNOTICED"),
        SPECIMEN_TEST("REORDERS,BINARY_NOTIFIES,VIRTUAL_ADDRESSES,CREATE_BLOCKS,ZERO_WAITS_FOR_EVER,FEW_"
                      "REGIONS,NO_NAME,NO_LISTEN_PORT,ONE_WAITER"),
        BENCH_TEST(a_slow_link_shows_in_the_round_trips_of_its_channels),
        BENCH_TEST(ub_is_monitored_on_its_mock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int runs_rare_plugins(void)
{
    const struct CMUnitTest tests[] = {
        SPECIMEN_TEST("NO_NOTIFIES,NO_STATUS"),
        SPECIMEN_TEST("NO_READS,LISTEN_PORT_ONLY"),
        SPECIMEN_TEST("NO_WRITES,DESTROY_FENCES"),
        SPECIMEN_TEST("ONLY_WRITE_WITH_NOTIFY,ARRIVAL_ORDER"),
        SPECIMEN_TEST("SHORT_CHANNEL_TABLE"),
        SPECIMEN_TEST("HOLDS_UNTIL_FENCE,AGAIN_UNTIL_FENCE,ARRIVAL_ORDER"),
        SPECIMEN_TEST("SIGNALS_OVERTAKE,BINARY_NOTIFIES"),
        SPECIMEN_TEST("NEEDS_TARGET_WAIT,ARRIVAL_ORDER"),
        SPECIMEN_TEST("NEEDS_TARGET_STATUS"),
        SPECIMEN_TEST("NEEDS_TARGET_FENCE"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
