/* A run directory being written. It records each turn and its assessment, and concludes nothing. */
#ifndef MONITOR_RUNDIR_H
#define MONITOR_RUNDIR_H

#include <jansson.h>
#include <stdio.h>

#include "analysis.h"

#define RUNDIR_VERDICT_FILE "verdict.txt"

enum {
    RUNDIR_FORMAT_VERSION = 1
};

/* Topology files to copy in, under their default names whatever they are called. NULL or absent is skipped.
 */
struct rundir_copies {
    const char *tree, *allpath, *l2;
};

struct rundir_options {
    struct analysis_settings analysis;
    bool l1_only;           /* no l2_status/ */
    bool metrics;           /* metrics/ */
    const json_t *settings; /* further settings in force, for run.json; no secrets; may be NULL */
    struct rundir_copies copy;
    FILE *echo; /* gets the lines of bad_link.txt too; may be NULL */
};

struct rundir;

/* Makes a new "PARENT/YYYY-MM-DD HH:MM:SS", and PARENT if need be. A taken name moves on a second. */
bool rundir_make_dated(const char *parent, char *path, size_t size, struct mon_error *err);

/* What `report` makes of a run. */
enum {
    RUNDIR_REPORT_FILES = 7
};
extern const char *const rundir_report_files[RUNDIR_REPORT_FILES];

/* The names of a run's files, the manifest first, then those of its report. Free the list. */
const char **rundir_file_names(bool metrics, size_t *count) MON_ALLOCATES;

/* Removes a run directory that got no turn, as far as it can. */
void rundir_discard(const char *path);

/* Creates @path if need be. probe_topo_lldp.json is written from @topo, and again when it is regrouped. */
struct rundir *rundir_create(const char *path, const struct topology *topo,
                             const struct rundir_options *options, struct mon_error *err);

/*
 * Fails if the directory or one of its tables was removed, renamed or replaced, since further turns would
 * reach nobody. A log such as alerts.jsonl, which needs no earlier line, is started again.
 */
bool rundir_check_in_place(struct rundir *run, struct mon_error *err);

/* Flushes to the disk and frees @run, which may be NULL. */
bool rundir_close(struct rundir *run, struct mon_error *err);

/* Give each reading, valid or not, in time order for each device. It is recorded with the next turn. */
void rundir_add_counters(struct rundir *run, const struct counter_reading *reading);

/*
 * The turn as the files will say it, with the rise of the counters. Analyse this one, so that a replay
 * reaches the same conclusions. It is valid until the next call.
 */
struct turn rundir_complete_turn(struct rundir *run, const struct turn *input);
/* Fails as on a full disk: the files then end with the turn before, and the run must stop. */
bool rundir_write(struct rundir *run, const struct turn *turn, const struct assessment *result,
                  struct mon_error *err);
/* For a turn of which nothing is known: the link files, whose rows have no number, get a row of nan. */
bool rundir_add_blank_turn(struct rundir *run, uint64_t turn, struct mon_error *err);

/* Whether a device's counters were being read in the last turn. If not, its totals say nothing of now. */
bool rundir_counters_are_current(const struct rundir *run, uint32_t device);

/* The increase of each counter of a device since the run began, by enum counter_kind. */
const uint64_t *rundir_counter_totals(const struct rundir *run, uint32_t device);

/* Between turns, after the per-turn files were moved away: starts them again, with their headers. */
bool rundir_reopen(struct rundir *run, struct mon_error *err);

#endif
