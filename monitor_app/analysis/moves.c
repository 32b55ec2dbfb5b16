/* SPDX-License-Identifier: Apache-2.0 */
#include "moves.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "suspects.h"
#include "tuning.h"

enum {
    RESTLESS_TURNS = 64, /* a second move within this many is no routing event */
    RESTLESS_PATHS = 3,
    CONFIRMING_TRACES = 2,
    CERTAIN_DEPARTURES = 24, /* even sprayed traces do not all miss a link so often */
    RETURN_TRACE_TURNS = 16,
};

struct move {
    uint64_t step;
    bool repeated;
    bool pinned;  /* it is what shows that a link has gone */
    bool claimed; /* in this turn, by a vacancy */
};

/* A cable or switch that its paths have left. */
struct vacancy {
    uint64_t site;
    uint64_t seen_step;
    uint32_t turns;
    struct incident *incident;
};

/* By link, and then by switch. */
struct traffic {
    uint32_t staying;
    uint32_t left;
};

void moves_note(struct moves *moves, const struct path *path, uint64_t step)
{
    uint64_t key = flow_key(path->flow) << 1 | path->direction;
    uint32_t index = index_map_get(&moves->by_path, key);
    if (index == LOOKUP_NONE) {
        index = moves->count++;
        LOOKUP_GROW(moves->former, moves->capacities[0], moves->count);
        LOOKUP_GROW(moves->details, moves->capacities[1], moves->count);
        index_map_put(&moves->by_path, key, index);
    }
    struct move *move = &moves->details[index];
    struct path *former = &moves->former[index];
    move->repeated = former->hop_count > 0 && step < move->step + RESTLESS_TURNS && !move->pinned;
    move->step = step;
    if (move->pinned)
        return;
    *former = (struct path){path->flow, path->direction, path->hop_count,
                            mon_realloc(former->hops, path->hop_count, sizeof(*path->hops))};
    memcpy(former->hops, path->hops, path->hop_count * sizeof(*path->hops));
}

void moves_forget_moved(struct moves *moves, const struct topology *topo, uint32_t revision)
{
    for (uint32_t i = 0; i < moves->count; i++) {
        struct flow flow = moves->former[i].flow;
        if (topo->devices[flow.from].moved_revision > revision ||
            topo->devices[flow.to].moved_revision > revision)
            moves->former[i].hop_count = 0;
    }
}

/* A place is a link, or link_limit and a switch. */
static bool crosses(const struct network *net, struct net_route route, uint32_t place)
{
    for (uint32_t i = 0; i < route.count; i++) {
        if (route.links[i] != NET_UNKNOWN &&
            (route.links[i] == place || net->link_limit + net->links[route.links[i]].head == place))
            return true;
    }
    return false;
}

static struct net_route former_route(const struct network *net, uint32_t move)
{
    return net->routes[path_set_count(net->paths) + move];
}

static bool has_left(const struct moves *moves, const struct network *net, uint32_t move, uint32_t place)
{
    return crosses(net, former_route(net, move), place) &&
           !crosses(net, network_route(net, moves->former[move].flow, moves->former[move].direction), place);
}

static struct traffic *count_traffic(const struct moves *moves, const struct turn_view *view)
{
    const struct network *net = &view->net;
    struct traffic *traffic = mon_calloc((size_t)net->link_limit + net->switch_limit, sizeof(*traffic));
    for (uint32_t i = 1; i < net->link_limit; i++) {
        traffic[i].staying = parts_crossings(&view->parts, i);
        traffic[net->link_limit + net->links[i].head].staying += traffic[i].staying;
    }
    for (uint32_t move = 0; move < moves->count; move++) {
        struct net_route route = former_route(net, move);
        for (uint32_t i = 0; i < route.count; i++) {
            uint32_t places[] = {route.links[i], net->link_limit + net->links[route.links[i]].head};
            for (size_t k = 0; k < MON_COUNT(places) && route.links[i] != NET_UNKNOWN; k++)
                traffic[places[k]].left += has_left(moves, net, move, places[k]);
        }
    }
    return traffic;
}

