/* Typed getters, whose errors name the key, the value seen and what was expected. */
#include "mock_config.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

void mock_fail(struct mock_node node, const char *format, ...)
{
    char *error = node.config->error;
    const char *file = node.config->file;
    const size_t hidden = strlen(file) > FILE_SHOWN_MAX ? strlen(file) - FILE_SHOWN_MAX : 0;
    char message[MESSAGE_MAX];
    va_list arguments;

    if (error[0] != '\0')
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    append(error, sizeof(node.config->error), "%s%s: %s%s%s", hidden > 0 ? "..." : "", file + hidden,
           node.path, node.path[0] != '\0' ? ": " : "", message);
    /* The file's own text must not drive the terminal. */
    kit_make_printable(error);
}

static void fail_expecting(struct mock_node node, const char *expected)
{
    char *seen = json_dumps(node.json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    mock_fail(node, "expected %s, not %.60s", expected, seen != NULL ? seen : "this");
    free(seen);
}

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; words[i] != NULL; i++)
        if (strcmp(word, words[i]) == 0)
            return i;
    return -1;
}

static void fail_unknown(struct mock_node node, const char *what, const char *word, const char *const *words)
{
    char list[MESSAGE_MAX] = "";
    size_t count = 0;

    for (; words[count] != NULL; count++)
        append(list, sizeof(list), "%s%s", count > 0 ? ", " : "", words[count]);
    const char *nearest = kit_suggest(word, words, count, sizeof *words);
    if (nearest != NULL)
        mock_fail(node, "unknown %s \"%.60s\"; did you mean \"%s\"?", what, word, nearest);
    else
        mock_fail(node, "unknown %s \"%.60s\"; expected one of %s", what, word, list);
}

static bool is_object(struct mock_node node)
{
    if (node.json != NULL && !json_is_object(node.json))
        fail_expecting(node, "an object");
    return json_is_object(node.json);
}

static json_t *unless_null(json_t *value)
{
    return json_is_null(value) ? NULL : value;
}

struct mock_node mock_member(struct mock_node object, const char *key)
{
    object.json = is_object(object) ? unless_null(json_object_get(object.json, key)) : NULL;
    append(object.path, sizeof(object.path), "%s%s", object.path[0] != '\0' ? "." : "", key);
    return object;
}

struct mock_node mock_required(struct mock_node object, const char *key)
{
    const struct mock_node member = mock_member(object, key);
    if (member.json == NULL)
        mock_fail(object, "the key \"%s\" is required", key);
    return member;
}

struct mock_node mock_item(struct mock_node array, size_t index)
{
    json_t *item = json_array_get(array.json, index);
    array.json = unless_null(item);
    append(array.path, sizeof(array.path), "[%zu]", index);
    if (json_is_null(item))
        mock_fail(array, "a list cannot hold null");
    return array;
}

size_t mock_length(struct mock_node array, size_t max)
{
    const size_t length = json_array_size(array.json);
    if (array.json != NULL && !json_is_array(array.json))
        fail_expecting(array, "a list in [ ]");
    if (length <= max)
        return length;
    mock_fail(array, "has %zu items; the limit is %zu", length, max);
    return 0;
}

void mock_keys(struct mock_node object, const char *const *known)
{
    if (!is_object(object))
        return;
    for (void *at = json_object_iter(object.json); at != NULL; at = json_object_iter_next(object.json, at)) {
        const char *key = json_object_iter_key(at);
        if (index_of(key, known) < 0 && strcmp(key, "comment") != 0)
            fail_unknown(object, "key", key, known);
    }
}

uint64_t mock_uint(struct mock_node node, uint64_t min, uint64_t max, uint64_t fallback)
{
    json_int_t value = json_is_integer(node.json) ? json_integer_value(node.json) : -1;
    const double real = json_real_value(node.json);
    char expected[96];

    if (node.json == NULL)
        return fallback;
    /* Generators write 1024.0 and people write 1e6. */
    if (json_is_real(node.json) && real >= 0 && real <= 0x1p53 && (double)(json_int_t)real == real)
        value = (json_int_t)real;
    if (value >= 0 && (uint64_t)value >= min && (uint64_t)value <= max)
        return (uint64_t)value;
    snprintf(expected, sizeof(expected), "a whole number from %" PRIu64 " to %" PRIu64, min, max);
    fail_expecting(node, expected);
    return fallback;
}

double mock_number(struct mock_node node, double min, double max, double fallback)
{
    const double value = json_number_value(node.json);
    char expected[96];

    if (node.json == NULL)
        return fallback;
    if (json_is_number(node.json) && value >= min && value <= max)
        return value;
    snprintf(expected, sizeof(expected), "a number from %g to %g", min, max);
    fail_expecting(node, expected);
    return fallback;
}

bool mock_bool(struct mock_node node, bool fallback)
{
    if (json_is_boolean(node.json))
        return json_is_true(node.json);
    if (node.json != NULL)
        fail_expecting(node, "true or false");
    return fallback;
}

const char *mock_string(struct mock_node node, const char *fallback)
{
    if (json_is_string(node.json))
        return json_string_value(node.json);
    if (node.json != NULL)
        fail_expecting(node, "text in quotes");
    return fallback;
}

int mock_choice(struct mock_node node, const char *const *choices, int fallback)
{
    const char *word = mock_string(node, NULL);
    const int index = word != NULL ? index_of(word, choices) : -1;
    if (index < 0 && word != NULL)
        fail_unknown(node, "value", word, choices);
    return index >= 0 ? index : fallback;
}

bool mock_address(struct mock_node node, uint8_t out[16])
{
    const char *text = mock_string(node, NULL);
    uint8_t address[16] = {[10] = 0xff, [11] = 0xff};

    if (text == NULL)
        return false;
    if (inet_pton(AF_INET, text, address + 12) != 1 && inet_pton(AF_INET6, text, address) != 1) {
        fail_expecting(node, "an IPv4 or IPv6 address");
        return false;
    }
    memcpy(out, address, sizeof(address));
    return true;
}
