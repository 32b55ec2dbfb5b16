/* SPDX-License-Identifier: Apache-2.0 */
/* Event channels. */
#include "cm_mock.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    ACKNOWLEDGEMENT_WAIT_MS = 10000
};

struct cm_channel {
    struct rdma_event_channel public;
    struct mock_bell bell;
    uint32_t holders; /* the program and the ids, since many programs destroy the channel first */
    TAILQ_HEAD(, cm_event) pending;
};

struct cm_event {
    struct rdma_cm_event public;
    TAILQ_ENTRY(cm_event) of_channel;
    TAILQ_ENTRY(cm_event) of_id;
    uint8_t data[CM_REPLY_BYTES];
};

static struct rdma_event_channel *new_channel(void)
{
    struct cm_channel *channel = malloc(sizeof(*channel));

    if (channel == NULL || mock_bell_init(&channel->bell) != 0) {
        free(channel);
        return NULL;
    }
    channel->public.fd = channel->bell.fd;
    channel->holders = 0;
    TAILQ_INIT(&channel->pending);
    return &channel->public;
}

struct rdma_event_channel *cm_hold_channel(struct rdma_event_channel *channel)
{
    if (channel == NULL)
        channel = new_channel();
    if (channel != NULL)
        ((struct cm_channel *)channel)->holders++;
    return channel;
}

void cm_release_channel(struct rdma_event_channel *channel)
{
    if (--((struct cm_channel *)channel)->holders > 0)
        return;
    close(channel->fd);
    free(channel);
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    CM_LOCKED();
    return cm_result(cm_enter(__func__)) == 0 ? cm_hold_channel(NULL) : NULL;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    CM_LOCKED();
    cm_release_channel(channel);
}

static void enqueue(struct cm_event *event)
{
    struct cm_channel *channel = (struct cm_channel *)event->public.id->channel;

    TAILQ_INSERT_TAIL(&channel->pending, event, of_channel);
    mock_bell_set(&channel->bell, true);
}

static void dequeue(struct cm_event *event)
{
    struct cm_channel *channel = (struct cm_channel *)event->public.id->channel;

    TAILQ_REMOVE(&channel->pending, event, of_channel);
    mock_bell_set(&channel->bell, !TAILQ_EMPTY(&channel->pending));
}

static void describe(struct cm_event *event, const struct cm_id *id, const struct cm_message *message,
                     uint8_t data_bytes)
{
    memcpy(event->data, message->data, data_bytes);
    if (cm_is_datagram(id)) {
        event->public.param.ud =
            (struct rdma_ud_param){event->data, data_bytes, cm_route_of(id), message->qp_num, RDMA_UDP_QKEY};
        return;
    }
    /* What the peer can start is what this end must answer. */
    event->public.param.conn = (struct rdma_conn_param){
        .private_data = event->data,
        .private_data_len = data_bytes,
        .responder_resources = message->initiator_depth,
        .initiator_depth = message->responder_resources,
        .flow_control = message->flow_control,
        .retry_count = message->type == CM_REQUEST ? message->retries : 0,
        .rnr_retry_count = message->rnr_retries,
        .srq = message->srq,
        .qp_num = message->qp_num,
    };
}

void cm_raise(struct cm_id *id, enum rdma_cm_event_type type, int status, const struct cm_message *message,
              uint8_t data_bytes)
{
    struct cm_event *event = malloc(sizeof(*event));

    if (event == NULL) {
        hcomm_mock_cm_decline(ENOMEM, "event", "out of memory, so an event is lost");
        return;
    }
    *event = (struct cm_event){.public = {.id = &id->public, .event = type, .status = status}};
    if (message != NULL)
        describe(event, id, message, data_bytes);
    TAILQ_INSERT_TAIL(&id->pending, event, of_id);
    enqueue(event);
}

void cm_forget_events(struct cm_id *id)
{
    for (struct cm_event *event = TAILQ_FIRST(&id->pending), *next; event != NULL; event = next) {
        next = TAILQ_NEXT(event, of_id);
        dequeue(event);
        free(event);
    }
    TAILQ_INIT(&id->pending);
}

/* The id takes over the caller's hold on the channel. */
static void move_one(struct cm_id *id, struct rdma_event_channel *channel)
{
    struct cm_event *event;

    TAILQ_FOREACH(event, &id->pending, of_id)
    dequeue(event);
    cm_release_channel(id->public.channel);
    id->public.channel = channel;
    TAILQ_FOREACH(event, &id->pending, of_id)
    enqueue(event);
}

