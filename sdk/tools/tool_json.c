/* SPDX-License-Identifier: Apache-2.0 */
/* From a file's bytes to a JSON object. */
#include "tool_json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool_text.h"

static const char *program_name;
static int program_status;

void *tool_allocate_or_exit(size_t bytes)
{
    void *block = malloc(bytes);
    if (block == NULL) {
        fprintf(stderr, "%s: out of memory\n", program_name);
        _exit(program_status);
    }
    return block;
}

void tool_exit_without_memory(const char *program, int status)
{
    program_name = program;
    program_status = status;
    json_set_alloc_funcs(tool_allocate_or_exit, free);
}

static const char *advice(const json_error_t *error, const char *bytes, size_t size)
{
    if (json_error_code(error) == json_error_invalid_utf8 || memchr(bytes, 0, size) != NULL)
        return "; save the file as UTF-8";
    if (json_error_code(error) == json_error_null_character)
        return "; remove it";
    size_t at = error->position > 0 ? (size_t)error->position : 0;
    if (at == 0 || at > size)
        return "";
    char last = bytes[--at];
    if (last == '/' || last == '#')
        return "; JSON has no comments, but a key that starts with \"_\" or \"#\" is ignored";
    if (last == '`')
        return "; remove the ``` lines around it";
    if (last == '\'' || (at >= 2 && bytes[at - 2] == '\xe2' && bytes[at - 1] == '\x80'))
        return "; JSON takes only straight double quotes";
    if (strstr(error->text, "invalid escape") != NULL)
        return "; write a backslash as \\\\";
    while (at > 0 && strchr(" \t\r\n", bytes[at - 1]) != NULL)
        at--;
    if ((last == '}' || last == ']') && at > 0 && bytes[at - 1] == ',')
        return "; remove the comma after the last item";
    return "";
}

/* Before the parser sees it: the parser recurses, and a value of 3 bytes can take 250 of memory. */
static bool check_extent(struct tool_document *document, const char *bytes, size_t size)
{
    size_t values = 1;
    size_t depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && depth <= document->max_depth && document->max_depth > 0; i++) {
        char c = bytes[i];
        quoted ^= c == '"';
        if (quoted) {
            i += c == '\\';
            continue;
        }
        depth += c == '[' || c == '{';
        depth -= depth > 0 && (c == ']' || c == '}');
        values += c == ',' || c == '[' || c == '{';
    }
    if (depth > document->max_depth)
        tool_fail(tool_top(document), "nested past the depth limit of %zu levels", document->max_depth);
    if (values > document->max_values && document->max_values > 0)
        tool_fail(tool_top(document),
                  "holds more than the limit of %zu values; write devices as ranges, like \"0-7\"",
                  document->max_values);
    return document->error[0] == '\0';
}

static void load(struct tool_document *document, const char *bytes, size_t size)
{
    json_error_t error;

    errno = 0;
    document->root = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &error);
    document->has_repeats = document->root == NULL && json_error_code(&error) == json_error_duplicate_key;
    if (document->has_repeats && document->allows_repeats)
        document->root = json_loadb(bytes, size, 0, &error);
    if (document->root != NULL)
        return;
    char *quotation = strstr(error.text, " near '");
    if (quotation != NULL && document->holds_secrets)
        *quotation = '\0';
    /* Jansson gives no text for a lack of memory, or blames the token that it was reading. */
    if (errno == ENOMEM || error.text[0] == '\0')
        tool_fail(tool_top(document), "out of memory");
    else
        tool_fail(tool_top(document), "line %d, column %d: not valid JSON: %s%s", error.line, error.column,
                  error.text, advice(&error, bytes, size));
}

bool tool_json_parse(struct tool_document *document, const char *bytes, size_t size)
{
    struct tool_text text = {bytes, size, NULL};
    const char *problem = tool_text_decode(&text);

    if (problem != NULL)
        tool_fail(tool_top(document), "%s", problem);
    else if (text.size == 0)
        tool_fail(tool_top(document), "the file is empty; expected %s",
                  document->smallest != NULL ? document->smallest : "a JSON object");
    else if (check_extent(document, text.bytes, text.size))
        load(document, text.bytes, text.size);
    free(text.owned);
    if (json_is_array(document->root)) {
        tool_expected(tool_top(document), "a JSON object");
        json_decref(document->root);
        document->root = NULL;
    }
    return document->root != NULL;
}
