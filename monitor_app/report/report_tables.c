/* Reads the per-turn files that only the report needs. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "mon_text.h"
#include "report_data.h"
#include "retention.h"
#include "table.h"

struct source {
    struct report_data *data;
    const char *name;
    struct table table;
    const struct retention_position *position;
    struct report_series *series;
    void *state;
    size_t optional_count; /* the last of the table's names */
};

typedef bool row_fn(struct source *source, struct mon_error *err);

/* Calls `take` for each row: of a table if the source names columns, else of plain lines. */
static bool read_rows(struct source *source, row_fn *take, struct mon_error *err)
{
    struct table *table = &source->table;
    table->required_count = table->name_count - source->optional_count;
    struct retention_stream stream;
    if (!retention_open(source->data->dir, source->name, source->data->coverage.window, &stream, err))
        return false;
    if (stream.file == NULL)
        return true;
    table->lines.file = stream.file;
    table->path = source->name;
    source->position = stream.position;
    enum read_status status;
    while ((status = table->names != NULL ? table_next(table, err) : line_next(&table->lines, err)) ==
           READ_ROW) {
        /* A last line with no end is still being written. */
        if (table->lines.ended && !take(source, err))
            break;
    }
    line_close(&table->lines);
    return status == READ_END || mon_fail_in(err, "%s/%s", source->data->dir, source->name);
}

/* Whether a turn is in the window, as far as coverage.tsv tells. */
static bool is_shown(const struct report_data *data, uint64_t turn)
{
    return !data->coverage.any || data->coverage_is_short ||
           (turn <= data->coverage.last_turn && data->coverage.last_turn - turn < data->coverage.window);
}

static uint32_t find_port(const struct report_data *data, const char *port)
{
    return data->ports.count == data->topo->device_count ? name_table_find(&data->ports, port) : TOPO_NONE;
}

enum {
    COVERAGE_MISSING = REPORT_PATHS_MEASURED + 2,
    COVERAGE_COUNTER_ERRORS,
};

static void mark_ports(struct report_data *data, const char *ports, uint64_t turn,
                       struct report_series *series)
{
    char *list = mon_strdup(ports);
    char *rest = list;
    for (const char *port; (port = strsep(&rest, ",")) != NULL;) {
        uint32_t device = find_port(data, port);
        if (device != TOPO_NONE)
            report_series_put(series, turn, device, 1);
    }
    free(list);
}

static bool take_coverage(struct source *source, struct mon_error *err)
{
    struct report_data *data = source->data;
    const struct table *table = &source->table;
    uint64_t turn = 0;
    double values[REPORT_PATHS_MEASURED + 1];
    if (!table_u64(table, 0, INT64_MAX, &turn, err))
        return false;
    for (uint32_t i = 0; i < MON_COUNT(values); i++) {
        if (!table_double(table, i + 1, &values[i], err))
            return false;
    }
    if (source->position->numbered && source->position->live && data->live_turns.count++ == 0) {
        data->live_turns.first = turn;
        data->live_is_mixed = turn != source->position->first_turn;
    }
    /* A replay's row for a turn that was not in its recording. */
    bool blank = isnan(values[REPORT_TIME_OFFSET_S]) && values[REPORT_PATHS_PLANNED] == 0;
    if (blank)
        report_series_put(&data->blank, turn, REPORT_NO_LATENCIES, 1);
    if (!isfinite(data->time_base_s))
        data->time_base_s = values[REPORT_TIME_OFFSET_S];
    values[REPORT_TIME_OFFSET_S] -= data->time_base_s;
    for (uint32_t i = 0; i < MON_COUNT(values); i++)
        report_series_put(&data->coverage, turn, i, blank ? NAN : values[i]);
    LOOKUP_GROW(data->turns, data->turn_capacity, data->turn_count + 1);
    data->turns[data->turn_count++] = turn;
    mark_ports(data, table->cells[COVERAGE_MISSING], turn, &data->missing);
    mark_ports(data, table->cells[COVERAGE_COUNTER_ERRORS], turn, &data->counter_errors);
    return true;
}

