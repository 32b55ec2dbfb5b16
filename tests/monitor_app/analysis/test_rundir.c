#include "fixtures.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run_reader.h"
#include "text_buffer.h"

static struct rundir *create(const struct exact_run *run, enum detector_kind detector, bool l1_only)
{
    struct mon_error err;
    struct rundir_options options = {.analysis = analysis_default_settings(), .l1_only = l1_only};
    options.analysis.detector = detector;
    struct rundir *dir = start_run("run", run->topo, &options, &err);
    assert_non_null(dir);
    return dir;
}

static void add(struct rundir *dir, struct turn input)
{
    struct mon_error err;
    assert_non_null(record_turn(dir, run_analysis, &input, &err));
}

static void finish(struct rundir *dir, struct exact_run *run)
{
    struct mon_error err;
    assert_true(rundir_close(dir, &err));
    exact_destroy(run);
}

static void every_file_has_its_layout(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(3, 1), PLAN_RFC);
    struct rundir *dir = create(run, DETECTOR_RFC, false);
    const char *const hops[] = {"10.0.0.254", "", "10.8.0.3", "10.0.1.1"};
    assert_true(analysis_set_path(run_analysis, (struct flow){0, 3, 49152}, PATH_REQUEST, hops, 4));
    assert_false(analysis_set_path(run_analysis, (struct flow){0, 3, 49152}, PATH_REQUEST, hops, 4));
    run->latency_us[0] = 12.5;
    struct turn input = exact_turn(run);
    exact_set(run, 0, 100, 90);
    add(dir, input);
    input = exact_turn(run);
    run->samples[0] = (struct sample){run->samples[0].flow, reduce_unmeasured(), "=agent\tgone"};
    add(dir, input);
    finish(dir, run);

    assert_string_equal(slurp("run/link_lat.txt"),
                        "     [10.0.0.1-10.9.0.1],     [10.0.0.2-10.9.0.1],     [10.0.0.3-10.9.0.1],\n"
                        "         12.500         ,         10.000         ,         10.000         ,\n"
                        "            nan         ,            nan         ,            nan         ,\n");
    assert_holds(slurp("run/link_pass_rate.txt"), ",\n          0.900         ,          1.000         ,");
    assert_string_equal(
        slurp("run/bad_link.txt"),
        "[Warning] bad link: [10.0.0.1-10.9.0.1] latency: 12.500000; pass rate: 0.900000; \n");
    assert_string_equal(slurp("run/bad_link_candidate.txt"), "");
    assert_holds(slurp("run/l2_status/l2_path_passrate.txt"),
                 "turn\ttask_index\ttag\tfrom_label\tfrom_ip\tto_label\tto_ip\tsrc_sport\tpass_rate\n"
                 "0\t0\tl2-fullmesh:TOPO[0,0]->TOPO[0,1]:dev0->dev0_2\tdev0\t10.0.0.1\tdev0_2\t10.0.1."
                 "1\t49152\t0.900000\n");
    assert_holds(slurp("run/l2_status/l2_path_lat.txt"), "\t49152\tnan\n");
    assert_holds(
        slurp("run/samples.tsv"),
        "\n0\t1767322800.500\t10.0.0.1\t10.0.0.2\t49152\t100\t90\t22.500\t22.500\t22.500\t22.500\tfalse\t\n");
    assert_holds(slurp("run/samples.tsv"), "\t0\t0\tnan\tnan\tnan\tnan\tfalse\t_agent?gone\n");
    assert_string_equal(slurp("run/paths.tsv"),
                        "turn\tfrom_ip\tto_ip\tsrc_sport\tdirection\thops\n"
                        "0\t10.0.0.1\t10.0.1.1\t49152\trequest\t10.0.0.254,,10.8.0.3,10.0.1.1\n");
    assert_string_equal(
        slurp("run/alerts.jsonl"),
        "{\"id\":1,\"event\":\"raised\",\"turn\":0,\"time\":1767322800.5,\"kind\":\"loss\",\"layer\":\"l1\","
        "\"confidence\":\"identified\",\"suspects\":[{\"from\":\"10.0.0.1\",\"to\":\"10.9.0.1\"}],"
        "\"evidence\":{\"loss_rate\":0.1}}\n");
    assert_holds(slurp("run/run.json"), "\"format_version\": 1");
    assert_int_not_equal(access("run/metrics", F_OK), 0);
}

