/* `topo` against agents on the simulator. */
#include <signal.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"

#define LLDP_FILE "output/probe_topo_lldp.json"

static void rails_are_grouped_by_switch_and_all_files_written(void **state)
{
    (void)state;
    bench.wiring = "rail";
    bench_start("", "'topology':{'sport_count':4}");
    bench_expect(0, ARGUMENTS(PROGRAM("probe_topo"), "-f", "config.json"));
    assert_holds(bench.out, "complete: 9 of 9 devices in 3 domains");
    json_t *lldp = bench_json(LLDP_FILE);
    assert_json(json_at(lldp, "status"), "'complete'");
    assert_json(json_at(lldp, "configured_devices"), "['0','1','2','0_2','1_2','2_2','0_3','1_3','2_3']");
    assert_json(json_at(lldp, "mesh_map/TOPO[0,1]/kid_to_link"),
                "{'10.1.0.2':[['','10.250.0.2',3]],'10.1.1.2':[['','10.250.0.2',4]],'10.1.2.2':[['','10.250."
                "0.2',5]]}");
    json_t *tree = bench_json("output/probe_topo.json");
    assert_json(json_at(tree, "mesh_map/TOPO[0,1]/kid_to_link"),
                "{'10.1.0.2':[],'10.1.1.2':[],'10.1.2.2':[]}");
    assert_json(json_at(tree, "root_mesh"), "'TOPO[1,0]'");
    json_t *all = bench_json("output/allpath.json");
    assert_json(json_at(all, "summary_total/sample_count"), "36");
    assert_json(json_at(all, "summary_total/empty_count"), "0");
    assert_json(json_at(all, "paths/dev0/dev1/3/sport"), "49155");
    assert_json(json_at(all, "paths/dev0/dev1/3/hops/3"), "'10.1.0.2'");
    assert_json(json_at(bench_json("output/l2_fullmesh_path.json"), "summary_total"),
                "{'empty_count':0,'pair_count':27}");
}

static void settings_choose_the_batches_and_file_names(void **state)
{
    (void)state;
    bench_start("", "'plan':'rfc','topology':{'topology_optimized':false,'l2_path_aware':false,"
                    "'output_subdir':'a/b','allpath_output':'every.json'}");
    scratch_write("output/a/b/l2_fullmesh_path.json", "{}");
    bench_expect(0, TOPO());
    assert_json(json_at(bench_json("output/a/b/every.json"), "summary_total/pair_count"), "54");
    assert_false(scratch_has("output/a/b/l2_fullmesh_path.json"));
    assert_false(scratch_has("output/a/b/paths.tsv"));
    bench_expect(0, TOPO("--plot"));
    assert_true(scratch_has("output/a/b/topo_plot/topo.png"));
    bench_expect(0, PROBE("--print-pingpong-plan"));
    assert_holds(bench.out, "topo_input=output/a/b/probe_topo_lldp.json");
}

static void unknown_lldp_silent_hops_and_static_domains(void **state)
{
    (void)state;
    bench_start("'no_lldp':['leaf1','leaf2'],'silent':['spine0','spine1']", "'domains':{'rack-c':['host2']}");
    bench_expect(0, TOPO());
    assert_holds(bench.err, "3 devices have no known switch");
    json_t *meshes = json_at(bench_json(LLDP_FILE), "mesh_map");
    assert_int_equal(json_object_size(meshes), 5);
    assert_json(json_at(meshes, "TOPO[0,1]/kid_to_link/10.1.2.1"), "[['','rack-c',3]]");
    assert_json(json_at(meshes, "TOPO[0,2]/kid_to_link"), "{'10.1.1.1':[]}");
    json_t *hops = json_at(bench_json("output/allpath.json"), "paths/dev0/dev0_3/0/hops");
    assert_json(json_at(hops, "1"), "''");
    assert_json(json_at(hops, "3"), "'10.1.2.1'");
}

/* RFC 0001, 8.3: tracert failure. */
static void failed_traces_are_retried_then_recorded_then_too_many(void **state)
{
    (void)state;
    bench_start("", "'plan':'rfc'");
    scratch_write("first_trace_fails", "");
    scratch_write("traces_fail@10.1.0.1", "");
    bench_expect(0, TOPO());
    json_t *all = bench_json("output/allpath.json");
    assert_json(json_at(all, "summary_total/empty_count"), "1");
    assert_json(json_at(all, "paths/dev0/dev0_2/0/hops"), "[]");
    assert_holds(bench.err, "127.1.0.1: device");

    assert_int_equal(unlink(LLDP_FILE) + unlink("output/probe_topo.json"), 0);
    scratch_write("traces_fail", "");
    bench_expect(1, TOPO());
    assert_holds(bench.err, "max_empty_path_rate");
    assert_json(json_at(bench_json("output/allpath.json"), "summary_total/empty_count"), "9");
    assert_false(scratch_has(LLDP_FILE));
}

