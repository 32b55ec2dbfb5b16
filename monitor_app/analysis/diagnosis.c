/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The default detector. Each test's picks are judged, and become incidents: one for each site, open until
 * every symptom has been gone for a while. What is not raised, or that nothing explains, keeps the verdict
 * from GOOD.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "evidence.h"
#include "suspects.h"

#define UNEXPLAINED_SITE UINT64_MAX

static const struct symptom *const symptoms[SYMPTOM_COUNT] = {&loss_symptom, &delay_symptom};

/* One symptom of an incident. */
struct claim {
    struct finding finding;
    struct index_list tasks;
    double memory;
    uint32_t quiet_turns;
};

struct open_case {
    struct incident *incident;
    uint64_t *sites; /* its own, then its rivals' */
    uint32_t site_count;
    uint32_t relapses;
    bool partial;
    struct claim claims[SYMPTOM_COUNT];
};

/* Steps are kept modulo 2^32. */
struct task_notes {
    uint32_t spoken_step[SYMPTOM_COUNT]; /* a pick accounted for it */
    uint32_t sure_step[SYMPTOM_COUNT];
    uint8_t sure_turns[SYMPTOM_COUNT];
    uint8_t unexplained_turns[SYMPTOM_COUNT];
};

struct diagnosis {
    struct turn_view *view;
    struct incident_log *log;
    void *records[SYMPTOM_COUNT];
    struct cover covers[SYMPTOM_COUNT];
    struct task_notes *notes;
    uint32_t note_capacity;
    struct inference inference;
    struct open_case *cases;
    uint32_t case_count;
    uint32_t case_capacity;
    struct index_map case_by_site;
    struct index_map doubted; /* by site, in this turn: for how many turns in a row */
    struct index_map doubted_before;
    char lingering[VERDICT_DOUBT_SIZE]; /* the last doubt that outlasted a burst */
    uint32_t lingering_turns;
    struct index_map cleared_at; /* by site: the step, modulo 2^31 */
    struct index_map relapses;
    struct index_list struck;
};

struct diagnosis *diagnosis_create(struct turn_view *view, struct incident_log *log)
{
    struct diagnosis *diagnosis = mon_calloc(1, sizeof(*diagnosis));
    diagnosis->view = view;
    diagnosis->log = log;
    for (int s = 0; s < SYMPTOM_COUNT; s++)
        diagnosis->records[s] = symptoms[s]->create(view);
    return diagnosis;
}

static void free_case(struct open_case *open)
{
    for (int s = 0; s < SYMPTOM_COUNT; s++)
        index_list_free(&open->claims[s].tasks);
    free(open->sites);
}

void diagnosis_destroy(struct diagnosis *diagnosis)
{
    for (uint32_t i = 0; i < diagnosis->case_count; i++)
        free_case(&diagnosis->cases[i]);
    for (int s = 0; s < SYMPTOM_COUNT; s++) {
        symptoms[s]->destroy(diagnosis->records[s]);
        free(diagnosis->covers[s].counts);
        free(diagnosis->covers[s].sizes);
    }

    inference_free(&diagnosis->inference);
    index_map_free(&diagnosis->case_by_site);
    index_map_free(&diagnosis->doubted);
    index_map_free(&diagnosis->doubted_before);
    index_map_free(&diagnosis->cleared_at);
    index_map_free(&diagnosis->relapses);
    index_list_free(&diagnosis->struck);
    free(diagnosis->notes);
    free(diagnosis->cases);
    free(diagnosis);
}

static bool is_unexplained(const struct open_case *open)
{
    return open->sites[0] > UNEXPLAINED_SITE - SYMPTOM_COUNT;
}

static void cover_task(struct cover *cover, const struct open_case *open, int symptom, uint32_t task)
{
    if (cover->counts[task] < UINT8_MAX)
        cover->counts[task]++;
    if (!is_unexplained(open))
        cover->sizes[task] = fmaxf(cover->sizes[task], (float)open->claims[symptom].finding.size);
}

