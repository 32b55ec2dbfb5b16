/*
 * The retention limit. Files go by their known names, in directories whose mark allows it, and never through
 * a link, so nothing that a person or another program put there is lost.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "retention.h"
#include "retention_layout.h"

/* These go with the last turns of a finished run. alerts.jsonl and run.json, its record, always stay. */
static const char *const whole_run_files[] = {"probe_topo.json", "probe_topo_lldp.json", "allpath.json",
                                              "l2_fullmesh_path.json"};

struct finished_run {
    char *path;
    struct timespec marked;
};

static bool is_real_directory(const char *folder, const char *name)
{
    char *path = mon_format("%s/%s", folder, name);
    struct stat status;
    bool real = lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
    free(path);
    return real;
}

static void remove_file(const char *folder, const char *name, const char *suffix)
{
    char *path = mon_format("%s/%s%s", folder, name, suffix);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && unlink(path) != 0)
        mon_log_warning("retention cannot remove %s: %s", path, strerror(errno));
    free(path);
}

static void remove_if_empty(const char *folder, const char *name)
{
    char *path = mon_format("%s/%s", folder, name);
    rmdir(path);
    free(path);
}

static void remove_turn_files(const char *folder, bool rotated)
{
    for (size_t i = 0; i < RETENTION_FILE_COUNT; i++) {
        const char *name = retention_files[i].name;
        char *parent = mon_strdup(name);
        char *slash = strchr(parent, '/');
        if (slash != NULL)
            *slash = '\0';
        if (slash == NULL || is_real_directory(folder, parent)) {
            remove_file(folder, name, "");
            if (rotated) {
                remove_file(folder, name, ".gz");
                remove_file(folder, name, ".gz.tmp");
            }
        }
        free(parent);
    }
    for (size_t i = 0; i < RETENTION_FOLDER_COUNT; i++)
        remove_if_empty(folder, retention_folders[i]);
}

/* Returns the size of the run's parts, after removing the oldest until `*excess_bytes` is used up. */
static uint64_t trim_parts(const char *run_dir, uint64_t end_turn, uint64_t *excess_bytes,
                           size_t spared_count)
{
    if (!is_real_directory(run_dir, "rotated"))
        return 0;
    size_t count = 0;
    uint64_t kept_bytes = 0;
    struct retention_part *parts = retention_list_parts(run_dir, &count);
    while (count > 0 && parts[count - 1].last_turn >= end_turn)
        count--;
    for (size_t i = 0; i < count; i++) {
        char *part_dir = retention_part_path(run_dir, parts[i]);
        uint64_t bytes = retention_turn_file_bytes(part_dir);
        if (*excess_bytes == 0 || i + spared_count >= count) {
            kept_bytes += bytes;
        } else {
            remove_turn_files(part_dir, true);
            rmdir(part_dir);
            *excess_bytes -= bytes < *excess_bytes ? bytes : *excess_bytes;
        }
        free(part_dir);
    }
    free(parts);
    return kept_bytes;
}

static uint64_t unrotated_bytes(const char *run_dir, uint64_t end_turn)
{
    uint64_t bytes = end_turn == RETENTION_ALL_TURNS ? retention_turn_file_bytes(run_dir) : 0;
    for (size_t i = 0; i < MON_COUNT(whole_run_files); i++)
        bytes += retention_file_bytes(run_dir, whole_run_files[i], "");
    return bytes;
}

uint64_t retention_unrotated_bytes(const char *run_dir)
{
    return unrotated_bytes(run_dir, RETENTION_ALL_TURNS);
}

static uint64_t run_bytes(const char *run_dir, uint64_t end_turn)
{
    uint64_t no_excess = 0;
    return trim_parts(run_dir, end_turn, &no_excess, 0) + unrotated_bytes(run_dir, end_turn);
}

void retention_unmark(const char *run_dir)
{
    remove_file(run_dir, RETENTION_MARK, "");
}

