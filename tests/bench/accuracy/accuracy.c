/* Precision, recall and time to detect, over seeded scenarios, for both detectors. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cluster.h"
#include "lookup.h"
#include "tool_options.h"

enum symptom {
    LOSS_1,
    LOSS_10,
    LOSS_BURSTS,
    DEAD,
    FLAP_DEAD,
    STEP,
    DRIFT,
    TAIL,
    FLAP_DELAY,
    LOSS_FROM_START,
    DELAY_FROM_START,
    LOSS_SLIGHT, /* from here on, drawn only for the shapes */
    BOND_MEMBER,
    BLACK_HOLE,
    GONE,
    SYMPTOMS,
};

static const struct {
    const char *name;
    struct fault fault;
    uint32_t deadline_turns;
} symptoms[SYMPTOMS] = {
    {"1% loss", {.loss = 0.01}, 30},
    {"10% loss", {.loss = 0.1}, 3},
    {"2% loss in bursts of 4", {.loss = 0.02, .loss_burst = 4}, 0},
    {"dead", {.loss = 1}, 3},
    {"flapping, dead", {.loss = 1, .on_turns = 1}, 0},
    {"+50% step", {.delay_ratio = 0.5}, 0},
    {"+50% drift over 40 turns", {.delay_ratio = 0.5, .ramp_turns = 40}, 0},
    {"+400% on a tenth of probes", {.delay_ratio = 4, .delay_share = 0.1}, 0},
    {"flapping, +50%", {.delay_ratio = 0.5, .on_turns = 3}, 0},
    {"1% loss from the start", {.loss = 0.01}, 30},
    {"+50% from the start", {.delay_ratio = 0.5}, 0},
    {"0.1% loss", {.loss = 0.001}, 120},
    {"10% loss on half the flows", {.loss = 0.1, .flow_share = 0.5}, 0},
    {"black hole for a quarter", {.loss = 1, .flow_share = 0.25}, 0},
    {"gone, and routed round", {.gone = true}, 120},
};

enum group {
    ACCESS,
    FABRIC,
    EQUIPMENT,
    GROUPS,
};

static const char *const group_names[GROUPS] = {"access links", "fabric links", "switches, hosts"};

static const struct shape {
    const char *name;
    struct cluster_spec spec;
} fabric_shapes[] = {
    {"racks", {.wiring = WIRING_RACKS}},
    {"rail-optimised", {.wiring = WIRING_RAILS}},
    {"rail-only", {.wiring = WIRING_RAIL_ONLY}},
    {"three tiers", {.leaves_per_pod = 4}},
    {"unnumbered", {.wiring = WIRING_RAILS, .answering = ANSWER_LOOPBACK}},
    {"unnumbered, three tiers", {.leaves_per_pod = 4, .answering = ANSWER_LOOPBACK}},
    {"answers from another port", {.answering = ANSWER_OTHER_PORT}},
    {"a fifth of hops silent", {.answering = ANSWER_SOMETIMES}},
    {"silent spines", {.answering = ANSWER_LEAVES_ONLY}},
    {"parallel cables", {.parallel = true}},
    {"spraying", {.sprays = true}},
    {"a job", {.wiring = WIRING_RAILS, .quirk = QUIRK_JOB}},
    {"a job in phases", {.quirk = QUIRK_PHASED_JOB}},
    {"a job, with no counters", {.quirk = QUIRK_SILENT_JOB}},
    {"two generations of NIC", {.wiring = WIRING_RAILS, .quirk = QUIRK_MIXED_NICS}},
    {"a far row", {.quirk = QUIRK_FAR_ROW}},
};

static const struct setup {
    const char *name;
    enum detector_kind detector;
    enum plan_kind plan;
    enum tracing tracing;
    const struct shape *shape;
} setups[] = {
    {"robust detector, sparse plan", DETECTOR_ROBUST, PLAN_SPARSE, TRACE_BOTH_WAYS, NULL},
    {"rfc detector, rfc plan", DETECTOR_RFC, PLAN_RFC, TRACE_REQUESTS, NULL},
    {"robust detector, sparse plan, replies untraced", DETECTOR_ROBUST, PLAN_SPARSE, TRACE_REQUESTS, NULL},
    {"robust detector, rfc plan, replies untraced", DETECTOR_ROBUST, PLAN_RFC, TRACE_REQUESTS, NULL},
};

