/* The detector of RFC 0001, section 6.6: three sigma in time and across links, and a fixed pass rate. */
#include <math.h>
#include <stdlib.h>

#include "turn_view.h"

enum {
    LEAST_SAMPLES = 5,
    STREAK_TURNS = 3,
};

struct moments {
    uint64_t count;
    double mean;
    double squares;
};

struct link_history {
    struct moments latency;
    uint32_t both_streak;
    uint32_t temporal_streak;
    uint32_t spatial_streak;
    struct incident *slow;
    struct incident *lossy;
};

static void add_sample(struct moments *moments, double value)
{
    double step = value - moments->mean;
    moments->mean += step / (double)++moments->count;
    moments->squares += step * (value - moments->mean);
}

static double deviation(const struct moments *moments)
{
    return moments->count > 1 ? sqrt(moments->squares / (double)(moments->count - 1)) : 0;
}

static double threshold(const struct moments *moments)
{
    return moments->mean + 3 * deviation(moments);
}

/* The solver's rounding is no deviation. */
static bool exceeds(const struct moments *moments, double value)
{
    return moments->count >= LEAST_SAMPLES && deviation(moments) > 1e-9 * moments->mean &&
           value > threshold(moments);
}

struct link_history *rfc_detector_create(const struct turn_view *view)
{
    return mon_calloc(view->topo->device_count, sizeof(struct link_history));
}

/* An incident lasts as long as its line repeats. Returns it if it is new. */
static struct incident *follow(struct incident **open, bool alarming, enum incident_kind kind,
                               const struct turn_view *view, uint32_t device, struct incident_log *log)
{
    if (*open != NULL && !alarming) {
        incident_log_clear(log, *open);
        *open = NULL;
    }
    if (*open != NULL || !alarming)
        return NULL;
    *open = incident_log_raise(log, kind, LAYER_L1);
    incident_add_access_link(*open, view->topo, device);
    return *open;
}

static void test_latency(struct link_history *history, const struct moments *peers,
                         const struct turn_view *view, uint32_t device, struct incident_log *log)
{
    const struct link_result *link = &view->links[device];
    bool temporal = exceeds(&history->latency, link->latency_us);
    bool spatial = exceeds(peers, link->latency_us);
    history->both_streak = temporal && spatial ? history->both_streak + 1 : 0;
    history->temporal_streak = temporal ? history->temporal_streak + 1 : 0;
    history->spatial_streak = spatial ? history->spatial_streak + 1 : 0;
    struct link_alarm alarm = {ALARM_LATENCY,
                               device,
                               link->latency_us,
                               link->pass_rate,
                               threshold(&history->latency),
                               threshold(peers),
                               history->both_streak,
                               history->spatial_streak};
    bool alarming = history->both_streak >= STREAK_TURNS;
    if (alarming)
        incident_log_alarm(log, alarm);
    struct incident *raised = follow(&history->slow, alarming, INCIDENT_LATENCY, view, device, log);
    if (raised != NULL)
        raised->evidence.delay_us = link->latency_us - history->latency.mean;
    alarm.kind = ALARM_CANDIDATE;
    alarm.streak = history->temporal_streak;
    if (history->temporal_streak >= STREAK_TURNS || history->spatial_streak >= STREAK_TURNS)
        incident_log_alarm(log, alarm);
    add_sample(&history->latency, link->latency_us);
}

static void test_loss(struct link_history *history, const struct turn_view *view, uint32_t device,
                      struct incident_log *log)
{
    const struct link_result *link = &view->links[device];
    /* The margin keeps a rate of exactly the threshold from falling under it by rounding. */
    bool alarming = link->pass_rate < view->settings.thresholds.pass_rate - 1e-12;
    if (alarming)
        incident_log_alarm(log, (struct link_alarm){.kind = ALARM_LOSS,
                                                    .device = device,
                                                    .latency_us = link->latency_us,
                                                    .pass_rate = link->pass_rate});
    struct incident *raised = follow(&history->lossy, alarming,
                                     link->pass_rate > 0 ? INCIDENT_LOSS : INCIDENT_DOWN, view, device, log);
    if (raised != NULL)
        raised->evidence.loss_rate = 1 - link->pass_rate;
}

void rfc_detector_add_turn(struct link_history *histories, const struct turn_view *view,
                           struct incident_log *log)
{

    const struct topology *topo = view->topo;
    const uint32_t *by_link = topo->domain_count > 0 ? topo->domains[0].devices : NULL;
    uint32_t count = by_link != NULL ? topo->link_count : 0;
    struct moments peers = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (!view->devices[by_link[i]].maintenance && !isnan(view->links[by_link[i]].latency_us))
            add_sample(&peers, view->links[by_link[i]].latency_us);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!view->devices[by_link[i]].maintenance && !isnan(view->links[by_link[i]].latency_us))
            test_latency(&histories[by_link[i]], &peers, view, by_link[i], log);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!view->devices[by_link[i]].maintenance && !isnan(view->links[by_link[i]].pass_rate))
            test_loss(&histories[by_link[i]], view, by_link[i], log);
    }
}

void rfc_repeat_alarms(const struct turn_view *view, const struct incident *incident, double threshold_us,
                       struct incident_log *log)
{
    const struct evidence *evidence = &incident->evidence;
    for (uint32_t i = 0; incident->layer == LAYER_L1 && i < incident->suspect_count; i++) {
        uint32_t device = incident->suspects[i].device;
        if (device == TOPO_NONE)
            continue;
        struct link_alarm alarm = {.kind = ALARM_LOSS,
                                   .device = device,
                                   .latency_us = view->links[device].latency_us,
                                   .pass_rate = view->links[device].pass_rate};
        if (isnan(evidence->delay_us)) {
            /* One turn's few probes often miss a small loss. */
            if (!(alarm.pass_rate < view->settings.thresholds.pass_rate))
                alarm.pass_rate = 1 - evidence->loss_rate;
            incident_log_alarm(log, alarm);
            continue;
        }
        if (isnan(alarm.latency_us))
            alarm.latency_us = evidence->baseline_us / 2 + evidence->delay_us;
        alarm.temporal_threshold_us = alarm.spatial_threshold_us = evidence->baseline_us / 2 + threshold_us;
        alarm.streak = alarm.spatial_streak = (uint32_t)(log->turn - incident->raised_turn + 1);
        alarm.kind = ALARM_LATENCY;
        incident_log_alarm(log, alarm);
        alarm.kind = ALARM_CANDIDATE;
        incident_log_alarm(log, alarm);
    }
}
