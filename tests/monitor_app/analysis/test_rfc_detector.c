#include "fixtures.h"

struct bench {
    struct exact_run *run;
    struct analysis *analysis;
    struct turn input;
    const struct assessment *result;
};

static struct bench start(struct topology *topo, const struct maintenance_window *window)
{
    struct analysis_settings settings = analysis_default_settings();
    settings.detector = DETECTOR_RFC;
    settings.windows = window;
    settings.window_count = window != NULL;
    return (struct bench){.run = exact_create(topo, PLAN_RFC), .analysis = analysis_create(topo, &settings)};
}

static void stop(struct bench *bench)
{
    analysis_destroy(bench->analysis);
    exact_destroy(bench->run);
}

/* Every link alternates between 9.9 and 10.1 us, except that the first takes @first_us if that is given. */
static void prepare(struct bench *bench, double first_us)
{
    for (uint32_t d = 0; d < bench->run->topo->device_count; d++)
        bench->run->latency_us[d] = d == 0 && first_us > 0       ? first_us
                                    : (d + bench->run->turn) % 2 ? 10.1
                                                                 : 9.9;
    bench->input = exact_turn(bench->run);
}

static uint32_t alarms(const struct bench *bench, enum link_alarm_kind kind)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < bench->result->alarm_count; i++)
        count += bench->result->alarms[i].kind == kind;
    return count;
}

static void analyse(struct bench *bench)
{
    bench->result = analysis_step(bench->analysis, &bench->input);
}

static void play(struct bench *bench, uint32_t turns, double first_us)
{
    for (uint32_t i = 0; i < turns; i++) {
        prepare(bench, first_us);
        analyse(bench);
    }
}

static void an_alarm_needs_both_tests_for_three_valid_turns_and_fades(void **state)
{
    (void)state;
    struct bench bench = start(DOMAINS(5, 7), NULL);
    play(&bench, 60, 0);
    play(&bench, 2, 50);
    assert_int_equal(bench.result->alarm_count, 0);
    prepare(&bench, 50);
    bench.run->samples[2].summary = reduce_unmeasured();
    analyse(&bench);
    assert_int_equal(bench.result->alarm_count, 0);
    play(&bench, 1, 50);
    assert_int_equal(alarms(&bench, ALARM_LATENCY), 1);
    assert_int_equal(alarms(&bench, ALARM_CANDIDATE), 1);
    const struct link_alarm *alarm = &bench.result->alarms[0];
    assert_int_equal(alarm->streak, 3);
    double mean = (60 * 10.0 + 2 * 50) / 62;
    assert_near(alarm->temporal_threshold_us,
                mean + 3 * sqrt((60 * 100.01 + 2 * 2500 - 62 * mean * mean) / 61));
    assert_int_equal(bench.result->open[0]->kind, INCIDENT_LATENCY);
    /* The fault joins the baseline, as the RFC has it. */
    play(&bench, 10, 50);
    assert_int_equal(alarms(&bench, ALARM_LATENCY), 0);
    assert_int_equal(alarms(&bench, ALARM_CANDIDATE), 1);
    assert_int_equal(bench.result->open_count, 0);
    stop(&bench);
}

static void ten_links_give_a_candidate_and_eleven_an_alarm(void **state)
{
    (void)state;
    for (uint32_t links = 10; links <= 11; links++) {
        struct bench bench = start(DOMAINS(links), NULL);
        play(&bench, 60, 0);
        play(&bench, 3, 500);
        assert_int_equal(alarms(&bench, ALARM_LATENCY), links == 11);
        assert_int_equal(alarms(&bench, ALARM_CANDIDATE), 1);
        stop(&bench);
    }
}

static void a_pass_rate_under_the_threshold_alarms_at_once(void **state)
{
    (void)state;
    struct bench bench = start(DOMAINS(5), NULL);
    for (uint32_t received = 99; received >= 98; received--) {
        prepare(&bench, 0);
        exact_set(bench.run, 3, 100, received);
        analyse(&bench);
        assert_int_equal(alarms(&bench, ALARM_LOSS), received == 98);
    }
    assert_int_equal(bench.result->alarms[0].device, 3);
    stop(&bench);
}

static void total_loss_blames_only_the_dead_link(void **state)
{
    (void)state;
    for (uint32_t dead = 0; dead < 8; dead++) {
        struct bench bench = start(DOMAINS(8), NULL);
        prepare(&bench, 0);
        exact_set(bench.run, dead, 100, 0);
        analyse(&bench);
        assert_int_equal(bench.result->alarm_count, 1);
        assert_int_equal(bench.result->alarms[0].device, dead);
        assert_near(bench.result->links[dead].pass_rate, 0);
        assert_true(isnan(bench.result->links[dead].latency_us));
        stop(&bench);
    }
}

#define FIRST_TURN_S 1767322800 /* on the fixture's clock */

static void a_maintenance_window_silences_its_target(void **state)
{
    (void)state;
    struct bench bench = start(DOMAINS(5), &(struct maintenance_window){0, FIRST_TURN_S + 2, "10.0.0.4"});
    for (int turn = 0; turn < 4; turn++) {
        prepare(&bench, 0);
        exact_set(bench.run, 3, 100, 50);
        analyse(&bench);
        assert_int_equal(bench.result->alarm_count, turn >= 2);
    }
    stop(&bench);
}

static void a_target_that_matches_nothing_is_named_once(void **state)
{
    static const struct maintenance_window quiet[] = {
        {0, 4e9, ""},          {0, 4e9, "10.0.0.4"},   {0, 4e9, "10.9.0.1"},
        {0, 4e9, "192.0.2.1"}, {0, 4e9, "10.200.0.1"}, {0, FIRST_TURN_S - 3600, "long gone"},
    };
    (void)state;
    for (size_t i = 0; i <= MON_COUNT(quiet); i++) {
        assert_string_equal(logged(), "");
        struct bench bench =
            start(DOMAINS(5), i < MON_COUNT(quiet)
                                  ? &quiet[i]
                                  : &(struct maintenance_window){FIRST_TURN_S + 3600, 4e9, "leaf 7"});
        analysis_set_path(bench.analysis, bench.run->plan->tasks.items[0], PATH_REQUEST,
                          (const char *[]){"10.200.0.1"}, 1);
        for (int turn = 0; turn < 2; turn++) {
            prepare(&bench, 0);
            analyse(&bench);
        }
        stop(&bench);
    }
    assert_int_equal(count_matches(logged(), "maintenance[0].target: \"leaf 7\" matches no"), 1);
}

int run_rfc_detector(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_alarm_needs_both_tests_for_three_valid_turns_and_fades),
        cmocka_unit_test(ten_links_give_a_candidate_and_eleven_an_alarm),
        cmocka_unit_test(a_pass_rate_under_the_threshold_alarms_at_once),
        cmocka_unit_test(total_loss_blames_only_the_dead_link),
        cmocka_unit_test(a_maintenance_window_silences_its_target),
        FIXTURE_TEST(a_target_that_matches_nothing_is_named_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
