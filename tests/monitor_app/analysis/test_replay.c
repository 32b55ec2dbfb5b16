#include "fixtures.h"

#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "retention.h"
#include "topo_files.h"

#define HEADER "turn\ttime\tfrom_ip\tto_ip\tsrc_sport\tsent\treceived\tp50_us\tp90_us\tp99_us\tmean_us\n"
#define ROW(turn, rest) turn "\t9\t10.0.0.1\t10.0.0.2\t1\t" rest "\n"

static int replay(const char *dir, const char *out, const char *option)
{
    char *argv[] = {"replay", (char *)dir, "--out", (char *)out, (char *)option, NULL};
    return replay_command(option != NULL ? 5 : 4, argv);
}

static void assert_same_results(const char *one, const char *other, size_t file_count)
{
    static const char *const names[] = {
        "alerts.jsonl", "link_lat.txt", "link_pass_rate.txt", "bad_link.txt",
        "samples.tsv",  "paths.tsv",    "congestion.tsv",     "l2_status/l2_path_lat.txt"};
    for (size_t i = 0; i < file_count && i < MON_COUNT(names); i++) {
        char paths[2][512];
        snprintf(paths[0], sizeof(paths[0]), "%s/%s", one, names[i]);
        snprintf(paths[1], sizeof(paths[1]), "%s/%s", other, names[i]);
        if (strcmp(slurp(paths[0]), slurp(paths[1])) != 0)
            fail_msg("%s differs from %s", paths[0], paths[1]);
    }
}

/* Four leaves, with a lossy fabric link and a slow access link. */
static struct cluster *record(const char *dir, enum plan_kind plan, uint64_t rotate_bytes)
{
    struct cluster *cluster =
        cluster_create(&(struct cluster_spec){5, 4, 1, 4, 2, .plan = plan, .noise_ratio = 0.1234567});
    cluster_add_fault(cluster, (struct fault){AT_FABRIC, 4, 5, .end_turn = 15, .loss = 0.1});
    cluster_add_fault(cluster, (struct fault){AT_ACCESS, 2, 0, .delay_ratio = 1});
    struct mon_error err;
    struct rundir_options options = {.analysis = analysis_default_settings()};
    options.analysis.thresholds.clear_turns = 7;
    options.analysis.windows = &(struct maintenance_window){0, 1767322820, "10.1.0.3"};
    options.analysis.window_count = 1;
    struct rundir *run = start_run(dir, cluster->topo, &options, &err);
    assert_non_null(run);
    struct retention *retention = retention_start(
        dir, &(struct retention_options){.limit_bytes = 0, .rotate_bytes = rotate_bytes}, &err);
    for (uint32_t i = 0; i < path_set_count(cluster->paths); i++) {
        const char *hops[PATH_MAX_HOPS];
        const struct path *path = path_set_at(cluster->paths, i);
        analysis_set_path(run_analysis, path->flow, path->direction, hops,
                          path_set_texts(cluster->paths, path, hops));
    }
    for (uint32_t turn = 0; turn < 40; turn++) {
        bool rotated = false;
        struct turn input = cluster_turn(cluster, turn);
        rundir_add_counters(run, &(struct counter_reading){2, true, input.time_s, {10 * turn, 0, 0, 0}});
        assert_non_null(record_turn(run, run_analysis, &input, &err));
        assert_true(retention_after_turn(retention, turn, &rotated, &err));
        assert_true(!rotated || rundir_reopen(run, &err));
    }
    retention_finish(retention);
    assert_true(rundir_close(run, &err));
    return cluster;
}

static void a_run_replays_exactly_with_its_own_settings_rotated_or_not(void **state)
{
    (void)state;
    cluster_destroy(record("run", PLAN_SPARSE, 0));
    cluster_destroy(record("rotated", PLAN_SPARSE, 100000));
    assert_int_equal(count_matches(slurp("run/alerts.jsonl"), "\n"), 3);
    assert_holds(slurp("run/alerts.jsonl"), "mac_tx_pfc_pkt_num");
    assert_int_equal(replay("run", "new/out", NULL), 0);
    assert_same_results("run", "new/out", SIZE_MAX);
    assert_true(strlen(slurp("rotated/samples.tsv")) < 100000);
    assert_int_equal(replay("rotated", "new/out", NULL), 0);
    assert_same_results("run", "new/out", SIZE_MAX);
    assert_int_equal(replay("run", "rfc", "--detector=rfc"), 0);
    assert_null(strstr(slurp("rfc/alerts.jsonl"), "fabric"));
}