/* Leaves, hosts on each, devices on each, spines, leaves in a pod; and how often it is drawn. */
static const uint32_t shapes[][6] = {
    {1, 1, 8, 1, 0, 4},  {2, 1, 4, 2, 0, 4},  {2, 2, 4, 2, 0, 4},  {4, 1, 8, 2, 0, 6},
    {3, 2, 4, 4, 0, 4},  {4, 2, 8, 4, 0, 8},  {16, 1, 2, 2, 0, 4}, {8, 2, 8, 4, 4, 8},
    {16, 2, 8, 8, 0, 4}, {32, 2, 8, 4, 8, 2}, {64, 2, 8, 8, 0, 1}, {256, 2, 8, 8, 32, 1},
};

enum {
    TURNS = 110,
    SHAPE_TURNS = 180,
    MAX_DELAY_TURNS = SHAPE_TURNS,
    AMBIGUOUS_TURNS = 10, /* more, for an incident that waits for its rivals */
};

struct score {
    uint32_t faults;
    uint32_t found;
    uint32_t identified;
    uint32_t in_time;
    uint32_t delays[MAX_DELAY_TURNS + 1];
};

struct results {
    struct score scores[GROUPS][SYMPTOMS];
    uint32_t false_incidents[GROUPS];
    uint64_t healthy_link_turns;
    uint32_t healthy_incidents;
    uint32_t wrongly_identified; /* equipment that has no fault */
    uint32_t lossy_turns;        /* with 1% or more lost on a link, from its third on */
    uint32_t good_lossy_turns;
};

struct options {
    uint32_t scenarios;
    uint32_t seed;
    uint32_t max_devices;
    uint32_t healthy_millions;
    uint32_t only_setup;
    uint32_t only_shape;
    uint32_t shape_scenarios;
    bool tuning;
    bool check;
    bool verbose;
};

static uint32_t pick(uint64_t *random, uint32_t count)
{
    return (uint32_t)(cluster_random(random) * count);
}

/* Work on the detector with --tuning, which keeps the other seeds and noise shapes fresh. */
static struct cluster_spec draw_spec(const struct options *options, const struct setup *setup,
                                     uint64_t *random)
{
    static const double stray_losses[] = {0, 1e-6, 1e-5, 1e-4};
    const uint32_t *shape;
    uint32_t devices;
    do {
        shape = shapes[pick(random, MON_COUNT(shapes))];
        devices = shape[0] * shape[1] * shape[2];
    } while (pick(random, 8) >= shape[5] || devices > options->max_devices);
    struct cluster_spec spec = {*random,
                                shape[0],
                                shape[1],
                                shape[2],
                                shape[3],
                                shape[4],
                                .plan = setup->plan,
                                .tracing = setup->tracing};
    spec.replies_retrace = pick(random, 4) == 0;
    spec.noise = options->tuning ? pick(random, NOISE_PARETO)
                                 : NOISE_PARETO + pick(random, NOISE_SHAPES - NOISE_PARETO);
    spec.load = pick(random, LOAD_SHAPES);
    spec.noise_ratio = 0.02 + 0.13 * cluster_random(random);
    spec.link_spread = 0.15 * cluster_random(random);
    spec.link_wander = 0.04 * cluster_random(random);
    spec.burst_chance = pick(random, 2) * 1e-3;
    spec.stray_loss = stray_losses[pick(random, MON_COUNT(stray_losses))];
    spec.unrelated_addresses = (spec.seed >> 20) % 4 == 0;
    if (setup->shape == NULL)
        return spec;
    const struct cluster_spec *own = &setup->shape->spec;
    spec.leaves = own->leaves_per_pod > 0           ? 12
                  : own->wiring == WIRING_RAIL_ONLY ? 4 + 8 * pick(random, 2)
                                                    : 4 + 4 * pick(random, 2);
    spec.hosts_per_leaf = 2 + 2 * pick(random, 2);
    spec.devices_per_host = 4;
    spec.spines = own->parallel ? 4 : 2 + 2 * pick(random, 2);
    spec.leaves_per_pod = own->leaves_per_pod;
    spec.wiring = own->wiring;
    spec.answering = own->answering;
    spec.quirk = own->quirk;
    spec.parallel = own->parallel;
    spec.sprays = own->sprays;
    return spec;
}

