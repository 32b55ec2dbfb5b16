/* What `topo` leaves in output/ for `probe`. */
#ifndef MONITOR_STORED_H
#define MONITOR_STORED_H

#include "config.h"
#include "plan.h"

#define STORED_OUTPUT "output"
#define STORED_CANDIDATES "paths.tsv"

/* In the topology folder; the sparse plan's candidates are in a paths.tsv, laid out as a run's. */
struct stored_files {
    char *folder;
    char *tree;
    char *lldp;
    char *allpath;
    char *l2;
    char *candidates;
};

struct stored_files stored_files_of(const struct config *config);
struct stored_files stored_files_in(const struct config *config, const char *folder);
void stored_files_free(struct stored_files *files);

bool stored_write_candidates(const struct stored_files *files, const struct topology *topo,
                             const struct path_set *paths, struct mon_error *err);

/* Each adds nothing where there is no file. */
bool stored_read_candidates(const struct stored_files *files, const struct topology *topo,
                            struct path_set *paths, struct mon_error *err);
bool stored_read_discovered(const struct stored_files *files, const struct topology *topo,
                            struct path_set *paths, struct mon_error *err);

/* `given` is the value of --plan, or NULL. */
bool stored_plan_options(const struct config *config, const char *given, struct plan_options *options,
                         struct mon_error *err);

#endif
