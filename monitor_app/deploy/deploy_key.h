/* SPDX-License-Identifier: Apache-2.0 */
/* Which control key deploy hands out. A running controller cannot follow its agents to another. */
#ifndef DEPLOY_KEY_H
#define DEPLOY_KEY_H

#include "deploy_pool.h"

/* Fills the job's key, which stays "" if there is no such file. */
bool deploy_key_load(struct deploy_job *job, const char *path, struct mon_error *err);

/*
 * After the survey: fails the hosts that must not get the job's key, and makes the key if there is none and
 * a host is to get one.
 */
bool deploy_key_settle(struct deploy_job *job, const char *path, const struct deploy_targets *targets,
                       struct mon_error *err);

#endif
