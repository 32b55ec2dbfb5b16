/* SPDX-License-Identifier: Apache-2.0 */
/* Extended completion queues, which are read a field at a time. Their clock is CLOCK_MONOTONIC, in
 * nanoseconds. */
#include "verbs_mock.h"

static const char call[] = "ibv_create_cq";

static const struct verbs_cq *mock_of(const struct ibv_cq_ex *cq)
{
    return (const struct verbs_cq *)cq;
}

static int next_poll(struct ibv_cq_ex *cq)
{
    struct verbs_cq *mock = (struct verbs_cq *)cq;
    const int taken = verbs_take(mock, 1, &mock->current, &mock->current_ns);

    if (taken <= 0)
        return taken == 0 ? ENOENT : -taken;
    cq->wr_id = mock->current.wr_id;
    cq->status = mock->current.status;
    return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
    pthread_mutex_unlock(&cq->mutex);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    if (attr != NULL && attr->comp_mask != 0)
        return EINVAL;
    pthread_mutex_lock(&cq->mutex);
    const int error = next_poll(cq);
    if (error != 0) {
        end_poll(cq);
        engine_idle();
    }
    return error;
}

#define READER(type, field)                        \
    static type read_##field(struct ibv_cq_ex *cq) \
    {                                              \
        return mock_of(cq)->current.field;         \
    }
READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(unsigned int, wc_flags)
READER(uint32_t, slid)
READER(uint8_t, sl)
READER(uint8_t, dlid_path_bits)

static uint64_t read_time(struct ibv_cq_ex *cq)
{
    return mock_of(cq)->current_ns;
}

static uint64_t read_wall_time(struct ibv_cq_ex *cq)
{
    struct timespec wall;

    clock_gettime(CLOCK_REALTIME, &wall);
    return (uint64_t)wall.tv_sec * KIT_NS_PER_S + (uint64_t)wall.tv_nsec - (kit_now_ns() - read_time(cq));
}

int verbs_query_rt_values(struct ibv_context *context, struct ibv_values_ex *values)
{
    ENGINE_LOCKED();

    if (verbs_enter(context, VERBS_CONTEXT, "ibv_query_device") != 0 ||
        verbs_require(context, MOCK_HAS_TIMESTAMPS, "ibv_query_rt_values_ex") != 0)
        return errno;
    values->comp_mask &= IBV_VALUES_MASK_RAW_CLOCK;
    values->raw_clock = (struct timespec){.tv_nsec = (long)kit_now_ns()}; /* in cycles, as drivers give it */
    return 0;
}

static int check(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
    const uint64_t times =
        IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

    if (verbs_enter(context, VERBS_CONTEXT, call) != 0 ||
        verbs_require(context, MOCK_HAS_EXTENDED_CQ, call) != 0 ||
        ((attr->wc_flags & times) != 0 && verbs_require(context, MOCK_HAS_TIMESTAMPS, call) != 0))
        return errno;
    if ((attr->wc_flags & ~(times | IBV_WC_STANDARD_FLAGS)) != 0)
        return engine_absent(call, "VLANs, flow tags or tag matching in completions");
    if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 &&
        (attr->flags & ~(uint32_t)IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0)
        return engine_absent(call, "completion queues that ignore an overrun");
    if ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0 && !engine_is(attr->parent_domain, VERBS_PD, call))
        return EINVAL;
    return 0;
}

struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    ENGINE_LOCKED();
    struct verbs_cq *mock =
        check(context, attr) != 0
            ? NULL
            : verbs_new_cq(context, (int)attr->cqe, attr->cq_context, attr->channel, (int)attr->comp_vector);

    if (mock == NULL)
        return NULL;
    struct ibv_cq_ex *cq = &mock->extended;
    cq->start_poll = start_poll;
    cq->next_poll = next_poll;
    cq->end_poll = end_poll;
    cq->read_opcode = read_opcode;
    cq->read_vendor_err = read_vendor_err;
    cq->read_byte_len = read_byte_len;
    cq->read_imm_data = read_imm_data;
    cq->read_qp_num = read_qp_num;
    cq->read_src_qp = read_src_qp;
    cq->read_wc_flags = read_wc_flags;
    cq->read_slid = read_slid;
    cq->read_sl = read_sl;
    cq->read_dlid_path_bits = read_dlid_path_bits;
    cq->read_completion_ts = read_time;
    cq->read_completion_wallclock_ns = read_wall_time;
    return cq;
}
