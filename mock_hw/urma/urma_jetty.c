/* Receive queues, jetties and their states. */
#include "urma_mock.h"

#include <stdlib.h>

enum {
    ATTEMPTS = 4, /* within one err_timeout */
    MAX_TIMER_CODE = 31,
};

urma_order_type_t ub_resolve_order(urma_transport_mode_t mode, uint32_t order, const char *call)
{
    if (mode == URMA_TM_RM && (order == URMA_DEF_ORDER || order == URMA_OI))
        return URMA_OI;
    if (mode == URMA_TM_RC && (order == URMA_DEF_ORDER || order == URMA_OL))
        return URMA_OL;
    if (mode == URMA_TM_RC && order == URMA_OT)
        return URMA_OT;
    engine_decline(EINVAL, call,
                   "mode %u with order type %u; the device has RM with OI, and RC with OL or OT", mode,
                   order);
    return URMA_DEF_ORDER;
}

static uint64_t power_of_two_from(uint64_t value)
{
    return value <= 1 ? value : UINT64_C(1) << (64 - __builtin_clzll(value - 1));
}

urma_jfr_t *urma_create_jfr(urma_context_t *context, urma_jfr_cfg_t *cfg)
{
    ENGINE_LOCKED();
    struct ub_context *owner = (struct ub_context *)context;
    urma_order_type_t order;
    urma_jfr_t *jfr;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(cfg, __func__) ||
        !UB_IS_OF(cfg->jfc, UB_JFC, urma_jfc_t, owner, __func__) ||
        !ub_within(power_of_two_from(cfg->depth), 1, owner->engine.device->config->max_queue_depth,
                   "depth, rounded up to a power of two,", __func__) ||
        !ub_within(cfg->max_sge, 1, UB_MAX_RECEIVE_SGE, "max_sge", __func__) ||
        !ub_within(cfg->min_rnr_timer, 0, MAX_TIMER_CODE, "min_rnr_timer", __func__) ||
        !ub_within(cfg->flag.bs.token_policy, URMA_TOKEN_NONE, URMA_TOKEN_PLAIN_TEXT, "token_policy",
                   __func__))
        return NULL;
    order = ub_resolve_order(cfg->trans_mode, cfg->flag.bs.order_type, __func__);
    jfr = order != URMA_DEF_ORDER ? engine_new(sizeof(*jfr), UB_JFR) : NULL;
    if (jfr == NULL)
        return NULL;
    cfg->flag.bs.order_type = (uint8_t)order;
    *jfr = (urma_jfr_t){
        .context = owner, .cfg = *cfg, .rq = {.source.owner = jfr, .domain = owner, .depth = cfg->depth}};
    cfg->jfc->jfrs++;
    owner->engine.children++;
    return jfr;
}

urma_status_t urma_delete_jfr(urma_jfr_t *jfr)
{
    ENGINE_LOCKED();
    if (!engine_is(jfr, UB_JFR, __func__))
        return URMA_EINVAL;
    if (jfr->jetties > 0)
        return engine_refuse(URMA_EAGAIN, __func__, "%u jetties still use the JFR", jfr->jetties);
    engine_events_forget(&jfr->rq.source);
    if (engine_await_acknowledgement(&jfr->rq.source, __func__) != 0)
        return URMA_EAGAIN;
    engine_rq_clear(&jfr->rq);
    jfr->cfg.jfc->jfrs--;
    jfr->context->engine.children--;
    engine_delete(jfr);
    return URMA_SUCCESS;
}

