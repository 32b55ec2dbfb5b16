/* Posting work requests. Ranges, rights, tokens and sizes are reported in completions, not here. */
#include "urma_mock.h"

#include <string.h>

enum {
    MAX_READ_SGE = 6,
    MAX_WRITE_IMM_SGE = 12,
    MAX_WRITE_IMM_INLINE_BYTES = 192,
    MAX_CTP_SEND_BYTES = 4096,
    WIDE_CAS_BYTES = 16,
};

static const char send_call[] = "urma_post_jetty_send_wr";
static const char receive_call[] = "urma_post_jetty_recv_wr";

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static bool refuse(const char *what, uint32_t value)
{
    engine_decline(EINVAL, send_call, "%s %u is not supported", what, value);
    return false;
}

static bool read_local(const struct ub_jetty *jetty, urma_sg_t list, uint32_t most, struct engine_work *work,
                       const char *call)
{
    if (!ub_within(list.num_sge, 0, most, "the number of local SGEs", call) ||
        (list.num_sge > 0 && !ub_given(list.sge, call)))
        return false;
    for (uint32_t i = 0; i < list.num_sge; i++) {
        const urma_sge_t *sge = &list.sge[i];
        if (!work->is_inline &&
            !UB_IS_OF(sge->tseg, UB_LOCAL_SEGMENT, struct ub_segment, jetty->context, call))
            return false;
        work->sges[work->sge_count++] = (struct engine_sge){
            sge->addr, sge->len,
            work->is_inline ? 0 : ((const struct ub_segment *)sge->tseg)->engine.local_key};
        work->request.length += sge->len;
    }
    return true;
}

static bool read_source(const struct ub_jetty *jetty, urma_sg_t list, uint32_t most, struct engine_work *work)
{
    return read_local(jetty, list, least(most, jetty->cfg.max_sge), work, send_call) &&
           ub_within(work->request.length, 1, UINT64_MAX, "the length", send_call);
}

/* Whether the import, as its owner described it, allows the request. */
static bool covers(const struct ub_segment *segment, const struct engine_work *work)
{
    const urma_seg_t *seg = &segment->public.seg;
    const struct engine_request *request = &work->request;
    const uint32_t access = request->op == ENGINE_WRITE  ? ENGINE_REMOTE_WRITE
                            : request->op == ENGINE_READ ? ENGINE_REMOTE_READ
                                                         : ENGINE_REMOTE_ATOMIC;

    return memcmp(seg->ubva.eid.raw, work->route.target, URMA_EID_SIZE) == 0 && request->length <= seg->len &&
           request->address - seg->ubva.va <= seg->len - request->length &&
           (segment->engine.access == 0 || (segment->engine.access & access) != 0);
}

static bool read_remote(const struct ub_jetty *jetty, urma_sg_t list, struct engine_work *work)
{
    const struct ub_segment *segment;

    if (!ub_within(list.num_sge, 1, 1, "the number of remote SGEs", send_call) ||
        !ub_given(list.sge, send_call) ||
        !ub_within(list.sge->len, work->request.length, UINT32_MAX, "the remote SGE's length", send_call) ||
        !UB_IS_OF(list.sge->tseg, UB_REMOTE_SEGMENT, struct ub_segment, jetty->context, send_call))
        return false;
    segment = (const struct ub_segment *)list.sge->tseg;
    work->request.address = list.sge->addr;
    work->request.key = covers(segment, work) ? segment->public.seg.token_id : 0; /* no region has 0 */
    work->request.token = segment->engine.token;
    return true;
}

static bool read_atomic(const struct ub_jetty *jetty, urma_sge_t *local, urma_sge_t *remote,
                        struct engine_work *work)
{
    if (!ub_given(local, send_call) || !ub_given(remote, send_call))
        return false;
    const bool wide = work->request.op == ENGINE_COMPARE_SWAP && local->len == WIDE_CAS_BYTES;
    if (!wide && local->len != sizeof(uint32_t) && local->len != sizeof(uint64_t))
        return refuse("an atomic of size", local->len);
    if (remote->addr % local->len != 0)
        return refuse("an atomic misaligned by", (uint32_t)(remote->addr % local->len));
    if (wide || !jetty->context->engine.device->config->atomics)
        work->status = MOCK_UNSUPPORTED;
    return read_source(jetty, (urma_sg_t){local, 1}, 1, work) &&
           read_remote(jetty, (urma_sg_t){remote, 1}, work);
}

static bool read_operation(const struct ub_jetty *jetty, const urma_jfs_wr_t *wr, struct engine_work *work)
{
    struct engine_request *request = &work->request;

    request->has_immediate = wr->opcode == URMA_OPC_WRITE_IMM || wr->opcode == URMA_OPC_SEND_IMM;
    switch (wr->opcode) {
    case URMA_OPC_WRITE:
    case URMA_OPC_WRITE_IMM:
        request->op = ENGINE_WRITE;
        request->operand = request->has_immediate ? wr->rw.notify_data : 0;
        return read_source(jetty, wr->rw.src, request->has_immediate ? MAX_WRITE_IMM_SGE : MOCK_MAX_SGE,
                           work) &&
               read_remote(jetty, wr->rw.dst, work);
    case URMA_OPC_WRITE_NOTIFY:
        /* The driver encodes it, and the header calls it unsupported. */
        work->status = MOCK_UNSUPPORTED;
        return true;
    case URMA_OPC_READ:
        request->op = ENGINE_READ;
        return read_source(jetty, wr->rw.dst, MAX_READ_SGE, work) && read_remote(jetty, wr->rw.src, work);
    case URMA_OPC_CAS:
        *request = (struct engine_request){
            .op = ENGINE_COMPARE_SWAP, .operand = wr->cas.swap_data, .compare = wr->cas.cmp_data};
        return read_atomic(jetty, wr->cas.src, wr->cas.dst, work);
    case URMA_OPC_FADD:
        *request = (struct engine_request){.op = ENGINE_FETCH_ADD, .operand = wr->faa.operand};
        return read_atomic(jetty, wr->faa.src, wr->faa.dst, work);
    case URMA_OPC_SEND:
    case URMA_OPC_SEND_IMM:
        request->op = ENGINE_SEND;
        request->operand = request->has_immediate ? wr->send.imm_data : 0;
        return read_source(jetty, wr->send.src, MOCK_MAX_SGE, work);
    case URMA_OPC_NOP:
        request->op = ENGINE_NOP;
        return true;
    }
    return refuse("opcode", wr->opcode);
}

