/* `probe` against agents on the simulator. */
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"
#include "tracer.h"

static void the_rfc_plan_and_detector_write_upstreams_files(void **state)
{
    static const char *const files[] = {"bad_link_candidate.txt", "run.json",     "probe_topo.json",
                                        "probe_topo_lldp.json",   "allpath.json", "l2_fullmesh_path.json"};
    (void)state;
    bench_start("'faults':[{'kind':'loss','device':'host1/2','probability':0.3}]", "'pingpong':{'turns':8}");
    bench_expect(0, TOPO());
    bench_expect(0, PROBE("--plan", "rfc", "--detector", "rfc"));
    assert_holds(bench.out,
                 "[config] probe.scope={127.1.0.1:[0,1,2], 127.1.0.2:[0,1,2], 127.1.0.3:[0,1,2]}, times=50, "
                 "turns=8, payload_len=12, interval_ms=1, topo_input=output/probe_topo_lldp.json\n");
    assert_holds(bench.out, "total_task_count=9,");
    assert_holds(bench.out, "[pingpong-plan][L2] task_count=27");
    assert_holds(bench.out, "[Warning] bad link: [10.1.1.3-10.250.0.2]");
    assert_holds(run_read("bad_link.txt"), "[Warning] bad link: [10.1.1.3-10.250.0.2]");
    assert_int_equal(count_matches(run_read("link_lat.txt"), "\n"), 1 + 8);
    assert_int_equal(count_matches(run_read("link_pass_rate.txt"), ","), 9 * (1 + 8));
    assert_int_equal(count_matches(run_read("l2_status/l2_path_lat.txt"), "\n"), 1 + 27 * 8);
    assert_int_equal(count_matches(run_read("samples.tsv"), "\n"), 1 + 36 * 8);
    assert_int_equal(count_matches(run_read("paths.tsv"), "\treply\t"), 36);
    for (size_t i = 0; i < MON_COUNT(files); i++)
        assert_true(scratch_has(run_file(files[i])));
}

static void the_defaults_name_a_spine_link_and_a_replay_agrees(void **state)
{
    (void)state;
    bench.hosts = bench.leaves = bench.devices = 4;
    bench_start("", "");
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_turns(10);
    assert_string_equal(run_read("alerts.jsonl"), "");
    bench_set_network(
        "'faults':[{'kind':'loss','link':['leaf2','spine1'],'one_way':true,'probability':0.2}]");
    bench_await_text(run_file("alerts.jsonl"), "\"raised\"");
    run_await_turns(5);
    assert_int_equal(bench_finish("probe", probe, SIGTERM), 0);

    json_t *alert = bench_json(run_file("alerts.jsonl"));
    assert_json(json_at(alert, "kind"), "'loss'");
    assert_json(json_at(alert, "layer"), "'fabric'");
    assert_json(json_at(alert, "confidence"), "'identified'");
    /* Every task that loses packets crosses the named hop, and the hop is one of leaf2's uplinks. */
    const char *hop = json_string_value(json_at(alert, "suspects/0/to"));
    const char *paths = run_read("paths.tsv");
    size_t crossings = 0;
    for (const char *at = strstr(paths, bench_keep(mon_format(",%s,", hop))); at != NULL;
         at = strstr(at + 1, bench_keep(mon_format(",%s,", hop))), crossings++) {
        const char *line = (const char *)memrchr(paths, '\n', (size_t)(at - paths)) + 1;
        const char *from = strchr(line, '\t') + 1;
        bool reply = memmem(line, (size_t)(at - line), "reply", 5) != NULL;
        assert_memory_equal(reply ? strchr(from, '\t') + 1 : from, "10.1.2.", 7);
    }
    assert_true(crossings >= 2);
    bench_expect(0, MONITOR("replay", run_directory(), "--out", "again"));
    assert_string_equal(bench_read("again/alerts.jsonl"), run_read("alerts.jsonl"));
}

