/* SPDX-License-Identifier: Apache-2.0 */
/* What kit_transport.h lets a plugin ask of the kit. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "kit_channel.h"

static struct kit_reactor *reactor_of(struct kit_endpoint *endpoint)
{
    return kit_endpoint_state_of(endpoint)->reactor;
}

int32_t kit_watch_add(struct kit_endpoint *endpoint, struct kit_watch *watch, uint32_t events)
{
    if (fcntl(watch->fd, F_SETFL, fcntl(watch->fd, F_GETFL) | O_NONBLOCK) != 0)
        return KIT_ERROR(HCCL_E_SYSCALL, "cannot make the device's events non-blocking: %s",
                         kit_strerror(errno));
    kit_reactor_lock(reactor_of(endpoint));
    const int32_t result = kit_reactor_watch(reactor_of(endpoint), watch, events);
    kit_reactor_unlock(reactor_of(endpoint));
    return result;
}

bool kit_watch_change(struct kit_endpoint *endpoint, const struct kit_watch *watch, uint32_t events)
{
    return kit_reactor_rewatch(reactor_of(endpoint), watch, events);
}

void kit_watch_remove(struct kit_endpoint *endpoint, struct kit_watch *watch)
{
    kit_reactor_lock(reactor_of(endpoint));
    kit_reactor_unwatch(reactor_of(endpoint), watch);
    kit_reactor_unlock(reactor_of(endpoint));
}

/* The descriptors of a device that was removed stay ready for ever, and fail each read. */
void kit_watch_read_failed(struct kit_endpoint *endpoint, struct kit_watch *watch, int error)
{
    char cause[160];

    if (error == EAGAIN || error == EINTR)
        return;
    snprintf(cause, sizeof cause, "the device is gone (%s): make a new endpoint once it is back",
             kit_strerror(error));
    kit_watch_remove(endpoint, watch);
    kit_endpoint_fail(endpoint, cause);
}

struct kit_channel *kit_channel_next(struct kit_endpoint *endpoint, struct kit_channel *channel)
{
    const struct kit_list *head = &kit_endpoint_state_of(endpoint)->channels;
    const struct kit_list *node = channel != NULL ? kit_channel_state_of(channel)->node.next : head->next;

    return node != head ? &KIT_CONTAINER(node, struct kit_channel_state, node)->face : NULL;
}

void kit_endpoint_fail(struct kit_endpoint *endpoint, const char *cause)
{
    kit_reactor_lock(reactor_of(endpoint));
    kit_endpoint_state_of(endpoint)->device_failed = true;
    for (struct kit_channel *channel = NULL; (channel = kit_channel_next(endpoint, channel)) != NULL;)
        kit_channel_fail(channel, HCCL_E_NETWORK, "%s", cause);
    kit_reactor_unlock(reactor_of(endpoint));
}

void kit_channel_fail(struct kit_channel *channel, int32_t code, const char *format, ...)
{
    struct kit_channel_state *state = kit_channel_state_of(channel);
    char cause[sizeof state->cause];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (code == HCCL_SUCCESS)
        code = HCCL_E_NETWORK;
    if (state->transport->halt != NULL)
        state->transport->halt(channel, code, cause);
    kit_channel_mark_failed(state, code, "%s", cause);
}

int32_t kit_channel_wait(struct kit_channel *channel, bool (*done)(void *argument), void *argument)
{
    return kit_channel_await(kit_channel_state_of(channel), done, argument);
}

void kit_channel_wake(struct kit_channel *channel)
{
    /* A full barrier, since the plugin's store may have been a weaker one than the bell needs. */
    atomic_fetch_add(&kit_channel_state_of(channel)->notify.bell->sleepers, 0);
    kit_channel_ring_bell(kit_channel_state_of(channel));
}

void kit_channel_heard(struct kit_channel *channel)
{
    kit_channel_note_life(kit_channel_state_of(channel));
}

bool kit_channel_notified(struct kit_channel *channel, uint32_t index)
{
    const struct kit_channel_state *state = kit_channel_state_of(channel);

    if (index < state->notify_num)
        kit_notify_post(&state->notify, index);
    return index < state->notify_num;
}

bool kit_channel_admits(struct kit_channel *channel, uint64_t token, uint64_t start, uint64_t bytes,
                        uint32_t rights)
{
    return kit_peer_may_touch(kit_channel_state_of(channel), token, start, bytes, rights);
}

void kit_channel_shown(struct kit_channel *channel, uint64_t token)
{
    kit_channel_take_token(kit_channel_state_of(channel), token);
}

void kit_channel_hidden(struct kit_channel *channel, uint64_t token)
{
    struct kit_channel_state *state = kit_channel_state_of(channel);

    if (kit_tokens_find(&state->endpoint->tokens, token) != NULL)
        kit_shown_remove(&state->shown, token);
}

uint64_t kit_channel_generation(struct kit_channel *channel)
{
    return kit_channel_state_of(channel)->endpoint->newest_id;
}

bool kit_channel_owns(struct kit_channel *channel, uint64_t generation, uint64_t start, uint64_t bytes,
                      uint32_t rights)
{
    return kit_channel_still_owns(kit_channel_state_of(channel), generation, start, bytes, rights);
}
