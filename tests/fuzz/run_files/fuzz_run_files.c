/* The input is paths.tsv, a form feed and samples.tsv, which are analysed; it is also read as each other
 * file. */
#include <stdlib.h>
#include <string.h>

#include "manifest.h"
#include "run_rows.h"
#include "run_tables.h"
#include "settings_config.h"

static void ignore(void *unused, enum mon_log_level level, const char *line)
{
    (void)unused, (void)level, (void)line;
}

static struct topology *make_topology(void)
{
    struct topology *topo = topo_create();
    for (uint32_t i = 0; i < 7; i++) {
        char ip[] = "10.1.0.1";
        struct mon_error err;
        ip[7] = (char)('1' + i);
        if (i % 3 == 0)
            topo_add_host(topo, ip);
        topo_set_address(topo, topo_add_device(topo, ip + 7), ip, &err);
        topo_set_neighbour(topo, i, i < 3 ? "a" : i < 6 ? "b" : NULL, NULL, NULL);
    }
    topo_group(topo);
    return topo;
}

static FILE *open_bytes(const uint8_t *data, size_t size)
{
    return size > 0 ? fmemopen((void *)data, size, "r") : NULL;
}

static void analyse(const struct topology *topo, FILE *paths_file, FILE *samples_file,
                    enum detector_kind detector)
{
    struct analysis_settings settings = analysis_default_settings();
    settings.detector = detector;
    settings.thresholds.clear_turns = 2;
    struct analysis *analysis = analysis_create(topo, &settings);
    struct run_table paths;
    struct run_table samples;
    struct run_path_row row;
    struct turn_input turn;
    struct text_buffer text = {0};
    struct mon_error err;
    run_table_attach(&paths, RUN_PATHS, paths_file, "paths", topo);
    run_table_attach(&samples, RUN_SAMPLES, samples_file, "samples", topo);
    for (int turns = 0; turns < 8 && run_next_turn(&samples, &turn, &err) == READ_ROW; turns++) {
        while (run_next_path(&paths, turn.turn, &row, &err) == READ_ROW)
            analysis_set_path(analysis, row.flow, row.direction, row.hops, row.hop_count);
        /* Each turn is repeated, so that short inputs raise and clear incidents. */
        for (int repeat = 0; repeat < 7; repeat++) {
            const struct turn_result *result = analysis_add_turn(analysis, &turn);
            for (uint32_t i = 0; i < result->event_count; i++)
                rows_alert(&text, result->events[i]);
            rows_alarms(&text, &text, topo, result);
        }
        rows_samples(&text, topo, &turn);
    }
    text_free(&text);
    run_table_close(&paths);
    run_table_close(&samples);
    analysis_destroy(analysis);
}

static void read_others(const struct topology *topo, const uint8_t *data, size_t size)
{
    struct run_table table;
    struct congestion row;
    struct incident_list incidents;
    struct rundir_options options;
    struct mon_error err;
    run_table_attach(&table, RUN_CONGESTION, open_bytes(data, size), "congestion", topo);
    while (run_next_congestion(&table, UINT64_MAX, &row, &err) == READ_ROW)
        continue;
    run_table_close(&table);
    if (size > 0 && run_parse_incidents(open_bytes(data, size), topo, &incidents, &err))
        incident_list_free(&incidents);
    json_t *manifest = json_loadb((const char *)data, size, 0, NULL);
    if (json_is_object(manifest)) {
        manifest_read_options(manifest, &options, &err);
        analysis_free_settings(&options.analysis);
    }
    json_decref(manifest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mon_log_redirect(ignore, NULL);
    struct topology *topo = make_topology();
    const uint8_t *feed = size > 0 ? memchr(data, '\f', size) : NULL;
    size_t first = feed != NULL ? (size_t)(feed - data) + 1 : 0;
    analyse(topo, open_bytes(data, first > 0 ? first - 1 : 0), open_bytes(data + first, size - first),
            size % 4 == 0 ? DETECTOR_RFC : DETECTOR_ROBUST);
    read_others(topo, data, size);
    topo_destroy(topo);
    return 0;
}
