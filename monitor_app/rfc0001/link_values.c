/* Each access link's latency and pass rate, from the tasks inside its domain (RFC 0001, section 6.4). */
#include <math.h>
#include <stdlib.h>

#include "solver.h"
#include "turn_view.h"

static bool is_inner(const struct task *task)
{
    return task->planned && !task->crosses;
}

static void solve_domain(struct link_values *state, const struct topology *topo, uint32_t domain)
{
    uint32_t first = state->first[domain];
    solver_solve(state->solver, state->equations + first, state->values + first,
                 state->first[domain + 1] - first, state->unknowns, topo->domains[domain].device_count);
}

static void find_solvable(struct link_values *state, struct turn_view *view)
{
    const struct topology *topo = view->topo;
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        for (uint32_t i = state->first[d]; i < state->first[d + 1]; i++)
            state->values[i] = 0;
        solve_domain(state, topo, d);
        for (uint32_t i = 0; i < topo->domains[d].device_count; i++)
            view->links[topo->domains[d].devices[i]].solvable = !isnan(state->unknowns[i]);
    }
}

static void list_equations(struct link_values *state, struct turn_view *view)
{
    const struct topology *topo = view->topo;
    free(state->first);
    uint32_t *first = state->first = mon_calloc((size_t)topo->domain_count + 2, sizeof(*first));
    uint32_t *position = mon_calloc(topo->device_count, sizeof(*position));
    for (uint32_t t = 0; t < view->task_count; t++) {
        if (is_inner(&view->tasks[t]))
            first[topo->devices[view->tasks[t].flow.from].domain + 2]++;
    }
    for (uint32_t d = 0; d < topo->domain_count; d++) {
        first[d + 2] += first[d + 1];
        for (uint32_t i = 0; i < topo->domains[d].device_count; i++)
            position[topo->domains[d].devices[i]] = i;
    }
    uint32_t count = first[topo->domain_count + 1];
    state->tasks = mon_realloc(state->tasks, count, sizeof(*state->tasks));
    state->equations = mon_realloc(state->equations, count, sizeof(*state->equations));
    state->values = mon_realloc(state->values, count, sizeof(*state->values));
    state->unknowns = mon_realloc(state->unknowns, topo->device_count, sizeof(*state->unknowns));
    for (uint32_t t = 0; t < view->task_count; t++) {
        struct flow flow = view->tasks[t].flow;
        if (!is_inner(&view->tasks[t]))
            continue;
        uint32_t at = first[topo->devices[flow.from].domain + 1]++;
        state->tasks[at] = t;
        state->equations[at] = (struct equation){position[flow.from], position[flow.to]};
    }
    free(position);
    find_solvable(state, view);
}

static bool is_cut_off(const struct device_state *device)
{
    return device->all_lost > 0 && device->all_lost == device->measured;
}

/* A task that lost everything has no logarithm. It gives a pass rate of 0 to the end that explains it. */
static void blame_total_loss(struct turn_view *view, struct flow flow)
{
    const uint32_t ends[] = {flow.from, flow.to};
    for (size_t i = 0; i < MON_COUNT(ends); i++) {
        const struct device_state *own = &view->devices[ends[i]];
        const struct device_state *other = &view->devices[ends[1 - i]];
        struct link_result *link = &view->links[ends[i]];
        bool other_explains =
            is_cut_off(other) && (!is_cut_off(own) || (own->all_lost == 1 && other->all_lost > 1));
        if (link->solvable && !other_explains && (is_cut_off(own) || isnan(link->pass_rate)))
            link->pass_rate = 0;
    }
}

static void solve_latencies(struct link_values *state, struct turn_view *view, uint32_t d)
{
    const struct topo_domain *domain = &view->topo->domains[d];
    for (uint32_t i = state->first[d]; i < state->first[d + 1]; i++)
        state->values[i] = view->tasks[state->tasks[i]].now.p99_us;
    solve_domain(state, view->topo, d);
    /* A negative time, beyond rounding, shows that the equations disagree. */
    for (uint32_t i = 0; i < domain->device_count; i++)
        view->links[domain->devices[i]].latency_us =
            state->unknowns[i] > -1e-6 ? fabs(state->unknowns[i]) : NAN;
}

static void solve_pass_rates(struct link_values *state, struct turn_view *view, uint32_t d)
{
    const struct topo_domain *domain = &view->topo->domains[d];
    for (uint32_t i = state->first[d]; i < state->first[d + 1]; i++) {
        const struct summary *now = &view->tasks[state->tasks[i]].now;
        state->values[i] = reduce_all_lost(now) ? NAN : reduce_log_pass_rate(now);
    }
    solve_domain(state, view->topo, d);
    for (uint32_t i = 0; i < domain->device_count; i++)
        view->links[domain->devices[i]].pass_rate = state->unknowns[i] > 0 ? 1 : exp2(state->unknowns[i]);
    for (uint32_t i = state->first[d]; i < state->first[d + 1]; i++) {
        if (reduce_all_lost(&view->tasks[state->tasks[i]].now))
            blame_total_loss(view, view->tasks[state->tasks[i]].flow);
    }
}

void link_values_solve(struct link_values *state, struct turn_view *view)
{
    if (state->solver == NULL)
        state->solver = solver_create();
    if (state->first == NULL || state->plan_revision != view->plan_revision)
        list_equations(state, view);
    state->plan_revision = view->plan_revision;
    for (uint32_t d = 0; d < view->topo->domain_count; d++) {
        solve_latencies(state, view, d);
        solve_pass_rates(state, view, d);
    }
}

void link_values_free(struct link_values *state)
{
    if (state->solver != NULL)
        solver_destroy(state->solver);
    free(state->first);
    free(state->tasks);
    free(state->equations);
    free(state->values);
    free(state->unknowns);
}
