#include "document.h"

#include <stdlib.h>

#include "mon_file.h"
#include "tool_json.h"

json_t *document_parse(const char *text, size_t size, const char *remedy, struct mon_error *err)
{
    struct tool_document document = {0};
    if (!tool_json_parse(&document, text, size))
        mon_error_set(err, "%s; %s", document.error, remedy);
    return document.root;
}

json_t *document_load(const char *path, size_t max_bytes, const char *remedy, struct mon_error *err)
{
    char *text;
    size_t size;
    if (!mon_read_file(path, max_bytes, &text, &size, err))
        return NULL;
    json_t *root = document_parse(text, size, remedy, err);
    free(text);
    if (root == NULL)
        mon_error_prefix(err, "%s", path);
    return root;
}

const char *document_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

const char *document_text_at(const json_t *object, const char *key)
{
    return document_text(json_object_get(object, key));
}

uint32_t document_whole_number(const json_t *value)
{
    double number = 0;
    return tool_as_whole_number(value, &number) && number > 0 && number <= INT32_MAX ? (uint32_t)number : 0;
}

bool document_check_version(const json_t *value, const char *key, uint32_t version, struct mon_error *err)
{
    if (document_whole_number(value) == version)
        return true;
    char *found =
        value != NULL ? mon_allocated(json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII)) : NULL;
    mon_error_set(err, "%s is %.40s, and this release reads %u; use the release that wrote it", key,
                  found != NULL ? found : "missing", version);
    free(found);
    return false;
}
