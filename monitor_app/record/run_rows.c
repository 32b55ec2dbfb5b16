#include "run_rows.h"

#include <math.h>
#include <stdio.h>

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

void rows_port(struct text_buffer *text, const struct topology *topo, uint32_t device, char end)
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
            rows_port(text, topo, d, ',');
    }
    end_list(text, start, '\t');
    start = text->size;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        if (counter_errors[d])
            rows_port(text, topo, d, ',');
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
