/* A turn's text is gathered in memory and then appended, file by file. A failure takes all of it back. */
#include "rundir.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "manifest.h"
#include "mon_file.h"
#include "retention.h"
#include "run_rows.h"
#include "topo_files.h"

/* In the order of writing: a turn that coverage.tsv lists is whole in every file. */
enum run_file {
    FILE_PATHS,
    FILE_CONGESTION,
    FILE_SAMPLES,
    FILE_LINK_LATENCY,
    FILE_LINK_PASS_RATE,
    FILE_BAD_LINK,
    FILE_CANDIDATE,
    FILE_L2_LATENCY,
    FILE_L2_PASS_RATE,
    FILE_FIRST_COUNTER,
    FILE_ALERTS = FILE_FIRST_COUNTER + COUNTER_KINDS,
    FILE_NOTICES,
    FILE_COVERAGE,
    RUN_FILES,
};

#define L2_COLUMNS "turn\ttask_index\ttag\tfrom_label\tfrom_ip\tto_label\tto_ip\tsrc_sport\t"
#define COUNTER_COLUMNS "time,port,value,valid\n"

static const struct {
    const char *name;
    const char *header;
} layouts[RUN_FILES] = {
    {"paths.tsv", "turn\tfrom_ip\tto_ip\tsrc_sport\tdirection\thops\n"},
    {"congestion.tsv", "turn\tip\ttx_pfc\trx_pfc\ttx_cnp\trx_cnp\n"},
    {"samples.tsv", "turn\ttime\tfrom_ip\tto_ip\tsrc_sport\tsent\treceived\tp50_us\tp90_us\tp99_us\tmean_us\t"
                    "all_lost\treason\n"},
    {"link_lat.txt", ""},
    {"link_pass_rate.txt", ""},
    {"bad_link.txt", ""},
    {"bad_link_candidate.txt", ""},
    {"l2_status/l2_path_lat.txt", L2_COLUMNS "l2_path_lat\n"},
    {"l2_status/l2_path_passrate.txt", L2_COLUMNS "pass_rate\n"},
    {"metrics/mac_tx_pfc_pkt_num.txt", COUNTER_COLUMNS},
    {"metrics/mac_rx_pfc_pkt_num.txt", COUNTER_COLUMNS},
    {"metrics/roce_tx_cnp_pkt_num.txt", COUNTER_COLUMNS},
    {"metrics/roce_rx_cnp_pkt_num.txt", COUNTER_COLUMNS},
    {"alerts.jsonl", ""},
    {"notices.jsonl", ""},
    {"coverage.tsv", "turn\ttime\ttasks\tmeasured_tasks\tdevices\tmeasured_devices\tmissing_hosts\t"
                     "missing_devices\tcounter_errors\n"},
};

struct output {
    int fd;              /* -1 when the run has no such file */
    off_t turn_start;    /* where the text of this turn began; -1 until it is written */
    off_t written_bytes; /* since it was opened */
    struct text_buffer pending;
};

/* Agents read once a second, so a reading this much older than a turn means that they have stopped. */
#define COUNTERS_STALE_S 5.0

struct device_counters {
    bool read;
    bool failing;  /* the last reading was not valid, or is stale */
    double time_s; /* of that reading */
    uint64_t last[COUNTER_KINDS];
    uint64_t total[COUNTER_KINDS];
    uint64_t reported[COUNTER_KINDS];
};

struct rundir {
    char *path;
    int dir_fd;
    const struct topology *topo;
    uint32_t topo_revision;
    struct topo_device *described; /* as last written */
    bool l1_only;
    bool metrics;
    FILE *echo;
    json_t *manifest;
    char verdict[VERDICT_LINE_SIZE]; /* as last written */
    struct output files[RUN_FILES];
    struct index_list columns;
    uint64_t turns_without_columns; /* since the link files began */
    bool owes_all_paths;
    struct device_counters *counters;
    bool *counter_errors;
    struct congestion *congestion;
    struct sample *samples;
    uint32_t sample_capacity;
};

