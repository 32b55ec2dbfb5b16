/* Transport paths, imported jetties, and binding. */
#include "urma_mock.h"

#include <inttypes.h>
#include <string.h>

#include "kit_hash.h"

enum {
    MAX_PATHS_IN_A_LIST = 128,
    PATH_BUCKETS = 4096,
};

/* The targets with a paired route, by each of its two TP handles. */
LIST_HEAD(targets, ub_target);
static struct targets by_path[PATH_BUCKETS];
static struct targets by_peer_path[PATH_BUCKETS];

static size_t bucket_of(uint64_t path)
{
    return kit_scatter(path) % PATH_BUCKETS;
}

static void deactivate(struct ub_target *target)
{
    if (!target->route.paired)
        return;
    LIST_REMOVE(target, by_path);
    LIST_REMOVE(target, by_peer_path);
}

/* The top half of a TP handle stands for what it was issued for; the bottom half counts them. */
static uint32_t path_print(const struct ub_context *context, const uint8_t *peer_eid,
                           urma_transport_mode_t mode, urma_tp_type_t type)
{
    return kit_fnv32(context->salt * 64 + (uint32_t)mode * 4 + (uint32_t)type, peer_eid, URMA_EID_SIZE);
}

static bool check_path_type(const struct ub_context *context, urma_tp_type_t type, const char *call)
{
    if (ub_has_path_type(context, type))
        return true;
    engine_decline(EINVAL, call, "the device has no TP type %u; see priority_info", type);
    return false;
}

urma_status_t urma_get_tp_list(urma_context_t *context, urma_get_tp_cfg_t *cfg, uint32_t *count,
                               urma_tp_info_t *list)
{
    ENGINE_LOCKED();
    struct ub_context *owner = (struct ub_context *)context;

    if (engine_enter(context, UB_CONTEXT, __func__) != 0 || !ub_given(cfg, __func__) ||
        !ub_given(count, __func__) || !ub_given(list, __func__) ||
        !ub_within(*count, 1, MAX_PATHS_IN_A_LIST, "the count", __func__))
        return errno;
    const urma_tp_type_t type = cfg->flag.bs.rtp ? URMA_RTP : URMA_CTP;
    if (cfg->flag.bs.rtp == cfg->flag.bs.ctp || cfg->flag.bs.utp || cfg->flag.bs.uboe)
        return engine_refuse(URMA_EINVAL, __func__, "set exactly one of the rtp and ctp flags");
    if (memcmp(cfg->local_eid.raw, owner->public.eid.raw, URMA_EID_SIZE) != 0)
        return engine_refuse(URMA_EINVAL, __func__, "local_eid is not the context's EID");
    if (!check_path_type(owner, type, __func__) ||
        ub_resolve_order(cfg->trans_mode, URMA_DEF_ORDER, __func__) == URMA_DEF_ORDER)
        return URMA_EINVAL;
    list[0].tp_handle =
        (uint64_t)path_print(owner, cfg->peer_eid.raw, cfg->trans_mode, type) << 32 | ++owner->paths_issued;
    *count = 1;
    return URMA_SUCCESS;
}

/* With no `cfg` the path is set up automatically, and there is nothing to get wrong. */
static bool activate(struct ub_target *target, const urma_active_tp_cfg_t *cfg, const char *call)
{
    const urma_rjetty_t *remote = &target->remote;
    struct engine_route *route = &target->route;

    if (cfg == NULL)
        return true;
    if (cfg->tp_handle >> 32 !=
            path_print(target->context, route->target, remote->trans_mode, remote->tp_type) ||
        (uint32_t)cfg->tp_handle - 1 >= target->context->paths_issued) {
        engine_refuse(EINVAL, call,
                      "TP handle %#" PRIx64 " was not issued for these EIDs, this mode and this type",
                      cfg->tp_handle);
        return false;
    }
    deactivate(target);
    route->paired = remote->tp_type == URMA_RTP;
    route->path = cfg->tp_handle;
    route->peer_path = cfg->peer_tp_handle;
    route->psn = cfg->tp_attr.tx_psn;
    route->peer_psn = cfg->tp_attr.rx_psn;
    if (route->paired) {
        LIST_INSERT_HEAD(&by_path[bucket_of(route->path)], target, by_path);
        LIST_INSERT_HEAD(&by_peer_path[bucket_of(route->peer_path)], target, by_peer_path);
    }
    return true;
}

