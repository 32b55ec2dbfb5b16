#include "document.h"

#include <stdlib.h>
#include <string.h>

#include "mon_file.h"
#include "mon_text.h"

json_t *document_parse(const char *text, size_t size, const char *remedy, struct mon_error *err)
{
    if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0 ||
                      (text[0] == '\0') != (text[1] == '\0'))) {
        mon_error_set(err, "the file is UTF-16; save it as UTF-8");
        return NULL;
    }
    size_t skip = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t cause;
    json_t *root = json_loadb(text + skip, size - skip, JSON_REJECT_DUPLICATES, &cause);
    if (json_is_object(root))
        return root;
    if (root == NULL)
        mon_error_set(err, "line %d: %s; %s", cause.line, cause.text, remedy);
    else
        mon_error_set(err, "expected a JSON object; %s", remedy);
    json_decref(root);
    return NULL;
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
    uint64_t parsed;
    double number = json_number_value(value);
    if (mon_parse_u64(document_text(value), INT32_MAX, &parsed))
        return (uint32_t)parsed;
    return number > 0 && number <= INT32_MAX && number == (int32_t)number ? (uint32_t)number : 0;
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
