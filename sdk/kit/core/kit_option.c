#include "kit_option.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_log.h"

enum {
    NAME_BYTES = 96
};

const char *kit_option_text(const HcommNicOptionInfo *option)
{
    const char *text = getenv(option->name);
    if (text != NULL && *text != '\0')
        return text;
    return option->defaultValue != NULL ? option->defaultValue : "";
}

int32_t kit_option_int(const HcommNicOptionInfo *option, int64_t *value)
{
    const char *text = kit_option_text(option);
    char *end = NULL;

    errno = 0;
    const int64_t parsed = strtoll(text, &end, 10);
    const bool has_digits = end != text;
    while (isspace((unsigned char)*end))
        end++;
    if (errno != 0 || !has_digits || *end != '\0' || parsed < option->min || parsed > option->max)
        return KIT_ERROR(HCCL_E_PARA,
                         "%s is \"%s\": set an integer from %" PRId64 " to %" PRId64 ", or unset it",
                         option->name, text, option->min, option->max);
    *value = parsed;
    return HCCL_SUCCESS;
}

static size_t edit_distance(const char *a, size_t a_length, const char *b)
{
    size_t row[NAME_BYTES + 1];
    for (size_t i = 0; i <= a_length; i++)
        row[i] = i;
    for (; *b != '\0'; b++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= a_length; i++) {
            const size_t replaced = diagonal + (a[i - 1] != *b);
            const size_t shifted = (row[i] < row[i - 1] ? row[i] : row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[a_length];
}

void kit_options_check(const char *prefix, const HcommNicOptionInfo *options, uint32_t count)
{
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        const size_t length = strcspn(*entry, "=");
        if (strncmp(*entry, prefix, strlen(prefix)) != 0 || length > NAME_BYTES)
            continue;
        size_t least = SIZE_MAX;
        const char *nearest = NULL;
        for (uint32_t i = 0; i < count; i++) {
            const size_t distance = edit_distance(*entry, length, options[i].name);
            if (distance < least) {
                least = distance;
                nearest = options[i].name;
            }
        }
        if (nearest != NULL && least != 0)
            kit_log(HCOMM_NIC_LOG_WARNING, "%.*s is not a setting; did you mean %s?", (int)length, *entry,
                    nearest);
    }
}