static void open_access_incidents_repeat_in_upstreams_forms(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(8, 3), PLAN_SPARSE);
    struct rundir *dir = create(run, DETECTOR_ROBUST, true);
    run->latency_us[1] = 30;
    for (int turn = 0; turn < 12; turn++) {
        struct turn input = exact_turn(run);
        exact_set(run, 5, 100, 80);
        for (uint32_t d = 8; d < 11; d++)
            exact_set(run, d, 0, 0);
        add(dir, input);
    }
    struct incident_list list;
    struct mon_error err;
    assert_true(run_read_incidents("run", run->topo, &list, &err));
    assert_int_equal(list.count, 3);
    assert_string_equal(list.items[0].place, "192.0.2.2");
    assert_int_equal(list.items[2].suspects[0].device, 1);
    assert_near(list.items[2].evidence.delay_us, 20);
    incident_list_free(&list);
    finish(dir, run);
    const char *lines = slurp("run/bad_link.txt");
    assert_int_equal(
        count_matches(lines,
                      "[Warning] bad link: [10.0.0.6-10.9.0.1] latency: 10.000000; pass rate: 0.800000; \n"),
        10);
    assert_int_equal(count_matches(lines,
                                   "[Warning] abnormal link: [10.0.0.2-10.9.0.1] latency: 30.000000; pass "
                                   "rate: 1.000000; temporal_threshold: "),
                     6);
    assert_holds(lines, "; latency_abnormal_streak: 6; \n[Warning] bad link");
    assert_holds(slurp("run/bad_link_candidate.txt"),
                 "; temporal_candidate_streak: 6; spatial_candidate_streak: 6; \n");
    assert_holds(slurp("run/coverage.tsv"),
                 "\t11\t8\t192.0.2.2\t192.0.2.2_dev0,192.0.2.2_dev1,192.0.2.2_dev2\t\n");
    assert_int_not_equal(access("run/l2_status", F_OK), 0);
}

static void task_indices_outlast_a_change_of_plan(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(1, 1), PLAN_RFC);
    struct rundir *dir = create(run, DETECTOR_ROBUST, false);
    add(dir, exact_turn(run));
    run->plan->tasks.items[0].sport = 50000;
    add(dir, exact_turn(run));
    finish(dir, run);
    const char *rows = slurp("run/l2_status/l2_path_lat.txt");
    assert_holds(rows, "\n1\t1\tl2-fullmesh:TOPO[0,1]->TOPO[0,0]");
    assert_holds(rows, "\n1\t2\tl2-fullmesh:TOPO[0,0]->TOPO[0,1]");
    assert_int_equal(count_matches(rows, "\n"), 5);
}

static const struct assessment *add_under_a_cap(struct rundir *dir, const struct turn *input,
                                                size_t file_bytes, struct mon_error *err)
{
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_bytes, old.rlim_max});
    const struct assessment *result = record_turn(dir, run_analysis, input, err);
    setrlimit(RLIMIT_FSIZE, &old);
    return result;
}

static void a_turn_that_cannot_be_written_is_taken_back(void **state)
{
    (void)state;
    struct mon_error err;
    struct exact_run *run = exact_create(DOMAINS(4, 4), PLAN_RFC);
    struct rundir *dir = create(run, DETECTOR_ROBUST, false);
    add(dir, exact_turn(run));
    const char *samples = slurp("run/samples.tsv");
    const char *l2 = slurp("run/l2_status/l2_path_lat.txt");
    struct turn input = exact_turn(run);
    assert_null(add_under_a_cap(dir, &input, strlen(samples) + 100, &err));
    assert_holds(err.text, "cannot write run/samples.tsv");
    finish(dir, run);
    assert_string_equal(slurp("run/samples.tsv"), samples);
    assert_string_equal(slurp("run/l2_status/l2_path_lat.txt"), l2);
}

