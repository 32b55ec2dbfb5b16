/* time_analysis RUN_DIR: prints the milliseconds of CPU that solving and detecting take in each turn of a
 * run. */
#include <stdio.h>
#include <time.h>

#include "run_reader.h"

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

static bool add_turn(void *analysis, const struct turn_input *turn)
{
    double start_ms = cpu_ms();
    analysis_add_turn(analysis, turn);
    printf("%.2f\n", cpu_ms() - start_ms);
    return true;
}

int main(int argc, char **argv)
{
    struct mon_error err = {"expected RUN_DIR"};
    struct analysis_settings settings = analysis_default_settings();
    struct topology *topo = argc == 2 ? run_read_topology(argv[1], &err) : NULL;
    struct analysis *analysis = topo != NULL ? analysis_create(topo, &settings) : NULL;
    bool ok = topo != NULL && run_read_paths(argv[1], topo, add_path, analysis, &err) &&
              run_read_samples(argv[1], topo, add_turn, analysis, &err);
    if (!ok)
        fprintf(stderr, "time_analysis: %s\n", err.text);
    return ok ? 0 : 2;
}
