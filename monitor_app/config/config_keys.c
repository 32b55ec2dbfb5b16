/* Reads an object through a table of keys. */
#include <stdlib.h>
#include <string.h>

#include "config_private.h"
#include "mon_text.h"

json_t *config_member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *config_keep(const struct config *config, const char *text)
{
    json_t *copy = json_string_nocheck(text);
    return json_string_value(mon_allocated(json_array_append_new(config->strings, copy) == 0 ? copy : NULL));
}

const json_t *config_lookup(const struct config *config, const char *section)
{
    const json_t *value = config->root;
    char *path = mon_strdup(section);
    char *rest = path;
    while (rest != NULL && value != NULL)
        value = config_member(value, strsep(&rest, "."));
    free(path);
    return value;
}

static void warn(const char *message)
{
    mon_log_warning("%s", message);
}

static struct tool_node node_at(struct tool_document *document, const struct config *config,
                                const char *where, const json_t *value)
{
    struct tool_node node = {document, (json_t *)value, ""};
    *document = (struct tool_document){.warn = warn};
    mon_copy_text(document->file, sizeof(document->file), config->path);
    mon_copy_text(node.path, sizeof(node.path), where);
    return node;
}

void config_expected(const struct config *config, const char *where, const char *what, const json_t *found,
                     struct mon_error *err)
{
    struct tool_document document;
    tool_expected(node_at(&document, config, where, found), "%s", what);
    mon_error_set(err, "%s", document.error);
}

static void store(const struct config *config, const struct config_key *key, struct tool_node value,
                  void *field)
{
    char digits[24];
    if (key->type == CONFIG_BOOL) {
        *(bool *)field = tool_bool(value, false);
    } else if (key->type == CONFIG_U32) {
        *(uint32_t *)field = (uint32_t)tool_uint(value, (uint64_t)key->min, (uint64_t)key->max, 0);
    } else if (key->type == CONFIG_DOUBLE) {
        *(double *)field = tool_number(value, key->min, key->max, 0);
    } else if (key->type == CONFIG_BYTES) {
        *(uint64_t *)field = tool_bytes(value, key->min, key->max, 0);
    } else if (key->type == CONFIG_OTHER) {
        *(const json_t **)field = value.json;
    } else if (json_is_integer(value.json)) {
        snprintf(digits, sizeof(digits), "%" JSON_INTEGER_FORMAT, json_integer_value(value.json));
        *(const char **)field = config_keep(config, digits);
    } else {
        *(const char **)field = tool_string(value, "");
    }
}

bool config_read_keys(const struct config *config, const json_t *object, const char *section,
                      const struct config_key *keys, size_t key_count, void *out, struct mon_error *err)
{
    struct tool_document document;
    const struct tool_node node = node_at(&document, config, section, json_is_null(object) ? NULL : object);
    const char **names = mon_calloc(key_count + 1, sizeof(*names));
    for (size_t i = 0; i < key_count; i++)
        names[i] = keys[i].name;
    tool_keys(node, names);
    free(names);
    /* In the file's order: of two names for one field, the last counts. */
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(node.json, name, value)
    {
        for (size_t i = 0; i < key_count && !json_is_null(value); i++) {
            if (keys[i].offset != CONFIG_SKIP && strcmp(keys[i].name, name) == 0)
                store(config, &keys[i], tool_member(node, name), (char *)out + keys[i].offset);
        }
    }
    return document.error[0] == '\0' || mon_fail(err, "%s", document.error);
}
