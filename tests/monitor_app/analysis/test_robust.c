#include "fixtures.h"

struct story {
    struct cluster *cluster;
    struct analysis *analysis;
    uint32_t turn;
    struct incident incidents[32]; /* by id, from 1; without their suspects */
    uint32_t named[32];            /* a bit for each fault */
    struct suspect first_suspects[32];
    uint32_t count;
    uint32_t retraces;
    uint32_t notices;
    enum verdict verdict;
    void (*tamper)(struct story *story, struct sample *sample);
};

static struct cluster_spec usual(void)
{
    return (struct cluster_spec){.seed = 77,
                                 .leaves = 4,
                                 .hosts_per_leaf = 2,
                                 .devices_per_host = 4,
                                 .spines = 2,
                                 .noise = NOISE_LOGNORMAL,
                                 .noise_ratio = 0.08,
                                 .link_spread = 0.08,
                                 .link_wander = 0.02,
                                 .stray_loss = 1e-5};
}

static struct story *begin(struct cluster_spec spec, const struct maintenance_window *window)
{
    struct story *story = mon_calloc(1, sizeof(*story));
    struct analysis_settings settings = analysis_default_settings();
    settings.windows = window;
    settings.window_count = window != NULL;
    story->cluster = cluster_create(&spec);
    story->analysis = cluster_analysis(story->cluster, &settings);
    return story;
}

static void end(struct story *story)
{
    analysis_destroy(story->analysis);
    cluster_destroy(story->cluster);
    free(story);
}

static void note(struct story *story, const struct incident *incident)
{
    assert_true(incident->id <= MON_COUNT(story->incidents));
    story->incidents[incident->id - 1] = *incident;
    story->first_suspects[incident->id - 1] = incident->suspects[0];
    story->count += !incident->cleared;

    for (uint32_t i = 0; i < story->cluster->fault_count; i++)
        story->named[incident->id - 1] |=
            (uint32_t)cluster_names(story->cluster, incident, &story->cluster->faults[i]) << i;
}

static void play_until(struct story *story, uint32_t end_turn)
{
    for (; story->turn < end_turn; story->turn++) {
        struct turn input = cluster_turn(story->cluster, story->turn);
        for (uint32_t i = 0; story->tamper != NULL && i < input.sample_count; i++)
            story->tamper(story, &story->cluster->samples[i]);
        const struct assessment *result = analysis_step(story->analysis, &input);
        story->retraces += result->retrace_count;
        story->verdict = verdict_of(&result->standing);
        story->notices += result->notice_count;
        cluster_retrace(story->cluster, story->analysis, result);
        for (uint32_t i = 0; i < result->event_count; i++)
            note(story, result->events[i]);
    }
}

static struct story *tell(struct cluster_spec spec, struct fault fault, uint32_t turns)
{
    struct story *story = begin(spec, NULL);
    cluster_add_fault(story->cluster, fault);
    play_until(story, turns);
    return story;
}

static const struct incident *only(const struct story *story, enum incident_kind kind)
{
    assert_int_equal(story->count, 1);
    assert_int_equal(story->named[0], 1);
    assert_int_equal(story->incidents[0].kind, kind);
    return &story->incidents[0];
}

