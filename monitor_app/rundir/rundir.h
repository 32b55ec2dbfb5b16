/*
 * A run directory being written. It owns the analysis: hand it each turn's samples, and it solves, detects
 * and writes every file.
 */
#ifndef MONITOR_RUNDIR_H
#define MONITOR_RUNDIR_H

#include <jansson.h>
#include <stdio.h>

#include "analysis.h"

enum {
    RUNDIR_FORMAT_VERSION = 1
};

/* Finished parts of a long run are RUN/segments/000001/ and so on, with the files under their usual names. */
#define RUNDIR_SEGMENTS "segments"

struct rundir_options {
    struct analysis_settings analysis;
    bool l1_only;            /* no l2_status/ */
    bool metrics;            /* metrics/ */
    const json_t *settings;  /* further settings in force, for run.json; no secrets; may be NULL */
    const char *const *copy; /* topology files to copy in, NULL-terminated; absent ones are skipped */
    FILE *echo;              /* gets the lines of bad_link.txt too; may be NULL */
};

struct rundir;

/* Makes a new "PARENT/YYYY-MM-DD HH:MM:SS", and PARENT if need be. A taken name moves on a second. */
bool rundir_make_dated(const char *parent, char *path, size_t size, struct problem *problem);

/* Creates @path if need be. probe_topo_lldp.json is written from @topo, and again when it is regrouped. */
struct rundir *rundir_create(const char *path, const struct topology *topo,
                             const struct rundir_options *options, struct problem *problem);

/* Flushes to the disk and frees @run, which may be NULL. */
bool rundir_close(struct rundir *run, struct problem *problem);

/* Give every trace of a task. It is recorded with the next turn if new or changed, and then returns true. */
bool rundir_add_path(struct rundir *run, struct flow flow, enum path_direction direction,
                     const char *const *hops, size_t hop_count);

/* Give each reading, valid or not, in time order for each device. It is recorded with the next turn. */
void rundir_add_counters(struct rundir *run, const struct counter_reading *reading);

/*
 * Analyses and writes one turn. Returns NULL if it could not be written, as on a full disk: the files then
 * end with the turn before, and the run must stop.
 */
const struct turn_result *rundir_add_turn(struct rundir *run, const struct turn_input *input,
                                          struct problem *problem);

/* The increase of each counter of a device since the run began, by enum counter_kind. */
const uint64_t *rundir_counter_totals(const struct rundir *run, uint32_t device);

/* The size of the files that rundir_rotate() would move. */
uint64_t rundir_live_bytes(const struct rundir *run);

/*
 * Between turns, moves the growing files into a new segment, whose path it gives, and starts them again with
 * their headers. alerts.jsonl, run.json and the topology stay. A segment is never touched again: each of its
 * files may be replaced by NAME.gz, and the oldest segments may be removed whole.
 */
bool rundir_rotate(struct rundir *run, char *segment, size_t size, struct problem *problem);

#endif
