/* alerts.jsonl, written and read. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "document.h"
#include "mon_text.h"
#include "retention.h"
#include "run_rows.h"
#include "run_tables.h"

static void set_number(json_t *object, const char *key, double value, double steps_per_unit)
{
    if (isfinite(value))
        json_object_set_new(object, key, json_real(round(value * steps_per_unit) / steps_per_unit));
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text[0] != '\0')
        json_object_set_new(object, key, json_string(text));
}

static json_t *evidence_json(const struct incident *incident)
{
    const struct evidence *evidence = &incident->evidence;
    json_t *object = json_object();
    set_text(object, incident->layer == LAYER_HOST ? "host" : "switch", incident->place);
    set_number(object, "loss_rate", evidence->loss_rate, 1e6);
    set_number(object, "delay_us", evidence->delay_us, 1e3);
    set_number(object, "baseline_us", evidence->baseline_us, 1e3);
    set_text(object, "cause", evidence->cause);
    if (evidence->paths > 0)
        json_object_set_new(object, "paths", json_integer(evidence->paths));
    if (evidence->tail_only)
        json_object_set_new(object, "tail_only", json_true());
    json_t *counters = json_object();
    for (enum counter_kind kind = 0; kind < COUNTER_KINDS; kind++) {
        if (evidence->congestion[kind] > 0)
            json_object_set_new(counters, counter_name(kind),
                                json_integer((json_int_t)evidence->congestion[kind]));
    }
    if (json_object_size(counters) > 0)
        json_object_set(object, "congestion", counters);
    json_decref(counters);
    return object;
}

static int add_json_text(const char *bytes, size_t size, void *text)
{
    text_add_bytes(text, bytes, size);
    return 0;
}

void rows_alert(struct text_buffer *text, const struct incident *incident)
{
    json_t *suspects = json_array();
    for (uint32_t i = 0; i < incident->suspect_count; i++) {
        const struct suspect *suspect = &incident->suspects[i];
        json_t *entry = json_pack("{s:s,s:s}", "from", suspect->from, "to", suspect->to);
        set_text(entry, "switch_name", suspect->switch_name);
        set_text(entry, "switch_port", suspect->switch_port);
        json_array_append_new(suspects, entry);
    }
    bool cleared = incident->cleared;
    json_t *line =
        json_pack("{s:I,s:s,s:I,s:f,s:s,s:s,s:s,s:o,s:o}", "id", (json_int_t)incident->id, "event",
                  cleared ? "cleared" : "raised", "turn",
                  (json_int_t)(cleared ? incident->cleared_turn : incident->raised_turn), "time",
                  cleared ? incident->cleared_time_s : incident->raised_time_s, "kind",
                  incident_kind_name(incident->kind), "layer", incident_layer_name(incident->layer),
                  "confidence", incident->ambiguous ? "ambiguous" : "identified", "suspects", suspects,
                  "evidence", evidence_json(incident));
    json_dump_callback(line, add_json_text, text, JSON_COMPACT | JSON_REAL_PRECISION(15));
    text_add(text, "", '\n');
    json_decref(line);
}

static double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static uint64_t count_at(const json_t *object, const char *key)
{
    json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 ? (uint64_t)value : 0;
}

static void copy_at(char *to, size_t size, const json_t *object, const char *key)
{
    mon_copy_text(to, size, document_text_at(object, key));
    kit_make_printable(to);
}

static void read_suspects(const json_t *list, const struct topology *topo, struct incident *incident)
{
    size_t count = json_array_size(list);
    incident->suspect_count = count < INCIDENT_MAX_SUSPECTS ? (uint32_t)count : INCIDENT_MAX_SUSPECTS;
    incident->suspects = mon_calloc(incident->suspect_count, sizeof(*incident->suspects));
    for (uint32_t i = 0; i < incident->suspect_count; i++) {
        const json_t *entry = json_array_get(list, i);
        struct suspect *suspect = &incident->suspects[i];
        copy_at(suspect->from, sizeof(suspect->from), entry, "from");
        copy_at(suspect->to, sizeof(suspect->to), entry, "to");
        copy_at(suspect->switch_name, sizeof(suspect->switch_name), entry, "switch_name");
        copy_at(suspect->switch_port, sizeof(suspect->switch_port), entry, "switch_port");
        suspect->device = topo_find_device(topo, suspect->from);
    }
}

static bool read_raised(const json_t *line, const struct topology *topo, struct incident *incident)
{
    const json_t *evidence = json_object_get(line, "evidence");
    *incident = (struct incident){
        .id = count_at(line, "id"),
        .ambiguous = strcmp(document_text_at(line, "confidence"), "ambiguous") == 0,
        .raised_turn = count_at(line, "turn"),
        .raised_time_s = json_number_value(json_object_get(line, "time")),
        .evidence = {.loss_rate = number_at(evidence, "loss_rate"),
                     .delay_us = number_at(evidence, "delay_us"),
                     .baseline_us = number_at(evidence, "baseline_us"),
                     .paths = (uint32_t)count_at(evidence, "paths"),
                     .tail_only = json_is_true(json_object_get(evidence, "tail_only"))},
    };
    while (incident->kind < INCIDENT_KINDS &&
           strcmp(incident_kind_name(incident->kind), document_text_at(line, "kind")) != 0)
        incident->kind++;
    while (incident->layer < INCIDENT_LAYERS &&
           strcmp(incident_layer_name(incident->layer), document_text_at(line, "layer")) != 0)
        incident->layer++;
    if (incident->kind == INCIDENT_KINDS || incident->layer == INCIDENT_LAYERS)
        return false;
    copy_at(incident->place, sizeof(incident->place), evidence,
            incident->layer == LAYER_HOST ? "host" : "switch");
    for (enum counter_kind kind = 0; kind < COUNTER_KINDS; kind++)
        incident->evidence.congestion[kind] =
            count_at(json_object_get(evidence, "congestion"), counter_name(kind));
    copy_at(incident->evidence.cause, sizeof(incident->evidence.cause), evidence, "cause");
    read_suspects(json_object_get(line, "suspects"), topo, incident);
    return true;
}

struct alert_reading {
    const struct topology *topo;
    struct incident_list *list;
    uint32_t capacity;
    uint32_t open_count;
    struct index_map by_id;
};

/* Keeps memory bounded however long the run: the list goes back to RUN_MAX_OPEN_INCIDENTS. */
static void drop_oldest_cleared(struct alert_reading *reading)
{
    struct incident_list *list = reading->list;
    uint32_t excess = list->count - RUN_MAX_OPEN_INCIDENTS;
    uint32_t kept = 0;
    index_map_free(&reading->by_id);
    for (uint32_t i = 0; i < list->count; i++) {
        if (list->items[i].cleared && i - kept < excess) {
            free(list->items[i].suspects);
            list->dropped++;
            continue;
        }
        index_map_put(&reading->by_id, list->items[i].id, kept);
        list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static bool read_event(struct alert_reading *reading, const json_t *line)
{
    struct incident_list *list = reading->list;
    uint32_t index = index_map_get(&reading->by_id, count_at(line, "id"));
    bool cleared = strcmp(document_text_at(line, "event"), "cleared") == 0;
    if (!cleared && strcmp(document_text_at(line, "event"), "raised") != 0)
        return false;
    if (index == LOOKUP_NONE || !cleared) {
        if (list->count == RUN_MAX_OPEN_INCIDENTS + RUN_MAX_OPEN_INCIDENTS / 4)
            drop_oldest_cleared(reading);
        LOOKUP_GROW(list->items, reading->capacity, list->count + 1);
        if (!read_raised(line, reading->topo, &list->items[list->count]))
            return false;
        index = list->count++;
        reading->open_count++;
        index_map_put(&reading->by_id, list->items[index].id, index);
    }
    if (cleared) {
        reading->open_count -= !list->items[index].cleared;
        list->items[index].cleared = true;
        list->items[index].cleared_turn = count_at(line, "turn");
        list->items[index].cleared_time_s = json_number_value(json_object_get(line, "time"));
    }
    return true;
}

static bool read_events(struct line_reader *lines, struct alert_reading *reading, struct mon_error *err)
{
    enum read_status status;
    while ((status = line_next(lines, err)) == READ_ROW) {
        json_t *line = json_loads(lines->text, 0, NULL);
        bool torn = line == NULL && !lines->ended;
        bool ok = torn || read_event(reading, line);
        json_decref(line);
        if (!ok)
            return mon_fail(err, "line %llu: expected an alert with a known event, kind and layer",
                            (unsigned long long)lines->number);
        if (reading->open_count > RUN_MAX_OPEN_INCIDENTS)
            return mon_fail(err, "line %llu: more open incidents than the limit of %d",
                            (unsigned long long)lines->number, RUN_MAX_OPEN_INCIDENTS);
    }
    return status == READ_END;
}

bool run_parse_incidents(FILE *file, const struct topology *topo, struct incident_list *list,
                         struct mon_error *err)
{
    *list = (struct incident_list){0};
    struct line_reader lines = {.file = file};
    struct alert_reading reading = {.topo = topo, .list = list};
    bool ok = read_events(&lines, &reading, err);
    index_map_free(&reading.by_id);
    line_close(&lines);
    if (!ok)
        incident_list_free(list);
    return ok;
}

bool run_read_incidents(const char *dir, const struct topology *topo, struct incident_list *list,
                        struct mon_error *err)
{
    *list = (struct incident_list){0};
    struct retention_stream stream;
    if (!retention_open(dir, "alerts.jsonl", 0, &stream, err))
        return false;
    return stream.file == NULL || run_parse_incidents(stream.file, topo, list, err) ||
           mon_fail_in(err, "%s/alerts.jsonl", dir);
}

void incident_list_free(struct incident_list *list)
{
    for (uint32_t i = 0; i < list->count; i++)
        free(list->items[i].suspects);
    free(list->items);
    *list = (struct incident_list){0};
}
