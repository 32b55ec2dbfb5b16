/* run.json: the format version and the settings in force. Internal. */
#ifndef MONITOR_MANIFEST_H
#define MONITOR_MANIFEST_H

#include "rundir.h"

#define MANIFEST_FILE "run.json"

json_t *manifest_create(const struct rundir_options *options);
bool manifest_write(const char *dir, const json_t *manifest, struct mon_error *err);

/* Records that a device had no address until @turn. */
/* From @turn on, the device has another neighbour than in @before. Only the latest moves are kept. */
void manifest_add_move(json_t *manifest, const struct topo_device *before, uint64_t turn);
/* Gives each device its neighbour of @turn, which is @recorded's after its last move. Returns whether any
 * changed. */
bool manifest_place_devices(const json_t *manifest, const struct topology *recorded, uint64_t turn,
                            struct topology *topo);
void manifest_add_adoption(json_t *manifest, const char *ip, uint64_t turn);

/* The turn in which the device was adopted; 0 if it was there from the start. */
uint64_t manifest_adoption_turn(const json_t *manifest, const char *ip);

/* What is absent gets its default. Release options->analysis with analysis_free_settings(), always. */
bool manifest_read_options(const json_t *manifest, struct rundir_options *options, struct mon_error *err);

#endif
