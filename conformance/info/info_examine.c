#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fw_desc.h"
#include "fw_log.h"
#include "hcomm_nic_diag.h"
#include "info.h"
#include "kit_base.h"
#include "kit_port.h"

enum {
    LIMIT_S = 10,
    CHANNEL_LIMIT_S = 3,
};

#define SET(field, text) snprintf(field, sizeof(field), "%s", or_empty(text))

static const char *or_empty(const char *text)
{
    return text != NULL ? text : "";
}

__attribute__((format(printf, 2, 3))) static void warn(struct info_findings *found, const char *format, ...)
{
    va_list arguments;
    if (found->warning_count >= INFO_MAX_WARNINGS)
        return;
    va_start(arguments, format);
    vsnprintf(found->warnings[found->warning_count++].text, sizeof found->warnings[0].text, format,
              arguments);
    va_end(arguments);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void check_libraries(const struct fw_plugin *plugin, struct info_findings *found)
{
    struct link_map *map = NULL;
    const char *strings = NULL;

    if (dlinfo(plugin->library, RTLD_DI_LINKMAP, &map) != 0)
        return;
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
        /* The loader has made the address absolute, unless the section is read-only. */
        if (entry->d_tag == DT_STRTAB)
            strings = (const char *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < map->l_addr ? map->l_addr : 0));
    }
    for (const ElfW(Dyn) *entry = map->l_ld; strings != NULL && entry->d_tag != DT_NULL; entry++) {
        const char *needed = entry->d_tag == DT_NEEDED ? strings + entry->d_un.d_val : "";
        if (starts_with(needed, "libhcomm_nic.so"))
            warn(found, "it links %s, which a CANN host does not have: a plugin needs no library of ours",
                 needed);
        if (starts_with(needed, "libasan.so") || starts_with(needed, "libtsan.so"))
            warn(found, "it links %s, so CANN cannot load it: ship a build without sanitizers", needed);
    }
}

static void check_for_cann(const struct fw_plugin *plugin, struct info_findings *found, bool named)
{
    const char *home = or_empty(getenv("ASCEND_HOME_PATH"));
    const size_t length = strlen(plugin->path);
    char folder[PATH_MAX];
    char *real_path = realpath(plugin->path, NULL);

    check_libraries(plugin, found);
    if (length < 3 || strcmp(plugin->path + length - 3, ".so") != 0)
        warn(found, "CANN skips a file in hcomm_plugin/ whose name does not end in .so: rename it");
    snprintf(folder, sizeof folder, "%s/hcomm_plugin", home);
    char *real_folder = realpath(folder, NULL);
    if (named && *home != '\0' && !starts_with(plugin->path, folder) &&
        (real_folder == NULL || !starts_with(or_empty(real_path), real_folder)))
        warn(found, "while ASCEND_HOME_PATH is set, CANN ignores HCOMM_NIC_PLUGIN_SO: copy the file to %s",
             folder);
    free(real_folder);
    free(real_path);
    for (uint32_t i = 0; i < found->protocol_count; i++) {
        if (found->protocols[i] == COMM_PROTOCOL_UB_RTP)
            warn(found, "the first CANN builds with these tables refuse a plugin that claims protocol 9");
    }
}

static void read_options(const HcommNicCaps *caps, struct info_findings *found)
{
    if (caps->optionCount > INFO_MAX_OPTIONS)
        warn(found, "only %d of its %u options are shown", INFO_MAX_OPTIONS, caps->optionCount);
    for (uint32_t i = 0; caps->options != NULL && i < caps->optionCount && i < INFO_MAX_OPTIONS; i++) {
        const HcommNicOptionInfo *given = &caps->options[i];
        struct info_option *option = &found->options[found->option_count++];
        SET(option->name, given->name);
        SET(option->default_value, given->defaultValue);
        SET(option->value, secure_getenv(option->name));
        SET(option->help, given->help);
        option->is_integer = given->type == HCOMM_NIC_OPTION_INT;
        option->min = given->min;
        option->max = given->max;
    }
}

