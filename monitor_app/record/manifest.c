#include "manifest.h"

#include <stdlib.h>
#include <string.h>

#include "document.h"
#include "lookup.h"
#include "mon_file.h"
#include "mon_text.h"
#include "run_reader.h"

enum {
    MAX_MANIFEST_BYTES = 16 << 20,
    MAX_MOVES = 8192,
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

void manifest_add_move(json_t *manifest, const struct topo_device *before, uint64_t turn)
{
    if (json_object_get(manifest, "moved") == NULL)
        json_object_set_new(manifest, "moved", json_array());
    json_t *moves = json_object_get(manifest, "moved");
    if (json_array_size(moves) == MAX_MOVES)
        json_array_remove(moves, 0);
    json_array_append_new(moves, json_pack("{s:I,s:s,s:s,s:s,s:s,s:s}", "turn", (json_int_t)turn, "ip",
                                           before->ip, "tor", before->tor, "switch_name", before->switch_name,
                                           "switch_port", before->switch_port, "chassis", before->chassis));
}

bool manifest_place_devices(const json_t *manifest, const struct topology *recorded, uint64_t turn,
                            struct topology *topo)
{
    const json_t *moves = json_object_get(manifest, "moved");
    struct index_map placed = {0};
    bool changed = false;
    /* A device's next move says where it is until then. */
    for (size_t i = 0; i < 2 * json_array_size(moves); i++) {
        const json_t *move = json_array_get(moves, i % json_array_size(moves));
        uint32_t device = topo_find_device(topo, document_text_at(move, "ip"));
        bool to_come = (uint64_t)json_integer_value(json_object_get(move, "turn")) > turn;
        if (device == TOPO_NONE || to_come != (i < json_array_size(moves)) ||
            index_map_get(&placed, device) != LOOKUP_NONE)
            continue;
        struct topo_device before = topo->devices[device];
        index_map_put(&placed, device, 0);
        if (!to_come) {
            topo_copy_neighbour(topo, device, &recorded->devices[device]);
        } else {
            topo_set_neighbour(topo, device, document_text_at(move, "tor"),
                               document_text_at(move, "switch_name"), document_text_at(move, "switch_port"));
            topo_set_chassis(topo, device, document_text_at(move, "chassis"));
        }
        changed |= !topo_same_neighbour(&before, &topo->devices[device]);
    }
    index_map_free(&placed);
    return changed;
}

uint64_t manifest_adoption_turn(const json_t *manifest, const char *ip)
{
    json_int_t turn = json_integer_value(json_object_get(json_object_get(manifest, "adopted"), ip));
    return turn > 0 ? (uint64_t)turn : 0;
}

static bool read_windows(const json_t *list, struct analysis_settings *settings, struct mon_error *err)
{
    if ((list != NULL && !json_is_array(list)) || json_array_size(list) > ANALYSIS_MAX_WINDOWS)
        return mon_fail(err, "maintenance: expected a list of at most %d windows", ANALYSIS_MAX_WINDOWS);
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

static bool read_threshold(const json_t *thresholds, const char *key, double *value, struct mon_error *err)
{
    const json_t *given = json_object_get(thresholds, key);
    if (json_is_number(given))
        *value = json_number_value(given);
    return given == NULL || json_is_number(given) || mon_fail(err, "thresholds.%s: expected a number", key);
}

static bool read_thresholds(const json_t *given, struct thresholds *limits, struct mon_error *err)
{
    if (given != NULL && !json_is_object(given))
        return mon_fail(err, "thresholds: expected an object");
    const json_t *clear_turns = json_object_get(given, "clear_turns");
    if (clear_turns != NULL && (limits->clear_turns = document_whole_number(clear_turns)) == 0)
        return mon_fail(err, "thresholds.clear_turns: expected a whole number from 1");
    return read_threshold(given, "pass_rate", &limits->pass_rate, err) &&
           read_threshold(given, "loss", &limits->loss, err) &&
           read_threshold(given, "delay_ratio", &limits->delay_ratio, err) &&
           read_threshold(given, "delay_us", &limits->delay_us, err);
}

bool manifest_read_options(const json_t *manifest, struct rundir_options *options, struct mon_error *err)
{
    *options = (struct rundir_options){.analysis = analysis_default_settings()};
    struct analysis_settings *settings = &options->analysis;
    const json_t *detector = json_object_get(manifest, "detector");
    if (detector != NULL && !detector_parse(document_text(detector), &settings->detector))
        return mon_fail(err, "detector is \"%.40s\"; expected \"robust\" or \"rfc\"",
                        document_text(detector));
    const json_t *l1_only = json_object_get(manifest, "l1_only");
    if (l1_only != NULL && !json_is_boolean(l1_only))
        return mon_fail(err, "l1_only: expected true or false");
    options->l1_only = json_is_true(l1_only);
    const json_t *in_force = json_object_get(manifest, "settings");
    const json_t *min_coverage = json_object_get(in_force, "min_coverage");
    settings->min_coverage = json_is_number(min_coverage) ? json_number_value(min_coverage) : 1;
    settings->loss_hidden_by_retries = json_is_true(json_object_get(in_force, "loss_hidden_by_retries"));
    settings->scope_in_doubt = json_is_true(json_object_get(in_force, "scope_in_doubt"));
    return read_thresholds(json_object_get(manifest, "thresholds"), &settings->thresholds, err) &&
           read_windows(json_object_get(manifest, "maintenance"), settings, err) &&
           analysis_check_settings(settings, err);
}

json_t *run_read_manifest(const char *dir, struct mon_error *err)
{
    char *path = mon_format("%s/" MANIFEST_FILE, dir);
    json_t *manifest = mon_is_absent(path)
                           ? json_object()
                           : document_load(path, MAX_MANIFEST_BYTES, "repair the file or remove it", err);
    const json_t *version = json_object_get(manifest, "format_version");
    if (version != NULL && !document_check_version(version, "format_version", RUNDIR_FORMAT_VERSION, err)) {
        mon_error_prefix(err, "%s", path);
        json_decref(manifest);
        manifest = NULL;
    }
    free(path);
    return manifest;
}
