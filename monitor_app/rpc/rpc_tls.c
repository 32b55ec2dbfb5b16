#include "rpc_tls.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

struct rpc_tls {
    SSL_CTX *context;
    struct rpc_key key;
};

static const unsigned char identity[] = "hcomm-monitor";

static SSL_SESSION *session_from_key(SSL *ssl)
{
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    const struct rpc_tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, aes_128_gcm_sha256);
    SSL_SESSION *session = SSL_SESSION_new();
    if (session != NULL && cipher != NULL && SSL_SESSION_set_cipher(session, cipher) == 1 &&
        SSL_SESSION_set1_master_key(session, tls->key.bytes, RPC_KEY_BYTES) == 1 &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1)
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const unsigned char **name, size_t *name_size,
                     SSL_SESSION **session)
{
    (void)digest;
    *name = identity;
    *name_size = sizeof(identity) - 1;
    *session = session_from_key(ssl);
    return *session != NULL;
}

static int find_key(SSL *ssl, const unsigned char *name, size_t name_size, SSL_SESSION **session)
{
    bool ours = name_size == sizeof(identity) - 1 && memcmp(name, identity, name_size) == 0;
    *session = ours ? session_from_key(ssl) : NULL;
    return *session != NULL;
}

struct rpc_tls *rpc_tls_create(const struct rpc_key *key, struct mon_error *err)
{
    struct rpc_tls *tls = mon_calloc(1, sizeof(*tls));
    SSL_CTX *context = tls->context = SSL_CTX_new(TLS_method());
    tls->key = *key;
    if (context == NULL || SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) != 1 ||
        SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") != 1 ||
        SSL_CTX_set_app_data(context, tls) != 1) {
        const char *reason = ERR_reason_error_string(ERR_get_error());
        mon_error_set(err, "OpenSSL cannot provide TLS 1.3: %s", reason != NULL ? reason : "no reason given");
        rpc_tls_destroy(tls);
        return NULL;
    }
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return tls;
}

void rpc_tls_set_key(struct rpc_tls *tls, const struct rpc_key *key)
{
    tls->key = *key;
}

void rpc_tls_destroy(struct rpc_tls *tls)
{
    if (tls == NULL)
        return;
    SSL_CTX_free(tls->context);
    OPENSSL_cleanse(&tls->key, sizeof(tls->key));
    free(tls);
}

SSL *rpc_tls_new_connection(struct rpc_tls *tls, bool accepted)
{
    SSL *ssl = SSL_new(tls->context);
    /*
     * No authority is trusted, so a server that offers a certificate in place of the key is refused. A server
     * has no certificate, so only the key gets a client in; told to verify, it would refuse that too.
     */
    if (ssl != NULL && !accepted)
        SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    return ssl;
}
