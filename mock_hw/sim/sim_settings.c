#include "sim_settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_list.h"
#include "mock_config.h"

/* The folder of the library or program that holds this code. */
static bool own_folder(char folder[PATH_MAX])
{
    static const char here = 0;
    Dl_info info;
    const bool in_library = dladdr(&here, &info) != 0 && strstr(info.dli_fname, ".so") != NULL;

    if (realpath(in_library ? info.dli_fname : "/proc/self/exe", folder) == NULL)
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

/* Ours are in lib/hcomm_stage, as seen from lib/hcomm_plugin, a build folder or bin. */
static void find_stage(struct mock_node node, char *path, size_t size)
{
    static const char *const places[] = {"..", "lib", "../lib"};
    const char *name = mock_string(node, "");
    char folder[PATH_MAX];

    if (!own_folder(folder)) {
        mock_fail(node, "cannot find the folder of our stages: %s", kit_strerror(errno));
        return;
    }
    for (size_t i = 0; i < KIT_COUNT(places) && strchr(name, '/') == NULL; i++) {
        snprintf(path, size, "%s/%s/hcomm_stage/libhcomm_stage_%.60s.so", folder, places[i], name);
        /* The loader will name any other error. */
        if (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR))
            return;
    }
    mock_fail(
        node,
        "there is no stage \"%.60s\" in lib/hcomm_stage; ours are credits, ecmp and source_routing, and "
        "\"file\" names any other",
        name);
}

/* A relative path starts at the fabric file. */
static void find_file(struct mock_node node, char *path, size_t size)
{
    const char *name = mock_string(node, "");
    const char *file = node.config->file;
    const char *slash = strrchr(file, '/');

    if (name[0] == '/')
        snprintf(path, size, "%s", name);
    else if (slash == NULL)
        snprintf(path, size, "./%s", name);
    else
        snprintf(path, size, "%.*s/%s", (int)(slash - file), file, name);
}

static void read_params(struct kit_stage *stage, struct mock_node params)
{
    struct kit_stage_error error;
    char number[40];

    if (params.json != NULL && !json_is_object(params.json))
        mock_fail(params, "expected an object, such as {\"mode\": \"per_packet\"}");
    for (void *at = json_object_iter(params.json); at != NULL; at = json_object_iter_next(params.json, at)) {
        const char *key = json_object_iter_key(at);
        const struct mock_node value = mock_member(params, key);
        const char *text = number;

        if (value.json == NULL || strcmp(key, "comment") == 0)
            continue;
        if (json_is_string(value.json))
            text = json_string_value(value.json);
        else if (json_is_integer(value.json))
            snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(value.json));
        else if (json_is_real(value.json))
            snprintf(number, sizeof number, "%.15g", json_real_value(value.json));
        else if (json_is_boolean(value.json))
            text = json_is_true(value.json) ? "true" : "false";
        else
            text = mock_string(value, "");
        if (!kit_stage_set(stage, key, text, &error))
            mock_fail(params, "%.390s", error.text);
    }
}

static void read_stage(struct kit_stage *stage, struct mock_node node)
{
    const struct mock_node name = mock_member(node, "stage");
    const struct mock_node file = mock_member(node, "file");
    struct kit_stage_error error;
    char path[2 * PATH_MAX];

    mock_keys(node, MOCK_WORDS("stage", "file", "params"));
    if ((name.json == NULL) == (file.json == NULL))
        mock_fail(node,
                  "expected either \"stage\", the name of one of ours, or \"file\", the path of a library");
    if (name.json != NULL)
        find_stage(name, path, sizeof path);
    else
        find_file(file, path, sizeof path);
    if (mock_config_error(node.config) != NULL)
        return;
    if (kit_stage_open(stage, path, &error))
        read_params(stage, mock_member(node, "params"));
    else
        mock_fail(node, "%.390s", error.text);
}

bool sim_settings_read(struct sim_settings *settings, struct fabric *fabric, struct fabric_error *error)
{
    struct mock_config *config = fabric_config(fabric);
    const struct mock_node network = mock_section(config, "network");
    const struct mock_node nic = mock_member(network, "nic");
    const struct mock_node stages = mock_member(network, "stages");

    mock_keys(nic, MOCK_WORDS("mtu", "window", "retransmit_us"));
    *settings = (struct sim_settings){
        .mtu_bytes = (uint32_t)mock_uint(mock_member(nic, "mtu"), 256, SIM_MAX_MTU_BYTES, 4096),
        .window = (uint32_t)mock_uint(mock_member(nic, "window"), 1, SIM_MAX_WINDOW, 128),
        .retransmit_ns = mock_uint(mock_member(nic, "retransmit_us"), 1, 10000000, 1000) * 1000,
        .stage_count = (uint32_t)mock_length(stages, KIT_MAX_STAGES),
    };
    for (uint32_t i = 0; i < settings->stage_count; i++)
        read_stage(&settings->stages[i], mock_item(stages, i));
    snprintf(error->text, sizeof error->text, "%s", config->error);
    return mock_config_error(config) == NULL;
}

void sim_settings_free(struct sim_settings *settings)
{
    for (uint32_t i = 0; i < settings->stage_count; i++)
        kit_stage_close(&settings->stages[i]);
    settings->stage_count = 0;
}