static void each_symptom_in_each_place_is_one_incident_that_clears(void **state)
{
    (void)state;
    static const struct {
        struct fault fault;
        enum incident_kind kind;
        uint32_t within_turns;
    } cases[] = {
        {{.loss = 1}, INCIDENT_DOWN, 3},
        {{.loss = 0.1}, INCIDENT_LOSS, 3},
        {{.loss = 0.01}, INCIDENT_LOSS, 30},
        {{.loss = 1, .on_turns = 2, .off_turns = 12}, INCIDENT_DOWN, 3},
        {{.delay_ratio = 0.5}, INCIDENT_LATENCY, 8},
        {{.delay_ratio = 0.5, .ramp_turns = 50}, INCIDENT_LATENCY, 50},
        {{.delay_ratio = 1, .on_turns = 2, .off_turns = 3}, INCIDENT_LATENCY, 30},
        {{.delay_ratio = 5, .delay_share = 0.1}, INCIDENT_LATENCY, 20},
        {{.loss = 0.1, .delay_ratio = 1}, INCIDENT_LOSS, 3},
    };
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        for (enum fault_place place = AT_ACCESS; place <= AT_HOST; place++) {
            struct fault fault = cases[i].fault;
            fault.place = place;
            fault.index = 1;
            fault.start_turn = 20;
            fault.end_turn = 80;
            struct story *story = tell(usual(), fault, 135);
            const struct incident *incident = only(story, cases[i].kind);
            assert_false(incident->ambiguous);
            assert_in_range(incident->raised_turn, 20, 19 + cases[i].within_turns);
            assert_in_range(incident->cleared_turn, 90, 134);
            assert_int_equal(incident->evidence.tail_only, fault.delay_share > 0);
            end(story);
        }
    }
}

static void a_fault_from_the_start_is_found_among_eight_devices_and_stays_open(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.leaves = 1;
    for (spec.plan = PLAN_SPARSE; spec.plan <= PLAN_RFC; spec.plan++) {
        struct story *story = tell(spec, (struct fault){AT_ACCESS, 5, .delay_ratio = 0.5}, 400);
        const struct incident *incident = only(story, INCIDENT_LATENCY);
        assert_false(incident->cleared);
        assert_true(fabs(incident->evidence.delay_us / incident->evidence.baseline_us - 0.5) < 0.12);
        assert_string_equal(story->first_suspects[0].switch_name, "leaf0");
        assert_string_equal(story->first_suspects[0].switch_port, "Ethernet5");
        end(story);
    }
}

static void a_fault_from_the_start_that_ends_makes_nothing_else_look_slow(void **state)
{
    (void)state;
    for (enum fault_place place = AT_ACCESS; place <= AT_HOST; place++) {
        for (uint32_t end_turn = 4; end_turn < 80; end_turn += 36) {
            struct story *story =
                tell(usual(), (struct fault){place, 1, 0, end_turn, .delay_ratio = 1}, end_turn + 60);
            assert_int_equal(story->count, end_turn > 4);
            assert_true(end_turn == 4 || only(story, INCIDENT_LATENCY)->cleared);
            end(story);
        }
    }
}

static void a_slow_drift_does_not_become_the_baseline(void **state)
{
    (void)state;
    /* Too small to stand out among the peers. */
    struct cluster_spec spec = usual();
    spec.link_spread = spec.link_wander = 0;
    struct story *story =
        tell(spec, (struct fault){AT_ACCESS, 5, 10, .delay_ratio = 0.33, .ramp_turns = 900}, 950);
    only(story, INCIDENT_LATENCY);
    end(story);
}

static void many_faults_at_once_are_each_named(void **state)
{
    (void)state;
    struct story *story = begin(usual(), NULL);
    const uint32_t devices[] = {0, 2, 9, 10, 20, 27};
    for (size_t i = 0; i < MON_COUNT(devices); i++)
        cluster_add_fault(story->cluster, (struct fault){AT_ACCESS, devices[i], 20, .loss = i < 3 ? 0.1 : 0,
                                                         .delay_ratio = i < 3 ? 0 : 0.6});
    cluster_add_fault(story->cluster, (struct fault){AT_FABRIC, 6, 20, .loss = 0.02});
    play_until(story, 80);
    uint32_t named = 0;
    for (uint32_t i = 0; i < story->count; i++)
        named += story->named[i];
    assert_int_equal(story->count, 7);
    assert_int_equal(named, 127);
    end(story);
}

