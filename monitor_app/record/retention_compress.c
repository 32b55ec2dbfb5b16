/* Compression of rotated files. At every moment each of them exists whole, plain or as .gz. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "retention_layout.h"

enum {
    CHUNK_BYTES = 256 * 1024
};

static bool copy_compressed(int from_fd, int to_fd)
{
    int stream_fd = fcntl(to_fd, F_DUPFD_CLOEXEC, 0);
    /* The fastest level: the controller's CPU time matters more than the last fifth of the size. */
    gzFile stream = stream_fd >= 0 ? gzdopen(stream_fd, "wb1") : NULL;
    if (stream == NULL) {
        if (stream_fd >= 0)
            close(stream_fd);
        return false;
    }
    char *chunk = mon_calloc(CHUNK_BYTES, 1);
    ssize_t got;
    do {
        got = read(from_fd, chunk, CHUNK_BYTES);
    } while (got > 0 && gzwrite(stream, chunk, (unsigned)got) == got);
    free(chunk);
    return gzclose(stream) == Z_OK && got == 0 && fsync(to_fd) == 0;
}

/* Through `run_fd`, so that a copy which takes the run's name meanwhile is not touched. */
static void compress_file(const char *run_dir, int run_fd, const char *path)
{
    int from_fd = openat(run_fd, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from_fd < 0)
        return;
    char *temporary = mon_format("%s.gz.tmp", path);
    char *finished = mon_format("%s.gz", path);
    int to_fd = openat(run_fd, temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (to_fd >= 0 && copy_compressed(from_fd, to_fd) && renameat(run_fd, temporary, run_fd, finished) == 0) {
        unlinkat(run_fd, path, 0);
    } else {
        mon_log_warning("cannot compress %s%s: %s; it stays as it is", run_dir, path + 1, strerror(errno));
        unlinkat(run_fd, temporary, 0);
    }
    if (to_fd >= 0)
        close(to_fd);
    close(from_fd);
    free(finished);
    free(temporary);
}

void retention_compress_parts(const char *run_dir, int run_fd)
{
    size_t count = 0;
    struct retention_part *parts = retention_list_parts(run_dir, &count);
    for (size_t i = 0; i < count; i++) {
        char *part_dir = retention_part_path(".", parts[i]);
        for (size_t j = 0; j < RETENTION_FILE_COUNT; j++) {
            char *path = mon_format("%s/%s", part_dir, retention_files[j].name);
            compress_file(run_dir, run_fd, path);
            free(path);
        }
        free(part_dir);
    }
    free(parts);
}