/* Traces a path that has moved again, to see that it stays, and the others on the links that it left. */
static void ask_for_traces(const struct moves *moves, struct turn_view *view, struct incident_log *log)
{
    const struct parts *parts = &view->parts;
    for (uint32_t move = 0; move < moves->count; move++) {
        uint64_t age = view->step - moves->details[move].step;
        bool may_return = moves->details[move].pinned && (age + move) % RETURN_TRACE_TURNS == 0;
        if ((may_return || (age <= CONFIRMING_TRACES && !moves->restless)) &&
            log->retrace.count < RETRACES_PER_TURN)
            flow_list_add(&log->retrace, moves->former[move].flow);
        struct net_route route = former_route(&view->net, move);
        for (uint32_t i = 0; age <= RETURN_TRACE_TURNS && !moves->restless && i < route.count; i++) {
            for (uint32_t k = parts->first_task[route.links[i]]; k < parts->first_task[route.links[i] + 1];
                 k++)
                view_ask_for_trace(view, parts->tasks[k], log);
        }
    }
}

static struct vacancy *vacancy_at(struct moves *moves, uint64_t site)
{
    for (uint32_t i = 0; i < moves->vacancy_count; i++) {
        if (moves->vacancies[i].site == site)
            return &moves->vacancies[i];
    }
    LOOKUP_GROW(moves->vacancies, moves->vacancy_capacity, moves->vacancy_count + 1);
    moves->vacancies[moves->vacancy_count] = (struct vacancy){.site = site};
    return &moves->vacancies[moves->vacancy_count++];
}

static struct part cable_of(const struct network *net, uint32_t link)
{
    return (struct part){PART_CABLE, link, net->links[link].reverse, 0};
}

static bool is_empty(const struct traffic *traffic, uint32_t place)
{
    return traffic[place].staying == 0 && traffic[place].left > 0;
}

/* Claims the moves that left @place or @other. Returns how many had not been claimed. */
static uint32_t claim(struct moves *moves, const struct network *net, uint32_t place, uint32_t other)
{
    uint32_t fresh = 0;
    for (uint32_t move = 0; move < moves->count; move++) {
        if (!moves->details[move].claimed &&
            (has_left(moves, net, move, place) || has_left(moves, net, move, other))) {
            moves->details[move].claimed = true;
            fresh++;
        }
    }
    return fresh;
}

/* Whether every path that left @link went by the cable of @other too. */
static bool is_twin(const struct moves *moves, const struct network *net, uint32_t link, uint32_t other)
{
    for (uint32_t move = 0; move < moves->count; move++) {
        if (has_left(moves, net, move, link) && !has_left(moves, net, move, other))
            return false;
    }
    return true;
}

struct survey {
    struct traffic *traffic;
    struct index_list empty; /* links, those that most paths left first */
    double weight;           /* against a path having moved for no reason that shows */
};

/* The switch at an end of @link that other paths are leaving too, or TOPO_NONE. */
static uint32_t find_failing_switch(const struct network *net, const struct traffic *traffic, uint32_t link)
{
    const uint32_t ends[] = {net->links[link].head, net->links[link].tail};
    const struct traffic *back = &traffic[net->links[link].reverse];
    for (size_t i = 0; i < MON_COUNT(ends); i++) {
        if (ends[i] == TOPO_NONE || network_is_leaf(net, ends[i]))
            continue;
        struct traffic all = traffic[net->link_limit + ends[i]];
        int64_t others = (int64_t)all.left - traffic[link].left - back->left;
        if (others >= 2 && 4 * others >= (int64_t)all.staying - back->staying &&
            net->links[link].reverse != NET_UNKNOWN)
            return ends[i];
    }
    return TOPO_NONE;
}

