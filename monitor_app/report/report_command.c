/* `hcomm-monitor report`, and the picture of `topo --plot`. */
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "mon_file.h"
#include "mon_stage.h"
#include "report.h"
#include "report_output.h"
#include "retention_survey.h"
#include "run_reader.h"
#include "rundir.h"
#include "tool_options.h"
#include "topo_files.h"

#define OUTPUT_FOLDER "output"

static bool plot_topology(const struct topology *topo, const struct report_layout *layout, const char *parent,
                          struct mon_error *err)
{
    char *folder = mon_format("%s/" REPORT_TOPO_FOLDER, parent);
    bool ok = report_write_topo_plot(topo, layout, folder, err);
    free(folder);
    return ok;
}

bool report_plot_topology(const char *topology_dir, const char *allpath_name, const char *l2_name,
                          struct mon_error *err)
{
    char *lldp_path = mon_format("%s/" TOPO_LLDP_FILE, topology_dir);
    char *tree_path = mon_format("%s/" TOPO_TREE_FILE, topology_dir);
    char *path_files[] = {mon_format("%s/%s", topology_dir, allpath_name),
                          mon_format("%s/%s", topology_dir, l2_name)};
    bool legacy = mon_is_absent(lldp_path) && !mon_is_absent(tree_path);
    struct topology *topo = topo_read(legacy ? tree_path : lldp_path, path_files[0], err);
    struct path_set *paths = path_set_create();
    bool ok = topo != NULL;
    for (size_t i = 0; i < MON_COUNT(path_files); i++) {
        ok = ok && (mon_is_absent(path_files[i]) || topo_read_paths(path_files[i], topo, paths, err));
        free(path_files[i]);
    }
    if (ok) {
        struct report_layout layout;
        report_layout_build(&layout, topo, paths, &(struct incident_list){0});
        ok = plot_topology(topo, &layout, topology_dir, err);
        report_layout_free(&layout);
    }
    path_set_destroy(paths);
    topo_destroy(topo);
    free(tree_path);
    free(lldp_path);
    return ok;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct candidate {
    char *path;
    time_t modified_s; /* of its measurements, not of the folder, which writing a report changes */
    double measured_s; /* NaN if it does not say */
};

/* Whether it is a run, whose files may all be in a rotated part. One that cannot be read may be the newest.
 */
static bool examine(struct candidate *run)
{
    static const char *const names[] = {"link_lat.txt", "link_pass_rate.txt", "coverage.tsv"};
    struct stat status = {0};
    if (stat(run->path, &status) == 0 && S_ISDIR(status.st_mode) && access(run->path, X_OK) != 0 &&
        errno == EACCES) {
        mon_log_warning("%s is not open to this user, and is passed over", run->path);
        return false;
    }
    bool found = false;
    for (size_t i = 0; !found && i < MON_COUNT(names); i++) {
        struct retention_survey survey;
        struct mon_error ignored;
        bool readable = retention_survey(run->path, names[i], 0, &survey, &ignored);
        found = survey.found || !readable;
        run->modified_s = readable ? survey.modified_s : status.st_mtime;
        retention_survey_free(&survey);
    }
    run->measured_s = found ? report_last_time_s(run->path) : NAN;
    return found;
}

/* The recorded times come first, since a copy has the times of its copying. */
static bool is_older(const struct candidate *a, const struct candidate *b)
{
    return islessgreater(a->measured_s, b->measured_s) ? a->measured_s < b->measured_s
                                                       : a->modified_s < b->modified_s;
}

static char *newest_run(struct mon_error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(OUTPUT_FOLDER, &entries, is_visible, alphasort);
    if (count < 0 && errno != ENOENT) {
        mon_error_set(err, "cannot list ./" OUTPUT_FOLDER ": %s", strerror(errno));
        return NULL;
    }
    struct candidate newest = {0};
    for (int i = 0; i < count; i++) {
        struct candidate run = {.path = mon_format(OUTPUT_FOLDER "/%s", entries[i]->d_name)};
        bool newer = examine(&run) && (newest.path == NULL || !is_older(&run, &newest));
        free(newer ? newest.path : run.path);
        newest = newer ? run : newest;
        free(entries[i]);
    }
    free(entries);
    if (newest.path == NULL)
        mon_error_set(err, "there is no run in ./" OUTPUT_FOLDER
                           "; name a run directory, or make one with hcomm-monitor probe");
    return newest.path;
}

/* What `topo` called a path file, as the run's settings have it. */
static const char *path_file_name(const json_t *manifest, const char *key, const char *usual)
{
    const char *name = json_string_value(json_object_get(json_object_get(manifest, "settings"), key));
    return name != NULL && *name != '\0' && strchr(name, '/') == NULL ? name : usual;
}

/* The user guide keeps the plain picture beside the topology files, in the folder above the runs. */
static void plot_discovered_topology(const char *run_dir)
{
    char *above = mon_format("%s/..", run_dir);
    char *file = mon_format("%s/" TOPO_LLDP_FILE, above);
    struct mon_error err;
    json_t *manifest = run_read_manifest(run_dir, &err);
    if (manifest == NULL ||
        (!mon_is_absent(file) &&
         !report_plot_topology(above, path_file_name(manifest, "allpath_output", TOPO_ALLPATH_FILE),
                               path_file_name(manifest, "l2_path_output", TOPO_L2_FILE), &err)))
        mon_log_warning("%s", err.text);
    json_decref(manifest);
    free(file);
    free(above);
}

static bool write_files(const struct report_data *data, const struct report_layout *layout,
                        const char *folder, struct mon_error *err)
{
    struct mon_stage *stage = mon_stage_begin(folder, err);
    if (stage == NULL)
        return false;
    const char *aside = mon_stage_path(stage);
    char *status_folder = mon_format("%s/" REPORT_STATUS_FOLDER, aside);
    bool ok = report_write_page(data, layout, aside, err) && report_write_plots(data, status_folder, err) &&
              plot_topology(data->topo, layout, aside, err);
    free(status_folder);
    return mon_stage_end(stage, ok, rundir_report_files, RUNDIR_REPORT_FILES, err);
}

static bool write_report(const char *run_dir, const char *out_dir, uint32_t turns, struct mon_error *err)
{
    struct report_data *data = report_data_load(run_dir, turns, err);
    if (data == NULL)
        return false;
    struct report_layout layout;
    report_layout_build(&layout, data->topo, data->paths, &data->incidents);
    const char *folder = out_dir != NULL ? out_dir : run_dir;
    bool ok = write_files(data, &layout, folder, err);
    report_layout_free(&layout);
    report_data_free(data);
    if (ok && out_dir == NULL)
        plot_discovered_topology(run_dir);
    if (ok) {
        mon_log_info("the pictures are in %s/" REPORT_STATUS_FOLDER " and %s/" REPORT_TOPO_FOLDER, folder,
                     folder);
        printf("%s/" REPORT_PAGE_FILE "\n", folder);
    }
    return ok;
}

int report_command(int argc, char **argv)
{
    const char *run_dir = NULL;
    const char *out_dir = NULL;
    uint32_t turns = REPORT_DEFAULT_TURNS;
    const struct tool_option options[] = {
        {"-o, --out DIR", "write here instead of into the run directory", .text = &out_dir},
        {"--turns N", "show the last N turns; default 100", .u32 = &turns, .min = 1, .max = REPORT_MAX_TURNS},
        {"--input-dir RUN_DIR", "another way to name the run", .text = &run_dir},
    };
    struct tool_command_line line = {
        .usage =
            "hcomm-monitor report [RUN_DIR] [OPTION...]\n"
            "Writes one HTML page and the pictures for a run; by default the newest in ./" OUTPUT_FOLDER ".",
        TOOL_OPTIONS(options),
        .max_operands = 1,
    };
    int status = MON_EXIT_GOOD;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    struct mon_error err;
    char *found = NULL;
    if (line.operand_count != 0)
        run_dir = line.operands[0];
    else if (run_dir == NULL)
        run_dir = found = newest_run(&err);
    bool ok = run_dir != NULL && write_report(run_dir, out_dir, turns, &err);
    if (!ok)
        mon_log_error("%s", err.text);
    free(found);
    return ok ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}