static int check_inline(const struct ub_jetty *jetty, const struct engine_request *request)
{
    uint32_t most = jetty->cfg.max_inline_data;

    if (request->op != ENGINE_WRITE && request->op != ENGINE_SEND)
        return engine_refuse(EINVAL, send_call, "only writes and sends can be inline");
    if (request->op == ENGINE_WRITE && request->has_immediate)
        most = least(most, MAX_WRITE_IMM_INLINE_BYTES);
    return ub_within(request->length, 0, most, "the inline length", send_call) ? 0 : EINVAL;
}

static int post_one(struct ub_jetty *jetty, const urma_jfs_wr_t *wr)
{
    static const enum engine_order orders[] = {ENGINE_UNORDERED, ENGINE_RELAXED, ENGINE_STRONG};
    const struct ub_target *target =
        jetty->cfg.trans_mode == URMA_TM_RC ? jetty->bound : (struct ub_target *)wr->tjetty;
    struct engine_work *copy;
    struct engine_work work = {
        .id = wr->user_ctx,
        .signalled = wr->flag.bs.complete_enable,
        .fenced = wr->flag.bs.fence,
        .is_inline = wr->flag.bs.inline_flag,
        .outlives_keys = true,
    };

    if (jetty->state == URMA_JETTY_STATE_RESET)
        return engine_refuse(EINVAL, send_call, "the jetty is in RESET");
    if (!UB_IS_OF(target, UB_TARGET, struct ub_target, jetty->context, send_call))
        return EINVAL;
    work.route = target->route;
    if (!ub_within(wr->flag.bs.place_order, URMA_NO_ORDER, URMA_STRONG_ORDER, "place_order", send_call) ||
        !read_operation(jetty, wr, &work) || (work.is_inline && check_inline(jetty, &work.request) != 0))
        return EINVAL;
    if (target->remote.trans_mode != jetty->cfg.trans_mode ||
        target->remote.tp_type != ub_path_type_of(jetty->cfg.priority))
        return engine_refuse(EINVAL, send_call,
                             "the target's mode or TP type is not that of the jetty and its priority, %u",
                             jetty->cfg.priority);
    if (work.fenced && !jetty->cfg.flag.bs.error_suspend)
        return engine_refuse(EINVAL, send_call, "a fence without error_suspend can hang the hardware");
    if (engine_queue_room(&jetty->engine) == 0)
        return engine_decline(ENOMEM, send_call,
                              "all %u slots are taken; polling a completion frees those up to it",
                              jetty->cfg.depth);
    if (work.request.op == ENGINE_SEND &&
        work.request.length > (target->remote.tp_type == URMA_CTP ? MAX_CTP_SEND_BYTES : UB_MAX_SEND_BYTES))
        work.status = MOCK_LOCAL_LENGTH;
    work.request.solicited = wr->flag.bs.solicited_enable;
    work.order = orders[wr->flag.bs.place_order];
    copy = engine_work_copy(&work);
    if (copy == NULL)
        return ENOMEM;
    engine_post(&jetty->engine, copy);
    return 0;
}

urma_status_t urma_post_jetty_send_wr(urma_jetty_t *jetty, urma_jfs_wr_t *wr, urma_jfs_wr_t **bad_wr)
{
    ENGINE_LOCKED();
    int error;

    if (wr == NULL || bad_wr == NULL)
        return engine_refuse(URMA_EINVAL, send_call, "wr or bad_wr is NULL");
    error = engine_enter(jetty, UB_JETTY, send_call);
    while (error == 0 && wr != NULL && (error = post_one((struct ub_jetty *)jetty, wr)) == 0)
        wr = wr->next;
    if (error != 0)
        *bad_wr = wr;
    return error;
}

static int post_one_receive(struct ub_jetty *jetty, const urma_jfr_wr_t *wr)
{
    struct engine_work work = {.id = wr->user_ctx};

    if (!read_local(jetty, wr->src, jetty->jfr->cfg.max_sge, &work, receive_call))
        return EINVAL;
    if (engine_post_receive(&jetty->engine, &work) != 0)
        return engine_decline(ENOMEM, receive_call, "all %u slots are taken", jetty->jfr->rq.depth);
    return 0;
}

urma_status_t urma_post_jetty_recv_wr(urma_jetty_t *jetty, urma_jfr_wr_t *wr, urma_jfr_wr_t **bad_wr)
{
    ENGINE_LOCKED();
    int error;

    if (wr == NULL || bad_wr == NULL)
        return engine_refuse(URMA_EINVAL, receive_call, "wr or bad_wr is NULL");
    error = engine_enter(jetty, UB_JETTY, receive_call);
    while (error == 0 && wr != NULL && (error = post_one_receive((struct ub_jetty *)jetty, wr)) == 0)
        wr = wr->next;
    if (error != 0)
        *bad_wr = wr;
    return error;
}
