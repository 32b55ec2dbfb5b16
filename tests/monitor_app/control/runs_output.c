/* SPDX-License-Identifier: Apache-2.0 */
/* What the commands do to files that are already in output/, and when those go from under them. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"
#include "runs.h"

static void shell(const char *command)
{
    bench_expect(0, ARGUMENTS("/bin/sh", "-ec", command));
}

static size_t count_paths(const char *pattern)
{
    glob_t found;
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void configure(unsigned turns, const char *retention)
{
    bench_configure(bench_keep(mon_format("'pingpong':{'turns':%u,'times':5,'turn_interval_ms':0}", turns)));
    json_t *root = bench_json("config.json");
    json_object_set_new(root, "retention", json_loads(retention, 0, NULL));
    assert_int_equal(json_dump_file(root, "config.json", 0), 0);
}

/* Returns its samples.tsv, which a sparse tail makes as large as a long run's. */
static const char *record_large_run(const char *retention)
{
    configure(1, retention);
    bench_expect(0, PROBE());
    assert_int_equal(truncate(run_file("samples.tsv"), 1 << 30), 0);
    return run_file("samples.tsv");
}

static void a_check_removes_nothing_and_a_run_makes_room_first(void **state)
{
    (void)state;
    bench_start("", "");
    bench_expect(0, TOPO());
    const char *kept = record_large_run("{\"limit\":0}");
    const char *ordinary = record_large_run("{}");
    configure(1, "{\"limit\":\"64 KiB\",\"rotate\":1}");
    bench_expect(0, PROBE("--check"));
    assert_true(scratch_has(ordinary));
    assert_int_equal(count_paths("output/2*/rotated/*/samples.tsv.gz"), 10);

    /* Not even run.json can be written, as on a full disk. */
    bench.max_file_bytes = 500;
    bench_expect(255, PROBE());
    assert_false(scratch_has(ordinary));
    assert_true(scratch_has(kept));
    assert_int_equal(count_paths("output/2*"), 3);
}

static void a_run_of_so_many_turns_stays_where_scripts_read_it(void **state)
{
    (void)state;
    bench_start("", "");
    bench_expect(0, TOPO());
    configure(12, "{\"limit\":\"300 KiB\"}");
    bench_expect(0, PROBE());
    assert_true(strlen(run_read("samples.tsv")) + 2 * strlen(run_read("l2_status/l2_path_lat.txt")) >
                75 << 10);
    assert_int_equal(count_matches(run_read("link_lat.txt"), "\n"), 1 + 12);
    configure(12, "{\"limit\":\"300 KiB\",\"rotate\":\"256 MiB\"}");
    bench_expect(0, PROBE());
    assert_true(scratch_has(run_file("rotated")));
}

static void a_run_stops_when_its_files_go(void **state)
{
    (void)state;
    static const char *const changes[] = {
        "rm -r output",
        "mv output gone",
        "mv output gone; cp -r gone output; cp -r gone copy",
        "mv output/2* output/evidence",
        "rm output/2*/samples.tsv",
        "rm output/2*/run.json",
        "rm -r output/2*/l2_status",
        "sed -i 1d output/2*/link_lat.txt",
        "truncate -s 0 output/2*/link_lat.txt",
    };
    bench_start("", "");
    bench_expect(0, TOPO());
    shell("mv output discovered");
    for (size_t i = 0; i < MON_COUNT(changes); i++) {
        shell("rm -rf output gone copy; cp -r discovered output");
        /* The first is interrupted in its pause, with no further turn to notice in. */
        bench_configure(i == 0 ? "'pingpong':{'times':5,'turn_interval_ms':600000}"
                               : "'pingpong':{'times':5}");
        pid_t probe = bench_spawn("probe", PROBE());
        bench_await_text("probe.out", "turn 0");
        assert_int_equal(kill(probe, SIGSTOP), 0);
        shell(changes[i]);
        assert_int_equal(kill(probe, SIGCONT), 0);
        assert_int_equal(bench_finish("probe", probe, i == 0 ? SIGINT : 0), 255);
        assert_holds(bench.err,
                     i + 1 < MON_COUNT(changes) ? "was removed, renamed or replaced" : "was emptied");
        assert_int_equal(scratch_has("output"), i > 1);
        shell("test ! -e copy || diff -r copy output");
    }
}

static void alerts_go_on_after_logrotate_renames_their_file(void **state)
{
    (void)state;
    bench_start("", "");
    bench_expect(0, TOPO());
    pid_t probe = bench_spawn("probe", PROBE());
    run_await_full_turn();
    assert_int_equal(rename(run_file("alerts.jsonl"), "alerts.1"), 0);
    bench_await_text("probe.err", "further lines go to that name");
    bench_kill_agent(1);
    bench_await_text(run_file("alerts.jsonl"), "\"kind\":\"unmeasured\"");
    assert_int_equal(bench_finish("probe", probe, SIGINT), 0);
}

static void a_discovery_that_fails_leaves_the_earlier_one_whole(void **state)
{
    (void)state;
    bench_start("", "");
    bench_expect(0, TOPO());
    shell("cp -r output before");
    /* Every file would differ, and only the last but one cannot be written. */
    bench_configure("'scope':{'host0':'0-1'},'topology':{'trace_retries':0}");
    shell("mv output/probe_topo.json .; mkdir output/probe_topo.json");
    bench_expect(2, TOPO());
    assert_holds(bench.err, "cannot write output/probe_topo.json: Is a directory");
    shell("rmdir output/probe_topo.json; mv probe_topo.json output; diff -r before output");

    scratch_write("traces_fail", "");
    bench_expect(1, TOPO());
    assert_holds(bench.err, "see output/allpath.json.failed");
    shell("rm traces_fail output/allpath.json.failed; diff -r before output");

    shell("cp config.json output/allpath.json");
    bench_expect(2, MONITOR("topo", "-f", "./output/allpath.json"));
    shell("cmp config.json output/allpath.json; cp before/allpath.json output");

    for (uint32_t host = 0; host < bench.hosts; host++)
        bench_kill_agent(host);
    bench_expect(2, TOPO());
    shell("diff -r before output");

    /* The second must not keep the first's empty result in place of the good one. */
    bench_start_agent(0);
    for (int i = 0; i < 2; i++) {
        bench_expect(2, TOPO());
        assert_json(json_at(bench_json("output/probe_topo_lldp.json"), "status"), "'incomplete'");
        shell("for f in probe_topo.json probe_topo_lldp.json; do cmp before/$f output/$f.earlier; done");
    }
}

int runs_output(void)
{
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_check_removes_nothing_and_a_run_makes_room_first),
        BENCH_TEST(a_run_of_so_many_turns_stays_where_scripts_read_it),
        BENCH_TEST(a_run_stops_when_its_files_go),
        BENCH_TEST(alerts_go_on_after_logrotate_renames_their_file),
        BENCH_TEST(a_discovery_that_fails_leaves_the_earlier_one_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
