/* SPDX-License-Identifier: Apache-2.0 */
/* An id's queues, and the attributes that take its queue pair through its states. */
#include "cm_mock.h"

#include <rdma/rdma_verbs.h>

struct ibv_ah_attr cm_route_of(const struct cm_id *id)
{
    return (struct ibv_ah_attr){
        .grh = {id->path.dgid, id->own.flow_label, id->local->gid_index, id->path.hop_limit,
                id->own.traffic_class},
        .is_global = 1,
        .port_num = CM_PORT,
    };
}

/* Fills in the attributes for their qp_state, and gives their mask; or 0 if they cannot be known yet. */
static int attributes_for(const struct cm_id *id, struct ibv_qp_attr *attr)
{
    const bool knows_peer = id->state >= CM_REPLY_RECEIVED && id->public.route.num_paths > 0;
    const bool is_rc = id->public.qp_type == IBV_QPT_RC;
    const unsigned int fetches =
        id->own.responder_resources > 0 ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0;

    if (id->local == NULL)
        return 0;
    *attr = (struct ibv_qp_attr){
        .qp_state = attr->qp_state,
        .path_mtu = (enum ibv_mtu)id->own.mtu,
        .qkey = RDMA_UDP_QKEY,
        .rq_psn = id->peer.psn,
        .sq_psn = id->own.psn,
        .dest_qp_num = id->peer.qp_num,
        .qp_access_flags = knows_peer ? IBV_ACCESS_REMOTE_WRITE | fetches : 0,
        .ah_attr = cm_route_of(id),
        .max_rd_atomic = id->own.initiator_depth,
        .max_dest_rd_atomic = id->own.responder_resources,
        .port_num = CM_PORT,
        .timeout = id->own.ack_timeout,
        .retry_cnt = id->own.retries,
        .rnr_retry = id->peer.rnr_retries,
    };
    if (attr->qp_state == IBV_QPS_INIT)
        return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
               (cm_is_datagram(id) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    if (attr->qp_state == IBV_QPS_RTR && cm_is_datagram(id))
        return IBV_QP_STATE;
    if (attr->qp_state == IBV_QPS_RTR && knows_peer)
        return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               (is_rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    if (attr->qp_state == IBV_QPS_RTS && (knows_peer || cm_is_datagram(id)))
        return IBV_QP_STATE | IBV_QP_SQ_PSN |
               (is_rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
    return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
    CM_LOCKED();
    *qp_attr_mask = attributes_for((struct cm_id *)id, qp_attr);
    return cm_result(*qp_attr_mask != 0 ? 0 : cm_wrong_state(__func__));
}

static int step_up_to(const struct cm_id *id, struct ibv_qp *qp, enum ibv_qp_state last)
{
    int error = 0;

    for (enum ibv_qp_state state = IBV_QPS_INIT; error == 0 && state <= last; state++) {
        struct ibv_qp_attr attr = {.qp_state = state};
        const int mask = attributes_for(id, &attr);
        error = ibv_modify_qp(qp, &attr, mask);
    }
    return error;
}

int cm_ready_qp(struct cm_id *id)
{
    return id->public.qp != NULL ? step_up_to(id, id->public.qp, IBV_QPS_RTS) : 0;
}

int cm_fail_qp(struct cm_id *id)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    return id->public.qp != NULL ? ibv_modify_qp(id->public.qp, &attr, IBV_QP_STATE) : 0;
}

static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
    if (*cq != NULL)
        ibv_destroy_cq(*cq);
    if (*channel != NULL)
        ibv_destroy_comp_channel(*channel);
    *cq = NULL;
    *channel = NULL;
}

static void destroy_cqs(struct rdma_cm_id *id)
{
    destroy_cq(&id->send_cq, &id->send_cq_channel);
    destroy_cq(&id->recv_cq, &id->recv_cq_channel);
}

/* Makes the id a completion queue of its own, unless one is `given`. */
static bool provide_cq(struct rdma_cm_id *id, struct ibv_cq **given, uint32_t depth, struct ibv_cq **own,
                       struct ibv_comp_channel **channel)
{
    if (*given != NULL || depth == 0)
        return true;
    *channel = ibv_create_comp_channel(id->verbs);
    *given = *own = *channel != NULL ? ibv_create_cq(id->verbs, (int)depth, id, *channel, 0) : NULL;
    return *given != NULL;
}

int rdma_create_qp_ex(struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *qp_init_attr)
{
    CM_LOCKED();
    struct ibv_qp_init_attr_ex *attr = qp_init_attr;
    const struct cm_id *mock = (struct cm_id *)id;
    struct ibv_qp *qp = NULL;

    if ((attr->comp_mask & IBV_QP_INIT_ATTR_PD) == 0 || attr->pd == NULL)
        attr->pd = id->pd;
    attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
    if (id->verbs == NULL || id->qp != NULL || attr->pd->context != id->verbs)
        return cm_result(
            hcomm_mock_cm_refuse(EINVAL, "rdma_create_qp",
                                 "the id must have a device, that of the domain, and no queue pair yet"));
    attr->srq = attr->srq != NULL ? attr->srq : id->srq;
    if (provide_cq(id, &attr->send_cq, attr->cap.max_send_wr, &id->send_cq, &id->send_cq_channel) &&
        provide_cq(id, &attr->recv_cq, attr->cap.max_recv_wr, &id->recv_cq, &id->recv_cq_channel))
        qp = ibv_create_qp_ex(id->verbs, attr);
    if (qp != NULL && step_up_to(mock, qp, cm_is_datagram(mock) ? IBV_QPS_RTS : IBV_QPS_INIT) == 0) {
        id->pd = qp->pd;
        id->qp = qp;
        return 0;
    }
    const int error = errno;
    if (qp != NULL)
        ibv_destroy_qp(qp);
    destroy_cqs(id);
    errno = error;
    return -1;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    const size_t common_bytes = offsetof(struct ibv_qp_init_attr_ex, comp_mask);
    struct ibv_qp_init_attr_ex attr = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};

    memcpy(&attr, qp_init_attr, common_bytes);
    const int result = rdma_create_qp_ex(id, &attr);
    if (result == 0)
        memcpy(qp_init_attr, &attr, common_bytes);
    return result;
}

static struct ibv_qp *give_up_qp(struct rdma_cm_id *id)
{
    CM_LOCKED();
    struct ibv_qp *qp = id->qp;

    id->qp = NULL;
    return qp;
}

/* Without the lock, since it may wait for other threads to acknowledge events. */
void rdma_destroy_qp(struct rdma_cm_id *id)
{
    struct ibv_qp *qp = give_up_qp(id);

    if (qp != NULL)
        ibv_destroy_qp(qp);
    destroy_cqs(id);
}

int rdma_create_srq_ex(struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr)
{
    if (id->verbs == NULL || (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) == 0)
        return cm_result(
            hcomm_mock_cm_refuse(EINVAL, "rdma_create_srq", "the id needs a device, and the queue a type"));
    if ((attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) == 0 || attr->pd == NULL)
        attr->pd = id->pd;
    attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
    id->srq = ibv_create_srq_ex(id->verbs, attr);
    return id->srq != NULL ? 0 : -1;
}

int rdma_create_srq(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
    struct ibv_srq_init_attr_ex extended = {.srq_context = attr->srq_context,
                                            .attr = attr->attr,
                                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                                            .pd = pd};
    const int result = rdma_create_srq_ex(id, &extended);

    attr->attr = extended.attr;
    return result;
}

void rdma_destroy_srq(struct rdma_cm_id *id)
{
    ibv_destroy_srq(id->srq);
    id->srq = NULL;
}