bool rundir_make_dated(const char *parent, char *path, size_t size, struct mon_error *err)
{
    if (!mon_make_directories(parent, 0755, err))
        return false;
    time_t now = time(NULL);
    for (time_t second = now; second < now + 3600; second++) {
        struct tm local;
        char name[32];
        strftime(name, sizeof(name), "%Y-%m-%d %H:%M:%S", localtime_r(&second, &local));
        if ((size_t)snprintf(path, size, "%s/%s", parent, name) >= size)
            return mon_fail(err, "the path %s is too long", parent);
        if (mkdir(path, 0755) == 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    return mon_fail(err, "cannot create %s: %s", path, strerror(errno));
}

static bool is_counter(enum run_file file)
{
    return file >= FILE_FIRST_COUNTER && file < FILE_ALERTS;
}

static bool is_wanted(const struct rundir *run, enum run_file file)
{
    if (file == FILE_L2_LATENCY || file == FILE_L2_PASS_RATE)
        return !run->l1_only;
    return run->metrics || !is_counter(file);
}

static bool write_header(struct rundir *run, enum run_file file)
{
    struct text_buffer header = {0};
    text_add(&header, layouts[file].header, '\0');
    if (run->columns.count > 0 && (file == FILE_LINK_LATENCY || file == FILE_LINK_PASS_RATE))
        rows_link_header(&header, run->topo, &run->columns);
    bool ok = mon_write_all(run->files[file].fd, header.bytes, header.size);
    run->files[file].written_bytes += (off_t)header.size;
    text_free(&header);
    /* A new paths.tsv starts with every path in force, so that it does not need the parts before it. */
    run->owes_all_paths |= file == FILE_PATHS;
    return ok;
}

static bool open_file(struct rundir *run, enum run_file file, int flags, struct mon_error *err)
{
    struct output *output = &run->files[file];
    const char *name = layouts[file].name;
    if (output->fd >= 0)
        close(output->fd);
    output->fd = mon_make_parents_at(run->dir_fd, name)
                     ? openat(run->dir_fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | flags, 0644)
                     : -1;
    output->written_bytes = 0;
    off_t size = output->fd >= 0 ? lseek(output->fd, 0, SEEK_END) : -1;
    return size > 0 || (size == 0 && write_header(run, file)) ||
           mon_fail(err, "cannot write %s/%s: %s", run->path, name, strerror(errno));
}

static bool open_files(struct rundir *run, int flags, struct mon_error *err)
{
    run->turns_without_columns = 0;
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        if (is_wanted(run, file) && !open_file(run, file, flags, err))
            return false;
    }
    return true;
}

bool rundir_reopen(struct rundir *run, struct mon_error *err)
{
    return open_files(run, 0, err);
}

static bool is_log(enum run_file file)
{
    return file == FILE_ALERTS || file == FILE_NOTICES || file == FILE_BAD_LINK || file == FILE_CANDIDATE;
}

static bool is_displaced(const struct rundir *run, enum run_file file)
{
    return run->files[file].fd >= 0 && !mon_leads_to(run->dir_fd, layouts[file].name, run->files[file].fd);
}

/* Further rows would have no header, and those of a link file would be counted as earlier turns. */
static bool has_shrunk(const struct output *output)
{
    struct stat status;
    return output->fd >= 0 && fstat(output->fd, &status) == 0 && status.st_size < output->written_bytes;
}

bool rundir_check_in_place(struct rundir *run, struct mon_error *err)
{
    const char *advice = "was removed, renamed or replaced, so the run stops; start it again";
    if (!mon_leads_to(AT_FDCWD, run->path, run->dir_fd))
        return mon_fail(err, "%s %s", run->path, advice);
    /* Without these it cannot be replayed. An `rm -r` that loses its race with a rotation takes only them. */
    static const char *const described_in[] = {MANIFEST_FILE, TOPO_LLDP_FILE};
    for (size_t i = 0; i < MON_COUNT(described_in); i++) {
        if (faccessat(run->dir_fd, described_in[i], F_OK, 0) != 0 && errno == ENOENT)
            return mon_fail(err, "%s/%s %s", run->path, described_in[i], advice);
    }
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        if (!is_log(file) && is_displaced(run, file))
            return mon_fail(err, "%s/%s %s", run->path, layouts[file].name, advice);
        if (!is_log(file) && has_shrunk(&run->files[file]))
            return mon_fail(err, "%s/%s was emptied, so the run stops; bound it with retention.limit instead",
                            run->path, layouts[file].name);
    }
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        if (!is_log(file) || !is_displaced(run, file))
            continue;
        mon_log_warning("%s/%s was removed, renamed or replaced; further lines go to that name", run->path,
                        layouts[file].name);
        if (!open_file(run, file, 0, err))
            return false;
    }
    return true;
}

