/* The tables of a run, a piece at a time, so that a replay can read several in step. Internal. */
#ifndef MONITOR_RUN_TABLES_H
#define MONITOR_RUN_TABLES_H

#include "lookup.h"
#include "retention.h"
#include "run_reader.h"
#include "table.h"

enum {
    RUN_MAX_TASKS = 1 << 22 /* rows in one turn, and different ones in a run */
};

enum run_table_kind {
    RUN_SAMPLES,
    RUN_PATHS,
    RUN_CONGESTION,
};

struct run_table {
    enum run_table_kind kind;
    struct table table;
    const struct topology *topo;
    char *path;
    const struct retention_position *position; /* NULL for an attached stream */
    /* From run_table_open(): the turns that a rotated run is known to have had, and whether some are lost. */
    uint64_t first_turn;
    uint64_t end_turn;
    bool numbered;
    bool told_of_gaps;
    bool told_of_repeats;
    bool holding; /* the current row has been read, and not yet taken */
    bool told_of_rounding;
    uint64_t turn;          /* of the current row */
    uint64_t unknown_rows;  /* left out, because they name a device that the topology lacks */
    struct index_map tasks; /* the flows so far */
    struct sample *samples;
    uint32_t sample_capacity;
    struct name_table reasons;
    const char *hops[PATH_MAX_HOPS];
};

/* An absent file has no rows, and missing parts get a warning. Close the table whatever the result. */
bool run_table_open(struct run_table *table, enum run_table_kind kind, const char *dir,
                    const struct topology *topo, struct mon_error *err);
/* The same for a stream, which it takes over. */
void run_table_attach(struct run_table *table, enum run_table_kind kind, FILE *file, const char *path,
                      const struct topology *topo);
void run_table_close(struct run_table *table);

/* What these give lasts until the next call. The last two end, for now, at the first row after @last_turn. */
enum read_status run_next_turn(struct run_table *table, struct turn *turn, struct mon_error *err);
enum read_status run_next_path(struct run_table *table, uint64_t last_turn, struct run_path_row *row,
                               struct mon_error *err);
enum read_status run_next_congestion(struct run_table *table, uint64_t last_turn, struct congestion *row,
                                     struct mon_error *err);

/* run_read_incidents() for a stream, which it closes. */
bool run_parse_incidents(FILE *file, const struct topology *topo, struct incident_list *list,
                         struct mon_error *err);

/* The file @name of the run, or else of the folder above if the topology is kept there. Free it. */
char *run_topology_path(const char *dir, const char *name);

#endif
