/* SPDX-License-Identifier: Apache-2.0 */
/* A stage is a hidden folder inside its destination, and so on the same file system. It holds new/ and old/.
 */
#include "mon_stage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mon_file.h"

#define STAGE_PREFIX ".hcomm-stage-"

enum {
    MAX_OPEN_FOLDERS = 4 /* a stage is no deeper */
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
static volatile sig_atomic_t held_signal;

struct mon_stage {
    char *folder;
    char *root;
    char *fresh;
    int root_fd; /* locked, which tells a stage in use from one whose process was killed */
    bool made_folder;
    bool holds_earlier; /* files that could not be put back */
    struct sigaction before[MON_COUNT(ending_signals)];
};

static const struct mon_stage *current;

static void hold_signal(int number)
{
    held_signal = number;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void remove_stage(const struct mon_stage *stage)
{
    if (stage->fresh != NULL && !stage->holds_earlier)
        remove_tree(stage->root);
    if (stage->made_folder)
        rmdir(stage->folder); /* only if nothing came of it */
}

/* For when memory runs out. */
static void remove_current(void)
{
    if (current != NULL)
        remove_stage(current);
}

static int is_stage(const struct dirent *entry)
{
    return strncmp(entry->d_name, STAGE_PREFIX, strlen(STAGE_PREFIX)) == 0;
}

/* One with no new/ may not be locked yet, and one with an old/ may have the only copy of a file. */
static void remove_abandoned(const char *folder)
{
    struct dirent **entries = NULL;
    for (int i = scandir(folder, &entries, is_stage, NULL); i-- > 0;) {
        char *root = mon_format("%s/%s", folder, entries[i]->d_name);
        int fd = open(root, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && faccessat(fd, "new", F_OK, 0) == 0 && faccessat(fd, "old", F_OK, 0) != 0 &&
            flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(root);
        if (fd >= 0)
            close(fd);
        free(root);
        free(entries[i]);
    }
    free(entries);
}

static bool make_root(struct mon_stage *stage, struct mon_error *err)
{
    if (stage->folder[0] == '\0')
        return mon_fail(err, "the name of the folder to write in is empty");
    stage->made_folder = mon_is_absent(stage->folder);
    if (!mon_make_directories(stage->folder, 0755, err))
        return false;
    remove_abandoned(stage->folder);
    char *fresh = mon_format("%s/new", stage->root);
    if (mkdtemp(stage->root) == NULL) {
        free(fresh);
    } else {
        stage->fresh = memcpy(fresh, stage->root, strlen(stage->root));
        stage->root_fd = open(stage->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (stage->root_fd >= 0)
        flock(stage->root_fd, LOCK_SH | LOCK_NB);
    return (stage->root_fd >= 0 && mkdirat(stage->root_fd, "new", 0755) == 0) ||
           mon_fail(err, "cannot write in %s: %s", stage->folder, strerror(errno));
}

struct mon_stage *mon_stage_begin(const char *folder, struct mon_error *err)
{
    struct mon_stage *stage = mon_calloc(1, sizeof(*stage));
    stage->folder = mon_strdup(folder);
    stage->root = mon_format("%s/" STAGE_PREFIX "XXXXXX", folder);
    stage->root_fd = -1;
    static bool registered;
    registered = registered || at_quick_exit(remove_current) == 0;
    current = stage;
    held_signal = 0;
    for (size_t i = 0; i < MON_COUNT(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &stage->before[i]);
        if (stage->before[i].sa_handler == SIG_DFL)
            sigaction(ending_signals[i], &(struct sigaction){.sa_handler = hold_signal}, NULL);
    }
    if (make_root(stage, err))
        return stage;
    mon_stage_end(stage, false, NULL, 0, err);
    return NULL;
}

const char *mon_stage_path(const struct mon_stage *stage)
{
    return stage->fresh;
}

bool mon_stage_go_on(struct mon_error *err)
{
    return held_signal == 0 || mon_fail(err, "%s", strsignal(held_signal));
}

/* One name, on its way. Nothing is allocated once files move, since a lack of memory ends the process. */
struct move {
    const char *name;
    char *parent; /* its folder, or NULL */
    char *fresh;  /* from the stage's root, as is `saved` */
    char *saved;
    bool is_saved;
    bool is_placed;
};

/* The type is 0 for no file. */
static bool look_at(int dir_fd, const char *path, mode_t *mode)
{
    struct stat status;
    bool found = fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
    *mode = found ? status.st_mode : 0;
    return found || errno == ENOENT;
}

/* Returns why not, or NULL. */
static const char *move_in(int root_fd, int folder_fd, struct move *move)
{
    mode_t fresh = 0;
    mode_t parent = 0;
    mode_t earlier = 0;
    const char *name = move->name;
    bool ok = look_at(root_fd, move->fresh, &fresh) &&
              (move->parent == NULL || look_at(folder_fd, move->parent, &parent));
    /* What a link leads to may be another run's. */
    if (ok && parent != 0 && !S_ISDIR(parent))
        return fresh != 0 ? "a link or a file is in the place of its folder" : NULL;
    if (!ok || !look_at(folder_fd, name, &earlier))
        return strerror(errno);
    if (S_ISDIR(earlier))
        return fresh != 0 ? strerror(EISDIR) : NULL;
    if (fresh != 0 && S_ISREG(earlier) && (fresh & ~earlier & ACCESSPERMS) != 0 &&
        fchmodat(root_fd, move->fresh, fresh & earlier & ACCESSPERMS, 0) != 0)
        return strerror(errno);
    if (earlier != 0) {
        /* With a second link, readers never find the name missing. */
        move->is_saved = mon_make_parents_at(root_fd, move->saved) &&
                         ((fresh != 0 && linkat(folder_fd, name, root_fd, move->saved, 0) == 0) ||
                          renameat(folder_fd, name, root_fd, move->saved) == 0);
        if (!move->is_saved)
            return strerror(errno);
    }
    move->is_placed = fresh != 0 && mon_make_parents_at(folder_fd, name) &&
                      renameat(root_fd, move->fresh, folder_fd, name) == 0;
    return fresh == 0 || move->is_placed ? NULL : strerror(errno);
}

static bool move_back(int root_fd, int folder_fd, const struct move *move)
{
    if (move->is_saved)
        return renameat(root_fd, move->saved, folder_fd, move->name) == 0;
    if (move->is_placed)
        unlinkat(folder_fd, move->name, 0);
    return true;
}

static bool commit(struct mon_stage *stage, const char *const *names, size_t count, struct mon_error *err)
{
    /* Writers make their folders anew, so files may be split between two stages. */
    if (!mon_leads_to(AT_FDCWD, stage->root, stage->root_fd))
        return mon_fail(err, "%s was removed, renamed or replaced while it was written", stage->folder);
    int folder_fd = openat(stage->root_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return mon_fail(err, "cannot write in %s: %s", stage->folder, strerror(errno));
    struct move *moves = mon_calloc(count, sizeof(*moves));
    for (size_t i = 0; i < count; i++)
        moves[i] = (struct move){.name = names[i],
                                 .parent = strchr(names[i], '/') != NULL
                                               ? mon_format("%.*s", (int)strcspn(names[i], "/"), names[i])
                                               : NULL,
                                 .fresh = mon_format("new/%s", names[i]),
                                 .saved = mon_format("old/%s", names[i])};
    const char *cause = NULL;
    for (size_t i = 0; cause == NULL && i < count; i++) {
        if ((cause = move_in(stage->root_fd, folder_fd, &moves[i])) != NULL)
            mon_error_set(err, "cannot write %s/%s: %s", stage->folder, names[i], cause);
    }
    for (size_t i = 0; cause != NULL && i < count; i++)
        stage->holds_earlier |= !move_back(stage->root_fd, folder_fd, &moves[i]);
    /* Under new/, what is no longer needed goes with the next stage, should this one's removal fail. */
    if (!stage->holds_earlier)
        renameat(stage->root_fd, "old", stage->root_fd, "new/" STAGE_PREFIX "old");
    for (size_t i = 0; i < count; i++) {
        if (moves[i].parent != NULL)
            unlinkat(folder_fd, moves[i].parent, AT_REMOVEDIR);
        free(moves[i].parent);
        free(moves[i].fresh);
        free(moves[i].saved);
    }
    free(moves);
    close(folder_fd);
    return cause == NULL;
}

static void name_final_paths(const struct mon_stage *stage, struct mon_error *err)
{
    const char *hidden = stage->fresh + strlen(stage->folder);
    for (char *at; (at = strstr(err->text, hidden)) != NULL;)
        memmove(at, at + strlen(hidden), strlen(at + strlen(hidden)) + 1);
}

bool mon_stage_end(struct mon_stage *stage, bool written, const char *const *names, size_t count,
                   struct mon_error *err)
{
    if (stage == NULL)
        return false;
    bool ok = written && mon_stage_go_on(err) && commit(stage, names, count, err);
    if (!ok && stage->fresh != NULL)
        name_final_paths(stage, err);
    if (stage->holds_earlier)
        mon_log_warning("some earlier files could not be put back, and are in %s/old", stage->root);
    remove_stage(stage);
    current = NULL;
    if (stage->root_fd >= 0)
        close(stage->root_fd);
    for (size_t i = 0; i < MON_COUNT(ending_signals); i++)
        sigaction(ending_signals[i], &stage->before[i], NULL);
    free(stage->fresh);
    free(stage->root);
    free(stage->folder);
    free(stage);
    if (held_signal != 0)
        raise(held_signal);
    return ok;
}