static bool check_jetty(const struct ub_context *owner, urma_jetty_cfg_t *cfg, const char *call)
{
    const struct mock_device *device = owner->engine.device->config;
    urma_jfs_cfg_t *send = &cfg->jfs_cfg;
    urma_order_type_t order;

    if (!ub_within(cfg->flag.bs.share_jfr, 1, 1, "share_jfr", call) ||
        !ub_within(cfg->id, 0, 0, "id", call) ||
        !UB_IS_OF(cfg->shared.jfr, UB_JFR, urma_jfr_t, owner, call) ||
        !UB_IS_OF(send->jfc, UB_JFC, urma_jfc_t, owner, call) ||
        (cfg->shared.jfc != NULL && !UB_IS_OF(cfg->shared.jfc, UB_JFC, urma_jfc_t, owner, call)) ||
        !ub_within(send->depth, 1, device->max_queue_depth, "depth", call) ||
        !ub_within(send->max_sge, 0, device->max_sge, "max_sge", call) ||
        !ub_within(send->max_rsge, 0, 1, "max_rsge", call) ||
        !ub_within(send->max_inline_data, 0, device->max_inline_bytes, "max_inline_data", call) ||
        !ub_within(send->priority, 0, URMA_MAX_PRIORITY, "priority", call) ||
        !ub_within(send->rnr_retry, 0, ENGINE_RETRY_FOREVER, "rnr_retry", call) ||
        !ub_within(send->err_timeout, 0, MAX_TIMER_CODE, "err_timeout", call) ||
        !ub_within(send->flag.bs.outorder_comp, 0, 0, "outorder_comp", call))
        return false;
    order = ub_resolve_order(send->trans_mode, send->flag.bs.order_type, call);
    if (order == URMA_DEF_ORDER)
        return false;
    send->flag.bs.order_type = (uint8_t)order;
    if (send->trans_mode == cfg->shared.jfr->cfg.trans_mode &&
        order == cfg->shared.jfr->cfg.flag.bs.order_type)
        return true;
    engine_refuse(EINVAL, call, "the mode and the order type must equal the JFR's");
    return false;
}

static void configure(struct ub_jetty *jetty, urma_jfc_t *receive_jfc)
{
    static const uint64_t timeouts_ms[] = {128, 1000, 8000, 64000};
    const urma_jfr_cfg_t *receive = &jetty->jfr->cfg;
    const struct mock_device *device = jetty->context->engine.device->config;

    jetty->engine = (struct engine_queue){
        .source.owner = jetty,
        .context = &jetty->context->engine,
        .domain = jetty->context,
        .service = ENGINE_MESSAGE,
        .state = ENGINE_READY,
        .send_cq = &jetty->cfg.jfc->engine,
        .receive_cq = &receive_jfc->engine,
        .rq = &jetty->jfr->rq,
        .depth = jetty->cfg.depth,
        .access = ENGINE_REMOTE_WRITE | ENGINE_REMOTE_READ | (device->atomics ? ENGINE_REMOTE_ATOMIC : 0),
        .max_reads = ENGINE_FRAME_SEGMENTS,
        .has_token = receive->flag.bs.token_policy != URMA_TOKEN_NONE,
        .token = receive->token_value.token,
        .halts_on_error = jetty->cfg.flag.bs.error_suspend,
        .timeout_ns = timeouts_ms[jetty->cfg.err_timeout / 8] * 1000000 / ATTEMPTS,
        .rnr_delay_ns = engine_rnr_delay_ns(receive->min_rnr_timer),
        .retries = ATTEMPTS - 1,
        .rnr_retries = jetty->cfg.rnr_retry,
        .admits = ub_admits,
    };
}

urma_jetty_t *urma_create_jetty(urma_context_t *context, urma_jetty_cfg_t *cfg)
{
    ENGINE_LOCKED();
    struct ub_context *owner = (struct ub_context *)context;
    struct ub_jetty *jetty;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(cfg, __func__) ||
        !check_jetty(owner, cfg, __func__))
        return NULL;
    jetty = engine_new(sizeof(*jetty), UB_JETTY);
    if (jetty == NULL)
        return NULL;
    *jetty = (struct ub_jetty){
        .context = owner, .cfg = cfg->jfs_cfg, .jfr = cfg->shared.jfr, .state = URMA_JETTY_STATE_READY};
    configure(jetty, cfg->shared.jfc != NULL ? cfg->shared.jfc : jetty->jfr->cfg.jfc);
    if (engine_queue_add(&jetty->engine) != 0) {
        engine_delete(jetty);
        return NULL;
    }
    jetty->public = (urma_jetty_t){.urma_ctx = context,
                                   .jetty_id = {.eid = owner->public.eid,
                                                .uasid = ub_uasid_of(jetty->engine.number),
                                                .id = jetty->engine.number}};
    jetty->jfr->jetties++;
    owner->engine.children++;
    return &jetty->public;
}

