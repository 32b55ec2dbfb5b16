/* SPDX-License-Identifier: Apache-2.0 */
/* Typed getters, whose errors name the key, the value seen and what was expected. */
#include "tool_json.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kit_text.h"

enum {
    MESSAGE_MAX = 400,
    FILE_SHOWN_MAX = 200 /* of a longer path only the end, which leaves room for the cause */
};

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size, const char *format, ...)
{
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

static void describe(struct tool_node node, const char *message, char *text, size_t size)
{
    const char *file = node.document->file;
    const size_t hidden = strlen(file) > FILE_SHOWN_MAX ? strlen(file) - FILE_SHOWN_MAX : 0;

    append(text, size, "%s%s%s%s%s%s", hidden > 0 ? "..." : "", file + hidden, *file != '\0' ? ": " : "",
           node.path, node.path[0] != '\0' ? ": " : "", message);
    kit_make_printable(text); /* the file's own text must not drive the terminal */
}

void tool_fail(struct tool_node node, const char *format, ...)
{
    char message[MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (node.document->error[0] == '\0')
        describe(node, message, node.document->error, sizeof(node.document->error));
}

void tool_expected(struct tool_node node, const char *format, ...)
{
    const bool secret = strcasestr(node.path, "password") != NULL || strstr(node.path, "pswd") != NULL ||
                        strstr(node.path, "user_pair") != NULL;
    const char *shown = node.json != NULL ? "another kind of value" : "nothing";
    char *literal = NULL;
    char what[MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    if (json_is_object(node.json))
        shown = json_object_size(node.json) != 0 ? "an object" : "an empty object";
    else if (json_is_array(node.json))
        shown = json_array_size(node.json) != 0 ? "a list" : "an empty list";
    else if (node.json != NULL && !secret)
        literal = json_dumps(node.json, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    tool_fail(node, "expected %s, found %.80s", what, literal != NULL ? literal : shown);
    free(literal);
}

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; words[i] != NULL; i++)
        if (strcmp(word, words[i]) == 0)
            return i;
    return -1;
}

static void report_unknown(struct tool_node node, bool is_key, const char *word, const char *const *words)
{
    const bool warns = is_key && node.document->warn != NULL;
    char message[MESSAGE_MAX] = "";
    char warning[sizeof(node.document->error)] = "";
    size_t count = 0;

    while (words[count] != NULL)
        count++;
    const char *nearest = kit_suggest(word, words, count, sizeof *words);
    append(message, sizeof(message), "unknown %s \"%.60s\"%s", is_key ? "key" : "value", word,
           warns ? " is ignored" : "");
    if (nearest != NULL)
        append(message, sizeof(message), "; did you mean \"%s\"?", nearest);
    for (size_t i = 0; nearest == NULL && !warns && i < count; i++)
        append(message, sizeof(message), "%s%s", i > 0 ? ", " : "; expected one of ", words[i]);
    if (warns) {
        describe(node, message, warning, sizeof(warning));
        node.document->warn(warning);
    } else {
        tool_fail(node, "%s", message);
    }
}

static bool is_object(struct tool_node node)
{
    if (node.json != NULL && !json_is_object(node.json))
        tool_expected(node, "an object");
    return json_is_object(node.json);
}

static json_t *unless_null(json_t *value)
{
    return json_is_null(value) ? NULL : value;
}

struct tool_node tool_top(struct tool_document *document)
{
    return (struct tool_node){document, document->root, ""};
}

struct tool_node tool_member(struct tool_node object, const char *key)
{
    object.json = is_object(object) ? unless_null(json_object_get(object.json, key)) : NULL;
    append(object.path, sizeof(object.path), "%s%s", object.path[0] != '\0' ? "." : "", key);
    return object;
}

struct tool_node tool_required(struct tool_node object, const char *key)
{
    const struct tool_node member = tool_member(object, key);
    if (member.json == NULL)
        tool_fail(object, "the key \"%s\" is required", key);
    return member;
}

struct tool_node tool_item(struct tool_node array, size_t index)
{
    json_t *item = json_array_get(array.json, index);
    array.json = unless_null(item);
    append(array.path, sizeof(array.path), "[%zu]", index);
    if (json_is_null(item))
        tool_fail(array, "a list cannot hold null");
    return array;
}

size_t tool_length(struct tool_node array, size_t max)
{
    const size_t length = json_array_size(array.json);
    if (array.json != NULL && !json_is_array(array.json))
        tool_expected(array, "a list in [ ]");
    if (length <= max)
        return length;
    tool_fail(array, "has %zu items; the limit is %zu", length, max);
    return 0;
}

bool tool_is_comment(const char *key)
{
    return key[0] == '_' || key[0] == '#' || key[0] == '$' || key[0] == '/' || strcmp(key, "comment") == 0;
}

void tool_keys(struct tool_node object, const char *const *known)
{
    if (!is_object(object))
        return;
    for (void *at = json_object_iter(object.json); at != NULL; at = json_object_iter_next(object.json, at)) {
        const char *key = json_object_iter_key(at);
        if (index_of(key, known) < 0 && !tool_is_comment(key))
            report_unknown(object, true, key, known);
    }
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

bool tool_as_number(const json_t *value, double *number)
{
    const char *rest = "";
    if (json_is_number(value)) {
        *number = json_number_value(value);
        return true;
    }
    return json_is_string(value) && leading_number(json_string_value(value), number, &rest) && *rest == '\0';
}

/* "1.000" is one in some countries and a thousand in others. */
bool tool_as_whole_number(const json_t *value, double *number)
{
    const char *point = json_is_string(value) ? strchr(json_string_value(value), '.') : NULL;
    if (point != NULL && strspn(point + 1, "0123456789") == 3)
        return false;
    return tool_as_number(value, number) && *number == floor(*number);
}

uint64_t tool_uint(struct tool_node node, uint64_t min, uint64_t max, uint64_t fallback)
{
    json_int_t value = json_is_integer(node.json) ? json_integer_value(node.json) : -1;
    double number = 0;

    /* Generators write 1024.0 and people write 1e6. */
    if (value < 0 && tool_as_whole_number(node.json, &number) && number >= 0 && number < 0x1p53)
        value = (json_int_t)number;
    if (value >= 0 && (uint64_t)value >= min && (uint64_t)value <= max)
        return (uint64_t)value;
    if (node.json != NULL)
        tool_expected(node, "a whole number from %" PRIu64 " to %" PRIu64, min, max);
    return fallback;
}

double tool_number(struct tool_node node, double min, double max, double fallback)
{
    double value = 0;

    if (tool_as_number(node.json, &value) && value >= min && value <= max)
        return value;
    if (node.json != NULL)
        tool_expected(node, "a number from %g to %g", min, max);
    return fallback;
}

uint64_t tool_bytes(struct tool_node node, double min, double max, uint64_t fallback)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},         {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                 {"TiB", 0x1p40}, {"kB", 1e3}, {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12}};
    const char *unit = "";
    double count = 0;
    const bool counted = json_is_string(node.json)
                             ? leading_number(json_string_value(node.json), &count, &unit)
                             : tool_as_whole_number(node.json, &count);

    for (size_t i = 0; counted && i < sizeof(units) / sizeof(units[0]); i++) {
        const double bytes = count * units[i].bytes;
        if (strcasecmp(unit, units[i].name) == 0 && bytes >= min && bytes <= max)
            return (uint64_t)bytes;
    }
    if (node.json != NULL)
        tool_expected(node, "a size such as \"10 GiB\", from %.0f to %.0f bytes", min, max);
    return fallback;
}

bool tool_bool(struct tool_node node, bool fallback)
{
    const char *text = json_is_string(node.json) ? json_string_value(node.json) : "";
    const bool is_true = json_is_true(node.json) || strcasecmp(text, "true") == 0;

    if (is_true || json_is_false(node.json) || strcasecmp(text, "false") == 0)
        return is_true;
    if (node.json != NULL)
        tool_expected(node, "true or false");
    return fallback;
}

const char *tool_string(struct tool_node node, const char *fallback)
{
    if (json_is_string(node.json))
        return json_string_value(node.json);
    if (node.json != NULL)
        tool_expected(node, "text in double quotes");
    return fallback;
}

int tool_choice(struct tool_node node, const char *const *choices, int fallback)
{
    const char *word = tool_string(node, NULL);
    const int index = word != NULL ? index_of(word, choices) : -1;
    if (index < 0 && word != NULL)
        report_unknown(node, false, word, choices);
    return index >= 0 ? index : fallback;
}

bool tool_address(struct tool_node node, uint8_t out[16])
{
    const char *text = tool_string(node, NULL);
    uint8_t address[16] = {[10] = 0xff, [11] = 0xff};

    if (text == NULL)
        return false;
    if (inet_pton(AF_INET, text, address + 12) != 1 && inet_pton(AF_INET6, text, address) != 1) {
        tool_expected(node, "an IPv4 or IPv6 address");
        return false;
    }
    memcpy(out, address, sizeof(address));
    return true;
}
