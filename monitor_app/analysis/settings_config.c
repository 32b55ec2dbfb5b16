#include "settings_config.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "mon_text.h"

struct window_entry {
    const json_t *start;
    const json_t *end;
    const char *target;
};

/* "2026-01-02 03:04[:05]" in local time, or with "Z" or an offset; a "T" may stand for the space. */
static bool parse_date(const char *text, double *time_s)
{
    struct tm fields = {.tm_isdst = -1};
    const char *rest = strptime(text, "%Y-%m-%d", &fields);
    if (rest == NULL || (*rest != ' ' && *rest != 'T'))
        return false;
    rest = strptime(rest + 1, "%H:%M", &fields);
    if (rest != NULL && *rest == ':')
        rest = strptime(rest + 1, "%S", &fields);
    if (rest == NULL)
        return false;
    int day = fields.tm_mday;
    struct tm zone = {0};
    if (*rest == '\0') {
        *time_s = (double)mktime(&fields);
    } else {
        rest = strptime(rest, " %z", &zone);
        *time_s = (double)(timegm(&fields) - zone.tm_gmtoff);
    }
    return rest != NULL && *rest == '\0' && fields.tm_mday == day;
}

static bool parse_time(const json_t *value, double *time_s)
{
    uint64_t seconds;
    *time_s = json_number_value(value);
    if (!json_is_string(value))
        return json_is_number(value);
    if (!mon_parse_u64(json_string_value(value), UINT64_C(1) << 40, &seconds))
        return parse_date(json_string_value(value), time_s);
    *time_s = (double)seconds;
    return true;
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
    bool has_start = parse_time(entry.start, &window->start_s);
    if (!has_start || !parse_time(entry.end, &window->end_s))
        return mon_fail(err, "%s: %s.%s: expected Unix seconds or a time such as \"2026-01-02T03:04:00Z\"",
                        config->path, section, has_start ? "end" : "start");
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
