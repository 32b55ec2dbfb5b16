/* SPDX-License-Identifier: Apache-2.0 */
/* Shared receive queues. */
#include "verbs_mock.h"

static int check_sizes(const struct ibv_context *context, const struct ibv_srq_attr *attr, const char *call)
{
    const struct mock_device *device = verbs_config(context);

    if (attr->max_wr == 0 || attr->max_wr > device->max_queue_depth || attr->max_sge > device->max_sge)
        return engine_decline(EINVAL, call, "max_wr is %u and max_sge %u; the device allows 1 to %u, and %u",
                              attr->max_wr, attr->max_sge, device->max_queue_depth, device->max_sge);
    return 0;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    ENGINE_LOCKED();
    struct ibv_srq_attr *attr = &srq_init_attr->attr;
    struct verbs_srq *srq;

    if (verbs_enter(pd, VERBS_PD, __func__) != 0 || verbs_require(pd->context, MOCK_HAS_SRQ, __func__) != 0 ||
        check_sizes(pd->context, attr, __func__) != 0)
        return NULL;
    srq = engine_new(sizeof(*srq), VERBS_SRQ);
    if (srq == NULL)
        return NULL;
    attr->max_sge += attr->max_sge == 0;
    *srq = (struct verbs_srq){
        .public = {.context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd},
        .engine = {.source.owner = srq, .domain = verbs_domain(pd), .depth = attr->max_wr},
        .max_sge = attr->max_sge,
    };
    ((struct verbs_pd *)pd)->children++;
    return &srq->public;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask)
{
    ENGINE_LOCKED();
    struct engine_rq *rq = &((struct verbs_srq *)srq)->engine;

    if (verbs_enter(srq, VERBS_SRQ, __func__) != 0)
        return errno;
    if ((srq_attr_mask & IBV_SRQ_MAX_WR) != 0 &&
        verbs_require(srq->context, MOCK_HAS_SRQ_RESIZE, __func__) != 0)
        return errno = EINVAL; /* as most drivers say it */
    const struct ibv_srq_attr wanted = {
        .max_wr = (srq_attr_mask & IBV_SRQ_MAX_WR) != 0 ? srq_attr->max_wr : rq->depth,
        .srq_limit = (srq_attr_mask & IBV_SRQ_LIMIT) != 0 ? srq_attr->srq_limit : rq->limit,
    };
    if (check_sizes(srq->context, &wanted, __func__) != 0)
        return EINVAL;
    if (wanted.max_wr < wanted.srq_limit || wanted.max_wr < rq->waiting)
        return engine_refuse(EINVAL, __func__,
                             "max_wr %u is below the limit of %u, or the %u receives posted", wanted.max_wr,
                             wanted.srq_limit, rq->waiting);
    rq->depth = wanted.max_wr;
    rq->limit = wanted.srq_limit;
    return 0;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *srq_attr)
{
    ENGINE_LOCKED();
    const struct verbs_srq *mock = (struct verbs_srq *)srq;

    if (!engine_is(srq, VERBS_SRQ, __func__))
        return EINVAL;
    *srq_attr = (struct ibv_srq_attr){mock->engine.depth, mock->max_sge, mock->engine.limit};
    return 0;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    ENGINE_LOCKED();
    struct verbs_srq *mock = (struct verbs_srq *)srq;

    if (!engine_is(srq, VERBS_SRQ, __func__))
        return EINVAL;
    if (mock->users > 0)
        return engine_refuse(EBUSY, __func__, "%u queue pairs still use the queue", mock->users);
    engine_events_forget(&mock->engine.source);
    if (engine_await_acknowledgement(&mock->engine.source, __func__) != 0)
        return EBUSY;
    engine_rq_clear(&mock->engine);
    ((struct verbs_pd *)srq->pd)->children--;
    engine_delete(srq);
    return 0;
}
