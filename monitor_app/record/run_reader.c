#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "mon_file.h"
#include "retention_survey.h"
#include "run_tables.h"
#include "topo_files.h"

enum {
    MAX_REASONS = 1024
};

enum column {
    COLUMN_TURN,
    COLUMN_FROM,
    COLUMN_TO,
    COLUMN_SPORT,
    SAMPLE_TIME,
    SAMPLE_SENT,
    SAMPLE_RECEIVED,
    SAMPLE_P50,
    SAMPLE_P90,
    SAMPLE_P99,
    SAMPLE_MEAN,
    SAMPLE_REASON,
    PATH_COLUMN_DIRECTION = COLUMN_SPORT + 1,
    PATH_COLUMN_HOPS,
    CONGESTION_FIRST_COUNTER = COLUMN_FROM + 1,
};

static const struct {
    const char *file;
    const char *names[TABLE_MAX_WANTED];
    size_t name_count;
    size_t required_count;
} layouts[] = {
    [RUN_SAMPLES] = {"samples.tsv",
                     {"turn", "from_ip", "to_ip", "src_sport", "time", "sent", "received", "p50_us", "p90_us",
                      "p99_us", "mean_us", "reason"},
                     12,
                     11},
    [RUN_PATHS] = {"paths.tsv", {"turn", "from_ip", "to_ip", "src_sport", "direction", "hops"}, 6, 6},
    [RUN_CONGESTION] = {"congestion.tsv", {"turn", "ip", "tx_pfc", "rx_pfc", "tx_cnp", "rx_cnp"}, 6, 6},
};

bool run_has(const char *dir, const char *name, bool *found, struct mon_error *err)
{
    struct retention_stream stream;
    bool ok = retention_open(dir, name, 0, &stream, err);
    *found = stream.file != NULL;
    if (*found)
        fclose(stream.file);
    return ok;
}

char *run_topology_path(const char *dir, const char *name)
{
    char *own = mon_format("%s/" TOPO_LLDP_FILE, dir);
    char *above = mon_format("%s/../" TOPO_LLDP_FILE, dir);
    bool use_above = mon_is_absent(own) && !mon_is_absent(above);
    free(own);
    free(above);
    return mon_format("%s/%s%s", dir, use_above ? "../" : "", name);
}

struct topology *run_read_topology(const char *dir, struct mon_error *err)
{
    char *path = run_topology_path(dir, TOPO_LLDP_FILE);
    char *scope_path = run_topology_path(dir, TOPO_ALLPATH_FILE);
    if (mon_is_absent(scope_path)) {
        free(scope_path);
        scope_path = run_topology_path(dir, TOPO_L2_FILE);
    }
    struct topology *topo = topo_read(path, scope_path, err);
    free(path);
    free(scope_path);
    return topo;
}

bool run_read_discovered_paths(const char *dir, const struct topology *topo, struct path_set *paths,
                               struct mon_error *err)
{
    static const char *const names[] = {TOPO_ALLPATH_FILE, TOPO_L2_FILE};
    bool ok = true;
    for (size_t i = 0; ok && i < MON_COUNT(names); i++) {
        char *path = run_topology_path(dir, names[i]);
        ok = mon_is_absent(path) || topo_read_paths(path, topo, paths, err);
        free(path);
    }
    return ok;
}

void run_table_attach(struct run_table *table, enum run_table_kind kind, FILE *file, const char *path,
                      const struct topology *topo)
{
    *table = (struct run_table){
        .kind = kind,
        .table = {.lines = {.file = file},
                  .names = layouts[kind].names,
                  .name_count = layouts[kind].name_count,
                  .required_count = layouts[kind].required_count},
        .topo = topo,
        .path = mon_strdup(path),
    };
    table->table.path = table->path;
}

static bool open_tail(struct run_table *table, enum run_table_kind kind, const char *dir, uint64_t turns,
                      const struct topology *topo, struct mon_error *err)
{
    struct retention_stream stream;
    bool ok = retention_open(dir, layouts[kind].file, turns, &stream, err);
    char *path = mon_format("%s/%s", dir, layouts[kind].file);
    run_table_attach(table, kind, stream.file, path, topo);
    table->position = stream.position;
    free(path);
    return ok;
}

bool run_table_open(struct run_table *table, enum run_table_kind kind, const char *dir,
                    const struct topology *topo, struct mon_error *err)
{
    static const char *const results[] = {[RUN_SAMPLES] = "those turns are blank",
                                          [RUN_PATHS] = "those turns have only the paths traced before",
                                          [RUN_CONGESTION] = "those turns have no counters"};
    struct retention_survey survey = {0};
    /* Surveyed first, so that a live run has every turn that the survey promises. */
    bool surveyed = retention_survey(dir, layouts[kind].file, 0, &survey, err);
    *table = (struct run_table){0};
    bool ok = surveyed && open_tail(table, kind, dir, 0, topo, err);
    table->numbered = survey.numbered;
    table->first_turn = survey.first_turn;
    table->end_turn = survey.live_turn;
    table->told_of_gaps = survey.gap_count != 0;
    if (ok && table->told_of_gaps) {
        char *gaps = retention_describe_gaps(layouts[kind].file, &survey);
        mon_log_warning("%s: %s, so %s; if this is a copy, copy it again", dir, gaps, results[kind]);
        free(gaps);
    }
    if (ok && kind == RUN_SAMPLES && survey.first_turn > 0)
        mon_log_warning("%s: " RUN_LATE_START_FORMAT, dir, survey.first_turn);
    retention_survey_free(&survey);
    return ok;
}

