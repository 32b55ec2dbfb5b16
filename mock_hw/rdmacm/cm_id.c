/* SPDX-License-Identifier: Apache-2.0 */
/* Creating and destroying ids, and their options. */
#include "cm_mock.h"

#include <stdlib.h>

#include "kit_hash.h"

enum {
    DEFAULT_ACK_TIMEOUT = 19, /* Linux's on RoCE: about 2 s */
    PSN_MASK = 0xffffff,
};

static LIST_HEAD(, cm_id) ids;

struct cm_id *cm_new_id(struct rdma_event_channel *channel, void *context, enum rdma_port_space space,
                        enum ibv_qp_type type)
{
    struct cm_id *id = malloc(sizeof(*id));

    if (id == NULL)
        return NULL;
    *id = (struct cm_id){
        .public = {.channel = cm_hold_channel(channel), .context = context, .ps = space, .qp_type = type},
        .synchronous = channel == NULL,
        .own = {.psn = (uint32_t)kit_scatter(kit_now_ns()) & PSN_MASK, .ack_timeout = DEFAULT_ACK_TIMEOUT},
    };
    if (id->public.channel == NULL) {
        free(id);
        return NULL;
    }
    TAILQ_INIT(&id->pending);
    LIST_INSERT_HEAD(&ids, id, of_process);
    return id;
}

static void delete_one(struct cm_id *id)
{
    if (id->listener != NULL)
        LIST_REMOVE(id, of_listener);
    LIST_REMOVE(id, of_process);
    cm_wire_close(id);
    cm_forget_events(id);
    cm_detach(id);
    cm_release_channel(id->public.channel);
    free(id->qp_template);
    free(id);
}

void cm_delete_id(struct cm_id *id)
{
    for (struct cm_id *caller = LIST_FIRST(&id->callers), *next; caller != NULL; caller = next) {
        next = LIST_NEXT(caller, of_listener);
        delete_one(caller);
    }
    delete_one(id);
}

void cm_abandon_ids(void)
{
    for (struct cm_id *id = LIST_FIRST(&ids); id != NULL; id = LIST_NEXT(id, of_process)) {
        cm_wire_close(id);
        id->state = CM_FAILED;
    }
}

int cm_wrong_state(const char *call)
{
    return hcomm_mock_cm_refuse(EINVAL, call, "the id is not in a state for this call");
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    CM_LOCKED();
    const int error = cm_enter(__func__);

    if (error != 0)
        return cm_result(error);
    if (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP && ps != RDMA_PS_IB && ps != RDMA_PS_IPOIB)
        return cm_result(hcomm_mock_cm_refuse(EINVAL, __func__, "the port space is unknown"));
    struct cm_id *made =
        cm_new_id(channel, context, ps, ps == RDMA_PS_TCP || ps == RDMA_PS_IB ? IBV_QPT_RC : IBV_QPT_UD);
    if (made == NULL)
        return -1;
    *id = &made->public;
    return 0;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    if (id->event != NULL)
        rdma_ack_cm_event(id->event);
    id->event = NULL;

    CM_LOCKED();
    const int error = cm_await_acknowledgement((struct cm_id *)id, __func__);
    if (error == 0)
        cm_delete_id((struct cm_id *)id);
    return cm_result(error);
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
    CM_LOCKED();
    struct cm_id *mock = (struct cm_id *)id;
    const bool is_byte = optname == RDMA_OPTION_ID_TOS || optname == RDMA_OPTION_ID_ACK_TIMEOUT;

    if (level != RDMA_OPTION_ID ||
        (!is_byte && optname != RDMA_OPTION_ID_REUSEADDR && optname != RDMA_OPTION_ID_AFONLY)) {
        hcomm_mock_cm_absent(__func__, "such option: only TOS, ACK_TIMEOUT, REUSEADDR and AFONLY");
        return cm_result(ENOSYS);
    }
    if (optlen != (is_byte ? sizeof(uint8_t) : sizeof(int)))
        return cm_result(
            hcomm_mock_cm_refuse(EINVAL, __func__, "TOS and ACK_TIMEOUT take a byte, and others an int"));
    /* A port is free as soon as its id has gone, so REUSEADDR has nothing to do. */
    if (optname == RDMA_OPTION_ID_TOS)
        mock->own.traffic_class = *(const uint8_t *)optval;
    else if (optname == RDMA_OPTION_ID_ACK_TIMEOUT)
        mock->own.ack_timeout = *(const uint8_t *)optval;
    else if (optname == RDMA_OPTION_ID_AFONLY)
        mock->v6_only = *(const int *)optval != 0;
    return 0;
}
