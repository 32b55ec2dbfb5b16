#include "fixtures.h"

#include <time.h>

static void a_fall_is_a_wrap_only_from_near_the_top(void **state)
{
    (void)state;
    assert_int_equal(counter_increase(5, 12), 7);
    assert_int_equal(counter_increase(5, 5), 0);
    assert_int_equal(counter_increase(1000000, 3), 3);
    assert_int_equal(counter_increase(UINT32_MAX - 1, 3), 5);
    assert_int_equal(counter_increase(UINT64_MAX - 1, 3), 5);
    assert_int_equal(counter_increase(UINT64_C(1) << 40, 3), 3);
}

static void an_invalid_reading_is_written_as_such_and_counts_for_nothing(void **state)
{
    (void)state;
    struct mon_error err;
    setenv("TZ", "UTC", 1);
    tzset();
    struct exact_run *run = exact_create(DOMAINS(1, 3), PLAN_RFC);
    struct rundir_options options = {.analysis = analysis_default_settings(), .metrics = true};
    struct rundir *dir = start_run("run", run->topo, &options, &err);
    assert_non_null(dir);
    const struct counter_reading readings[] = {{1, true, 1767323045.678, {100, 0, 0, 7}},
                                               {1, false, 1767323046, {9, 9, 9, 9}},
                                               {1, true, 1767323047, {130, 0, 0, 2}}};
    for (size_t i = 0; i < MON_COUNT(readings); i++)
        rundir_add_counters(dir, &readings[i]);
    for (int turn = 0; turn < 2; turn++) {
        struct turn input = exact_turn(run);
        assert_non_null(record_turn(dir, run_analysis, &input, &err));
    }
    assert_int_equal(rundir_counter_totals(dir, 1)[COUNTER_TX_PFC], 30);
    assert_true(rundir_close(dir, &err));
    /* The port has the plain id, though the device's label is dev0_2. */
    assert_string_equal(slurp("run/metrics/mac_tx_pfc_pkt_num.txt"),
                        "time,port,value,valid\n"
                        "2026-01-02 03:04:05.678,192.0.2.2_dev0,100,true\n"
                        "2026-01-02 03:04:06.000,192.0.2.2_dev0,0,false\n"
                        "2026-01-02 03:04:07.000,192.0.2.2_dev0,130,true\n");
    assert_string_equal(slurp("run/congestion.tsv"),
                        "turn\tip\ttx_pfc\trx_pfc\ttx_cnp\trx_cnp\n0\t10.0.1.1\t30\t0\t0\t2\n");
    assert_int_equal(count_matches(slurp("run/coverage.tsv"), "\t192.0.2.2_dev0\n"), 1);
    exact_destroy(run);
}

static void rising_counters_are_evidence_and_never_a_cause(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(8), PLAN_SPARSE);
    struct analysis_settings settings = analysis_default_settings();
    struct analysis *analysis = analysis_create(run->topo, &settings);
    for (int turn = 0; turn < 50; turn++) {
        run->latency_us[2] = turn < 40 ? 10 : 30;
        struct turn input = exact_turn(run);
        input.congestion = &(struct congestion){2, {0, 100000, 0, 0}};
        input.congestion_count = 1;
        const struct assessment *result = analysis_step(analysis, &input);
        assert_int_equal(result->open_count, turn >= 46);
        if (turn >= 46)
            assert_in_range(result->open[0]->evidence.congestion[COUNTER_RX_PFC], 700000, 800000);
    }
    analysis_destroy(analysis);
    exact_destroy(run);
}

int run_counters(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fall_is_a_wrap_only_from_near_the_top),
        FIXTURE_TEST(an_invalid_reading_is_written_as_such_and_counts_for_nothing),
        cmocka_unit_test(rising_counters_are_evidence_and_never_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
