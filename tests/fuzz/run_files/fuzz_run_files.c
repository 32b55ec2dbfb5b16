/* The first byte names a file that a replay reads, or alerts.jsonl, and the rest is that file. */
#include <stdlib.h>

#include "document.h"
#include "manifest.h"
#include "run_rows.h"
#include "run_tables.h"
#include "settings_config.h"

enum {
    INPUT_ALERTS = RUN_CONGESTION + 1,
    INPUT_MANIFEST,
    INPUTS,
};

static struct topology *topo;

static void ignore(void *unused, enum mon_log_level level, const char *line)
{
    (void)unused, (void)level, (void)line;
}

static void prepare(void)
{
    mon_log_redirect(ignore, NULL);
    topo = topo_create();
    topo_add_host(topo, "host");
    for (char ip[] = "10.1.0.1"; ip[7] <= '6'; ip[7]++) {
        struct mon_error err;
        topo_set_address(topo, topo_add_device(topo, ip + 7), ip, &err);
    }
    topo_group(topo);
}

static bool read_table(enum run_table_kind kind, FILE *file, struct mon_error *err)
{
    struct run_table table;
    struct turn turn;
    struct run_path_row path;
    struct congestion congestion;
    struct text_buffer text = {0};
    struct path_set *paths = path_set_create();
    enum read_status status = READ_ROW;
    run_table_attach(&table, kind, file, "table", topo);
    while (kind == RUN_SAMPLES && (status = run_next_turn(&table, &turn, err)) == READ_ROW)
        rows_samples(&text, topo, &turn);
    while (kind == RUN_PATHS && (status = run_next_path(&table, UINT64_MAX, &path, err)) == READ_ROW)
        path_set_put(paths, path.flow, path.direction, path.hops, path.hop_count);
    while (kind == RUN_CONGESTION && status == READ_ROW)
        status = run_next_congestion(&table, UINT64_MAX, &congestion, err);
    run_table_close(&table);
    path_set_destroy(paths);
    text_free(&text);
    return status == READ_END;
}

static bool read_alerts(FILE *file, struct mon_error *err)
{
    struct incident_list incidents;
    bool ok = run_parse_incidents(file, topo, &incidents, err);
    for (uint32_t i = 0; i < incidents.count; i++) {
        char text[128];
        incident_describe(&incidents.items[i], text, sizeof(text));
    }
    incident_list_free(&incidents);
    return ok;
}

static bool read_manifest(const char *text, size_t size, struct mon_error *err)
{
    struct rundir_options options = {0};
    json_t *manifest = document_parse(text, size, "", err);
    bool ok = manifest != NULL && manifest_read_options(manifest, &options, err);
    analysis_free_settings(&options.analysis);
    json_decref(manifest);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (topo == NULL)
        prepare();
    if (size < 2)
        return 0;
    unsigned input = (uint8_t)(data[0] - '0') % INPUTS;
    char *text = (char *)data + 1;
    struct mon_error err = {""};
    bool ok = input == INPUT_MANIFEST ? read_manifest(text, size - 1, &err)
              : input == INPUT_ALERTS ? read_alerts(fmemopen(text, size - 1, "r"), &err)
                                      : read_table(input, fmemopen(text, size - 1, "r"), &err);
    if (!ok && err.text[0] == '\0')
        abort();
    return 0;
}
