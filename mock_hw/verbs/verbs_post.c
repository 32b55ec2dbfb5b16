/* Posting work requests. The engine checks keys, ranges and rights, and reports them in completions. */
#include "verbs_mock.h"

#include <inttypes.h>

#define QKEY_OF_THE_SENDER (UINT32_C(1) << 31)

static const char send_call[] = "ibv_post_send";
static const char receive_call[] = "ibv_post_recv";
static const char shared_call[] = "ibv_post_srq_recv";

static int copy_list(struct engine_work *work, const struct ibv_sge *list, int count, uint32_t most,
                     const char *call)
{
    if (count < 0 || (uint32_t)count > most)
        return engine_refuse(EINVAL, call, "%d scatter entries; the queue was created for %u", count, most);
    for (int i = 0; i < count; i++) {
        work->sges[work->sge_count++] = (struct engine_sge){list[i].addr, list[i].length, list[i].lkey};
        work->request.length += list[i].length;
    }
    return 0;
}

/* A request that Soft-RoCE takes, and then fails with `status`. */
static int doom(const struct verbs_qp *qp, struct engine_work *work, enum mock_status status,
                const char *reason)
{
    work->status = status;
    return engine_frown(qp->engine.context->device, send_call, "%s", reason);
}

static int read_binding(const struct ibv_send_wr *wr, struct engine_work *work)
{
    const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

    if (!engine_is(wr->bind_mw.mw, VERBS_MW, send_call) ||
        (info->length > 0 && !engine_is(info->mr, VERBS_MR, send_call)))
        return EINVAL;
    work->request = (struct engine_request){.op = ENGINE_BIND, .key = wr->bind_mw.mw->rkey};
    work->binding = (struct engine_binding){
        .address = info->addr,
        .length = info->length,
        .region_key = info->length > 0 ? info->mr->lkey : 0,
        .new_key = wr->bind_mw.rkey,
        .access = info->mw_access_flags & (VERBS_ACCESS_BITS | ENGINE_ZERO_BASED),
    };
    return 0;
}

static int read_operation(const struct verbs_qp *qp, const struct ibv_send_wr *wr, struct engine_work *work)
{
    struct engine_request *request = &work->request;

    request->has_immediate = wr->opcode == IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
    request->operand = request->has_immediate ? wr->imm_data : 0;
    request->solicited = (wr->send_flags & IBV_SEND_SOLICITED) != 0;
    switch (wr->opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
        request->op = ENGINE_SEND;
        break;
    case IBV_WR_SEND_WITH_INV:
        request->op = ENGINE_SEND;
        request->invalidates = true;
        request->key = wr->invalidate_rkey;
        break;
    case IBV_WR_LOCAL_INV:
        *request = (struct engine_request){.op = ENGINE_INVALIDATE, .key = wr->invalidate_rkey};
        break;
    case IBV_WR_BIND_MW:
        if (read_binding(wr, work) != 0)
            return EINVAL;
        break;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_RDMA_READ:
        request->op = wr->opcode == IBV_WR_RDMA_READ ? ENGINE_READ : ENGINE_WRITE;
        request->address = wr->wr.rdma.remote_addr;
        request->key = wr->wr.rdma.rkey;
        break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
        if (!qp->engine.context->device->config->atomics || request->length < sizeof(uint64_t))
            return engine_refuse(EINVAL, send_call,
                                 "an atomic needs a device with atomics, and 8 local bytes");
        if (wr->wr.atomic.remote_addr % sizeof(uint64_t) != 0)
            return engine_refuse(EINVAL, send_call, "an atomic's target must be aligned to 8 bytes");
        if (request->length > sizeof(uint64_t) &&
            engine_frown(qp->engine.context->device, send_call, "an atomic has more than 8 local bytes") != 0)
            return EINVAL;
        request->length = sizeof(uint64_t);
        request->op = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? ENGINE_COMPARE_SWAP : ENGINE_FETCH_ADD;
        request->address = wr->wr.atomic.remote_addr;
        request->key = wr->wr.atomic.rkey;
        request->compare = wr->wr.atomic.compare_add;
        request->operand = request->op == ENGINE_FETCH_ADD ? wr->wr.atomic.compare_add : wr->wr.atomic.swap;
        break;
    default:
        return engine_decline(EINVAL, send_call, "opcode %u is not supported", wr->opcode);
    }
    if (!engine_carries(qp->engine.service, request->op) ||
        (request->invalidates && qp->engine.service != ENGINE_RC))
        return doom(qp, work, MOCK_LOCAL_OPERATION,
                    "a UD queue pair can only send, and a UC one only send and write");
    return 0;
}

static int read_route(const struct verbs_qp *qp, const struct ibv_send_wr *wr, struct engine_route *route)
{
    if (engine_traits[qp->engine.service].connected ||
        (wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM)) {
        *route = qp->route;
        return 0;
    }
    if (!engine_is(wr->wr.ud.ah, VERBS_AH, send_call))
        return EINVAL;
    if (verbs_domain(wr->wr.ud.ah->pd) != qp->engine.domain)
        return engine_refuse(EINVAL, send_call, "the address handle is of another protection domain");
    *route = ((const struct verbs_ah *)wr->wr.ud.ah)->route;
    route->number = wr->wr.ud.remote_qpn & VERBS_24_BITS;
    route->token = wr->wr.ud.remote_qkey;
    if ((route->token & QKEY_OF_THE_SENDER) != 0 && !engine_follows_soft_roce(qp->engine.context->device))
        route->token = qp->attr.qkey;
    return 0;
}

