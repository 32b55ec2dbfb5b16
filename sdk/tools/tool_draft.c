/* SPDX-License-Identifier: Apache-2.0 */
#include "tool_draft.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A name is taken by another thread, by a killed process, or by one with our id in another container. */
enum {
    MAX_NAMES = 10000
};

static int create_aside(struct tool_draft *draft, mode_t mode)
{
    const char *slash = strrchr(draft->path, '/');
    int folder_bytes = slash != NULL ? (int)(slash - draft->path) + 1 : 0;
    for (int number = 0; number < MAX_NAMES; number++) {
        if (snprintf(draft->aside, sizeof(draft->aside), "%.*s.hcomm-%ld-%d.tmp", folder_bytes, draft->path,
                     (long)getpid(), number) >= (int)sizeof(draft->aside)) {
            errno = ENAMETOOLONG;
            break;
        }
        int fd = open(draft->aside, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    return -1;
}

bool tool_draft_open(struct tool_draft *draft, const char *path, mode_t mode)
{
    struct stat earlier;
    if (stat(path, &earlier) == 0 && S_ISREG(earlier.st_mode))
        mode &= earlier.st_mode;
    draft->path = path;
    int fd = create_aside(draft, mode);
    draft->file = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (fd >= 0 && draft->file == NULL) {
        int cause = errno;
        close(fd);
        unlink(draft->aside);
        errno = cause;
    }
    return draft->file != NULL;
}

void tool_draft_discard(struct tool_draft *draft)
{
    int cause = errno;
    if (draft->file != NULL)
        fclose(draft->file);
    draft->file = NULL;
    unlink(draft->aside);
    errno = cause;
}

static bool take_free_name(const struct tool_draft *draft)
{
    if (renameat2(AT_FDCWD, draft->aside, AT_FDCWD, draft->path, RENAME_NOREPLACE) == 0)
        return true;
    /* NFS lacks that flag, as FAT lacks links. */
    if ((errno != EINVAL && errno != ENOSYS) || link(draft->aside, draft->path) != 0)
        return false;
    unlink(draft->aside);
    return true;
}

bool tool_draft_commit(struct tool_draft *draft, enum tool_existing existing)
{
    FILE *file = draft->file;
    bool ok = !ferror(file) && fflush(file) == 0;
    /* After a power cut, an empty file must not stand for an earlier one, or block the name for good. */
    if (ok && (existing == TOOL_REFUSE || access(draft->path, F_OK) == 0))
        ok = fsync(fileno(file)) == 0 || errno == EINVAL;
    if (ok) {
        draft->file = NULL;
        ok = fclose(file) == 0 &&
             (existing == TOOL_REPLACE ? rename(draft->aside, draft->path) == 0 : take_free_name(draft));
    }
    if (!ok)
        tool_draft_discard(draft);
    return ok;
}

bool tool_is_same_file(const char *one, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
