/*
 * Reading a run directory, ours or upstream's, finished or still growing. Every reader follows a file through
 * the segments, plain or gzipped, to the live one. A file that does not exist reads as empty: see run_has().
 * A callback returns false to stop early, which is no failure. What it is given lasts only for the call.
 */
#ifndef MONITOR_RUN_READER_H
#define MONITOR_RUN_READER_H

#include <inttypes.h>
#include <jansson.h>

#include "analysis.h"

#define RUN_LATE_START_FORMAT \
    "its turns before %" PRIu64 " are gone: retention removed them, or they were not copied"

/* Finds out whether the run holds @name, such as "samples.tsv", in any form. */
bool run_has(const char *dir, const char *name, bool *found, struct mon_error *err);

/* The run's own copy, or else the one in the folder above, where upstream keeps it. */
struct topology *run_read_topology(const char *dir, struct mon_error *err);

/* run.json, or an empty object if there is none. NULL for a damaged file or another format version. */
json_t *run_read_manifest(const char *dir, struct mon_error *err);

/* Adds the paths of upstream's path files, found as the topology is. */
bool run_read_discovered_paths(const char *dir, const struct topology *topo, struct path_set *paths,
                               struct mon_error *err);

/* paths.tsv. Each rotated part starts with the paths in force, so those before the last are skipped. */
struct run_path_row {
    uint64_t turn;
    struct flow flow;
    enum path_direction direction;
    const char *const *hops;
    size_t hop_count;
};
typedef bool run_path_fn(void *context, const struct run_path_row *row);
bool run_read_paths(const char *dir, const struct topology *topo, run_path_fn *visit, void *context,
                    struct mon_error *err);

/* congestion.tsv: the devices whose counters rose in a turn, for at least the last @turns; 0 is all. */
typedef bool run_congestion_fn(void *context, uint64_t turn, const struct congestion *row);
bool run_read_congestion(const char *dir, uint64_t turns, const struct topology *topo,
                         run_congestion_fn *visit, void *context, struct mon_error *err);

enum {
    RUN_MAX_OPEN_INCIDENTS = 1 << 17
};

/* alerts.jsonl, with each incident's two lines joined. @topo gives suspects their device. */
struct incident_list {
    struct incident *items;
    uint32_t count;
    uint64_t dropped; /* the oldest that have cleared, from a file of very many */
};
bool run_read_incidents(const char *dir, const struct topology *topo, struct incident_list *list,
                        struct mon_error *err);
void incident_list_free(struct incident_list *list);

#endif
