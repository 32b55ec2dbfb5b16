/* One stream over the rotated parts of a file and its live end. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "mon_file.h"
#include "retention.h"
#include "retention_layout.h"

enum {
    BUFFER_BYTES = 128 * 1024,
    MAX_ATTEMPTS = 100,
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
    gzFile live; /* opened at once, so that a rotation while we read cannot take its turns away */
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
        int status = Z_OK;
        int cause = errno;
        gzerror(joined->current, &status);
        bool whole = gzclose(joined->current) == Z_OK && got == 0;
        joined->current = NULL;
        if (!whole) {
            errno = status == Z_ERRNO ? cause : status == Z_MEM_ERROR ? ENOMEM : EBADMSG;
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
    bool found = !mon_is_absent(path) || !mon_is_absent(compressed);
    free(compressed);
    return found;
}

/* What is wanted, and what the run's parts hold of it. */
struct search {
    const char *run_dir;
    const char *name;
    uint64_t turns;
    const struct retention_file *rotating; /* NULL for a file that never rotates */
    uint64_t first_turn;
    uint64_t end_turn; /* after the newest part that has the file; 0 if none has */
};

static bool add_parts(struct joined *joined, struct search *search, struct mon_error *err)
{
    if (!retention_read_mark(search->run_dir, &search->first_turn, err))
        return false;
    if (search->rotating == NULL)
        return true;
    size_t count = 0;
    struct retention_part *parts = retention_list_parts(search->run_dir, &count);
    if (parts == NULL)
        return mon_fail(err, "cannot list %s/rotated: %s", search->run_dir, strerror(errno));
    joined->has_header = search->rotating->has_header;
    joined->paths = mon_calloc(count, sizeof(*joined->paths));
    for (size_t i = 0; i < count; i++) {
        if (search->turns != 0 && parts[count - 1].last_turn - parts[i].last_turn >= search->turns)
            continue;
        char *part_dir = retention_part_path(search->run_dir, parts[i]);
        char *path = mon_format("%s/%s", part_dir, search->name);
        free(part_dir);
        if (!exists(path)) {
            free(path);
            continue;
        }
        if (joined->count == 0)
            search->first_turn = parts[i].first_turn;
        search->end_turn = parts[i].last_turn + 1;
        joined->paths[joined->count++] = path;
    }
    free(parts);
    return true;
}

static bool open_live(struct joined *joined, const struct search *search, struct mon_error *err)
{
    char *path = mon_format("%s/%s", search->run_dir, search->name);
    joined->live = open_one(path);
    bool ok = joined->live != NULL || errno == ENOENT || errno == ENOTDIR ||
              mon_fail(err, "cannot read %s: %s", path, strerror(errno));
    free(path);
    return ok;
}

/* A rotation after the parts were listed, and before the live file was opened, would leave a gap. */
static bool check_settled(struct search search, bool *settled, struct mon_error *err)
{
    uint64_t end_turn = search.end_turn;
    struct joined *again = mon_calloc(1, sizeof(*again));
    bool ok = add_parts(again, &search, err);
    close_joined(again);
    *settled = search.end_turn == end_turn;
    return ok;
}

bool retention_open(const char *run_dir, const char *name, uint64_t turns, struct retention_stream *stream,
                    struct mon_error *err)
{
    struct search wanted = {.run_dir = run_dir, .name = name, .turns = turns};
    for (size_t i = 0; i < RETENTION_FILE_COUNT; i++) {
        if (strcmp(name, retention_files[i].name) == 0)
            wanted.rotating = &retention_files[i];
    }
    *stream = (struct retention_stream){0};
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct search search = wanted;
        struct joined *joined = mon_calloc(1, sizeof(*joined));
        bool settled = false;
        bool ok = add_parts(joined, &search, err) && open_live(joined, &search, err) &&
                  check_settled(search, &settled, err);
        stream->first_turn = search.first_turn;
        if (ok && settled && (joined->live != NULL || joined->count != 0)) {
            stream->file = mon_allocated(fopencookie(
                joined, "r", (cookie_io_functions_t){.read = read_joined, .close = close_joined}));
            return true;
        }
        close_joined(joined);
        if (!ok || settled)
            return ok;
    }
    return mon_fail(err, "%s rotates faster than it can be opened; raise retention.rotate", run_dir);
}
