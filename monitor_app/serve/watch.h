/*
 * All that follows a run while it probes: the terminal view, the verdict of --check, Prometheus metrics, and
 * rotation and retention. The probe loop calls these from one thread.
 */
#ifndef WATCH_H
#define WATCH_H

#include "config.h"
#include "rundir.h"

struct watch_options {
    const char *metrics_listen; /* --metrics-listen, or NULL */
    bool check;                 /* --check */
    FILE *out;                  /* stdout */
};

struct watch;

/*
 * Reads probe.check, retention and prometheus, and opens the metrics port: call it before the slow start-up,
 * so that a mistake shows at once. NULL on failure, which is misuse.
 */
struct watch *watch_create(const struct config *config, const struct watch_options *options,
                           struct mon_error *err);

/* Only reads those settings. */
bool watch_check_config(const struct config *config, struct mon_error *err);

/* How many turns to run: the check's, else probe.pingpong.turns. 0 is unlimited. */
uint64_t watch_turn_limit(const struct watch *watch);

double watch_min_coverage(const struct watch *watch);
/* For rundir_options.echo. NULL where the view or the verdict already shows the bad links. */
FILE *watch_echo(const struct watch *watch);

/* Before anything is written in `output_dir`: applies the retention limit to the runs there. */
void watch_make_room(const struct watch *watch, const char *output_dir);

/* After rundir_create(). Until watch_finish(), print only through mon_log(). `topo` must outlive the watch.
 */
bool watch_begin(struct watch *watch, const char *run_dir, const struct topology *topo,
                 struct mon_error *err);

/* After each rundir_write(). It may rotate and reopen `run`. Failure means unwritable output. */
bool watch_turn(struct watch *watch, struct rundir *run, const struct assessment *result,
                struct mon_error *err);

/*
 * After rundir_close(), on every way out; frees `watch`, which may be NULL. With --check it prints the
 * verdict and returns its exit status, never 0 for a run that ended early. Otherwise it returns 0.
 */
int watch_finish(struct watch *watch);

#endif