static void spoil_one_path(struct story *story, struct sample *sample)
{
    const struct plan *plan = story->cluster->plan;
    if (story->turn >= 10 &&
        (sample == story->cluster->samples || sample == &story->cluster->samples[plan->l1_count + 50]))
        sample->summary = (struct summary){50, 20, 500, 500, 500, 500};
}

static void load_bursts_and_quirks_raise_nothing(void **state)
{
    (void)state;
    for (enum quirk quirk = QUIRK_NONE; quirk <= QUIRK_FAR_ROW; quirk++) {
        struct cluster_spec spec = usual();
        spec.quirk = quirk;
        spec.load = quirk % LOAD_SHAPES;
        spec.burst_chance = 2e-3;
        struct story *story = tell(spec, (struct fault){AT_ACCESS, 3, 90, .loss = 0.01}, 90);
        assert_int_equal(story->count, 0);
        assert_true(quirk == QUIRK_NONE || story->notices > 0);
        play_until(story, 120);
        only(story, INCIDENT_LOSS);
        end(story);
    }
}

static void what_no_part_explains_is_never_good(void **state)
{
    (void)state;
    struct story *story = begin(usual(), NULL);
    story->tamper = spoil_one_path;
    play_until(story, 15);
    assert_true(story->count == 0 && story->verdict == VERDICT_UNDECIDED && story->retraces > 0);
    play_until(story, 30);
    assert_true(story->incidents[0].ambiguous && story->incidents[0].kind == INCIDENT_LOSS);
    assert_holds(story->incidents[0].evidence.cause, "no part explains it");
    end(story);
}

static void stall_on_loss(struct story *story, struct sample *sample)
{
    (void)story;
    if (sample->summary.received < sample->summary.sent)
        *sample = (struct sample){sample->flow, reduce_unmeasured(), REASON_AGENT_STALLED};
}

static void loss_behind_stalled_agents_is_never_good(void **state)
{
    (void)state;
    struct story *story = begin(usual(), NULL);
    story->tamper = stall_on_loss;
    cluster_add_fault(story->cluster, (struct fault){AT_FABRIC, 4, .loss = 0.3});
    play_until(story, 10);
    assert_true(story->count == 0 && story->verdict == VERDICT_UNDECIDED);
    end(story);
}

static void loss_in_clumps_does_not_return_to_good(void **state)
{
    (void)state;
    uint32_t doubted = 0;
    for (uint32_t seed = 0; seed < 24; seed++) {
        struct cluster_spec spec = usual();
        spec.seed = seed;
        spec.stray_loss = 1e-4;
        struct story *story =
            tell(spec, (struct fault){AT_ACCESS, 5, .loss = 0.02, .loss_burst = 4, .start_turn = 24}, 24);
        uint32_t run = 0;
        while (story->count == 0 && story->turn < 54) {
            play_until(story, story->turn + 1);
            assert_false(run >= 5 && story->verdict == VERDICT_GOOD);
            run = story->verdict == VERDICT_GOOD ? 0 : run + 1;
        }
        doubted += run > 5;
        only(story, INCIDENT_LOSS);
        end(story);
    }
    assert_true(doubted > 0);
}

static void loss_everywhere_is_one_incident(void **state)
{
    (void)state;
    const double losses[] = {0.001, 0.01, 0.1};
    for (size_t i = 0; i < MON_COUNT(losses); i++) {
        struct story *story = tell(usual(), (struct fault){AT_EVERY_LINK, .loss = losses[i]}, 80);
        assert_int_equal(only(story, INCIDENT_LOSS)->layer, LAYER_CLUSTER);
        end(story);
    }
}

