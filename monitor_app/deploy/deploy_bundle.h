/* The agent and its plugins for each architecture, read once and shared by all hosts. */
#ifndef DEPLOY_BUNDLE_H
#define DEPLOY_BUNDLE_H

#include "mon_base.h"

enum {
    DEPLOY_DIGEST_SIZE = 65, /* SHA-256 in hex */
    DEPLOY_MAX_FILE_BYTES = 256 * 1024 * 1024,
};

struct deploy_file {
    char *name; /* inside the bundle: "bin/rpc_host" */
    char *bytes;
    size_t size;
};

struct deploy_bundle {
    char *arch;
    struct deploy_file *files;
    size_t file_count;
    char digest[DEPLOY_DIGEST_SIZE];
    struct deploy_bundle *next;
};

struct deploy_bundles;

/* `folder` holds a bundle for each architecture. `agent`, if not NULL, replaces the rpc_host of its own. */
struct deploy_bundles *deploy_bundles_create(const char *folder, const char *agent);
void deploy_bundles_destroy(struct deploy_bundles *bundles);

/* `arch` is what a host's `uname -m` printed. Any thread may call it. NULL on failure. */
const struct deploy_bundle *deploy_bundles_get(struct deploy_bundles *bundles, const char *arch,
                                               struct mon_error *err);

/* Replaces `digest`, which may be "", with a hash of itself and the bytes. */
void deploy_digest_add(char digest[DEPLOY_DIGEST_SIZE], const void *bytes, size_t size);

#endif
