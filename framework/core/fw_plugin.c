#include "fw_plugin.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fw_log.h"
#include "kit_base.h"
#include "shm_plugin.h"

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden"))); /* our own, from the linker */

static const char *machine_name(uint16_t machine)
{
    switch (machine) {
    case EM_X86_64:
        return "x86-64";
    case EM_AARCH64:
        return "aarch64";
    case EM_386:
        return "32-bit x86";
    case EM_ARM:
        return "32-bit Arm";
    case EM_PPC64:
        return "ppc64";
    case EM_RISCV:
        return "RISC-V";
    default:
        return "another architecture";
    }
}

static bool read_part(int fd, void *part, size_t bytes, uint64_t offset)
{
    errno = 0;
    return offset <= INT64_MAX - bytes && pread(fd, part, bytes, (off_t)offset) == (ssize_t)bytes;
}

/* After read_part(), whose error comes before what the file seemed to hold. */
static bool refuse_contents(struct fw_reason *reason, const char *path, const char *problem)
{
    return fw_refuse(reason, "dlopen %s failed: %s.", path, errno != 0 ? kit_strerror(errno) : problem);
}

/* dlopen calls a foreign architecture "No such file", hangs on a pipe and crashes on a cut-off file. */
bool fw_plugin_check_elf(int fd, const char *path, struct fw_reason *reason)
{
    struct stat status;
    ElfW(Ehdr) header;

    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return fw_refuse(reason, "dlopen %s failed: it is not a regular file; name the .so itself.", path);
    if (!read_part(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return refuse_contents(reason, path, "it is not an ELF shared library");
    if (header.e_machine != __ehdr_start.e_machine ||
        header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS])
        return fw_refuse(
            reason,
            "dlopen %s failed: wrong architecture: it is built for %s (ELF machine %u, class %u), and "
            "this host is %s.",
            path, machine_name(header.e_machine), header.e_machine, header.e_ident[EI_CLASS],
            machine_name(__ehdr_start.e_machine));
    const uint64_t file_bytes = (uint64_t)status.st_size;
    for (uint64_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        if (!read_part(fd, &segment, sizeof segment, header.e_phoff + i * sizeof segment) ||
            (segment.p_type == PT_LOAD &&
             (segment.p_offset > file_bytes || segment.p_filesz > file_bytes - segment.p_offset)))
            return refuse_contents(reason, path, "the file is truncated; copy it again");
    }
    return true;
}

/* A bare name is a file in the working directory if there is one, and else goes to the library search. */
static bool locate(const char *path, struct fw_plugin *plugin, struct fw_reason *reason)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && (errno != ENOENT || strchr(path, '/') != NULL))
        return fw_refuse(reason, "dlopen %s failed: %s.", path, fw_path_problem(path, errno).text);
    const bool sound = fd < 0 || fw_plugin_check_elf(fd, path, reason);
    if (fd >= 0)
        close(fd);
    if (!sound)
        return false;

    plugin->path = fd >= 0 && strchr(path, '/') == NULL ? realpath(path, NULL) : strdup(path);
    return plugin->path != NULL || fw_refuse(reason, "dlopen %s failed: %s.", path, kit_strerror(errno));
}

/* `function` points at a function pointer, which ISO C cannot assign from dlsym. */
static bool find(const struct fw_plugin *plugin, const char *symbol, void *function, struct fw_reason *reason)
{
    void *address = dlsym(plugin->library, symbol);
    memcpy(function, &address, sizeof address);
    if (address != NULL)
        return true;
    dlerror();
    return fw_refuse(
        reason, "dlsym %s from %s failed: undefined symbol. Export it with default visibility and C linkage.",
        symbol, plugin->path);
}

static bool load(struct fw_plugin *plugin, struct fw_reason *reason)
{
    HcommNicPluginGetInfoFunc get_info = NULL;
    struct fw_reason optional;

    plugin->library = dlopen(plugin->path, RTLD_NOW | RTLD_LOCAL);
    if (plugin->library == NULL) {
        const char *error = dlerror();
        return fw_refuse(reason, "dlopen %s failed: %s.%s", plugin->path, error,
                         strstr(error, "undefined symbol: Hcomm") != NULL
                             ? " A plugin must not call the host's API, which not every host exports."
                             : "");
    }
    if (!find(plugin, "HcommNicPluginGetInfo", &get_info, reason) ||
        !find(plugin, "HcommNicPluginCreateEndpoint", &plugin->create_endpoint, reason) ||
        !find(plugin, "HcommNicPluginCreateChannel", &plugin->create_channel, reason))
        return false;
    find(plugin, "HcommNicPluginGetExtension", &plugin->get_extension, &optional);
    plugin->info = get_info();
    if (!fw_validate_info(plugin->path, plugin->info, reason))
        return false;
    plugin->name = plugin->info->name != NULL ? plugin->info->name : "unknown";
    return true;
}

bool fw_plugin_open(const char *path, struct fw_plugin *plugin, struct fw_reason *reason)
{
    *plugin = (struct fw_plugin){0};
    if (locate(path, plugin, reason) && load(plugin, reason))
        return true;
    fw_plugin_close(plugin);
    return false;
}

void fw_plugin_close(struct fw_plugin *plugin)
{
    if (plugin->library != NULL)
        dlclose(plugin->library);
    free(plugin->path);
    *plugin = (struct fw_plugin){0};
}

struct fw_plugin fw_plugin_built_in(void)
{
    return (struct fw_plugin){.name = shm_info()->name,
                              .info = shm_info(),
                              .create_endpoint = shm_create_endpoint,
                              .create_channel = shm_create_channel,
                              .get_extension = shm_get_extension};
}

int32_t fw_plugin_destroyed(const struct fw_plugin *plugin, const char *object, int32_t result)
{
    if (result != HCCL_SUCCESS)
        fw_log(HCOMM_NIC_LOG_WARNING, "plugin[%s] %s destroy returned %d.", plugin->name, object, result);
    return plugin->library == NULL ? result : HCCL_SUCCESS;
}

const void *fw_plugin_extension(const struct fw_plugin *plugin, const char *name, uint32_t version)
{
    return plugin->get_extension != NULL ? plugin->get_extension(name, version) : NULL;
}

bool fw_plugin_caps(const struct fw_plugin *plugin, HcommNicCaps *caps)
{
    return HcommNicCopyTable(fw_plugin_extension(plugin, HCOMM_NIC_CAPS_NAME, HCOMM_NIC_CAPS_VERSION),
                             HCOMM_NIC_CAPS_MAGIC_WORD, HCOMM_NIC_CAPS_MIN_SIZE, caps, sizeof *caps);
}
