#include "fw_discover.h"

#include <ctype.h>
#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fw_home.h"
#include "fw_log.h"
#include "kit_base.h"
#include "kit_hash.h"

const char *const fw_variables[] = {"ASCEND_HOME_PATH", "HCOMM_NIC_PLUGIN_SO"};

uint64_t fw_variable_hash(enum fw_variable which)
{
    const char *value = getenv(fw_variables[which]);
    return kit_fnv64_text(KIT_FNV64_START, value != NULL ? value : "");
}

static struct fw_finding lost; /* where memory ran out: filled like any other, and in no list */

static struct fw_finding *add(struct fw_search *search, enum fw_finding_kind kind, enum fw_origin origin,
                              const char *name)
{
    struct fw_finding *finding = malloc(sizeof *finding + strlen(name) + 1);

    if (finding == NULL) {
        fw_log(HCOMM_NIC_LOG_ERROR, "%s is left out of the search for plugins: out of memory.", name);
        search->out_of_memory = true;
        return &lost;
    }
    *finding = (struct fw_finding){.kind = kind, .origin = origin, .name = (char *)(finding + 1)};
    memcpy(finding->name, name, strlen(name) + 1);
    *(search->last != NULL ? &search->last->next : &search->first) = finding;
    search->last = finding;
    return finding;
}

static struct fw_finding *add_file(struct fw_search *search, enum fw_origin origin, const char *path)
{
    struct fw_finding *file = add(search, FW_CANDIDATE, origin, path);
    struct stat status;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        file->device = status.st_dev;
        file->inode = status.st_ino;
    }
    return file;
}

bool fw_is_same_file(const struct fw_finding *a, const struct fw_finding *b)
{
    return a == b || (a->inode != 0 && a->inode == b->inode && a->device == b->device);
}

size_t fw_unversioned_length(const char *file_name)
{
    size_t length = strlen(file_name);

    for (size_t at = length; at > 0; at--) {
        if (file_name[at - 1] == '.' && at < length)
            length = at - 1;
        else if (!isdigit((unsigned char)file_name[at - 1]))
            break;
    }
    return length >= 3 && strncmp(file_name + length - 3, ".so", 3) == 0 ? length : 0;
}

/* Of two names of one library: x.so before x.so.2 before x.so.2.1 before x.so.1, as a linker's links point.
 */
static bool is_preferred(const char *name, const char *other)
{
    const size_t length = strlen(name), other_length = strlen(other);

    if (strncmp(name, other, length) == 0 && other[length] == '.')
        return true;
    return !(strncmp(name, other, other_length) == 0 && name[other_length] == '.') &&
           strverscmp(name, other) > 0;
}

static void pass_over(struct fw_finding *file, const char *reason)
{
    file->kind = FW_NEAR_MISS;
    fw_refuse(&file->reason, "%s", reason);
}

/* Two versions of a library would claim the same protocols, and byte order would choose between them. */
static void choose_versions(struct fw_finding *files)
{
    for (struct fw_finding *file = files; file != NULL; file = file->next) {
        const size_t length = file->inode != 0 ? fw_unversioned_length(file->name) : 0;
        const struct fw_finding *best = file;
        for (const struct fw_finding *other = files; length > 0 && other != NULL; other = other->next) {
            if (other->inode != 0 && strncmp(file->name, other->name, length) == 0 &&
                fw_unversioned_length(other->name) == length && is_preferred(other->name, best->name))
                best = other;
        }
        if (best != file && file->kind == FW_CANDIDATE) {
            file->kind = FW_NEAR_MISS;
            fw_refuse(&file->reason, "%s is tried in its place", basename(best->name));
        }
    }
}

bool fw_is_elf_file(const char *path)
{
    char magic[SELFMAG];
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;
    const bool is_elf = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(fd);
    return is_elf;
}

static void examine_entry(struct fw_search *search, enum fw_origin origin, const char *path)
{
    const char *name = basename(path);
    const size_t length = fw_unversioned_length(name);
    struct stat status = {0};

    if (length > 0 && (name[length] == '\0' || origin == FW_ORIGIN_OWN_FOLDER))
        add_file(search, origin, path);
    else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        pass_over(add_file(search, origin, path), "folders inside a plugin folder are not searched");
    else if (length > 0)
        pass_over(add_file(search, origin, path), "in CANN's folder only names that end in .so are loaded, "
                                                  "as by CANN: add a link with such a name");
    else if (strcasestr(name, ".so") != NULL || (S_ISREG(status.st_mode) && fw_is_elf_file(path)))
        pass_over(add_file(search, origin, path), "its name does not end in .so");
}

