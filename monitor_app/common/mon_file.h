/* Whole files and directories. Errors name the path. */
#ifndef MON_FILE_H
#define MON_FILE_H

#include <sys/types.h>

#include "mon_base.h"

/* Reads at most `max_bytes`, refusing more. `*data` has a NUL after its `*size` bytes; free it. */
bool mon_read_file(const char *path, size_t max_bytes, char **data, size_t *size, struct mon_error *err);

/* Replaces `path` in one step, so that a reader sees the old file or the whole new one. */
bool mon_write_file(const char *path, const void *data, size_t size, mode_t mode, struct mon_error *err);

/* The same, but it fails with errno EEXIST where there is a file already. */
bool mon_create_file(const char *path, const void *data, size_t size, mode_t mode, struct mon_error *err);

/* Writes everything, or returns false with errno set. */
bool mon_write_all(int fd, const void *data, size_t size);

/* True only when there is no such file. One that cannot be looked at is for reading to report. */
bool mon_is_absent(const char *path);

/* Whether `path`, from the folder `dir_fd` or AT_FDCWD, still leads to what `fd` has open. */
bool mon_leads_to(int dir_fd, const char *path, int fd);

/* Makes the folders on the way to `path` below `dir_fd`, which itself never comes back once it is gone. */
bool mon_make_parents_at(int dir_fd, const char *path);

/* As `mkdir -p`. */
bool mon_make_directories(const char *path, mode_t mode, struct mon_error *err);

/* `relative` resolved against the folder of the running program; free it. */
char *mon_beside_program(const char *relative) MON_ALLOCATES;

/* `path` with a leading "~/" replaced by the caller's home directory; free it. */
char *mon_expand_home(const char *path) MON_ALLOCATES;

#endif
