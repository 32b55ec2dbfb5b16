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
static void find_stage(struct tool_node node, char *path, size_t size)
{
    static const char *const places[] = {"..", "lib", "../lib"};
    const char *name = tool_string(node, "");
    char folder[PATH_MAX];

    if (!own_folder(folder)) {
        tool_fail(node, "cannot find the folder of our stages: %s", kit_strerror(errno));
        return;
    }
    for (size_t i = 0; i < KIT_COUNT(places) && strchr(name, '/') == NULL; i++) {
        snprintf(path, size, "%s/%s/hcomm_stage/libhcomm_stage_%.60s.so", folder, places[i], name);
        /* The loader will name any other error. */
        if (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR))
            return;
    }
    tool_fail(
        node,
        "there is no stage \"%.60s\" in lib/hcomm_stage; ours are credits, ecmp and source_routing, and "
        "\"file\" names any other",
        name);
}

/* A relative path starts at the fabric file. */
static void find_file(struct tool_node node, char *path, size_t size)
{
    const char *name = tool_string(node, "");
    const char *file = node.document->file;
    const char *slash = strrchr(file, '/');

    if (name[0] == '/')
        snprintf(path, size, "%s", name);
    else if (slash == NULL)
        snprintf(path, size, "./%s", name);
    else
        snprintf(path, size, "%.*s/%s", (int)(slash - file), file, name);
}

static void read_params(struct kit_stage *stage, struct tool_node params)
{
    struct kit_stage_error error;
    char number[40];

    if (params.json != NULL && !json_is_object(params.json))
        tool_fail(params, "expected an object, such as {\"mode\": \"per_packet\"}");
    for (void *at = json_object_iter(params.json); at != NULL; at = json_object_iter_next(params.json, at)) {
        const char *key = json_object_iter_key(at);
        const struct tool_node value = tool_member(params, key);
        const char *text = number;

        if (value.json == NULL || tool_is_comment(key))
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
            text = tool_string(value, "");
        if (!kit_stage_set(stage, key, text, &error))
            tool_fail(params, "%.390s", error.text);
    }
}

static void read_stage(struct kit_stage *stage, struct tool_node node)
{
    const struct tool_node name = tool_member(node, "stage");
    const struct tool_node file = tool_member(node, "file");
    struct kit_stage_error error;
    char path[2 * PATH_MAX];

    tool_keys(node, TOOL_WORDS("stage", "file", "params"));
    if ((name.json == NULL) == (file.json == NULL))
        tool_fail(node,
                  "expected either \"stage\", the name of one of ours, or \"file\", the path of a library");
    if (name.json != NULL)
        find_stage(name, path, sizeof path);
    else
        find_file(file, path, sizeof path);
    if (node.document->error[0] != '\0')
        return;
    if (kit_stage_open(stage, path, &error))
        read_params(stage, tool_member(node, "params"));
    else
        tool_fail(node, "%.390s", error.text);
}

bool sim_settings_read(struct sim_settings *settings, struct fabric *fabric, struct fabric_error *error)
{
    struct mock_config *config = fabric_config(fabric);
    const struct tool_node network = mock_section(config, "network");
    const struct tool_node nic = tool_member(network, "nic");
    const struct tool_node stages = tool_member(network, "stages");

    tool_keys(nic, TOOL_WORDS("mtu", "window", "retransmit_us"));
    *settings = (struct sim_settings){
        .mtu_bytes = (uint32_t)tool_uint(tool_member(nic, "mtu"), 256, SIM_MAX_MTU_BYTES, 4096),
        .window = (uint32_t)tool_uint(tool_member(nic, "window"), 1, SIM_MAX_WINDOW, 128),
        .retransmit_ns = tool_uint(tool_member(nic, "retransmit_us"), 1, 10000000, 1000) * 1000,
        .stage_count = (uint32_t)tool_length(stages, KIT_MAX_STAGES),
    };
    for (uint32_t i = 0; i < settings->stage_count; i++)
        read_stage(&settings->stages[i], tool_item(stages, i));
    snprintf(error->text, sizeof error->text, "%s", config->document.error);
    return mock_config_error(config) == NULL;
}

void sim_settings_free(struct sim_settings *settings)
{
    for (uint32_t i = 0; i < settings->stage_count; i++)
        kit_stage_close(&settings->stages[i]);
    settings->stage_count = 0;
}
