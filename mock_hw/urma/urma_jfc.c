/* Completion queues and their records. */
#include "urma_mock.h"

#include <string.h>

enum {
    JUNK = 0x5a,
    MAX_POLL = 16,
};

urma_jfc_t *urma_create_jfc(urma_context_t *context, urma_jfc_cfg_t *cfg)
{
    ENGINE_LOCKED();
    struct ub_context *owner = (struct ub_context *)context;
    urma_jfc_t *jfc;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(cfg, __func__) ||
        !ub_within(cfg->depth, 1, owner->engine.device->config->max_cq_depth, "depth", __func__) ||
        !ub_within(cfg->ceqn, 0, 0, "ceqn", __func__) ||
        (cfg->jfce != NULL && !UB_IS_OF(cfg->jfce, UB_JFCE, struct ub_jfce, owner, __func__)))
        return NULL;
    jfc = engine_new(sizeof(*jfc), UB_JFC);
    if (jfc == NULL)
        return NULL;
    jfc->context = owner;
    engine_cq_init(&jfc->engine, jfc, &owner->engine, cfg->depth);
    jfc->jfce = (struct ub_jfce *)cfg->jfce;
    if (jfc->jfce != NULL) {
        jfc->engine.channel = &jfc->jfce->events;
        jfc->jfce->jfcs++;
    }
    owner->engine.children++;
    return jfc;
}

urma_status_t urma_delete_jfc(urma_jfc_t *jfc)
{
    ENGINE_LOCKED();
    if (!engine_is(jfc, UB_JFC, __func__))
        return URMA_EINVAL;
    if (jfc->engine.users > 0 || jfc->jfrs > 0)
        return engine_refuse(URMA_EAGAIN, __func__, "a jetty or a JFR still uses the JFC");
    engine_cq_fini(&jfc->engine);
    if (engine_await_acknowledgement(&jfc->engine.source, __func__) != 0)
        return URMA_EAGAIN;
    if (jfc->jfce != NULL)
        jfc->jfce->jfcs--;
    jfc->context->engine.children--;
    engine_delete(jfc);
    return URMA_SUCCESS;
}

/* Whatever a record of this kind leaves undefined is junk. */
void ub_start_record(urma_cr_t *record, urma_cr_status_t status, uint32_t jetty_id)
{
    memset(record, JUNK, sizeof(*record));
    record->status = status;
    record->flag = (urma_cr_flag_t){.bs.jetty = 1};
    record->local_id = jetty_id;
}

static void translate(const struct engine_completion *completion, urma_cr_t *record)
{
    static const urma_cr_status_t statuses[MOCK_STATUS_COUNT] = {
        [MOCK_OK] = URMA_CR_SUCCESS,
        [MOCK_LOCAL_LENGTH] = URMA_CR_LOC_LEN_ERR,
        [MOCK_LOCAL_OPERATION] = URMA_CR_LOC_OPERATION_ERR,
        [MOCK_LOCAL_ACCESS] = URMA_CR_LOC_ACCESS_ERR,
        [MOCK_BAD_RESPONSE] = URMA_CR_REM_RESP_LEN_ERR,
        [MOCK_REMOTE_INVALID] = URMA_CR_REM_UNSUPPORTED_REQ_ERR,
        [MOCK_REMOTE_OPERATION] = URMA_CR_REM_OPERATION_ERR,
        [MOCK_REMOTE_ACCESS] = URMA_CR_REM_ACCESS_ABORT_ERR,
        [MOCK_RETRY_EXCEEDED] = URMA_CR_ACK_TIMEOUT_ERR,
        [MOCK_RNR_EXCEEDED] = URMA_CR_RNR_RETRY_CNT_EXC_ERR,
        [MOCK_FLUSHED] = URMA_CR_WR_FLUSH_ERR,
        [MOCK_UNSUPPORTED] = URMA_CR_UNSUPPORTED_OPCODE_ERR,
        [MOCK_LOCAL_POISON] = URMA_CR_LOC_DATA_POISON,
        [MOCK_REMOTE_POISON] = URMA_CR_REM_DATA_POISON,
        [MOCK_WINDOW_BIND] = URMA_CR_LOC_OPERATION_ERR,
    };

    ub_start_record(record, statuses[completion->status], completion->number);
    if (completion->marker) {
        record->status = URMA_CR_WR_FLUSH_ERR_DONE;
        ((struct ub_jetty *)completion->queue->source.owner)->flush_ended = true;
        return;
    }
    record->user_ctx = completion->id;
    record->flag.bs.s_r = completion->received;
    if (completion->status == MOCK_OK)
        record->completion_len = completion->length;
    if (completion->status != MOCK_OK || !completion->received)
        return;
    record->opcode = completion->has_immediate ? URMA_CR_OPC_SEND_WITH_IMM : URMA_CR_OPC_SEND;
    if (completion->op == ENGINE_WRITE)
        record->opcode = URMA_CR_OPC_WRITE_WITH_IMM;
    if (completion->has_immediate)
        record->imm_data = completion->immediate;
    record->remote_id =
        (urma_jetty_id_t){.uasid = ub_uasid_of(completion->source_number), .id = completion->source_number};
    memcpy(record->remote_id.eid.raw, completion->source, URMA_EID_SIZE);
}

static int take(urma_jfc_t *jfc, int count, urma_cr_t *records)
{
    ENGINE_LOCKED();
    struct engine_completion completion;
    int taken = 0;

    if (engine_enter(jfc, UB_JFC, "urma_poll_jfc") != 0 || !ub_given(records, "urma_poll_jfc"))
        return -errno;
    while (taken < count && taken < MAX_POLL && engine_cq_take(&jfc->engine, &completion)) {
        translate(&completion, &records[taken++]);
        /* A short poll does not mean that the queue is empty. */
        if (engine_random() % 4 == 0)
            break;
    }
    return taken == 0 && jfc->engine.overflowed ? -EOVERFLOW : taken;
}

int urma_poll_jfc(urma_jfc_t *jfc, int count, urma_cr_t *records)
{
    const int taken = take(jfc, count, records);
    if (taken == 0)
        engine_idle();
    return taken;
}