static void each_shape_of_fabric_names_the_true_link(void **state)
{
    (void)state;
    static const struct {
        struct cluster_spec spec;
        double flow_share;
        bool ambiguous;
    } cases[] = {
        {{.wiring = WIRING_RAILS}, 0, false},
        {{.wiring = WIRING_RAIL_ONLY}, 0, false},
        {{.answering = ANSWER_LOOPBACK}, 0, false},
        {{.answering = ANSWER_LOOPBACK, .leaves_per_pod = 4}, 0, false},
        {{.answering = ANSWER_LOOPBACK}, 0.5, false},
        {{.parallel = true}, 0, false},
        {{.answering = ANSWER_OTHER_PORT}, 0, true},
        {{.answering = ANSWER_LEAVES_ONLY}, 0, true},
        {{.sprays = true}, 0, true},
    };
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        struct cluster_spec spec = cases[i].spec;
        spec.leaves = 12;
        spec.hosts_per_leaf = 2;
        spec.devices_per_host = spec.spines = 4;
        spec.noise_ratio = 0.05;
        struct story *story =
            tell(spec, (struct fault){AT_FABRIC, 11, 10, .loss = 0.2, .flow_share = cases[i].flow_share}, 30);
        assert_int_equal(only(story, INCIDENT_LOSS)->ambiguous, cases[i].ambiguous);
        end(story);
    }
}

static void a_cable_or_spine_that_goes_is_lost_capacity(void **state)
{
    (void)state;
    for (int round = 0; round < 4; round++) {
        struct cluster_spec spec = usual();
        spec.spines = 4;
        spec.answering = round % 2 ? ANSWER_LOOPBACK : ANSWER_INBOUND;
        struct story *story =
            tell(spec, (struct fault){round / 2 ? AT_SPINE : AT_CABLE, 2, 10, .gone = true}, 120);
        assert_false(only(story, INCIDENT_CAPACITY)->ambiguous || story->incidents[0].cleared);
        assert_true(round < 2 || story->first_suspects[0].switch_name[0] == '\0');
        end(story);
    }
}

/* The host rations its refusals, and at last drops probes in silence. */
static void refuse_probes(struct story *story, struct sample *sample)
{
    if (story->turn < 10 || story->cluster->topo->devices[sample->flow.to].host != 2)
        return;
    bool refused = story->cluster->spec.seed % 2 == 0 && story->turn % 3 == 1;
    sample->summary = (struct summary){refused ? 0 : 50, 0, NAN, NAN, NAN, NAN};
    sample->reason = refused ? REASON_PEER_FIREWALL : NULL;
}

static void a_firewall_is_its_hosts_and_never_a_dead_port(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    for (spec.seed = 0; spec.seed < 2; spec.seed++) {
        struct story *story = begin(spec, NULL);
        story->tamper = refuse_probes;
        play_until(story, 40);
        assert_true(story->count == 1 && story->incidents[0].kind == INCIDENT_CONFIG);
        assert_string_equal(story->incidents[0].place, "node00002");
        assert_holds(story->incidents[0].evidence.cause, "firewall");
        end(story);
    }
}

static void a_dead_agent_is_unmeasured_and_never_loss(void **state)
{
    (void)state;
    struct story *story = tell(usual(), (struct fault){AT_AGENT, 3, 10, .end_turn = 30}, 70);
    const struct incident *incident = only(story, INCIDENT_UNMEASURED);
    assert_string_equal(incident->place, "node00003");
    assert_int_equal(incident->raised_turn, 11);
    assert_int_equal(incident->cleared_turn, 32);
    end(story);
}

static void disconnect_host(struct story *story, struct sample *sample)
{
    const struct topo_device *devices = story->cluster->topo->devices;
    if (devices[sample->flow.from].host == 1 || devices[sample->flow.to].host == 1)
        sample->summary = reduce_unmeasured();
}

static void a_dead_agent_does_not_take_its_neighbour_in_the_ring_with_it(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.leaves = 1;
    spec.hosts_per_leaf = 3;
    spec.plan = PLAN_RFC;
    struct story *story = begin(spec, NULL);
    story->tamper = disconnect_host;
    play_until(story, 10);
    assert_int_equal(story->count, 1);
    assert_string_equal(story->incidents[0].place, "node00001");
    end(story);
}

