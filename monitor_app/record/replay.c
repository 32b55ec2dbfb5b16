/* hcomm-monitor replay: analyses a recorded run again. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "commands.h"
#include "manifest.h"
#include "mon_file.h"
#include "mon_stage.h"
#include "run_tables.h"
#include "settings_config.h"
#include "tool_options.h"
#include "topo_files.h"

/* Turn numbers may be anything, and a blank cell takes 50 bytes of the link files. */
#define MAX_BLANK_CELLS (UINT64_C(1) << 26)
#define MAX_BLANK_TURNS (UINT64_C(1) << 20)

struct replay {
    const char *dir;
    const char *out;
    const char *config_path;
    const char *detector;
    bool l1_only;

    struct mon_stage *stage;
    json_t *manifest;
    struct rundir_options options;
    struct topology *recorded; /* as it stood at the end of the run */
    struct topology *topo;     /* as it stood in the current turn */
    struct run_table tables[3];
    struct congestion *congestion;
    uint32_t congestion_capacity;
    struct analysis *analysis;
    struct rundir *run;
    char verdict[VERDICT_LINE_SIZE];
    uint64_t turns;
    uint64_t next_turn;
    uint64_t blank_turns;
    uint64_t raised;
    uint32_t open;
};

static bool is_same_folder(const char *one, const char *other, bool *same, struct mon_error *err)
{
    struct stat a;
    struct stat b;
    if (stat(one, &a) != 0 || stat(other, &b) != 0)
        return mon_fail(err, "cannot compare %s with %s: %s", one, other, strerror(errno));
    *same = a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    return true;
}

/* Returns the name of a file there that a replay would replace, remove or hide, or NULL. */
static const char *find_run_file(const char *dir)
{
    size_t count = 0;
    const char **names = rundir_file_names(false, &count);
    const char *found = NULL;
    for (size_t i = 0; found == NULL && i < count; i++) {
        char *plain = mon_format("%s/%s", dir, names[i]);
        char *compressed = mon_format("%s.gz", plain);
        found = mon_is_absent(plain) && mon_is_absent(compressed) ? NULL : names[i];
        free(compressed);
        free(plain);
    }
    free(names);
    return found;
}

/* Only an earlier replay is replaced, and not one that this replay reads from. */
static bool check_output(const struct replay *replay, struct mon_error *err)
{
    const char *found = find_run_file(replay->out);
    if (found == NULL)
        return true;
    json_t *manifest = run_read_manifest(replay->out, err);
    if (manifest == NULL)
        return false;
    bool is_replay = json_is_true(json_object_get(json_object_get(manifest, "settings"), "replay"));
    json_decref(manifest);
    char *topology_dir = run_topology_path(replay->dir, ".");
    bool is_run = false;
    bool is_topology = false;
    bool ok = is_same_folder(replay->dir, replay->out, &is_run, err) &&
              is_same_folder(topology_dir, replay->out, &is_topology, err);
    free(topology_dir);
    return ok && ((is_replay && !is_run && !is_topology) ||
                  mon_fail(err,
                           "%s holds the %s of a run, a report or a topology, which would be lost; give "
                           "--out another folder",
                           replay->out, found));
}

static bool check_folders(struct replay *replay, struct mon_error *err)
{
    bool found = false;
    if (replay->dir[0] != '\0' && !run_has(replay->dir, "samples.tsv", &found, err))
        return false;
    if (!found)
        return mon_fail(
            err, "%s holds no samples.tsv; name a run directory, such as \"output/2026-01-02 03:04:05\"",
            replay->dir);
    return check_output(replay, err);
}