static void upstreams_path_files_place_a_fabric_fault(void **state)
{
    (void)state;
    struct mon_error err;
    struct cluster *cluster = record("run", PLAN_RFC, 0);
    assert_true(topo_write_l2(TOPO_L2_FILE, cluster->topo, cluster->paths, &err));
    cluster_destroy(cluster);
    assert_int_equal(
        remove("run/paths.tsv") + remove("run/run.json") + rename("run/" TOPO_LLDP_FILE, TOPO_LLDP_FILE), 0);
    assert_int_equal(replay("run", "out", NULL), 0);
    assert_holds(slurp("out/alerts.jsonl"), "\"to\":\"10.100.0.5\"");
    assert_int_equal(count_matches(slurp("out/alerts.jsonl"), "raised"), 2);
}

static void an_adopted_device_is_unmeasured_in_the_replay_too(void **state)
{
    (void)state;
    struct mon_error err;
    struct topology *topo = DOMAINS(4);
    topo_add_device(topo, "4");
    topo_group(topo);
    struct exact_run *run = exact_create(topo, PLAN_SPARSE);
    struct rundir *dir =
        start_run("run", topo, &(struct rundir_options){.analysis = analysis_default_settings()}, &err);
    for (int turn = 0; turn < 12; turn++) {
        if (turn == 5) {
            assert_true(topo_set_address(topo, 4, "10.0.0.5", &err));
            topo_set_neighbour(topo, 4, "10.9.0.1", NULL, NULL);
            topo_group(topo);
            plan_destroy(run->plan);
            run->plan = plan_build(topo, &(struct plan_options){.kind = PLAN_SPARSE}, NULL, NULL);
        }
        struct turn input = exact_turn(run);
        assert_non_null(record_turn(dir, run_analysis, &input, &err));
    }
    assert_true(rundir_close(dir, &err));
    exact_destroy(run);
    assert_int_equal(count_matches(slurp("run/alerts.jsonl"), "\"from\":\"192.0.2.1_dev4\""), 2);
    assert_int_equal(replay("run", "out", NULL), 0);
    assert_same_results("run", "out", SIZE_MAX);
}

static int replay_samples(const char *samples)
{
    mkdir("run", 0755);
    scratch_write("run/" TOPO_LLDP_FILE,
                  "{\"mesh_map\":{\"m\":{\"kid_to_link\":{\"10.0.0.1\":[[\"\",\"t\",0]],"
                  "\"10.0.0.2\":[[\"\",\"t\",1]]}}}}");
    scratch_write("run/samples.tsv", samples);
    return replay("run", "out", NULL);
}

static void samples_are_read_as_people_save_them(void **state)
{
    (void)state;
    const char *const forms[] = {
        HEADER ROW("0", "50\t49\t1.5\t2\tnan\t4"),
        "\xef\xbb\xbf"
        "Title\r\n\r\nmean_us\tP99_US\tp90_us\tp50_us\tnote\treceived\tsent\tsrc_sport\tto_ip\tfrom_"
        "ip\ttime\tturn\r\n"
        "4\t\t2\t 1.5 \t\"a\t\"\"b\"\t49.0\t50\t1\t\"10.0.0.2\"\t10.0.0.1\t9\t0",
        "turn,time,from_ip,to_ip,src_sport,sent,received,p50_us,p90_us,p99_us,mean_us\r# note\r"
        "0,9,10.0.0.1,10.0.0.2,1,50,49,15e-1,2,NA,4\r,,,\r",
        HEADER ROW("0", "50\t49\t1.5\t2\tnan\t4") HEADER
        "0\t9\t10.0.0.7\t10.0.0.2\t1\t1\t1\t1\t1\t1\t1\n1\t10\t10.0.",
    };
    for (size_t i = 0; i < MON_COUNT(forms); i++) {
        assert_int_equal(replay_samples(forms[i]), 0);
        assert_string_equal(strchr(slurp("out/samples.tsv"), '\n'),
                            "\n0\t9.000\t10.0.0.1\t10.0.0.2\t1\t50\t49\t1.500\t2.000\tnan\t4.000\tfalse\t\n");
    }
    assert_holds(logged(), "\"10.0.0.7\" is not a device");
    assert_holds(logged(), "run/samples.tsv: line 5, the last, is cut short");
}

