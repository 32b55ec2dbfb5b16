/* Errors, logging, memory and clocks, shared by every part of the monitor. */
#ifndef MON_BASE_H
#define MON_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define MON_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define MON_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum mon_exit {
    MON_EXIT_GOOD = 0,
    MON_EXIT_BAD = 1,          /* the thing examined is bad */
    MON_EXIT_MISUSE = 2,       /* misuse, could not run, or `topo` found an incomplete topology */
    MON_EXIT_PROBE_STOP = 255, /* `probe`: incomplete or mismatched topology, or unwritable output */
};

/* A function that can fail returns false and fills this in; whoever gives up logs it, once. */
struct mon_error {
    char text[1024];
};

/* Both return false, for `return mon_fail(err, ...)`. */
#define mon_fail(...) (mon_error_set(__VA_ARGS__), false)
#define mon_fail_in(...) (mon_error_prefix(__VA_ARGS__), false)
void mon_error_set(struct mon_error *err, const char *format, ...) MON_PRINTF(2);
/* Puts "CONTEXT: " before the text that is already there. */
void mon_error_prefix(struct mon_error *err, const char *format, ...) MON_PRINTF(2);

enum mon_log_level {
    MON_LOG_ERROR,
    MON_LOG_WARNING,
    MON_LOG_INFO,
    MON_LOG_DEBUG,
};

/*
 * One line on stderr, from any thread, with control characters replaced. HCOMM_NIC_LOG_LEVEL sets the
 * threshold, which is "info" by default.
 */
void mon_log(enum mon_log_level level, const char *format, ...) MON_PRINTF(2);
#define mon_log_error(...) mon_log(MON_LOG_ERROR, __VA_ARGS__)
#define mon_log_warning(...) mon_log(MON_LOG_WARNING, __VA_ARGS__)
#define mon_log_info(...) mon_log(MON_LOG_INFO, __VA_ARGS__)
#define mon_log_debug(...) mon_log(MON_LOG_DEBUG, __VA_ARGS__)

/* Sends lines to `sink` instead of stderr; NULL undoes it. Call it before starting threads. */
typedef void mon_log_sink(void *arg, enum mon_log_level level, const char *line);
void mon_log_redirect(mon_log_sink *sink, void *arg);

/*
 * These never return NULL, even for a count of 0. Every size is bounded where it is read, so running out of
 * memory ends the program with a message and status 2.
 */
#define MON_ALLOCATES __attribute__((returns_nonnull, warn_unused_result))
void *mon_allocated(void *memory) MON_ALLOCATES; /* checks what a library allocated */
void *mon_malloc(size_t size) MON_ALLOCATES;
void *mon_calloc(size_t count, size_t size) MON_ALLOCATES;
void *mon_realloc(void *memory, size_t count, size_t size) MON_ALLOCATES;
char *mon_strdup(const char *text) MON_ALLOCATES;
char *mon_format(const char *format, ...) MON_PRINTF(1) MON_ALLOCATES;
/* A stream into memory. After mon_close_text(), `*text` holds all that was written; free it. */
FILE *mon_open_text(char **text, size_t *size) MON_ALLOCATES;
void mon_close_text(FILE *stream);

uint64_t mon_monotonic_ms(void);
double mon_unix_seconds(void);
void mon_sleep_ms(uint64_t duration_ms);

#endif
