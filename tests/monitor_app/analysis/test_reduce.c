#include "fixtures.h"

static void percentiles_take_upstreams_ranks(void **state)
{
    (void)state;
    uint64_t times_ns[50];
    for (uint64_t i = 0; i < 50; i++)
        times_ns[i] = (i * 7 % 50 + 1) * 1000;
    struct summary summary = reduce_round_trips(times_ns, 50, 100, 50);
    assert_near(summary.p50_us, 25);
    assert_near(summary.p90_us, 45);
    assert_near(summary.p99_us, 49);
    assert_near(summary.mean_us, 25.5);
    assert_near(reduce_log_pass_rate(&summary), -1);
    assert_near(reduce_round_trips(times_ns, 1, 1, 1).p99_us, 1);
}

static void all_lost_has_a_flag_a_sentinel_and_no_latency(void **state)
{
    (void)state;
    struct summary summary = reduce_round_trips(NULL, 0, 50, 0);
    assert_true(reduce_is_valid(&summary) && reduce_all_lost(&summary));
    assert_true(isnan(summary.p99_us));
    assert_near(reduce_log_pass_rate(&summary), REDUCE_LOG_ALL_LOST);
}

static void no_probes_or_too_many_replies_are_invalid_and_never_loss(void **state)
{
    (void)state;
    uint64_t time_ns = 1000;
    const struct summary cases[] = {reduce_unmeasured(), reduce_round_trips(&time_ns, 1, 0, 1),
                                    reduce_round_trips(&time_ns, 1, 50, 51)};
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        assert_false(reduce_is_valid(&cases[i]) || reduce_all_lost(&cases[i]));
        assert_true(isnan(reduce_log_pass_rate(&cases[i])) && isnan(cases[i].p99_us));
    }
}

static void replies_without_times_still_count(void **state)
{
    (void)state;
    struct summary summary = reduce_round_trips(NULL, 0, 50, 50);
    assert_true(isnan(summary.mean_us));
    assert_near(reduce_log_pass_rate(&summary), 0);
}

int run_reduce(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_take_upstreams_ranks),
        cmocka_unit_test(all_lost_has_a_flag_a_sentinel_and_no_latency),
        cmocka_unit_test(no_probes_or_too_many_replies_are_invalid_and_never_loss),
        cmocka_unit_test(replies_without_times_still_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
