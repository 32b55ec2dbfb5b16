/* SPDX-License-Identifier: Apache-2.0 */
/* The rows of the files that RFC 0001 lays out. */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "run_rows.h"

static void add_link(struct text_buffer *text, const struct topo_device *device)
{
    text_add(text, "", '[');
    text_add(text, device->ip, '-');
    text_add(text, device->tor, ']');
}

void rows_link_header(struct text_buffer *text, const struct topology *topo, const struct index_list *columns)
{
    for (uint32_t i = 0; i < columns->count; i++) {
        size_t start = text->size;
        add_link(text, &topo->devices[columns->items[i]]);
        text_add(text, "", ',');
        text_align_right(text, start, 25);
    }
    text_add(text, "", '\n');
}

static void add_link_cell(struct text_buffer *text, double value)
{
    size_t start = text->size;
    text_add_fixed(text, value, 3, '\0');
    text_align_right(text, start, 15);
    text_add(text, "         ", ',');
}

void rows_links(struct text_buffer *latency, struct text_buffer *pass_rate, const struct link_result *links,
                const struct index_list *columns)
{
    for (uint32_t i = 0; i < columns->count; i++) {
        add_link_cell(latency, links != NULL ? links[columns->items[i]].latency_us : NAN);
        add_link_cell(pass_rate, links != NULL ? links[columns->items[i]].pass_rate : NAN);
    }
    text_add(latency, "", '\n');
    text_add(pass_rate, "", '\n');
}

static void add_value(struct text_buffer *text, const char *name, double value)
{
    text_add(text, name, ' ');
    text_add_fixed(text, value, 6, ';');
}

static void add_streak(struct text_buffer *text, const char *name, uint32_t turns)
{
    text_add(text, name, ' ');
    text_add_u64(text, turns, ';');
}

static void add_alarm(struct text_buffer *text, const struct topology *topo, const struct link_alarm *alarm)
{
    static const char *const titles[] = {[ALARM_LATENCY] = "[Warning] abnormal link:",
                                         [ALARM_LOSS] = "[Warning] bad link:",
                                         [ALARM_CANDIDATE] = "[Candidate] latency abnormal link:"};
    text_add(text, titles[alarm->kind], ' ');
    add_link(text, &topo->devices[alarm->device]);
    add_value(text, " latency:", alarm->latency_us);
    add_value(text, " pass rate:", alarm->pass_rate);
    if (alarm->kind != ALARM_LOSS) {
        add_value(text, " temporal_threshold:", alarm->temporal_threshold_us);
        add_value(text, " spatial_threshold:", alarm->spatial_threshold_us);
        add_streak(text,
                   alarm->kind == ALARM_LATENCY ? " latency_abnormal_streak:" : " temporal_candidate_streak:",
                   alarm->streak);
    }
    if (alarm->kind == ALARM_CANDIDATE)
        add_streak(text, " spatial_candidate_streak:", alarm->spatial_streak);
    text_add(text, " ", '\n');
}

void rows_alarms(struct text_buffer *warnings, struct text_buffer *candidates, const struct topology *topo,
                 const struct assessment *result)
{
    for (enum link_alarm_kind kind = ALARM_LATENCY; kind <= ALARM_CANDIDATE; kind++) {
        for (uint32_t i = 0; i < result->alarm_count; i++) {
            if (result->alarms[i].kind == kind)
                add_alarm(kind == ALARM_CANDIDATE ? candidates : warnings, topo, &result->alarms[i]);
        }
    }
}

void rows_l2(struct text_buffer *latency, struct text_buffer *pass_rate, const struct topology *topo,
             const struct assessment *result)
{
    for (uint32_t i = 0; i < result->l2_count; i++) {
        const struct l2_result *row = &result->l2[i];
        const struct topo_device *from = &topo->devices[row->flow.from];
        const struct topo_device *to = &topo->devices[row->flow.to];
        size_t start = latency->size;
        text_add_u64(latency, result->turn, '\t');
        text_add_u64(latency, row->task_index, '\t');
        text_add(latency, "l2-fullmesh", ':');
        text_add(latency, topo->domains[from->domain].name, '-');
        text_add(latency, "", '>');
        text_add(latency, topo->domains[to->domain].name, ':');
        text_add(latency, from->label, '-');
        text_add(latency, "", '>');
        text_add(latency, to->label, '\t');
        text_add(latency, from->label, '\t');
        text_add(latency, from->ip, '\t');
        text_add(latency, to->label, '\t');
        text_add(latency, to->ip, '\t');
        text_add_u64(latency, row->flow.sport, '\t');
        text_add_bytes(pass_rate, latency->bytes + start, latency->size - start);
        text_add_fixed(latency, row->latency_us, 6, '\n');
        text_add_fixed(pass_rate, row->pass_rate, 6, '\n');
    }
}

void rows_counters(struct text_buffer *const *texts, const struct topology *topo,
                   const struct counter_reading *reading)
{
    int64_t time_ms = reading->time_s > 0 && reading->time_s < 1e11 ? llround(reading->time_s * 1e3) : 0;
    time_t seconds = (time_t)(time_ms / 1000);
    struct tm local;
    char stamp[48];
    size_t length = strftime(stamp, sizeof(stamp), "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &local));
    snprintf(stamp + length, sizeof(stamp) - length, ".%03d", (int)(time_ms % 1000));
    for (size_t kind = 0; kind < COUNTER_KINDS; kind++) {
        text_add(texts[kind], stamp, ',');
        rows_port(texts[kind], topo, reading->device, ',');
        text_add_u64(texts[kind], reading->valid ? reading->values[kind] : 0, ',');
        text_add(texts[kind], reading->valid ? "true" : "false", '\n');
    }
}
