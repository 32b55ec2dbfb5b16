#include "mon_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool_draft.h"
#include "tool_text.h"

bool mon_read_file(const char *path, size_t max_bytes, char **data, size_t *size, struct mon_error *err)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return mon_fail(err, "cannot read %s: %s", path, strerror(errno));
    struct tool_text text;
    int cause = tool_text_read(file, max_bytes, &text);
    fclose(file);
    if (cause == 0 || cause == ENOMEM) {
        *data = mon_allocated(cause == 0 ? text.owned : NULL);
        *size = text.size;
        return true;
    }
    free(text.owned);
    return cause == EFBIG ? mon_fail(err, "%s is larger than the limit of %zu bytes", path, max_bytes)
                          : mon_fail(err, "cannot read %s: %s", path, strerror(cause));
}

bool mon_write_all(int fd, const void *data, size_t size)
{
    const char *next = data;
    while (size > 0) {
        ssize_t written = write(fd, next, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return false;
        next += written;
        size -= (size_t)written;
    }
    return true;
}

static bool write_aside(const char *path, const void *data, size_t size, mode_t mode,
                        enum tool_existing existing, struct mon_error *err)
{
    struct tool_draft draft;
    if (tool_draft_open(&draft, path, mode)) {
        /* Past the stream's buffer, which would keep a copy of a key. */
        if (!mon_write_all(fileno(draft.file), data, size))
            tool_draft_discard(&draft);
        else if (tool_draft_commit(&draft, existing))
            return true;
    }
    int cause = errno;
    mon_error_set(err, "cannot write %s: %s", path, strerror(cause));
    errno = cause;
    return false;
}

bool mon_write_file(const char *path, const void *data, size_t size, mode_t mode, struct mon_error *err)
{
    return write_aside(path, data, size, mode, TOOL_REPLACE, err);
}

bool mon_create_file(const char *path, const void *data, size_t size, mode_t mode, struct mon_error *err)
{
    return write_aside(path, data, size, mode, TOOL_REFUSE, err);
}

bool mon_is_absent(const char *path)
{
    return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

bool mon_leads_to(int dir_fd, const char *path, int fd)
{
    struct stat named;
    struct stat held;
    return fstat(fd, &held) == 0 && fstatat(dir_fd, path, &named, 0) == 0 && named.st_dev == held.st_dev &&
           named.st_ino == held.st_ino;
}

bool mon_make_parents_at(int dir_fd, const char *path)
{
    char partial[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        snprintf(partial, sizeof(partial), "%.*s", (int)(slash - path), path);
        if (mkdirat(dir_fd, partial, 0755) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

bool mon_make_directories(const char *path, mode_t mode, struct mon_error *err)
{
    char *partial = mon_format("%s/", path);
    bool ok = true;
    for (char *slash = strchr(partial + 1, '/'); ok && slash != NULL; slash = strchr(slash + 1, '/')) {
        struct stat status;
        *slash = '\0';
        if (mkdir(partial, mode) != 0) {
            int cause = errno == EEXIST ? ENOTDIR : errno;
            if (stat(partial, &status) != 0 || !S_ISDIR(status.st_mode))
                ok = mon_fail(err, "cannot create the directory %s: %s", partial, strerror(cause));
        }
        *slash = '/';
    }
    free(partial);
    return ok;
}

char *mon_beside_program(const char *relative)
{
    char program[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", program, sizeof(program) - 1);
    program[length > 0 ? length : 0] = '\0';
    char *slash = strrchr(program, '/');
    if (slash == NULL)
        return mon_strdup(relative);
    *slash = '\0';
    return mon_format("%s/%s", program, relative);
}

char *mon_expand_home(const char *path)
{
    if (path[0] != '~' || (path[1] != '/' && path[1] != '\0'))
        return mon_strdup(path);
    const char *home = getenv("HOME");
    if (home == NULL || *home == '\0') {
        const struct passwd *user = getpwuid(getuid());
        home = user != NULL ? user->pw_dir : "/";
    }
    return mon_format("%s%s", home, path + 1);
}
