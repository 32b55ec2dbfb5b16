/* One stream over the rotated parts of a file and its live end. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "retention.h"
#include "retention_layout.h"

enum {
    BUFFER_BYTES = 128 * 1024,
    MAX_HEADER_BYTES = 16 * 1024 * 1024,
};

struct text {
    char *bytes;
    size_t size;
};

struct joined {
    char **paths;
    size_t count;
    size_t next;
    gzFile current;
    gzFile live; /* opened first, so that a rotation while we read cannot take its turns away */
    bool has_header;
    struct text header;  /* the one in force */
    size_t header_given; /* how much of it the reader has had */
};

static gzFile open_one(const char *path)
{
    gzFile file = gzopen(path, "rbe");
    if (file == NULL && errno == ENOENT) {
        char *compressed = mon_format("%s.gz", path);
        file = gzopen(compressed, "rbe");
        int cause = errno;
        free(compressed);
        errno = cause;
    }
    if (file != NULL)
        gzbuffer(file, BUFFER_BYTES);
    return file;
}

static struct text read_line(gzFile file)
{
    struct text line = {NULL, 0};
    size_t capacity = 0;
    for (int byte = 0; byte != '\n' && line.size < MAX_HEADER_BYTES && (byte = gzgetc(file)) >= 0;) {
        if (line.size == capacity) {
            capacity = capacity * 2 + 256;
            line.bytes = mon_realloc(line.bytes, capacity, 1);
        }
        line.bytes[line.size++] = (char)byte;
    }
    return line;
}

/* A header that repeats the one in force is dropped; one that differs is for the reader to see. */
static void take_header(struct joined *joined)
{
    struct text line = read_line(joined->current);
    if (line.size == 0 ||
        (line.size == joined->header.size && memcmp(line.bytes, joined->header.bytes, line.size) == 0)) {
        free(line.bytes);
        return;
    }
    free(joined->header.bytes);
    joined->header = line;
    joined->header_given = 0;
}

static bool open_next(struct joined *joined)
{
    if (joined->next < joined->count) {
        joined->current = open_one(joined->paths[joined->next++]);
    } else {
        joined->current = joined->live;
        joined->live = NULL;
    }
    if (joined->current == NULL)
        return false;
    if (joined->has_header)
        take_header(joined);
    return true;
}

static ssize_t read_joined(void *cookie, char *buffer, size_t size)
{
    struct joined *joined = cookie;
    for (;;) {
        size_t left = joined->header.size - joined->header_given;
        if (left != 0) {
            left = left < size ? left : size;
            memcpy(buffer, joined->header.bytes + joined->header_given, left);
            joined->header_given += left;
            return (ssize_t)left;
        }
        if (joined->current == NULL) {
            if (joined->next == joined->count && joined->live == NULL)
                return 0;
            if (!open_next(joined))
                return -1;
            continue;
        }
        int got = gzread(joined->current, buffer, size < INT_MAX ? (unsigned)size : INT_MAX);
        if (got > 0)
            return got;
        bool whole = gzclose(joined->current) == Z_OK && got == 0;
        joined->current = NULL;
        if (!whole) {
            errno = EIO;
            return -1;
        }
    }
}

static int close_joined(void *cookie)
{
    struct joined *joined = cookie;
    if (joined->current != NULL)
        gzclose(joined->current);
    if (joined->live != NULL)
        gzclose(joined->live);
    for (size_t i = 0; i < joined->count; i++)
        free(joined->paths[i]);
    free(joined->paths);
    free(joined->header.bytes);
    free(joined);
    return 0;
}

static bool exists(const char *path)
{
    char *compressed = mon_format("%s.gz", path);
    bool found = access(path, F_OK) == 0 || access(compressed, F_OK) == 0;
    free(compressed);
    return found;
}

static void add_parts(struct joined *joined, const char *run_dir, const char *name, uint64_t turns,
                      uint64_t *first_turn)
{
    size_t count = 0;
    struct retention_part *parts = retention_list_parts(run_dir, &count);
    joined->paths = mon_calloc(count, sizeof(*joined->paths));
    for (size_t i = 0; i < count; i++) {
        if (turns != 0 && parts[count - 1].last_turn - parts[i].last_turn >= turns)
            continue;
        char *part_dir = retention_part_path(run_dir, parts[i]);
        char *path = mon_format("%s/%s", part_dir, name);
        free(part_dir);
        if (!exists(path)) {
            free(path);
            continue;
        }
        if (joined->count == 0)
            *first_turn = parts[i].first_turn;
        joined->paths[joined->count++] = path;
    }
    free(parts);
}

FILE *retention_open_tail(const char *run_dir, const char *name, uint64_t turns, uint64_t *first_turn)
{
    if (retention_read_mark(run_dir, first_turn) == RETENTION_MARK_OTHER_FORMAT) {
        mon_log_error("%s/" RETENTION_MARK " is not retention format 1; use the release that wrote it",
                      run_dir);
        errno = EPROTONOSUPPORT;
        return NULL;
    }
    struct joined *joined = mon_calloc(1, sizeof(*joined));
    for (size_t i = 0; i < RETENTION_FILE_COUNT; i++) {
        if (strcmp(name, retention_files[i].name) == 0) {
            joined->has_header = retention_files[i].has_header;
            add_parts(joined, run_dir, name, turns, first_turn);
            break;
        }
    }
    char *path = mon_format("%s/%s", run_dir, name);
    joined->live = open_one(path);
    int cause = errno;
    free(path);

    FILE *stream = NULL;
    if (joined->live != NULL || (joined->count != 0 && cause == ENOENT)) {
        stream =
            fopencookie(joined, "r", (cookie_io_functions_t){.read = read_joined, .close = close_joined});
        cause = errno;
    }
    if (stream == NULL) {
        close_joined(joined);
        errno = cause;
    }
    return stream;
}

FILE *retention_open(const char *run_dir, const char *name)
{
    uint64_t first_turn = 0;
    return retention_open_tail(run_dir, name, 0, &first_turn);
}