static void path_files_of_any_name_are_copied_under_the_usual_ones(void **state)
{
    (void)state;
    bench_start(
        "", "'pingpong':{'turns':2},'topology':{'allpath_output':'every.json','l2_path_output':'run.json'}");
    bench_expect(0, TOPO());
    bench_expect(0, PROBE());
    assert_json(json_at(bench_json(run_file("run.json")), "format_version"), "1");
    assert_false(scratch_has(run_file("every.json")));
    bench_expect(0, MONITOR("replay", run_directory(), "--out", "again"));
    assert_string_equal(run_read("allpath.json"), bench_read("output/every.json"));
    assert_string_equal(bench_read("again/allpath.json"), bench_read("output/every.json"));
    assert_string_equal(bench_read("again/l2_fullmesh_path.json"), bench_read("output/run.json"));
    /* The picture beside the topology files is drawn from both. */
    for (int i = 0; i < 2; i++) {
        const char *name = i == 0 ? "run.json" : "every.json";
        scratch_write(bench_keep(mon_format("output/%s", name)), "{");
        bench_expect(0, MONITOR("report", run_directory()));
        const char *named = bench_keep(mon_format("/../%s", name));
        assert_holds(bench.err, named);
    }
}

static void the_printed_plan_needs_no_agent_and_is_the_one_that_runs(void **state)
{
    (void)state;
    bench_start("", "'pingpong':{'turns':1}");
    bench_expect(0, TOPO());
    bench_expect(0, PROBE());
    const char *ran = bench.out;
    for (uint32_t host = 0; host < bench.hosts; host++)
        bench_kill_agent(host);
    bench_expect(0, PROBE("--print-pingpong-plan"));
    char *last = strstr(bench.out, "[pingpong-plan] exit before set_pinglist and pingpong probe\n");
    assert_non_null(last);
    assert_holds(bench.out, "[pingpong-plan][bandwidth] cluster=");
    assert_memory_equal(bench.out, ran, (size_t)(last - bench.out));
    assert_string_equal(bench.err, "");
}

static void a_plan_over_the_budget_or_the_back_ends_limits_does_not_run(void **state)
{
    (void)state;
    scratch_write("narrow", "");
    bench_start("", "'budget':{'device_mbps':0.1}");
    bench_expect(0, TOPO());
    bench_expect(2, PROBE("--print-pingpong-plan"));
    bench_expect(2, PROBE());
    assert_holds(bench.err, "over the budget of 0.1");
    bench_configure("'pingpong':{'payload_len':101}");
    bench_expect(2, PROBE());
    assert_holds(bench.err, "payload_len is 101, and the back end sim allows 100");
    assert_null(run_directory());

    /* The plugin refuses more than 2 flows or 7 packets in a call. */
    bench_configure("'pingpong':{'turns':1}");
    bench_expect(0, PROBE("--plan", "rfc"));
    assert_int_equal(count_matches(run_read("samples.tsv"), "\t50\t50\t"), 36);
}

static void l1_only_and_no_metrics_leave_their_files_out(void **state)
{
    (void)state;
    bench_start("", "'pingpong':{'turns':2}");
    bench_expect(0, TOPO());
    bench_expect(0, PROBE("--l1-only", "--no-metrics"));
    assert_holds(bench.out, "[pingpong-plan][L2] disabled by --l1-only");
    assert_false(scratch_has(run_file("l2_status")) || scratch_has(run_file("metrics")));
    assert_int_equal(run_turn_count(), 2);
    for (const struct row *row = run_samples(); row->from[0] != '\0'; row++)
        assert_memory_equal(row->from, row->to, strlen("10.1.0."));
}