int verbs_prepare(struct verbs_qp *qp, const struct ibv_send_wr *wr, uint32_t ahead,
                  struct engine_work **copy)
{
    const struct ibv_qp_cap *cap = &qp->attr.cap;
    const enum ibv_qp_state state = verbs_state(qp);
    struct engine_work work = {
        .id = wr->wr_id,
        .signalled = qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED) != 0,
        .fenced = (wr->send_flags & IBV_SEND_FENCE) != 0,
        .is_inline = (wr->send_flags & IBV_SEND_INLINE) != 0,
    };

    if (state != IBV_QPS_RTS && state != IBV_QPS_ERR)
        return engine_refuse(EINVAL, send_call, "the queue pair has not reached RTS");
    if (copy_list(&work, wr->sg_list, wr->num_sge, cap->max_send_sge, send_call) != 0 ||
        read_operation(qp, wr, &work) != 0 || read_route(qp, wr, &work.route) != 0)
        return EINVAL;
    work.is_inline = work.is_inline && work.request.op < ENGINE_BIND;
    if (work.is_inline && work.request.op != ENGINE_WRITE && work.request.op != ENGINE_SEND &&
        doom(qp, &work, MOCK_LOCAL_ACCESS, "only writes and sends can be inline") != 0)
        return EINVAL;
    if (work.is_inline && work.request.length > cap->max_inline_data)
        return engine_refuse(EINVAL, send_call, "%" PRIu64 " inline bytes; the queue pair was created for %u",
                             work.request.length, cap->max_inline_data);
    if (work.is_inline && qp->engine.context->device->config->profile->inline_excess == MOCK_INLINE_LOWERED &&
        engine_traits[qp->engine.service].connected && work.request.length > qp->engine.mtu_bytes)
        return engine_refuse(EINVAL, send_call, "this device takes no inline request above the path MTU");
    if (engine_queue_room(&qp->engine) <= ahead)
        return engine_decline(ENOMEM, send_call,
                              "all %u slots are taken; polling a signalled request frees those up to it",
                              cap->max_send_wr);
    *copy = engine_work_copy(&work);
    return *copy != NULL ? 0 : ENOMEM;
}

int verbs_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    ENGINE_LOCKED();
    struct verbs_qp *mock = (struct verbs_qp *)qp;
    int error = verbs_enter(qp, VERBS_QP, send_call);
    struct engine_work *work = NULL;

    for (; error == 0 && wr != NULL && (error = verbs_prepare(mock, wr, 0, &work)) == 0; wr = wr->next)
        engine_post(&mock->engine, work);
    if (error != 0)
        *bad_wr = wr;
    return error;
}

int verbs_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    struct ibv_send_wr wr = {.wr_id = bind->wr_id,
                             .opcode = IBV_WR_BIND_MW,
                             .send_flags = bind->send_flags,
                             .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}};
    struct ibv_send_wr *bad;

    if ((bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0) {
        ENGINE_LOCKED();
        return engine_refuse(EINVAL, "ibv_bind_mw", "a window of type 1 cannot be zero-based");
    }
    const int error = verbs_post_send(qp, &wr, &bad);
    if (error == 0)
        mw->rkey = wr.bind_mw.rkey;
    return error;
}

static int post_one_receive(struct verbs_qp *qp, const struct ibv_recv_wr *wr)
{
    struct engine_work work = {.id = wr->wr_id};

    if (verbs_state(qp) == IBV_QPS_RESET)
        return engine_refuse(EINVAL, receive_call, "the queue pair has not reached INIT");
    if (qp->public.qp_base.srq != NULL)
        return engine_refuse(EINVAL, receive_call, "the queue pair has a shared receive queue; post to that");
    if (copy_list(&work, wr->sg_list, wr->num_sge, qp->attr.cap.max_recv_sge, receive_call) != 0)
        return EINVAL;
    if (engine_post_receive(&qp->engine, &work) != 0)
        return engine_decline(ENOMEM, receive_call, "all %u slots are taken", qp->rq.depth);
    return 0;
}

int verbs_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    ENGINE_LOCKED();
    int error = verbs_enter(qp, VERBS_QP, receive_call);

    while (error == 0 && wr != NULL && (error = post_one_receive((struct verbs_qp *)qp, wr)) == 0)
        wr = wr->next;
    if (error != 0)
        *bad_wr = wr;
    return error;
}

static int post_one_shared(struct verbs_srq *srq, const struct ibv_recv_wr *wr)
{
    struct engine_work work = {.id = wr->wr_id};

    if (copy_list(&work, wr->sg_list, wr->num_sge, srq->max_sge, shared_call) != 0)
        return EINVAL;
    if (engine_rq_post(&srq->engine, &work) != 0)
        return engine_decline(ENOMEM, shared_call, "all %u slots are taken", srq->engine.depth);
    return 0;
}

int verbs_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    ENGINE_LOCKED();
    int error = verbs_enter(srq, VERBS_SRQ, shared_call);

    while (error == 0 && wr != NULL && (error = post_one_shared((struct verbs_srq *)srq, wr)) == 0)
        wr = wr->next;
    if (error != 0)
        *bad_wr = wr;
    return error;
}