urma_status_t urma_delete_jetty(urma_jetty_t *jetty)
{
    ENGINE_LOCKED();
    struct ub_jetty *mock = (struct ub_jetty *)jetty;

    if (!engine_is(jetty, UB_JETTY, __func__))
        return URMA_EINVAL;
    if (mock->bound != NULL)
        return engine_refuse(URMA_ENOPERM, __func__, "the jetty is bound; call urma_unbind_jetty first");
    if (engine_await_acknowledgement(&mock->engine.source, __func__) != 0)
        return URMA_EAGAIN;
    engine_queue_remove(&mock->engine);
    mock->jfr->jetties--;
    mock->context->engine.children--;
    engine_delete(jetty);
    return URMA_SUCCESS;
}

urma_status_t urma_get_rjetty(urma_jetty_t *jetty, urma_rjetty_t **remote, uint32_t *bytes)
{
    ENGINE_LOCKED();
    const struct ub_jetty *mock = (struct ub_jetty *)jetty;

    if (!engine_is(jetty, UB_JETTY, __func__) || !ub_given(remote, __func__) || !ub_given(bytes, __func__))
        return URMA_EINVAL;
    *remote = calloc(1, sizeof(**remote));
    if (*remote == NULL)
        return URMA_ENOMEM;
    (*remote)->jetty_id = jetty->jetty_id;
    (*remote)->trans_mode = mock->cfg.trans_mode;
    (*remote)->type = URMA_JETTY;
    (*remote)->flag.bs.order_type = mock->cfg.flag.bs.order_type;
    (*remote)->flag.bs.token_policy = mock->jfr->cfg.flag.bs.token_policy;
    *bytes = sizeof(**remote);
    return URMA_SUCCESS;
}

void urma_put_rjetty(urma_rjetty_t *remote)
{
    free(remote);
}

urma_status_t urma_modify_jetty(urma_jetty_t *jetty, urma_jetty_attr_t *attr)
{
    ENGINE_LOCKED();
    struct ub_jetty *mock = (struct ub_jetty *)jetty;

    if (engine_enter(jetty, UB_JETTY, __func__) != 0 || !ub_given(attr, __func__))
        return errno;
    if ((attr->mask & JETTY_STATE) == 0 || attr->state == mock->state)
        return URMA_SUCCESS;
    if (attr->state == URMA_JETTY_STATE_SUSPENDED && mock->state == URMA_JETTY_STATE_READY) {
        mock->engine.state = ENGINE_HALTED;
    } else if (attr->state == URMA_JETTY_STATE_ERROR && mock->state != URMA_JETTY_STATE_RESET) {
        engine_queue_fail(&mock->engine);
    } else if (attr->state == URMA_JETTY_STATE_RESET && mock->state == URMA_JETTY_STATE_ERROR) {
        engine_queue_reset(&mock->engine);
        mock->flush_ended = false;
    } else if (attr->state == URMA_JETTY_STATE_READY && mock->state == URMA_JETTY_STATE_RESET) {
        mock->engine.state = ENGINE_READY;
    } else {
        return engine_refuse(URMA_EINVAL, __func__, "there is no step from state %u to %u", mock->state,
                             attr->state);
    }
    mock->state = attr->state;
    return URMA_SUCCESS;
}

int urma_flush_jetty(urma_jetty_t *jetty, int count, urma_cr_t *records)
{
    ENGINE_LOCKED();
    struct ub_jetty *mock = (struct ub_jetty *)jetty;
    int taken = 0;
    uint64_t id;

    if (!engine_is(jetty, UB_JETTY, __func__) || !ub_given(records, __func__) ||
        !ub_within((uint64_t)count, 1, mock->cfg.depth, "the count", __func__))
        return -URMA_EINVAL;
    for (; mock->flush_ended && taken < count && engine_queue_take_back(&mock->engine, &id); taken++) {
        ub_start_record(&records[taken], URMA_CR_WR_UNHANDLED, mock->engine.number);
        records[taken].user_ctx = id;
    }
    return taken;
}