static void starve_sender(struct story *story, struct sample *sample)
{
    uint64_t seed = flow_key(sample->flow) * 1000 + story->turn;
    if (story->turn >= 20 && story->cluster->topo->devices[sample->flow.from].host == 2) {
        sample->summary.p50_us += 400 * cluster_random(&seed);
        sample->summary.p99_us += 4000 * cluster_random(&seed);
        sample->summary.received -= cluster_random(&seed) < 0.5;
    }
}

static void a_starved_agent_is_a_host_matter(void **state)
{
    (void)state;
    struct story *story = begin(usual(), NULL);
    story->tamper = starve_sender;
    play_until(story, 90);
    assert_int_equal(story->count, 1);
    assert_int_equal(story->incidents[0].layer, LAYER_HOST);
    assert_string_equal(story->incidents[0].place, "node00002");
    end(story);
}

static void links_that_share_every_path_are_named_together(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.leaves = 2;
    for (int unrelated = 0; unrelated < 2; unrelated++) {
        spec.unrelated_addresses = unrelated;
        struct story *story = tell(spec, (struct fault){AT_CABLE, 0, 10, .loss = 0.2}, 60);
        assert_true(only(story, INCIDENT_LOSS)->ambiguous);
        assert_int_equal(story->incidents[0].suspect_count, 4);
        end(story);
    }
}

static void without_traces_a_fabric_fault_blames_no_access_link(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.tracing = TRACE_NOTHING;
    struct story *story = tell(spec, (struct fault){AT_FABRIC, 4, 10, .loss = 0.05}, 90);
    assert_int_equal(story->count, 1);
    assert_int_equal(story->incidents[0].layer, LAYER_FABRIC);
    assert_true(story->incidents[0].ambiguous);
    assert_string_equal(story->first_suspects[0].from, "10.250.0.2");
    end(story);
}

static void without_traces_a_slow_tor_among_three_is_named(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.leaves = 3;
    spec.tracing = TRACE_NOTHING;
    struct story *story = tell(spec, (struct fault){AT_LEAF, 1, 20, .delay_ratio = 1}, 50);
    assert_int_equal(only(story, INCIDENT_LATENCY)->layer, LAYER_SWITCH);
    end(story);
}

static void untraced_replies_do_not_put_the_blame_on_a_sound_link(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.spines = 8;
    spec.tracing = TRACE_REQUESTS;
    struct story *story = tell(spec, (struct fault){AT_SPINE, 1, 5, .loss = 0.05}, 40);
    assert_int_equal(only(story, INCIDENT_LOSS)->layer, LAYER_SWITCH);
    end(story);
}

static void small_domains_are_covered_from_outside(void **state)
{
    (void)state;
    struct cluster_spec spec = usual();
    spec.leaves = 8;
    spec.hosts_per_leaf = 1;
    for (spec.devices_per_host = 1; spec.devices_per_host <= 2; spec.devices_per_host++) {
        struct story *story = tell(spec, (struct fault){AT_ACCESS, 3, 10, .loss = 0.1}, 40);
        assert_false(only(story, INCIDENT_LOSS)->ambiguous);
        end(story);
    }
}

static void a_lossy_link_that_dies_is_raised_again_as_down(void **state)
{
    (void)state;
    struct story *story = tell(usual(), (struct fault){AT_ACCESS, 3, 10, .loss = 0.1}, 30);
    cluster_add_fault(story->cluster, (struct fault){AT_ACCESS, 3, 30, .loss = 1});
    play_until(story, 60);
    assert_int_equal(story->count, 2);
    assert_int_equal(story->incidents[0].cleared_turn, 31);
    assert_int_equal(story->incidents[1].kind, INCIDENT_DOWN);
    assert_false(story->incidents[1].cleared);
    end(story);
}

