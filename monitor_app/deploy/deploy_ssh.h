/* One script run on one host through the system's ssh. */
#ifndef DEPLOY_SSH_H
#define DEPLOY_SSH_H

#include <stdio.h>

#include "config.h"
#include "deploy_process.h"

/* Those that no shell takes for anything else. */
#define DEPLOY_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum {
    DEPLOY_MAX_JUMPS = 4
};

struct deploy_ssh {
    const struct config *config;
    const char *ssh_config; /* for -F, or NULL */
    bool accept_new_host_keys;
    uint32_t command_timeout_s;
};

/* Writes `text` as one word of a POSIX shell. */
void deploy_quote(FILE *out, const char *text);

/* `relative` under the lib/ of the running build or installation; free it. */
char *deploy_library_path(const char *relative) MON_ALLOCATES;

/* Whether there is a password for su. A key's passphrase is none, though `su_password` defaults to it. */
bool deploy_ssh_can_su(const struct deploy_ssh *ssh, size_t host, bool *can, struct mon_error *err);

struct deploy_script {
    const char *text;
    const struct iovec *files; /* follow the script on its standard input */
    size_t file_count;
    bool through_su;
};

/*
 * The script travels on standard input, so none of it is ever on a command line. Fails when ssh does, with
 * the cause and the next step; otherwise `process` holds the script's status and output.
 */
bool deploy_ssh_run(const struct deploy_ssh *ssh, size_t host, const struct deploy_script *script,
                    struct deploy_process *process, struct mon_error *err);

#endif
