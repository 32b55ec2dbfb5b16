/* Completion channels and asynchronous events. */
#include "engine_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    ACKNOWLEDGEMENT_WAIT_MS = 2000
};

int engine_events_init(struct engine_events *events)
{
    *events = (struct engine_events){.fd = eventfd(0, EFD_CLOEXEC)};
    return events->fd < 0 ? errno : 0;
}

void engine_events_fini(struct engine_events *events)
{
    while (events->head != NULL) {
        struct engine_event *event = events->head;
        events->head = event->next;
        free(event);
    }
    close(events->fd);
}

void engine_events_push(struct engine_events *events, enum engine_event_type type,
                        struct engine_source *source)
{
    struct engine_event **end = &events->head;

    while (*end != NULL)
        end = &(*end)->next;
    *end = malloc(sizeof(**end));
    if (*end == NULL) {
        engine_decline(ENOMEM, "event", "out of memory, so an event is lost");
        return;
    }
    **end = (struct engine_event){.type = type, .source = source};
    eventfd_write(events->fd, 1);
}

static void remove_event(struct engine_events *events, struct engine_event **at)
{
    struct engine_event *event = *at;
    struct pollfd readable = {.fd = events->fd, .events = POLLIN};
    eventfd_t count;

    *at = event->next;
    free(event);
    /* The descriptor may block, and a forked process may have emptied it. */
    if (events->head == NULL && poll(&readable, 1, 0) == 1)
        eventfd_read(events->fd, &count);
}

void engine_events_forget(struct engine_events *events, const struct engine_source *source)
{
    for (struct engine_event **at = &events->head; *at != NULL;) {
        if ((*at)->source == source)
            remove_event(events, at);
        else
            at = &(*at)->next;
    }
}

static bool take(struct engine_events *events, struct engine_event *event)
{
    ENGINE_LOCKED();
    if (events->head == NULL)
        return false;
    *event = *events->head;
    if (event->source != NULL)
        event->source->unacknowledged++;
    remove_event(events, &events->head);
    return true;
}

int engine_events_get(struct engine_events *events, struct engine_event *event)
{
    while (!take(events, event)) {
        struct pollfd readable = {.fd = events->fd, .events = POLLIN};
        if ((fcntl(events->fd, F_GETFL) & O_NONBLOCK) != 0)
            return EAGAIN;
        if (poll(&readable, 1, -1) < 0)
            return errno;
    }
    return 0;
}

bool engine_async_event(const void *owner, int type, struct engine_context *context, const char *call,
                        struct engine_event *event)
{
    int error;

    {
        ENGINE_LOCKED();
        error = engine_enter(owner, type, call);
    }
    if (error == 0)
        error = engine_events_get(&context->events, event);
    if (error != 0)
        errno = error;
    return error == 0;
}

void engine_acknowledge(struct engine_source *source, uint32_t count, const char *call)
{
    if (count <= source->unacknowledged)
        source->unacknowledged -= count;
    else
        engine_refuse(EINVAL, call, "%u events acknowledged, but only %u fetched", count,
                      source->unacknowledged);
}

int engine_await_acknowledgement(const struct engine_source *source, const char *call)
{
    for (int waited_ms = 0; source->unacknowledged > 0; waited_ms++) {
        if (waited_ms == ACKNOWLEDGEMENT_WAIT_MS)
            return engine_refuse(EBUSY, call,
                                 "%u events were fetched and not acknowledged; hardware would hang here",
                                 source->unacknowledged);
        engine_unlock(NULL);
        poll(NULL, 0, 1);
        engine_lock();
    }
    return 0;
}
