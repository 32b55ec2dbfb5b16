/*
 * The one loader of the JSON fabric file, and typed getters for its sections.
 *
 * Errors are sticky: the first is kept in the config, naming the file, the key and what was expected, and
 * getters go on returning their fallback. Read a whole section, then ask mock_config_error() once.
 */
#ifndef MOCK_CONFIG_H
#define MOCK_CONFIG_H

#include <jansson.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOCK_FABRIC_ENV "HCOMM_MOCK_FABRIC"
#define MOCK_RUN_ID_ENV "HCOMM_MOCK_RUN_ID"

enum {
    MOCK_CONFIG_VERSION = 1,
    MOCK_CONFIG_MAX_BYTES = 4 << 20,
    MOCK_CONFIG_MAX_DEPTH = 32,
};

/* A NULL-terminated list of words, for mock_keys() and mock_choice(). */
#define MOCK_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct mock_config {
    json_t *root;
    uint64_t seed;
    char file[PATH_MAX];
    char error[1024];
};

/* A place in the file. `json` is NULL where the key is absent or null. Valid until mock_config_free(). */
struct mock_node {
    struct mock_config *config;
    json_t *json;
    char path[112];
};

/*
 * Each of these fills `config`, checks the version and the top-level keys, and returns false on an error.
 * Call mock_config_free() either way. With no HCOMM_MOCK_FABRIC, the fabric has no sections and seed 1.
 */
bool mock_config_from_env(struct mock_config *config);
bool mock_config_load(struct mock_config *config, const char *file);
bool mock_config_parse(struct mock_config *config, const char *name, const void *bytes, size_t size);
void mock_config_free(struct mock_config *config);

/*
 * For a program, never a library: from now on it says so and exits with `status` when Jansson gets no memory.
 * Jansson does not always report that, and may drop a character of what it is reading.
 */
void mock_exit_without_memory(const char *program, int status);

/* The first error, or NULL. */
const char *mock_config_error(const struct mock_config *config);

struct mock_node mock_section(struct mock_config *config, const char *name);
struct mock_node mock_member(struct mock_node object, const char *key);
struct mock_node mock_item(struct mock_node array, size_t index);

/* The length of an array of at most `max` items; 0 if it is absent or wrong. */
size_t mock_length(struct mock_node array, size_t max);

/* Refuses keys outside `known`, suggesting the nearest. "comment" is allowed in every object. */
void mock_keys(struct mock_node object, const char *const *known);

/* mock_member(), but absence is an error. */
struct mock_node mock_required(struct mock_node object, const char *key);

/* Values, as in mock_uint(mock_member(device, "mtu"), 256, 4096, 1024). Absent gives `fallback`. */
uint64_t mock_uint(struct mock_node node, uint64_t min, uint64_t max, uint64_t fallback);
double mock_number(struct mock_node node, double min, double max, double fallback);
bool mock_bool(struct mock_node node, bool fallback);
const char *mock_string(struct mock_node node, const char *fallback);
/* The index of the string among `choices`. */
int mock_choice(struct mock_node node, const char *const *choices, int fallback);
/* An IPv6 address, or an IPv4 one in mapped form. Returns false, leaving `out`, if absent or wrong. */
bool mock_address(struct mock_node node, uint8_t out[16]);

/* Records "FILE: PATH: MESSAGE" unless there is an error already. */
void mock_fail(struct mock_node node, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
