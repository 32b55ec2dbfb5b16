#include "kit_base.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_text.h"

enum {
    NAME_BYTES = 96
};

const char *kit_option_text(const HcommNicOptionInfo *option)
{
    const char *text = secure_getenv(option->name);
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

void kit_options_check(const char *prefix, const HcommNicOptionInfo *options, uint32_t count)
{
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        if (count == 0 || strncmp(*entry, prefix, strlen(prefix)) != 0)
            continue;
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        const char *nearest = kit_suggest(name, &options->name, count, sizeof *options);
        if (nearest == NULL)
            kit_log(HCOMM_NIC_LOG_WARNING, "%s is not a setting; hcomm-info lists them", name);
        else if (strcmp(nearest, name) != 0)
            kit_log(HCOMM_NIC_LOG_WARNING, "%s is not a setting; did you mean %s?", name, nearest);
        else if (secure_getenv(name) == NULL)
            kit_log(HCOMM_NIC_LOG_WARNING,
                    "%s is ignored: this program is privileged; give it an ambient capability instead", name);
    }
}
