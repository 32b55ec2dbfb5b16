/* Reads an object through a table of keys. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

void config_expected(const struct config *config, const char *where, const char *what, const json_t *found,
                     struct mon_error *err)
{
    bool secret = strcasestr(where, "password") != NULL || strstr(where, "pswd") != NULL ||
                  strstr(where, "user_pair") != NULL;
    char *literal = NULL;
    const char *shown = "nothing";
    if (json_is_object(found))
        shown = json_object_size(found) != 0 ? "an object" : "an empty object";
    else if (json_is_array(found))
        shown = json_array_size(found) != 0 ? "a list" : "an empty list";
    else if (found != NULL && secret)
        shown = "another kind of value";
    else if (found != NULL)
        shown = literal = json_dumps(found, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    mon_error_set(err, "%s: %s: expected %s, found %.80s", config->path, where, what, shown ? shown : "");
    free(literal);
}

/* Reads a decimal number and the blanks around it. */
static bool leading_number(const char *text, double *number, const char **rest)
{
    char *end = NULL;
    text += strspn(text, " \t");
    *number = strtod(text, &end);
    if (end == text || (size_t)(end - text) > strspn(text, "0123456789+-.eE") || !isfinite(*number))
        return false;
    *rest = end + strspn(end, " \t");
    return true;
}

bool config_number(const json_t *value, double *number)
{
    const char *rest = "";
    if (json_is_number(value)) {
        *number = json_number_value(value);
        return true;
    }
    return json_is_string(value) && leading_number(json_string_value(value), number, &rest) && *rest == '\0';
}

/* "1.000" is one in some countries and a thousand in others. */
bool config_whole_number(const json_t *value, double *number)
{
    const char *point = json_is_string(value) ? strchr(json_string_value(value), '.') : NULL;
    if (point != NULL && strspn(point + 1, "0123456789") == 3)
        return false;
    return config_number(value, number) && *number == floor(*number);
}

static bool byte_count(const json_t *value, double *number)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},         {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                 {"TiB", 0x1p40}, {"kB", 1e3}, {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12}};
    const char *unit = "";
    if (!json_is_string(value))
        return config_whole_number(value, number);
    if (!leading_number(json_string_value(value), number, &unit))
        return false;
    for (size_t i = 0; i < MON_COUNT(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0) {
            *number *= units[i].bytes;
            return true;
        }
    }
    return false;
}

static bool truth(const json_t *value, bool *out)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    *out = json_is_true(value) || strcasecmp(text, "true") == 0;
    return *out || json_is_false(value) || strcasecmp(text, "false") == 0;
}

/* Stores a value, or says in `wanted` what it should have been. */
static bool store(const struct config *config, const struct config_key *key, const json_t *value, void *field,
                  char *wanted, size_t size)
{
    double number = 0;
    switch (key->type) {
    case CONFIG_BOOL:
        snprintf(wanted, size, "true or false");
        return truth(value, field);
    case CONFIG_U32:
        snprintf(wanted, size, "an integer from %.0f to %.0f", key->min, key->max);
        if (!config_whole_number(value, &number) || number < key->min || number > key->max)
            return false;
        *(uint32_t *)field = (uint32_t)number;
        return true;
    case CONFIG_DOUBLE:
        snprintf(wanted, size, "a number from %g to %g", key->min, key->max);
        if (!config_number(value, &number) || number < key->min || number > key->max)
            return false;
        *(double *)field = number;
        return true;
    case CONFIG_BYTES:
        snprintf(wanted, size, "a size such as \"10 GiB\", from %.0f to %.0f bytes", key->min, key->max);
        if (!byte_count(value, &number) || number < key->min || number > key->max)
            return false;
        *(uint64_t *)field = (uint64_t)number;
        return true;
    case CONFIG_TEXT:
        snprintf(wanted, size, "text in double quotes");
        if (json_is_integer(value)) {
            char digits[24];
            snprintf(digits, sizeof(digits), "%" JSON_INTEGER_FORMAT, json_integer_value(value));
            *(const char **)field = config_keep(config, digits);
        } else if (json_is_string(value)) {
            *(const char **)field = json_string_value(value);
        }
        return json_is_integer(value) || json_is_string(value);
    case CONFIG_OTHER:
        *(const json_t **)field = value;
        return true;
    }
    return false;
}

bool config_is_comment(const char *key)
{
    return key[0] == '_' || key[0] == '#' || key[0] == '$' || key[0] == '/' || strcmp(key, "comment") == 0;
}

static void warn_unknown(const struct config *config, const char *where, const char *name,
                         const struct config_key *keys, size_t key_count)
{
    if (config_is_comment(name))
        return;
    const char **names = mon_calloc(key_count, sizeof(*names));
    for (size_t i = 0; i < key_count; i++)
        names[i] = keys[i].name;
    const char *likely = kit_suggest(name, names, key_count, sizeof *names);
    if (likely != NULL)
        mon_log_warning("%s: unknown key %s is ignored; did you mean \"%s\"?", config->path, where, likely);
    else
        mon_log_warning("%s: unknown key %s is ignored", config->path, where);
    free(names);
}

bool config_read_keys(const struct config *config, const json_t *object, const char *section,
                      const struct config_key *keys, size_t key_count, void *out, struct mon_error *err)
{
    if (object == NULL || json_is_null(object))
        return true;
    if (!json_is_object(object)) {
        config_expected(config, section, "an object", object, err);
        return false;
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)object, name, value)
    {
        char where[CONFIG_WHERE_BYTES];
        char wanted[128];
        snprintf(where, sizeof(where), "%s%s%s", section, *section != '\0' ? "." : "", name);
        size_t i = 0;
        while (i < key_count && strcmp(keys[i].name, name) != 0)
            i++;
        if (i == key_count) {
            warn_unknown(config, where, name, keys, key_count);
        } else if (keys[i].offset != CONFIG_SKIP && !json_is_null(value) &&
                   !store(config, &keys[i], value, (char *)out + keys[i].offset, wanted, sizeof(wanted))) {
            config_expected(config, where, wanted, value, err);
            return false;
        }
    }
    return true;
}
