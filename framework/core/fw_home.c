/* SPDX-License-Identifier: Apache-2.0 */
#include "fw_home.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_NAMES = 16 /* of one file, on the way through links; a library's versions alone take three */
};

static char names[MAX_NAMES][PATH_MAX]; /* each is the target of the one before */
static size_t name_count;
static char real_name[PATH_MAX];
static int real_name_error;

/* Leaves `path` empty if it does not fit. */
static bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    const char *start = name[0] == '/' ? "" : folder;
    const char *slash = name[0] == '/' || strcmp(folder, "/") == 0 ? "" : "/";

    if (snprintf(path, PATH_MAX, "%s%s%s", start, slash, name) < PATH_MAX)
        return true;
    path[0] = '\0';
    return false;
}

/* By the text, since bin/ may itself be a link, whose ".." is in another prefix. `path` is absolute. */
static void go_up(char path[PATH_MAX])
{
    for (char *slash; (slash = strrchr(path, '/')) != NULL;) {
        const bool names_nothing = strcmp(slash, "/") == 0 || strcmp(slash, "/.") == 0;
        if (strcmp(slash, "/..") == 0) {
            snprintf(slash, (size_t)(path + PATH_MAX - slash), "/../..");
            return;
        }
        slash[slash == path] = '\0';
        if (!names_nothing || slash == path)
            return;
    }
}

#ifdef HCOMM_NIC_STATIC
static const char *find_own_file(void)
{
    const char *run_as = (const char *)getauxval(AT_EXECFN);
    struct stat named, running;

    if (readlink("/proc/self/exe", real_name, sizeof real_name - 1) < 0)
        real_name_error = errno;
    /* For an interpreter the name is its script's. */
    return run_as != NULL && stat(run_as, &named) == 0 && stat("/proc/self/exe", &running) == 0 &&
                   named.st_dev == running.st_dev && named.st_ino == running.st_ino
               ? run_as
               : NULL;
}

/* A program is at the top of a build tree, or in the bin/ of an installation. */
static const char *place_from(char base[PATH_MAX])
{
    static const char place[] = "lib/hcomm_plugin";
    char folder[PATH_MAX];

    if (!join(folder, base, place) || (access(folder, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)))
        go_up(base);
    return place;
}

static bool caller_chose_the_name(void)
{
    return getauxval(AT_SECURE) != 0;
}
#else
static const char *find_own_file(void)
{
    Dl_info self;

    if (dladdr(names, &self) != 0 && realpath(self.dli_fname, real_name) != NULL)
        return self.dli_fname;
    real_name_error = errno != 0 ? errno : ENOENT;
    return NULL;
}

static const char *place_from(const char *base)
{
    (void)base;
    return "hcomm_plugin";
}

/* For a privileged program the dynamic loader takes no path from the caller. */
static bool caller_chose_the_name(void)
{
    return false;
}
#endif

/* At load, since the name may be relative to a working directory that later changes. */
__attribute__((constructor(101))) static void remember_names(void)
{
    const int saved_errno = errno;
    const char *name = find_own_file();
    char here[PATH_MAX] = "";

    if (name != NULL && (name[0] == '/' || getcwd(here, sizeof here) != NULL))
        join(names[0], here, name);
    errno = saved_errno;
}

const char *fw_reached_name(void)
{
    return names[0];
}

static void follow_links(void)
{
    char folder[PATH_MAX], target[PATH_MAX];
    size_t count = names[0][0] != '\0';

    while (count > 0 && count < MAX_NAMES) {
        const ssize_t length = readlink(names[count - 1], target, sizeof target - 1);
        if (length <= 0)
            break;
        target[length] = '\0';
        memcpy(folder, names[count - 1], sizeof folder);
        go_up(folder);
        if (!join(names[count], folder, target))
            break;
        count++;
    }
    name_count = count;
}

/* Making a link to us, as in /tmp, must not let somebody else put code into the process. */
static const char *distrust_of(const char *base)
{
    struct stat status;

    if (caller_chose_the_name())
        return "this program is privileged, and anyone can make a link to it";
    if (stat(base, &status) != 0 || (status.st_mode & S_IWOTH) != 0)
        return "it is beside a link to us, in a folder that anyone can write to";
    return NULL;
}

static void visit_beside(const char *name, bool real, HcommNicFolderVisitor *visit, void *argument)
{
    char base[PATH_MAX], real_base[PATH_MAX], folder[PATH_MAX];

    memcpy(base, name, sizeof base);
    go_up(base);
    const char *place = place_from(base);
    if (!join(folder, !real && realpath(base, real_base) != NULL ? real_base : base, place))
        return;
    const char *distrust = real ? NULL : distrust_of(base);
    if (distrust == NULL || access(folder, F_OK) == 0)
        visit(folder, distrust, argument);
}

bool fw_visit_own_folders(HcommNicFolderVisitor *visit, void *argument)
{
    static pthread_once_t followed = PTHREAD_ONCE_INIT;

    pthread_once(&followed, follow_links);
    errno = real_name_error;
    if (real_name_error != 0)
        return false;
    visit_beside(real_name, true, visit, argument);
    for (size_t i = name_count; i-- > 0;)
        visit_beside(names[i], false, visit, argument);
    return true;
}
