/* Rotation, compression and retention of run directories, and reading what was rotated. */
#ifndef RETENTION_H
#define RETENTION_H

#include <stdio.h>

#include "mon_base.h"

#define RETENTION_DEFAULT_LIMIT_BYTES (UINT64_C(10) << 30)
#define RETENTION_DEFAULT_ROTATE_BYTES (UINT64_C(256) << 20)

struct retention_options {
    uint64_t limit_bytes;  /* for this run and the removable ones beside it; 0 keeps this run for good */
    uint64_t rotate_bytes; /* the size of the live per-turn files at which they rotate; 0 for never */
    bool rotates_late;     /* not before this run alone is over the limit */
    bool removes_nothing;  /* though a later run may remove this one */
};

/* Removes what a new run in `output_dir` would, before that run needs a byte of a disk that may be full. */
void retention_make_room(const char *output_dir, const struct retention_options *options);

struct retention;

/* Marks and locks `run_dir`, and starts the thread that compresses and removes. NULL on failure. */
struct retention *retention_start(const char *run_dir, const struct retention_options *options,
                                  struct mon_error *err);

/*
 * Call after `turn` is wholly written. It only renames, so it does not hold up the next turn. If it sets
 * `*rotated`, the per-turn files have moved: create them anew, with their headers.
 */
bool retention_after_turn(struct retention *retention, uint64_t turn, bool *rotated, struct mon_error *err);

/* Removes the mark of a run that has no measurements. */
void retention_unmark(const char *run_dir);

/* Finishes pending compression and removal, then frees. Accepts NULL. */
void retention_finish(struct retention *retention);

/* The piece that the line just read came from. */
struct retention_position {
    uint64_t first_turn;
    uint64_t parts_end; /* the turn after the last that came from a part */
    bool live;
    bool numbered; /* as in a survey */
};

struct retention_stream {
    FILE *file;          /* NULL if the run has no such file. It cannot seek; a damaged part is EBADMSG */
    uint64_t first_turn; /* in it */
    const struct retention_position *position; /* until the file is closed */
};

/*
 * Opens the file `name` of a run for reading as if it had never been rotated: the kept parts, oldest first,
 * then the live file, with the header once. It skips parts that the last `turns` turns do not need; 0 skips
 * none. A file that never rotates is simply opened. A missing part is passed over: see retention_survey().
 */
bool retention_open(const char *run_dir, const char *name, uint64_t turns, struct retention_stream *stream,
                    struct mon_error *err);

#endif
