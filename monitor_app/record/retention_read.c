/* One stream over the rotated parts of a file and its live end. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "retention.h"
#include "retention_layout.h"
#include "retention_survey.h"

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
    char *run_dir;
    char *name;
    struct retention_survey survey;
    struct retention_position position;
    size_t next;
    gzFile current;
    gzFile live;         /* opened at once, so that a rotation while we read cannot take its turns away */
    bool in_line;        /* the last byte given was no line end */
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
    const struct retention_survey *survey = &joined->survey;
    joined->position.live = joined->next == survey->part_count;
    if (!joined->position.live) {
        struct retention_turns turns = survey->parts[joined->next++];
        char *part_dir =
            retention_part_path(joined->run_dir, (struct retention_part){turns.first, turns.end - 1});
        char *path = mon_format("%s/%s", part_dir, joined->name);
        joined->position.first_turn = turns.first;
        joined->position.parts_end = turns.end;
        joined->current = open_one(path);
        int cause = errno;
        free(path);
        free(part_dir);
        errno = cause;
    } else {
        joined->position.first_turn = survey->live_turn;
        joined->current = joined->live;
        joined->live = NULL;
    }
    if (joined->current == NULL)
        return false;
    if (survey->has_header)
        take_header(joined);
    return true;
}

/* One call gives bytes of one piece, and stdio asks for more only when it has none: so the position holds. */
static ssize_t read_joined(void *cookie, char *buffer, size_t size)
{
    struct joined *joined = cookie;
    for (;;) {
        size_t left = joined->header.size - joined->header_given;
        if (left != 0) {
            left = left < size ? left : size;
            memcpy(buffer, joined->header.bytes + joined->header_given, left);
            joined->header_given += left;
            joined->in_line = buffer[left - 1] != '\n';
            return (ssize_t)left;
        }
        if (joined->current == NULL) {
            if (joined->next == joined->survey.part_count && joined->live == NULL)
                return 0;
            if (!open_next(joined))
                return -1;
            continue;
        }
        int got = gzread(joined->current, buffer, size < INT_MAX ? (unsigned)size : INT_MAX);
        if (got > 0) {
            joined->in_line = buffer[got - 1] != '\n' && buffer[got - 1] != '\r';
            return got;
        }
        int status = Z_OK;
        int cause = errno;
        gzerror(joined->current, &status);
        bool whole =
            gzclose(joined->current) == Z_OK && got == 0 && (joined->position.live || !joined->in_line);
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
    retention_survey_free(&joined->survey);
    free(joined->run_dir);
    free(joined->name);
    free(joined->header.bytes);
    free(joined);
    return 0;
}

static bool open_live(struct joined *joined, struct mon_error *err)
{
    char *path = mon_format("%s/%s", joined->run_dir, joined->name);
    joined->live = open_one(path);
    bool ok = joined->live != NULL || errno == ENOENT || errno == ENOTDIR ||
              mon_fail(err, "cannot read %s: %s", path, strerror(errno));
    free(path);
    return ok;
}

/* A rotation after the parts were listed, and before the live file was opened, would leave a gap. */
static bool check_settled(const struct joined *joined, bool *settled, struct mon_error *err)
{
    struct retention_survey again;
    bool ok = retention_survey(joined->run_dir, joined->name, 1, &again, err);
    *settled = again.live_turn == joined->survey.live_turn;
    retention_survey_free(&again);
    return ok;
}

bool retention_open(const char *run_dir, const char *name, uint64_t turns, struct retention_stream *stream,
                    struct mon_error *err)
{
    *stream = (struct retention_stream){0};
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct joined *joined = mon_calloc(1, sizeof(*joined));
        const struct retention_survey *survey = &joined->survey;
        joined->run_dir = mon_strdup(run_dir);
        joined->name = mon_strdup(name);
        bool settled = false;
        bool ok = retention_survey(run_dir, name, turns, &joined->survey, err) && open_live(joined, err) &&
                  check_settled(joined, &settled, err);
        if (ok && settled && (joined->live != NULL || survey->part_count != 0)) {
            joined->position.numbered = survey->numbered;
            stream->first_turn = survey->part_count != 0 ? survey->parts[0].first : survey->live_turn;
            stream->position = &joined->position;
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