/* A task that has left the plan or its path says no more about its fault. */
static void stake_claims(struct diagnosis *diagnosis)
{
    const struct turn_view *view = diagnosis->view;
    index_map_free(&diagnosis->case_by_site);
    for (int s = 0; s < SYMPTOM_COUNT; s++) {
        struct cover *cover = &diagnosis->covers[s];
        free(cover->counts);
        free(cover->sizes);
        *cover = (struct cover){mon_calloc(view->task_count, 1), mon_calloc(view->task_count, sizeof(float))};
    }
    for (uint32_t c = 0; c < diagnosis->case_count; c++) {
        struct open_case *open = &diagnosis->cases[c];
        for (uint32_t i = 0; i < open->site_count; i++)
            index_map_put(&diagnosis->case_by_site, open->sites[i], c);
        for (int s = 0; s < SYMPTOM_COUNT; s++) {
            struct index_list *tasks = &open->claims[s].tasks;
            uint32_t kept = 0;
            for (uint32_t i = 0; i < tasks->count; i++) {
                const struct task *task = &view->tasks[tasks->items[i]];
                if (!task->planned || (task->rerouted && open->incident->layer == LAYER_FABRIC))
                    continue;
                cover_task(&diagnosis->covers[s], open, s, tasks->items[i]);
                tasks->items[kept++] = tasks->items[i];
            }
            tasks->count = kept;
        }
    }
}

/* Into `struck`: the measured tasks of a claim that no other accounts for, or else all that were measured. */
static void list_witnesses(struct diagnosis *diagnosis, const struct open_case *open, int symptom)
{
    const struct index_list *tasks = &open->claims[symptom].tasks;
    diagnosis->struck.count = 0;
    for (int shared = 0; shared < 2 && diagnosis->struck.count == 0; shared++) {
        for (uint32_t i = 0; i < tasks->count; i++) {
            const struct task *task = &diagnosis->view->tasks[tasks->items[i]];
            if (task->now.sent > 0 && !task->maintenance &&
                (shared || diagnosis->covers[symptom].counts[tasks->items[i]] == 1))
                index_list_add(&diagnosis->struck, tasks->items[i]);
        }
    }
}

static bool has_ended(struct diagnosis *diagnosis, struct open_case *open, int symptom)
{
    struct claim *claim = &open->claims[symptom];
    enum certainty certainty = CERTAINTY_NONE;
    list_witnesses(diagnosis, open, symptom);
    bool placed = is_unexplained(open) && diagnosis->struck.count > 0 &&
                  diagnosis->covers[symptom].sizes[diagnosis->struck.items[0]] > 0;
    if (claim->finding.certainty == CERTAINTY_NONE || placed)
        return true;
    if (claim->tasks.count > 0 && diagnosis->struck.count == 0)
        return false;
    if (claim->tasks.count > 0)
        certainty = symptoms[symptom]->follow(diagnosis->records[symptom], &claim->finding,
                                              &diagnosis->struck, &claim->memory);
    claim->quiet_turns = certainty == CERTAINTY_SURE ? 0 : claim->quiet_turns + 1;
    return certainty == CERTAINTY_NONE &&
           claim->quiet_turns >= (uint64_t)diagnosis->view->settings.thresholds.clear_turns << open->relapses;
}

static void close_case(struct diagnosis *diagnosis, struct open_case *open)
{
    for (int s = 0; s < SYMPTOM_COUNT; s++) {
        const struct index_list *tasks = &open->claims[s].tasks;
        for (uint32_t i = 0; i < tasks->count; i++) {
            if (diagnosis->covers[s].counts[tasks->items[i]] == 1)
                symptoms[s]->forget(diagnosis->records[s], tasks->items[i]);
        }
    }
    index_map_put(&diagnosis->cleared_at, open->sites[0], diagnosis->view->step & INT32_MAX);
    index_map_put(&diagnosis->relapses, open->sites[0], open->relapses);
    incident_log_clear(diagnosis->log, open->incident);
    free_case(open);
}

/* Another symptom joins an incident in silence, but a link that dies is raised again. */
static void notice_death(struct diagnosis *diagnosis, struct open_case *open)
{
    struct incident *old = open->incident;
    list_witnesses(diagnosis, open, SYMPTOM_LOSS);
    if (old->kind == INCIDENT_DOWN || old->kind == INCIDENT_CONFIG || open->partial || is_unexplained(open) ||
        !loss_is_total(diagnosis->records[SYMPTOM_LOSS], &diagnosis->struck))
        return;
    struct incident draft = *old;
    draft.kind = INCIDENT_DOWN;
    draft.evidence = (struct evidence){
        .loss_rate = 1, .delay_us = NAN, .baseline_us = NAN, .paths = diagnosis->struck.count};
    draft.suspects = memcpy(mon_calloc(old->suspect_count, sizeof(struct suspect)), old->suspects,
                            old->suspect_count * sizeof(struct suspect));
    incident_log_clear(diagnosis->log, old);
    open->incident = incident_log_adopt(diagnosis->log, &draft);
    open->claims[SYMPTOM_LOSS].finding.size = 1;
}