static enum group group_of(enum fault_place place)
{
    return place == AT_ACCESS ? ACCESS : place <= AT_CABLE ? FABRIC : EQUIPMENT;
}

static bool place_fault(const struct cluster *cluster, uint64_t *random, enum group group,
                        struct fault *fault)
{
    const struct cluster_spec *spec = &cluster->spec;
    const uint32_t counts[] = {
        cluster->topo->device_count, cluster->fabric_links, cluster->fabric_links, spec->leaves, spec->spines,
        cluster->topo->host_count};
    fault->place = group == ACCESS   ? AT_ACCESS
                   : group == FABRIC ? AT_FABRIC + pick(random, 2)
                                     : AT_LEAF + pick(random, 3);
    fault->index = pick(random, counts[fault->place]);
    for (uint32_t i = 0; i < cluster->fault_count; i++) {
        const struct fault *other = &cluster->faults[i];
        if (group_of(other->place) == group &&
            other->index >> (group == FABRIC) == fault->index >> (group == FABRIC))
            return false;
    }
    return group == ACCESS ||
           (spec->leaves > 1 && (group != FABRIC || cluster_crossings(cluster, fault->index) > 0));
}

/* One fault, or in half of the scenarios many: up to one for every 16 devices. */
static void draw_faults(struct cluster *cluster, uint64_t *random, enum symptom *chosen)
{
    uint32_t most = cluster->topo->device_count / 16;
    uint32_t count = pick(random, 2) == 0 ? 1 : 1 + pick(random, (most < 40 ? most : 40) + 1);
    uint32_t together = pick(random, 2) == 0 ? 20 + pick(random, 25) : 0;
    while (cluster->fault_count < count) {
        enum symptom symptom = pick(random, LOSS_SLIGHT);
        struct fault fault = symptoms[symptom].fault;
        enum group group = count == 1 && pick(random, 3) == 0 ? EQUIPMENT
                           : pick(random, 5) < 3              ? ACCESS
                                                              : FABRIC;
        fault.start_turn = symptom >= LOSS_FROM_START ? 0 : together > 0 ? together : 20 + pick(random, 25);
        fault.off_turns = fault.on_turns > 0 ? 2 + pick(random, 4) : 0;
        /* Some end, so that a recovery is seen to raise nothing. */
        fault.end_turn = (*random >> 8) % 3 == 0 && symptom != DRIFT ? fault.start_turn + 45 : 0;
        if (!place_fault(cluster, random, group, &fault))
            continue;
        chosen[cluster->fault_count] = symptom;
        cluster_add_fault(cluster, fault);
    }
}

/* What no probe could show is left out: the method's page lists it. */
static bool can_show(const struct cluster *cluster, enum symptom symptom, const struct fault *fault)
{
    const struct cluster_spec *spec = &cluster->spec;
    bool in_fabric = group_of(fault->place) == FABRIC || fault->place == AT_SPINE;
    if (symptom >= BOND_MEMBER &&
        (!in_fabric || spec->sprays ||
         (symptom == GONE && (fault->place == AT_FABRIC || spec->answering == ANSWER_LEAVES_ONLY))))
        return false;
    if (symptom == GONE && fault->place == AT_CABLE && fault->index >= 2 * spec->leaves * spec->spines)
        return false;
    if (spec->sprays && in_fabric && (fault->delay_ratio > 0 || symptom == LOSS_SLIGHT))
        return false;
    bool hidden =
        spec->quirk != QUIRK_NONE && (spec->quirk <= QUIRK_SILENT_JOB || symptom == DELAY_FROM_START);
    return !(hidden && fault->delay_ratio > 0) &&
           !(fault->place == AT_EVERY_LINK && (symptom > LOSS_10 && symptom != LOSS_SLIGHT));
}