static void hosts_log_their_probes(void **state)
{
    glob_t found;
    struct stat status;
    (void)state;
    bench.hosts = bench.leaves = 1;
    bench.agent_option = "--pingpong-local-log";
    bench_start("", "'plan':'rfc','pingpong':{'turns':2,'times':3}");
    /* Of these, of 600 MiB each, only the oldest that is our own has to go. */
    static const char *const old[] = {"logs/npu0/20010101_000000_000.txt",
                                      "logs/npu0/20020101_000000_000.txt",
                                      "logs/npu0/20030101_000000_000.txt", "logs/npu0/2002_notes.txt"};
    for (size_t i = 0; i < MON_COUNT(old); i++) {
        scratch_write(old[i], "");
        assert_int_equal(truncate(old[i], 600 << 20), 0);
    }
    scratch_write("logs/npu0/.first-hcomm-log", strrchr(old[1], '/') + 1);
    bench_expect(0, TOPO());
    bench_expect(0, PROBE());
    for (size_t i = 0; i < MON_COUNT(old); i++)
        assert_int_equal(scratch_has(old[i]), i != 1);
    assert_int_equal(glob("logs/npu1/20??????_??????_???.txt", 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 3);
    assert_string_equal(bench_read("logs/npu1/.first-hcomm-log"), strrchr(found.gl_pathv[0], '/') + 1);
    assert_string_equal(bench_read(found.gl_pathv[0]),
                        "devId=1\nsrcDevIp=10.1.0.2\ntimes=0\nintervalMs=1\ntargetNum=1\n"
                        "target[0]=10.1.0.3,srcPort=49152\n---\n"
                        "add targetInfo[0]: clientDev=1,srcIp=10.1.0.2,dstIp=10.1.0.3,srcPort=49152,"
                        "targetPort=13886,sl=4,tc=132\nHccnRpingAddTarget success\n");
    assert_holds(bench_read(found.gl_pathv[2]),
                 "loop=2,getRet=0\ntarget=0,dstIp=10.1.0.3,srcPort=49152,txPkt=1,rxPkt=1,minRTT=");
    assert_true(stat("logs/npu1", &status) == 0 && (status.st_mode & 0777) == 0700);
    globfree(&found);
}

static void paths_are_traced_again_and_only_changes_recorded(void **state)
{
    (void)state;
    bench_start("", "'topology':{'retrace_interval_s':1}");
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_turns(2);
    const char *before = run_read("paths.tsv");
    /* Beyond a dead link traces fall silent, which is no new path. */
    bench_set_network("'faults':[{'kind':'dead','link':['leaf0','spine0']}]");
    bench_await_text(run_file("alerts.jsonl"), "\"kind\":\"down\"");
    run_await_turns(20);
    assert_string_equal(run_read("paths.tsv"), before);

    bench_set_network("");
    scratch_write("rehashed", "");
    for (int turn = 0; turn < 1000 && strcmp(run_read("paths.tsv"), before) == 0; turn += 5)
        run_await_turns(5);
    assert_true(strlen(run_read("paths.tsv")) > strlen(before));
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
}

static size_t split_hops(const char *text, const char **hops)
{
    size_t count = 0;
    for (char *rest = *text != '\0' ? bench_keep(mon_strdup(text)) : NULL; rest != NULL;)
        hops[count++] = strsep(&rest, ",");
    return count;
}

static void silence_keeps_a_path_and_a_contradiction_replaces_it(void **state)
{
    static const struct {
        const char *old, *seen, *kept;
        bool rerouted;
    } cases[] = {
        {"a,b,c,z", "a", "a,b,c,z", false},     {"a,b,c,z", "", "a,b,c,z", false},
        {"a,,c,z", "a,b,,z", "a,b,c,z", false}, {"a", "a,b,z", "a,b,z", false},
        {"a,b,c,z", "a,x,,z", "a,x,,z", true},  {"a,,,z", "a,z", "a,z", true},
        {"a,z", "a,,c,z", "a,,c,z", true},
    };
    (void)state;
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        const char *old[4] = {NULL};
        const char *hops[4] = {NULL};
        const char *kept[4] = {NULL};
        size_t count = split_hops(cases[i].seen, hops);
        assert_int_equal(path_merge(old, split_hops(cases[i].old, old), "z", hops, &count),
                         cases[i].rerouted);
        assert_int_equal(count, split_hops(cases[i].kept, kept));
        for (size_t hop = 0; hop < count; hop++)
            assert_string_equal(hops[hop], kept[hop]);
    }
}

static void a_check_gives_its_verdict_as_its_status(void **state)
{
    (void)state;
    bench_start("", "");
    bench_expect(0, TOPO());
    bench_expect(0, PROBE("--check"));
    bench_set_network("'faults':[{'kind':'dead','device':'host2/0'}]");
    bench_expect(1, PROBE("--check"));
    assert_holds(bench.out, "10.1.2.1");
}

int runs_probing(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(the_rfc_plan_and_detector_write_upstreams_files),
        BENCH_TEST(the_defaults_name_a_spine_link_and_a_replay_agrees),
        BENCH_TEST(path_files_of_any_name_are_copied_under_the_usual_ones),
        BENCH_TEST(the_printed_plan_needs_no_agent_and_is_the_one_that_runs),
        BENCH_TEST(a_plan_over_the_budget_or_the_back_ends_limits_does_not_run),
        BENCH_TEST(l1_only_and_no_metrics_leave_their_files_out),
        BENCH_TEST(hosts_log_their_probes),
        BENCH_TEST(paths_are_traced_again_and_only_changes_recorded),
        BENCH_TEST(silence_keeps_a_path_and_a_contradiction_replaces_it),
        BENCH_TEST(a_check_gives_its_verdict_as_its_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
