/* time_analysis RUN_DIR: prints the milliseconds of CPU that solving and detecting take in each turn of a
 * run. */
#include <stdio.h>
#include <time.h>

#include "run_tables.h"

static double cpu_ms(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static bool add_path(void *analysis, const struct run_path_row *row)
{
    analysis_set_path(analysis, row->flow, row->direction, row->hops, row->hop_count);
    return true;
}

static bool time_turns(const char *dir, const struct topology *topo, struct analysis *analysis,
                       struct mon_error *err)
{
    struct run_table samples;
    struct turn turn;
    enum read_status status = run_table_open(&samples, RUN_SAMPLES, dir, topo, err) ? READ_ROW : READ_FAILED;
    while (status == READ_ROW && (status = run_next_turn(&samples, &turn, err)) == READ_ROW) {
        double start_ms = cpu_ms();
        analysis_step(analysis, &turn);
        printf("%.2f\n", cpu_ms() - start_ms);
    }
    run_table_close(&samples);
    return status == READ_END;
}

int main(int argc, char **argv)
{
    struct mon_error err = {"expected RUN_DIR"};
    struct analysis_settings settings = analysis_default_settings();
    struct topology *topo = argc == 2 ? run_read_topology(argv[1], &err) : NULL;
    struct analysis *analysis = topo != NULL ? analysis_create(topo, &settings) : NULL;
    bool ok = topo != NULL && run_read_paths(argv[1], topo, add_path, analysis, &err) &&
              time_turns(argv[1], topo, analysis, &err);
    if (!ok)
        fprintf(stderr, "time_analysis: %s\n", err.text);
    return ok ? 0 : 2;
}
