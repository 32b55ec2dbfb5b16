/* SPDX-License-Identifier: Apache-2.0 */
#include "deploy_key.h"

#include <string.h>

bool deploy_key_load(struct deploy_job *job, const char *path, struct mon_error *err)
{
    struct rpc_key key;
    bool ok = rpc_key_load(path, &key, err);
    if (ok && key.present)
        rpc_key_format(&key, job->key);
    explicit_bzero(&key, sizeof(key));
    return ok;
}

static const struct deploy_target *first_with(const struct deploy_targets *targets, enum deploy_agent_key key)
{
    for (size_t i = 0; i < targets->count; i++) {
        if (targets->items[i].agent_key == key)
            return &targets->items[i];
    }
    return NULL;
}

bool deploy_key_settle(struct deploy_job *job, const char *path, const struct deploy_targets *targets,
                       struct mon_error *err)
{
    const struct deploy_target *other = job->replace_key ? NULL : first_with(targets, DEPLOY_OTHER_KEY);
    /* Unless an agent shows that ours is the cluster's key too, starting more would split the cluster. */
    bool refuse_all = other != NULL && first_with(targets, DEPLOY_SAME_KEY) == NULL;
    bool has_key = job->key[0] != '\0';
    bool is_needed = false;
    for (size_t i = 0; i < targets->count; i++) {
        struct deploy_target *target = &targets->items[i];
        bool differs = other != NULL && target->agent_key == DEPLOY_OTHER_KEY;
        if (target->state == NULL && (differs || refuse_all)) {
            target->state = "FAILED";
            mon_error_set(&target->detail,
                          "the agent on %s is not seen to have the control key %s%s; name its key with "
                          "--key-file, or change it with --replace-key and restart the controllers",
                          job->ssh.config->hosts[(differs ? target : other)->host].id, path,
                          has_key ? "" : " (no such file)");
        }
        is_needed |= target->state == NULL && job->action == DEPLOY_START;
    }
    if (has_key || !is_needed)
        return true;
    if (!rpc_key_create(path, err) || !deploy_key_load(job, path, err))
        return false;
    mon_log_info("made the control key %s", path);
    return true;
}
