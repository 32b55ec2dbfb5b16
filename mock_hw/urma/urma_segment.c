/* Registered and imported segments. */
#include "urma_mock.h"

#include <inttypes.h>

/* The engine's rights for one of the four legal combinations, or 0. */
static uint32_t rights_of(uint32_t access)
{
    switch (access) {
    case URMA_ACCESS_LOCAL_ONLY:
        return ENGINE_LOCAL_WRITE;
    case URMA_ACCESS_READ:
        return ENGINE_REMOTE_READ;
    case URMA_ACCESS_READ | URMA_ACCESS_WRITE:
        return ENGINE_LOCAL_WRITE | ENGINE_REMOTE_READ | ENGINE_REMOTE_WRITE;
    case URMA_ACCESS_READ | URMA_ACCESS_WRITE | URMA_ACCESS_ATOMIC:
        return ENGINE_LOCAL_WRITE | ENGINE_REMOTE_READ | ENGINE_REMOTE_WRITE | ENGINE_REMOTE_ATOMIC;
    default:
        return 0;
    }
}

static int check(const urma_seg_cfg_t *cfg, const char *call)
{
    if (cfg->va == 0 || cfg->va % UB_PAGE_BYTES != 0)
        return engine_refuse(EINVAL, call, "the start, %#" PRIx64 ", must be on a page boundary, and not 0",
                             cfg->va);
    if (cfg->len == 0)
        return engine_decline(EINVAL, call, "the length is 0");
    if (rights_of(cfg->flag.bs.access) == 0)
        return engine_refuse(EINVAL, call,
                             "access must be LOCAL_ONLY, READ, READ|WRITE or READ|WRITE|ATOMIC");
    if (cfg->flag.bs.token_id_valid || cfg->token_id != NULL)
        return engine_refuse(EINVAL, call,
                             "leave token_id NULL and token_id_valid 0, so that the library owns the id");
    return ub_within(cfg->flag.bs.token_policy, URMA_TOKEN_NONE, URMA_TOKEN_PLAIN_TEXT, "token_policy", call)
               ? 0
               : EINVAL;
}

urma_target_seg_t *urma_register_seg(urma_context_t *context, urma_seg_cfg_t *cfg)
{
    ENGINE_LOCKED();
    struct ub_segment *segment;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(cfg, __func__) ||
        check(cfg, __func__) != 0)
        return NULL;
    segment = engine_new(sizeof(*segment), UB_LOCAL_SEGMENT);
    if (segment == NULL)
        return NULL;
    segment->context = (struct ub_context *)context;
    segment->engine = (struct engine_region){
        .domain = context,
        .memory = (uint8_t *)(uintptr_t)cfg->va,
        .address = cfg->va,
        .length = cfg->len,
        .access = rights_of(cfg->flag.bs.access),
        .has_token = cfg->flag.bs.token_policy != URMA_TOKEN_NONE,
        .token = cfg->token_value.token,
    };
    if (engine_region_add(&segment->engine, __func__) != 0) {
        engine_delete(segment);
        return NULL;
    }
    segment->public.seg = (urma_seg_t){
        .ubva = {.eid = segment->context->eid, .va = cfg->va},
        .len = cfg->len,
        .attr.value = cfg->flag.value,
        .token_id = segment->engine.remote_key,
    };
    segment->context->engine.children++;
    return &segment->public;
}

urma_status_t urma_unregister_seg(urma_target_seg_t *segment)
{
    ENGINE_LOCKED();
    struct ub_segment *mock = (struct ub_segment *)segment;

    if (!engine_is(segment, UB_LOCAL_SEGMENT, __func__))
        return URMA_EINVAL;
    if (engine_region_in_use(&mock->engine))
        return engine_refuse(URMA_EAGAIN, __func__, "a work request that uses the segment has not finished");
    engine_region_remove(&mock->engine);
    mock->context->engine.children--;
    engine_delete(segment);
    return URMA_SUCCESS;
}

/* Purely local, as on UDMA: a wrong token or a stale segment shows only in a completion. */
urma_target_seg_t *urma_import_seg(urma_context_t *context, urma_seg_t *seg, urma_token_t *token,
                                   uint64_t addr, urma_import_seg_flag_t flag)
{
    ENGINE_LOCKED();
    struct ub_segment *segment;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(seg, __func__) ||
        !ub_within(addr, 0, 0, "addr", __func__) ||
        !ub_within(flag.bs.mapping, URMA_SEG_NOMAP, URMA_SEG_NOMAP, "mapping", __func__))
        return NULL;
    const bool has_token = seg->attr.bs.token_policy != URMA_TOKEN_NONE;
    if (has_token && token == NULL) {
        engine_refuse(EINVAL, __func__, "the segment's policy needs a token");
        return NULL;
    }
    segment = engine_new(sizeof(*segment), UB_REMOTE_SEGMENT);
    if (segment == NULL)
        return NULL;
    segment->public.seg = *seg;
    segment->context = (struct ub_context *)context;
    segment->engine.access = rights_of(flag.bs.access);
    segment->engine.token = has_token ? token->token : 0;
    segment->context->engine.children++;
    return &segment->public;
}

urma_status_t urma_unimport_seg(urma_target_seg_t *segment)
{
    ENGINE_LOCKED();
    if (!engine_is(segment, UB_REMOTE_SEGMENT, __func__))
        return URMA_EINVAL;
    ((struct ub_segment *)segment)->context->engine.children--;
    engine_delete(segment);
    return URMA_SUCCESS;
}
