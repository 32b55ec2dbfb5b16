/* The queue pair's state machine, with the attributes that InfiniBand requires and allows at each step. */
#include "verbs_mock.h"

#include <string.h>

enum {
    TIMEOUT_UNIT_NS = 4096
};

struct masks {
    int required;
    int optional;
};

static const struct step {
    enum ibv_qp_state from;
    enum ibv_qp_state to;
    struct masks rc; /* UC has those that are not about acknowledgements or reads */
    struct masks ud;
} steps[] = {
    {IBV_QPS_RESET,
     IBV_QPS_INIT,
     {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
     {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0}},
    {IBV_QPS_INIT,
     IBV_QPS_INIT,
     {0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
     {0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY}},
    {IBV_QPS_INIT,
     IBV_QPS_RTR,
     {IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
          IBV_QP_MIN_RNR_TIMER,
      IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
     {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
    {IBV_QPS_RTR,
     IBV_QPS_RTS,
     {IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
      IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
     {IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
    {IBV_QPS_RTS,
     IBV_QPS_RTS,
     {0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
     {0, IBV_QP_CUR_STATE | IBV_QP_QKEY}},
};

#define FIELD(bit, member, most, checked)                                                                 \
    {                                                                                                     \
#bit, offsetof(struct ibv_qp_attr, member), sizeof(((struct ibv_qp_attr *)0)->member), bit, most, \
            checked                                                                                       \
    }

static const struct field {
    const char *name;
    size_t offset;
    size_t size;
    int bit;
    uint32_t most;
    bool checked; /* by Soft-RoCE too */
} fields[] = {
    /* Programs pass the flags of their regions, and drivers ignore the extra ones. */
    FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags, UINT8_MAX, false),
    FIELD(IBV_QP_PKEY_INDEX, pkey_index, 0, false),
    FIELD(IBV_QP_PORT, port_num, VERBS_PORT, true),
    FIELD(IBV_QP_QKEY, qkey, UINT32_MAX, false),
    FIELD(IBV_QP_AV, ah_attr, 0, false),
    FIELD(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_4096, true),
    FIELD(IBV_QP_TIMEOUT, timeout, 31, true),
    FIELD(IBV_QP_RETRY_CNT, retry_cnt, 7, false),
    FIELD(IBV_QP_RNR_RETRY, rnr_retry, 7, false),
    /* The kernel cuts sequence numbers to 24 bits. */
    FIELD(IBV_QP_RQ_PSN, rq_psn, UINT32_MAX, false),
    FIELD(IBV_QP_SQ_PSN, sq_psn, UINT32_MAX, false),
    FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, VERBS_MAX_READS, true),
    FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, VERBS_MAX_READS, false),
    FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 31, false),
    FIELD(IBV_QP_DEST_QPN, dest_qp_num, VERBS_24_BITS, false),
};

static const char call[] = "ibv_modify_qp";

enum ibv_qp_state verbs_state(const struct verbs_qp *qp)
{
    return qp->engine.state == ENGINE_FAILED ? IBV_QPS_ERR : qp->attr.qp_state;
}

static const char *state_name(enum ibv_qp_state state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
    return state <= IBV_QPS_ERR ? names[state] : "an unknown state";
}

static const char *first_name(int mask)
{
    for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
        if ((mask & fields[i].bit) != 0)
            return fields[i].name;
    return "one of the attributes";
}

static int check_step(const struct verbs_qp *qp, enum ibv_qp_state to, int mask)
{
    const int reliability = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_TIMEOUT |
                            IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    const struct engine_traits *traits = &engine_traits[qp->engine.service];
    const enum ibv_qp_state from = verbs_state(qp);
    bool exists = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
    struct masks masks = {0};
    int extra;

    for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
        if (steps[i].from == from && steps[i].to == to) {
            masks = traits->connected ? steps[i].rc : steps[i].ud;
            exists = true;
        }
    }
    if (!exists)
        return engine_refuse(EINVAL, call, "there is no step from %s to %s", state_name(from),
                             state_name(to));
    if (!traits->reliable)
        masks = (struct masks){masks.required & ~reliability, masks.optional & ~reliability};
    if ((masks.required & ~mask) != 0)
        return engine_refuse(EINVAL, call, "%s to %s needs %s", state_name(from), state_name(to),
                             first_name(masks.required & ~mask));
    extra = mask & ~(masks.required | masks.optional | IBV_QP_STATE);
    if (extra != 0)
        return engine_refuse(EINVAL, call, "%s to %s does not take %s", state_name(from), state_name(to),
                             first_name(extra));
    return 0;
}

static int merge(const struct verbs_qp *qp, struct ibv_qp_attr *merged, const struct ibv_qp_attr *attr,
                 int mask)
{
    for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++) {
        const struct field *field = &fields[i];
        const uint8_t *from = (const uint8_t *)attr + field->offset;
        uint32_t value = 0; /* little-endian, like every host that HCOMM runs on */

        if ((mask & field->bit) == 0)
            continue;
        if (field->size <= sizeof(value))
            memcpy(&value, from, field->size);
        if (value > field->most && field->checked)
            return engine_refuse(EINVAL, call, "%s is %u; the most is %u", field->name, value, field->most);
        if (value > field->most && engine_frown(qp->engine.context->device, call, "%s is %u; the most is %u",
                                                field->name, value, field->most) != 0)
            return EINVAL;
        memcpy((uint8_t *)merged + field->offset, from, field->size);
    }
    merged->rq_psn &= VERBS_24_BITS;
    merged->sq_psn &= VERBS_24_BITS;
    merged->dest_qp_num &= VERBS_24_BITS;
    return 0;
}

static int check_path(struct verbs_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    const uint32_t mtu_bytes = qp->engine.context->device->config->mtu_bytes;

    if ((mask & IBV_QP_PORT) != 0 && verbs_check_port(attr->port_num, call) != 0)
        return EINVAL;
    if ((mask & IBV_QP_PATH_MTU) != 0 &&
        (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > engine_mtu_code(mtu_bytes)) &&
        engine_frown(qp->engine.context->device, call,
                     "path_mtu code %u does not fit the port's active MTU of %u bytes", attr->path_mtu,
                     mtu_bytes) != 0)
        return EINVAL;
    return (mask & IBV_QP_AV) != 0 ? verbs_route(qp->public.qp_base.context, &attr->ah_attr, &qp->route, call)
                                   : 0;
}

static void configure(struct verbs_qp *qp, int mask)
{
    const struct ibv_qp_attr *attr = &qp->attr;
    struct engine_queue *queue = &qp->engine;

    qp->route.number = queue->peer_number = attr->dest_qp_num;
    if ((mask & IBV_QP_DEST_QPN) != 0)
        queue->connected_ns = qp->route.given_ns;
    if ((mask & IBV_QP_SQ_PSN) != 0)
        queue->next_psn = attr->sq_psn;
    if ((mask & IBV_QP_RQ_PSN) != 0)
        queue->expected_psn = attr->rq_psn;
    queue->access = attr->qp_access_flags;
    if (attr->max_dest_rd_atomic == 0)
        queue->access &= ENGINE_REMOTE_WRITE;
    if (!queue->context->device->config->atomics)
        queue->access &= ~(uint32_t)ENGINE_REMOTE_ATOMIC;
    queue->token = attr->qkey;
    queue->mtu_bytes = 128U << attr->path_mtu;
    queue->max_reads = attr->max_rd_atomic;
    queue->timeout_ns = attr->timeout == 0 ? 0 : (uint64_t)TIMEOUT_UNIT_NS << attr->timeout;
    queue->rnr_delay_ns = engine_rnr_delay_ns(attr->min_rnr_timer);
    queue->retries = attr->retry_cnt;
    queue->rnr_retries = attr->rnr_retry;
}

static void enter(struct verbs_qp *qp, enum ibv_qp_state state)
{
    if (state == IBV_QPS_RESET) {
        engine_queue_reset(&qp->engine);
        engine_rq_clear(&qp->rq);
        qp->engine.connected_ns = 0;
        qp->attr = (struct ibv_qp_attr){.cap = qp->attr.cap};
    } else if (state == IBV_QPS_ERR) {
        engine_queue_fail(&qp->engine);
    } else if (state != IBV_QPS_INIT) {
        qp->engine.state = state == IBV_QPS_RTS ? ENGINE_READY : ENGINE_RECEIVING;
    }
    qp->attr.qp_state = qp->public.qp_base.state = state;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    ENGINE_LOCKED();
    struct verbs_qp *mock = (struct verbs_qp *)qp;
    struct ibv_qp_attr merged;
    enum ibv_qp_state state;

    if (!engine_is(qp, VERBS_QP, call))
        return EINVAL;
    state = (attr_mask & IBV_QP_STATE) != 0 ? attr->qp_state : verbs_state(mock);
    if ((attr_mask & IBV_QP_CUR_STATE) != 0 && attr->cur_qp_state != verbs_state(mock))
        return engine_refuse(EINVAL, call, "cur_qp_state is %s, but the queue pair is in %s",
                             state_name(attr->cur_qp_state), state_name(verbs_state(mock)));
    if (state == IBV_QPS_SQD && verbs_state(mock) == IBV_QPS_RTS)
        return engine_absent(call, "SQD state");
    merged = mock->attr;
    if (engine_call_fault(call) != 0 || check_step(mock, state, attr_mask) != 0 ||
        merge(mock, &merged, attr, attr_mask) != 0 || check_path(mock, attr, attr_mask) != 0)
        return errno;
    mock->attr = merged;
    configure(mock, attr_mask);
    enter(mock, state);
    return 0;
}
