#include "report_data.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "mon_file.h"
#include "mon_text.h"
#include "retention.h"
#include "retention_survey.h"
#include "rundir.h"

static bool take_path(void *context, const struct run_path_row *row)
{
    struct report_data *data = context;
    path_set_put(data->paths, row->flow, row->direction, row->hops, row->hop_count);
    return true;
}

static bool take_congestion(void *context, uint64_t turn, const struct congestion *row)
{
    struct report_data *data = context;
    bool shown = turn - data->span.first < data->span.count;
    for (size_t kind = 0; shown && kind < COUNTER_KINDS; kind++)
        report_series_put(&data->counters[kind], turn, row->device, (double)row->increase[kind]);
    return true;
}

/* Warns, and keeps the text for the page. It takes `text` over. */
static void report_note(struct report_data *data, char *text)
{
    mon_log_warning("%s: %s", data->dir, text);
    name_table_add(&data->notes, text);
    free(text);
}

/* congestion.tsv has rows only for counters that rose. The others stood still only where they were read. */
static bool stood_still(const struct report_data *data, uint64_t turn, uint32_t device)
{
    return data->counted[device] && isnan(report_series_get(&data->counters[0], turn, device)) &&
           !isnan(report_series_get(&data->coverage, turn, REPORT_PATHS_PLANNED)) &&
           isnan(report_series_get(&data->blank, turn, REPORT_NO_CONGESTION)) &&
           isnan(report_series_get(&data->missing, turn, device)) &&
           isnan(report_series_get(&data->counter_errors, turn, device));
}

static bool read_counters_by_turn(struct report_data *data, struct mon_error *err)
{
    if (!run_read_congestion(data->dir, data->coverage.window, data->topo, take_congestion, data, err) ||
        !report_read_counted(data, err))
        return false;
    for (uint64_t turn = data->span.first; turn < data->span.first + data->span.count; turn++) {
        for (uint32_t device = 0; device < data->topo->device_count; device++) {
            if (stood_still(data, turn, device))
                take_congestion(data, turn, &(struct congestion){.device = device});
        }
    }
    data->counters_by_turn = true;
    if (data->counters[0].any)
        data->counter_span = data->span;
    return true;
}

static bool read_counters(struct report_data *data, struct mon_error *err)
{
    bool by_turn = false;
    if (!run_has(data->dir, "congestion.tsv", &by_turn, err))
        return false;
    if (by_turn)
        return read_counters_by_turn(data, err);
    const struct report_series *all[COUNTER_KINDS];
    for (enum counter_kind kind = 0; kind < COUNTER_KINDS; kind++) {
        all[kind] = &data->counters[kind];
        if (!report_read_counter(data, kind, err))
            return false;
    }
    data->counter_span = report_series_span(all, COUNTER_KINDS);
    return true;
}

/* The turns that coverage.tsv lacks are still turns of the run. */
static bool read_coverage(struct report_data *data, struct mon_error *err)
{
    struct retention_survey survey;
    bool ok = retention_survey(data->dir, "coverage.tsv", data->coverage.window, &survey, err) &&
              report_read_coverage(data, err);
    for (size_t i = 0; ok && i < survey.gap_count; i++) {
        struct retention_turns gap = survey.gaps[i];
        data->coverage_is_short = gap.end == RETENTION_NO_END;
        uint64_t ends[] = {gap.first, gap.end - 1};
        for (size_t k = 0; !data->coverage_is_short && k < MON_COUNT(ends); k++) {
            if (isnan(report_series_get(&data->coverage, ends[k], REPORT_TIME_OFFSET_S)))
                report_series_put(&data->coverage, ends[k], REPORT_TIME_OFFSET_S, NAN);
        }
    }
    retention_survey_free(&survey);
    return ok;
}

static void mark_blank(struct report_data *data, const struct retention_survey *survey,
                       enum report_blank what)
{
    for (size_t i = 0; i < survey->gap_count; i++) {
        for (uint64_t turn = data->span.first; turn < data->span.first + data->span.count; turn++) {
            if (turn >= survey->gaps[i].first && turn < survey->gaps[i].end)
                report_series_put(&data->blank, turn, what, 1);
        }
    }
}

