/* Creating and destroying queue pairs. */
#include "verbs_mock.h"

#include <string.h>

static const char create_call[] = "ibv_create_qp";

/* A connected queue pair hears only the address that it was connected to. */
static bool admits(const struct engine_queue *queue, const struct engine_route *route, uint32_t sender)
{
    struct verbs_qp *qp = queue->source.owner;
    const char *mismatch = NULL;

    if (memcmp(route->source, qp->route.target, sizeof(route->source)) != 0)
        mismatch = "its source GID is not this end's dgid";
    else if (route->path != qp->route.path)
        mismatch = "one end uses a RoCE v1 GID and the other a v2 one";
    if (mismatch != NULL && !qp->mismatch_reported)
        engine_refuse(EPROTO, "receive", "queue pair %#x drops what %#x sends: %s", queue->number, sender,
                      mismatch);
    qp->mismatch_reported |= mismatch != NULL;
    return mismatch == NULL;
}

static int check_cap(const char *name, uint32_t wanted, uint32_t most)
{
    return wanted <= most
               ? 0
               : engine_decline(EINVAL, create_call, "%s is %u; the device allows %u", name, wanted, most);
}

static int check_type(const struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
    const uint32_t known =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS | IBV_QP_INIT_ATTR_CREATE_FLAGS;

    if ((attr->comp_mask & ~known) != 0 ||
        ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) != 0 && attr->create_flags != 0))
        return engine_absent(create_call, "offloads or creation flags");
    if (attr->qp_type == IBV_QPT_RC)
        return 0;
    return verbs_require(context, attr->qp_type == IBV_QPT_UC ? MOCK_HAS_UC : MOCK_HAS_UD, create_call);
}

/* No query gives this limit, so callers find it by trying: that is no misuse, and is not reported. */
static int grant_inline(const struct mock_device *device, struct ibv_qp_cap *cap)
{
    if (cap->max_inline_data <= device->max_inline_bytes)
        return 0;
    switch (device->profile->inline_excess) {
    case MOCK_INLINE_LOWERED:
        cap->max_inline_data = device->max_inline_bytes;
        return 0;
    case MOCK_INLINE_REFUSED:
        return errno = EINVAL;
    case MOCK_INLINE_REFUSED_WITHOUT_ERRNO:
        break;
    }
    return EINVAL;
}

/* Writes back what is granted. */
static int check(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    const struct mock_device *device;

    if (attr->qp_type != IBV_QPT_RC && attr->qp_type != IBV_QPT_UC && attr->qp_type != IBV_QPT_UD)
        return engine_absent(create_call, "queue pairs other than RC, UC and UD");
    if (verbs_enter(attr->pd, VERBS_PD, create_call) != 0 ||
        !engine_is(attr->send_cq, VERBS_CQ, create_call) || !engine_is(attr->recv_cq, VERBS_CQ, create_call))
        return errno;
    if (attr->srq != NULL && !engine_is(attr->srq, VERBS_SRQ, create_call))
        return EINVAL;
    if (check_type(context, attr) != 0)
        return errno;
    if (attr->pd->context != context || attr->send_cq->context != context ||
        attr->recv_cq->context != context || (attr->srq != NULL && attr->srq->context != context))
        return engine_refuse(EINVAL, create_call, "the domain and the queues are of different contexts");
    device = verbs_config(context);
    if (attr->srq != NULL)
        attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;
    if (check_cap("max_send_wr", attr->cap.max_send_wr, device->max_queue_depth) != 0 ||
        check_cap("max_recv_wr", attr->cap.max_recv_wr, device->max_queue_depth) != 0 ||
        check_cap("max_send_sge", attr->cap.max_send_sge, device->max_sge) != 0 ||
        check_cap("max_recv_sge", attr->cap.max_recv_sge, device->max_sge) != 0)
        return EINVAL;
    return grant_inline(device, &attr->cap);
}