static void follow_cases(struct diagnosis *diagnosis)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < diagnosis->case_count; i++) {
        struct open_case *open = &diagnosis->cases[i];
        bool ended = has_ended(diagnosis, open, SYMPTOM_LOSS);
        if (has_ended(diagnosis, open, SYMPTOM_DELAY) && ended) {
            close_case(diagnosis, open);
            continue;
        }
        notice_death(diagnosis, open);
        diagnosis->cases[kept++] = *open;
    }
    if (kept < diagnosis->case_count) {
        diagnosis->case_count = kept;
        stake_claims(diagnosis);
    }
}

static void add_site(struct diagnosis *diagnosis, struct open_case *open, uint64_t site)
{
    open->sites = mon_realloc(open->sites, open->site_count + 1, sizeof(*open->sites));
    open->sites[open->site_count++] = site;
    index_map_put(&diagnosis->case_by_site, site, (uint32_t)(open - diagnosis->cases));
}

/* The second link of a cable that is only guessed has a site of its own. */
static uint64_t other_site(const struct network *net, struct part part)
{
    return suspects_site(net, part.kind == PART_CABLE && part.other != NET_UNKNOWN
                                  ? (struct part){PART_LINK, part.other, 0, 0}
                                  : part);
}

static struct open_case *open_new_case(struct diagnosis *diagnosis, struct incident *draft, uint64_t site)
{
    const struct turn_view *view = diagnosis->view;
    uint32_t relapses = index_map_get(&diagnosis->relapses, site);
    uint64_t turns_since = (view->step - index_map_get(&diagnosis->cleared_at, site)) & INT32_MAX;
    bool relapse = relapses != LOOKUP_NONE &&
                   turns_since <= (uint64_t)view->settings.thresholds.clear_turns * RELAPSE_MEMORY;
    suspects_add_congestion(draft, view, &diagnosis->struck);
    LOOKUP_GROW(diagnosis->cases, diagnosis->case_capacity, diagnosis->case_count + 1);
    struct open_case *open = &diagnosis->cases[diagnosis->case_count++];
    *open = (struct open_case){incident_log_adopt(diagnosis->log, draft),
                               .relapses = relapse ? relapses + (relapses < MOST_RELAPSES) : 0};
    add_site(diagnosis, open, site);
    return open;
}

/* Adds the tasks in `struck` that it lacks. */
static void extend_claim(struct diagnosis *diagnosis, struct open_case *open, int symptom,
                         const struct finding *finding)
{
    struct claim *claim = &open->claims[symptom];
    bool *has = mon_calloc(diagnosis->view->task_count, sizeof(*has));
    if (claim->finding.certainty == CERTAINTY_NONE)
        claim->finding = *finding;
    else if (symptom == SYMPTOM_DELAY || finding->test == TEST_SUDDEN)
        claim->finding.size = fmax(claim->finding.size, finding->size);
    for (uint32_t i = 0; i < claim->tasks.count; i++)
        has[claim->tasks.items[i]] = true;
    for (uint32_t i = 0; i < diagnosis->struck.count; i++) {
        if (has[diagnosis->struck.items[i]])
            continue;
        index_list_add(&claim->tasks, diagnosis->struck.items[i]);
        cover_task(&diagnosis->covers[symptom], open, symptom, diagnosis->struck.items[i]);
    }
    free(has);
}

