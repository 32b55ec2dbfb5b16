#include "fw_discover.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fw_log.h"
#include "kit_base.h"

static int is_library(const struct dirent *entry)
{
    const size_t length = strlen(entry->d_name);
    return length >= 3 && strcmp(entry->d_name + length - 3, ".so") == 0;
}

/* Bytewise, as upstream: the locale must not choose the winner. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* False if there is no such folder. */
static bool scan(const char *parent, const char *child, enum fw_origin origin, fw_visitor visit,
                 void *argument)
{
    char folder[PATH_MAX];
    char path[PATH_MAX + NAME_MAX + 1];
    struct dirent **entries = NULL;

    const bool fits = snprintf(folder, sizeof folder, "%s/%s", parent, child) < (int)sizeof folder;
    const int count = fits ? scandir(folder, &entries, is_library, compare_names) : -1;
    if (count < 0) {
        const int error = fits ? errno : ENAMETOOLONG;
        const bool absent = error == ENOENT || error == ENOTDIR;
        fw_log(absent ? HCOMM_NIC_LOG_INFO : HCOMM_NIC_LOG_WARNING, "plugin directory %s is unavailable: %s.",
               folder, kit_strerror(error));
        return !absent;
    }
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        visit(path, origin, argument);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static bool cut_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash != NULL)
        *slash = '\0';
    return slash != NULL;
}

#ifdef HCOMM_NIC_STATIC
/* A program is at the top of a build tree, or in the bin/ of an installation. */
static void scan_own_folder(fw_visitor visit, void *argument)
{
    char here[PATH_MAX];
    if (realpath("/proc/self/exe", here) != NULL && cut_last_name(here) &&
        !scan(here, "lib/hcomm_plugin", FW_ORIGIN_OWN_FOLDER, visit, argument) && cut_last_name(here))
        scan(here, "lib/hcomm_plugin", FW_ORIGIN_OWN_FOLDER, visit, argument);
}
#else
static char library_folder[PATH_MAX];

/* At load, since the library's name may be relative to a working directory that later changes. */
__attribute__((constructor)) static void find_library_folder(void)
{
    Dl_info self;
    if (dladdr(library_folder, &self) == 0 || realpath(self.dli_fname, library_folder) == NULL ||
        !cut_last_name(library_folder))
        library_folder[0] = '\0';
}

static void scan_own_folder(fw_visitor visit, void *argument)
{
    if (library_folder[0] != '\0')
        scan(library_folder, "hcomm_plugin", FW_ORIGIN_OWN_FOLDER, visit, argument);
}
#endif

static void visit_named(const char *list, fw_visitor visit, void *argument)
{
    char path[PATH_MAX + 1]; /* one more than open() takes, so that it refuses a name that was cut */

    while (*list != '\0') {
        const size_t length = strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s", (int)length, list);
        if (length > 0)
            visit(path, FW_ORIGIN_NAMED, argument);
        list += length + (list[length] == ':');
    }
}

void fw_discover(fw_visitor visit, void *argument)
{
    const char *home = secure_getenv("ASCEND_HOME_PATH");
    const char *named = secure_getenv("HCOMM_NIC_PLUGIN_SO");

    scan_own_folder(visit, argument);
    if (home != NULL && *home != '\0')
        scan(home, "hcomm_plugin", FW_ORIGIN_ASCEND_HOME, visit, argument);
    else
        fw_log(HCOMM_NIC_LOG_INFO, "ASCEND_HOME_PATH is empty, skip default plugin directory.");
    if (named != NULL)
        visit_named(named, visit, argument);
}
