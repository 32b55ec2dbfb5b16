/* SPDX-License-Identifier: Apache-2.0 */
/* Making and ending connections: a request, a reply and a ready message, or a rejection; then a hang-up. */
#include "cm_mock.h"

enum {
    UD_UNSUPPORTED = 1, /* InfiniBand's statuses of a UD lookup */
    UD_REJECTED = 2,
};

static uint8_t least(uint8_t a, uint8_t b)
{
    return a < b ? a : b;
}

static int set_data(struct cm_id *id, const void *data, uint8_t bytes, uint8_t most, const char *call)
{
    if (data != NULL && bytes > most)
        return hcomm_mock_cm_refuse(EINVAL, call,
                                    "too much private data: a request holds 56 bytes, a reply 196 and a "
                                    "rejection 148, or for UD 180 and 136");
    memset(id->own.data, 0, sizeof(id->own.data));
    if (data != NULL)
        memcpy(id->own.data, data, bytes);
    return 0;
}

/* The depths in `own` are those to take if the program asks for the most. */
static int set_parameters(struct cm_id *id, const struct rdma_conn_param *given, uint8_t most_bytes,
                          const char *call)
{
    static const struct rdma_conn_param defaults = {.responder_resources = RDMA_MAX_RESP_RES,
                                                    .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                    .retry_count = CM_MAX_RETRIES,
                                                    .rnr_retry_count = CM_MAX_RETRIES};
    const struct rdma_conn_param *wanted = given != NULL ? given : &defaults;
    const uint8_t max_reads = id->local->device->max_reads;
    const struct ibv_qp *qp = id->public.qp;
    const uint8_t answers = wanted->responder_resources == RDMA_MAX_RESP_RES ? id->own.responder_resources
                                                                             : wanted->responder_resources;
    const uint8_t starts =
        wanted->initiator_depth == RDMA_MAX_INIT_DEPTH ? id->own.initiator_depth : wanted->initiator_depth;

    if (!cm_is_datagram(id) && (answers > max_reads || starts > max_reads))
        return hcomm_mock_cm_refuse(EINVAL, call,
                                    "responder_resources or initiator_depth is above the device's limit");
    if (set_data(id, wanted->private_data, wanted->private_data_len, most_bytes, call) != 0)
        return EINVAL;
    id->own.responder_resources = answers;
    id->own.initiator_depth = starts;
    id->own.flow_control = wanted->flow_control;
    id->own.rnr_retries = least(wanted->rnr_retry_count, CM_MAX_RETRIES);
    id->own.qp_num = qp != NULL ? qp->qp_num : wanted->qp_num;
    id->own.srq = qp != NULL ? qp->srq != NULL : wanted->srq;
    if (id->state == CM_ROUTE_RESOLVED) /* the caller chooses for both ends */
        id->own.retries = least(wanted->retry_count, CM_MAX_RETRIES);
    return 0;
}

static void end_with(struct cm_id *id, enum cm_state state)
{
    cm_wire_close(id);
    id->state = state;
}

static void fail(struct cm_id *id, enum rdma_cm_event_type type, int status)
{
    end_with(id, CM_FAILED);
    cm_raise(id, type, status, NULL, 0);
}

static void on_rejection(struct cm_id *id, const struct cm_message *message)
{
    struct cm_message shown = {.type = CM_REJECT};

    memcpy(shown.data, message->data, sizeof(shown.data));
    end_with(id, CM_FAILED);
    if (cm_is_datagram(id))
        cm_raise(id, RDMA_CM_EVENT_UNREACHABLE,
                 message->reason == CM_REJECT_NO_LISTENER ? UD_UNSUPPORTED : UD_REJECTED, &shown,
                 CM_UD_REPLY_BYTES);
    else
        cm_raise(id, RDMA_CM_EVENT_REJECTED, message->reason, &shown, CM_REJECT_BYTES);
}

static bool port_is_up(const struct cm_id *id)
{
    struct ibv_port_attr port;
    return cm_port_attributes(id, &port) == 0 && port.state == IBV_PORT_ACTIVE;
}