static bool note_gaps(struct report_data *data, struct mon_error *err)
{
    static const char *const names[] = {[REPORT_NO_LATENCIES] = "link_lat.txt",
                                        [REPORT_NO_CONGESTION] = "congestion.tsv",
                                        "link_pass_rate.txt",
                                        "coverage.tsv",
                                        "paths.tsv",
                                        "l2_status/l2_path_lat.txt",
                                        "l2_status/l2_path_passrate.txt",
                                        REPORT_COUNTED_FILE};
    bool ok = true;
    for (size_t i = 0; ok && i < MON_COUNT(names); i++) {
        struct retention_survey survey;
        ok = retention_survey(data->dir, names[i], data->coverage.window, &survey, err);
        if (i <= REPORT_NO_CONGESTION)
            mark_blank(data, &survey, (enum report_blank)i);
        if (survey.gap_count != 0) {
            char *gaps = retention_describe_gaps(names[i], &survey);
            report_note(data,
                        mon_format("%s, so what it held is blank; if this is a copy, copy it again", gaps));
            free(gaps);
        }
        if (i == 0 && survey.first_turn > 0 && data->span.count < data->coverage.window)
            report_note(data, mon_format(RUN_LATE_START_FORMAT, survey.first_turn));
        retention_survey_free(&survey);
    }
    if (ok && data->live_is_mixed)
        report_note(data,
                    mon_strdup("it was copied during a rotation, so the link values of its newest turns "
                               "cannot be placed and are blank"));
    return ok;
}

static bool read_measurements(struct report_data *data, struct mon_error *err)
{
    if (!read_coverage(data, err) || !report_read_links(data, "link_lat.txt", &data->link_latency_us, err) ||
        !report_read_links(data, "link_pass_rate.txt", &data->link_pass, err) ||
        !report_read_paths(data, "l2_status/l2_path_lat.txt", "l2_path_lat", &data->path_latency_us, err) ||
        !report_read_paths(data, "l2_status/l2_path_passrate.txt", "pass_rate", &data->path_pass, err))
        return false;
    const struct report_series *all[] = {&data->coverage, &data->link_latency_us, &data->link_pass,
                                         &data->path_latency_us, &data->path_pass};
    /* coverage.tsv lists the turns that are whole in every file. */
    data->span = report_series_span(all, data->coverage.any && !data->coverage_is_short ? 1 : MON_COUNT(all));
    return note_gaps(data, err) && read_counters(data, err);
}

static bool check_run(const char *dir, struct mon_error *err)
{
    if (mon_is_absent(dir))
        return mon_fail(err, "%s does not exist; name a run directory", dir);
    json_t *manifest = run_read_manifest(dir, err);
    if (manifest == NULL)
        return false;
    json_decref(manifest);
    bool latencies = false;
    bool pass_rates = false;
    bool samples = false;
    if (!run_has(dir, "link_lat.txt", &latencies, err) ||
        !run_has(dir, "link_pass_rate.txt", &pass_rates, err) || !run_has(dir, "samples.tsv", &samples, err))
        return false;
    return latencies || pass_rates ||
           mon_fail(err, "%s has no link_lat.txt; %s", dir,
                    samples ? "run hcomm-monitor replay on it first"
                            : "it is not a run directory, or retention has emptied it");
}

