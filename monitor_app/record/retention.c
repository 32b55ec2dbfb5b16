/* Rotation between turns, and the thread that tidies up behind it. */
#include "retention.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kit_thread.h"
#include "mon_file.h"
#include "retention_layout.h"

enum {
    LEAST_PARTS_PER_LIMIT = 4
};

struct retention {
    char *run_dir;
    struct retention_options options;
    _Atomic uint64_t first_live_turn;
    _Atomic uint64_t headroom_bytes; /* what the live files may grow to before the thread runs again */
    bool rotates_late;               /* until the first rotation */
    int lock_fd;                     /* tells other controllers that this run is not finished */
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool pending;
    bool finishing;
};

/* Once the run's name leads elsewhere, what is there is not ours to touch. */
static bool is_in_place(const struct retention *retention)
{
    return mon_leads_to(AT_FDCWD, retention->run_dir, retention->lock_fd);
}

static bool prunes(const struct retention_options *options)
{
    return options->limit_bytes != 0 && !options->removes_nothing;
}

/* Only rotated files of a live run can go, so a limit needs rotation well below it. */
static uint64_t step_bytes(const struct retention_options *options)
{
    uint64_t most_bytes = options->limit_bytes / LEAST_PARTS_PER_LIMIT;
    bool capped = most_bytes != 0 && (options->rotate_bytes == 0 || options->rotate_bytes > most_bytes);
    return capped ? most_bytes : options->rotate_bytes;
}

void retention_make_room(const char *output_dir, const struct retention_options *options)
{
    if (prunes(options))
        retention_prune_folder(output_dir, options->limit_bytes - step_bytes(options));
}

static void *tidy(void *arg)
{
    struct retention *retention = arg;
    const struct retention_options *options = &retention->options;
    for (;;) {
        pthread_mutex_lock(&retention->mutex);
        while (!retention->pending && !retention->finishing)
            pthread_cond_wait(&retention->changed, &retention->mutex);
        bool last = retention->finishing;
        retention->pending = false;
        pthread_mutex_unlock(&retention->mutex);

        uint64_t end_turn = last ? RETENTION_ALL_TURNS : retention->first_live_turn;
        uint64_t headroom_bytes = last ? 0 : retention->headroom_bytes;
        retention_compress_parts(retention->run_dir, retention->lock_fd);
        if (prunes(options) && is_in_place(retention))
            retention_prune(retention->run_dir, end_turn,
                            options->limit_bytes > headroom_bytes ? options->limit_bytes - headroom_bytes
                                                                  : 0);
        if (last)
            return NULL;
    }
}

static void raise_flag(struct retention *retention, bool *flag)
{
    pthread_mutex_lock(&retention->mutex);
    *flag = true;
    pthread_cond_signal(&retention->changed);
    pthread_mutex_unlock(&retention->mutex);
}

static bool start_thread(struct retention *retention, struct mon_error *err)
{
    int cause = kit_start_thread(&retention->thread, tidy, retention);
    return cause == 0 || mon_fail(err, "cannot start the retention thread: %s", strerror(cause));
}

static void destroy(struct retention *retention)
{
    if (retention->lock_fd >= 0)
        close(retention->lock_fd);
    pthread_cond_destroy(&retention->changed);
    pthread_mutex_destroy(&retention->mutex);
    free(retention->run_dir);
    free(retention);
}

struct retention *retention_start(const char *run_dir, const struct retention_options *options,
                                  struct mon_error *err)
{
    struct retention *retention = mon_calloc(1, sizeof(*retention));
    retention->run_dir = mon_strdup(run_dir);
    retention->options = *options;
    retention->headroom_bytes = step_bytes(options);
    retention->rotates_late = options->rotates_late;
    retention->pending = true;
    pthread_mutex_init(&retention->mutex, NULL);
    pthread_cond_init(&retention->changed, NULL);

    retention->lock_fd = open(run_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (retention->lock_fd < 0) {
        mon_error_set(err, "cannot open %s: %s", run_dir, strerror(errno));
    } else if (flock(retention->lock_fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        mon_error_set(err, "%s is being removed by another controller", run_dir);
    } else if (retention_write_mark(run_dir, 0, options->limit_bytes != 0, err) &&
               start_thread(retention, err)) {
        return retention;
    }
    destroy(retention);
    return NULL;
}

/* A table that has no header yet stays, so that a reader can tell in which part its rows begin. */
static bool move_file(const struct retention *retention, const char *part_dir,
                      const struct retention_file *file, struct mon_error *err)
{
    int fd = retention->lock_fd;
    char *to = mon_format("%s/%s", part_dir, file->name);
    struct stat status;
    bool found = fstatat(fd, file->name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    bool ok = found || errno == ENOENT;
    if (found && (status.st_size != 0 || !file->has_header))
        ok = mon_make_parents_at(fd, to) && renameat(fd, file->name, fd, to) == 0;
    if (!ok)
        mon_error_set(err, "cannot move %s/%s to %s: %s", retention->run_dir, file->name, to,
                      strerror(errno));
    free(to);
    return ok;
}

static bool is_time_to_rotate(struct retention *retention)
{
    const char *run_dir = retention->run_dir;
    uint64_t limit_bytes = retention->options.limit_bytes;
    uint64_t step = step_bytes(&retention->options);
    if (!retention->rotates_late)
        return step != 0 && retention_turn_file_bytes(run_dir) >= step;
    if (limit_bytes == 0)
        return false;
    if (retention_unrotated_bytes(run_dir) > limit_bytes) {
        mon_log_warning("%s has outgrown retention.limit, so its turns move to rotated/ from now on",
                        run_dir);
        return true;
    }
    /* Earlier runs give way as this one grows. */
    uint64_t live_bytes = retention_turn_file_bytes(run_dir);
    if (live_bytes >= retention->headroom_bytes) {
        retention->headroom_bytes = live_bytes + step;
        raise_flag(retention, &retention->pending);
    }
    return false;
}

bool retention_after_turn(struct retention *retention, uint64_t turn, bool *rotated, struct mon_error *err)
{
    const char *run_dir = retention->run_dir;
    *rotated = is_time_to_rotate(retention);
    if (!*rotated)
        return true;

    char *part_dir = retention_part_path(".", (struct retention_part){retention->first_live_turn, turn});
    bool ok = true;
    for (size_t i = 0; ok && i < RETENTION_FILE_COUNT; i++)
        ok = move_file(retention, part_dir, &retention_files[i], err);
    free(part_dir);
    retention->rotates_late = false;
    retention->headroom_bytes = step_bytes(&retention->options);
    retention->first_live_turn = turn + 1;
    if (ok && !is_in_place(retention))
        ok = mon_fail(err, "%s was removed, renamed or replaced while it rotated", run_dir);
    if (!ok || !retention_write_mark(run_dir, turn + 1, retention->options.limit_bytes != 0, err))
        return false;
    raise_flag(retention, &retention->pending);
    return true;
}

void retention_finish(struct retention *retention)
{
    if (retention == NULL)
        return;
    raise_flag(retention, &retention->finishing);
    pthread_join(retention->thread, NULL);
    destroy(retention);
}