void cm_on_dialled(struct cm_id *id, int error)
{
    if (error == 0)
        cm_wire_send(id, CM_REQUEST);
    else if (error == ECONNREFUSED)
        on_rejection(id, &(struct cm_message){.reason = CM_REJECT_NO_LISTENER});
    else
        fail(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

static int request(struct cm_id *id, const struct rdma_conn_param *given)
{
    static const char call[] = "rdma_connect";
    CM_LOCKED();
    const int error = id->state == CM_ROUTE_RESOLVED ? cm_enter(call) : cm_wrong_state(call);

    if (error != 0)
        return error;
    id->own.responder_resources = id->own.initiator_depth = id->local->device->max_reads;
    if (set_parameters(id, given, cm_is_datagram(id) ? CM_UD_REQUEST_BYTES : CM_REQUEST_BYTES, call) != 0)
        return EINVAL;
    id->state = CM_REQUEST_SENT;
    id->called_ns = kit_now_ns();
    if (port_is_up(id))
        cm_wire_dial(id);
    else
        cm_on_dialled(id, ENETDOWN);
    return 0;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    return cm_complete(id, request((struct cm_id *)id, conn_param));
}

static void on_request(struct cm_id *id, const struct cm_message *message)
{
    const uint8_t max_reads = id->local->device->max_reads;

    if (!port_is_up(id)) {
        cm_wire_send(id, CM_REJECT); /* with no reason, which stands for silence */
        cm_delete_id(id);
        return;
    }
    id->peer = *message;
    id->own.mtu = message->mtu;
    id->own.flow_label = message->flow_label;
    id->own.traffic_class = message->traffic_class;
    id->own.ack_timeout = message->ack_timeout;
    id->own.retries = message->retries;
    id->own.responder_resources = least(message->initiator_depth, max_reads);
    id->own.initiator_depth = least(message->responder_resources, max_reads);
    cm_set_addresses(id, be16toh(rdma_get_src_port(&id->listener->public)), &message->source,
                     message->source_port);
    cm_set_path(id);
    id->state = CM_REQUEST_RECEIVED;
    cm_raise(id, RDMA_CM_EVENT_CONNECT_REQUEST, 0, message,
             cm_is_datagram(id) ? CM_UD_REQUEST_BYTES : CM_REQUEST_BYTES);
}

/* The peer may give up at any moment, so a call that comes too late for it is no misuse. */
static int enter_answer(const struct cm_id *id, bool is_due, const char *call)
{
    return is_due ? cm_enter(call) : id->state == CM_FAILED ? EINVAL : cm_wrong_state(call);
}

static int reply(struct cm_id *id, const struct rdma_conn_param *given)
{
    static const char call[] = "rdma_accept";
    CM_LOCKED();
    int error = enter_answer(id, id->state == CM_REQUEST_RECEIVED, call);

    if (error != 0 ||
        (error = set_parameters(id, given, cm_is_datagram(id) ? CM_UD_REPLY_BYTES : CM_REPLY_BYTES, call)) !=
            0 ||
        (!cm_is_datagram(id) && (error = cm_ready_qp(id)) != 0))
        return error;
    cm_wire_send(id, CM_REPLY);
    id->state = CM_REPLY_SENT;
    if (cm_is_datagram(id))
        end_with(id, CM_DISCONNECTED);
    return 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    const int error = reply((struct cm_id *)id, conn_param);
    return id->qp_type == IBV_QPT_UD ? cm_result(error) : cm_complete(id, error);
}

static void send_rejection(struct cm_id *id)
{
    id->own.reason = CM_REJECT_BY_CONSUMER;
    cm_wire_send(id, CM_REJECT);
    end_with(id, CM_FAILED);
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    CM_LOCKED();
    struct cm_id *mock = (struct cm_id *)id;
    int error =
        enter_answer(mock, mock->state == CM_REQUEST_RECEIVED || mock->state == CM_REPLY_RECEIVED, __func__);

    if (error == 0)
        error = set_data(mock, private_data, private_data_len,
                         cm_is_datagram(mock) ? CM_UD_REPLY_BYTES : CM_REJECT_BYTES, __func__);
    if (error == 0)
        send_rejection(mock);
    return cm_result(error);
}

static void on_reply(struct cm_id *id, const struct cm_message *message)
{
    id->peer = *message;
    if (cm_is_datagram(id)) {
        end_with(id, CM_DISCONNECTED);
        cm_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0, message, CM_UD_REPLY_BYTES);
        return;
    }
    id->own.responder_resources = message->initiator_depth;
    id->own.initiator_depth = message->responder_resources;
    id->state = CM_REPLY_RECEIVED;
    cm_raise(id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, message, CM_REPLY_BYTES);
}

static void establish(struct cm_id *id)
{
    cm_wire_send(id, CM_READY);
    id->state = CM_CONNECTED;
}

int rdma_establish(struct rdma_cm_id *id)
{
    CM_LOCKED();
    struct cm_id *mock = (struct cm_id *)id;
    const int error = enter_answer(mock, mock->state == CM_REPLY_RECEIVED && id->qp == NULL, __func__);

    if (error == 0)
        establish(mock);
    return cm_result(error);
}

void cm_on_fetch(struct cm_id *id, struct rdma_cm_event *event)
{
    if (event->event == RDMA_CM_EVENT_REJECTED)
        cm_fail_qp(id);
    if (event->event != RDMA_CM_EVENT_CONNECT_RESPONSE || id->public.qp == NULL)
        return;
    event->status = id->state == CM_REPLY_RECEIVED ? -cm_ready_qp(id) : -ECONNRESET;
    event->event = event->status == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
    if (event->status == 0)
        establish(id);
    else if (id->state == CM_REPLY_RECEIVED)
        send_rejection(id);
    else
        cm_forget_events(id);
}

/* The ready message is never lost here, so there is nothing to make up for. */
int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
    (void)id;
    return cm_result(event == IBV_EVENT_COMM_EST ? EISCONN : EINVAL);
}

