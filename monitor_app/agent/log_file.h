/* --log-file: all that the agent and its plugins print, in two files of bounded size. */
#ifndef AGENT_LOG_FILE_H
#define AGENT_LOG_FILE_H

#include "mon_base.h"

enum {
    LOG_FILE_MAX_BYTES = 16 << 20,
    LOG_FILE_CHECK_INTERVAL_MS = 2000,
};

/* Appends standard output and standard error to `path`. */
bool log_file_open(const char *path, struct mon_error *err);

/* Renames a full file to PATH.1, and starts a new one, as it does for one that has gone. */
void log_file_rotate_if_full(const char *path);

#endif
