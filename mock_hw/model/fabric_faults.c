/* The schedule of faults, and what it does to links and counters. */
#include "fabric_internal.h"

#include <stdlib.h>
#include <string.h>

static bool covers(const struct fabric *fabric, const struct fabric_fault *fault, uint32_t link)
{
    switch (fault->target) {
    case FABRIC_TARGET_LINK:
        return link == fault->index || (!fault->one_way && (link ^ 1) == fault->index);
    case FABRIC_TARGET_SWITCH:
        return fabric_link_to(fabric, link) == fault->index;
    case FABRIC_TARGET_HOST:
        return link / 2 / fabric->devices_per_host == fault->index;
    default:
        return true;
    }
}

static bool is_valid(const struct fabric *fabric, const struct fabric_fault *fault)
{
    const bool periodic = fault->kind == FABRIC_FAULT_DRIFT || fault->kind == FABRIC_FAULT_FLAP;
    const uint32_t targets = fault->target == FABRIC_TARGET_LINK     ? 2 * fabric->cables
                             : fault->target == FABRIC_TARGET_SWITCH ? fabric->switches
                             : fault->target == FABRIC_TARGET_HOST   ? fabric->hosts
                                                                     : 0;
    return (fault->target == FABRIC_TARGET_ALL || fault->index < targets) &&
           (!periodic || fault->period_ns > 0);
}

/* Marks at least the links that covers() accepts, without trying each of up to two million. */
static void mark_links(struct fabric *fabric, const struct fabric_fault *fault)
{
    bool *touches = fabric->schedule.touches;
    const size_t host_links = 2 * (size_t)fabric->devices_per_host;

    switch (fault->target) {
    case FABRIC_TARGET_LINK:
        touches[fault->index] = touches[fault->index ^ 1] = true;
        break;
    case FABRIC_TARGET_SWITCH:
        for (uint32_t i = fabric->first_exit[fault->index]; i < fabric->first_exit[fault->index + 1]; i++)
            touches[fabric->exits[i] ^ 1] = true;
        for (size_t device = 0; device < fabric->devices; device++)
            if (fabric->cable[device].ends[1] == fault->index)
                touches[2 * device] = true;
        break;
    case FABRIC_TARGET_HOST:
        memset(touches + fault->index * host_links, true, host_links);
        break;
    case FABRIC_TARGET_ALL:
        memset(touches, true, 2 * (size_t)fabric->cables);
        break;
    }
}

bool fabric_add_fault(struct fabric *fabric, const struct fabric_fault *fault)
{
    struct fabric_schedule *schedule = &fabric->schedule;

    if (schedule->count == FABRIC_MAX_FAULTS || !is_valid(fabric, fault))
        return false;
    struct fabric_fault *faults = realloc(schedule->faults, (schedule->count + 1) * sizeof(*faults));
    if (faults == NULL)
        return false;
    schedule->faults = faults;
    faults[schedule->count++] = *fault;
    mark_links(fabric, fault);
    return true;
}

const struct fabric_fault *fabric_faults(const struct fabric *fabric, uint32_t *count)
{
    *count = fabric->schedule.count;
    return fabric->schedule.faults;
}

static double either(double a, double b)
{
    return 1 - (1 - a) * (1 - b);
}

static void apply(const struct fabric_fault *fault, int64_t age_ns, struct fabric_conditions *conditions)
{
    switch (fault->kind) {
    case FABRIC_FAULT_LOSS:
        if (conditions->flow_hash == 0 ? fault->spared_flows == 0
                                       : fabric_unit(conditions->flow_hash) > fault->spared_flows)
            conditions->loss = either(conditions->loss, fault->probability);
        break;
    case FABRIC_FAULT_DELAY:
    case FABRIC_FAULT_CONGESTION:
        conditions->delay_ns += fault->delay_ns;
        break;
    case FABRIC_FAULT_DRIFT:
        conditions->delay_ns +=
            age_ns >= fault->period_ns
                ? fault->delay_ns
                : (int64_t)((double)fault->delay_ns * (double)age_ns / (double)fault->period_ns);
        break;
    case FABRIC_FAULT_TAIL:
        conditions->tail_probability = either(conditions->tail_probability, fault->probability);
        if (fault->delay_ns > conditions->tail_ns)
            conditions->tail_ns = fault->delay_ns;
        break;
    case FABRIC_FAULT_FLAP:
        if ((double)(age_ns % fault->period_ns) < fault->probability * (double)fault->period_ns)
            conditions->loss = 1;
        break;
    case FABRIC_FAULT_DEAD:
        conditions->loss = 1;
        break;
    case FABRIC_FAULT_WITHDRAWN:
        break;
    }
}

void fabric_apply_faults(const struct fabric *fabric, uint32_t link, int64_t time_ns,
                         struct fabric_conditions *conditions)
{
    if (!fabric->schedule.touches[link])
        return;
    for (uint32_t i = 0; i < fabric->schedule.count; i++) {
        const struct fabric_fault *fault = &fabric->schedule.faults[i];
        if (time_ns >= fault->start_ns && time_ns < fault->end_ns && covers(fabric, fault, link))
            apply(fault, time_ns - fault->start_ns, conditions);
    }
}

bool fabric_link_down(const struct fabric *fabric, uint32_t link, int64_t time_ns)
{
    struct fabric_conditions conditions = {0};
    fabric_apply_faults(fabric, link, time_ns, &conditions);
    return conditions.loss >= 1;
}

bool fabric_link_withdrawn(const struct fabric *fabric, uint32_t link, int64_t time_ns)
{
    for (uint32_t i = 0; fabric->schedule.touches[link] && i < fabric->schedule.count; i++) {
        const struct fabric_fault *fault = &fabric->schedule.faults[i];
        if (fault->kind == FABRIC_FAULT_WITHDRAWN && time_ns >= fault->start_ns && time_ns < fault->end_ns &&
            covers(fabric, fault, link))
            return true;
    }
    return false;
}

bool fabric_device_up(const struct fabric *fabric, uint32_t device, int64_t time_ns)
{
    return !fabric_link_down(fabric, 2 * device, time_ns) &&
           !fabric_link_down(fabric, 2 * device + 1, time_ns);
}

static uint64_t pauses_on(const struct fabric *fabric, uint32_t link, int64_t time_ns)
{
    uint64_t pauses = 0;

    for (uint32_t i = 0; i < fabric->schedule.count && fabric->schedule.touches[link]; i++) {
        const struct fabric_fault *fault = &fabric->schedule.faults[i];
        const int64_t until_ns = time_ns < fault->end_ns ? time_ns : fault->end_ns;
        if (fault->kind == FABRIC_FAULT_CONGESTION && until_ns > fault->start_ns &&
            covers(fabric, fault, link))
            pauses += (uint64_t)((double)(until_ns - fault->start_ns) * fault->pauses_per_s / 1e9);
    }
    return pauses;
}

struct fabric_counters fabric_counters(const struct fabric *fabric, uint32_t device, int64_t time_ns)
{
    /* The congested side of a link is told to slow down, by the side that it sends to. */
    const uint64_t received = pauses_on(fabric, 2 * device, time_ns);
    const uint64_t sent = pauses_on(fabric, 2 * device + 1, time_ns);
    return (struct fabric_counters){.tx_pfc = sent, .rx_pfc = received, .tx_cnp = sent, .rx_cnp = received};
}