static struct incident draft_of(const struct diagnosis *diagnosis, struct part part, int symptom,
                                const struct finding *finding, bool whole)
{
    /* A cable that is dead is dead both ways. */
    bool one_sided = finding->dead && (part.kind == PART_SENDER || part.kind == PART_RESPONDER);
    enum incident_kind kind =
        symptom == SYMPTOM_DELAY
            ? (finding->loaded && part.kind < PART_FIRST_WIDE ? INCIDENT_CONGESTION : INCIDENT_LATENCY)
        : one_sided              ? INCIDENT_CONFIG
        : finding->dead && whole ? INCIDENT_DOWN
                                 : INCIDENT_LOSS;
    struct incident draft = suspects_draft(diagnosis->view, part, kind);
    *(symptom == SYMPTOM_LOSS ? &draft.evidence.loss_rate : &draft.evidence.delay_us) = finding->size;
    draft.evidence.baseline_us = finding->baseline_us;
    draft.evidence.paths = diagnosis->struck.count;
    draft.evidence.tail_only = symptom == SYMPTOM_DELAY && finding->test == TEST_TAIL;
    if (one_sided)
        incident_set_cause(&draft, "probes pass only in one direction, as through a firewall");
    else if (!whole)
        incident_set_cause(&draft, "it strikes only some flows");
    return draft;
}

static bool is_fabric_link(struct part part)
{
    return part.kind == PART_LINK || part.kind == PART_CABLE || part.kind == PART_UNSEEN;
}

/* Adds the doubts about the traces themselves to a link's rivals. Returns whether it may be a switch. */
static bool add_untraceable_rivals(const struct diagnosis *diagnosis, const struct pick *pick,
                                   struct index_list *rivals)
{
    const struct turn_view *view = diagnosis->view;
    const struct inference *inference = &diagnosis->inference;
    struct part part = view->parts.items[pick->part];
    if (part.kind != PART_LINK && part.kind != PART_CABLE)
        return false;
    uint32_t leaf = network_leaf_of(&view->net, part.index);
    bool unsure = view->moves.restless ||
                  (view->net.descent_in_doubt &&
                   (!pick_is_whole(pick) || view->net.links[part.index].reverse == NET_UNKNOWN));
    for (uint32_t i = 0; unsure && i < view->parts.count; i++) {
        struct part wide = view->parts.items[i];
        if (leaf != TOPO_NONE
                ? wide.kind == PART_BUNDLE && wide.index == leaf
                : wide.kind == PART_POD && wide.index == view->net.pods[view->net.links[part.index].domain])
            index_list_add(rivals, i);
    }
    /* Where traces cannot join a switch's ports, its fault looks like one on a link of each leaf below it. */
    uint32_t before = rivals->count;
    uint32_t leaves = 0;
    for (uint32_t d = 0; leaf != TOPO_NONE && d < view->topo->domain_count; d++)
        leaves += view->net.pods[d] == view->net.pods[leaf];
    bool unjoined = view->net.descent_in_doubt || view->net.links[part.index].tail == TOPO_NONE;
    for (uint32_t i = 0; unjoined && i < inference->pick_count; i++) {
        if (is_fabric_link(view->parts.items[inference->picks[i].part]))
            index_list_add(rivals, inference->picks[i].part);
    }
    bool many = rivals->count - before > 2 && 2 * (rivals->count - before) > leaves && leaves > 0;
    rivals->count = many ? rivals->count : before;
    return many;
}

/* Whether a delay that was always there is a length of cable: on all the uplinks of a leaf, or on many links.
 */
static bool is_by_design(const struct diagnosis *diagnosis, struct part part, const struct finding *finding)
{
    const struct parts *parts = &diagnosis->view->parts;
    const struct inference *inference = &diagnosis->inference;
    if (part.kind == PART_BUNDLE || part.kind == PART_POD || part.kind == PART_FABRIC)
        return finding->test == TEST_OFFSET;
    uint32_t links = 0;
    for (uint32_t i = 0; is_fabric_link(part) && i < inference->pick_count; i++)
        links += is_fabric_link(parts->items[inference->picks[i].part]);
    return finding->test == TEST_OFFSET && links >= CROWD_LEAST &&
           2 * links * CROWD_SHARE >= parts->kind_counts[PART_LINK];
}

struct hearsay {
    uint32_t covered; /* of the struck tasks: by an incident of about this size */
    uint32_t muted;
    uint32_t sure_turns;
};

