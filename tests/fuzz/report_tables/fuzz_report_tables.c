/* The first byte names a file of a small run, and the rest is that file. */
#include <stdlib.h>
#include <unistd.h>

#include "mon_file.h"
#include "report_data.h"

static const char *const names[] = {
    "link_lat.txt", "coverage.tsv", "l2_status/l2_path_lat.txt", "metrics/mac_rx_pfc_pkt_num.txt",
    "bad_link.txt", "retention.txt"};
static const char *const fixed[] = {"probe_topo_lldp.json", "l2_fullmesh_path.json",
                                    "run/link_pass_rate.txt"};
static const char *const fixed_as[] = {"probe_topo_lldp.json", "l2_fullmesh_path.json", "link_pass_rate.txt"};
static const char *const folders[] = {"l2_status", "metrics", ""};
static char run_dir[] = "/tmp/hcomm-fuzz-report-XXXXXX";

static char *inside(const char *name)
{
    static char path[256];
    snprintf(path, sizeof(path), "%s/%s", run_dir, name);
    return path;
}

static void remove_run(void)
{
    for (size_t i = 0; i < MON_COUNT(fixed_as); i++)
        unlink(inside(fixed_as[i]));
    for (size_t i = 0; i < MON_COUNT(folders); i++)
        rmdir(inside(folders[i]));
}

static void discard(void *arg, enum mon_log_level level, const char *line)
{
    (void)arg;
    (void)level;
    (void)line;
}

static void make_run(void)
{
    struct mon_error err;
    bool ok = mkdtemp(run_dir) != NULL;
    for (size_t i = 0; ok && i < MON_COUNT(folders); i++)
        ok = mon_make_directories(inside(folders[i]), 0700, &err);
    for (size_t i = 0; ok && i < MON_COUNT(fixed); i++) {
        char *sample = mon_format(UPSTREAM_OUTPUT "/%s", fixed[i]);
        ok = symlink(sample, inside(fixed_as[i])) == 0;
        free(sample);
    }
    if (!ok)
        abort();
    atexit(remove_run);
    mon_log_redirect(discard, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static bool made;
    if (!made)
        make_run();
    made = true;
    if (size == 0)
        return 0;
    const char *name = names[bytes[0] % MON_COUNT(names)];
    FILE *file = fopen(inside(name), "w");
    if (file == NULL)
        abort();
    fwrite(bytes + 1, 1, size - 1, file);
    fclose(file);
    struct mon_error err = {""};
    struct report_data *data = report_data_load(run_dir, 8, &err);
    if (data != NULL ? data->span.count > 8 : err.text[0] == '\0')
        abort();
    if (data != NULL)
        report_data_free(data);
    unlink(inside(name));
    return 0;
}