/* RFC 0001, 8.3: incomplete topology. */
static void an_incomplete_topology_stops_both_programs(void **state)
{
    (void)state;
    bench_start("", "");
    scratch_write("absent@10.1.1.2", "");
    bench_expect(2, TOPO());
    assert_holds(bench.err, "127.1.0.2: device 1 is not available: the quirk says so");
    for (int i = 0; i < 2; i++) {
        json_t *file = bench_json(i == 0 ? LLDP_FILE : "output/probe_topo.json");
        assert_json(json_at(file, "status"), "'incomplete'");
        assert_json(json_at(file, "mesh_map"), "{}");
        assert_json(json_at(file, "configured_device_count"), "9");
        assert_json(json_at(file, "discovered_device_count"), "8");
    }
    assert_false(scratch_has("output/allpath.json"));
    bench_expect(255, ARGUMENTS(PROGRAM("probe_controller"), "-f", "config.json"));
    assert_holds(bench.err, "--allow-incomplete");
    assert_null(run_directory());

    unlink("absent@10.1.1.2");
    bench_expect(0, TOPO());
    bench_configure("'scope':{'host0':'0-1'}");
    bench_expect(255, PROBE());
    assert_holds(bench.err, "device count mismatch");
}

static void a_missing_device_is_unmeasured_and_then_adopted(void **state)
{
    (void)state;
    bench.devices = 4;
    bench_start("", "");
    scratch_write("absent@10.1.1.2", "");
    bench_expect(0, TOPO("--allow-incomplete"));
    assert_json(json_at(bench_json(LLDP_FILE), "status"), "'incomplete'");
    pid_t probe = bench_spawn("probe", PROBE("--allow-incomplete"));
    size_t tasks = run_await_full_turn();
    bench_await_text(run_file("alerts.jsonl"), "\"kind\":\"unmeasured\"");
    assert_holds(run_read("coverage.tsv"), "127.1.0.2_dev1");

    unlink("absent@10.1.1.2");
    bench_await_text("probe.err", "adopted device 1, at 10.1.1.2 under 10.250.0.2");
    bench_await_text(run_file("paths.tsv"), "\t10.1.1.2\t");
    bench_await_text(run_file("alerts.jsonl"), "\"event\":\"cleared\"");
    assert_true(run_await_full_turn() > tasks);
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
    assert_no_loss();
}

static void legacy_and_schema_1_files_run(void **state)
{
    (void)state;
    bench.hosts = bench.leaves = 1;
    bench_start("", "");
    /* A host that is only a number is that port on this machine. */
    bench.agent_option = "--ip=127.0.0.1";
    bench_kill_agent(0);
    bench.ports[0] = 0;
    bench_start_agent(0);
    scratch_write("config.json",
                  bench_keep(mon_format(
                      "{\"control_topo\":{\"%u\":[\"0\",\"1\",\"2\"]},\"probe\":{\"backend\":\"sim\"}}",
                      bench.ports[0])));
    bench_expect(0, TOPO());
    assert_json(json_at(bench_json("output/probe_topo.json"), "discovered_device_count"), "3");
    /* Upstream's legacy discovery leaves only probe_topo.json, with the links in it. */
    assert_int_equal(rename(LLDP_FILE, "output/probe_topo.json"), 0);
    bench_expect(0, PROBE("--print-pingpong-plan", "--plan", "rfc"));
    assert_holds(bench.out, "topo_input=output/probe_topo.json");
    assert_holds(bench.out, "total_task_count=3,");
    assert_int_equal(rename("output/probe_topo.json", LLDP_FILE), 0);
    scratch_write("config.json",
                  bench_keep(mon_format(
                      "{\"probe_scope\":{\"%u\":[0,1,2]},\"probe\":{\"backend\":\"sim\"},\"probe_topo\":"
                      "{\"tracert\":{}},\"probe_controller\":{\"pingpong\":{\"turns\":1}}}",
                      bench.ports[0])));
    bench_expect(0, PROBE());
    assert_int_equal(run_samples()[0].received, 50);
}

static void an_agent_that_is_lost_while_tracing_leaves_no_complete_topology(void **state)
{
    (void)state;
    bench_start("", "");
    scratch_write("dies_tracing@10.1.1.1", "");
    bench_expect(2, TOPO());
    assert_holds(bench.err, "an agent was lost during discovery");
    assert_false(scratch_has("output/probe_topo_lldp.json"));
    bench_kill_agent(1);
}

int runs_discovery(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(rails_are_grouped_by_switch_and_all_files_written),
        BENCH_TEST(settings_choose_the_batches_and_file_names),
        BENCH_TEST(unknown_lldp_silent_hops_and_static_domains),
        BENCH_TEST(failed_traces_are_retried_then_recorded_then_too_many),
        BENCH_TEST(an_incomplete_topology_stops_both_programs),
        BENCH_TEST(a_missing_device_is_unmeasured_and_then_adopted),
        BENCH_TEST(legacy_and_schema_1_files_run),
        BENCH_TEST(an_agent_that_is_lost_while_tracing_leaves_no_complete_topology),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