const char *const rundir_report_files[RUNDIR_REPORT_FILES] = {"topo_plot/topo.png",
                                                              "status_plot/l1_latency.png",
                                                              "status_plot/l1_passrate.png",
                                                              "status_plot/l2_passrate.png",
                                                              "status_plot/l2_latency_top10.png",
                                                              "status_plot/l2_latency_top10.txt",
                                                              "report.html"};

const char **rundir_file_names(bool metrics, size_t *count)
{
    static const char *const whole_run_files[] = {MANIFEST_FILE, TOPO_TREE_FILE,      TOPO_ALLPATH_FILE,
                                                  TOPO_L2_FILE,  RUNDIR_VERDICT_FILE, TOPO_LLDP_FILE};
    const char **names =
        mon_calloc(MON_COUNT(whole_run_files) + RUN_FILES + RUNDIR_REPORT_FILES, sizeof(*names));
    *count = 0;
    for (size_t i = 0; i < MON_COUNT(whole_run_files); i++)
        names[(*count)++] = whole_run_files[i];
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        if (metrics || !is_counter(file))
            names[(*count)++] = layouts[file].name;
    }
    for (size_t i = 0; i < RUNDIR_REPORT_FILES; i++)
        names[(*count)++] = rundir_report_files[i];
    return names;
}

void rundir_discard(const char *path)
{
    size_t count = 0;
    const char **names = rundir_file_names(true, &count);
    retention_unmark(path);
    for (size_t i = 0; i < count; i++) {
        char *file = mon_format("%s/%s", path, names[i]);
        unlink(file);
        *strrchr(file, '/') = '\0';
        rmdir(file);
        free(file);
    }
    rmdir(path);
    free(names);
}