/* NULL gives the id a channel of its own. */
static int migrate(struct cm_id *id, struct rdma_event_channel *channel)
{
    struct rdma_event_channel *new = cm_hold_channel(channel);
    struct cm_id *caller;

    if (new == NULL)
        return errno;
    move_one(id, new);
    LIST_FOREACH(caller, &id->callers, of_listener)
    move_one(caller, cm_hold_channel(new));
    id->synchronous = channel == NULL;
    return 0;
}

/* A request is charged to its listener, so that the program may destroy the new id before it acknowledges. */
static struct cm_id *charged_for(const struct rdma_cm_event *event)
{
    return (struct cm_id *)(event->listen_id != NULL ? event->listen_id : event->id);
}

static struct rdma_cm_event *take(struct cm_channel *channel)
{
    CM_LOCKED();
    struct cm_event *event = TAILQ_FIRST(&channel->pending);

    if (event == NULL)
        return NULL;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see TAILQ_REMOVE change the head
    struct cm_id *id = (struct cm_id *)event->public.id;
    struct cm_id *listener = id->listener;
    dequeue(event);
    TAILQ_REMOVE(&id->pending, event, of_id);
    if (listener != NULL && listener->synchronous && migrate(id, NULL) != 0) {
        cm_delete_id(id);
        free(event);
        return NULL;
    }
    if (listener != NULL) {
        LIST_REMOVE(id, of_listener);
        id->listener = NULL;
        id->public.context = listener->public.context;
        event->public.listen_id = &listener->public;
    }
    charged_for(&event->public)->unacknowledged++;
    cm_on_fetch(id, &event->public);
    return &event->public;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    struct rdma_cm_event *taken = NULL;
    int error = event != NULL ? 0 : EINVAL;

    while (error == 0 && taken == NULL && (error = mock_bell_wait(channel->fd)) == 0)
        taken = take((struct cm_channel *)channel);
    if (taken != NULL)
        *event = taken;
    return cm_result(error);
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    CM_LOCKED();
    if (event == NULL)
        return cm_result(EINVAL);
    charged_for(event)->unacknowledged--;
    free(event);
    return 0;
}

int cm_await_acknowledgement(const struct cm_id *id, const char *call)
{
    for (int waited_ms = 0; id->unacknowledged > 0; waited_ms++) {
        if (waited_ms == ACKNOWLEDGEMENT_WAIT_MS)
            return hcomm_mock_cm_refuse(
                EBUSY, call, "an event was fetched and not acknowledged; librdmacm would hang here");
        cm_pause();
    }
    return 0;
}

static void acknowledge_kept(struct rdma_cm_id *id)
{
    if (id->event != NULL)
        rdma_ack_cm_event(id->event);
    id->event = NULL;
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
    struct cm_id *mock = (struct cm_id *)id;

    if (mock->synchronous && channel == NULL)
        return cm_result(EINVAL);
    acknowledge_kept(id);

    CM_LOCKED();
    const int error = cm_await_acknowledgement(mock, __func__);
    return cm_result(error != 0 ? error : migrate(mock, channel));
}

int cm_complete(struct rdma_cm_id *id, int error)
{
    if (error != 0 || !((struct cm_id *)id)->synchronous)
        return cm_result(error);
    acknowledge_kept(id);
    if (rdma_get_cm_event(id->channel, &id->event) != 0)
        return -1;
    return cm_result(id->event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : abs(id->event->status));
}

const char *rdma_event_str(enum rdma_cm_event_type event)
{
#define NAME(name) [RDMA_CM_EVENT_##name] = "RDMA_CM_EVENT_" #name
    static const char *const names[] = {
        NAME(ADDR_RESOLVED),   NAME(ADDR_ERROR),       NAME(ROUTE_RESOLVED), NAME(ROUTE_ERROR),
        NAME(CONNECT_REQUEST), NAME(CONNECT_RESPONSE), NAME(CONNECT_ERROR),  NAME(UNREACHABLE),
        NAME(REJECTED),        NAME(ESTABLISHED),      NAME(DISCONNECTED),   NAME(DEVICE_REMOVAL),
        NAME(MULTICAST_JOIN),  NAME(MULTICAST_ERROR),  NAME(ADDR_CHANGE),    NAME(TIMEWAIT_EXIT),
    };
    return (size_t)event < KIT_COUNT(names) ? names[event] : "UNKNOWN EVENT";
}