static bool choose_settings(struct replay *replay, struct mon_error *err)
{
    struct analysis_settings *settings = &replay->options.analysis;
    replay->manifest = run_read_manifest(replay->dir, err);
    if (replay->manifest == NULL)
        return false;
    if (!manifest_read_options(replay->manifest, &replay->options, err))
        return mon_fail_in(err, "%s/" MANIFEST_FILE, replay->dir);
    if (replay->config_path != NULL) {
        struct config *config;
        if (!config_load(replay->config_path, &config, err))
            return false;
        struct analysis_settings recorded = *settings;
        analysis_free_settings(settings);
        bool ok = analysis_read_config(config, settings, err);
        settings->min_coverage = recorded.min_coverage;
        settings->loss_hidden_by_retries = recorded.loss_hidden_by_retries;
        settings->scope_in_doubt = recorded.scope_in_doubt;
        config_free(config);
        if (!ok)
            return false;
    }
    settings->l1_only = replay->options.l1_only;
    replay->options.l1_only = replay->options.l1_only || replay->l1_only;
    if (replay->detector != NULL && !detector_parse(replay->detector, &settings->detector))
        return mon_fail(err, "--detector: expected robust or rfc, found \"%s\"", replay->detector);
    return true;
}

/* Gives an address to each device that had one by @turn. */
static bool adopt_devices(struct replay *replay, uint64_t turn, struct mon_error *err)
{
    struct topology *topo = replay->topo;
    bool changed = topo->revision == 0;
    for (uint32_t d = 0;
         topo->discovered_count < replay->recorded->discovered_count && d < topo->device_count; d++) {
        const struct topo_device *device = &replay->recorded->devices[d];
        if (device->ip[0] == '\0' || topo->devices[d].ip[0] != '\0' ||
            manifest_adoption_turn(replay->manifest, device->ip) > turn)
            continue;
        if (!topo_set_address(topo, d, device->ip, err))
            return false;
        topo_copy_neighbour(topo, d, device);
        changed = true;
    }
    if (manifest_place_devices(replay->manifest, replay->recorded, turn, topo) || changed)
        topo_group(topo);
    return true;
}

static bool load_topology(struct replay *replay, struct mon_error *err)
{
    const struct topology *recorded = replay->recorded = run_read_topology(replay->dir, err);
    if (recorded == NULL)
        return false;
    if (recorded->discovered_count == 0)
        return mon_fail(err, "the topology of %s lists no device with an address", replay->dir);
    replay->topo = topo_create();
    replay->topo->hosts_known = recorded->hosts_known;
    for (uint32_t h = 0; h < recorded->host_count; h++) {
        topo_add_host(replay->topo, recorded->hosts[h].address);
        for (uint32_t i = 0; i < recorded->hosts[h].device_count; i++)
            topo_add_device(replay->topo, recorded->devices[recorded->hosts[h].first_device + i].id);
    }
    return adopt_devices(replay, 0, err);
}

static bool create_output(struct replay *replay, struct mon_error *err)
{
    replay->stage = mon_stage_begin(replay->out, err);
    if (replay->stage == NULL)
        return false;
    char *copies[] = {run_topology_path(replay->dir, TOPO_TREE_FILE),
                      run_topology_path(replay->dir, TOPO_ALLPATH_FILE),
                      run_topology_path(replay->dir, TOPO_L2_FILE)};
    json_t *settings = json_pack("{s:b}", "replay", 1);
    json_object_update_missing(settings, json_object_get(replay->manifest, "settings"));
    struct rundir_options options = replay->options;
    options.settings = settings;
    options.copy = (struct rundir_copies){copies[0], copies[1], copies[2]};
    replay->analysis = analysis_create(replay->topo, &options.analysis);
    replay->run = rundir_create(mon_stage_path(replay->stage), replay->topo, &options, err);
    json_decref(settings);
    for (size_t i = 0; i < MON_COUNT(copies); i++)
        free(copies[i]);
    return replay->run != NULL;
}

static bool add_discovered_paths(struct replay *replay, struct mon_error *err)
{
    struct path_set *paths = path_set_create();
    bool ok = run_read_discovered_paths(replay->dir, replay->recorded, paths, err);
    for (uint32_t i = 0; ok && i < path_set_count(paths); i++) {
        const char *hops[PATH_MAX_HOPS];
        const struct path *path = path_set_at(paths, i);
        analysis_set_path(replay->analysis, path->flow, path->direction, hops,
                          path_set_texts(paths, path, hops));
    }
    path_set_destroy(paths);
    return ok;
}