void run_table_close(struct run_table *table)
{
    if (table->unknown_rows > 1)
        mon_log_warning("%s: %llu such rows in all", table->path, (unsigned long long)table->unknown_rows);
    line_close(&table->table.lines);
    name_table_free(&table->reasons);
    index_map_free(&table->tasks);
    free(table->samples);
    free(table->path);
    *table = (struct run_table){0};
}

static enum read_status failed(const struct run_table *table, struct mon_error *err)
{
    mon_error_prefix(err, "%s", table->path);
    return READ_FAILED;
}

/* A live file that was copied just before it rotated repeats the last part. */
static bool is_repeated(struct run_table *table, uint64_t turn)
{
    bool repeated = table->position != NULL && table->position->live && turn < table->position->parts_end;
    if (repeated && !table->told_of_repeats)
        mon_log_warning("%s is from before the last rotation, so later turns lack it; copy the run again",
                        table->path);
    table->told_of_repeats |= repeated;
    return repeated;
}

/* Moves to the next row that has not been taken, unless it is after @last_turn. */
static enum read_status take_row(struct run_table *table, uint64_t last_turn, struct mon_error *err)
{
    if (table->table.lines.file == NULL)
        return READ_END;
    while (!table->holding) {
        uint64_t turn = 0;
        enum read_status status = table_next(&table->table, err);
        if (status == READ_END) {
            line_close(&table->table.lines);
            return READ_END;
        }
        if (status == READ_FAILED || !table_u64(&table->table, COLUMN_TURN, INT64_MAX, &turn, err))
            return failed(table, err);
        if (is_repeated(table, turn))
            continue;
        if (turn < table->turn) {
            table_refuse(&table->table, COLUMN_TURN,
                         "no earlier turn than the row above; sort the rows by turn", err);
            return failed(table, err);
        }
        table->turn = turn;
        table->holding = true;
    }
    table->holding = table->turn > last_turn;
    return table->holding ? READ_END : READ_ROW;
}

static bool find_device(struct run_table *table, size_t cell, uint32_t *device)
{
    *device = topo_find_device(table->topo, table->table.cells[cell]);
    if (*device == TOPO_NONE && table->unknown_rows++ == 0)
        mon_log_warning("%s: line %llu: \"%.80s\" is not a device of the topology, so the row is left out",
                        table->path, (unsigned long long)table->table.lines.number, table->table.cells[cell]);
    return *device != TOPO_NONE;
}

/* The analysis remembers every task that it has seen. */
static bool count_task(struct run_table *table, struct flow flow, struct mon_error *err)
{
    if (index_map_get(&table->tasks, flow_key(flow)) != LOOKUP_NONE)
        return true;
    if (table->tasks.count == RUN_MAX_TASKS)
        return mon_fail(err, "line %llu: more different tasks than the limit of %d; split the run",
                        (unsigned long long)table->table.lines.number, RUN_MAX_TASKS);
    index_map_put(&table->tasks, flow_key(flow), 0);
    return true;
}

/* As take_row(), passing over rows of unknown devices. */
static enum read_status take_flow(struct run_table *table, uint64_t last_turn, struct flow *flow,
                                  struct mon_error *err)
{
    enum read_status status;
    while ((status = take_row(table, last_turn, err)) == READ_ROW) {
        uint64_t sport;
        if (!table_u64(&table->table, COLUMN_SPORT, UINT16_MAX, &sport, err))
            return failed(table, err);
        flow->sport = (uint16_t)sport;
        if (!find_device(table, COLUMN_FROM, &flow->from) || !find_device(table, COLUMN_TO, &flow->to))
            continue;
        return count_task(table, *flow, err) ? READ_ROW : failed(table, err);
    }
    return status;
}

static bool read_sample(struct run_table *run, struct sample *sample, struct mon_error *err)
{
    const struct table *table = &run->table;
    struct summary *summary = &sample->summary;
    uint64_t sent;
    uint64_t received = 0;
    if (!table_u64(table, SAMPLE_SENT, UINT32_MAX, &sent, err) ||
        (!table_u64(table, SAMPLE_RECEIVED, UINT32_MAX, &received, err) && sent > 0))
        return false;
    summary->sent = (uint32_t)sent;
    summary->received = (uint32_t)received;
    sample->reason = NULL;
    if (table->cells[SAMPLE_REASON][0] != '\0' && run->reasons.count < MAX_REASONS) {
        uint32_t reason = name_table_add(&run->reasons, table->cells[SAMPLE_REASON]);
        sample->reason = run->reasons.names[reason];
    }
    return table_double(table, SAMPLE_P50, &summary->p50_us, err) &&
           table_double(table, SAMPLE_P90, &summary->p90_us, err) &&
           table_double(table, SAMPLE_P99, &summary->p99_us, err) &&
           table_double(table, SAMPLE_MEAN, &summary->mean_us, err);
}

