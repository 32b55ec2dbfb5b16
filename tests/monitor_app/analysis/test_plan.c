#include "fixtures.h"

#include "lookup.h"
#include "planners.h"

static void assert_one_task_for_each_pair(const struct plan *plan)
{
    struct index_map seen = {0};
    for (uint32_t t = 0; t < plan->tasks.count; t++) {
        struct flow flow = plan->tasks.items[t];
        flow.sport = 0;
        assert_int_not_equal(flow.from, flow.to);
        assert_int_equal(index_map_get(&seen, flow_key(flow)), LOOKUP_NONE);
        index_map_put(&seen, flow_key(flow), t);
    }
    index_map_free(&seen);
}

static void the_rfc_plan_follows_its_formulas(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (int round = 0; round < 100; round++) {
        uint32_t sizes[5];
        uint32_t count = 1 + test_random(&seed) % MON_COUNT(sizes);
        uint32_t rings = 0;
        uint32_t meshes = 0;
        for (uint32_t d = 0; d < count; d++)
            sizes[d] = 1 + test_random(&seed) % 12;
        for (uint32_t d = 0; d < count; d++) {
            rings += sizes[d] < 3 ? sizes[d] - 1 : sizes[d];
            meshes += count > 1 ? sizes[d] * sizes[(d + 1) % count] : 0;
        }
        struct topology *topo = domains_of(sizes, count);
        struct plan *plan =
            plan_build(topo, &(struct plan_options){PLAN_RFC, round % 4 == 0, 0, 0}, NULL, NULL);
        assert_int_equal(plan->l1_count, rings);
        assert_int_equal(plan->tasks.count, rings + (round % 4 == 0 ? 0 : meshes));
        assert_one_task_for_each_pair(plan);
        plan_destroy(plan);
        topo_destroy(topo);
    }
}

static void an_even_domains_last_device_gets_upstreams_partner(void **state)
{
    (void)state;
    assert_int_equal(plan_rfc_hash("TOPO[0,0]"), 0x1e54822c5f6f89e1U);
    assert_int_equal(plan_rfc_hash("TOPO[0,1]"), 0x560612600340e365U);
    struct exact_run *run = exact_create(DOMAINS(8), PLAN_RFC);
    assert_int_equal(run->plan->tasks.items[6].to, 0);
    assert_int_equal(run->plan->tasks.items[7].from, 7);
    assert_int_equal(run->plan->tasks.items[7].to, 0x1e54822c5f6f89e1U % 7);
    exact_destroy(run);
}

static void the_printed_plan_has_upstreams_lines(void **state)
{
    (void)state;
    struct exact_run *run = exact_create(DOMAINS(2, 1), PLAN_RFC);
    FILE *out = fopen("plan.txt", "w");
    assert_non_null(out);
    plan_print(out, run->topo, run->plan, true);
    fclose(out);
    assert_holds(slurp("plan.txt"),
                 "[pingpong-plan] begin\n"
                 "[pingpong-plan] mesh=TOPO[0,0], task_count=1, port_count=1\n"
                 "  [0] dev0(10.0.0.1) -> dev1(10.0.0.2), port_num=1\n"
                 "[pingpong-plan] mesh=TOPO[0,1], task_count=0, port_count=0\n"
                 "[pingpong-plan] total_mesh_count=2, total_task_count=1, total_port_count=1\n"
                 "[pingpong-plan] end\n"
                 "[pingpong-plan][L2] task_count=4\n"
                 "  [0] l2-fullmesh:TOPO[0,0]->TOPO[0,1]:dev0->dev0_2 dev0(10.0.0.1) -> dev0_2(10.0.1.1), "
                 "src_sport=49152\n");
    exact_destroy(run);
}

static void the_budget_is_enforced_and_names_an_interval_that_fits(void **state)
{
    (void)state;
    struct mon_error err;
    struct exact_run *run = exact_create(DOMAINS(3), PLAN_RFC);
    struct plan_traffic traffic = {
        .times = 50, .payload_len = 190, .interval_ms = 1, .turn_interval_ms = 1000};
    struct plan_bandwidth cost = plan_estimate(run->topo, run->plan, &traffic);
    assert_near(cost.cluster_mbps, 3 * 50 * 2 * 500 * 8 / 1e6);
    assert_near(cost.device_utilisation * 1e6, 4);
    assert_true(plan_check_budget(&cost, &traffic, &err));
    traffic.budget_device_mbps = 0.1;
    assert_false(plan_check_budget(&cost, &traffic, &err));
    assert_holds(err.text, "turn_interval_ms to 4000");
    traffic.turn_interval_ms = 4000;
    cost = plan_estimate(run->topo, run->plan, &traffic);
    assert_true(plan_check_budget(&cost, &traffic, &err));
    exact_destroy(run);
}