static bool add_paths(struct replay *replay, uint64_t turn, struct mon_error *err)
{
    struct run_table *table = &replay->tables[RUN_PATHS];
    struct run_path_row row;
    enum read_status status;
    bool any = false;
    while ((status = run_next_path(table, turn, &row, err)) == READ_ROW) {
        analysis_set_path(replay->analysis, row.flow, row.direction, row.hops, row.hop_count);
        any = true;
    }
    /* Upstream's path files stand in where a run has no traces of its own, unless it is ours and had none. */
    if (status != READ_END || replay->turns > 0 || any || table->holding)
        return status == READ_END;
    bool ours = json_object_get(replay->manifest, "written_by") != NULL && table->table.header_width > 0;
    return ours || add_discovered_paths(replay, err);
}

static bool add_congestion(struct replay *replay, struct turn *turn, struct mon_error *err)
{
    struct run_table *table = &replay->tables[RUN_CONGESTION];
    struct congestion row;
    enum read_status status;
    while ((status = run_next_congestion(table, turn->turn, &row, err)) == READ_ROW) {
        if (table->turn != turn->turn || turn->congestion_count == replay->topo->device_count)
            continue;
        turn->congestion =
            LOOKUP_GROW(replay->congestion, replay->congestion_capacity, turn->congestion_count + 1);
        replay->congestion[turn->congestion_count++] = row;
    }
    return status == READ_END;
}

/* Keeps the place of the turns before @turn that the recording lacks. */
static bool leave_blank(struct replay *replay, uint64_t turn, struct mon_error *err)
{
    struct run_table *samples = &replay->tables[RUN_SAMPLES];
    uint64_t first = replay->turns > 0 ? replay->next_turn : samples->numbered ? samples->first_turn : turn;
    if (first >= turn)
        return true;
    if (!samples->told_of_gaps)
        mon_log_warning("%s has no rows for turns %" PRIu64 " to %" PRIu64
                        "; they are blank, as are any later ones that it lacks",
                        samples->path, first, turn - 1);
    samples->told_of_gaps = true;
    uint64_t total = replay->blank_turns + (turn - first);
    if (total > MAX_BLANK_TURNS || total * replay->topo->device_count > MAX_BLANK_CELLS)
        return true;
    replay->blank_turns = total;
    while (first < turn) {
        if (!rundir_add_blank_turn(replay->run, first++, err))
            return false;
    }
    return true;
}

static bool play_turn(struct replay *replay, struct turn *turn, struct mon_error *err)
{
    if (replay->tables[RUN_SAMPLES].told_of_rounding && replay->options.analysis.window_count > 0)
        return mon_fail(
            err, "maintenance windows cannot be placed among rounded times; use the original samples.tsv");
    if (!mon_stage_go_on(err) || !leave_blank(replay, turn->turn, err) ||
        !adopt_devices(replay, turn->turn, err) || !add_paths(replay, turn->turn, err) ||
        !add_congestion(replay, turn, err))
        return false;
    struct turn whole = rundir_complete_turn(replay->run, turn);
    const struct assessment *result = analysis_step(replay->analysis, &whole);
    if (!rundir_write(replay->run, &whole, result, err))
        return false;
    verdict_line(&result->standing, replay->verdict);
    for (uint32_t i = 0; i < result->event_count; i++) {
        const struct incident *incident = result->events[i];
        char text[768];
        incident_describe(incident, text, sizeof(text));
        printf("turn %llu: %s #%llu %s\n", (unsigned long long)result->turn,
               incident->cleared ? "cleared" : "raised", (unsigned long long)incident->id, text);
        replay->raised += !incident->cleared;
    }
    for (uint32_t i = 0; i < result->notice_count; i++) {
        char text[768];
        incident_describe(result->notices[i], text, sizeof(text));
        if (!result->notices[i]->cleared)
            printf("turn %llu: notice: %s\n", (unsigned long long)result->turn, text);
    }
    replay->turns++;
    replay->next_turn = turn->turn + 1;
    replay->open = result->open_count;
    return true;
}