static struct ibv_qp *create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    const bool connected = attr->qp_type != IBV_QPT_UD;
    struct verbs_srq *srq = (struct verbs_srq *)attr->srq;
    struct verbs_qp *qp = check(context, attr) == 0 ? engine_new(sizeof(*qp), VERBS_QP) : NULL;

    if (qp == NULL)
        return NULL;
    qp->public.qp_base = (struct ibv_qp){.context = context,
                                         .qp_context = attr->qp_context,
                                         .pd = attr->pd,
                                         .send_cq = attr->send_cq,
                                         .recv_cq = attr->recv_cq,
                                         .srq = attr->srq,
                                         .qp_type = attr->qp_type};
    qp->attr.cap = attr->cap;
    qp->signals_all = attr->sq_sig_all != 0;
    qp->rq = (struct engine_rq){.domain = verbs_domain(attr->pd), .depth = attr->cap.max_recv_wr};
    qp->engine = (struct engine_queue){
        .source.owner = qp,
        .context = verbs_engine(context),
        .domain = verbs_domain(attr->pd),
        .service = attr->qp_type == IBV_QPT_RC ? ENGINE_RC
                   : connected                 ? ENGINE_UC
                                               : ENGINE_DATAGRAM,
        .send_cq = &((struct verbs_cq *)attr->send_cq)->engine,
        .receive_cq = &((struct verbs_cq *)attr->recv_cq)->engine,
        .rq = srq != NULL ? &srq->engine : &qp->rq,
        .depth = attr->cap.max_send_wr,
        .admits = connected ? admits : NULL,
    };
    if (((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0 &&
         verbs_builder_create(qp, attr->send_ops_flags) != 0) ||
        engine_queue_add(&qp->engine) != 0) {
        verbs_builder_destroy(qp);
        engine_delete(qp);
        return NULL;
    }
    qp->public.qp_base.qp_num = qp->engine.number;
    ((struct verbs_pd *)attr->pd)->children++;
    if (srq != NULL)
        srq->users++;
    return &qp->public.qp_base;
}

struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    ENGINE_LOCKED();
    return create(context, attr);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    ENGINE_LOCKED();
    struct ibv_qp_init_attr_ex attr = {0};

    memcpy(&attr, qp_init_attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    attr.pd = pd;
    struct ibv_qp *qp = engine_is(pd, VERBS_PD, __func__) ? create(pd->context, &attr) : NULL;
    if (qp != NULL)
        qp_init_attr->cap = attr.cap;
    return qp;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    struct verbs_qp *mock = (struct verbs_qp *)qp;
    return mock->builder != NULL ? &mock->public : NULL;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    ENGINE_LOCKED();
    const struct verbs_qp *mock = (struct verbs_qp *)qp;

    if (!engine_is(qp, VERBS_QP, __func__))
        return EINVAL;
    *attr = mock->attr;
    attr->sq_psn = mock->engine.next_psn;
    attr->rq_psn = mock->engine.expected_psn;
    attr->qp_state = attr->cur_qp_state = verbs_state(mock);
    if ((attr_mask & IBV_QP_STATE) != 0)
        qp->state = attr->qp_state;
    *init_attr = (struct ibv_qp_init_attr){.qp_context = qp->qp_context,
                                           .send_cq = qp->send_cq,
                                           .recv_cq = qp->recv_cq,
                                           .srq = qp->srq,
                                           .cap = attr->cap,
                                           .qp_type = qp->qp_type,
                                           .sq_sig_all = mock->signals_all};
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    ENGINE_LOCKED();
    struct verbs_qp *mock = (struct verbs_qp *)qp;

    if (!engine_is(qp, VERBS_QP, __func__) ||
        engine_await_acknowledgement(&mock->engine.source, __func__) != 0)
        return errno;
    engine_queue_remove(&mock->engine);
    engine_rq_clear(&mock->rq);
    verbs_builder_destroy(mock);
    ((struct verbs_pd *)qp->pd)->children--;
    if (qp->srq != NULL)
        ((struct verbs_srq *)qp->srq)->users--;
    engine_delete(qp);
    return 0;
}
