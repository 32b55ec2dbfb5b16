/* Any bytes as a configuration. What is accepted must also migrate to, and export as, files that are
 * accepted. */
#include <stdlib.h>
#include <string.h>

#include "config.h"

static void ignore_line(void *arg, enum mon_log_level level, const char *line)
{
    (void)arg, (void)level, (void)line;
}

static size_t count_devices(char *text)
{
    struct config *config = NULL;
    struct mon_error err;
    if (!config_parse("derived", text, strlen(text), &config, &err))
        abort();
    size_t count = config->device_count;
    config_free(config);
    free(text);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct config *config = NULL;
    struct mon_error err;
    mon_log_redirect(ignore_line, NULL);
    char *migrated = config_migrate("fuzz", (const char *)data, size, &err);
    if (!config_parse("fuzz", (const char *)data, size, &config, &err)) {
        free(migrated);
        return 0;
    }
    if (count_devices(config_for_agent(config, config->scope[0])) !=
        config->hosts[config->scope[0]].device_count)
        abort();
    if (migrated != NULL && count_devices(migrated) != config->device_count &&
        config->schema != CONFIG_LEGACY)
        abort();
    config_free(config);
    return 0;
}