/* One fault or two at once. The second may be loss on a link that a reroute has just moved flows to. */
static void draw_shape_faults(struct cluster *cluster, uint64_t *random, enum symptom *chosen)
{
    uint32_t count = 1 + pick(random, 2);
    uint32_t start_turn = 30 + pick(random, 20);
    while (cluster->fault_count < count) {
        enum symptom symptom = pick(random, SYMPTOMS);
        struct fault fault = symptoms[symptom].fault;
        enum group group = count == 1 && pick(random, 4) == 0 ? EQUIPMENT
                           : pick(random, 5) < 2              ? ACCESS
                                                              : FABRIC;
        bool follows = cluster->fault_count == 1 && chosen[0] == GONE;
        fault.start_turn = symptom == LOSS_FROM_START || symptom == DELAY_FROM_START ? 0 : start_turn;
        fault.off_turns = fault.on_turns > 0 ? 2 + pick(random, 4) : 0;
        if (!place_fault(cluster, random, group, &fault) || (cluster->fault_count == 1 && symptom == GONE) ||
            (follows && symptom > LOSS_10))
            continue;
        if (follows) {
            fault.place = AT_CABLE;
            fault.index = cluster->faults[0].index ^ 2;
        }
        if (group == EQUIPMENT && pick(random, 4) == 0)
            fault.place = AT_EVERY_LINK;
        bool unused = fault.place == AT_SPINE && cluster->plan->l1_count == cluster->plan->tasks.count;
        if (unused || !can_show(cluster, symptom, &fault))
            continue;
        chosen[cluster->fault_count] = symptom;
        cluster_add_fault(cluster, fault);
        if (cluster_last_struck(cluster) == 0)
            cluster->fault_count--;
    }
}

static void explain(const struct cluster *cluster, uint32_t scenario, const char *what)
{
    const struct cluster_spec *spec = &cluster->spec;
    fprintf(stderr,
            "scenario %u (%ux%ux%u, %u spines, %u faults, load %d, noise %.2f, spread %.2f, bursts %g, stray "
            "%g): %s\n",
            scenario, spec->leaves, spec->hosts_per_leaf, spec->devices_per_host, spec->spines,
            cluster->fault_count, spec->load, spec->noise_ratio, spec->link_spread, spec->burst_chance,
            spec->stray_loss, what);
}

static bool kind_fits(const struct incident *incident, const struct fault *fault)
{
    if (fault->gone || incident->kind == INCIDENT_CAPACITY)
        return fault->gone && incident->kind == INCIDENT_CAPACITY;
    return (incident->kind == INCIDENT_LATENCY) == (fault->loss == 0);
}

/* An incident that names no fault, or only faults that were named before, is false. */
static bool credit(const struct cluster *cluster, const struct incident *incident, const enum symptom *chosen,
                   bool *found, struct results *results)
{
    for (uint32_t i = 0; i < cluster->fault_count; i++) {
        const struct fault *fault = &cluster->faults[i];
        if (found[i] || incident->raised_turn < fault->start_turn || !kind_fits(incident, fault) ||
            !cluster_names(cluster, incident, fault))
            continue;
        struct score *score = &results->scores[group_of(fault->place)][chosen[i]];
        uint32_t turns = (uint32_t)incident->raised_turn - fault->start_turn + 1;
        found[i] = true;
        score->found++;
        score->identified += !incident->ambiguous;
        score->in_time +=
            turns <= symptoms[chosen[i]].deadline_turns + (incident->ambiguous ? AMBIGUOUS_TURNS : 0);
        score->delays[turns]++;
        return true;
    }
    bool faulty = incident->ambiguous;
    for (uint32_t i = 0; i < cluster->fault_count; i++) {
        struct incident as_link = *incident;
        as_link.ambiguous = true;
        faulty |= cluster_names(cluster, &as_link, &cluster->faults[i]);
    }
    results->wrongly_identified += !faulty;
    results->false_incidents[incident->layer == LAYER_L1       ? ACCESS
                             : incident->layer == LAYER_FABRIC ? FABRIC
                                                               : EQUIPMENT]++;
    return false;
}

static void explain_incident(const struct cluster *cluster, uint32_t scenario,
                             const struct incident *incident, bool right)
{
    char text[1024];
    int used = snprintf(text, sizeof(text), "%s in turn %u: ", right ? "right" : "false",
                        (unsigned)incident->raised_turn);
    incident_describe(incident, text + used, sizeof(text) - (size_t)used);
    explain(cluster, scenario, text);
}

