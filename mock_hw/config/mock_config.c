/* Reads the fabric file and checks what all sections share. */
#include "mock_config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tool_text.h"

static void start(struct mock_config *config, const char *name)
{
    *config = (struct mock_config){
        .document = {.max_depth = MOCK_CONFIG_MAX_DEPTH, .smallest = "at least {\"version\": 1}"}, .seed = 1};
    snprintf(config->document.file, sizeof(config->document.file), "%s", name);
}

static void check_top(struct mock_config *config)
{
    const struct tool_node top = tool_top(&config->document);
    const struct tool_node version = tool_member(top, "version");
    const uint64_t number = tool_uint(version, 0, UINT32_MAX, MOCK_CONFIG_VERSION);

    if (number != MOCK_CONFIG_VERSION)
        tool_fail(version, "format version %u is not supported; this release reads version %d",
                  (unsigned)number, MOCK_CONFIG_VERSION);
    tool_keys(top, TOOL_WORDS("version", "seed", "devices", "faults", "network", "hccn"));
    if (version.json == NULL)
        tool_fail(top, "the format version is missing; add \"version\": %d", MOCK_CONFIG_VERSION);
    config->seed = tool_uint(tool_member(top, "seed"), 0, INT64_MAX, 1);
}

bool mock_config_parse(struct mock_config *config, const char *name, const void *bytes, size_t size)
{
    start(config, name);
    if (size > MOCK_CONFIG_MAX_BYTES)
        tool_fail(tool_top(&config->document), "larger than the limit of %d MiB",
                  MOCK_CONFIG_MAX_BYTES >> 20);
    else if (tool_json_parse(&config->document, bytes, size))
        check_top(config);
    return mock_config_error(config) == NULL;
}

bool mock_config_load(struct mock_config *config, const char *file)
{
    struct tool_text text = {0};
    FILE *stream = fopen(file, "re");
    const int cause = stream != NULL ? tool_text_read(stream, MOCK_CONFIG_MAX_BYTES, &text) : errno;

    if (stream != NULL)
        fclose(stream);
    if (cause == 0 || cause == EFBIG) {
        mock_config_parse(config, file, text.bytes, cause == 0 ? text.size : SIZE_MAX);
    } else {
        start(config, file);
        tool_fail(tool_top(&config->document), "cannot read the fabric file: %s", strerror(cause));
    }
    free(text.owned);
    return mock_config_error(config) == NULL;
}

bool mock_config_from_env(struct mock_config *config)
{
    const char *file = getenv(MOCK_FABRIC_ENV);
    const bool named = file != NULL && file[0] != '\0';

    if (named && secure_getenv(MOCK_FABRIC_ENV) != NULL)
        return mock_config_load(config, file);
    start(config, named ? MOCK_FABRIC_ENV : "the default fabric");
    if (named)
        tool_fail(tool_top(&config->document), "this program is privileged, and a fabric file can name code "
                                               "to load; run it without the privilege");
    return !named;
}

void mock_config_free(struct mock_config *config)
{
    json_decref(config->document.root);
    config->document.root = NULL;
}

const char *mock_config_error(const struct mock_config *config)
{
    return config->document.error[0] != '\0' ? config->document.error : NULL;
}

struct tool_node mock_section(struct mock_config *config, const char *name)
{
    return tool_member(tool_top(&config->document), name);
}
