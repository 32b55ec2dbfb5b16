#include "fixtures.h"

#include "solver.h"

static const struct equation square_and_diagonal[] = {{0, 1}, {1, 2}, {2, 3}, {3, 0}, {0, 2}};

static void an_odd_ring_is_solved_and_factored_once(void **state)
{
    (void)state;
    struct solver *solver = solver_create();
    const struct equation ring[] = {{0, 1}, {1, 2}, {2, 0}};
    for (int turn = 0; turn < 3; turn++) {
        double x[3];
        solver_solve(solver, ring, (double[]){3 + turn, 6, 5 + turn}, 3, x, 3);
        assert_near(x[0], 1 + turn);
        assert_near(x[1], 2);
        assert_near(x[2], 4);
    }
    assert_int_equal(solver_factorings(solver), 1);
    solver_destroy(solver);
}

static void more_equations_give_the_least_squares(void **state)
{
    (void)state;
    struct solver *solver = solver_create();
    double x[4];
    /* The errors are at right angles to every column. */
    solver_solve(solver, square_and_diagonal, (double[]){3.5, 4.5, 7.5, 4.5, 4}, 5, x, 4);
    for (int i = 0; i < 4; i++)
        assert_near(x[i], i + 1);
    solver_destroy(solver);
}

static void what_is_not_determined_is_nan(void **state)
{
    (void)state;
    struct solver *solver = solver_create();
    double x[SOLVER_MAX_UNKNOWNS + 1];
    solver_solve(solver, square_and_diagonal, (double[]){3, 5, 7, 5}, 4, x, 4);
    assert_true(isnan(x[0]) && isnan(x[1]) && isnan(x[2]) && isnan(x[3]));
    solver_solve(solver, square_and_diagonal, (double[]){3, 5, NAN, INFINITY, 4}, 5, x, 4);
    assert_near(x[2], 3);
    assert_true(isnan(x[3]));
    solver_solve(solver, square_and_diagonal, (double[]){3, 5, 7, 5, 4}, 5, x, SOLVER_MAX_UNKNOWNS + 1);
    assert_true(isnan(x[0]));
    solver_destroy(solver);
}

/* Repeating the equations makes the system tall, which is factored another way, and changes no answer. */
static void tall_systems_give_the_same_answers(void **state)
{
    (void)state;
    uint64_t seed = 4;
    struct solver *solver = solver_create();
    for (int round = 0; round < 200; round++) {
        static struct equation equations[20 * 40];
        static double values[20 * 40];
        double once[40];
        double repeated[40];
        uint32_t n = 2 + (uint32_t)(test_random(&seed) % 39);
        for (uint32_t i = 0; i < 20 * n; i++) {
            uint32_t a = (uint32_t)(test_random(&seed) % n);
            uint32_t b = (a + 1 + (uint32_t)(test_random(&seed) % (n - 1))) % n;
            equations[i] = i < n ? (struct equation){a, b} : equations[i - n];
            values[i] = i < n ? (double)(test_random(&seed) % 100) : values[i - n];
        }
        solver_solve(solver, equations, values, n, once, n);
        solver_solve(solver, equations, values, 20 * n, repeated, n);
        for (uint32_t i = 0; i < n; i++)
            assert_true(isnan(once[i]) ? isnan(repeated[i]) : fabs(once[i] - repeated[i]) < 1e-6);
    }
    solver_destroy(solver);
}

static void both_plans_recover_any_links_and_the_fabric_between(void **state)
{
    (void)state;
    uint64_t seed = 9;
    for (int round = 0; round < 40; round++) {
        struct exact_run *run =
            exact_create(DOMAINS(3 + round / 2, 4, 2), round % 2 ? PLAN_RFC : PLAN_SPARSE);
        struct analysis_settings settings = analysis_default_settings();
        struct analysis *analysis = analysis_create(run->topo, &settings);
        uint32_t solvable = run->topo->device_count - 2;
        for (uint32_t d = 0; d < run->topo->device_count; d++)
            run->latency_us[d] = 1 + (double)(test_random(&seed) % 1000) / 10;
        struct turn input = exact_turn(run);
        exact_set(run, 1, 100, 80);
        const struct assessment *result = analysis_step(analysis, &input);
        for (uint32_t d = 0; d < solvable; d++) {
            assert_near(result->links[d].latency_us, run->latency_us[d]);
            assert_near(result->links[d].pass_rate, d == 1 ? 0.8 : 1);
        }
        assert_false(result->links[solvable].solvable);
        assert_int_equal(result->l2_count, run->plan->tasks.count - run->plan->l1_count);
        for (const struct l2_result *l2 = result->l2; l2 < result->l2 + result->l2_count; l2++) {
            assert_true(l2->flow.from < solvable && l2->flow.to < solvable ? fabs(l2->latency_us - 7) < 1e-6
                                                                           : isnan(l2->latency_us));
            assert_near(l2->pass_rate, l2->flow.from == 1 || l2->flow.to == 1 ? 0.8 : 1);
        }
        analysis_destroy(analysis);
        exact_destroy(run);
    }
}

static void a_missing_host_does_not_void_a_sparse_domain(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(16, 3), PLAN_SPARSE);
    struct analysis_settings settings = analysis_default_settings();
    struct analysis *analysis = analysis_create(run->topo, &settings);
    struct turn input = exact_turn(run);
    for (uint32_t d = 4; d < 12; d++)
        exact_set(run, d, 0, 0);
    const struct assessment *result = analysis_step(analysis, &input);
    for (uint32_t d = 0; d < 16; d++)
        assert_int_equal(fabs(result->links[d].latency_us - 10) < 1e-6, d < 4 || d >= 12);
    assert_int_equal(result->missing_device_count, 8);
    analysis_destroy(analysis);
    exact_destroy(run);
}

static void values_stay_in_bounds(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(3), PLAN_RFC);
    struct analysis_settings settings = analysis_default_settings();
    struct analysis *analysis = analysis_create(run->topo, &settings);
    struct turn input = exact_turn(run);
    run->samples[0].summary = (struct summary){100, 64, 20, 20, 100, 20};
    const struct assessment *result = analysis_step(analysis, &input);
    assert_near(result->links[0].latency_us, 50);
    assert_near(result->links[0].pass_rate, 0.8);
    assert_true(isnan(result->links[2].latency_us));
    assert_near(result->links[2].pass_rate, 1);
    analysis_destroy(analysis);
    exact_destroy(run);
}

int run_solver(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_odd_ring_is_solved_and_factored_once),
        cmocka_unit_test(more_equations_give_the_least_squares),
        cmocka_unit_test(what_is_not_determined_is_nan),
        cmocka_unit_test(tall_systems_give_the_same_answers),
        cmocka_unit_test(both_plans_recover_any_links_and_the_fabric_between),
        cmocka_unit_test(a_missing_host_does_not_void_a_sparse_domain),
        cmocka_unit_test(values_stay_in_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