static void a_link_that_loses_nearly_everything_is_raised_once_until_it_dies(void **state)
{
    (void)state;
    struct story *story = tell(usual(), (struct fault){AT_ACCESS, 3, 10, .loss = 0.97}, 50);
    only(story, INCIDENT_LOSS);
    cluster_add_fault(story->cluster, (struct fault){AT_ACCESS, 3, 50, .loss = 1});
    play_until(story, 53);
    assert_int_equal(story->count, 2);
    assert_int_equal(story->incidents[1].kind, INCIDENT_DOWN);
    end(story);
}

static void a_switch_that_recovers_does_not_hide_its_one_bad_port(void **state)
{
    (void)state;
    for (int slow = 0; slow < 2; slow++) {
        struct cluster_spec spec = usual();
        spec.leaves = slow ? 4 : 1;
        struct story *story = begin(spec, NULL);
        cluster_add_fault(story->cluster,
                          (struct fault){AT_LEAF, 0, 0, 15, .loss = slow ? 0 : 0.2, .delay_ratio = slow});
        cluster_add_fault(story->cluster,
                          (struct fault){AT_ACCESS, 3, .loss = slow ? 0 : 0.3, .delay_ratio = slow});
        play_until(story, 60);
        assert_int_equal(story->count, 2);
        assert_true(story->named[0] == 1 && story->incidents[0].cleared);
        assert_true(story->named[1] == 2 && !story->incidents[1].cleared);
        end(story);
    }
}

static void a_link_that_relapses_is_held_open_longer(void **state)
{
    (void)state;
    struct story *story =
        tell(usual(), (struct fault){AT_ACCESS, 3, 10, .loss = 1, .on_turns = 5, .off_turns = 30}, 250);
    assert_int_equal(story->count, 2);
    assert_false(story->incidents[1].cleared);
    end(story);
}

static void maintenance_hides_a_fault_until_the_window_ends(void **state)
{
    (void)state;
    static const struct {
        struct fault fault;
        struct maintenance_window window;
    } cases[] = {
        {{AT_ACCESS, 9, 10, .loss = 1}, {1767322805, 1767322840, "10.1.0.10"}},
        {{AT_LEAF, 1, 10, .loss = 1}, {1767322805, 1767322840, "leaf1"}},
        {{AT_FABRIC, 4, 10, .loss = 1}, {1767322805, 1767322840, "10.100.0.5"}},
        {{AT_AGENT, 2, 10, .loss = 0}, {1767322805, 1767322840, "node00002"}},
        {{AT_SPINE, 0, 10, .loss = 1}, {1767322805, 1767322840, ""}},
    };
    for (size_t i = 0; i < MON_COUNT(cases); i++) {
        struct story *story = begin(usual(), &cases[i].window);
        cluster_add_fault(story->cluster, cases[i].fault);
        play_until(story, 40);
        assert_true(story->count == 0 && story->verdict == VERDICT_UNDECIDED);
        play_until(story, 42);
        only(story, cases[i].fault.loss > 0 ? INCIDENT_DOWN : INCIDENT_UNMEASURED);
        end(story);
    }
}

/* Traces every task again, changing the hop @address, and with @cut dropping it and what follows. */
static uint32_t retrace(struct story *story, const char *address, bool cut)
{
    uint32_t changes = 0;
    for (uint32_t i = 0; i < 2 * story->cluster->plan->tasks.count; i++) {
        const char *hops[PATH_MAX_HOPS];
        const struct path *path =
            path_set_find(story->cluster->paths, story->cluster->plan->tasks.items[i / 2], i % 2);
        size_t count = path != NULL ? path_set_texts(story->cluster->paths, path, hops) : 0;
        for (size_t k = 0; k < count; k++) {
            if (strcmp(hops[k], address) == 0) {
                hops[k] = "";
                count = cut ? k : count;
            }
        }
        changes +=
            path != NULL && analysis_set_path(story->analysis, path->flow, path->direction, hops, count);
    }
    return changes;
}