static bool play(struct replay *replay, struct mon_error *err)
{
    if (!check_folders(replay, err) || !choose_settings(replay, err) || !load_topology(replay, err))
        return false;
    for (enum run_table_kind kind = RUN_SAMPLES; kind <= RUN_CONGESTION; kind++) {
        if (!run_table_open(&replay->tables[kind], kind, replay->dir, replay->recorded, err))
            return false;
    }
    struct run_table *samples = &replay->tables[RUN_SAMPLES];
    struct turn turn;
    enum read_status status = run_next_turn(samples, &turn, err);
    if (status == READ_END && samples->unknown_rows > 0)
        return mon_fail(err, "%s names no device of " TOPO_LLDP_FILE "; both must come from one cluster",
                        samples->path);
    if (status == READ_END && samples->table.header_width == 0)
        return mon_fail(err, "%s is empty; expected a header line and a row for each task and turn",
                        samples->path);
    if (status == READ_FAILED || !create_output(replay, err))
        return false;
    while (status == READ_ROW)
        status = play_turn(replay, &turn, err) ? run_next_turn(samples, &turn, err) : READ_FAILED;
    return status == READ_END && leave_blank(replay, samples->end_turn, err);
}

/* Whatever can fail comes before the earlier replay, and its report, give way. */
static bool finish(struct replay *replay, bool played, struct mon_error *err)
{
    struct mon_error later;
    bool ok = rundir_close(replay->run, played ? err : &later) && played && check_output(replay, err);
    if (ok) {
        if (replay->turns > 0)
            printf("at the end, %s\n", replay->verdict);
        printf("turns: %llu, incidents: %llu, still open: %u\n", (unsigned long long)replay->turns,
               (unsigned long long)replay->raised, replay->open);
        if (fflush(stdout) != 0 || ferror(stdout))
            ok = mon_fail(err, "cannot write to standard output: %s", strerror(errno));
    }
    size_t count = 0;
    const char **names = rundir_file_names(false, &count);
    ok = mon_stage_end(replay->stage, ok, names, count, err);
    free(names);
    return ok;
}

int replay_command(int argc, char **argv)
{
    struct replay replay = {0};
    const struct tool_option options[] = {
        {"-o, --out DIR", "the run directory to create", .text = &replay.out},
        {"--detector NAME", "robust or rfc (default: as recorded)", .text = &replay.detector},
        {"-f, --file PATH", "take the detector, thresholds and maintenance windows from this configuration",
         .text = &replay.config_path},
        {"--l1-only", "write no l2_status/", .flag = &replay.l1_only},
    };
    struct tool_command_line line = {
        .usage = "hcomm-monitor replay RUN_DIR --out DIR [OPTION...]\n\n"
                 "Analyses a recorded run again. It needs samples.tsv and " TOPO_LLDP_FILE ".",
        TOOL_OPTIONS(options),
        .max_operands = 1,
    };
    int status;
    if (!tool_parse_options(argc, argv, &line, &status))
        return status;
    if (line.operand_count != 1 || replay.out == NULL) {
        mon_log_error("expected a run directory and --out DIR; see --help");
        return MON_EXIT_MISUSE;
    }
    replay.dir = line.operands[0];
    struct mon_error err;
    bool ok = finish(&replay, play(&replay, &err), &err);
    for (size_t i = 0; i < MON_COUNT(replay.tables); i++)
        run_table_close(&replay.tables[i]);
    if (!ok)
        mon_log_error("%s", err.text);
    analysis_destroy(replay.analysis);
    analysis_free_settings(&replay.options.analysis);
    json_decref(replay.manifest);
    topo_destroy(replay.topo);
    topo_destroy(replay.recorded);
    free(replay.congestion);
    return ok ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}
