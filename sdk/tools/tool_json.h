/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The reader of every JSON file that a user writes or may have saved again, and typed getters for it.
 *
 * Errors are sticky: the first is kept in the document, naming the file, the key and what was expected, and
 * getters go on returning their fallback. Read a whole section, then look at `error` once.
 */
#ifndef TOOL_JSON_H
#define TOOL_JSON_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* A NULL-terminated list of words, for tool_keys() and tool_choice(). */
#define TOOL_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct tool_document {
    char file[PATH_MAX];               /* for messages; may be empty */
    size_t max_depth, max_values;      /* 0 leaves it to Jansson */
    const char *smallest;              /* an example for an empty file, or NULL */
    bool holds_secrets;                /* so a syntax error quotes nothing */
    bool allows_repeats, has_repeats;  /* of a key in an object; the last value counts */
    void (*warn)(const char *message); /* if set, an unknown key is no error */
    json_t *root;
    char error[1024];
};

/* A place in a document. `json` is NULL where the key is absent or null. */
struct tool_node {
    struct tool_document *document;
    json_t *json;
    char path[256];
};

/* Sets `root`, which the caller then owns, to an object. Otherwise it sets `error` and returns false. */
bool tool_json_parse(struct tool_document *document, const char *bytes, size_t size);

/*
 * For a program, never a library: from now on it says so and exits with `status` when Jansson gets no memory.
 * Jansson does not always report that, and may drop a character of what it is reading.
 */
void tool_exit_without_memory(const char *program, int status);
void *tool_allocate_or_exit(size_t bytes);

struct tool_node tool_top(struct tool_document *document);
struct tool_node tool_member(struct tool_node object, const char *key);
/* tool_member(), but absence is an error. */
struct tool_node tool_required(struct tool_node object, const char *key);
struct tool_node tool_item(struct tool_node array, size_t index);

/* The length of an array of at most `max` items; 0 if it is absent or wrong. */
size_t tool_length(struct tool_node array, size_t max);

/* Each key must be `known` or a comment. For any other, the nearest is suggested. */
void tool_keys(struct tool_node object, const char *const *known);
bool tool_is_comment(const char *key);

/* As in tool_uint(tool_member(device, "mtu"), 256, 4096, 1024). Numbers and booleans may be in quotes. */
uint64_t tool_uint(struct tool_node node, uint64_t min, uint64_t max, uint64_t fallback);
double tool_number(struct tool_node node, double min, double max, double fallback);
/* A number, or text such as "10 GiB". */
uint64_t tool_bytes(struct tool_node node, double min, double max, uint64_t fallback);
bool tool_bool(struct tool_node node, bool fallback);
const char *tool_string(struct tool_node node, const char *fallback);
/* The index of the string among `choices`. */
int tool_choice(struct tool_node node, const char *const *choices, int fallback);
/* An IPv6 address, or an IPv4 one in mapped form. Returns false, leaving `out`, if absent or wrong. */
bool tool_address(struct tool_node node, uint8_t out[16]);

/* The same numbers, for a caller that has its own message. */
bool tool_as_number(const json_t *value, double *number);
bool tool_as_whole_number(const json_t *value, double *number);

/* Records "FILE: PATH: MESSAGE" unless there is an error already. */
void tool_fail(struct tool_node node, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same for "expected WHAT, found VALUE". It never shows a password. */
void tool_expected(struct tool_node node, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
