/* Many hosts at once, with progress and a line for each. */
#ifndef DEPLOY_POOL_H
#define DEPLOY_POOL_H

#include "deploy_host.h"

/* Results go to stdout in the order of `hosts`, progress to stderr. Returns how many were not good. */
size_t deploy_pool_run(const struct deploy_job *job, const size_t *hosts, size_t host_count, size_t parallel);

#endif
