/*
 * Reading a run directory, ours or upstream's, finished or still growing. Every reader follows a file through
 * the segments, plain or gzipped, to the live one. A file that does not exist reads as empty: see run_has().
 * A callback returns false to stop early, which is no failure. What it is given lasts only for the call.
 */
#ifndef MONITOR_RUN_READER_H
#define MONITOR_RUN_READER_H

#include <jansson.h>

#include "analysis.h"

/* Whether the run holds @name, such as "samples.tsv", in any form. */
bool run_has(const char *dir, const char *name);

/* The run's own copy, or else the one in the folder above, where upstream keeps it. */
struct topology *run_read_topology(const char *dir, struct problem *problem);

/* run.json, or an empty object if there is none. NULL for a damaged file or another format version. */
json_t *run_read_manifest(const char *dir, struct problem *problem);

/* Adds the paths of upstream's path files, found as the topology is. */
bool run_read_discovered_paths(const char *dir, const struct topology *topo, struct path_set *paths,
                               struct problem *problem);

/* paths.tsv */
struct run_path_row {
    uint64_t turn;
    struct flow flow;
    enum path_direction direction;
    const char *const *hops;
    size_t hop_count;
};
typedef bool run_path_fn(void *context, const struct run_path_row *row);
bool run_read_paths(const char *dir, const struct topology *topo, run_path_fn *visit, void *context,
                    struct problem *problem);

/* samples.tsv, a turn at a time. */
typedef bool run_turn_fn(void *context, const struct turn_input *turn);
bool run_read_samples(const char *dir, const struct topology *topo, run_turn_fn *visit, void *context,
                      struct problem *problem);

/* link_lat.txt or link_pass_rate.txt. Columns are only ever added, at the end. */
struct run_link_column {
    char device_ip[TOPO_ADDRESS_SIZE];
    char tor[TOPO_ADDRESS_SIZE];
};
struct run_link_row {
    uint64_t turn;
    const struct run_link_column *columns;
    const double *values;
    uint32_t count;
};
typedef bool run_link_fn(void *context, const struct run_link_row *row);
bool run_read_links(const char *dir, const char *name, run_link_fn *visit, void *context,
                    struct problem *problem);

/* l2_status/l2_path_lat.txt or l2_status/l2_path_passrate.txt */
struct run_l2_row {
    uint64_t turn;
    uint32_t task_index;
    const char *from_label;
    const char *from_ip;
    const char *to_label;
    const char *to_ip;
    uint16_t sport;
    double value;
};
typedef bool run_l2_fn(void *context, const struct run_l2_row *row);
bool run_read_l2(const char *dir, const char *name, run_l2_fn *visit, void *context, struct problem *problem);

/* metrics/COUNTER.txt */
struct run_counter_row {
    double time_s;
    const char *port; /* "HOST_devID" */
    uint64_t value;
    bool valid;
};
typedef bool run_counter_fn(void *context, const struct run_counter_row *row);
bool run_read_counter(const char *dir, enum counter_kind kind, run_counter_fn *visit, void *context,
                      struct problem *problem);

/* congestion.tsv: the devices whose counters rose in a turn. */
typedef bool run_congestion_fn(void *context, uint64_t turn, const struct congestion *row);
bool run_read_congestion(const char *dir, const struct topology *topo, run_congestion_fn *visit,
                         void *context, struct problem *problem);

/* coverage.tsv. The lists are comma-separated, of hosts and of "HOST_devID". */
struct run_coverage_row {
    uint64_t turn;
    double time_s;
    uint32_t tasks;
    uint32_t measured_tasks;
    uint32_t devices;
    uint32_t measured_devices;
    const char *missing_hosts;
    const char *missing_devices;
    const char *counter_errors;
};
typedef bool run_coverage_fn(void *context, const struct run_coverage_row *row);
bool run_read_coverage(const char *dir, run_coverage_fn *visit, void *context, struct problem *problem);

/* alerts.jsonl, with each incident's two lines joined. @topo may be NULL; it gives suspects their device. */
struct incident_list {
    struct incident *items;
    uint32_t count;
};
bool run_read_incidents(const char *dir, const struct topology *topo, struct incident_list *list,
                        struct problem *problem);
void incident_list_free(struct incident_list *list);

/* Any file, line by line and without line ends, such as bad_link.txt. */
typedef bool run_line_fn(void *context, const char *line);
bool run_read_lines(const char *dir, const char *name, run_line_fn *visit, void *context,
                    struct problem *problem);

#endif