bool report_read_coverage(struct report_data *data, struct mon_error *err)
{
    static const char *const names[] = {
        "turn", "time", "measured_devices", "tasks", "measured_tasks", "missing_devices", "counter_errors"};
    struct source source = {data, "coverage.tsv", .table = {.names = names, .name_count = MON_COUNT(names)},
                            .optional_count = 1};
    return read_rows(&source, take_coverage, err);
}

static bool take_time(struct source *source, struct mon_error *err)
{
    double time_s = NAN;
    bool ok = table_double(&source->table, 1, &time_s, err);
    *(double *)source->state = fmax(*(double *)source->state, time_s);
    return ok;
}

double report_last_time_s(const char *dir)
{
    static const char *const names[] = {"turn", "time"};
    double time_s = NAN;
    struct mon_error ignored;
    struct source source = {&(struct report_data){.dir = dir, .coverage.window = 1}, "coverage.tsv",
                            .table = {.names = names, .name_count = MON_COUNT(names)}, .state = &time_s};
    return read_rows(&source, take_time, &ignored) ? time_s : NAN;
}

/* `label` starts "DEVICE-TOR]". An address may hold a '-' too, so each is tried. */
static uint32_t find_link(const struct topology *topo, char *label)
{
    uint32_t device = TOPO_NONE;
    const char *end = label + strnlen(label, TOPO_ADDRESS_SIZE);
    for (char *at = label; device == TOPO_NONE && at < end; at++) {
        if (*at == '-') {
            *at = '\0';
            device = topo_find_device(topo, label);
            *at = '-';
        }
    }
    return device;
}

struct link_file {
    struct index_list columns;
    uint64_t piece_turn;
    uint64_t row;          /* in the piece that starts with that turn */
    uint64_t earlier_rows; /* of the piece before */
};

static bool take_link_header(struct source *source, char *rest, struct mon_error *err)
{
    struct link_file *file = source->state;
    /* Upstream writes two empty lines for each turn before the first that it could solve. */
    if (file->columns.count == 0 && !source->position->numbered)
        file->row = (source->table.lines.number - 1) / 2;
    file->columns.count = 0;
    uint32_t known = 0;
    while ((rest = strchr(rest, '[')) != NULL) {
        uint32_t device = find_link(source->data->topo, ++rest);
        index_list_add(&file->columns, device);
        known += device != TOPO_NONE;
    }
    if (known != 0 && known < file->columns.count)
        mon_log_warning("%s/%s: %u of its links are not in probe_topo_lldp.json, and are not shown; copy the "
                        "topology files of this run into its directory",
                        source->data->dir, source->name, file->columns.count - known);
    return known != 0 ||
           mon_fail(err, "none of its links is in probe_topo_lldp.json; copy the topology files "
                         "of this run into its directory");
}

/* Rows have no number. They are counted from the start of each piece, so a missing one moves no other. */
static bool number_row(struct source *source, uint64_t *turn)
{
    const struct report_data *data = source->data;
    const struct retention_position *position = source->position;
    struct link_file *file = source->state;
    if (file->piece_turn != position->first_turn) {
        file->earlier_rows = file->row;
        file->row = 0;
    }
    file->piece_turn = position->first_turn;
    uint64_t row = file->row++;
    *turn = position->first_turn + row;
    if (position->numbered || !data->coverage.any)
        return !(position->live && data->live_is_mixed);
    if (row < data->turn_count)
        *turn = data->turns[row];
    return row < data->turn_count;
}

