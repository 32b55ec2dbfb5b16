/* What deploy does on one host. */
#ifndef DEPLOY_HOST_H
#define DEPLOY_HOST_H

#include "deploy_bundle.h"
#include "deploy_ssh.h"
#include "rpc_key.h"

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
    char key[RPC_KEY_TEXT_SIZE]; /* "" while there is none */
    bool replace_key;
    const char *env_file;
    const char *binary_link;
    const char *config_link;
    bool pingpong_log;
    const char *pingpong_log_dir; /* NULL for the agent's default */
    bool replace_upstream;
    bool restart;
    bool no_su;
};

/* What a host's agent has, unless deploy has stopped it. */
enum deploy_agent_key {
    DEPLOY_NO_AGENT,
    DEPLOY_SAME_KEY,
    DEPLOY_OTHER_KEY, /* or one that cannot be read */
};

struct deploy_target {
    size_t host;
    char *survey; /* what the host said of itself */
    char *login_home;
    bool through_su;
    bool su_refused;
    enum deploy_agent_key agent_key;

    const char *state; /* one word, such as "started"; NULL until the host is done */
    bool good;
    struct mon_error detail; /* may hold text from the host */
};

/* Changes nothing. A host that cannot be used is done. */
void deploy_host_survey(const struct deploy_job *job, struct deploy_target *target);

/* Does the job on a surveyed host. */
void deploy_host_act(const struct deploy_job *job, struct deploy_target *target);

void deploy_target_free(struct deploy_target *target);

#endif