static void follow_link(struct moves *moves, struct turn_view *view, const struct survey *survey,
                        uint32_t link, struct incident_log *log)
{
    const struct network *net = &view->net;
    uint32_t failing = find_failing_switch(net, survey->traffic, link);
    bool whole = failing != TOPO_NONE && is_empty(survey->traffic, net->link_limit + failing);
    struct part part = whole ? (struct part){PART_SWITCH, failing, 0, 0} : cable_of(net, link);
    uint32_t left = claim(moves, net, whole ? net->link_limit + failing : link, part.other);
    if (left == 0)
        return;
    struct vacancy *vacancy = vacancy_at(moves, suspects_site(net, part));
    bool sure = left >= CERTAIN_DEPARTURES ||
                (!moves->restless && left > 1 && left * survey->weight >= SURE_DEPARTURES);
    if (vacancy->incident == NULL && !sure)
        return;
    vacancy->turns = vacancy->seen_step + 1 >= view->step ? vacancy->turns + 1 : 1;
    vacancy->seen_step = view->step;
    if (vacancy->incident != NULL)
        return;
    struct incident draft = suspects_draft(view, part, INCIDENT_CAPACITY);
    for (uint32_t i = 0; !whole && i < survey->empty.count; i++) {
        if (is_twin(moves, net, link, survey->empty.items[i]))
            suspects_add_rival(&draft, view, cable_of(net, survey->empty.items[i]));
    }
    draft.evidence.paths = left;
    incident_set_cause(&draft, "every path has left it");
    bool muted = maintenance_covers(view, &draft);
    if (!muted && view->settings.detector != DETECTOR_RFC &&
        vacancy->turns >= (failing != TOPO_NONE && !whole ? SWITCH_WAIT_TURNS : SETTLING_TURNS))
        vacancy->incident = incident_log_adopt(log, &draft);
    else
        incident_log_doubt(log, &draft, muted ? "under a window" : "not yet raised");
}

static int compare_by_departures(const void *left, const void *right, void *context)
{
    const struct traffic *traffic = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return traffic[a].left != traffic[b].left ? (traffic[a].left < traffic[b].left ? 1 : -1)
                                              : (a > b) - (a < b);
}

static void survey_links(struct moves *moves, const struct turn_view *view, struct survey *survey)
{
    const struct network *net = &view->net;
    uint32_t idle = 0;
    uint32_t repeated = 0;
    uint32_t paths = 0;
    survey->traffic = count_traffic(moves, view);
    for (uint32_t i = 1; i < net->link_limit; i++) {
        paths += network_is_leaf(net, net->links[i].tail) ? survey->traffic[i].staying : 0;
        if (is_empty(survey->traffic, i))
            index_list_add(&survey->empty, i);
    }
    if (survey->empty.count > 0)
        qsort_r(survey->empty.items, survey->empty.count, sizeof(uint32_t), compare_by_departures,
                survey->traffic);
    for (uint32_t move = 0; move < moves->count; move++) {
        struct move *details = &moves->details[move];
        struct net_route route = former_route(net, move);
        details->claimed = details->pinned = false;
        for (uint32_t i = 0; i < route.count; i++)
            details->pinned |= is_empty(survey->traffic, route.links[i]) && !moves->restless;
        if (!details->pinned && view->step > details->step + MOVE_MEMORY_TURNS)
            moves->former[move].hop_count = details->repeated = 0;
        idle += !details->pinned && moves->former[move].hop_count > 0;
        repeated += details->repeated;
    }
    moves->restless = repeated >= RESTLESS_PATHS && 3 * repeated >= idle;
    survey->weight = log((paths + 2) / (1.0 + idle));
}

void moves_add_turn(struct moves *moves, struct turn_view *view, struct incident_log *log)
{
    struct survey survey = {0};
    if (moves->count == 0)
        return;
    survey_links(moves, view, &survey);
    ask_for_traces(moves, view, log);
    for (uint32_t i = 0; i < survey.empty.count && i < MOST_FAULTS; i++)
        follow_link(moves, view, &survey, survey.empty.items[i], log);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < moves->vacancy_count; i++) {
        struct vacancy vacancy = moves->vacancies[i];
        if (view->step <
            vacancy.seen_step + (vacancy.incident != NULL ? view->settings.thresholds.clear_turns : 1))
            moves->vacancies[kept++] = vacancy;
        else if (vacancy.incident != NULL)
            incident_log_clear(log, vacancy.incident);
    }
    moves->vacancy_count = kept;
    index_list_free(&survey.empty);
    free(survey.traffic);
}

void moves_free(struct moves *moves)
{
    for (uint32_t i = 0; i < moves->count; i++)
        free(moves->former[i].hops);
    free(moves->former);
    free(moves->details);
    free(moves->vacancies);
    index_map_free(&moves->by_path);
}