static int is_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* Bytewise, as upstream: the locale must not choose the winner. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void scan(struct fw_search *search, enum fw_origin origin, const char *folder)
{
    struct fw_finding *searched = add(search, FW_FOLDER, origin, folder);
    struct dirent **entries = NULL;
    char path[PATH_MAX + NAME_MAX + 2];

    if (searched == &lost)
        return;
    const int count = scandir(folder, &entries, is_entry, compare_names);
    if (count < 0) {
        const int error = errno;
        searched->reason = fw_path_problem(folder, error);
        fw_log(error == ENOENT || error == ENOTDIR ? HCOMM_NIC_LOG_INFO : HCOMM_NIC_LOG_WARNING,
               "plugin directory %s is unavailable: %s.", folder, searched->reason.text);
    }
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        examine_entry(search, origin, path);
        free(entries[i]);
    }
    free(entries);
    if (origin == FW_ORIGIN_OWN_FOLDER)
        choose_versions(searched->next);
}

static void scan_own(const char *folder, const char *distrust, void *argument)
{
    struct fw_search *search = argument;

    for (const struct fw_finding *seen = search->first; seen != NULL; seen = seen->next) {
        if (strcmp(seen->name, folder) == 0)
            return;
    }
    if (distrust != NULL)
        pass_over(add(search, FW_NEAR_MISS, FW_ORIGIN_OWN_FOLDER, folder), distrust);
    else
        scan(search, FW_ORIGIN_OWN_FOLDER, folder);
}

static const char *privilege(void)
{
    if (getauxval(AT_UID) != getauxval(AT_EUID))
        return "is set-user-ID";
    if (getauxval(AT_GID) != getauxval(AT_EGID))
        return "is set-group-ID";
    return "has a file capability, or rights from a security module";
}

/* NULL if it is empty, or must not be obeyed. `remedy` ends the reason. */
static const char *variable(struct fw_search *search, const char *name, const char *remedy)
{
    const char *value = getenv(name);

    if (value == NULL || *value == '\0')
        return NULL;
    if (secure_getenv(name) != NULL)
        return value;
    struct fw_reason *reason = &add(search, FW_IGNORED_VARIABLE, FW_ORIGIN_NAMED, name)->reason;
    fw_refuse(reason, "this program %s, so its caller may not choose its code%s", privilege(), remedy);
    fw_log(HCOMM_NIC_LOG_WARNING, "%s is ignored: %s.", name, reason->text);
    return NULL;
}

static void search_everywhere(struct fw_search *search)
{
    static const char remedy[] = "; install the plugin in our own hcomm_plugin folder";
    char path[PATH_MAX + 1]; /* one more than open() takes, so that it refuses a name that was cut */

    if (!fw_visit_own_folders(scan_own, search)) {
        const char *cause = kit_strerror(errno);
        fw_refuse(&add(search, FW_FOLDER, FW_ORIGIN_OWN_FOLDER, "hcomm_plugin")->reason,
                  "the file that it is beside cannot be found (is /proc mounted?): %s", cause);
    }
    const char *home = variable(search, fw_variables[FW_ASCEND_HOME], remedy);
    if (home != NULL) {
        snprintf(path, sizeof path, "%s/hcomm_plugin", home);
        scan(search, FW_ORIGIN_ASCEND_HOME, path);
    } else if (getauxval(AT_SECURE) == 0) {
        fw_log(HCOMM_NIC_LOG_INFO, "ASCEND_HOME_PATH is empty, skip default plugin directory.");
    }
    for (const char *list = variable(search, fw_variables[FW_PLUGIN_SO], remedy);
         list != NULL && *list != '\0';) {
        const size_t length = strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s", (int)length, list);
        if (length > 0)
            add_file(search, FW_ORIGIN_NAMED, path);
        list += length + (list[length] == ':');
    }
}

static void take_only(struct fw_search *search, const char *path)
{
    for (size_t i = 0; i < FW_VARIABLE_COUNT; i++) {
        if (getenv(fw_variables[i]) != NULL)
            fw_refuse(&add(search, FW_IGNORED_VARIABLE, FW_ORIGIN_NAMED, fw_variables[i])->reason,
                      "this program chose its one plugin with HcommNicLoadOnly");
    }
    add_file(search, FW_ORIGIN_NAMED, path);
}

/* A file is tried once, at its last place, where it wins what it would have won. */
static void merge_names(struct fw_finding *findings)
{
    for (struct fw_finding *file = findings; file != NULL; file = file->next) {
        bool later = false;
        for (const struct fw_finding *other = findings; other != NULL; other = other->next) {
            if (other != file && other->kind == FW_CANDIDATE && fw_is_same_file(file, other) &&
                (later || file->kind == FW_NEAR_MISS))
                file->kind = FW_OTHER_NAME;
            later = later || other == file;
        }
    }
}

struct fw_search fw_discover(const char *only_path)
{
    struct fw_search search = {0};

    for (enum fw_variable i = 0; i < FW_VARIABLE_COUNT; i++)
        search.variable_hashes[i] = fw_variable_hash(i);
    if (only_path != NULL)
        take_only(&search, only_path);
    else
        search_everywhere(&search);
    variable(&search, "HCOMM_NIC_LAYERS", "");
    merge_names(search.first);
    return search;
}