static void bad_samples_are_refused_with_the_line_and_the_cause(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "is empty"},
        {HEADER ROW("#REF!", "50\t50\t1\t2\t3\t4"), "turn is \"#REF!\""},
        {"turn\ttime\n", "a column \"from_ip\""},
        {"sent\t" HEADER, "\"sent\" twice"},
        {HEADER ROW("0", "50\t50\t1,5\t2\t3\t4"), "line 2: p50_us is \"1,5\""},
        {HEADER ROW("0", "-1\t50\t1\t2\t3\t4"), "sent is \"-1\""},
        {HEADER ROW("0", "50\t50\t1"), "ends before its \"p90_us\""},
        {HEADER ROW("0", "50\t50\t1\t2\t3\t4\t5"), "more cells"},
        {HEADER ROW("1", "50\t50\t1\t2\t3\t4") ROW("0", "50\t50\t1\t2\t3\t4"), "sort the rows by turn"},
        {HEADER "0\t1767322800500\t10.0.0.1\t10.0.0.2\t1\t1\t1\t1\t1\t1\t1\n", "expected Unix seconds"},
        {HEADER "0\t9\t10.7.0.1\t10.7.0.2\t1\t1\t1\t1\t1\t1\t1\n", "names no device"},
    };
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        assert_int_equal(replay_samples(cases[i][0]), MON_EXIT_MISUSE);
        assert_holds(logged(), cases[i][1]);
    }
}

static void run_json_is_read_as_other_tools_save_it(void **state)
{
    (void)state;
    const char *samples = HEADER ROW("0", "50\t50\t1\t2\t3\t4");
    mkdir("run", 0755);
    scratch_write("run/run.json", "{\"format_version\":\"1\",\"thresholds\":{\"clear_turns\":7.0}}");
    assert_int_equal(replay_samples(samples), 0);
    assert_holds(slurp("out/run.json"), "\"clear_turns\": 7\n");
    const char *const cases[][2] = {
        {"{\"thresholds\":{\"loss\":null}}", "thresholds.loss: expected a number"},
        {"{\"thresholds\":{\"clear_turns\":0.5}}", "thresholds.clear_turns: expected"},
        {"{\"maintenance\":{}}", "maintenance: expected a list"},
        {"{\"l1_only\":1}", "l1_only: expected true or false"},
        {"\xff\xfe{", "run.json: the file is UTF-16"},
    };
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        scratch_write("run/run.json", cases[i][0]);
        assert_int_equal(replay_samples(samples), MON_EXIT_MISUSE);
        assert_holds(logged(), cases[i][1]);
    }
}

/* As upstream's run, one that retention has emptied, and the folder of the topology files. */
static void folders_without_samples_are_not_overwritten_either(void **state)
{
    (void)state;
    const char *const files[] = {"other/link_lat.txt", "other/alerts.jsonl", "other/probe_topo_lldp.json"};
    assert_int_equal(replay_samples(HEADER ROW("0", "50\t50\t1\t2\t3\t4")), 0);
    mkdir("other", 0755);
    for (size_t i = 0; i < MON_COUNT(files); i++) {
        scratch_write(files[i], "kept");
        assert_int_equal(replay("run", "other", NULL), MON_EXIT_MISUSE);
        assert_string_equal(slurp(files[i]), "kept");
        assert_int_equal(remove(files[i]), 0);
    }
    assert_int_equal(remove("run/" TOPO_LLDP_FILE) + rename("run", "out/below"), 0);
    assert_int_equal(replay("out/below", "out", NULL), MON_EXIT_MISUSE);
    assert_int_equal(count_matches(logged(), "would be lost"), 4);
}