static bool take_links(struct source *source, struct mon_error *err)
{
    const struct report_data *data = source->data;
    struct link_file *file = source->state;
    unsigned long long line = source->table.lines.number;
    char *at = source->table.lines.text;
    if (at[strspn(at, " \t\"")] == '[')
        return take_link_header(source, at, err);
    uint64_t turn = 0;
    if (!number_row(source, &turn))
        return true;
    for (uint32_t column = 0; is_shown(data, turn) && *(at += strspn(at, " \t,")) != '\0'; column++) {
        char *end;
        double value = strtod(at, &end);
        if (end == at || strchr(" \t,", *end) == NULL)
            return mon_fail(err, "line %llu: expected a number, found \"%.20s\"", line, at);
        if (column == file->columns.count)
            return mon_fail(err, "line %llu: more values than the header line has links", line);
        if (file->columns.items[column] != TOPO_NONE)
            report_series_put(source->series, turn, file->columns.items[column], value);
        at = end;
    }
    return true;
}

/*
 * A copy takes its files moments apart. So the live file is from the other side of a rotation if that would
 * put its last row nearer to the last turn of coverage.tsv.
 */
static bool is_out_of_step(const struct link_file *file, struct report_span live)
{
    if (live.count == 0 || file->row == 0 || file->piece_turn != live.first)
        return false;
    return 2 * file->row < live.count ||
           (file->earlier_rows != 0 && 2 * file->row > file->earlier_rows + 2 * (uint64_t)live.count);
}

bool report_read_links(struct report_data *data, const char *name, struct report_series *series,
                       struct mon_error *err)
{
    struct link_file file = {.row = 0};
    struct source source = {data, name, .series = series, .state = &file};
    bool ok = read_rows(&source, take_links, err);
    if (is_out_of_step(&file, data->live_turns)) {
        data->live_is_mixed = true;
        for (uint64_t turn = file.piece_turn; turn < file.piece_turn + file.row; turn++) {
            for (uint32_t device = 0; is_shown(data, turn) && device < series->count; device++)
                report_series_put(series, turn, device, NAN);
        }
    }
    index_list_free(&file.columns);
    return ok;
}

static bool take_path(struct source *source, struct mon_error *err)
{
    struct report_data *data = source->data;
    const struct table *table = &source->table;
    uint64_t turn = 0;
    uint64_t sport = 0;
    double value = NAN;
    if (!table_u64(table, 0, INT64_MAX, &turn, err))
        return false;
    if (!is_shown(data, turn))
        return true;
    if (!table_u64(table, 3, UINT16_MAX, &sport, err) || !table_double(table, 4, &value, err))
        return false;
    struct flow flow = {topo_find_device(data->topo, table->cells[1]),
                        topo_find_device(data->topo, table->cells[2]), (uint16_t)sport};
    if (flow.from == TOPO_NONE || flow.to == TOPO_NONE)
        return true;
    uint32_t index = index_map_get(&data->flow_indices, flow_key(flow));
    if (index == LOOKUP_NONE) {
        index = data->flows.count;
        if (index == REPORT_MAX_PATHS)
            return mon_fail(err, "more paths than the limit of %d", REPORT_MAX_PATHS);
        index_map_put(&data->flow_indices, flow_key(flow), index);
        flow_list_add(&data->flows, flow);
    }
    report_series_put(source->series, turn, index, value);
    return true;
}

bool report_read_paths(struct report_data *data, const char *name, const char *column,
                       struct report_series *series, struct mon_error *err)
{
    const char *const names[] = {"turn", "from_ip", "to_ip", "src_sport", column};
    struct source source = {data, name, .table = {.names = names, .name_count = MON_COUNT(names)},
                            .series = series};
    return read_rows(&source, take_path, err);
}

struct readings {
    uint64_t count;
    uint64_t last;
    bool any_valid;
};