static void read_devices(const HcommNicCaps *caps, struct info_findings *found)
{
    static HcommNicDeviceInfo devices[INFO_MAX_DEVICES];

    for (uint32_t p = 0; caps->getDevices != NULL && p < found->protocol_count; p++) {
        const uint32_t room = INFO_MAX_DEVICES - found->device_count;
        uint32_t count = 0;
        const int32_t result = caps->getDevices((CommProtocol)found->protocols[p], devices, room, &count);
        if (result != HCCL_SUCCESS)
            warn(found, "the devices of protocol %d could not be listed: error %d", found->protocols[p],
                 result);
        else if (count > room)
            warn(found, "only %u of the %u devices of protocol %d are shown", room, count,
                 found->protocols[p]);
        for (uint32_t i = 0; result == HCCL_SUCCESS && i < count && i < room; i++) {
            devices[i].name[sizeof devices[i].name - 1] = '\0';
            found->devices[found->device_count++] = (struct info_device){found->protocols[p], devices[i]};
        }
    }
}

static bool read_extension(const struct fw_plugin *plugin, const char *name, uint32_t magic_word,
                           uint32_t least_bytes, void *copy, uint32_t copy_bytes, struct info_findings *found)
{
    const CommAbiHeader *table = fw_plugin_extension(plugin, name, 1);
    const bool usable = HcommNicCopyTable(table, magic_word, least_bytes, copy, copy_bytes);

    if (table != NULL && !usable)
        warn(found,
             "its %s extension is ignored: the magic word or the size is wrong (0x%08x and %u; "
             "expected 0x%08x and at least %u)",
             name, table->magicWord, table->size, magic_word, least_bytes);
    return usable;
}

static void read_extensions(const struct fw_plugin *plugin, struct info_findings *found)
{
    HcommNicDiagOps diag;
    HcommNicCaps caps;

    SET(found->step, "in HcommNicPluginGetExtension");
    found->has_diag = read_extension(plugin, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_MAGIC_WORD,
                                     HCOMM_NIC_DIAG_MIN_SIZE, &diag, sizeof diag, found);
    found->has_caps = read_extension(plugin, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_MAGIC_WORD,
                                     HCOMM_NIC_CAPS_MIN_SIZE, &caps, sizeof caps, found);
    SET(found->step, "in its caps extension");
    if (caps.setHost != NULL)
        caps.setHost(&fw_host);
    SET(found->description, caps.description);
    SET(found->version, caps.version);
    found->flags = caps.flags;
    found->channel_slots = caps.channelSlots;
    found->reduce_types = caps.reduceTypes;
    found->reduce_ops = caps.reduceOps;
    found->max_notify_num = caps.maxNotifyNum;
    read_options(&caps, found);
    read_devices(&caps, found);
}

/* As a server, which dials nobody. A plugin may wait for its peer here, or need what only CANN passes. */
static void check_channel_table(const struct fw_plugin *plugin, void *endpoint, const EndpointDesc *here,
                                struct info_findings *found)
{
    HcommNicChannelOps *ops = NULL;
    HcommChannelDesc desc;
    void *ctx = NULL;

    HcommChannelDescInit(&desc, 1);
    desc.remoteEndpoint = *here;
    desc.notifyNum = 1;
    desc.exchangeAllMems = true;
    desc.role = HCOMM_SOCKET_ROLE_SERVER;
    desc.port = kit_free_port(); /* not the default, which a running job may want */
    const HcommChannelDesc given = desc;
    int32_t result = given.port != 0 ? fw_desc_normalise(&given, &desc) : HCCL_E_SYSCALL;
    found->trying_channel = true;
    if (result == HCCL_SUCCESS)
        result = plugin->create_channel(endpoint, &desc, &ctx, &ops);
    if (result != HCCL_SUCCESS) {
        warn(found, "its channel table was not checked, as no channel could be created (error %d)", result);
        return;
    }
    found->accepted = found->has_channel_table = fw_validate_channel_ops(ops, &found->reason);
    if (found->accepted && ops->init != NULL)
        ops->init(ctx);
    if (found->accepted)
        ops->destroy(ctx);
}

