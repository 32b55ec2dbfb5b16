/* What the files of the configuration reader share. */
#ifndef CONFIG_PRIVATE_H
#define CONFIG_PRIVATE_H

#include "config.h"
#include "tool_json.h"

enum {
    CONFIG_WHERE_BYTES = 384
};

struct config_reader {
    struct config *config;
    struct mon_error *err;
    size_t host_capacity;
    bool migrating;
};

/* Decodes the bytes of a file into a JSON object. It may set `*scope_in_doubt`: see struct config. */
json_t *config_decode(const char *name, const char *bytes, size_t size, bool *scope_in_doubt,
                      struct mon_error *err);
/* config_parse() from a decoded file, which it takes over. */
bool config_build(const char *name, json_t *root, bool migrating, struct config **config,
                  struct mon_error *err);

/* A member, or NULL when it is absent or null. */
json_t *config_member(const json_t *object, const char *key);
/* Copies `text` into storage that lives as long as the configuration. */
const char *config_keep(const struct config *config, const char *text);
/* Reports "FILE: WHERE: expected WHAT, found VALUE". */
void config_expected(const struct config *config, const char *where, const char *what, const json_t *found,
                     struct mon_error *err);
#define reader_expected(reader, where, what, found) \
    (config_expected((reader)->config, where, what, found, (reader)->err), false)
#define reader_fail(reader, format, ...) \
    mon_fail((reader)->err, "%s: " format, (reader)->config->path, __VA_ARGS__)

bool config_read_hosts(struct config_reader *reader);
bool config_finish_hosts(struct config_reader *reader);
bool config_read_scope(struct config_reader *reader);
/* Finds a host. Before schema 2 an unknown address is added; in schema 2 it is an error. */
bool config_host_named(struct config_reader *reader, const char *where, const char *name, size_t *host);
/* Whether a schema 1 host entry has named fields, rather than mapping users to passwords. */
bool config_login_is_long(const json_t *entry);

#endif