static bool open_folder(struct rundir *run, struct mon_error *err)
{
    if (!mon_make_directories(run->path, 0755, err))
        return false;
    run->dir_fd = open(run->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return run->dir_fd >= 0 || mon_fail(err, "cannot open %s: %s", run->path, strerror(errno));
}

static bool copy_in(const struct rundir *run, const char *source, const char *name, struct mon_error *err)
{
    char *bytes;
    size_t size;
    if (source == NULL || mon_is_absent(source))
        return true;
    if (!mon_read_file(source, TOPO_MAX_FILE_BYTES, &bytes, &size, err))
        return false;
    char *path = mon_format("%s/%s", run->path, name);
    bool ok = mon_write_file(path, bytes, size, 0644, err);
    free(path);
    free(bytes);
    return ok;
}

static bool write_description(struct rundir *run, uint64_t turn, struct mon_error *err)
{
    const struct topology *topo = run->topo;
    for (uint32_t d = 0; d < topo->device_count; d++) {
        struct topo_device *before = &run->described[d];
        if (turn > 0 && before->ip[0] == '\0' && topo->devices[d].ip[0] != '\0')
            manifest_add_adoption(run->manifest, topo->devices[d].ip, turn);
        else if (turn > 0 && !topo_same_neighbour(before, &topo->devices[d]))
            manifest_add_move(run->manifest, before, turn);
        *before = topo->devices[d];
    }
    run->topo_revision = topo->revision;
    char *path = mon_format("%s/" TOPO_LLDP_FILE, run->path);
    bool ok = manifest_write(run->path, run->manifest, err) && topo_write_lldp(path, topo, true, err);
    free(path);
    return ok;
}

struct rundir *rundir_create(const char *path, const struct topology *topo,
                             const struct rundir_options *options, struct mon_error *err)
{
    if (!analysis_check_settings(&options->analysis, err))
        return NULL;
    struct rundir *run = mon_calloc(1, sizeof(*run));
    *run = (struct rundir){
        .path = mon_strdup(path),
        .dir_fd = -1,
        .topo = topo,
        .described = mon_calloc(topo->device_count, sizeof(struct topo_device)),
        .l1_only = options->l1_only,
        .metrics = options->metrics,
        .echo = options->echo,
        .manifest = manifest_create(options),
        .counters = mon_calloc(topo->device_count, sizeof(struct device_counters)),
        .counter_errors = mon_calloc(topo->device_count, sizeof(bool)),
        .congestion = mon_calloc(topo->device_count, sizeof(struct congestion)),
    };
    for (enum run_file file = 0; file < RUN_FILES; file++)
        run->files[file].fd = -1;
    bool ok = open_folder(run, err) && write_description(run, 0, err) &&
              copy_in(run, options->copy.tree, TOPO_TREE_FILE, err) &&
              copy_in(run, options->copy.allpath, TOPO_ALLPATH_FILE, err) &&
              copy_in(run, options->copy.l2, TOPO_L2_FILE, err);
    if (ok && open_files(run, O_TRUNC, err))
        return run;
    struct mon_error later;
    rundir_close(run, &later);
    return NULL;
}

bool rundir_close(struct rundir *run, struct mon_error *err)
{
    if (run == NULL)
        return true;
    bool ok = true;
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        struct output *output = &run->files[file];
        if (output->fd >= 0 && fdatasync(output->fd) != 0 && errno != EINVAL && ok)
            ok = mon_fail(err, "cannot write %s/%s: %s", run->path, layouts[file].name, strerror(errno));
        if (output->fd >= 0)
            close(output->fd);
        text_free(&output->pending);
    }
    if (run->dir_fd >= 0)
        close(run->dir_fd);
    json_decref(run->manifest);
    index_list_free(&run->columns);
    free(run->described);
    free(run->counters);
    free(run->counter_errors);
    free(run->congestion);
    free(run->samples);
    free(run->path);
    free(run);
    return ok;
}

void rundir_add_counters(struct rundir *run, const struct counter_reading *reading)
{
    if (reading->device >= run->topo->device_count)
        return;
    struct device_counters *counters = &run->counters[reading->device];
    struct text_buffer *texts[COUNTER_KINDS];
    for (size_t kind = 0; kind < COUNTER_KINDS; kind++) {
        texts[kind] = &run->files[FILE_FIRST_COUNTER + kind].pending;
        if (reading->valid && counters->read)
            counters->total[kind] += counter_increase(counters->last[kind], reading->values[kind]);
        if (reading->valid)
            counters->last[kind] = reading->values[kind];
    }
    counters->read = counters->read || reading->valid;
    counters->failing = !reading->valid;
    counters->time_s = reading->time_s;
    run->counter_errors[reading->device] = run->counter_errors[reading->device] || !reading->valid;
    if (run->metrics)
        rows_counters(texts, run->topo, reading);
}

const uint64_t *rundir_counter_totals(const struct rundir *run, uint32_t device)
{
    return run->counters[device].total;
}

