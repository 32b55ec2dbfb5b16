/* Registered and imported segments. */
#include "urma_mock.h"

#include <inttypes.h>
#include <stdlib.h>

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

static int check(const struct ub_context *context, const urma_seg_cfg_t *cfg, const char *call)
{
    if (cfg->va == 0 || cfg->va % UB_PAGE_BYTES != 0)
        return engine_refuse(EINVAL, call, "the start, %#" PRIx64 ", must be on a page boundary, and not 0",
                             cfg->va);
    if (cfg->len == 0)
        return engine_decline(EINVAL, call, "the length is 0");
    if (rights_of(cfg->flag.bs.access) == 0)
        return engine_refuse(EINVAL, call,
                             "access must be LOCAL_ONLY, READ, READ|WRITE or READ|WRITE|ATOMIC");
    if (cfg->flag.bs.token_id_valid != (cfg->token_id != NULL))
        return engine_refuse(EINVAL, call, "token_id_valid must say whether there is a token_id");
    if (cfg->token_id != NULL && !UB_IS_OF(cfg->token_id, UB_TOKEN_ID, urma_token_id_t, context, call))
        return EINVAL;
    return ub_within(cfg->flag.bs.token_policy, URMA_TOKEN_NONE, URMA_TOKEN_PLAIN_TEXT, "token_policy", call)
               ? 0
               : EINVAL;
}

/* Each segment has a key of its own all the same, so one that shares the id gains no access by that. */
urma_token_id_t *urma_alloc_token_id(urma_context_t *context)
{
    ENGINE_LOCKED();
    urma_token_id_t *token_id =
        engine_enter(context, UB_CONTEXT, __func__) == 0 ? engine_new(sizeof(*token_id), UB_TOKEN_ID) : NULL;

    if (token_id == NULL)
        return NULL;
    token_id->context = (struct ub_context *)context;
    token_id->context->engine.children++;
    return token_id;
}

urma_status_t urma_free_token_id(urma_token_id_t *token_id)
{
    ENGINE_LOCKED();

    if (!engine_is(token_id, UB_TOKEN_ID, __func__))
        return URMA_EINVAL;
    if (token_id->segments > 0)
        return engine_refuse(URMA_EINVAL, __func__, "%u segments still use the id", token_id->segments);
    token_id->context->engine.children--;
    engine_delete(token_id);
    return URMA_SUCCESS;
}

urma_target_seg_t *urma_register_seg(urma_context_t *context, urma_seg_cfg_t *cfg)
{
    ENGINE_LOCKED();
    struct ub_segment *segment;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(cfg, __func__) ||
        check((struct ub_context *)context, cfg, __func__) != 0)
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
        .ubva = {.eid = segment->context->public.eid, .va = cfg->va},
        .len = cfg->len,
        .attr.value = cfg->flag.value,
        .token_id = segment->engine.remote_key,
    };
    segment->token_id = cfg->token_id;
    if (cfg->token_id != NULL)
        cfg->token_id->segments++;
    segment->context->engine.children++;
    return &segment->public;
}

urma_status_t urma_get_seg_ctx(urma_target_seg_t *segment, urma_seg_t **seg, uint32_t *bytes)
{
    ENGINE_LOCKED();

    if (!engine_is(segment, UB_LOCAL_SEGMENT, __func__) || !ub_given(seg, __func__) ||
        !ub_given(bytes, __func__))
        return URMA_EINVAL;
    *seg = malloc(sizeof(**seg));
    if (*seg == NULL)
        return URMA_ENOMEM;
    **seg = segment->seg;
    *bytes = sizeof(**seg);
    return URMA_SUCCESS;
}

void urma_put_seg_ctx(urma_seg_t *seg)
{
    free(seg);
}

/* As on UDMA, it does not notice work requests that still use the segment, and does not stop them. */
urma_status_t urma_unregister_seg(urma_target_seg_t *segment)
{
    ENGINE_LOCKED();
    struct ub_segment *mock = (struct ub_segment *)segment;

    if (!engine_is(segment, UB_LOCAL_SEGMENT, __func__))
        return URMA_EINVAL;
    engine_region_remove(&mock->engine);
    if (mock->token_id != NULL)
        mock->token_id->segments--;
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