/* Logrotate may have taken lines, and with them faults that are still open. Ids count from 1. */
static bool read_alerts(struct report_data *data, struct mon_error *err)
{
    if (data->from_warnings) {
        /* Only upstream's runs, which have no coverage.tsv either, never had the file. */
        data->alerts_are_short = data->coverage.any;
        if (data->alerts_are_short)
            report_note(data,
                        mon_strdup("alerts.jsonl is missing, so only faults of access links are shown"));
        return report_read_warnings(data, err);
    }
    struct retention_stream alarms;
    if (!retention_open(data->dir, "bad_link.txt", data->coverage.window, &alarms, err))
        return false;
    uint64_t raised = alarms.file != NULL && fgetc(alarms.file) != EOF;
    if (alarms.file != NULL)
        fclose(alarms.file);
    const struct incident_list *list = &data->incidents;
    if (!run_read_incidents(data->dir, data->topo, &data->incidents, err))
        return false;
    for (uint32_t i = 0; i < list->count; i++)
        raised = list->items[i].id > raised ? list->items[i].id : raised;
    data->alerts_are_short = list->count + list->dropped < raised;
    if (data->alerts_are_short)
        report_note(data,
                    mon_strdup("alerts.jsonl has lost lines, so faults that are open may not be shown"));
    return true;
}

static bool read_verdict(struct report_data *data, struct mon_error *err)
{
    char *path = mon_format("%s/" RUNDIR_VERDICT_FILE, data->dir);
    size_t size = 0;
    bool ok = mon_is_absent(path) || mon_read_file(path, VERDICT_LINE_SIZE, &data->verdict, &size, err);
    if (ok && data->verdict != NULL) {
        data->verdict[strcspn(data->verdict, "\r\n")] = '\0';
        kit_make_printable(data->verdict);
    }
    free(path);
    return ok;
}

static bool read_run(struct report_data *data, struct mon_error *err)
{
    const char *dir = data->dir;
    bool has_alerts = false;
    if (!run_has(dir, "alerts.jsonl", &has_alerts, err))
        return false;
    data->from_warnings = !has_alerts;
    return run_read_discovered_paths(dir, data->topo, data->paths, err) &&
           run_read_paths(dir, data->topo, take_path, data, err) && read_measurements(data, err) &&
           read_alerts(data, err) && read_verdict(data, err);
}

enum {
    SERIES_COUNT = 8 + COUNTER_KINDS
};

static struct report_series *series_at(struct report_data *data, size_t index)
{
    struct report_series *named[] = {&data->link_latency_us, &data->link_pass, &data->path_latency_us,
                                     &data->path_pass,       &data->coverage,  &data->missing,
                                     &data->counter_errors,  &data->blank};
    return index < MON_COUNT(named) ? named[index] : &data->counters[index - MON_COUNT(named)];
}

struct report_data *report_data_create(const char *dir, struct topology *topo, uint32_t turns)
{
    struct report_data *data = mon_calloc(1, sizeof(*data));
    data->dir = dir;
    data->topo = topo;
    data->paths = path_set_create();
    data->counted = mon_calloc(topo->device_count, sizeof(*data->counted));
    data->time_base_s = NAN;
    for (size_t i = 0; i < SERIES_COUNT; i++)
        report_series_init(series_at(data, i), turns);
    for (uint32_t i = 0; i < topo->device_count; i++) {
        const struct topo_device *device = &topo->devices[i];
        char *port = mon_format("%s_dev%s", topo->hosts[device->host].address, device->id);
        name_table_add(&data->ports, port);
        free(port);
    }
    return data;
}

struct report_data *report_data_load(const char *dir, uint32_t turns, struct mon_error *err)
{
    struct topology *topo = check_run(dir, err) ? run_read_topology(dir, err) : NULL;
    if (topo == NULL)
        return NULL;
    struct report_data *data = report_data_create(dir, topo, turns);
    if (read_run(data, err))
        return data;
    report_data_free(data);
    return NULL;
}

void report_data_free(struct report_data *data)
{
    for (size_t i = 0; i < SERIES_COUNT; i++)
        report_series_free(series_at(data, i));
    name_table_free(&data->ports);
    name_table_free(&data->notes);
    free(data->counted);
    free(data->verdict);
    free(data->turns);
    index_map_free(&data->flow_indices);
    flow_list_free(&data->flows);
    incident_list_free(&data->incidents);
    path_set_destroy(data->paths);
    topo_destroy(data->topo);
    free(data);
}