bool rundir_counters_are_current(const struct rundir *run, uint32_t device)
{
    return run->counters[device].read && !run->counters[device].failing;
}

/* Turns may be shorter than the time between readings, and one with no reading is as the one before. */
static void age_counters(struct rundir *run, double time_s)
{
    for (uint32_t d = 0; d < run->topo->device_count; d++) {
        struct device_counters *counters = &run->counters[d];
        counters->failing |= counters->read && time_s - counters->time_s > COUNTERS_STALE_S;
        run->counter_errors[d] |= counters->failing;
    }
}

static double as_written(double value)
{
    return round(value * 1e3) / 1e3;
}

struct turn rundir_complete_turn(struct rundir *run, const struct turn *input)
{
    struct turn turn = *input;
    turn.time_s = as_written(input->time_s);
    turn.samples = LOOKUP_GROW(run->samples, run->sample_capacity, input->sample_count);
    for (uint32_t i = 0; i < input->sample_count; i++) {
        struct summary *summary = &run->samples[i].summary;
        run->samples[i] = input->samples[i];
        summary->p50_us = as_written(summary->p50_us);
        summary->p90_us = as_written(summary->p90_us);
        summary->p99_us = as_written(summary->p99_us);
        summary->mean_us = as_written(summary->mean_us);
    }
    if (input->congestion_count > 0)
        return turn;
    turn.congestion = run->congestion;
    for (uint32_t d = 0; d < run->topo->device_count; d++) {
        struct device_counters *counters = &run->counters[d];
        if (memcmp(counters->total, counters->reported, sizeof(counters->total)) == 0 ||
            run->topo->devices[d].ip[0] == '\0')
            continue;
        struct congestion *row = &run->congestion[turn.congestion_count++];
        row->device = d;
        for (size_t kind = 0; kind < COUNTER_KINDS; kind++)
            row->increase[kind] = counters->total[kind] - counters->reported[kind];
        memcpy(counters->reported, counters->total, sizeof(counters->total));
    }
    return turn;
}

/* The columns are fixed by the first turn whose plan can solve any link. */
static void gather_links(struct rundir *run, const struct assessment *result)
{
    const struct topology *topo = run->topo;
    struct text_buffer *latency = &run->files[FILE_LINK_LATENCY].pending;
    struct text_buffer *pass_rate = &run->files[FILE_LINK_PASS_RATE].pending;
    if (run->columns.count == 0) {
        for (uint32_t link = 0; link < topo->link_count; link++) {
            if (result->links[topo->domains[0].devices[link]].solvable)
                index_list_add(&run->columns, topo->domains[0].devices[link]);
        }
        if (run->columns.count == 0) {
            run->turns_without_columns++;
            return;
        }
        rows_link_header(latency, topo, &run->columns);
        rows_link_header(pass_rate, topo, &run->columns);
        /* A row has no number, so the earlier turns need theirs. */
        for (uint64_t i = 0; i < run->turns_without_columns; i++)
            rows_links(latency, pass_rate, NULL, &run->columns);
    }
    rows_links(latency, pass_rate, result->links, &run->columns);
}

/* A file that logrotate has emptied or replaced starts with what is open, or readers would see no fault. */
static void gather_alerts(struct output *alerts, const struct assessment *result)
{
    bool is_empty = result->open_count != 0 && lseek(alerts->fd, 0, SEEK_END) == 0;
    for (uint32_t i = 0; is_empty && i < result->open_count; i++) {
        if (result->open[i]->raised_turn != result->turn)
            rows_alert(&alerts->pending, result->open[i]);
    }
    for (uint32_t i = 0; i < result->event_count; i++)
        rows_alert(&alerts->pending, result->events[i]);
}

