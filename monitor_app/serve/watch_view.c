#include "watch_view.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    LINE_SIZE = 512,
    MAX_ROWS = 12,
    DEFAULT_ROWS = 24,
};

#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define RED "\033[1;31m"

struct row {
    const char *colour;
    char text[LINE_SIZE];
};

struct watch_view {
    FILE *out;
    const struct topology *topo;
    uint64_t turn_limit;
    uint64_t turns;
    bool terminal;
    bool coloured;
    pthread_mutex_t mutex; /* log lines come from any thread */
    struct row rows[MAX_ROWS];
    uint32_t row_count;
};

bool watch_view_is_terminal(FILE *out)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(out)) && kind != NULL && *kind != '\0' && strcmp(kind, "dumb") != 0;
}

static void erase_block(const struct watch_view *view)
{
    if (view->row_count != 0)
        fprintf(view->out, "\r\033[%uA\033[J", view->row_count);
}

/* With wrapping off, a row takes one line of the screen whatever its characters' widths. */
static void draw_block(const struct watch_view *view)
{
    for (uint32_t i = 0; i < view->row_count; i++)
        fprintf(view->out, "\033[?7l%s%s\033[m\033[?7h\n", view->coloured ? view->rows[i].colour : "",
                view->rows[i].text);
    fflush(view->out);
}

static void log_above(void *arg, enum mon_log_level level, const char *line)
{
    struct watch_view *view = arg;
    static const char *const prefixes[] = {"error: ", "warning: ", "", ""};
    pthread_mutex_lock(&view->mutex);
    erase_block(view);
    fflush(view->out);
    fprintf(stderr, "%s%s\n", prefixes[level], line);
    draw_block(view);
    pthread_mutex_unlock(&view->mutex);
}

struct watch_view *watch_view_create(FILE *out, const struct topology *topo, uint64_t turn_limit)
{
    struct watch_view *view = mon_calloc(1, sizeof(*view));
    const char *no_colour = getenv("NO_COLOR");
    view->out = out;
    view->topo = topo;
    view->turn_limit = turn_limit;
    view->terminal = watch_view_is_terminal(out);
    view->coloured = no_colour == NULL || *no_colour == '\0';
    pthread_mutex_init(&view->mutex, NULL);
    if (view->terminal)
        mon_log_redirect(log_above, view);
    return view;
}

static void format_time(double time_s, char *text, size_t size)
{
    time_t seconds = (time_t)time_s;
    struct tm local;
    if (localtime_r(&seconds, &local) == NULL || strftime(text, size, "%F %T", &local) == 0)
        snprintf(text, size, "%.0f", time_s);
}

static void format_status(const struct watch_view *view, const struct assessment *result, char *text)
{
    char when[32];
    char progress[64] = "";
    format_time(result->time_s, when, sizeof(when));
    if (view->turn_limit != 0)
        snprintf(progress, sizeof(progress), " (%" PRIu64 "/%" PRIu64 ")", view->turns, view->turn_limit);
    snprintf(text, LINE_SIZE, "%s turn %" PRIu64 "%s: measured %u/%u devices, %u/%u paths; %u open; %s", when,
             result->turn, progress, result->measured_device_count, view->topo->device_count,
             result->measured_task_count, result->task_count, result->open_count,
             verdict_name(verdict_of(&result->standing)));
}

static void print_events(const struct watch_view *view, const struct assessment *result)
{
    char when[32];
    char text[LINE_SIZE];
    format_time(result->time_s, when, sizeof(when));
    for (uint32_t i = 0; i < result->event_count; i++) {
        const struct incident *incident = result->events[i];
        incident_describe(incident, text, sizeof(text));
        fprintf(view->out, "%s %s #%" PRIu64 ": %s\n", when, incident->cleared ? "cleared" : "RAISED",
                incident->id, text);
    }
    for (uint32_t i = 0; i < result->notice_count; i++) {
        incident_describe(result->notices[i], text, sizeof(text));
        if (!result->notices[i]->cleared)
            fprintf(view->out, "%s notice: %s\n", when, text);
    }
}

static char *add_row(struct watch_view *view, const char *colour)
{
    view->rows[view->row_count].colour = colour;
    return view->rows[view->row_count++].text;
}

/* Half of the screen at most: a block that scrolls off the top cannot be erased. */
static uint32_t rows_allowed(const struct watch_view *view)
{
    struct winsize size;
    uint32_t screen =
        ioctl(fileno(view->out), TIOCGWINSZ, &size) == 0 && size.ws_row != 0 ? size.ws_row : DEFAULT_ROWS;
    return screen / 2 > MAX_ROWS ? MAX_ROWS : screen / 2;
}

static void fill_block(struct watch_view *view, const struct assessment *result)
{
    uint32_t allowed = rows_allowed(view);
    bool whole =
        result->measured_task_count == result->task_count && verdict_of(&result->standing) == VERDICT_GOOD;
    view->row_count = 0;
    format_status(view, result, add_row(view, result->open_count != 0 ? RED : whole ? GREEN : YELLOW));
    for (uint32_t i = 0; i < result->open_count && view->row_count < allowed; i++) {
        if (view->row_count + 1 == allowed && i + 1 < result->open_count) {
            snprintf(add_row(view, ""), LINE_SIZE, "  and %u more, in alerts.jsonl", result->open_count - i);
            break;
        }
        const struct incident *incident = result->open[i];
        char *row = add_row(view, incident->kind == INCIDENT_UNMEASURED ? YELLOW : "");
        size_t used = (size_t)snprintf(row, LINE_SIZE, "  #%" PRIu64 " ", incident->id);
        incident_describe(incident, row + used, LINE_SIZE - used);
    }
}

void watch_view_turn(struct watch_view *view, const struct assessment *result)
{
    pthread_mutex_lock(&view->mutex);
    view->turns++;
    erase_block(view);
    print_events(view, result);
    if (view->terminal) {
        fill_block(view, result);
    } else {
        char text[LINE_SIZE];
        format_status(view, result, text);
        fprintf(view->out, "%s\n", text);
    }
    draw_block(view);
    pthread_mutex_unlock(&view->mutex);
}

void watch_view_destroy(struct watch_view *view)
{
    if (view == NULL)
        return;
    if (view->terminal)
        mon_log_redirect(NULL, NULL);
    pthread_mutex_destroy(&view->mutex);
    free(view);
}
