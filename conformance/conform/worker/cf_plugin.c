/* Loads a plugin and makes its objects, as HCOMM's host does: no extension is told about the host. */
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cf_worker.h"
#include "fw_validate.h"

#ifdef __aarch64__
#define MACHINE "aarch64"
#else
#define MACHINE "x86_64"
#endif

/* The runner makes a command of the hint. */
static noreturn void lack_runtime(const char *library, bool of_clang)
{
    cf_hint(cf_format(of_clang ? "env LD_PRELOAD=$(clang -print-file-name=%s)%s" : "env LD_PRELOAD=%s%s",
                      library, cf_other_preloads())
                .text);
    cf_cannot_run("the plugin was built with a sanitizer whose runtime, %s, must be loaded first", library);
}

void cf_check_runtime(const char *path)
{
    static const char *const runtimes[][2] = {{"libasan.so.", "__asan_init"},
                                              {"libtsan.so.", "__tsan_init"},
                                              {"liblsan.so.", "__lsan_do_leak_check"},
                                              {"libclang_rt.asan", "__asan_init"},
                                              {"libclang_rt.tsan", "__tsan_init"}};
    enum {
        HEAD_BYTES = 16 << 20 /* the names of needed libraries come before the code */
    };
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return;
    size_t bytes = fstat(fd, &status) != 0       ? 0
                   : status.st_size < HEAD_BYTES ? (size_t)status.st_size
                                                 : HEAD_BYTES;
    char *file = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (file == MAP_FAILED)
        return;
    for (uint32_t i = 0; i < CF_COUNT(runtimes); i++) {
        const char *name = memmem(file, bytes, runtimes[i][0], strlen(runtimes[i][0]));
        if (name && name > file && name[-1] == '\0' && !dlsym(RTLD_DEFAULT, runtimes[i][1]))
            lack_runtime(cf_clean(name, bytes - (size_t)(name - file), false).text,
                         strstr(runtimes[i][0], "clang"));
    }
    munmap(file, bytes);
}

static void open_library(struct cf_plugin *plugin, const char *path)
{
    cf_enter("dlopen");
    plugin->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    cf_exit();
    if (plugin->library)
        return;
    const char *error = dlerror();
    /* Clang leaves the runtime to the program. */
    if (strstr(error, "undefined symbol: __asan_"))
        lack_runtime("libclang_rt.asan-" MACHINE ".so", true);
    if (strstr(error, "undefined symbol: __tsan_"))
        lack_runtime("libclang_rt.tsan-" MACHINE ".so", true);
    if (strstr(error, "undefined symbol: __ubsan_"))
        lack_runtime("libclang_rt.ubsan_standalone-" MACHINE ".so", true);
    bool about_plugin = strncmp(error, path, strlen(path)) == 0 && error[strlen(path)] == ':';
    if ((!about_plugin && strstr(error, "cannot open shared object file")) || strstr(error, "' not found"))
        cf_cannot_run("a library that the plugin needs is missing: %s; install it, or set LD_LIBRARY_PATH",
                      error);
    if (fw_is_host_failure(error))
        cf_cannot_run(
            "this host cannot load the plugin: %s; check ulimit, and that the file system is not noexec",
            error);
    /* The file is there, so this is how the loader passes over one for another machine. */
    cf_fail("dlopen succeeds", "%s%s", error,
            strstr(error, "No such file") ? " (it is built for another architecture)" : "");
}

static void find_symbol(void *library, const char *name, void *function, struct cf_text *missing)
{
    void *symbol = dlsym(library, name);

    memcpy(function, &symbol, sizeof(symbol));
    if (!symbol && missing)
        cf_append(missing, ", ", "%s", name);
}

void cf_load(struct cf_plugin *plugin, const struct cf_plan *plan, enum cf_stage stage)
{
    struct cf_text missing = {""};
    struct fw_reason reason;

    if (plan->facts.built_in) {
        cf_load_built_in(plugin, (CommProtocol)plan->protocol);
        return;
    }
    open_library(plugin, plan->path);
    if (stage == CF_STAGE_OPENED)
        return;
    find_symbol(plugin->library, "HcommNicPluginGetInfo", &plugin->get_info, &missing);
    find_symbol(plugin->library, "HcommNicPluginCreateEndpoint", &plugin->create_endpoint, &missing);
    find_symbol(plugin->library, "HcommNicPluginCreateChannel", &plugin->create_channel, &missing);
    find_symbol(plugin->library, "HcommNicPluginGetExtension", &plugin->get_extension, NULL);
    if (missing.text[0])
        cf_fail("three entry points", "not exported: %s", missing.text);
    if (stage == CF_STAGE_EXPORTS)
        return;
    cf_enter("HcommNicPluginGetInfo");
    plugin->info = plugin->get_info();
    bool valid = fw_validate_info(plan->path, plugin->info, &reason);
    cf_exit();
    if (!valid)
        cf_fail("plugin info that the host accepts", "%s", reason.text);
}