static struct hearsay note_struck(struct diagnosis *diagnosis, int symptom, const struct finding *finding)
{
    struct turn_view *view = diagnosis->view;
    const struct inference *inference = &diagnosis->inference;
    struct hearsay hearsay = {0};
    uint32_t step = (uint32_t)view->step;
    for (uint32_t i = 0; i < inference->shared.count; i++)
        diagnosis->notes[inference->shared.items[i]].spoken_step[symptom] = step;
    diagnosis->struck.count = 0;
    for (const struct witness *witness = inference->witnesses;
         witness < inference->witnesses + inference->witness_count; witness++) {
        struct task_notes *notes = &diagnosis->notes[witness->task];
        if (!witness->struck)
            continue;
        index_list_add(&diagnosis->struck, witness->task);
        notes->spoken_step[symptom] = step;
        hearsay.covered += WORSE_FACTOR * diagnosis->covers[symptom].sizes[witness->task] >= finding->size;
        hearsay.muted += view->tasks[witness->task].maintenance;
        if (finding->certainty == CERTAINTY_SURE && notes->sure_step[symptom] != step) {
            uint32_t turns = step - notes->sure_step[symptom] < 32 ? notes->sure_turns[symptom] : 0;
            notes->sure_turns[symptom] = (uint8_t)(turns + (turns < RIVAL_TURNS));
            notes->sure_step[symptom] = step;
        }
        if (finding->certainty == CERTAINTY_SURE && notes->sure_turns[symptom] > hearsay.sure_turns)
            hearsay.sure_turns = notes->sure_turns[symptom];
    }
    return hearsay;
}

static void doubt(struct diagnosis *diagnosis, struct incident *draft, uint64_t site, const char *why)
{
    uint32_t before = index_map_get(&diagnosis->doubted_before, site);
    uint32_t turns = before == LOOKUP_NONE ? 1 : before + 1;
    if (turns > BURST_TURNS && draft->kind == INCIDENT_LOSS) {
        incident_describe(draft, diagnosis->lingering, sizeof(diagnosis->lingering));
        diagnosis->lingering_turns = LINGERING_TURNS;
    }
    if (index_map_get(&diagnosis->doubted, site) == LOOKUP_NONE)
        incident_log_doubt(diagnosis->log, draft, why);
    else
        free(draft->suspects);
    index_map_put(&diagnosis->doubted, site, turns);
}

/* Loss in clumps can drop out of the sudden test before the steady one has seen enough of it. */
static void let_doubt_linger(struct diagnosis *diagnosis)
{
    struct standing *standing = diagnosis->log->standing;
    if (diagnosis->lingering_turns == 0)
        return;
    diagnosis->lingering_turns--;
    if (standing->doubt_count == 0 && diagnosis->case_count == 0)
        standing_add_doubt(standing, "a few turns ago, %s", diagnosis->lingering);
}

static void notice_design(struct diagnosis *diagnosis, struct incident *draft, uint64_t site)
{
    incident_set_cause(draft, "it has been so from the start, as with longer cables");
    incident_log_notice(diagnosis->log, draft, site);
}

static void raise_pick(struct diagnosis *diagnosis, int symptom, const struct pick *pick,
                       const struct finding *finding, bool waited)
{
    const struct turn_view *view = diagnosis->view;
    struct part part = view->parts.items[pick->part];
    struct index_list rivals = {0};
    bool separable = infer_rivals(&diagnosis->inference, pick, &rivals);
    struct incident draft = draft_of(diagnosis, part, symptom, finding, pick_is_whole(pick));
    uint32_t known = LOOKUP_NONE;
    bool was_ambiguous = draft.ambiguous;
    uint32_t own_count = draft.suspect_count;
    bool by_design = false;
    for (uint32_t i = 0; i < rivals.count; i++) {
        by_design |= symptom == SYMPTOM_DELAY && is_fabric_link(part) &&
                     view->parts.items[rivals.items[i]].kind == PART_BUNDLE && finding->test == TEST_OFFSET;
        suspects_add_rival(&draft, view, view->parts.items[rivals.items[i]]);
        known = known != LOOKUP_NONE
                    ? known
                    : index_map_get(&diagnosis->case_by_site,
                                    suspects_site(&view->net, view->parts.items[rivals.items[i]]));
    }
    bool waits = separable && !waited && (was_ambiguous ? draft.suspect_count > own_count : draft.ambiguous);
    own_count = rivals.count;
    if (add_untraceable_rivals(diagnosis, pick, &rivals))
        draft.layer = LAYER_SWITCH;
    for (uint32_t i = own_count; i < rivals.count; i++)
        suspects_add_rival(&draft, view, view->parts.items[rivals.items[i]]);
    for (uint32_t i = 0; draft.layer == LAYER_SWITCH && i < draft.suspect_count; i++) {
        if (draft.suspects[i].device == TOPO_NONE)
            draft.suspects[i].switch_name[0] = '\0';
    }
    if (known != LOOKUP_NONE) {
        free(draft.suspects);
        extend_claim(diagnosis, &diagnosis->cases[known], symptom, finding);
    } else if (by_design) {
        notice_design(diagnosis, &draft, suspects_site(&view->net, part));
    } else if (waits) {
        doubt(diagnosis, &draft, suspects_site(&view->net, part), "not yet placed");
    } else {
        struct open_case *open = open_new_case(diagnosis, &draft, suspects_site(&view->net, part));
        open->partial = !pick_is_whole(pick);
        add_site(diagnosis, open, other_site(&view->net, part));
        for (uint32_t i = 0; i < rivals.count; i++)
            add_site(diagnosis, open, suspects_site(&view->net, view->parts.items[rivals.items[i]]));
        extend_claim(diagnosis, open, symptom, finding);
    }
    index_list_free(&rivals);
}

