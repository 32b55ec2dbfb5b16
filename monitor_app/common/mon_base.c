#include "mon_base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "kit_base.h"
#include "mon_text.h"

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static mon_log_sink *log_sink;
static void *log_sink_arg;

void mon_error_set(struct mon_error *err, const char *format, ...)
{
    char text[sizeof(err->text)];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    memcpy(err->text, text, strlen(text) + 1);
}

void mon_error_prefix(struct mon_error *err, const char *format, ...)
{
    char context[sizeof(err->text)];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof(context), format, args);
    va_end(args);
    mon_error_set(err, "%s: %s", context, err->text);
}

static enum mon_log_level log_threshold(void)
{
    const char *wanted = getenv("HCOMM_NIC_LOG_LEVEL");
    for (size_t i = 0; wanted != NULL && i < MON_COUNT(level_names); i++) {
        if (strcasecmp(wanted, level_names[i]) == 0)
            return (enum mon_log_level)i;
    }
    return MON_LOG_INFO;
}

void mon_log(enum mon_log_level level, const char *format, ...)
{
    if (level > log_threshold())
        return;
    char line[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof(line), format, args);
    va_end(args);
    kit_make_printable(line);
    if (log_sink != NULL)
        log_sink(log_sink_arg, level, line);
    else if (level == MON_LOG_INFO)
        fprintf(stderr, "%s\n", line);
    else
        fprintf(stderr, "%s: %s\n", level_names[level], line);
}

void mon_log_redirect(mon_log_sink *sink, void *arg)
{
    log_sink = sink;
    log_sink_arg = arg;
}

void *mon_allocated(void *memory)
{
    if (memory == NULL) {
        fputs("error: out of memory\n", stderr);
        quick_exit(MON_EXIT_MISUSE);
    }
    return memory;
}

void *mon_malloc(size_t size)
{
    return mon_allocated(malloc(size != 0 ? size : 1));
}

void *mon_calloc(size_t count, size_t size)
{
    return mon_allocated(calloc(count != 0 ? count : 1, size != 0 ? size : 1));
}

void *mon_realloc(void *memory, size_t count, size_t size)
{
    return mon_allocated(reallocarray(memory, count != 0 ? count : 1, size != 0 ? size : 1));
}

char *mon_strdup(const char *text)
{
    return mon_allocated(strdup(text));
}

char *mon_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return mon_allocated(length < 0 ? NULL : text);
}

struct text_stream {
    char **text;
    size_t *size;
    size_t capacity;
};

static ssize_t append_text(void *cookie, const char *bytes, size_t count)
{
    struct text_stream *stream = cookie;
    if (count >= stream->capacity - *stream->size) {
        stream->capacity = 2 * stream->capacity + count;
        *stream->text = mon_realloc(*stream->text, stream->capacity, 1);
    }
    memcpy(*stream->text + *stream->size, bytes, count);
    *stream->size += count;
    (*stream->text)[*stream->size] = '\0';
    return (ssize_t)count;
}

static int close_text(void *cookie)
{
    free(cookie);
    return 0;
}

/* Not open_memstream(): when glibc's cannot grow it drops text, and neither ferror() nor fclose() says so. */
FILE *mon_open_text(char **text, size_t *size)
{
    struct text_stream *stream = mon_calloc(1, sizeof(*stream));
    *stream = (struct text_stream){text, size, 1};
    *text = mon_calloc(stream->capacity, 1);
    *size = 0;
    return mon_allocated(
        fopencookie(stream, "w", (cookie_io_functions_t){.write = append_text, .close = close_text}));
}

void mon_close_text(FILE *stream)
{
    fclose(stream);
}

uint64_t mon_monotonic_ms(void)
{
    return kit_now_ns() / KIT_NS_PER_MS;
}

double mon_unix_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void mon_sleep_ms(uint64_t duration_ms)
{
    struct timespec left = {(time_t)(duration_ms / 1000), (long)(duration_ms % 1000) * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