static void the_sparse_plan_keeps_its_limits_on_any_domains(void **state)
{
    (void)state;
    uint64_t seed = 5;
    for (int round = 0; round < 200; round++) {
        uint32_t sizes[6];
        uint32_t count = 2 + test_random(&seed) % 5;
        for (uint32_t d = 0; d < count; d++)
            sizes[d] = 1 + test_random(&seed) % (round % 2 ? 3 : 16);
        struct topology *topo = domains_of(sizes, count);
        struct plan_options options = {PLAN_SPARSE, round % 7 == 0, 65530, round % 5 == 0 ? 3 : 0};
        struct plan *plan = plan_build(topo, &options, NULL, NULL);
        uint32_t started[96] = {0};
        uint32_t answered[96] = {0};
        for (uint32_t t = 0; t < plan->tasks.count; t++) {
            started[plan->tasks.items[t].from]++;
            answered[plan->tasks.items[t].to]++;
            assert_true(plan->tasks.items[t].sport > 65000);
        }
        for (uint32_t d = 0; d < topo->device_count; d++) {
            assert_in_range(started[d] + 1, options.l1_only ? 1 : 2, round % 5 == 0 ? 4 : 7);
            assert_in_range(answered[d], 0, 16);
        }
        assert_one_task_for_each_pair(plan);
        plan_destroy(plan);
        topo_destroy(topo);
    }
}

static void the_sparse_plan_crosses_every_fabric_link_several_times(void **state)
{
    (void)state;
    const struct cluster_spec specs[] = {{1, 4, 1, 8, 4, .leaves_per_pod = 0},
                                         {2, 16, 2, 8, 16, .leaves_per_pod = 0},
                                         {3, 16, 2, 4, 4, .leaves_per_pod = 4},
                                         {4, 12, 1, 2, 2, .leaves_per_pod = 0}};
    for (size_t i = 0; i < MON_COUNT(specs); i++) {
        struct cluster *cluster = cluster_create(&specs[i]);
        struct plan_coverage coverage =
            plan_report_coverage(NULL, cluster->topo, cluster->plan, cluster->paths);
        assert_int_equal(coverage.fabric_links, cluster->fabric_links);
        assert_int_equal(coverage.unobserved_links + coverage.ambiguous_links, 0);
        for (uint32_t link = 0; link < cluster->fabric_links; link++)
            assert_in_range(cluster_crossings(cluster, link), 3, 1000);

        struct plan *again =
            plan_build(cluster->topo, &cluster->plan->options, cluster->paths, cluster->plan);
        assert_int_equal(again->tasks.count, cluster->plan->tasks.count);
        uint32_t changed = 0;
        for (uint32_t t = 0; t < again->tasks.count; t++)
            changed += flow_key(again->tasks.items[t]) != flow_key(cluster->plan->tasks.items[t]);
        assert_in_range(changed, 0, again->tasks.count / 50);
        plan_destroy(again);
        cluster_destroy(cluster);
    }
}

static void links_that_cannot_be_seen_or_told_apart_are_reported(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create(&(struct cluster_spec){1, 2, 1, 4, 2, .leaves_per_pod = 0});
    struct topology *lone = DOMAINS(1);
    struct plan *none = plan_build(lone, &cluster->plan->options, NULL, NULL);
    FILE *out = fopen("plan.txt", "w");
    assert_non_null(out);
    assert_int_equal(plan_report_coverage(out, cluster->topo, cluster->plan, cluster->paths).ambiguous_links,
                     8);
    assert_int_equal(plan_report_coverage(out, lone, none, NULL).unobserved_links, 1);
    fclose(out);
    assert_int_equal(count_matches(slurp("plan.txt"), "cannot be told apart"), 4);
    assert_holds(slurp("plan.txt"), "unobserved: [10.0.0.1-10.9.0.1]");
    plan_destroy(none);
    topo_destroy(lone);
    cluster_destroy(cluster);
}

int run_plan(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rfc_plan_follows_its_formulas),
        cmocka_unit_test(an_even_domains_last_device_gets_upstreams_partner),
        FIXTURE_TEST(the_printed_plan_has_upstreams_lines),
        cmocka_unit_test(the_budget_is_enforced_and_names_an_interval_that_fits),
        cmocka_unit_test(the_sparse_plan_keeps_its_limits_on_any_domains),
        cmocka_unit_test(the_sparse_plan_crosses_every_fabric_link_several_times),
        FIXTURE_TEST(links_that_cannot_be_seen_or_told_apart_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
