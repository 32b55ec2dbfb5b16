/* A channel's life: create, open, fail and destroy. */
#include "kit_channel.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kit_base.h"
#include "kit_lifecycle.h"
#include "kit_listener.h"
#include "kit_memory.h"

enum {
    COUNTERS_PER_LINE = 8,
    DRAIN_ROUNDS = 4096
};
/* What a peer sent on a connection of the transport's own may arrive after its socket has closed. */
#define FAREWELL_NS (500 * KIT_NS_PER_MS)
#define WAITERS_LEAVE_NS (5 * KIT_NS_PER_S)

static bool has_failed(const struct kit_channel_state *channel)
{
    return channel->status >= HCOMM_CHANNEL_STATUS_FAILED;
}

void kit_channel_end(struct kit_channel_state *channel, HcommChannelLinkStatus status, int32_t code,
                     const char *cause)
{
    pthread_mutex_lock(&channel->state_lock);
    if (!has_failed(channel)) {
        snprintf(channel->cause, sizeof channel->cause, "%s", cause);
        channel->status = (int32_t)status;
        channel->error = code;
        if (channel->face.socket.fd >= 0)
            shutdown(channel->face.socket.fd, SHUT_WR); /* so that the peer learns at once */
    }
    pthread_mutex_unlock(&channel->state_lock);
    kit_channel_ring_bell(channel);
}

void kit_channel_mark_failed(struct kit_channel_state *channel, int32_t code, const char *format, ...)
{
    char cause[sizeof channel->cause];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    kit_channel_end(channel, HCOMM_CHANNEL_STATUS_FAILED, code, cause);
}

static void log_cause(struct kit_channel_state *channel)
{
    if (!atomic_exchange(&channel->cause_logged, true))
        kit_log(HCOMM_NIC_LOG_ERROR, "%s failed: %s", channel->label, channel->cause);
}

int32_t kit_channel_result(struct kit_channel_state *channel)
{
    const int32_t error = channel->error;
    if (error == HCCL_SUCCESS)
        return error;
    if (!has_failed(channel))
        return KIT_ERROR(error, "%s is not connected yet: poll HcommChannelGetStatus until it is READY",
                         channel->label);
    log_cause(channel);
    return error;
}

int32_t kit_channel_status(void *ctx, int32_t *status)
{
    struct kit_channel_state *channel = kit_channel_state_of(ctx);

    if (status == NULL)
        return KIT_ERROR(HCCL_E_PTR, "getStatus: the output is NULL");
    *status = channel->status;
    /* A quick peer may connect, send and leave between two polls. What it sent must still be collected. */
    if (*status != HCOMM_CHANNEL_STATUS_CONNECTING && atomic_exchange(&channel->ready_unseen, false))
        *status = HCOMM_CHANNEL_STATUS_READY;
    if (*status >= HCOMM_CHANNEL_STATUS_FAILED)
        log_cause(channel);
    return HCCL_SUCCESS;
}

static void on_farewell(struct kit_timer *timer)
{
    struct kit_channel_state *channel = KIT_CONTAINER(timer, struct kit_channel_state, farewell);

    for (int round = 0; round < DRAIN_ROUNDS && channel->transport->poll(&channel->face); round++)
        continue;
    kit_channel_fail(&channel->face, HCCL_E_NETWORK, "the peer closed the channel, or its process ended");
}

static void on_socket(struct kit_watch *watch, uint32_t events)
{
    struct kit_channel_state *channel = KIT_CONTAINER(watch, struct kit_channel_state, face.socket);
    bool has_left = false;
    char byte;

    if (!has_failed(channel) && channel->transport->socket_ready != NULL)
        channel->transport->socket_ready(&channel->face, events);
    else if (!has_failed(channel))
        has_left = recv(watch->fd, &byte, 1, MSG_PEEK) >= 0 || (events & EPOLLHUP) != 0;
    if (has_left)
        kit_timer_set(channel->endpoint->reactor, &channel->farewell, kit_now_ns() + FAREWELL_NS);
    if (has_left || has_failed(channel))
        kit_reactor_rewatch(channel->endpoint->reactor, watch, 0);
}

/* A device that has failed says so once, and would leave a new channel to its timeout. */
static int32_t check_device(const struct kit_channel_state *channel)
{
    if (!channel->endpoint->device_failed)
        return HCCL_SUCCESS;
    return KIT_ERROR(HCCL_E_UNAVAIL, "%s: the device has failed: make a new endpoint", channel->label);
}

void kit_channel_open(struct kit_channel_state *channel, int fd)
{
    const struct kit_transport *transport = channel->transport;

    pthread_mutex_lock(&channel->state_lock);
    channel->face.socket.fd = fd;
    pthread_mutex_unlock(&channel->state_lock);
    int32_t result = check_device(channel);
    if (result == HCCL_SUCCESS)
        result = kit_reactor_watch(channel->endpoint->reactor, &channel->face.socket, EPOLLIN);
    if (result == HCCL_SUCCESS && transport->start != NULL)
        result = transport->start(&channel->face);
    if (result != HCCL_SUCCESS) {
        kit_channel_end(channel, HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL, result, "it could not be started");
        return;
    }
    pthread_mutex_lock(&channel->state_lock);
    if (!has_failed(channel)) {
        channel->opened = true;
        channel->ready_unseen = true;
        channel->error = HCCL_SUCCESS;
        channel->status = HCOMM_CHANNEL_STATUS_READY;
    }
    pthread_mutex_unlock(&channel->state_lock);
}