static void gather(struct rundir *run, const struct turn *turn, const struct assessment *result)
{
    const struct topology *topo = run->topo;
    struct output *files = run->files;
    const struct path_set *paths = run->owes_all_paths ? result->paths : result->traced;
    for (uint32_t i = 0; i < path_set_count(paths); i++) {
        if (path_set_at(paths, i)->hop_count > 0)
            rows_path(&files[FILE_PATHS].pending, topo, turn->turn, paths, path_set_at(paths, i));
    }
    run->owes_all_paths = false;
    rows_congestion(&files[FILE_CONGESTION].pending, topo, turn);
    rows_samples(&files[FILE_SAMPLES].pending, topo, turn);
    gather_links(run, result);
    rows_alarms(&files[FILE_BAD_LINK].pending, &files[FILE_CANDIDATE].pending, topo, result);
    if (!run->l1_only)
        rows_l2(&files[FILE_L2_LATENCY].pending, &files[FILE_L2_PASS_RATE].pending, topo, result);
    gather_alerts(&files[FILE_ALERTS], result);
    for (uint32_t i = 0; i < result->notice_count; i++)
        rows_alert(&files[FILE_NOTICES].pending, result->notices[i]);
    rows_coverage(&files[FILE_COVERAGE].pending, topo, result, run->counter_errors);
    memset(run->counter_errors, 0, topo->device_count * sizeof(bool));
}

/* The end is looked up each time, since logrotate may have emptied the file. */
static bool append(struct output *output)
{
    output->turn_start = lseek(output->fd, 0, SEEK_END);
    output->written_bytes += (off_t)output->pending.size;
    return output->turn_start >= 0 && mon_write_all(output->fd, output->pending.bytes, output->pending.size);
}

static bool append_all(struct rundir *run, struct mon_error *err)
{
    bool ok = true;
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        struct output *output = &run->files[file];
        output->turn_start = -1;
        if (ok && output->pending.size > 0 && !append(output))
            ok = mon_fail(err, "cannot write %s/%s: %s; free some space, or run from another folder",
                          run->path, layouts[file].name, strerror(errno));
    }
    const struct text_buffer *warnings = &run->files[FILE_BAD_LINK].pending;
    if (ok && run->echo != NULL && warnings->size > 0) {
        fwrite(warnings->bytes, 1, warnings->size, run->echo);
        fflush(run->echo);
    }
    for (enum run_file file = 0; file < RUN_FILES; file++) {
        struct output *output = &run->files[file];
        if (!ok && output->turn_start >= 0 && ftruncate(output->fd, output->turn_start) != 0)
            mon_log_warning("%s/%s may end with part of a turn", run->path, layouts[file].name);
        output->pending.size = 0;
    }
    return ok;
}

static bool write_verdict(struct rundir *run, const struct standing *standing, struct mon_error *err)
{
    char line[VERDICT_LINE_SIZE];
    verdict_line(standing, line);
    if (strcmp(line, run->verdict) == 0)
        return true;
    memcpy(run->verdict, line, sizeof(line));
    char *path = mon_format("%s/" RUNDIR_VERDICT_FILE, run->path);
    char *text = mon_format("%s\n", line);
    bool ok = mon_write_file(path, text, strlen(text), 0644, err);
    free(text);
    free(path);
    return ok;
}

bool rundir_write(struct rundir *run, const struct turn *turn, const struct assessment *result,
                  struct mon_error *err)
{
    if (run->topo_revision != run->topo->revision && !write_description(run, turn->turn, err))
        return false;
    age_counters(run, turn->time_s);
    gather(run, turn, result);
    return append_all(run, err) && write_verdict(run, &result->standing, err);
}

bool rundir_add_blank_turn(struct rundir *run, uint64_t turn, struct mon_error *err)
{
    struct output *files = run->files;
    if (run->columns.count == 0)
        run->turns_without_columns++;
    else
        rows_links(&files[FILE_LINK_LATENCY].pending, &files[FILE_LINK_PASS_RATE].pending, NULL,
                   &run->columns);
    rows_blank_coverage(&files[FILE_COVERAGE].pending, run->topo, turn);
    return append_all(run, err);
}