static void take_pick(struct diagnosis *diagnosis, int symptom, const struct hearing *hearing,
                      const struct pick *pick)
{
    struct turn_view *view = diagnosis->view;
    struct inference *inference = &diagnosis->inference;
    struct part part = view->parts.items[pick->part];
    infer_witnesses(inference, pick);
    struct finding finding = symptoms[symptom]->judge(hearing, inference->witnesses, inference->witness_count,
                                                      pick_is_whole(pick));
    if (finding.certainty == CERTAINTY_NONE)
        return;
    finding.wide = part.kind >= PART_FIRST_WIDE;
    struct hearsay hearsay = note_struck(diagnosis, symptom, &finding);
    uint32_t count = diagnosis->struck.count;
    uint64_t site = suspects_site(&view->net, part);
    uint32_t known = index_map_get(&diagnosis->case_by_site, site);
    known =
        known != LOOKUP_NONE ? known : index_map_get(&diagnosis->case_by_site, other_site(&view->net, part));
    if (known != LOOKUP_NONE && finding.certainty == CERTAINTY_SURE)
        extend_claim(diagnosis, &diagnosis->cases[known], symptom, &finding);
    if (known != LOOKUP_NONE || count == 0 || 2 * hearsay.covered >= count)
        return;
    /* A task that has just turned bad may only have moved to another path. */
    for (uint32_t i = 0; part.kind != PART_ACCESS && i < count; i++)
        view_ask_for_trace(view, diagnosis->struck.items[i], diagnosis->log);
    bool muted = 2 * hearsay.muted > count;
    bool by_design = symptom == SYMPTOM_DELAY && is_by_design(diagnosis, part, &finding);
    if (finding.certainty == CERTAINTY_SURE && !muted && !by_design &&
        view->settings.detector != DETECTOR_RFC) {
        raise_pick(diagnosis, symptom, pick, &finding, hearsay.sure_turns >= RIVAL_TURNS);
        return;
    }
    struct incident draft = draft_of(diagnosis, part, symptom, &finding, pick_is_whole(pick));
    if (by_design)
        notice_design(diagnosis, &draft, site);
    else
        doubt(diagnosis, &draft, site, muted ? "under a window" : "not yet raised");
}