const void *cf_extension(const struct cf_plugin *plugin, const char *name, uint32_t version)
{
    if (!plugin->get_extension)
        return NULL;
    cf_enter("HcommNicPluginGetExtension");
    const void *table = plugin->get_extension(name, version);
    cf_exit();
    return table;
}

const HcommNicCaps *cf_caps(const struct cf_plugin *plugin)
{
    static _Thread_local HcommNicCaps caps;
    const void *table = cf_extension(plugin, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION);

    return HcommNicCopyTable(table, HCOMM_NIC_CAPS_MAGIC_WORD, HCOMM_NIC_CAPS_MIN_SIZE, &caps, sizeof(caps))
               ? &caps
               : NULL;
}

const HcommNicDiagOps *cf_diag(const struct cf_plugin *plugin)
{
    static _Thread_local HcommNicDiagOps diag;
    const void *table = cf_extension(plugin, HCOMM_NIC_DIAG_NAME, HCOMM_NIC_DIAG_VERSION);

    return HcommNicCopyTable(table, HCOMM_NIC_DIAG_MAGIC_WORD, HCOMM_NIC_DIAG_MIN_SIZE, &diag, sizeof(diag))
               ? &diag
               : NULL;
}

/* Keeps the slots that lie wholly inside the table, and runs init. */
static int32_t adopt(struct cf_object *object, const CommAbiHeader *table, size_t host_bytes,
                     enum abi_slot_id init, const char **failed_in)
{
    size_t bytes = table->size < host_bytes ? table->size : host_bytes;

    memcpy(&object->ops, table, bytes - bytes % sizeof(abi_function));
    object->live = true;
    *failed_in = init == ABI_EP_INIT ? "endpoint init" : "channel init";
    int32_t result = cf_call(object, init, NULL);
    if (result != HCCL_SUCCESS)
        cf_destroy(object, init == ABI_EP_INIT ? ABI_EP_DESTROY : ABI_CH_DESTROY);
    return result;
}

int32_t cf_create_endpoint(const struct cf_plugin *plugin, const EndpointDesc *desc,
                           struct cf_object *endpoint, const char **failed_in)
{
    HcommNicEndpointOps *ops = NULL;
    struct fw_reason reason;

    memset(endpoint, 0, sizeof(*endpoint));
    *failed_in = "HcommNicPluginCreateEndpoint";
    cf_enter(*failed_in);
    int32_t result = plugin->create_endpoint(desc, &endpoint->ctx, &ops);
    bool refused = result == HCCL_SUCCESS && !fw_validate_endpoint_ops(ops, &reason);
    cf_exit();
    if (refused) {
        cf_doubt(false);
        cf_fail("an endpoint table that the host accepts", "%s", reason.text);
    }
    return result != HCCL_SUCCESS ? result
                                  : adopt(endpoint, &ops->header, sizeof(*ops), ABI_EP_INIT, failed_in);
}

int32_t cf_create_channel(const struct cf_plugin *plugin, const struct cf_object *endpoint,
                          const HcommChannelDesc *desc, struct cf_object *channel, const char **failed_in)
{
    HcommNicChannelOps *ops = NULL;
    struct fw_reason reason;

    memset(channel, 0, sizeof(*channel));
    *failed_in = "HcommNicPluginCreateChannel";
    cf_enter(*failed_in);
    int32_t result = plugin->create_channel(endpoint->ctx, desc, &channel->ctx, &ops);
    bool refused = result == HCCL_SUCCESS && !fw_validate_channel_ops(ops, &reason);
    cf_exit();
    if (refused) {
        cf_doubt(false);
        cf_fail("a channel table that the host accepts", "%s", reason.text);
    }
    return result != HCCL_SUCCESS ? result
                                  : adopt(channel, &ops->header, sizeof(*ops), ABI_CH_INIT, failed_in);
}

int32_t cf_destroy(struct cf_object *object, enum abi_slot_id slot)
{
    if (!object->live)
        return HCCL_SUCCESS;
    object->live = false;
    return cf_call(object, slot, NULL);
}
