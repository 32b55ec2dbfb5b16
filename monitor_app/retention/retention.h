/* Rotation, compression and retention of run directories, and reading what was rotated. */
#ifndef RETENTION_H
#define RETENTION_H

#include <stdio.h>

#include "mon_base.h"

#define RETENTION_DEFAULT_LIMIT_BYTES (UINT64_C(10) << 30)
#define RETENTION_DEFAULT_ROTATE_BYTES (UINT64_C(256) << 20)

struct retention_options {
    uint64_t limit_bytes;  /* for this run and the finished ones beside it; 0 keeps everything */
    uint64_t rotate_bytes; /* the size of the live per-turn files at which they rotate; 0 for never */
};

struct retention;

/* Marks and locks `run_dir`, and starts the thread that compresses and removes. NULL on failure. */
struct retention *retention_start(const char *run_dir, const struct retention_options *options,
                                  struct mon_error *err);

/*
 * Call after `turn` is wholly written. It only renames, so it does not hold up the next turn. If it sets
 * `*rotated`, the per-turn files have moved: create them anew, with their headers.
 */
bool retention_after_turn(struct retention *retention, uint64_t turn, bool *rotated, struct mon_error *err);

/* Finishes pending compression and removal, then frees. Accepts NULL. */
void retention_finish(struct retention *retention);

/*
 * Opens the file `name` of a run for reading as if it had never been rotated: the kept parts, oldest first,
 * then the live file, with the header once. A file that never rotates is simply opened. The stream cannot
 * seek, and a damaged part sets its error flag. Returns NULL with errno set; EPROTONOSUPPORT, which is also
 * logged, means a rotation format of another release.
 */
FILE *retention_open(const char *run_dir, const char *name);

/*
 * The same, but skips parts that the last `turns` turns do not need (0 skips none). `first_turn` gets the
 * number of the first turn in the stream.
 */
FILE *retention_open_tail(const char *run_dir, const char *name, uint64_t turns, uint64_t *first_turn);

#endif