static void a_file_that_logrotate_emptied_is_taken_back_to_empty(void **state)
{
    (void)state;
    struct mon_error err;
    struct exact_run *run = exact_create(DOMAINS(4), PLAN_RFC);
    struct rundir *dir = create(run, DETECTOR_RFC, false);
    struct turn input = exact_turn(run);
    exact_set(run, 0, 100, 50);
    add(dir, input);
    assert_holds(slurp("run/alerts.jsonl"), "raised");
    assert_int_equal(truncate("run/alerts.jsonl", 0) + truncate("run/coverage.tsv", 1 << 20), 0);
    input = exact_turn(run);
    assert_null(add_under_a_cap(dir, &input, 1 << 20, &err));
    assert_holds(err.text, "coverage.tsv");
    finish(dir, run);
    struct stat status;
    assert_true(stat("run/alerts.jsonl", &status) == 0 && status.st_size == 0);
}

static void emptied_alerts_start_with_the_open_incidents(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(4), PLAN_RFC);
    struct rundir *dir = create(run, DETECTOR_RFC, false);
    const char *first = NULL;
    for (int turn = 0; turn < 3; turn++) {
        struct turn input = exact_turn(run);
        exact_set(run, 0, 100, 50);
        add(dir, input);
        if (turn == 0) {
            first = slurp("run/alerts.jsonl");
            assert_int_equal(truncate("run/alerts.jsonl", 0), 0);
        }
    }
    finish(dir, run);
    assert_holds(first, "raised");
    assert_string_equal(slurp("run/alerts.jsonl"), first);
}

static void reopened_files_get_their_headers(void **state)
{
    (void)state;
    struct mon_error err;
    struct exact_run *run = exact_create(DOMAINS(3), PLAN_RFC);
    struct rundir *dir = create(run, DETECTOR_ROBUST, false);
    add(dir, exact_turn(run));
    assert_int_equal(rename("run/link_lat.txt", "moved.txt"), 0);
    assert_true(rundir_reopen(dir, &err));
    add(dir, exact_turn(run));
    finish(dir, run);
    assert_string_equal(slurp("run/link_lat.txt"), slurp("moved.txt"));
    assert_int_equal(count_matches(slurp("run/samples.tsv"), "from_ip"), 1);
}

static void runs_that_start_together_get_their_own_folders(void **state)
{
    (void)state;
    char paths[2][64];
    struct mon_error err;
    for (size_t i = 0; i < 2; i++)
        assert_true(rundir_make_dated("a/output", paths[i], sizeof(paths[i]), &err));
    assert_string_not_equal(paths[0], paths[1]);
    assert_int_equal(strlen(paths[1]), strlen("a/output/2026-01-02 03:04:05"));
    scratch_write("file", "");
    assert_false(rundir_make_dated("file/output", paths[0], sizeof(paths[0]), &err));
}

static void numbers_are_written_as_printf_would(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++) {
        char expected[64];
        struct text_buffer text = {0};
        double value = (double)((int64_t)test_random(&seed) >> (20 + i % 44)) / (i % 2 ? 1e3 : 1e6);
        snprintf(expected, sizeof(expected), "%.*f,", i % 2 ? 3 : 6, value);
        text_add_fixed(&text, value, i % 2 ? 3 : 6, ',');
        assert_int_equal(text.size, strlen(expected));
        assert_memory_equal(text.bytes, expected, text.size);
        text_free(&text);
    }
}

int run_rundir(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_file_has_its_layout),
        FIXTURE_TEST(open_access_incidents_repeat_in_upstreams_forms),
        FIXTURE_TEST(task_indices_outlast_a_change_of_plan),
        FIXTURE_TEST(a_turn_that_cannot_be_written_is_taken_back),
        FIXTURE_TEST(a_file_that_logrotate_emptied_is_taken_back_to_empty),
        FIXTURE_TEST(emptied_alerts_start_with_the_open_incidents),
        FIXTURE_TEST(reopened_files_get_their_headers),
        FIXTURE_TEST(runs_that_start_together_get_their_own_folders),
        cmocka_unit_test(numbers_are_written_as_printf_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