static void trim_finished_run(const char *run_dir, uint64_t *excess_bytes)
{
    trim_parts(run_dir, RETENTION_ALL_TURNS, excess_bytes, 0);
    if (*excess_bytes == 0)
        return;
    uint64_t bytes = retention_unrotated_bytes(run_dir);
    *excess_bytes -= bytes < *excess_bytes ? bytes : *excess_bytes;
    remove_turn_files(run_dir, false);
    for (size_t i = 0; i < MON_COUNT(whole_run_files); i++)
        remove_file(run_dir, whole_run_files[i], "");
    remove_if_empty(run_dir, "rotated");
    retention_unmark(run_dir);
    mon_log_info("retention: removed the measurements of %s; its alerts stay", run_dir);
}

/* A controller holds a lock on its run directory for as long as it lives. */
static bool is_finished_run(const char *path, struct timespec *marked)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    bool finished =
        fd >= 0 && fstatat(fd, RETENTION_MARK, &status, 0) == 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (finished)
        *marked = status.st_mtim;
    if (fd >= 0)
        close(fd);
    return finished;
}

static int compare_age(const void *left, const void *right)
{
    const struct finished_run *a = left;
    const struct finished_run *b = right;
    if (a->marked.tv_sec != b->marked.tv_sec)
        return a->marked.tv_sec < b->marked.tv_sec ? -1 : 1;
    return strcmp(a->path, b->path);
}

/* Oldest first: the removable ones, or else the others. */
static struct finished_run *list_finished_runs(const char *folder, bool removable, size_t *count)
{
    char *output_dir = realpath(folder, NULL);
    struct dirent **entries = NULL;
    int entry_count = output_dir != NULL ? scandir(output_dir, &entries, NULL, NULL) : 0;
    struct finished_run *runs = mon_calloc(entry_count > 0 ? (size_t)entry_count : 0, sizeof(*runs));
    *count = 0;
    for (int i = 0; i < entry_count; i++) {
        char *path = mon_format("%s/%s", output_dir, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.' && is_finished_run(path, &runs[*count].marked) &&
            retention_is_removable(path) == removable)
            runs[(*count)++].path = path;
        else
            free(path);
        free(entries[i]);
    }
    qsort(runs, *count, sizeof(*runs), compare_age);
    free(entries);
    free(output_dir);
    return runs;
}

/* Returns by how much `own_bytes` are still over the limit. */
static uint64_t trim_finished_runs(const char *output_dir, uint64_t own_bytes, uint64_t limit_bytes)
{
    size_t count = 0;
    struct finished_run *runs = list_finished_runs(output_dir, true, &count);
    uint64_t total_bytes = own_bytes;
    for (size_t i = 0; i < count; i++)
        total_bytes += run_bytes(runs[i].path, RETENTION_ALL_TURNS);
    uint64_t excess_bytes = total_bytes > limit_bytes ? total_bytes - limit_bytes : 0;
    for (size_t i = 0; i < count; i++) {
        if (excess_bytes != 0)
            trim_finished_run(runs[i].path, &excess_bytes);
        free(runs[i].path);
    }
    free(runs);
    return excess_bytes;
}

void retention_prune(const char *run_dir, uint64_t end_turn, uint64_t limit_bytes)
{
    char *output_dir = mon_format("%s/..", run_dir);
    uint64_t excess_bytes = trim_finished_runs(output_dir, run_bytes(run_dir, end_turn), limit_bytes);
    free(output_dir);
    /* The newest part stays: the live files may be empty. */
    trim_parts(run_dir, end_turn, &excess_bytes, 1);
}

void retention_prune_folder(const char *output_dir, uint64_t limit_bytes)
{
    size_t count = 0;
    uint64_t kept_bytes = 0;
    trim_finished_runs(output_dir, 0, limit_bytes);
    struct finished_run *kept = list_finished_runs(output_dir, false, &count);
    for (size_t i = 0; i < count; i++) {
        kept_bytes += run_bytes(kept[i].path, RETENTION_ALL_TURNS);
        free(kept[i].path);
    }
    free(kept);
    if (count != 0)
        mon_log_info("retention: %.1f MiB in %s are outside the limit until you remove them: runs that were "
                     "renamed, or recorded with no limit or by release 0.1.0",
                     (double)kept_bytes / (1 << 20), output_dir);
}
