/* What the report shows of a run, ours or upstream's. */
#ifndef REPORT_DATA_H
#define REPORT_DATA_H

#include "lookup.h"
#include "report_series.h"
#include "run_reader.h"

#define REPORT_COUNTED_FILE "metrics/mac_tx_pfc_pkt_num.txt"

enum {
    REPORT_DEFAULT_TURNS = 100,
    REPORT_MAX_TURNS = 1000,
    REPORT_MAX_PATHS = 1 << 21,
};

/* The indices of report_data.coverage. */
enum report_coverage {
    REPORT_TIME_OFFSET_S, /* from report_data.time_base_s */
    REPORT_DEVICES_MEASURED,
    REPORT_PATHS_PLANNED,
    REPORT_PATHS_MEASURED,
};

/* The indices of report_data.blank: 1 in a turn for which that file is missing. */
enum report_blank {
    REPORT_NO_LATENCIES,
    REPORT_NO_CONGESTION,
};

struct report_data {
    const char *dir;
    struct topology *topo;
    struct path_set *paths;
    struct incident_list incidents;
    bool from_warnings; /* the incidents sum up bad_link.txt: no turns, and evidence.paths counts its lines */

    struct report_span span;
    struct report_series link_latency_us; /* by device */
    struct report_series link_pass;
    struct report_series path_latency_us; /* by index into `flows` */
    struct report_series path_pass;
    struct flow_list flows;
    struct index_map flow_indices;

    /* Increases, by device. Upstream's files know no turns, so there the series count readings. */
    struct report_series counters[COUNTER_KINDS];
    struct report_span counter_span;
    bool counters_by_turn;

    struct report_series coverage;
    struct report_series missing;        /* by device: 1 in a turn that did not measure it */
    struct report_series counter_errors; /* likewise: its counters could not be read */
    bool *counted;                       /* by device: its counters have been read */
    struct report_series blank;
    struct name_table notes; /* what the run lacks, as logged */
    char *verdict;           /* the line of the last turn; NULL in a run that has none */
    bool alerts_are_short;
    bool coverage_is_short; /* it does not reach the run's last turn */
    bool live_is_mixed;     /* the live files are from either side of a rotation, so rows cannot be counted */
    struct report_span live_turns; /* those in the live coverage.tsv */
    double time_base_s;
    uint64_t
        *turns; /* of the rows of coverage.tsv, which number the link files' rows in a run with no mark */
    uint32_t turn_count;
    uint32_t turn_capacity;
    struct name_table ports; /* "HOST_devID", by device */
};

/* With no measurements yet. It takes `topo` over. */
struct report_data *report_data_create(const char *dir, struct topology *topo, uint32_t turns);

/* Keeps the last `turns` turns. NULL on failure. */
struct report_data *report_data_load(const char *dir, uint32_t turns, struct mon_error *err);
void report_data_free(struct report_data *data);

/* The time of the run's last whole turn, or NaN. */
double report_last_time_s(const char *dir);

/* Of report_tables.c: each adds one kind of file to `data`. An absent file adds nothing. Coverage comes
 * first. */
bool report_read_links(struct report_data *data, const char *name, struct report_series *series,
                       struct mon_error *err);
bool report_read_paths(struct report_data *data, const char *name, const char *column,
                       struct report_series *series, struct mon_error *err);
bool report_read_counter(struct report_data *data, enum counter_kind kind, struct mon_error *err);
bool report_read_counted(struct report_data *data, struct mon_error *err);
bool report_read_warnings(struct report_data *data, struct mon_error *err);
bool report_read_coverage(struct report_data *data, struct mon_error *err);

#endif