static void nothing_of_an_earlier_replay_is_left_to_mislead(void **state)
{
    (void)state;
    assert_int_equal(replay(HCOMM_SOURCE_DIR "/tests/formats/run-v1", "out", NULL), 0);
    scratch_write("out/notes.txt", "kept");
    assert_int_equal(replay(HCOMM_SOURCE_DIR "/tests/formats/run-v1", "out", "--l1-only"), 0);
    assert_int_not_equal(access("out/l2_status", F_OK), 0);
    assert_int_equal(replay_samples(HEADER ROW("0", "50\t50\t1\t2\t3\t4")), 0);
    assert_int_not_equal(access("out/" TOPO_L2_FILE, F_OK), 0);
    assert_string_equal(slurp("out/notes.txt"), "kept");
}

static void rotated_turns_that_cannot_be_read_are_not_passed_over(void **state)
{
    (void)state;
    mkdir("run", 0755);
    assert_int_equal(symlink("rotated", "run/rotated"), 0);
    assert_int_equal(replay_samples(HEADER ROW("0", "50\t50\t1\t2\t3\t4")), MON_EXIT_MISUSE);
    assert_holds(logged(), "cannot list run/rotated");

    cluster_destroy(record("cut", PLAN_SPARSE, 100000));
    glob_t parts;
    assert_int_equal(glob("cut/rotated/*/samples.tsv.gz", 0, NULL, &parts), 0);
    assert_int_equal(truncate(parts.gl_pathv[0], 100), 0);
    globfree(&parts);
    assert_int_equal(replay("cut", "out", NULL), MON_EXIT_MISUSE);
    assert_holds(logged(), "a compressed part is damaged");
}

static void a_recording_is_never_overwritten(void **state)
{
    (void)state;
    assert_int_equal(replay_samples(HEADER ROW("0", "50\t50\t1\t2\t3\t4")), 0);
    assert_int_equal(replay("out", "out/.", NULL), MON_EXIT_MISUSE);
    assert_int_equal(replay("out", "run", NULL), MON_EXIT_MISUSE);
    assert_int_equal(count_matches(logged(), "would be lost"), 2);
    assert_int_equal(replay("absent", "other", NULL), MON_EXIT_MISUSE);
    assert_int_not_equal(access("other", F_OK), 0);
    scratch_write("run/run.json", "{\"format_version\":2}");
    assert_int_equal(replay("run", "out", NULL), MON_EXIT_MISUSE);
    assert_holds(logged(), "format_version is 2");
}

static void the_stored_run_of_format_1_opens(void **state)
{
    (void)state;
    assert_int_equal(replay(HCOMM_SOURCE_DIR "/tests/formats/run-v1", "out", NULL), 0);
    assert_same_results(HCOMM_SOURCE_DIR "/tests/formats/run-v1", "out", SIZE_MAX);
    assert_holds(slurp("out/alerts.jsonl"), "raised");
}

int run_replay(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_run_replays_exactly_with_its_own_settings_rotated_or_not),
        FIXTURE_TEST(upstreams_path_files_place_a_fabric_fault),
        FIXTURE_TEST(an_adopted_device_is_unmeasured_in_the_replay_too),
        FIXTURE_TEST(samples_are_read_as_people_save_them),
        FIXTURE_TEST(bad_samples_are_refused_with_the_line_and_the_cause),
        FIXTURE_TEST(run_json_is_read_as_other_tools_save_it),
        FIXTURE_TEST(folders_without_samples_are_not_overwritten_either),
        FIXTURE_TEST(nothing_of_an_earlier_replay_is_left_to_mislead),
        FIXTURE_TEST(rotated_turns_that_cannot_be_read_are_not_passed_over),
        FIXTURE_TEST(a_recording_is_never_overwritten),
        FIXTURE_TEST(the_stored_run_of_format_1_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