/* Whether `own` is the other end of the route. It is reported if it is only half of that. */
static bool mirrors(struct ub_target *own, const struct ub_jetty *jetty, const struct engine_route *route,
                    uint32_t sender)
{
    if (own->context != jetty->context ||
        (own->route.path != route->peer_path && own->route.peer_path != route->path))
        return false;
    if (own->route.path == route->peer_path && own->route.peer_path == route->path &&
        own->route.psn == route->peer_psn && own->route.peer_psn == route->psn)
        return true;
    if (!own->mismatch_reported)
        engine_refuse(EPROTO, "receive",
                      "jetty %#x drops what %#x sends: the ends' TP handles and PSNs are not mirrored",
                      jetty->engine.number, sender);
    own->mismatch_reported = true;
    return false;
}

bool ub_admits(const struct engine_queue *queue, const struct engine_route *route, uint32_t sender)
{
    const struct ub_jetty *jetty = queue->source.owner;

    if (memcmp(route->target, jetty->context->public.eid.raw, URMA_EID_SIZE) != 0)
        return false;
    if (jetty->cfg.trans_mode == URMA_TM_RC && (jetty->bound == NULL || jetty->bound->route.number != sender))
        return false;
    if (!route->paired)
        return true;
    for (struct ub_target *own = LIST_FIRST(&by_path[bucket_of(route->peer_path)]); own != NULL;
         own = LIST_NEXT(own, by_path))
        if (mirrors(own, jetty, route, sender))
            return true;
    for (struct ub_target *own = LIST_FIRST(&by_peer_path[bucket_of(route->path)]); own != NULL;
         own = LIST_NEXT(own, by_peer_path))
        mirrors(own, jetty, route, sender);
    return false;
}

static urma_target_jetty_t *import(urma_context_t *context, urma_rjetty_t *remote, const urma_token_t *token,
                                   const urma_active_tp_cfg_t *cfg)
{
    static const char call[] = "urma_import_jetty";
    struct ub_context *owner = (struct ub_context *)context;
    struct ub_target *target;
    urma_order_type_t order;

    if (engine_enter(context, UB_CONTEXT, call) != 0 || !ub_given(remote, call) ||
        !ub_within(remote->jetty_id.uasid, ub_uasid_of(remote->jetty_id.id), ub_uasid_of(remote->jetty_id.id),
                   "the uasid of that jetty", call) ||
        !ub_within(remote->type, URMA_JETTY, URMA_JETTY, "type", call) ||
        !ub_within(remote->flag.bs.share_tp, 0, cfg != NULL, "share_tp", call) ||
        !ub_within(remote->flag.bs.token_policy, URMA_TOKEN_NONE, URMA_TOKEN_PLAIN_TEXT, "token_policy",
                   call) ||
        !check_path_type(owner, remote->tp_type, call))
        return NULL;
    if (token == NULL) {
        engine_refuse(EINVAL, call, "the token is NULL, which no policy allows");
        return NULL;
    }
    order = ub_resolve_order(remote->trans_mode, remote->flag.bs.order_type, call);
    target = order != URMA_DEF_ORDER ? engine_new(sizeof(*target), UB_TARGET) : NULL;
    if (target == NULL)
        return NULL;
    remote->flag.bs.order_type = (uint8_t)order;
    *target = (struct ub_target){.public = {context, remote->jetty_id}, .context = owner, .remote = *remote};
    target->route.number = remote->jetty_id.id;
    target->route.given_ns = kit_now_ns();
    target->route.token = remote->flag.bs.token_policy != URMA_TOKEN_NONE ? token->token : 0;
    memcpy(target->route.source, owner->public.eid.raw, URMA_EID_SIZE);
    memcpy(target->route.target, remote->jetty_id.eid.raw, URMA_EID_SIZE);
    if (!activate(target, cfg, call)) {
        engine_delete(target);
        return NULL;
    }
    owner->engine.children++;
    return &target->public;
}