static void a_trace_that_stops_at_a_dead_link_does_not_erase_the_path(void **state)
{
    (void)state;
    struct story *story = tell(usual(), (struct fault){AT_FABRIC, 4, 10, .loss = 1}, 11);
    assert_int_equal(retrace(story, "10.100.0.5", true), 0);
    play_until(story, 40);
    assert_false(only(story, INCIDENT_DOWN)->ambiguous);
    end(story);
}

static void a_link_that_never_answered_a_trace_is_one_ambiguous_incident(void **state)
{
    (void)state;
    for (int cut = 0; cut < 2; cut++) {
        struct story *story = begin(usual(), NULL);
        struct analysis_settings settings = analysis_default_settings();
        analysis_destroy(story->analysis);
        story->analysis = analysis_create(story->cluster->topo, &settings);
        retrace(story, "10.100.0.5", cut);
        story->cluster->spec.tracing = TRACE_NOTHING;
        cluster_add_fault(story->cluster, (struct fault){AT_FABRIC, 4, .loss = cut ? 1 : 0.1});
        play_until(story, 40);
        assert_int_equal(story->count, 1);
        assert_true(story->incidents[0].ambiguous && story->incidents[0].layer == LAYER_FABRIC);
        assert_string_equal(story->first_suspects[0].from, "10.50.0.2");
        end(story);
    }
}

int run_robust(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_symptom_in_each_place_is_one_incident_that_clears),
        cmocka_unit_test(a_fault_from_the_start_is_found_among_eight_devices_and_stays_open),
        cmocka_unit_test(a_fault_from_the_start_that_ends_makes_nothing_else_look_slow),
        cmocka_unit_test(a_slow_drift_does_not_become_the_baseline),
        cmocka_unit_test(many_faults_at_once_are_each_named),
        cmocka_unit_test(load_bursts_and_quirks_raise_nothing),
        cmocka_unit_test(what_no_part_explains_is_never_good),
        cmocka_unit_test(loss_behind_stalled_agents_is_never_good),
        cmocka_unit_test(loss_in_clumps_does_not_return_to_good),
        cmocka_unit_test(loss_everywhere_is_one_incident),
        cmocka_unit_test(each_shape_of_fabric_names_the_true_link),
        cmocka_unit_test(a_cable_or_spine_that_goes_is_lost_capacity),
        cmocka_unit_test(a_firewall_is_its_hosts_and_never_a_dead_port),
        cmocka_unit_test(a_dead_agent_is_unmeasured_and_never_loss),
        cmocka_unit_test(a_dead_agent_does_not_take_its_neighbour_in_the_ring_with_it),
        cmocka_unit_test(a_starved_agent_is_a_host_matter),
        cmocka_unit_test(links_that_share_every_path_are_named_together),
        cmocka_unit_test(without_traces_a_fabric_fault_blames_no_access_link),
        cmocka_unit_test(without_traces_a_slow_tor_among_three_is_named),
        cmocka_unit_test(untraced_replies_do_not_put_the_blame_on_a_sound_link),
        cmocka_unit_test(small_domains_are_covered_from_outside),
        cmocka_unit_test(a_lossy_link_that_dies_is_raised_again_as_down),
        cmocka_unit_test(a_link_that_loses_nearly_everything_is_raised_once_until_it_dies),
        cmocka_unit_test(a_switch_that_recovers_does_not_hide_its_one_bad_port),
        cmocka_unit_test(a_link_that_relapses_is_held_open_longer),
        cmocka_unit_test(maintenance_hides_a_fault_until_the_window_ends),
        cmocka_unit_test(a_trace_that_stops_at_a_dead_link_does_not_erase_the_path),
        cmocka_unit_test(a_link_that_never_answered_a_trace_is_one_ambiguous_incident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
