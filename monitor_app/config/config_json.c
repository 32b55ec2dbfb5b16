/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Parses a configuration, and judges keys that an object gives twice. jansson keeps the last value, and
 * cannot say what the others were.
 */
#include <stdlib.h>
#include <string.h>

#include "config_private.h"
#include "mon_text.h"
#include "tool_text.h"

/* Over text that is known to be valid JSON, of bounded depth. */
struct walk {
    const char *name;
    const char *at;
    const char *end;
    uint32_t line;
    bool refuses;
    bool scope_in_doubt;
    struct mon_error *err;
};

/* Passes blanks and separators, and returns the byte after them. */
static char next_token(struct walk *walk)
{
    for (; strchr(" \t\r\n,:", *walk->at) != NULL; walk->at++)
        walk->line += *walk->at == '\n';
    return *walk->at;
}

static json_t *take_value(struct walk *walk)
{
    json_error_t error;
    json_t *value = json_loadb(walk->at, (size_t)(walk->end - walk->at),
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &error);
    walk->at += error.position;
    return mon_allocated(value);
}

static bool is_within(const char *where, const char *section)
{
    size_t length = strlen(section);
    return strncmp(where, section, length) == 0 && (where[length] == '\0' || where[length] == '.');
}

static bool note_conflict(struct walk *walk, const char *where, uint32_t line)
{
    if (walk->refuses)
        return mon_fail(walk->err, "%s:%u: %s is given twice, with different values; remove or rename one",
                        walk->name, line, where);
    mon_log_warning("%s:%u: %s is given twice, with different values; the last one counts", walk->name, line,
                    where);
    walk->scope_in_doubt |= is_within(where, "probe_scope") || is_within(where, "control_topo");
    return true;
}

static json_t *walk_value(struct walk *walk, const char *where, bool in_comment);

static bool walk_member(struct walk *walk, json_t *object, const char *parent, bool in_comment)
{
    char where[CONFIG_WHERE_BYTES];
    uint32_t line = walk->line;
    json_t *key = take_value(walk);
    const char *name = json_string_value(key);
    snprintf(where, sizeof(where), "%s%s%s", parent, *parent != '\0' ? "." : "", name);
    bool names_hosts = strcmp(parent, "probe.scope") == 0 || is_within(parent, "probe.domains");
    in_comment |= tool_is_comment(name) && !names_hosts;
    json_t *value = walk_value(walk, where, in_comment);
    const json_t *earlier = json_object_get(object, name);
    bool ok = value != NULL && (earlier == NULL || in_comment || json_equal((json_t *)earlier, value) ||
                                note_conflict(walk, where, line));
    /* Hosts mostly have the same devices, so a name that was copied and not changed looks like this. */
    if (ok && earlier != NULL && json_equal((json_t *)earlier, value) &&
        (strcmp(parent, "probe.scope") == 0 || strcmp(parent, "probe_scope") == 0))
        mon_log_warning(
            "%s:%u: %s is given twice; if one was meant for another host, that host is not probed",
            walk->name, line, where);
    json_object_set_new(object, name, value);
    json_decref(key);
    return ok;
}

static bool walk_item(struct walk *walk, json_t *list, const char *parent, bool in_comment)
{
    char where[CONFIG_WHERE_BYTES];
    snprintf(where, sizeof(where), "%.300s[%zu]", parent, json_array_size(list));
    return json_array_append_new(list, walk_value(walk, where, in_comment)) == 0;
}

/* NULL after a refusal. */
static json_t *walk_value(struct walk *walk, const char *where, bool in_comment)
{
    char opening = next_token(walk);
    if (opening != '{' && opening != '[')
        return take_value(walk);
    json_t *value = mon_allocated(opening == '{' ? json_object() : json_array());
    for (walk->at++; strchr("}]", next_token(walk)) == NULL;) {
        if (!(opening == '{' ? walk_member : walk_item)(walk, value, where, in_comment)) {
            json_decref(value);
            return NULL;
        }
    }
    walk->at++;
    return value;
}

json_t *config_decode(const char *name, const char *bytes, size_t size, bool *scope_in_doubt,
                      struct mon_error *err)
{
    struct tool_document document = {.max_depth = CONFIG_MAX_DEPTH,
                                     .max_values = CONFIG_MAX_VALUES,
                                     .holds_secrets = true,
                                     .allows_repeats = true};
    mon_copy_text(document.file, sizeof(document.file), name);
    if (!tool_json_parse(&document, bytes, size))
        mon_error_set(err, "%s", document.error);
    if (document.root == NULL || !document.has_repeats)
        return document.root;

    /* Before schema 2, a key with two values is only a warning. */
    double version = 1;
    tool_as_number(config_member(document.root, "schema_version"), &version);
    json_decref(document.root);
    struct tool_text text = {bytes, size, NULL};
    const char *problem = tool_text_decode(&text);
    struct walk walk = {name, text.bytes, text.bytes + text.size, 1, version != 1, false, err};
    json_t *root = problem == NULL ? walk_value(&walk, "", false) : NULL;
    if (problem != NULL)
        mon_error_set(err, "%s: %s", name, problem);
    free(text.owned);
    *scope_in_doubt = walk.scope_in_doubt;
    return root;
}
