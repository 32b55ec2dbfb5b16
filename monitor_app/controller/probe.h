/* A run of the probe loop, for `probe` and the demo. */
#ifndef MONITOR_PROBE_H
#define MONITOR_PROBE_H

#include "analysis.h"

struct probe_options {
    const char *file;
    const char *plan;     /* NULL for the configuration's */
    const char *detector; /* likewise */
    const char *key_file; /* likewise */
    const char *metrics_listen;
    bool print_plan;
    bool l1_only;
    bool no_metrics;
    bool allow_incomplete;
    bool check;

    /* If set, it follows the run in place of the plan's listing and the terminal view; false ends the run. */
    bool (*follow)(void *arg, const char *run_dir, const struct topology *topo,
                   const struct assessment *result);
    void *follow_arg;
};

/* Returns the exit status, with any failure logged. */
int probe_run(const struct probe_options *options);

#endif