/* One incident lists the links of all the tasks in `struck`, since nothing tells them apart. */
static void raise_unexplained(struct diagnosis *diagnosis, int symptom, const struct finding *finding)
{
    const struct turn_view *view = diagnosis->view;
    uint32_t known = index_map_get(&diagnosis->case_by_site, UNEXPLAINED_SITE - (uint64_t)symptom);
    if (known != LOOKUP_NONE) {
        extend_claim(diagnosis, &diagnosis->cases[known], symptom, finding);
        return;
    }
    struct flow first = view->tasks[diagnosis->struck.items[0]].flow;
    struct incident draft =
        draft_of(diagnosis, (struct part){PART_ACCESS, first.from, 0, 0}, symptom, finding, true);
    draft.suspect_count = 0;
    for (uint32_t i = 0; i < diagnosis->struck.count && i < MOST_FAULTS; i++) {
        const struct task *task = &view->tasks[diagnosis->struck.items[i]];
        draft.layer = task->crosses ? LAYER_FABRIC : draft.layer;
        for (enum path_direction way = PATH_REQUEST; task->crosses && way <= PATH_REPLY; way++) {
            struct net_route route = network_route(&view->net, task->flow, way);
            for (uint32_t k = 0; k < route.count; k++) {
                if (route.links[k] != NET_UNKNOWN)
                    suspects_add_rival(&draft, view, (struct part){PART_LINK, route.links[k], 0, 0});
            }
            for (int end = 0; !route.whole && end < 2; end++)
                suspects_add_rival(
                    &draft, view,
                    (struct part){PART_BUNDLE,
                                  view->topo->devices[end ? task->flow.to : task->flow.from].domain, 0, 0});
        }
        suspects_add_rival(&draft, view, (struct part){PART_ACCESS, task->flow.from, 0, 0});
        suspects_add_rival(&draft, view, (struct part){PART_ACCESS, task->flow.to, 0, 0});
    }
    incident_set_cause(&draft, "no part explains it: from %s port %u to %s%s",
                       view->topo->devices[first.from].ip, first.sport, view->topo->devices[first.to].ip,
                       diagnosis->struck.count > 1 ? ", and on other paths" : "");
    extend_claim(diagnosis, open_new_case(diagnosis, &draft, UNEXPLAINED_SITE - (uint64_t)symptom), symptom,
                 finding);
}

static void take_unexplained(struct diagnosis *diagnosis, int symptom, const struct index_list *stirring)
{
    struct turn_view *view = diagnosis->view;
    struct finding lasting = {0};
    diagnosis->struck.count = 0;
    for (uint32_t i = 0; i < stirring->count; i++) {
        uint32_t t = stirring->items[i];
        const struct task *task = &view->tasks[t];
        struct task_notes *notes = &diagnosis->notes[t];
        uint8_t *turns = &notes->unexplained_turns[symptom];
        bool spoken = (uint32_t)view->step - notes->spoken_step[symptom] <= LASTING_LOSS_TURNS &&
                      notes->spoken_step[symptom] != 0;
        struct finding finding = symptoms[symptom]->judge_alone(diagnosis->records[symptom], t);
        if (finding.certainty == CERTAINTY_NONE || spoken || diagnosis->covers[symptom].counts[t] > 0) {
            *turns = 0;
            continue;
        }
        if (*turns < UNEXPLAINED_TURNS)
            ++*turns;
        view_ask_for_trace(view, t, diagnosis->log);
        if (*turns == UNEXPLAINED_TURNS && finding.certainty == CERTAINTY_SURE && !task->maintenance &&
            view->settings.detector != DETECTOR_RFC) {
            index_list_add(&diagnosis->struck, t);
            lasting = finding;
            continue;
        }
        standing_add_doubt(diagnosis->log->standing, "%s, %s from %s port %u to %s",
                           task->maintenance ? "under a window" : "unexplained",
                           symptom == SYMPTOM_LOSS ? "loss" : "latency",
                           view->topo->devices[task->flow.from].ip, task->flow.sport,
                           view->topo->devices[task->flow.to].ip);
    }
    if (diagnosis->struck.count > 0)
        raise_unexplained(diagnosis, symptom, &lasting);
}

static void notice_crowds(struct diagnosis *diagnosis)
{
    const struct crowd *queued = delay_crowd(diagnosis->records[SYMPTOM_DELAY], TEST_STEP);
    const struct crowd *slower = delay_crowd(diagnosis->records[SYMPTOM_DELAY], TEST_OFFSET);
    const struct crowd *crowd = queued->devices.count > 0 ? queued : slower;
    if (crowd->devices.count == 0)
        return;
    struct incident draft = {.kind = crowd == queued ? INCIDENT_CONGESTION : INCIDENT_LATENCY,
                             .layer = LAYER_CLUSTER,
                             .evidence = {.loss_rate = NAN, .delay_us = crowd->delay_us, .baseline_us = NAN}};
    for (uint32_t i = 0; i < crowd->devices.count; i++)
        incident_add_access_link(&draft, diagnosis->view->topo, crowd->devices.items[i]);
    incident_set_cause(&draft,
                       crowd == queued
                           ? "%u devices are loaded together, as by a job"
                           : "%u devices are slower than the rest, as with other NICs or longer cables",
                       crowd->devices.count);
    suspects_add_congestion(&draft, diagnosis->view, &(struct index_list){0});
    incident_log_notice(diagnosis->log, &draft, UNEXPLAINED_SITE - (crowd == queued));
    diagnosis->log->standing->not_seen.loaded_devices = queued->devices.count;
}