int32_t kit_channel_init_slot(void *ctx)
{
    (void)ctx; /* create did the work, while the descriptor was still there */
    return HCCL_SUCCESS;
}

static bool is_settled(void *argument)
{
    struct kit_channel_state *channel = argument;
    return channel->transport->is_settled(&channel->face);
}

static void dismiss_waiters(struct kit_channel_state *channel)
{
    const uint64_t until_ns = kit_now_ns() + WAITERS_LEAVE_NS;
    const struct timespec pause = kit_timespec(100 * KIT_NS_PER_US);

    kit_channel_mark_failed(channel, HCCL_E_UNAVAIL, "it was destroyed during the call");
    while (channel->waiters != 0 && kit_now_ns() < until_ns)
        nanosleep(&pause, NULL);
}

int32_t kit_channel_destroy(void *ctx)
{
    struct kit_channel_state *channel = kit_channel_state_of(ctx);
    struct kit_endpoint_state *endpoint = channel->endpoint;
    const struct kit_transport *transport = channel->transport;
    const struct kit_engine *engine = &endpoint->runtime->engine;

    /* First, since a handshake still changes the channel. */
    kit_reactor_lock(endpoint->reactor);
    kit_handshake_stop(channel);
    kit_reactor_unlock(endpoint->reactor);
    if (channel->error == HCCL_SUCCESS && transport->linger != NULL)
        transport->linger(&channel->face);
    else if (channel->error == HCCL_SUCCESS && transport->is_settled != NULL)
        kit_channel_linger(channel, is_settled, channel);
    dismiss_waiters(channel);

    kit_reactor_lock(endpoint->reactor);
    kit_listener_release(channel->listener);
    if (channel->started && transport->stop != NULL)
        transport->stop(&channel->face);
    kit_reactor_unwatch(endpoint->reactor, &channel->face.socket);
    kit_timer_cancel(endpoint->reactor, &channel->tick);
    kit_timer_cancel(endpoint->reactor, &channel->farewell);
    kit_list_remove(&channel->node);
    kit_reactor_unlock(endpoint->reactor);

    const int32_t result =
        channel->started && engine->channel_settle != NULL ? engine->channel_settle(channel) : HCCL_SUCCESS;
    if (channel->engaged && engine->close != NULL)
        engine->close(channel);
    if (channel->initialised && endpoint->runtime->plugin->channel_fini != NULL)
        endpoint->runtime->plugin->channel_fini(&channel->face);
    if (channel->face.socket.fd >= 0)
        close(channel->face.socket.fd);

    kit_reactor_lock(endpoint->reactor);
    while (channel->offered_count > 0)
        kit_peer_drop(endpoint, channel->offered[--channel->offered_count]);
    if (channel->peer != NULL)
        kit_peer_release(channel->peer);
    kit_reactor_unlock(endpoint->reactor);

    pthread_mutex_destroy(&channel->state_lock);
    kit_shown_fini(&channel->shown);
    free(channel->offered);
    free(channel->counters);
    free((uint8_t *)channel - engine->state_bytes);
    kit_endpoint_release(endpoint);
    return result;
}

/* A host older than descriptor version 3 passes a shorter structure, with no name. */
static int32_t copy_desc(const HcommChannelDesc *given, HcommChannelDesc *desc)
{
    if (given->header.size < HCOMM_CHANNEL_DESC_ABI_V1_SIZE)
        return KIT_ERROR(HCCL_E_PARA, "the channel descriptor has %u bytes: start from HcommChannelDescInit",
                         given->header.size);
    HcommChannelDescInit(desc, 1);
    memcpy(desc, given, given->header.size < sizeof *desc ? given->header.size : sizeof *desc);
    if (given->header.version < 3 || (uintptr_t)desc->channelName == UINTPTR_MAX)
        desc->channelName = NULL;

    if (desc->channelName != NULL &&
        strnlen(desc->channelName, HCOMM_CHANNEL_NAME_MAX_LEN + 1) > HCOMM_CHANNEL_NAME_MAX_LEN)
        return KIT_ERROR(HCCL_E_PARA, "a channel name has at most %u bytes", HCOMM_CHANNEL_NAME_MAX_LEN);
    if (desc->notifyNum > KIT_MAX_NOTIFY_NUM)
        return KIT_ERROR(HCCL_E_PARA, "notifyNum is %u: the most is %d", desc->notifyNum, KIT_MAX_NOTIFY_NUM);
    if (desc->role != HCOMM_SOCKET_ROLE_RESERVED && desc->role != HCOMM_SOCKET_ROLE_CLIENT &&
        desc->role != HCOMM_SOCKET_ROLE_SERVER)
        return KIT_ERROR(HCCL_E_PARA, "role %d is not CLIENT, SERVER or RESERVED", (int)desc->role);
    if (desc->remoteEndpoint.loc.locType == ENDPOINT_LOC_TYPE_DEVICE)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "the remote endpoint is on a device: only hosts are supported");
    return HCCL_SUCCESS;
}