static bool read_time(struct run_table *run, double *time_s, struct mon_error *err)
{
    const struct table *table = &run->table;
    const char *text = table->cells[SAMPLE_TIME];
    /* Whole seconds take ten digits and a point. */
    if (strpbrk(text, "eE") != NULL && strcspn(text, "eE") < 11 && !run->told_of_rounding) {
        run->told_of_rounding = true;
        mon_log_warning("%s: the time \"%.20s\" has been rounded, as by a spreadsheet; times will be off",
                        run->path, text);
    }
    return (table_double(table, SAMPLE_TIME, time_s, err) && *time_s >= 0 && *time_s < 1e11) ||
           table_refuse(table, SAMPLE_TIME, "Unix seconds, such as 1767322800.5", err);
}

enum read_status run_next_turn(struct run_table *table, struct turn *turn, struct mon_error *err)
{
    *turn = (struct turn){.turn = UINT64_MAX};
    name_table_free(&table->reasons);
    struct sample sample;
    enum read_status status;
    while ((status = take_flow(table, turn->turn, &sample.flow, err)) == READ_ROW) {
        if (turn->sample_count == RUN_MAX_TASKS) {
            mon_error_set(err, "line %llu: a turn has more rows than the limit of %d",
                          (unsigned long long)table->table.lines.number, RUN_MAX_TASKS);
            return failed(table, err);
        }
        if ((turn->sample_count == 0 && !read_time(table, &turn->time_s, err)) ||
            !read_sample(table, &sample, err))
            return failed(table, err);
        LOOKUP_GROW(table->samples, table->sample_capacity, turn->sample_count + 1);
        table->samples[turn->sample_count++] = sample;
        turn->turn = table->turn;
    }
    turn->samples = table->samples;
    return status == READ_END && turn->sample_count > 0 ? READ_ROW : status;
}

static size_t split_hops(char *text, const char **hops)
{
    size_t count = 0;
    for (char *rest = text[0] != '\0' ? text : NULL; rest != NULL && count < PATH_MAX_HOPS;) {
        char *hop = strsep(&rest, ",");
        hop += strspn(hop, " ");
        hop[strcspn(hop, " ")] = '\0';
        hops[count++] = hop;
    }
    return count;
}

enum read_status run_next_path(struct run_table *table, uint64_t last_turn, struct run_path_row *row,
                               struct mon_error *err)
{
    enum read_status status = take_flow(table, last_turn, &row->flow, err);
    if (status != READ_ROW)
        return status;
    const char *direction = table->table.cells[PATH_COLUMN_DIRECTION];
    row->direction = strcasecmp(direction, "reply") == 0 ? PATH_REPLY : PATH_REQUEST;
    if (row->direction == PATH_REQUEST && strcasecmp(direction, "request") != 0) {
        table_refuse(&table->table, PATH_COLUMN_DIRECTION, "request or reply", err);
        return failed(table, err);
    }
    char *line = table->table.lines.text;
    row->turn = table->turn;
    row->hops = table->hops;
    row->hop_count = split_hops(line + (table->table.cells[PATH_COLUMN_HOPS] - line), table->hops);
    return READ_ROW;
}

enum read_status run_next_congestion(struct run_table *table, uint64_t last_turn, struct congestion *row,
                                     struct mon_error *err)
{
    enum read_status status;
    do {
        status = take_row(table, last_turn, err);
    } while (status == READ_ROW && !find_device(table, COLUMN_FROM, &row->device));
    for (size_t kind = 0; status == READ_ROW && kind < COUNTER_KINDS; kind++) {
        if (!table_u64(&table->table, CONGESTION_FIRST_COUNTER + kind, UINT64_MAX, &row->increase[kind], err))
            return failed(table, err);
    }
    return status;
}

bool run_read_paths(const char *dir, const struct topology *topo, run_path_fn *visit, void *context,
                    struct mon_error *err)
{
    struct run_table table;
    struct run_path_row row;
    enum read_status status = open_tail(&table, RUN_PATHS, dir, 1, topo, err) ? READ_ROW : READ_FAILED;
    while (status == READ_ROW && (status = run_next_path(&table, UINT64_MAX, &row, err)) == READ_ROW)
        status = visit(context, &row) ? READ_ROW : READ_END;
    run_table_close(&table);
    return status == READ_END;
}

bool run_read_congestion(const char *dir, uint64_t turns, const struct topology *topo,
                         run_congestion_fn *visit, void *context, struct mon_error *err)
{
    struct run_table table;
    struct congestion row;
    enum read_status status =
        open_tail(&table, RUN_CONGESTION, dir, turns, topo, err) ? READ_ROW : READ_FAILED;
    while (status == READ_ROW && (status = run_next_congestion(&table, UINT64_MAX, &row, err)) == READ_ROW)
        status = visit(context, table.turn, &row) ? READ_ROW : READ_END;
    run_table_close(&table);
    return status == READ_END;
}
