/* From the bytes that an editor saved to a JSON object. */
#include <stdlib.h>
#include <string.h>

#include "config_private.h"

static size_t put_utf8(char *out, uint32_t code)
{
    static const uint8_t lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = code < 0x80 ? 1 : (code < 0x800 ? 2 : (code < 0x10000 ? 3 : 4));
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(lead[length] | code);
    return length;
}

/* PowerShell's redirection and Notepad's "Unicode" write UTF-16. */
static char *from_utf16(const uint8_t *bytes, size_t *size, bool big_endian)
{
    char *text = mon_calloc(*size / 2 + 1, 3);
    size_t used = 0;
    uint32_t high = 0;
    for (size_t i = 0; i + 1 < *size; i += 2) {
        uint32_t unit = (uint32_t)bytes[i + !big_endian] << 8 | bytes[i + big_endian];
        if (unit >= 0xd800 && unit < 0xdc00) {
            high = unit;
            continue;
        }
        if (high != 0 && unit >= 0xdc00 && unit < 0xe000)
            unit = 0x10000 + ((high - 0xd800) << 10) + (unit - 0xdc00);
        high = 0;
        used += put_utf8(text + used, unit);
    }
    *size = used;
    return text;
}

static const char *advice(const json_error_t *error, const char *bytes, size_t size)
{
    if (json_error_code(error) == json_error_invalid_utf8)
        return "; save the file as UTF-8";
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

/* Before the parser sees it: a value of 3 bytes can take 250 of memory. */
static bool check_extent(const char *name, const char *bytes, size_t size, struct mon_error *err)
{
    size_t values = 1;
    size_t depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        char c = bytes[i];
        quoted ^= c == '"';
        if (quoted) {
            i += c == '\\';
            continue;
        }
        depth += c == '[' || c == '{';
        depth -= depth > 0 && (c == ']' || c == '}');
        values += c == ',' || c == '[' || c == '{';
        if (depth > CONFIG_MAX_DEPTH)
            return mon_fail(err, "%s is nested past the depth limit of %d", name, CONFIG_MAX_DEPTH);
        if (values > CONFIG_MAX_VALUES)
            return mon_fail(
                err, "%s holds more than the limit of %d values; write devices as ranges, like \"0-7\"", name,
                CONFIG_MAX_VALUES);
    }
    return true;
}

static json_t *parse_text(const char *name, const char *bytes, size_t size, bool *scope_in_doubt,
                          struct mon_error *err)
{
    json_error_t error;
    json_t *root = json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &error);
    if (root == NULL && json_error_code(&error) == json_error_duplicate_key) {
        root = json_loadb(bytes, size, 0, &error);
        if (root != NULL && !config_check_repeats(name, bytes, size, root, scope_in_doubt, err)) {
            json_decref(root);
            return NULL;
        }
    }
    if (root == NULL) {
        const char *hint = advice(&error, bytes, size);
        /* The parser quotes the text near the fault, which may be a password. */
        char *quotation = strstr(error.text, " near '");
        if (quotation != NULL)
            *quotation = '\0';
        mon_error_set(err, "%s:%d:%d: not valid JSON: %s%s", name, error.line, error.column, error.text,
                      hint);
    }
    return root;
}

json_t *config_decode(const char *name, const char *bytes, size_t size, bool *scope_in_doubt,
                      struct mon_error *err)
{
    char *converted = NULL;
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        bytes = converted = from_utf16((const uint8_t *)bytes, &size, bytes[0] == '\xfe');
    else if (size >= 2 && (bytes[0] == '\0') != (bytes[1] == '\0')) /* the same, with no mark */
        bytes = converted = from_utf16((const uint8_t *)bytes, &size, bytes[0] == '\0');
    while (size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0) {
        bytes += 3;
        size -= 3;
    }
    json_t *root = NULL;
    if (size == 0)
        mon_error_set(err, "%s is empty; expected a JSON object", name);
    else if (check_extent(name, bytes, size, err))
        root = parse_text(name, bytes, size, scope_in_doubt, err);
    free(converted);
    if (root != NULL && !json_is_object(root)) {
        json_decref(root);
        mon_error_set(err, "%s: expected a JSON object, found a list", name);
        return NULL;
    }
    return root;
}
