/* Completion queues and completion channels. */
#include "verbs_mock.h"

#include <string.h>

enum {
    JUNK = 0x5a,
    HEADER_IPV6 = 1,
    HEADER_IPV4 = 2,
};

struct verbs_channel {
    struct ibv_comp_channel public;
    struct engine_events events;
};

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    ENGINE_LOCKED();
    struct verbs_channel *channel;

    if (verbs_enter(context, VERBS_CONTEXT, __func__) != 0)
        return NULL;
    channel = engine_new(sizeof(*channel), VERBS_CHANNEL);
    if (channel == NULL)
        return NULL;
    if (engine_events_init(&channel->events) != 0) {
        engine_delete(channel);
        return NULL;
    }
    channel->public = (struct ibv_comp_channel){.context = context, .fd = channel->events.bell.fd};
    verbs_engine(context)->children++;
    return &channel->public;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    ENGINE_LOCKED();
    if (!engine_is(channel, VERBS_CHANNEL, __func__))
        return EINVAL;
    if (channel->refcnt > 0)
        return engine_refuse(EBUSY, __func__, "%d completion queues still use the channel", channel->refcnt);
    engine_events_fini(&((struct verbs_channel *)channel)->events);
    verbs_engine(channel->context)->children--;
    engine_delete(channel);
    return 0;
}

static int check_depth(struct ibv_context *context, int depth, uint32_t least, const char *call)
{
    const uint32_t most = verbs_engine(context)->device->config->max_cq_depth;
    if (depth >= (int)least && (uint32_t)depth <= most)
        return 0;
    return engine_decline(EINVAL, call, "depth %d is not from %u to %u", depth, least, most);
}

struct verbs_cq *verbs_new_cq(struct ibv_context *context, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector)
{
    static const char call[] = "ibv_create_cq";
    struct verbs_cq *cq;

    if (check_depth(context, depth, 1, call) != 0 ||
        (channel != NULL && !engine_is(channel, VERBS_CHANNEL, call)))
        return NULL;
    if (vector != 0 || (channel != NULL && channel->context != context)) {
        engine_refuse(EINVAL, call, "the vector must be 0, and the channel must be this context's");
        return NULL;
    }
    cq = engine_new(sizeof(*cq), VERBS_CQ);
    if (cq == NULL)
        return NULL;
    cq->public =
        (struct ibv_cq){.context = context, .channel = channel, .cq_context = cq_context, .cqe = depth};
    pthread_mutex_init(&cq->public.mutex, NULL);
    engine_cq_init(&cq->engine, cq, verbs_engine(context), (uint32_t)depth);
    if (channel != NULL) {
        cq->engine.channel = &((struct verbs_channel *)channel)->events;
        channel->refcnt++;
    }
    verbs_engine(context)->children++;
    return cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    ENGINE_LOCKED();
    return verbs_enter(context, VERBS_CONTEXT, __func__) == 0
               ? (struct ibv_cq *)verbs_new_cq(context, cqe, cq_context, channel, comp_vector)
               : NULL;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    ENGINE_LOCKED();
    struct verbs_cq *mock = (struct verbs_cq *)cq;

    if (!engine_is(cq, VERBS_CQ, __func__) || verbs_require(cq->context, MOCK_HAS_RESIZE, __func__) != 0)
        return errno;
    /* A device would have completed by now what the mock may still be sending. */
    const uint32_t needed = mock->engine.count + (cqe < cq->cqe ? mock->engine.owed : 0);
    if (check_depth(cq->context, cqe, needed > 0 ? needed : 1, __func__) != 0)
        return EINVAL;
    cq->cqe = cqe;
    mock->engine.depth = (uint32_t)cqe;
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    ENGINE_LOCKED();
    struct verbs_cq *mock = (struct verbs_cq *)cq;

    if (!engine_is(cq, VERBS_CQ, __func__))
        return EINVAL;
    if (mock->engine.users > 0)
        return engine_refuse(EBUSY, __func__, "a queue pair still uses the completion queue");
    engine_cq_fini(&mock->engine);
    if (engine_await_acknowledgement(&mock->engine.source, __func__) != 0)
        return EBUSY;
    if (cq->channel != NULL)
        cq->channel->refcnt--;
    verbs_engine(cq->context)->children--;
    pthread_mutex_destroy(&cq->mutex);
    engine_delete(cq);
    return 0;
}