/* A host checks tables only when it creates an object, so a file can load and still be of no use. */
static bool check_tables(const struct fw_plugin *plugin, struct info_findings *found)
{
    HcommNicEndpointOps *ops = NULL;
    EndpointDesc desc;
    void *ctx = NULL;

    EndpointDescInit(&desc, 1);
    desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
    desc.protocol =
        (CommProtocol)(found->device_count > 0 ? found->devices[0].protocol : found->protocols[0]);
    if (found->device_count > 0)
        desc.commAddr = found->devices[0].device.addr;
    else if (found->has_caps || !kit_address_parse("127.0.0.1", &desc.commAddr))
        return true;
    SET(found->step, "in HcommNicPluginCreateEndpoint");
    const int32_t result = plugin->create_endpoint(&desc, &ctx, &ops);
    if (result != HCCL_SUCCESS) {
        warn(found, "its tables were not checked, as no endpoint could be created (error %d)", result);
        return true;
    }
    if (!fw_validate_endpoint_ops(ops, &found->reason))
        return false;
    found->accepted = found->has_endpoint_table = true;
    const int32_t started = ops->init != NULL ? ops->init(ctx) : HCCL_SUCCESS;
    if (started != HCCL_SUCCESS)
        warn(found, "its channel table was not checked, as the endpoint's init failed (error %d)", started);
    else if (!found->has_caps || (found->flags & HCOMM_NIC_CAP_DATA_PLANE) != 0)
        check_channel_table(plugin, ctx, &desc, found);
    if (!found->accepted)
        return false;
    found->trying_channel = false;
    SET(found->step, "in its endpoint's destroy");
    ops->destroy(ctx);
    return true;
}

static bool examine(const struct info_report *report, struct info_findings *found, bool thorough)
{
    static struct fw_plugin plugin;

    plugin = fw_plugin_built_in();
    SET(found->step, "while it was being loaded");
    if (report->path != NULL && !fw_plugin_open(report->path, &plugin, &found->reason))
        return false;
    SET(found->name, plugin.name);
    found->protocol_count = plugin.info->protocolCount;
    for (uint32_t i = 0; i < found->protocol_count; i++)
        found->protocols[i] = (int32_t)plugin.info->protocols[i];
    if (report->path != NULL)
        check_for_cann(&plugin, found, thorough);
    read_extensions(&plugin, found);
    return !thorough || check_tables(&plugin, found);
}

/* Returns false if the child had to be killed. */
static bool await_child(pid_t child, const struct info_findings *shared, int *status)
{
    const uint64_t until_ns = kit_now_ns() + LIMIT_S * KIT_NS_PER_S;
    uint64_t channel_until_ns = until_ns;

    while (waitpid(child, status, WNOHANG) == 0) {
        if (!shared->trying_channel)
            channel_until_ns = kit_now_ns() + CHANNEL_LIMIT_S * KIT_NS_PER_S;
        if (kit_now_ns() > until_ns || kit_now_ns() > channel_until_ns) {
            kill(child, SIGKILL);
            waitpid(child, status, 0);
            return false;
        }
        usleep(500);
    }
    return true;
}

bool info_examine(struct info_report *report, bool thorough)
{
    struct info_findings *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct info_findings *found = &report->found;
    int status = 0;

    const pid_t child = shared != MAP_FAILED ? fork() : -1;
    if (child < 0)
        return false;
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(STDERR_FILENO, STDOUT_FILENO); /* what a plugin prints must not spoil our results */
        shared->accepted = examine(report, shared, thorough);
        shared->finished = true;
        _exit(0);
    }
    const bool in_time = await_child(child, shared, &status);
    *found = *shared;
    munmap(shared, sizeof *shared);
    if (!found->finished && found->trying_channel)
        warn(found, "a channel with no peer %s; hcomm-conform tries one with a peer",
             in_time ? "ended the process" : "kept it waiting");
    if (found->finished || found->trying_channel)
        return true;

    /* A plugin that went this wrong may have written anywhere. */
    char step[sizeof found->step] = "";
    memcpy(step, found->step, sizeof step - 1);
    memset(found, 0, sizeof *found);
    if (!in_time)
        fw_refuse(&found->reason, "it hung %s, and was stopped after %d s.", step, LIMIT_S);
    else if (WIFSIGNALED(status))
        fw_refuse(&found->reason, "it crashed %s, with signal %d (%s).", step, WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
    else
        fw_refuse(&found->reason, "it ended the process %s, with exit status %d.", step, WEXITSTATUS(status));
    return true;
}
