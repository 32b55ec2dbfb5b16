/* Many hosts at once, with progress and a line for each. */
#ifndef DEPLOY_POOL_H
#define DEPLOY_POOL_H

#include "deploy_host.h"

struct deploy_targets {
    struct deploy_target *items;
    size_t count;
    size_t parallel;
};

typedef void deploy_step(const struct deploy_job *job, struct deploy_target *target);

/* Takes each host that is not done through `step`. Progress goes to stderr, as "3 of 8 hosts `verb`". */
void deploy_pool_run(const struct deploy_job *job, const struct deploy_targets *targets, deploy_step *step,
                     const char *verb);

/* A line for each host, on stdout. Returns how many are not good. */
size_t deploy_pool_print(const struct deploy_job *job, const struct deploy_targets *targets);

#endif
