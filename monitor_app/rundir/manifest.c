#include "manifest.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mon_file.h"
#include "mon_text.h"
#include "run_reader.h"

enum {
    MAX_MANIFEST_BYTES = 16 << 20
};

json_t *manifest_create(const struct rundir_options *options)
{
    const struct analysis_settings *settings = &options->analysis;
    const struct thresholds *limits = &settings->thresholds;
    json_t *windows = json_array();
    for (uint32_t i = 0; i < settings->window_count; i++)
        json_array_append_new(windows,
                              json_pack("{s:f,s:f,s:s}", "start", settings->windows[i].start_s, "end",
                                        settings->windows[i].end_s, "target", settings->windows[i].target));
    return json_pack("{s:i,s:s,s:s,s:{s:f,s:f,s:f,s:f,s:I},s:o,s:b,s:b,s:{},s:o}", "format_version",
                     RUNDIR_FORMAT_VERSION, "written_by", "hcomm-monitor " HCOMM_NIC_VERSION_STRING,
                     "detector", detector_name(settings->detector), "thresholds", "pass_rate",
                     limits->pass_rate, "loss", limits->loss, "delay_ratio", limits->delay_ratio, "delay_us",
                     limits->delay_us, "clear_turns", (json_int_t)limits->clear_turns, "maintenance", windows,
                     "l1_only", options->l1_only, "metrics", options->metrics, "adopted", "settings",
                     options->settings != NULL ? json_deep_copy(options->settings) : json_object());
}

bool manifest_write(const char *dir, const json_t *manifest, struct mon_error *err)
{
    char *path = mon_format("%s/" MANIFEST_FILE, dir);
    char *json = json_dumps(manifest, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    char *text = mon_format("%s\n", json != NULL ? json : "");
    bool ok = json != NULL ? mon_write_file(path, text, strlen(text), 0644, err)
                           : mon_fail(err, "cannot write %s: out of memory", path);
    free(text);
    free(json);
    free(path);
    return ok;
}

void manifest_add_adoption(json_t *manifest, const char *ip, uint64_t turn)
{
    json_object_set_new(json_object_get(manifest, "adopted"), ip, json_integer((json_int_t)turn));
}

uint64_t manifest_adoption_turn(const json_t *manifest, const char *ip)
{
    json_int_t turn = json_integer_value(json_object_get(json_object_get(manifest, "adopted"), ip));
    return turn > 0 ? (uint64_t)turn : 0;
}

static bool read_windows(json_t *list, struct analysis_settings *settings, struct mon_error *err)
{
    if (json_array_size(list) > ANALYSIS_MAX_WINDOWS)
        return mon_fail(err, "maintenance: expected at most %d windows", ANALYSIS_MAX_WINDOWS);
    struct maintenance_window *windows = mon_calloc(json_array_size(list), sizeof(*windows));
    settings->windows = windows;
    settings->window_count = (uint32_t)json_array_size(list);
    for (uint32_t i = 0; i < settings->window_count; i++) {
        const char *target = "";
        if (json_unpack(json_array_get(list, i), "{s:F,s:F,s?s}", "start", &windows[i].start_s, "end",
                        &windows[i].end_s, "target", &target) != 0)
            return mon_fail(err, "maintenance[%u]: expected a start and an end in Unix seconds", i);
        mon_copy_text(windows[i].target, sizeof(windows[i].target), target);
    }
    return true;
}

bool manifest_read_options(json_t *manifest, struct rundir_options *options, struct mon_error *err)
{
    *options = (struct rundir_options){.analysis = analysis_default_settings()};
    struct thresholds *limits = &options->analysis.thresholds;
    const char *detector = detector_name(options->analysis.detector);
    json_int_t clear_turns = limits->clear_turns;
    int l1_only = 0;
    json_error_t cause;
    if (json_unpack_ex(manifest, &cause, 0, "{s?s,s?b,s?{s?F,s?F,s?F,s?F,s?I}}", "detector", &detector,
                       "l1_only", &l1_only, "thresholds", "pass_rate", &limits->pass_rate, "loss",
                       &limits->loss, "delay_ratio", &limits->delay_ratio, "delay_us", &limits->delay_us,
                       "clear_turns", &clear_turns) != 0)
        return mon_fail(err, "detector, l1_only or thresholds: %s", cause.text);
    if (!detector_parse(detector, &options->analysis.detector))
        return mon_fail(err, "detector is \"%.40s\"; expected \"robust\" or \"rfc\"", detector);
    limits->clear_turns = clear_turns > 0 && clear_turns <= UINT32_MAX ? (uint32_t)clear_turns : 0;
    options->l1_only = l1_only != 0;
    return read_windows(json_object_get(manifest, "maintenance"), &options->analysis, err) &&
           analysis_check_settings(&options->analysis, err);
}

static json_t *load(const char *path, struct mon_error *err)
{
    char *text;
    size_t size;
    if (!mon_read_file(path, MAX_MANIFEST_BYTES, &text, &size, err))
        return NULL;
    size_t skip = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t cause;
    json_t *manifest = json_loadb(text + skip, size - skip, 0, &cause);
    free(text);
    const json_t *version = json_object_get(manifest, "format_version");
    if (manifest == NULL)
        mon_error_set(err, "%s: line %d: %s; repair the file or remove it", path, cause.line, cause.text);
    else if (!json_is_object(manifest))
        mon_error_set(err, "%s: expected a JSON object", path);
    else if (version != NULL && json_number_value(version) != RUNDIR_FORMAT_VERSION)
        mon_error_set(err,
                      "%s: format_version is %g, and this release reads %d; use the release that wrote it",
                      path, json_number_value(version), RUNDIR_FORMAT_VERSION);
    else
        return manifest;
    json_decref(manifest);
    return NULL;
}

json_t *run_read_manifest(const char *dir, struct mon_error *err)
{
    char *path = mon_format("%s/" MANIFEST_FILE, dir);
    json_t *manifest = access(path, F_OK) == 0 ? load(path, err) : json_object();
    free(path);
    return manifest;
}