static struct analysis *start(const struct cluster *cluster, const struct setup *setup)
{
    struct analysis_settings settings = analysis_default_settings();
    settings.detector = setup->detector;
    return cluster_analysis(cluster, &settings);
}

static void count_lossy_turn(const struct options *options, const struct cluster *cluster, uint32_t scenario,
                             const struct assessment *result, struct results *results)
{
    bool good = verdict_of(&result->standing) == VERDICT_GOOD;
    bool lossy = false;
    for (const struct fault *fault = cluster->faults; fault < cluster->faults + cluster->fault_count;
         fault++) {
        if (fault->loss < 0.01 || fault->on_turns != 0 || result->turn < fault->start_turn + 2 ||
            (fault->end_turn != 0 && result->turn >= fault->end_turn))
            continue;
        lossy = true;
        if (good && options->verbose) {
            char text[128];
            snprintf(text, sizeof(text), "GOOD in turn %u of a loss of %.2g%% at place %d, index %u",
                     (uint32_t)(result->turn - fault->start_turn + 1), 100 * fault->loss, fault->place,
                     fault->index);
            explain(cluster, scenario, text);
        }
    }
    results->lossy_turns += lossy;
    results->good_lossy_turns += lossy && good;
}

static void run_scenario(const struct options *options, const struct setup *setup, uint32_t scenario,
                         struct results *results)
{
    uint64_t random = kit_scatter(2 * (uint64_t)scenario + options->tuning);
    struct cluster_spec spec = draw_spec(options, setup, &random);
    struct cluster *cluster = cluster_create(&spec);
    enum symptom chosen[CLUSTER_MAX_FAULTS] = {0};
    bool found[CLUSTER_MAX_FAULTS] = {false};
    (setup->shape != NULL ? draw_shape_faults : draw_faults)(cluster, &random, chosen);
    struct analysis *analysis = start(cluster, setup);
    for (uint32_t turn = 0; turn < (setup->shape != NULL ? SHAPE_TURNS : TURNS); turn++) {
        struct turn input = cluster_turn(cluster, turn);
        const struct assessment *result = analysis_step(analysis, &input);
        count_lossy_turn(options, cluster, scenario, result, results);
        cluster_retrace(cluster, analysis, result);
        for (uint32_t i = 0; i < result->event_count; i++) {
            if (result->events[i]->cleared)
                continue;
            bool right = credit(cluster, result->events[i], chosen, found, results);
            if (options->verbose && (!right || options->scenarios == 1))
                explain_incident(cluster, scenario, result->events[i], right);
        }
    }
    for (uint32_t i = 0; i < cluster->fault_count; i++) {
        const struct fault *fault = &cluster->faults[i];
        char text[128];
        results->scores[group_of(fault->place)][chosen[i]].faults++;
        snprintf(text, sizeof(text), "%s %s at place %d, index %u, from turn %u",
                 found[i] ? "found" : "missed", symptoms[chosen[i]].name, fault->place, fault->index,
                 fault->start_turn);
        if (options->verbose && (!found[i] || options->scenarios == 1))
            explain(cluster, scenario, text);
    }
    analysis_destroy(analysis);
    cluster_destroy(cluster);
}

/* A link is an access link, or one direction of a fabric link. */
static void run_healthy(const struct options *options, const struct setup *setup, uint64_t link_turns,
                        struct results *results)
{
    for (uint32_t scenario = options->seed; results->healthy_link_turns < link_turns; scenario++) {
        uint64_t random = kit_scatter(~(2 * (uint64_t)scenario + options->tuning));
        struct cluster_spec spec = draw_spec(options, setup, &random);
        struct cluster *cluster = cluster_create(&spec);
        struct analysis *analysis = start(cluster, setup);
        for (uint32_t turn = 0; turn < 600 && results->healthy_link_turns < link_turns; turn++) {
            struct turn input = cluster_turn(cluster, turn);
            const struct assessment *result = analysis_step(analysis, &input);
            cluster_retrace(cluster, analysis, result);
            results->healthy_link_turns += cluster->topo->device_count + cluster->fabric_links;
            for (uint32_t i = 0; i < result->event_count; i++) {
                results->healthy_incidents += !result->events[i]->cleared;
                if (!result->events[i]->cleared && options->verbose)
                    explain_incident(cluster, scenario, result->events[i], false);
            }
        }
        analysis_destroy(analysis);
        cluster_destroy(cluster);
    }
}

