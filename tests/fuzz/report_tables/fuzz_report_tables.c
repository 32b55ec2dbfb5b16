/* The first byte names a file of a small run, and the rest is that file. A form feed starts coverage.tsv. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mon_file.h"
#include "report_data.h"
#include "scratch.h"

enum input {
    LINKS,
    COVERAGE,
    PATHS,
    COUNTER,
    WARNINGS,
    MARK,
    INPUTS,
};

enum {
    WINDOW = 8
};

static const char *const names[INPUTS] = {"link_lat.txt",    "coverage.tsv",
                                          "l2_path_lat.txt", "metrics/mac_rx_pfc_pkt_num.txt",
                                          "bad_link.txt",    "retention.txt"};
static int files[INPUTS];
static struct topology *topo;

static char *inside(const char *name)
{
    static char path[256];
    snprintf(path, sizeof(path), "%s/%s", scratch_folder(), name);
    return path;
}

static void discard(void *arg, enum mon_log_level level, const char *line)
{
    (void)arg, (void)level, (void)line;
}

static void fill(enum input input, const void *bytes, size_t size)
{
    if (pwrite(files[input], bytes, size, 0) != (ssize_t)size || ftruncate(files[input], (off_t)size) != 0)
        abort();
}

static void restore_mark(void)
{
    static const char mark[] = "hcomm-monitor retention format 1\nfirst_live_turn 0\n";
    fill(MARK, mark, strlen(mark));
}

/* Its files are links to memory, which spares the disk. */
static void make_run(void)
{
    struct mon_error err;
    topo = run_read_topology(UPSTREAM_OUTPUT, &err);
    bool ok = topo != NULL && mon_make_directories(inside("metrics"), 0700, &err);
    for (size_t i = 0; ok && i < INPUTS; i++) {
        files[i] = memfd_create("input", 0);
        char *target = mon_format("/proc/self/fd/%d", files[i]);
        ok = files[i] >= 0 && symlink(target, inside(names[i])) == 0;
        free(target);
    }
    if (!ok)
        abort();
    restore_mark();
    mon_log_redirect(discard, NULL);
}

static bool read_input(struct report_data *data, enum input input, struct mon_error *err)
{
    switch (input) {
    case LINKS:
        return report_read_links(data, names[LINKS], &data->link_latency_us, err);
    case PATHS:
        return report_read_paths(data, names[PATHS], "l2_path_lat", &data->path_latency_us, err);
    case COUNTER:
        return report_read_counter(data, COUNTER_RX_PFC, err);
    case WARNINGS:
        return report_read_warnings(data, err);
    default:
        return report_read_coverage(data, err);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (topo == NULL)
        make_run();
    if (size == 0)
        return 0;
    enum input input = bytes[0] % INPUTS;
    const uint8_t *feed = memchr(bytes + 1, '\f', size - 1);
    const uint8_t *end = bytes + size;
    struct mon_error err = {""};
    struct report_data *data = report_data_create(scratch_folder(), topo, WINDOW);
    if (feed != NULL)
        fill(COVERAGE, feed + 1, (size_t)(end - feed - 1));
    bool ok = feed == NULL || report_read_coverage(data, &err);
    fill(input, bytes + 1, (size_t)((feed != NULL ? feed : end) - bytes - 1));
    ok = ok && read_input(data, input, &err);
    const struct report_series *all[] = {&data->coverage, &data->link_latency_us, &data->path_latency_us};
    if (ok ? report_series_span(all, MON_COUNT(all)).count > WINDOW : err.text[0] == '\0')
        abort();
    data->topo = NULL;
    report_data_free(data);
    if (input == MARK)
        restore_mark();
    return 0;
}
