#include "fw_registry.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "fw_discover.h"
#include "fw_log.h"

enum {
    MAX_LOGGED_FILES = 16 /* of those refused, and again of near misses: a folder may hold any number */
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct fw_plugin *plugins; /* newest first, so the first claim found is the winner */
static struct fw_plugin built_in;
static struct fw_search search;
static bool loads_only_one;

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
    if (fw_plugin_caps(plugin, &caps) && !seen && caps.setHost != NULL)
        caps.setHost(&fw_host);
    plugin->may_pin = (caps.flags & HCOMM_NIC_CAP_UNPINNED) == 0;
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

static void load(struct fw_finding *file)
{
    struct fw_plugin *plugin = malloc(sizeof *plugin);
    struct fw_reason reason = {"out of memory."};

    if (plugin != NULL && fw_plugin_open(file->name, plugin, &reason)) {
        plugin->found = file;
        add(plugin);
        return;
    }
    free(plugin);
    file->reason = reason;
    const HcommNicLogLevel level =
        file->origin == FW_ORIGIN_NAMED ? HCOMM_NIC_LOG_ERROR : HCOMM_NIC_LOG_WARNING;
    if (strstr(reason.text, file->name) != NULL)
        fw_log(level, "%s", reason.text);
    else
        fw_log(level, "%s %s is refused.", reason.text, file->name);
}

static void settle(void)
{
    settling = true;
    loads_only_one = only_path != NULL;
    if (!loads_only_one) {
        built_in = fw_plugin_built_in();
        add(&built_in);
    }
    search = fw_discover(only_path);
    for (struct fw_finding *file = search.first; file != NULL; file = file->next) {
        if (file->kind == FW_CANDIDATE)
            load(file);
    }
    only_result = plugins != NULL ? HCCL_SUCCESS : HCCL_E_OPEN_FILE_FAILURE;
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
    char wanted[256];
    const size_t length = (size_t)snprintf(wanted, sizeof wanted, "libhcomm_nic_%s.so", name);

    for (const struct fw_finding *file = search.first; plugin->found != NULL && file != NULL;
         file = file->next) {
        const char *file_name = basename(file->name);
        if (fw_is_same_file(file, plugin->found) && fw_unversioned_length(file_name) == length &&
            strncmp(file_name, wanted, length) == 0)
            return true;
    }
    return strcmp(plugin->name, name) == 0;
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

static void log_findings(enum fw_finding_kind kind, const char *label, uint32_t most)
{
    uint32_t count = 0;

    for (const struct fw_finding *finding = search.first; finding != NULL; finding = finding->next) {
        const char *reason = finding->reason.text;
        if (finding->kind == kind && (kind == FW_FOLDER || *reason != '\0') && ++count <= most)
            fw_log(HCOMM_NIC_LOG_ERROR, "%s %s%s%s", label, finding->name, *reason != '\0' ? ": " : "",
                   reason);
    }
    if (count > most)
        fw_log(HCOMM_NIC_LOG_ERROR, "%s %u more, which hcomm-info lists", label, count - most);
}

void fw_registry_log_search(void)
{
    ensure_settled();
    log_findings(FW_CANDIDATE, "Refused", MAX_LOGGED_FILES);
    log_findings(FW_NEAR_MISS, "Passed over", MAX_LOGGED_FILES);
    log_findings(FW_IGNORED_VARIABLE, "Ignored", UINT32_MAX);
    for (enum fw_variable i = 0; i < FW_VARIABLE_COUNT; i++) {
        if (fw_variable_hash(i) != search.variable_hashes[i])
            fw_log(HCOMM_NIC_LOG_ERROR,
                   "Ignored %s: it was changed after the search, which runs once in a process",
                   fw_variables[i]);
    }
    log_findings(FW_FOLDER, "Searched for plugins in", UINT32_MAX);
    fw_log(HCOMM_NIC_LOG_ERROR, "%s",
           loads_only_one ? "No folder was searched, as the program called HcommNicLoadOnly."
           : getauxval(AT_SECURE) != 0
               ? "This program is privileged, so it takes plugins only from a folder that was searched. Put "
                 "the plugin there, and check it with hcomm-info."
               : "Put the plugin in a folder that was searched or name it in HCOMM_NIC_PLUGIN_SO, and check "
                 "it with hcomm-info.");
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
    fw_log(HCOMM_NIC_LOG_ERROR, "protocol[%d] is served by no plugin. Served: %s.", (int)protocol,
           served[0] != '\0' ? served : "none");
    fw_registry_log_search();
}