static int32_t initialise(struct kit_channel_state *channel, const HcommChannelDesc *desc)
{
    const struct kit_runtime *runtime = channel->endpoint->runtime;

    int32_t result = check_device(channel);
    channel->initialised = result == HCCL_SUCCESS;
    if (channel->initialised && runtime->plugin->channel_init != NULL)
        result = runtime->plugin->channel_init(&channel->face, desc);
    channel->engaged = result == HCCL_SUCCESS;
    if (channel->engaged && runtime->engine.open != NULL)
        result = runtime->engine.open(channel, desc);
    channel->started = result == HCCL_SUCCESS;
    return result;
}

static int32_t start(struct kit_channel_state *channel, const HcommChannelDesc *desc)
{
    struct kit_endpoint_state *endpoint = channel->endpoint;
    const struct kit_plugin *plugin = endpoint->runtime->plugin;

    int32_t result = kit_rendezvous_of(plugin, &desc->remoteEndpoint.commAddr, &channel->peer_address);
    if (result != HCCL_SUCCESS)
        return result;
    const struct kit_address_text peer = kit_address_format(&channel->peer_address);
    if (plugin->rendezvous == KIT_RENDEZVOUS_TCP &&
        kit_address_is_v4(&channel->peer_address) != kit_address_is_v4(&endpoint->face.address))
        return KIT_ERROR(HCCL_E_PARA, "%s cannot reach %s: use one address family at both ends",
                         kit_address_format(&endpoint->face.address).text, peer.text);
    const char *name = desc->channelName != NULL ? desc->channelName : "";
    const char *quote = *name != '\0' ? "\"" : "";
    snprintf(channel->label, sizeof channel->label, "channel %s%.191s%s%sto %.46s port %u", quote, name,
             quote, *name != '\0' ? " " : "", peer.text, desc->port != 0 ? desc->port : KIT_DEFAULT_PORT);

    /* Arrivals and waits are counted by different threads, so a cache line parts the two arrays. */
    channel->counters = calloc(2 * (size_t)desc->notifyNum + COUNTERS_PER_LINE, sizeof channel->counters[0]);
    if (channel->counters == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    channel->notify_num = desc->notifyNum;
    channel->notify.posted = channel->counters;
    channel->notify.taken = channel->counters + desc->notifyNum + COUNTERS_PER_LINE;
    result = initialise(channel, desc);
    if (result != HCCL_SUCCESS)
        return result;

    kit_reactor_lock(endpoint->reactor);
    kit_list_append(&endpoint->channels, &channel->node);
    result = kit_handshake_start(channel, desc);
    kit_reactor_unlock(endpoint->reactor);
    return result;
}

int32_t kit_create_channel(void *endpoint_ctx, const HcommChannelDesc *given, void **ctx,
                           HcommNicChannelOps **ops)
{
    HcommChannelDesc desc;

    if (endpoint_ctx == NULL || given == NULL || ctx == NULL || ops == NULL)
        return KIT_ERROR(HCCL_E_PTR, "the channel's endpoint, descriptor or an output is NULL");
    struct kit_endpoint_state *endpoint = kit_endpoint_state_of(endpoint_ctx);
    const struct kit_runtime *runtime = endpoint->runtime;
    if (runtime->transport.post == NULL)
        return KIT_ERROR(HCCL_E_NOT_SUPPORT, "this plugin only diagnoses ports, and moves no data");
    int32_t result = copy_desc(given, &desc);
    if (result != HCCL_SUCCESS)
        return result;
    uint8_t *object =
        kit_allocate_object(runtime->engine.state_bytes + offsetof(struct kit_channel_state, face),
                            sizeof(struct kit_channel), runtime->plugin->channel_bytes);
    if (object == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");

    struct kit_channel_state *channel =
        (struct kit_channel_state *)(void *)(object + runtime->engine.state_bytes);
    channel->face = (struct kit_channel){&endpoint->face, channel->label, {-1, on_socket}, false};
    channel->transport = &runtime->transport;
    channel->endpoint = endpoint;
    channel->error = HCCL_E_UNAVAIL;
    channel->status = HCOMM_CHANNEL_STATUS_CONNECTING;
    channel->notify.bell = &channel->own_bell;
    pthread_mutex_init(&channel->state_lock, NULL);
    kit_timer_init(&channel->tick, kit_channel_on_tick);
    kit_timer_init(&channel->farewell, on_farewell);
    kit_list_init(&channel->node);
    kit_reactor_lock(endpoint->reactor);
    endpoint->references++;
    kit_reactor_unlock(endpoint->reactor);

    result = start(channel, &desc);
    if (result != HCCL_SUCCESS) {
        kit_channel_destroy(&channel->face);
        return result;
    }
    *ctx = &channel->face;
    *ops = (HcommNicChannelOps *)&runtime->channel_ops;
    return HCCL_SUCCESS;
}
