/* Completion channels and asynchronous events. */
#include "engine_internal.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ACKNOWLEDGEMENT_WAIT_MS = 2000
};

struct engine_pending_event {
    TAILQ_ENTRY(engine_pending_event) of_events;
    LIST_ENTRY(engine_pending_event) of_source;
    struct engine_events *events;
    struct engine_event event;
};

int engine_events_init(struct engine_events *events)
{
    TAILQ_INIT(&events->pending);
    return mock_bell_init(&events->bell);
}

static void remove_event(struct engine_pending_event *pending)
{
    struct engine_events *events = pending->events;

    TAILQ_REMOVE(&events->pending, pending, of_events);
    if (pending->event.source != NULL)
        LIST_REMOVE(pending, of_source);
    free(pending);
    mock_bell_set(&events->bell, !TAILQ_EMPTY(&events->pending));
}

void engine_events_fini(struct engine_events *events)
{
    for (struct engine_pending_event *at = TAILQ_FIRST(&events->pending), *next; at != NULL; at = next) {
        next = TAILQ_NEXT(at, of_events);
        remove_event(at);
    }
    close(events->bell.fd);
}

void engine_events_push(struct engine_events *events, enum engine_event_type type,
                        struct engine_source *source)
{
    struct engine_pending_event *pending = malloc(sizeof(*pending));

    if (pending == NULL) {
        engine_decline(ENOMEM, "event", "out of memory, so an event is lost");
        return;
    }
    *pending = (struct engine_pending_event){.events = events, .event = {type, source}};
    TAILQ_INSERT_TAIL(&events->pending, pending, of_events);
    if (source != NULL)
        LIST_INSERT_HEAD(&source->pending, pending, of_source);
    mock_bell_set(&events->bell, true);
}

void engine_events_forget(struct engine_source *source)
{
    for (struct engine_pending_event *at = LIST_FIRST(&source->pending), *next; at != NULL; at = next) {
        next = LIST_NEXT(at, of_source);
        remove_event(at);
    }
}

bool engine_events_take(struct engine_events *events, struct engine_event *event)
{
    struct engine_pending_event *first = TAILQ_FIRST(&events->pending);

    if (first == NULL) {
        mock_bell_set(&events->bell, false);
        return false;
    }
    *event = first->event;
    if (event->source != NULL)
        event->source->unacknowledged++;
    remove_event(first);
    return true;
}

static bool take(struct engine_events *events, struct engine_event *event)
{
    ENGINE_LOCKED();
    return engine_events_take(events, event);
}

/* It waits first, so that a thread that always finds an event can still be cancelled here. */
int engine_events_get(struct engine_events *events, struct engine_event *event)
{
    int error;

    while ((error = mock_bell_wait(events->bell.fd)) == 0 && !take(events, event))
        continue;
    return error;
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