static bool take_reading(struct source *source, struct mon_error *err)
{
    const struct table *table = &source->table;
    uint32_t device = find_port(source->data, table->cells[0]);
    if (device == TOPO_NONE)
        return true;
    struct readings *readings = (struct readings *)source->state + device;
    uint64_t number = readings->count++;
    uint64_t value = 0;
    if (strcasecmp(table->cells[2], "true") != 0)
        return true;
    if (!table_u64(table, 1, UINT64_MAX, &value, err))
        return false;
    if (readings->any_valid)
        report_series_put(source->series, number, device, (double)counter_increase(readings->last, value));
    readings->last = value;
    readings->any_valid = true;
    return true;
}

bool report_read_counter(struct report_data *data, enum counter_kind kind, struct mon_error *err)
{
    static const char *const names[] = {"port", "value", "valid"};
    char *name = mon_format("metrics/%s.txt", counter_name(kind));
    struct readings *readings = mon_calloc(data->topo->device_count, sizeof(*readings));
    struct source source = {data, name, .table = {.names = names, .name_count = MON_COUNT(names)},
                            .series = &data->counters[kind], .state = readings};
    bool ok = read_rows(&source, take_reading, err);
    free(readings);
    free(name);
    return ok;
}

static bool take_validity(struct source *source, struct mon_error *err)
{
    (void)err;
    uint32_t device = find_port(source->data, source->table.cells[0]);
    if (device != TOPO_NONE && strcasecmp(source->table.cells[1], "true") == 0)
        source->data->counted[device] = true;
    return true;
}

/* A reading is valid in all four files or in none, so one will do. */
bool report_read_counted(struct report_data *data, struct mon_error *err)
{
    static const char *const names[] = {"port", "valid"};
    struct source source = {data, REPORT_COUNTED_FILE,
                            .table = {.names = names, .name_count = MON_COUNT(names)}};
    return read_rows(&source, take_validity, err);
}

struct warnings {
    struct index_map incidents; /* by device and kind */
    uint32_t capacity;
};

static void add_incident(struct report_data *data, struct warnings *warnings, uint32_t index,
                         enum incident_kind kind)
{
    const struct topo_device *device = &data->topo->devices[index];
    struct suspect *suspect = mon_calloc(1, sizeof(*suspect));
    suspect->device = index;
    mon_copy_text(suspect->from, sizeof(suspect->from), device->ip);
    mon_copy_text(suspect->to, sizeof(suspect->to), device->tor);
    struct incident_list *list = &data->incidents;
    LOOKUP_GROW(list->items, warnings->capacity, list->count + 1);
    list->items[list->count] =
        (struct incident){.id = list->count + 1,
                          .kind = kind,
                          .layer = LAYER_L1,
                          .suspects = suspect,
                          .suspect_count = 1,
                          .evidence = {.loss_rate = NAN, .delay_us = NAN, .baseline_us = NAN}};
    list->count++;
}

static bool take_warning(struct source *source, struct mon_error *err)
{
    (void)err;
    struct report_data *data = source->data;
    struct warnings *warnings = source->state;
    char *label = strstr(source->table.lines.text, " link: [");
    uint32_t device = label != NULL ? find_link(data->topo, label + strlen(" link: [")) : TOPO_NONE;
    if (device == TOPO_NONE)
        return true;
    enum incident_kind kind =
        strstr(source->table.lines.text, "abnormal link") != NULL ? INCIDENT_LATENCY : INCIDENT_LOSS;
    uint64_t key = (uint64_t)device * INCIDENT_KINDS + kind;
    if (index_map_get(&warnings->incidents, key) == LOOKUP_NONE) {
        index_map_put(&warnings->incidents, key, data->incidents.count);
        add_incident(data, warnings, device, kind);
    }
    data->incidents.items[index_map_get(&warnings->incidents, key)].evidence.paths++;
    return true;
}

bool report_read_warnings(struct report_data *data, struct mon_error *err)
{
    struct warnings warnings = {{0}, 0};
    struct source source = {data, "bad_link.txt", .state = &warnings};
    bool ok = read_rows(&source, take_warning, err);
    index_map_free(&warnings.incidents);
    return ok;
}
