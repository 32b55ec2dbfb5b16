/* The one loader of the JSON fabric file. Its sections are read with the getters of tool_json.h. */
#ifndef MOCK_CONFIG_H
#define MOCK_CONFIG_H

#include "tool_json.h"

#define MOCK_FABRIC_ENV "HCOMM_MOCK_FABRIC"
#define MOCK_RUN_ID_ENV "HCOMM_MOCK_RUN_ID"

enum {
    MOCK_CONFIG_VERSION = 1,
    MOCK_CONFIG_MAX_BYTES = 4 << 20,
    MOCK_CONFIG_MAX_DEPTH = 32,
};

struct mock_config {
    struct tool_document document;
    uint64_t seed;
};

/*
 * Each of these fills `config`, checks the version and the top-level keys, and returns false on an error.
 * Call mock_config_free() either way. With no HCOMM_MOCK_FABRIC, the fabric has no sections and seed 1.
 */
bool mock_config_from_env(struct mock_config *config);
bool mock_config_load(struct mock_config *config, const char *file);
bool mock_config_parse(struct mock_config *config, const char *name, const void *bytes, size_t size);
void mock_config_free(struct mock_config *config);

/* The first error, or NULL. */
const char *mock_config_error(const struct mock_config *config);

struct tool_node mock_section(struct mock_config *config, const char *name);

#endif
