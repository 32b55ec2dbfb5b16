/* The secret that a controller and its agents share: a file of 64 hex digits. */
#ifndef RPC_KEY_H
#define RPC_KEY_H

#include "mon_base.h"

enum {
    RPC_KEY_BYTES = 32,
    RPC_KEY_TEXT_SIZE = 2 * RPC_KEY_BYTES + 2,
};

struct rpc_key {
    bool present;
    uint8_t bytes[RPC_KEY_BYTES]; /* zero when there is none */
};

/* A file that does not exist is no failure: `present` is then false. */
bool rpc_key_load(const char *path, struct rpc_key *key, struct mon_error *err);

/* Lower-case digits and a line break. */
void rpc_key_format(const struct rpc_key *key, char text[RPC_KEY_TEXT_SIZE]);

/* Makes a random key with mode 0600, and its folder. A file that is already there is checked and kept. */
bool rpc_key_create(const char *path, struct mon_error *err);

#endif
