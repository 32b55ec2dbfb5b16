/* Reads the fabric file and checks what all sections share. */
#include "mock_config.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *program_name;
static int program_status;

static void *allocate_or_exit(size_t bytes)
{
    void *block = malloc(bytes);
    if (block == NULL) {
        fprintf(stderr, "%s: out of memory\n", program_name);
        _exit(program_status);
    }
    return block;
}

void mock_exit_without_memory(const char *program, int status)
{
    program_name = program;
    program_status = status;
    json_set_alloc_funcs(allocate_or_exit, free);
}

static struct mock_node top_of(struct mock_config *config)
{
    return (struct mock_node){.config = config, .json = config->root};
}

static void start(struct mock_config *config, const char *name)
{
    *config = (struct mock_config){.seed = 1};
    snprintf(config->file, sizeof(config->file), "%s", name);
}

/* Counted before parsing, because the parser recurses. */
static bool nests_too_deeply(const char *text, size_t size)
{
    int32_t depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && depth <= MOCK_CONFIG_MAX_DEPTH; i++) {
        if (quoted && text[i] == '\\')
            i++;
        else if (text[i] == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
    return depth > MOCK_CONFIG_MAX_DEPTH;
}

static void explain_syntax(struct mock_node top, const json_error_t *error)
{
    const char *hint = "";
    if (json_error_code(error) == json_error_null_character)
        hint = "; remove it";
    else if (strstr(error->text, "near '/'") != NULL || strstr(error->text, "near '#'") != NULL)
        hint = "; JSON has no comments, so use a \"comment\" key";
    else if (strstr(error->text, "near '}'") != NULL || strstr(error->text, "near ']'") != NULL)
        hint = "; look for a comma after the last item";
    else if (json_error_code(error) == json_error_invalid_utf8)
        hint = "; save the file as UTF-8";
    mock_fail(top, "line %d, column %d: %s%s", error->line, error->column, error->text, hint);
}

static bool load_json(struct mock_config *config, const char *text, size_t size)
{
    json_error_t error;

    errno = 0;
    config->root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    /* Jansson gives no text for a lack of memory, or blames the token that it was reading. */
    if (config->root == NULL && (errno == ENOMEM || error.text[0] == '\0'))
        mock_fail(top_of(config), "out of memory");
    else if (config->root == NULL)
        explain_syntax(top_of(config), &error);
    return config->root != NULL;
}

static void check_top(struct mock_config *config)
{
    const struct mock_node top = top_of(config);
    const struct mock_node version = mock_member(top, "version");
    const uint64_t number = mock_uint(version, 0, UINT32_MAX, MOCK_CONFIG_VERSION);

    if (number != MOCK_CONFIG_VERSION)
        mock_fail(version, "format version %u is not supported; this release reads version %d",
                  (unsigned)number, MOCK_CONFIG_VERSION);
    mock_keys(top, MOCK_WORDS("version", "seed", "devices", "faults", "network", "hccn"));
    if (version.json == NULL)
        mock_fail(top, "the format version is missing; add \"version\": %d", MOCK_CONFIG_VERSION);
    config->seed = mock_uint(mock_member(top, "seed"), 0, INT64_MAX, 1);
}

bool mock_config_parse(struct mock_config *config, const char *name, const void *bytes, size_t size)
{
    const char *text = bytes;

    start(config, name);
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        size -= 3;
    }
    if (size > MOCK_CONFIG_MAX_BYTES)
        mock_fail(top_of(config), "larger than the limit of %d MiB", MOCK_CONFIG_MAX_BYTES >> 20);
    else if (size == 0)
        mock_fail(top_of(config), "empty; the smallest fabric file is {\"version\": %d}",
                  MOCK_CONFIG_VERSION);
    else if (memchr(text, 0, size) != NULL)
        mock_fail(top_of(config), "has NUL bytes, as UTF-16 does; save the file as UTF-8");
    else if (nests_too_deeply(text, size))
        mock_fail(top_of(config), "nested deeper than the limit of %d levels", MOCK_CONFIG_MAX_DEPTH);
    else if (load_json(config, text, size))
        check_top(config);
    return mock_config_error(config) == NULL;
}

bool mock_config_load(struct mock_config *config, const char *file)
{
    const size_t capacity = MOCK_CONFIG_MAX_BYTES + 4; /* a byte order mark, and one byte too many */
    char *bytes = malloc(capacity);
    FILE *stream = bytes != NULL ? fopen(file, "re") : NULL;
    const size_t size = stream != NULL ? fread(bytes, 1, capacity, stream) : 0;

    if (stream == NULL || ferror(stream)) {
        const int cause = errno;
        start(config, file);
        mock_fail(top_of(config), "cannot read the fabric file: %s", strerror(cause));
    } else {
        mock_config_parse(config, file, bytes, size);
    }
    if (stream != NULL)
        fclose(stream);
    free(bytes);
    return mock_config_error(config) == NULL;
}

bool mock_config_from_env(struct mock_config *config)
{
    const char *file = getenv(MOCK_FABRIC_ENV);
    if (file != NULL && file[0] != '\0')
        return mock_config_load(config, file);
    start(config, "the default fabric");
    return true;
}

void mock_config_free(struct mock_config *config)
{
    json_decref(config->root);
    config->root = NULL;
}

const char *mock_config_error(const struct mock_config *config)
{
    return config->error[0] != '\0' ? config->error : NULL;
}

struct mock_node mock_section(struct mock_config *config, const char *name)
{
    return mock_member(top_of(config), name);
}
