/* What deploy does on one host. */
#ifndef DEPLOY_HOST_H
#define DEPLOY_HOST_H

#include "deploy_bundle.h"
#include "deploy_ssh.h"

enum deploy_action {
    DEPLOY_START,
    DEPLOY_CHECK,
    DEPLOY_STATUS,
    DEPLOY_STOP,
};

/* Shared by all hosts, and not changed while they are at work. */
struct deploy_job {
    enum deploy_action action;
    struct deploy_ssh ssh;
    struct deploy_bundles *bundles;
    char *key; /* the text of the control key's file */
    size_t key_size;
    const char *env_file;
    const char *binary_link;
    const char *config_link;
    bool pingpong_log;
    const char *pingpong_log_dir; /* NULL for the agent's default */
    bool replace_upstream;
    bool restart;
    bool no_su;
};

struct deploy_result {
    bool good;
    const char *state;       /* one word, such as "started" */
    struct mon_error detail; /* may hold text from the host */
};

void deploy_host(const struct deploy_job *job, size_t host, struct deploy_result *result);

#endif