void cm_on_message(struct cm_id *id, const struct cm_message *message)
{
    if (message->type == CM_REQUEST && id->state == CM_CALLED) {
        on_request(id, message);
    } else if (message->type == CM_REPLY && id->state == CM_REQUEST_SENT) {
        on_reply(id, message);
    } else if (message->type == CM_READY && id->state == CM_REPLY_SENT) {
        id->state = CM_CONNECTED;
        cm_raise(id, RDMA_CM_EVENT_ESTABLISHED, 0, NULL, 0);
    } else if (message->type == CM_REJECT && (id->state == CM_REQUEST_SENT || id->state == CM_REPLY_SENT)) {
        if (message->reason != 0)
            on_rejection(id, message);
        else
            fail(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    } else {
        cm_on_hang_up(id);
    }
}

void cm_on_hang_up(struct cm_id *id)
{
    if (id->state == CM_CALLED) {
        cm_delete_id(id);
    } else if (id->state == CM_CONNECTED || id->state == CM_DISCONNECTING) {
        end_with(id, CM_DISCONNECTED);
        cm_raise(id, RDMA_CM_EVENT_DISCONNECTED, 0, NULL, 0);
        cm_time_wait_begin(id);
    } else {
        on_rejection(id, &(struct cm_message){.reason = id->state == CM_REQUEST_RECEIVED
                                                            ? CM_REJECT_TIMEOUT
                                                            : CM_REJECT_BY_CONSUMER});
    }
}

/* Says whether an event is to come, or waiting. */
static int disconnect(struct cm_id *id, bool *has_event)
{
    CM_LOCKED();
    const bool is_live = id->state == CM_CONNECTED || id->state == CM_REPLY_SENT;
    const int error = id->local != NULL ? cm_fail_qp(id) : EINVAL;

    if (error != 0 || cm_is_datagram(id) || id->state < CM_REQUEST_SENT)
        return error != 0 ? error : EINVAL;
    if (is_live) {
        shutdown(id->sockets[0].fd, SHUT_WR);
        id->state = CM_DISCONNECTING;
    }
    *has_event = is_live || !TAILQ_EMPTY(&id->pending);
    return 0;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
    bool has_event = false;
    const int error = disconnect((struct cm_id *)id, &has_event);

    return has_event ? cm_complete(id, error) : cm_result(error);
}
