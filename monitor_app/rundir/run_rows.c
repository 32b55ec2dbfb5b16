#include "run_rows.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "mon_text.h"

static void add_flow(struct text_buffer *text, const struct topology *topo, struct flow flow)
{
    text_add(text, topo->devices[flow.from].ip, '\t');
    text_add(text, topo->devices[flow.to].ip, '\t');
    text_add_u64(text, flow.sport, '\t');
}

/* Text from elsewhere must not break the row, nor open a quoted cell or a spreadsheet's formula. */
static void add_word(struct text_buffer *text, const char *word, char end)
{
    char copy[TOPO_HOST_SIZE];
    mon_copy_text(copy, sizeof(copy), word);
    kit_make_printable(copy);
    for (char *c = copy; *c != '\0'; c++) {
        if (*c == ',' || *c == '"' || (c == copy && (*c == '=' || *c == '+' || *c == '-' || *c == '@')))
            *c = '_';
    }
    text_add(text, copy, end);
}

static void add_port(struct text_buffer *text, const struct topology *topo, uint32_t device, char end)
{
    add_word(text, topo->hosts[topo->devices[device].host].address, '_');
    text_add(text, "dev", '\0');
    add_word(text, topo->devices[device].id, end);
}

void rows_samples(struct text_buffer *text, const struct topology *topo, const struct turn *input)
{
    for (uint32_t i = 0; i < input->sample_count; i++) {
        const struct sample *sample = &input->samples[i];
        const struct summary *summary = &sample->summary;
        text_add_u64(text, input->turn, '\t');
        text_add_fixed(text, input->time_s, 3, '\t');
        add_flow(text, topo, sample->flow);
        text_add_u64(text, summary->sent, '\t');
        text_add_u64(text, summary->received, '\t');
        text_add_fixed(text, summary->p50_us, 3, '\t');
        text_add_fixed(text, summary->p90_us, 3, '\t');
        text_add_fixed(text, summary->p99_us, 3, '\t');
        text_add_fixed(text, summary->mean_us, 3, '\t');
        text_add(text, reduce_all_lost(summary) ? "true" : "false", '\t');
        if (sample->reason != NULL)
            add_word(text, sample->reason, '\n');
        else
            text_add(text, summary->received > summary->sent ? "more_replies_than_probes" : "", '\n');
    }
}

void rows_path(struct text_buffer *text, const struct topology *topo, uint64_t turn,
               const struct path_set *paths, const struct path *path)
{
    text_add_u64(text, turn, '\t');
    add_flow(text, topo, path->flow);
    text_add(text, path->direction == PATH_REQUEST ? "request" : "reply", '\t');
    for (uint32_t i = 0; i < path->hop_count; i++)
        text_add(text, path_set_hop_text(paths, path->hops[i]), i + 1 < path->hop_count ? ',' : '\n');
}

void rows_congestion(struct text_buffer *text, const struct topology *topo, const struct turn *input)
{
    for (uint32_t i = 0; i < input->congestion_count; i++) {
        text_add_u64(text, input->turn, '\t');
        text_add(text, topo->devices[input->congestion[i].device].ip, '\t');
        for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
            text_add_u64(text, input->congestion[i].increase[kind], kind + 1 < COUNTER_KINDS ? '\t' : '\n');
    }
}

/* Ends a list that began at @start, whose entries each end with a comma. */
static void end_list(struct text_buffer *text, size_t start, char end)
{
    text->size -= text->size > start;
    text_add(text, "", end);
}

void rows_coverage(struct text_buffer *text, const struct topology *topo, const struct assessment *result,
                   const bool *counter_errors)
{
    text_add_u64(text, result->turn, '\t');
    text_add_fixed(text, result->time_s, 3, '\t');
    text_add_u64(text, result->task_count, '\t');
    text_add_u64(text, result->measured_task_count, '\t');
    text_add_u64(text, topo->device_count, '\t');
    text_add_u64(text, result->measured_device_count, '\t');
    size_t start = text->size;
    for (uint32_t h = 0; h < topo->host_count; h++) {
        const struct topo_host *host = &topo->hosts[h];
        uint32_t missing = 0;
        while (missing < host->device_count && result->links[host->first_device + missing].missing)
            missing++;
        if (missing > 0 && missing == host->device_count)
            add_word(text, host->address, ',');
    }
    end_list(text, start, '\t');
    start = text->size;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        if (result->links[d].missing)
            add_port(text, topo, d, ',');
    }
    end_list(text, start, '\t');
    start = text->size;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        if (counter_errors[d])
            add_port(text, topo, d, ',');
    }
    end_list(text, start, '\n');
}

void rows_blank_coverage(struct text_buffer *text, const struct topology *topo, uint64_t turn)
{
    text_add_u64(text, turn, '\t');
    text_add(text, "nan\t0\t0", '\t');
    text_add_u64(text, topo->device_count, '\t');
    text_add(text, "0\t\t\t", '\n');
}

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
        add_port(texts[kind], topo, reading->device, ',');
        text_add_u64(texts[kind], reading->valid ? reading->values[kind] : 0, ',');
        text_add(texts[kind], reading->valid ? "true" : "false", '\n');
    }
}
