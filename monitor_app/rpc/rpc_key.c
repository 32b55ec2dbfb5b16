#include "rpc_key.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mon_file.h"

enum {
    KEY_DIGITS = 2 * RPC_KEY_BYTES,
    MAX_FILE_BYTES = 4096
};

static bool parse(const char *text, size_t size, struct rpc_key *key)
{
    static const char blanks[] = " \t\r\n";
    const char *at = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    uint8_t any_bit = 0;
    at += strspn(at, blanks);
    if (strspn(at, "0123456789abcdefABCDEF") != KEY_DIGITS ||
        at + KEY_DIGITS + strspn(at + KEY_DIGITS, blanks) != text + size)
        return false;
    for (size_t i = 0; i < RPC_KEY_BYTES; i++, at += 2) {
        key->bytes[i] =
            (uint8_t)(OPENSSL_hexchar2int((uint8_t)at[0]) << 4 | OPENSSL_hexchar2int((uint8_t)at[1]));
        any_bit |= key->bytes[i];
    }
    return any_bit != 0;
}

bool rpc_key_load(const char *path, struct rpc_key *key, struct mon_error *err)
{
    struct stat status;
    char *text = NULL;
    size_t size = 0;
    *key = (struct rpc_key){0};
    if (mon_is_absent(path))
        return true;
    if (!mon_read_file(path, MAX_FILE_BYTES, &text, &size, err))
        return false;
    key->present = parse(text, size, key);
    OPENSSL_cleanse(text, size);
    free(text);
    if (!key->present)
        return mon_fail(
            err, "%s: expected a key of 64 hex digits, not all zero, as `agent --make-key` writes", path);
    if (stat(path, &status) == 0 && (status.st_mode & 037) != 0) /* systemd's credentials are 0440 */
        mon_log_warning("others can read the key; run: chmod 600 %s", path);
    return true;
}

void rpc_key_format(const struct rpc_key *key, char text[RPC_KEY_TEXT_SIZE])
{
    for (size_t i = 0; i < RPC_KEY_BYTES; i++)
        snprintf(text + 2 * i, 4, "%02x\n", key->bytes[i]);
}

static bool make_folder_of(const char *path, struct mon_error *err)
{
    char *folder = mon_strdup(path);
    char *slash = strrchr(folder, '/');
    if (slash != NULL)
        *slash = '\0';
    bool ok = slash == NULL || slash == folder || mon_make_directories(folder, 0700, err);
    free(folder);
    return ok;
}

bool rpc_key_create(const char *path, struct mon_error *err)
{
    struct rpc_key key;
    char text[RPC_KEY_TEXT_SIZE];
    if (!rpc_key_load(path, &key, err))
        return false;
    if (key.present)
        return true;
    if (RAND_priv_bytes(key.bytes, RPC_KEY_BYTES) != 1)
        return mon_fail(err, "OpenSSL has no random numbers for a key");
    rpc_key_format(&key, text);

    /* A key that another process has just made stays. */
    bool ok = make_folder_of(path, err) &&
              (mon_create_file(path, text, KEY_DIGITS + 1, 0600, err) || errno == EEXIST);
    if (ok && mon_is_absent(path))
        ok = mon_fail(err, "%s is a link that leads nowhere; restore the key, or remove the link", path);
    OPENSSL_cleanse(text, sizeof(text));
    OPENSSL_cleanse(&key, sizeof(key));
    return ok;
}
