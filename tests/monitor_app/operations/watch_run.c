/* watch_run CONFIG RECORDING RUN_DIR: what probe does with its turns, metrics included, without agents. */
#include "main/program.h"
#include "recording.h"
#include "run_tables.h"
#include "watch.h"

static bool record(struct watch *watch, const struct topology *topo, const char *from, const char *to,
                   struct mon_error *err)
{
    struct rundir_options options = {.analysis = analysis_default_settings(), .metrics = true};
    struct rundir *run = rundir_create(to, topo, &options, err);
    struct analysis *analysis = analysis_create(topo, &options.analysis);
    struct run_table samples = {0};
    struct turn turn;
    enum read_status status = READ_FAILED;
    bool ok = run != NULL && watch_begin(watch, to, topo, err) &&
              run_table_open(&samples, RUN_SAMPLES, from, topo, err);
    while (ok && (status = run_next_turn(&samples, &turn, err)) == READ_ROW) {
        const struct assessment *result = record_turn(run, analysis, &turn, err);
        ok = result != NULL && watch_turn(watch, run, result, err);
    }
    run_table_close(&samples);
    analysis_destroy(analysis);
    struct mon_error later;
    return rundir_close(run, status == READ_END ? err : &later) && status == READ_END;
}

static int command(int argc, char **argv)
{
    struct mon_error err = {"expected CONFIG RECORDING RUN_DIR"};
    struct config *config = NULL;
    struct watch *watch =
        argc == 4 && config_load(argv[1], &config, &err)
            ? watch_create(config, &(struct watch_options){"127.0.0.1:0", false, stdout}, &err)
            : NULL;
    struct topology *topo = watch != NULL ? run_read_topology(argv[2], &err) : NULL;
    bool ok = topo != NULL && record(watch, topo, argv[2], argv[3], &err);
    if (!ok)
        mon_log_error("%s", err.text);
    watch_finish(watch);
    topo_destroy(topo);
    config_free(config);
    return ok ? MON_EXIT_GOOD : MON_EXIT_MISUSE;
}

int main(int argc, char **argv)
{
    return program_run(command, argc, argv);
}