static double percent(uint32_t part, uint32_t whole)
{
    return whole > 0 ? 100.0 * part / whole : NAN;
}

static struct score total_of(const struct results *results, enum group group)
{
    struct score total = {0};
    for (enum symptom symptom = 0; symptom < SYMPTOMS; symptom++) {
        total.faults += results->scores[group][symptom].faults;
        total.found += results->scores[group][symptom].found;
        total.identified += results->scores[group][symptom].identified;
    }
    return total;
}

static uint32_t median_turns(const struct score *score)
{
    uint32_t turns = 0;
    for (uint32_t seen = 0; 2 * seen < score->found;)
        seen += score->delays[++turns];
    return turns;
}

static void print_results(const struct setup *setup, const struct results *results)
{
    printf("\n%s\n  %-28s %7s %10s %8s %11s\n", setup->name, "", "faults", "precision", "recall",
           "identified");
    for (enum group group = 0; group < GROUPS; group++) {
        struct score total = total_of(results, group);
        printf("  %-28s %7u %9.1f%% %7.1f%% %10.1f%%\n", group_names[group], total.faults,
               percent(total.found, total.found + results->false_incidents[group]),
               percent(total.found, total.faults), percent(total.identified, total.found));
    }
    printf("  %-28s   access: found, median turns, in time     fabric: the same\n", "");
    for (enum symptom symptom = 0; symptom < (setup->shape != NULL ? SYMPTOMS : LOSS_SLIGHT); symptom++) {
        printf("  %-28s", symptoms[symptom].name);
        for (enum group group = ACCESS; group <= FABRIC; group++) {
            const struct score *score = &results->scores[group][symptom];
            printf("   %6u/%-6u %9u ", score->found, score->faults, median_turns(score));
            if (symptoms[symptom].deadline_turns > 0)
                printf("%11.1f%%", percent(score->in_time, score->faults));
            else
                printf("%12s", "");
        }
        putchar('\n');
    }
    printf("  identified on healthy equipment: %u; GOOD in %u of %u turns with 1%% or more lost on a link\n",
           results->wrongly_identified, results->good_lossy_turns, results->lossy_turns);
    printf("  false incidents in %llu healthy link-turns: %u\n",
           (unsigned long long)results->healthy_link_turns, results->healthy_incidents);
    fflush(stdout);
}

static bool meets_targets(const struct results *results)
{
    static const double targets[] = {[ACCESS] = 99, [FABRIC] = 98};
    bool met = results->healthy_incidents == 0;
    for (enum group group = ACCESS; group <= FABRIC; group++) {
        struct score total = total_of(results, group);
        uint32_t due = 0;
        uint32_t in_time = 0;
        for (enum symptom symptom = 0; symptom < SYMPTOMS; symptom++) {
            due += symptoms[symptom].deadline_turns > 0 ? results->scores[group][symptom].faults : 0;
            in_time += results->scores[group][symptom].in_time;
        }
        met = met && percent(total.found, total.faults) >= targets[group] &&
              percent(in_time, due) >= targets[group] &&
              percent(total.found, total.found + results->false_incidents[group]) >= targets[group];
    }
    return met;
}

static void add_results(struct results *sum, const struct results *more)
{
    for (enum group group = 0; group < GROUPS; group++) {
        sum->false_incidents[group] += more->false_incidents[group];
        for (enum symptom symptom = 0; symptom < SYMPTOMS; symptom++) {
            struct score *score = &sum->scores[group][symptom];
            const struct score *other = &more->scores[group][symptom];
            score->faults += other->faults;
            score->found += other->found;
            score->identified += other->identified;
            score->in_time += other->in_time;
            for (uint32_t turns = 0; turns <= MAX_DELAY_TURNS; turns++)
                score->delays[turns] += other->delays[turns];
        }
    }
    sum->healthy_link_turns += more->healthy_link_turns;
    sum->healthy_incidents += more->healthy_incidents;
    sum->wrongly_identified += more->wrongly_identified;
    sum->lossy_turns += more->lossy_turns;
    sum->good_lossy_turns += more->good_lossy_turns;
}