urma_target_jetty_t *urma_import_jetty(urma_context_t *context, urma_rjetty_t *remote, urma_token_t *token)
{
    ENGINE_LOCKED();
    return import(context, remote, token, NULL);
}

urma_target_jetty_t *urma_import_jetty_ex(urma_context_t *context, urma_rjetty_t *remote, urma_token_t *token,
                                          urma_active_tp_cfg_t *cfg)
{
    ENGINE_LOCKED();
    if (cfg != NULL)
        return import(context, remote, token, cfg);
    engine_refuse(EINVAL, __func__, "the TP configuration is NULL");
    return NULL;
}

urma_status_t urma_unimport_jetty(urma_target_jetty_t *target)
{
    ENGINE_LOCKED();
    struct ub_target *mock = (struct ub_target *)target;

    if (!engine_is(target, UB_TARGET, __func__))
        return URMA_EINVAL;
    if (mock->bindings > 0) {
        engine_refuse(EBUSY, __func__, "a jetty is bound to it; call urma_unbind_jetty first");
        return URMA_FAIL;
    }
    deactivate(mock);
    mock->context->engine.children--;
    engine_delete(target);
    return URMA_SUCCESS;
}

urma_status_t urma_bind_jetty_ex(urma_jetty_t *jetty, urma_target_jetty_t *target, urma_active_tp_cfg_t *cfg)
{
    static const char call[] = "urma_bind_jetty";
    ENGINE_LOCKED();
    struct ub_jetty *mock = (struct ub_jetty *)jetty;
    struct ub_target *peer = (struct ub_target *)target;

    if (engine_enter(jetty, UB_JETTY, call) != 0 ||
        !UB_IS_OF(target, UB_TARGET, struct ub_target, mock->context, call))
        return errno;
    if (mock->cfg.trans_mode != URMA_TM_RC || peer->remote.trans_mode != URMA_TM_RC ||
        mock->cfg.flag.bs.order_type != peer->remote.flag.bs.order_type)
        return engine_refuse(URMA_ENOPERM, call, "both ends must be RC, with one order type");
    if (mock->bound == peer)
        return URMA_SUCCESS;
    if (mock->bound != NULL)
        return engine_refuse(URMA_EEXIST, call, "the jetty is bound to another target");
    if (!activate(peer, cfg, call))
        return URMA_EINVAL;
    mock->bound = peer;
    mock->engine.peer_number = peer->route.number;
    mock->engine.connected_ns = peer->route.given_ns;
    peer->bindings++;
    return URMA_SUCCESS;
}

urma_status_t urma_bind_jetty(urma_jetty_t *jetty, urma_target_jetty_t *target)
{
    return urma_bind_jetty_ex(jetty, target, NULL);
}

urma_status_t urma_unbind_jetty(urma_jetty_t *jetty)
{
    ENGINE_LOCKED();
    struct ub_jetty *mock = (struct ub_jetty *)jetty;

    if (!engine_is(jetty, UB_JETTY, __func__))
        return URMA_EINVAL;
    if (mock->bound == NULL)
        return engine_refuse(URMA_EINVAL, __func__, "the jetty is not bound");
    mock->bound->bindings--;
    mock->bound = NULL;
    mock->engine.connected_ns = 0;
    return URMA_SUCCESS;
}
