/* Runs one program under a deadline, feeding it and keeping what it prints. */
#ifndef DEPLOY_PROCESS_H
#define DEPLOY_PROCESS_H

#include <sys/uio.h>

#include "deploy_output.h"

/* A command line or an environment. */
struct deploy_words {
    char **items; /* NULL-terminated */
    size_t count;
};

/* Takes `word` over. */
void deploy_words_add(struct deploy_words *words, char *word);
void deploy_words_free(struct deploy_words *words);

struct deploy_process {
    char *const *argv;
    char *const *environment;
    const struct iovec *input;
    size_t input_count;
    uint64_t idle_timeout_ms; /* the longest that it may neither take input nor end */

    int status; /* its exit status, or 128 + signal */
    struct deploy_output out;
    struct deploy_output errors;
};

/* Fails if it could not start, timed out or was interrupted; it and its children are then ended. */
bool deploy_process_run(struct deploy_process *process, struct mon_error *err);

/* Makes every present and later run fail. Safe in a signal handler. */
void deploy_process_interrupt(void);

#endif
