#include "report_data.h"

#include <stdlib.h>

#include "mon_file.h"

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

static bool read_counters(struct report_data *data, struct mon_error *err)
{
    char *name = mon_format("metrics/%s.txt", counter_name(COUNTER_TX_PFC));
    bool collected = false;
    bool by_turn = false;
    bool ok =
        run_has(data->dir, name, &collected, err) && run_has(data->dir, "congestion.tsv", &by_turn, err);
    free(name);
    if (!ok)
        return false;
    if (by_turn) {
        ok = run_read_congestion(data->dir, data->coverage.window, data->topo, take_congestion, data, err);
        data->counters_by_turn = collected || data->counters[0].any;
        if (data->counters_by_turn)
            data->counter_span = data->span;
        return ok;
    }
    const struct report_series *all[COUNTER_KINDS];
    for (enum counter_kind kind = 0; kind < COUNTER_KINDS; kind++) {
        all[kind] = &data->counters[kind];
        if (!report_read_counter(data, kind, err))
            return false;
    }
    data->counter_span = report_series_span(all, COUNTER_KINDS);
    return true;
}

static bool read_measurements(struct report_data *data, struct mon_error *err)
{
    if (!report_read_coverage(data, err) ||
        !report_read_links(data, "link_lat.txt", &data->link_latency_us, err) ||
        !report_read_links(data, "link_pass_rate.txt", &data->link_pass, err) ||
        !report_read_paths(data, "l2_status/l2_path_lat.txt", "l2_path_lat", &data->path_latency_us, err) ||
        !report_read_paths(data, "l2_status/l2_path_passrate.txt", "pass_rate", &data->path_pass, err))
        return false;
    const struct report_series *all[] = {&data->coverage, &data->link_latency_us, &data->link_pass,
                                         &data->path_latency_us, &data->path_pass};
    /* coverage.tsv lists the turns that are whole in every file. */
    data->span = report_series_span(all, data->coverage.any ? 1 : MON_COUNT(all));
    return read_counters(data, err);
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

static bool read_run(struct report_data *data, struct mon_error *err)
{
    const char *dir = data->dir;
    bool has_alerts = false;
    if (!run_has(dir, "alerts.jsonl", &has_alerts, err))
        return false;
    data->from_warnings = !has_alerts;
    return run_read_discovered_paths(dir, data->topo, data->paths, err) &&
           run_read_paths(dir, data->topo, take_path, data, err) && read_measurements(data, err) &&
           (data->from_warnings ? report_read_warnings(data, err)
                                : run_read_incidents(dir, data->topo, &data->incidents, err));
}

enum {
    SERIES_COUNT = 6 + COUNTER_KINDS
};

static struct report_series *series_at(struct report_data *data, size_t index)
{
    struct report_series *named[] = {&data->link_latency_us, &data->link_pass, &data->path_latency_us,
                                     &data->path_pass,       &data->coverage,  &data->missing};
    return index < MON_COUNT(named) ? named[index] : &data->counters[index - MON_COUNT(named)];
}

struct report_data *report_data_create(const char *dir, struct topology *topo, uint32_t turns)
{
    struct report_data *data = mon_calloc(1, sizeof(*data));
    data->dir = dir;
    data->topo = topo;
    data->paths = path_set_create();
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
    free(data->turns);
    index_map_free(&data->flow_indices);
    flow_list_free(&data->flows);
    incident_list_free(&data->incidents);
    path_set_destroy(data->paths);
    topo_destroy(data->topo);
    free(data);
}
