/*
 * TLS 1.3 with a pre-shared key and ephemeral key exchange, so both ends prove that they hold the key. Two
 * ends without a key use a public one, which authenticates nobody. The two kinds never connect.
 */
#ifndef RPC_TLS_H
#define RPC_TLS_H

#include <openssl/ssl.h>

#include "rpc_key.h"

struct rpc_tls;

struct rpc_tls *rpc_tls_create(const struct rpc_key *key, struct mon_error *err);
void rpc_tls_destroy(struct rpc_tls *tls);

/* For the connections that follow. */
void rpc_tls_set_key(struct rpc_tls *tls, const struct rpc_key *key);

/* For one connection, at either end. NULL when out of memory. */
SSL *rpc_tls_new_connection(struct rpc_tls *tls, bool accepted);

#endif
