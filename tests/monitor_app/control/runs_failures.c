/* The failure modes of RFC 0001, section 8.3. Those of tracing and discovery are in runs_discovery.c. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"

static pid_t start_run(const char *settings)
{
    bench_start("", settings);
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();
    return probe;
}

static void assert_others_went_on(void)
{
    run_await_turns(2);
    uint64_t turn = run_turn_count() - 1;
    size_t measured = 0;
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++) {
        bool involved = strncmp(row->from, "10.1.1.", 7) == 0 || strncmp(row->to, "10.1.1.", 7) == 0;
        if (row->turn == turn && involved)
            assert_int_equal(row->sent, 0);
        measured += row->turn == turn && row->sent != 0;
    }
    assert_true(measured > 0);
}

static void rpc_timeout_isolates_the_host_until_it_rejoins(void **state)
{
    (void)state;
    pid_t probe = start_run("'rpc_timeout_ms':1500");
    kill(bench.agents[1], SIGSTOP);
    bench_await_text("probe.err", "no answer within probe.rpc_timeout_ms (1500)");
    bench_await_text(run_file("alerts.jsonl"), "\"kind\":\"unmeasured\",\"layer\":\"host\"");
    assert_others_went_on();
    kill(bench.agents[1], SIGCONT);
    bench_await_text("probe.err", "127.1.0.2: its agent is back");
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_no_loss();
}

static void a_dead_host_is_listed_as_missing_and_rejoins(void **state)
{
    (void)state;
    pid_t probe = start_run("");
    bench_kill_agent(1);
    bench_await_text(run_file("alerts.jsonl"), "\"kind\":\"unmeasured\",\"layer\":\"host\"");
    assert_others_went_on();
    assert_holds(run_read("coverage.tsv"), "\t127.1.0.2\t");
    assert_true(run_count_reason("agent_unreachable") > 0 && run_count_reason("peer_unreachable") > 0);
    assert_holds(run_read("link_lat.txt"), "nan");
    bench_start_agent(1);
    bench_await_text(run_file("alerts.jsonl"), "\"event\":\"cleared\"");
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_no_loss();
}

static void hold_host_1(const char *ending)
{
    scratch_write("holds@10.1.0.1", "");
    scratch_write("hold.draft", bench_keep(mon_format("%d%s", (int)bench.agents[1], ending)));
    assert_int_equal(rename("hold.draft", "hold"), 0);
    while (scratch_has("hold"))
        run_await_turns(1);
    run_await_turns(2);
}

static void an_agent_that_stops_after_its_own_results_is_not_loss(void **state)
{
    (void)state;
    pid_t probe = start_run("'plan':'rfc','detector':'rfc'");
    hold_host_1("");
    assert_int_equal(run_count_reason("peer_stalled") + run_count_reason("agent_stalled"), 3);
    hold_host_1("!");
    bench_kill_agent(1);
    scratch_write("starved_peer@10.1.2.1", "");
    size_t before = run_count_reason("peer_stalled");
    run_await_turns(3);
    assert_true(run_count_reason("peer_stalled") > before);
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_no_loss();
}

static void a_stuck_device_spares_the_rest_of_its_host(void **state)
{
    (void)state;
    pid_t probe = start_run(
        "'plan':'rfc','rpc_timeout_ms':1500,'pingpong':{'times':5},'scope':{'host1':[0],'host2':[0]},"
        "'domains':{'a':['host0','host1','host2']}");
    scratch_write("stuck@10.1.0.2", "");
    bench_await_text("probe.err", "127.1.0.1: device 1: its back end did not return in time");
    run_await_turns(3);
    assert_true(run_count_reason("device_busy") >= 3);
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++)
        assert_true(strcmp(row->reason, "device_busy") != 0 || strcmp(row->from, "10.1.0.2") == 0);
    unlink("stuck@10.1.0.2");
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_no_loss();
}

static void counter_errors_are_marked_and_probing_goes_on(void **state)
{
    (void)state;
    scratch_write("counters_fail@10.1.0.1", "");
    scratch_write("counter_missing@10.1.0.2", "");
    pid_t probe = start_run("");
    bench_await_text(run_file("metrics/mac_tx_pfc_pkt_num.txt"), ",127.1.0.1_dev0,0,false");
    bench_await_text(run_file("metrics/mac_tx_pfc_pkt_num.txt"), ",127.1.0.1_dev1,0,false");
    bench_await_text(run_file("metrics/roce_rx_cnp_pkt_num.txt"), ",127.1.0.1_dev1,0,false");
    bench_await_text(run_file("metrics/mac_tx_pfc_pkt_num.txt"), ",127.1.0.1_dev2,0,true");
    bench_await_text(run_file("coverage.tsv"), "127.1.0.1_dev0");
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_string_equal(run_read("alerts.jsonl"), "");
}

static void total_loss_is_flagged_and_alerts(void **state)
{
    (void)state;
    pid_t probe = start_run("");
    bench_set_network("'faults':[{'kind':'dead','device':'host1/0'}]");
    bench_await_text(run_file("alerts.jsonl"), "\"kind\":\"down\"");
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    json_t *alert = bench_json(run_file("alerts.jsonl"));
    assert_json(json_at(alert, "suspects/0/from"), "'10.1.1.1'");
    assert_json(json_at(alert, "suspects/0/to"), "'10.250.0.2'");
    assert_holds(run_read("bad_link.txt"), "pass rate: 0.000000");
    size_t flagged = 0;
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++) {
        assert_int_equal(row->all_lost, row->sent != 0 && row->received == 0);
        flagged += row->all_lost;
    }
    assert_true(flagged > 0);
}

static void a_domain_of_too_low_rank_gives_no_link_values(void **state)
{
    (void)state;
    bench_start("'faults':[{'kind':'loss','device':'host0/0','probability':0.5}]",
                "'plan':'rfc','detector':'rfc','pingpong':{'turns':3},'scope':{'host0':'0-1'}");
    bench_expect(0, TOPO());
    bench_expect(0, PROBE());
    assert_holds(run_read("link_lat.txt"), "[10.1.1.1-10.250.0.2]");
    assert_null(strstr(run_read("link_lat.txt"), "10.1.0."));
    assert_string_equal(run_read("bad_link.txt"), "");
    assert_holds(run_read("l2_status/l2_path_lat.txt"), "\tnan\n");
}

static void assert_whole_turns(bool exactly)
{
    uint64_t turns = run_turn_count();
    size_t first = 0;
    size_t finished = 0;
    size_t all = 0;
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++, all++) {
        first += row->turn == 0;
        finished += row->turn < turns;
    }
    assert_true(turns > 0);
    assert_int_equal(finished, first * turns);
    assert_true(count_matches(run_read("link_lat.txt"), "\n") >= 1 + turns);
    assert_true(!exactly || (all == finished && strrchr(run_read("samples.tsv"), '\n')[1] == '\0'));
    bench_expect(0, MONITOR("replay", run_directory(), "--out",
                            bench_keep(mon_format("%s.again", run_directory() + 7))));
}

static void unwritable_output_stops_the_run(void **state)
{
    (void)state;
    bench_start("", "");
    bench_expect(0, TOPO());
    bench.max_file_bytes = 30000;
    bench_expect(255, PROBE());
    assert_holds(bench.err, "cannot write output/");
    assert_whole_turns(true);
    bench.max_file_bytes = 1000;
    bench_expect(2, TOPO());
    assert_holds(bench.err, "cannot write output/allpath.json");
    assert_json(json_at(bench_json("output/allpath.json"), "status"), "'complete'");
}

static void finished_turns_outlive_the_controller_and_agents_serve_the_next(void **state)
{
    (void)state;
    pid_t probe = start_run("'pingpong':{'turn_interval_ms':0}");
    assert_int_equal(bench_finish("probe", probe, SIGKILL), -SIGKILL);
    assert_whole_turns(false);
    probe = bench_spawn("probe", PROBE());
    bench_await_text("probe.err", "writing to ");
    run_await_full_turn();
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_whole_turns(true);
}

int runs_failures(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(rpc_timeout_isolates_the_host_until_it_rejoins),
        BENCH_TEST(a_dead_host_is_listed_as_missing_and_rejoins),
        BENCH_TEST(an_agent_that_stops_after_its_own_results_is_not_loss),
        BENCH_TEST(a_stuck_device_spares_the_rest_of_its_host),
        BENCH_TEST(counter_errors_are_marked_and_probing_goes_on),
        BENCH_TEST(total_loss_is_flagged_and_alerts),
        BENCH_TEST(a_domain_of_too_low_rank_gives_no_link_values),
        BENCH_TEST(unwritable_output_stops_the_run),
        BENCH_TEST(finished_turns_outlive_the_controller_and_agents_serve_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