static void translate(const struct engine_completion *completion, struct ibv_wc *wc)
{
    static const enum ibv_wc_status statuses[MOCK_STATUS_COUNT] = {
        [MOCK_OK] = IBV_WC_SUCCESS,
        [MOCK_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
        [MOCK_LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
        [MOCK_LOCAL_ACCESS] = IBV_WC_LOC_PROT_ERR,
        [MOCK_BAD_RESPONSE] = IBV_WC_BAD_RESP_ERR,
        [MOCK_REMOTE_INVALID] = IBV_WC_REM_INV_REQ_ERR,
        [MOCK_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
        [MOCK_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
        [MOCK_RETRY_EXCEEDED] = IBV_WC_RETRY_EXC_ERR,
        [MOCK_RNR_EXCEEDED] = IBV_WC_RNR_RETRY_EXC_ERR,
        [MOCK_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
        [MOCK_UNSUPPORTED] = IBV_WC_LOC_QP_OP_ERR,
        [MOCK_LOCAL_POISON] = IBV_WC_FATAL_ERR,
        [MOCK_REMOTE_POISON] = IBV_WC_REM_ABORT_ERR,
        [MOCK_WINDOW_BIND] = IBV_WC_MW_BIND_ERR,
    };
    static const enum ibv_wc_opcode opcodes[] = {
        [ENGINE_WRITE] = IBV_WC_RDMA_WRITE,     [ENGINE_SEND] = IBV_WC_SEND,
        [ENGINE_READ] = IBV_WC_RDMA_READ,       [ENGINE_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
        [ENGINE_FETCH_ADD] = IBV_WC_FETCH_ADD,  [ENGINE_BIND] = IBV_WC_BIND_MW,
        [ENGINE_INVALIDATE] = IBV_WC_LOCAL_INV,
    };

    /* Whatever the specification leaves undefined is junk. */
    memset(wc, JUNK, sizeof(*wc));
    wc->wr_id = completion->id;
    wc->status = statuses[completion->status];
    wc->qp_num = completion->number;
    wc->vendor_err = 0;
    if (completion->status != MOCK_OK)
        return;
    wc->opcode = opcodes[completion->op];
    wc->wc_flags = 0;
    if (completion->received || (completion->op != ENGINE_WRITE && completion->op != ENGINE_SEND))
        wc->byte_len = completion->length;
    if (!completion->received)
        return;
    wc->opcode = completion->op == ENGINE_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
    wc->wc_flags = IBV_WC_GRH; /* RoCE sets it on RC too, where the buffer gets no header */
    if (completion->has_immediate) {
        wc->wc_flags |= IBV_WC_WITH_IMM;
        wc->imm_data = (uint32_t)completion->immediate;
    }
    if (completion->invalidated) {
        wc->wc_flags |= IBV_WC_WITH_INV;
        wc->invalidated_rkey = (uint32_t)completion->immediate;
    }
    if (completion->service == ENGINE_DATAGRAM) {
        wc->src_qp = completion->source_number;
        /* RoCE carries no service level. ConnectX puts the kind of header there, and UCX reads it on all. */
        wc->sl = engine_is_ipv4(completion->source) ? HEADER_IPV4 : HEADER_IPV6;
        wc->slid = wc->pkey_index = wc->dlid_path_bits = 0;
    }
}

int verbs_take(struct verbs_cq *cq, int count, struct ibv_wc *completions, uint64_t *time_ns)
{
    ENGINE_LOCKED();
    struct engine_completion completion;
    int taken = 0;

    if (verbs_enter(cq, VERBS_CQ, "ibv_poll_cq") != 0)
        return -errno;
    while (taken < count && engine_cq_take(&cq->engine, &completion)) {
        translate(&completion, &completions[taken++]);
        *time_ns = completion.time_ns;
    }
    return taken == 0 && cq->engine.overflowed ? -EOVERFLOW : taken;
}

int verbs_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions)
{
    uint64_t time_ns;
    const int taken = verbs_take((struct verbs_cq *)cq, count, completions, &time_ns);

    if (taken == 0)
        engine_idle();
    return taken;
}

int verbs_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
    ENGINE_LOCKED();

    if (verbs_enter(cq, VERBS_CQ, "ibv_req_notify_cq") != 0)
        return errno;
    engine_cq_arm(&((struct verbs_cq *)cq)->engine, solicited_only != 0);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct engine_event event;

    errno = engine_events_get(&((struct verbs_channel *)channel)->events, &event);
    if (errno != 0)
        return -1;
    *cq = event.source->owner;
    *cq_context = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    ENGINE_LOCKED();
    if (engine_is(cq, VERBS_CQ, __func__))
        engine_acknowledge(&((struct verbs_cq *)cq)->engine.source, nevents, __func__);
}
