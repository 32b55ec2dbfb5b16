/* Where rotation keeps things in a run directory. Internal. */
#ifndef RETENTION_LAYOUT_H
#define RETENTION_LAYOUT_H

#include "mon_base.h"

/* Retention touches only run directories that hold this file. */
#define RETENTION_MARK "retention.txt"

struct retention_file {
    const char *name;
    bool has_header;
};

/* The files that grow every turn, and the folders that some of them are in. */
enum {
    RETENTION_FILE_COUNT = 14,
    RETENTION_FOLDER_COUNT = 2,
};
extern const struct retention_file retention_files[RETENTION_FILE_COUNT];
extern const char *const retention_folders[RETENTION_FOLDER_COUNT];

/* The folder rotated/FIRST-LAST. */
struct retention_part {
    uint64_t first_turn;
    uint64_t last_turn;
};

char *retention_part_path(const char *run_dir, struct retention_part part) MON_ALLOCATES;

/* The parts of a run, oldest first; free the array. NULL, with errno set and a count of 0, on failure. */
struct retention_part *retention_list_parts(const char *run_dir, size_t *count);

/* Fails for a mark that cannot be read or is of another format. Without one, the turn is 0. */
bool retention_read_mark(const char *run_dir, uint64_t *first_live_turn, struct mon_error *err);
bool retention_write_mark(const char *run_dir, uint64_t first_live_turn, bool removable,
                          struct mon_error *err);

/* Whether the run was recorded under a limit, and still has the name that it was given then. */
bool retention_is_removable(const char *run_dir);

/* The size of the per-turn files in a run directory or a part, compressed or not. */
uint64_t retention_turn_file_bytes(const char *folder);

/* The size of a regular file; 0 for a link or anything else. */
uint64_t retention_file_bytes(const char *folder, const char *name, const char *suffix);

/* The size of a run's live per-turn files and its topology files. */
uint64_t retention_unrotated_bytes(const char *run_dir);

/* Compresses the parts of the folder `run_fd`, called `run_dir`. A file that cannot be stays as it is. */
void retention_compress_parts(const char *run_dir, int run_fd);

#define RETENTION_ALL_TURNS UINT64_MAX

/*
 * Removes the oldest finished files of `run_dir` and the removable runs beside it until `limit_bytes` are
 * left. The turns of `run_dir` from `end_turn` on are left out: counted before compression, they would
 * displace too much.
 */
void retention_prune(const char *run_dir, uint64_t end_turn, uint64_t limit_bytes);

/* The same before there is a run of our own. It also says how much is there that will never be removed. */
void retention_prune_folder(const char *output_dir, uint64_t limit_bytes);

#endif