static void run_shapes(const struct options *options, enum tracing tracing)
{
    struct results all = {0};
    struct setup setup = {tracing == TRACE_BOTH_WAYS ? "all shapes" : "all shapes, replies untraced",
                          DETECTOR_ROBUST, PLAN_SPARSE, tracing, NULL};
    printf("\n%s: found/faults+false on access links, fabric links and equipment; wrongly identified; false "
           "when healthy\n",
           setup.name);
    for (uint32_t i = 0; i < MON_COUNT(fabric_shapes); i++) {
        struct results results = {0};
        setup.shape = &fabric_shapes[i];
        if (options->only_shape != 0 && options->only_shape != i + 1)
            continue;
        for (uint32_t scenario = 0; scenario < options->shape_scenarios; scenario++)
            run_scenario(options, &setup, options->seed + 1000 * i + scenario, &results);
        run_healthy(options, &setup, options->healthy_millions * (uint64_t)10000, &results);
        printf("  %-28s", setup.shape->name);
        for (enum group group = 0; group < GROUPS; group++)
            printf(" %4u/%u+%-4u", total_of(&results, group).found, total_of(&results, group).faults,
                   results.false_incidents[group]);
        printf(" %4u %4u\n", results.wrongly_identified, results.healthy_incidents);
        fflush(stdout);
        add_results(&all, &results);
    }
    print_results(&setup, &all);
}

int main(int argc, char **argv)
{
    struct options options = {.scenarios = 600,
                              .seed = 10000,
                              .max_devices = 4096,
                              .healthy_millions = 100,
                              .shape_scenarios = 100};
    const struct tool_option table[] = {
        {"--scenarios N", "scenarios with faults (600)", .u32 = &options.scenarios, .max = 1000000},
        {"--seed N", "the first scenario's number (10000)", .u32 = &options.seed, .max = INT32_MAX},
        {"--max-devices N", "the largest cluster, from 8 (4096)", .u32 = &options.max_devices, .max = 4096},
        {"--healthy N",
         "millions of healthy link-turns (100); a fiftieth for the other set-ups, a hundredth for each shape",
         .u32 = &options.healthy_millions, .max = 100000},
        {"--setup N", "only this set-up, from 1", .u32 = &options.only_setup, .max = MON_COUNT(setups)},
        {"--shape N", "only this shape of fabric, from 1", .u32 = &options.only_shape,
         .max = MON_COUNT(fabric_shapes)},
        {"--shape-scenarios N", "scenarios for each shape (100)", .u32 = &options.shape_scenarios,
         .max = 1000},
        {"--tuning", "the seeds and noise shapes kept for tuning", .flag = &options.tuning},
        {"--check", "exit 1 if the first set-up misses a target", .flag = &options.check},
        {"-v, --verbose", "list each miss, false incident and false GOOD, and all of a single scenario",
         .flag = &options.verbose},
    };
    struct tool_command_line line = {.usage = "bench_accuracy [OPTION...]", TOOL_OPTIONS(table)};
    int status;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    options.max_devices = options.max_devices < 8 ? 8 : options.max_devices;
    printf("Synthetic clusters of 8 to %u devices; %u scenarios of %d turns.\n", options.max_devices,
           options.scenarios, TURNS);
    bool met = true;
    for (uint32_t i = 0; i < MON_COUNT(setups); i++) {
        struct results results = {0};
        if (options.only_shape != 0 || options.scenarios == 0 ||
            (options.only_setup != 0 && options.only_setup != i + 1))
            continue;
        for (uint32_t scenario = 0; scenario < options.scenarios; scenario++)
            run_scenario(&options, &setups[i], options.seed + scenario, &results);
        run_healthy(&options, &setups[i], options.healthy_millions * (uint64_t)(i == 0 ? 1000000 : 20000),
                    &results);
        print_results(&setups[i], &results);
        met = met && (i > 0 || meets_targets(&results));
    }
    for (enum tracing tracing = TRACE_BOTH_WAYS; options.only_setup == 0 && tracing <= TRACE_REQUESTS;
         tracing++)
        run_shapes(&options, tracing);
    return options.check && !met ? MON_EXIT_BAD : MON_EXIT_GOOD;
}
