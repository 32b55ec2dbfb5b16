#include "settings_config.h"

#include <stdlib.h>
#include <string.h>

#include "moment.h"
#include "mon_text.h"

struct window_entry {
    const json_t *start;
    const json_t *end;
    const char *target;
};

static bool read_time(const json_t *value, bool is_end, double *time_s, struct mon_error *err)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    char *end = NULL;
    *time_s = json_is_number(value) ? json_number_value(value) : strtod(text, &end);
    if (end != NULL &&
        (end == text || text[strspn(text, "0123456789. ")] != '\0' || end[strspn(end, " ")] != '\0'))
        return moment_from_date(text, time_s, err);
    return moment_check_seconds(*time_s, is_end, err);
}

/* A window with no target covers everything, so a key that was meant for one must not be passed over. */
static const char *find_misnamed_target(const json_t *object)
{
    static const char *const meant[] = {"target", "host", "hostname", "device", "switch"};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)object, name, value)
    {
        bool alike = kit_suggest(name, meant, MON_COUNT(meant), sizeof(*meant)) != NULL ||
                     strncmp(name, "node", 4) == 0;
        if (alike && strchr("_#", name[0]) == NULL && strcmp(name, "target") != 0 &&
            strcmp(name, "start") != 0)
            return name;
    }
    return NULL;
}

static bool read_window(const struct config *config, const json_t *object, size_t index,
                        struct maintenance_window *window, struct mon_error *err)
{
    static const struct config_key keys[] = {
        {"start", CONFIG_OTHER, offsetof(struct window_entry, start), 0, 0},
        {"end", CONFIG_OTHER, offsetof(struct window_entry, end), 0, 0},
        {"target", CONFIG_TEXT, offsetof(struct window_entry, target), 0, 0},
        {"comment", CONFIG_OTHER, CONFIG_SKIP, 0, 0},
    };
    char section[64];
    snprintf(section, sizeof(section), "probe.maintenance[%zu]", index);
    struct window_entry entry = {.target = ""};
    if (!config_read_keys(config, object, section, keys, MON_COUNT(keys), &entry, err))
        return false;
    bool has_start = read_time(entry.start, false, &window->start_s, err);
    if (!has_start || !read_time(entry.end, true, &window->end_s, err))
        return mon_fail_in(err, "%s: %s.%s", config->path, section, has_start ? "end" : "start");
    const char *misnamed = entry.target[0] == '\0' ? find_misnamed_target(object) : NULL;
    if (misnamed != NULL)
        return mon_fail(err, "%s: %s has no \"target\", so it would cover everything; rename \"%s\"",
                        config->path, section, misnamed);
    size_t host = config_find_host(config, entry.target);
    if (!mon_copy_text(window->target, sizeof(window->target),
                       host != CONFIG_NO_HOST ? config->hosts[host].ip : entry.target))
        return mon_fail(err, "%s: %s.target: expected at most %d bytes", config->path, section,
                        TOPO_HOST_SIZE - 1);
    return true;
}

static bool read_windows(const struct config *config, struct analysis_settings *settings,
                         struct mon_error *err)
{
    const json_t *list = config_lookup(config, "probe.maintenance");
    if (list == NULL || json_is_null(list))
        return true;
    if (!json_is_array(list) || json_array_size(list) > ANALYSIS_MAX_WINDOWS)
        return mon_fail(err, "%s: probe.maintenance: expected a list of at most %d windows", config->path,
                        ANALYSIS_MAX_WINDOWS);
    struct maintenance_window *windows = mon_calloc(json_array_size(list), sizeof(*windows));
    settings->windows = windows;
    settings->window_count = (uint32_t)json_array_size(list);
    for (size_t i = 0; i < settings->window_count; i++) {
        if (!read_window(config, json_array_get(list, i), i, &windows[i], err))
            return false;
    }
    return true;
}

bool analysis_read_config(const struct config *config, struct analysis_settings *settings,
                          struct mon_error *err)
{
    static const struct config_key keys[] = {
        {"pass_rate", CONFIG_DOUBLE, offsetof(struct thresholds, pass_rate), 0, 1},
        {"loss", CONFIG_DOUBLE, offsetof(struct thresholds, loss), 0, 1},
        {"delay_ratio", CONFIG_DOUBLE, offsetof(struct thresholds, delay_ratio), 0, 1e6},
        {"delay_us", CONFIG_DOUBLE, offsetof(struct thresholds, delay_us), 0, 1e9},
        {"clear_turns", CONFIG_U32, offsetof(struct thresholds, clear_turns), 1, 1e6},
    };
    *settings = analysis_default_settings();
    if (!detector_parse(config->detector, &settings->detector))
        return mon_fail(err, "%s: probe.detector: expected \"robust\" or \"rfc\"", config->path);
    if (config_read_keys(config, config_lookup(config, "probe.thresholds"), "probe.thresholds", keys,
                         MON_COUNT(keys), &settings->thresholds, err) &&
        read_windows(config, settings, err) &&
        (analysis_check_settings(settings, err) || mon_fail_in(err, "%s: probe", config->path)))
        return true;
    analysis_free_settings(settings);
    return false;
}

void analysis_free_settings(struct analysis_settings *settings)
{
    free((void *)settings->windows);
    settings->windows = NULL;
    settings->window_count = 0;
}
