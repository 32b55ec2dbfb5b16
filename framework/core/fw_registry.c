#include "fw_registry.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "fw_discover.h"
#include "fw_log.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct fw_plugin *plugins; /* newest first, so the first claim found is the winner */
static struct fw_plugin built_in;
static uint32_t refused_count;

/* How HcommNicLoadOnly speaks to the once-function, which runs on its thread or not at all. */
static _Thread_local const char *only_path;
static _Thread_local int32_t only_result;
static _Thread_local bool settling;

static const struct fw_plugin *server_of(CommProtocol protocol)
{
    for (const struct fw_plugin *plugin = plugins; plugin != NULL; plugin = plugin->next) {
        for (uint32_t i = 0; i < plugin->info->protocolCount; i++) {
            if (plugin->info->protocols[i] == protocol)
                return plugin;
        }
    }
    return NULL;
}

static void add(struct fw_plugin *plugin)
{
    HcommNicCaps caps;
    bool seen = false;

    for (const struct fw_plugin *other = plugins; other != NULL; other = other->next)
        seen = seen || other->library == plugin->library;
    if (!seen && fw_plugin_caps(plugin, &caps) && caps.setHost != NULL)
        caps.setHost(&fw_host);
    for (uint32_t i = 0; i < plugin->info->protocolCount; i++) {
        const int32_t protocol = (int32_t)plugin->info->protocols[i];
        const struct fw_plugin *before = server_of(plugin->info->protocols[i]);
        if (before != NULL && before->library != plugin->library)
            fw_log(HCOMM_NIC_LOG_WARNING, "protocol[%d] handler[%s] is overwritten by plugin[%s].", protocol,
                   before->name, plugin->name);
        fw_log(HCOMM_NIC_LOG_INFO, "protocol[%d] is handled by plugin[%s].", protocol, plugin->name);
    }
    plugin->next = plugins;
    plugins = plugin;
}

static void load(const char *path, enum fw_origin origin, void *argument)
{
    struct fw_plugin *plugin = malloc(sizeof *plugin);
    struct fw_reason reason = {"out of memory."};
    (void)argument;

    if (plugin != NULL && fw_plugin_open(path, plugin, &reason)) {
        add(plugin);
        return;
    }
    free(plugin);
    refused_count++;
    const HcommNicLogLevel level = origin == FW_ORIGIN_NAMED ? HCOMM_NIC_LOG_ERROR : HCOMM_NIC_LOG_WARNING;
    if (strstr(reason.text, path) != NULL)
        fw_log(level, "%s", reason.text);
    else
        fw_log(level, "%s %s is refused.", reason.text, path);
}

static void settle(void)
{
    settling = true;
    if (only_path != NULL) {
        load(only_path, FW_ORIGIN_NAMED, NULL);
        only_result = plugins != NULL ? HCCL_SUCCESS : HCCL_E_OPEN_FILE_FAILURE;
    } else {
        built_in = fw_plugin_built_in();
        add(&built_in);
        fw_discover(load, NULL);
    }
    settling = false;
}

/* A plugin that calls the API while it is being loaded sees those loaded before it. */
static void ensure_settled(void)
{
    if (!settling)
        pthread_once(&once, settle);
}

const struct fw_plugin *fw_registry_find(CommProtocol protocol)
{
    ensure_settled();
    return server_of(protocol);
}

int32_t fw_registry_load_only(const char *path)
{
    only_path = path;
    only_result = HCCL_E_UNAVAIL;
    ensure_settled();
    only_path = NULL;
    if (only_result == HCCL_E_UNAVAIL)
        fw_log(HCOMM_NIC_LOG_ERROR, "HcommNicLoadOnly: plugins are already loaded; call it first.");
    return only_result;
}

static bool has_name(const struct fw_plugin *plugin, const char *name)
{
    char file[256];
    snprintf(file, sizeof file, "libhcomm_nic_%s.so", name);
    const char *slash = plugin->path != NULL ? strrchr(plugin->path, '/') : NULL;
    return strcmp(plugin->name, name) == 0 || (slash != NULL && strcmp(slash + 1, file) == 0);
}

bool fw_registry_find_name(const char *name, CommProtocol *protocol)
{
    bool found = false;

    ensure_settled();
    for (const struct fw_plugin *plugin = plugins; plugin != NULL; plugin = plugin->next) {
        for (uint32_t i = 0; has_name(plugin, name) && i < plugin->info->protocolCount; i++) {
            const CommProtocol claimed = plugin->info->protocols[i];
            if (server_of(claimed) == plugin && (!found || claimed < *protocol)) {
                *protocol = claimed;
                found = true;
            }
        }
    }
    return found;
}

void fw_registry_log_unserved(CommProtocol protocol)
{
    char served[512] = "";

    for (const struct fw_plugin *plugin = plugins; plugin != NULL; plugin = plugin->next) {
        for (uint32_t i = 0; i < plugin->info->protocolCount; i++) {
            const size_t used = strlen(served);
            if (server_of(plugin->info->protocols[i]) == plugin)
                snprintf(served + used, sizeof served - used, "%s%d (%s)", used > 0 ? ", " : "",
                         (int)plugin->info->protocols[i], plugin->name);
        }
    }
    fw_log(HCOMM_NIC_LOG_ERROR,
           "protocol[%d] is served by no plugin. Served: %s. Files refused: %u. Name the plugin in "
           "HCOMM_NIC_PLUGIN_SO, and check it with hcomm-info.",
           (int)protocol, served[0] != '\0' ? served : "none", refused_count);
}