/* The least loss is that of the link with the fewest probes. */
static void find_not_seen(const struct diagnosis *diagnosis, struct not_seen *unseen)
{
    const struct turn_view *view = diagnosis->view;
    const struct parts *parts = &view->parts;
    double least = 0;
    for (uint32_t link = 1; link < view->net.link_limit; link++) {
        uint32_t count = parts_crossings(parts, link);
        unseen->unprobed_links +=
            count == 0 && !(view->net.descent_in_doubt && view->net.links[link].descends);
        if (count > 0 && view->tasks[parts->tasks[parts->first_task[link]]].now.sent > 0)
            least = fmax(least, loss_least_shown(diagnosis->records[SYMPTOM_LOSS],
                                                 parts->tasks[parts->first_task[link]], count));
    }
    for (uint32_t t = 0; t < view->task_count; t += 1 + view->task_count / 4096) {
        if (view->tasks[t].now.sent > 0 && view->tasks[t].first_step == 1)
            least = fmax(least, loss_least_shown(diagnosis->records[SYMPTOM_LOSS], t,
                                                 view->devices[view->tasks[t].flow.from].measured));
    }
    double digit = pow(10, floor(log10(fmax(least, 1e-9))));
    unseen->least_loss = least > 0 ? fmax(ceil(least / digit) * digit, view->settings.thresholds.loss) : 0;
}

void diagnosis_add_turn(struct diagnosis *diagnosis)
{
    const struct turn_view *view = diagnosis->view;
    struct index_list stirring[SYMPTOM_COUNT][SYMPTOM_TESTS] = {0};
    LOOKUP_GROW(diagnosis->notes, diagnosis->note_capacity, view->task_count);
    index_map_free(&diagnosis->doubted_before);
    diagnosis->doubted_before = diagnosis->doubted;
    diagnosis->doubted = (struct index_map){0};
    stake_claims(diagnosis);
    for (int s = 0; s < SYMPTOM_COUNT; s++)
        symptoms[s]->add_turn(diagnosis->records[s], &diagnosis->covers[s], stirring[s]);
    follow_cases(diagnosis);
    for (int s = 0; s < SYMPTOM_COUNT; s++) {
        for (uint32_t test = 0; test < SYMPTOM_TESTS; test++) {
            struct hearing hearing = {diagnosis->records[s], test};
            /* Tasks differ too much from their peers for a few slow ones to mean anything. */
            enum part_kind first_partial = s == SYMPTOM_LOSS   ? PART_ACCESS
                                           : test == TEST_STEP ? PART_LINK
                                                               : PART_KINDS;
            /* Of two leaves, one that is slow moves all the tasks between them, and so shows only inside. */
            if (first_partial == PART_KINDS && view->topo->domain_count == 2)
                first_partial = PART_HOST;
            float stray_weight = s == SYMPTOM_LOSS && test == TEST_SLIGHT ? STRAY_WEIGHT / 2 : STRAY_WEIGHT;
            infer(&diagnosis->inference,
                  &(struct question){&view->parts, &stirring[s][test], symptoms[s]->weigh, &hearing,
                                     first_partial, stray_weight});
            for (uint32_t i = 0; i < diagnosis->inference.pick_count; i++)
                take_pick(diagnosis, s, &hearing, &diagnosis->inference.picks[i]);
        }
        take_unexplained(diagnosis, s, &stirring[s][s == SYMPTOM_LOSS ? TEST_STEADY : TEST_STEP]);
        for (uint32_t test = 0; test < SYMPTOM_TESTS; test++)
            index_list_free(&stirring[s][test]);
    }
    let_doubt_linger(diagnosis);
    notice_crowds(diagnosis);
    find_not_seen(diagnosis, &diagnosis->log->standing->not_seen);
    for (uint32_t i = 0; i < diagnosis->case_count; i++) {
        const struct open_case *open = &diagnosis->cases[i];
        if (!is_unexplained(open))
            rfc_repeat_alarms(view, open->incident, open->claims[SYMPTOM_DELAY].finding.threshold_us,
                              diagnosis->log);
    }
}
