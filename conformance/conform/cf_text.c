#include "cf_text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi_names.h"
#include "kit_text.h"

struct cf_text cf_format(const char *format, ...)
{
    struct cf_text made;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(made.text, sizeof(made.text), format, arguments);
    va_end(arguments);
    return made;
}

void cf_append(struct cf_text *text, const char *separator, const char *format, ...)
{
    size_t used = strnlen(text->text, sizeof(text->text) - 1);
    va_list arguments;

    if (used > 0)
        snprintf(text->text + used, sizeof(text->text) - used, "%s", separator);
    used = strlen(text->text);
    va_start(arguments, format);
    vsnprintf(text->text + used, sizeof(text->text) - used, format, arguments);
    va_end(arguments);
}

struct cf_text cf_clean(const char *bytes, size_t size, bool lines)
{
    struct cf_text made = {""};
    size_t used = 0;

    size = strnlen(bytes, size);
    for (size_t at = 0; at < size;) {
        size_t length = lines && bytes[at] == '\n' ? 1 : kit_printable_bytes(bytes + at, size - at);
        if (used + (length ? length : 4) >= sizeof(made.text))
            break;
        if (length > 0)
            memcpy(made.text + used, bytes + at, length);
        else
            snprintf(made.text + used, 5, "\\x%02x", (uint8_t)bytes[at]);
        used += length ? length : 4;
        at += length ? length : 1;
    }
    return made;
}

struct cf_text cf_result_text(int32_t result)
{
    return cf_format("%s (%d)", abi_result_name(result), result);
}

const char *cf_other_preloads(void)
{
    const char *others = getenv("LD_PRELOAD");

    return others && others[0] ? ":\"$LD_PRELOAD\"" : "";
}

bool cf_parse_number(const char *text, uint64_t max, uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, strncmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)text[0]) && *end == '\0' && errno == 0 && *value <= max;
}
