/* Memory regions and windows. */
#include "verbs_mock.h"

#include <unistd.h>

struct verbs_mr {
    struct ibv_mr public;
    struct engine_region engine;
};

struct verbs_mw {
    struct ibv_mw public;
    struct engine_region engine;
};

static int check_access(const struct ibv_pd *pd, unsigned int access, const char *call)
{
    const unsigned int writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    const unsigned int known = writes | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND |
                               IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB |
                               IBV_ACCESS_OPTIONAL_RANGE;

    if ((access & ~known) != 0)
        return engine_decline(EINVAL, call, "access flags %#x are not supported", access & ~known);
    if ((access & writes) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)
        return engine_refuse(EINVAL, call, "remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE too");
    if ((access & IBV_ACCESS_ON_DEMAND) != 0 && verbs_require(pd->context, MOCK_HAS_PAGING, call) != 0)
        return errno = EINVAL; /* as from Linux 6.1 */
    return 0;
}

static int describe(struct engine_region *region, const struct ibv_mr *wanted, uint64_t iova,
                    unsigned int access, const char *call)
{
    *region = (struct engine_region){.kind = (access & IBV_ACCESS_ON_DEMAND) != 0 ? ENGINE_ON_DEMAND
                                                                                  : ENGINE_PINNED,
                                     .domain = verbs_domain(wanted->pd),
                                     .memory = wanted->addr,
                                     .address = iova,
                                     .length = wanted->length,
                                     .access = access & (VERBS_ACCESS_BITS | ENGINE_BINDABLE)};
    if (check_access(wanted->pd, access, call) != 0)
        return errno;
    if (wanted->length == 0)
        return engine_decline(EINVAL, call, "the length is 0");
    if (((uintptr_t)wanted->addr - iova) % (uint64_t)sysconf(_SC_PAGESIZE) != 0)
        return engine_refuse(EINVAL, call,
                             "the iova and the address are at different offsets in their pages");
    return 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    static const char call[] = "ibv_reg_mr";
    ENGINE_LOCKED();
    struct verbs_mr *mr = verbs_enter(pd, VERBS_PD, call) == 0 ? engine_new(sizeof(*mr), VERBS_MR) : NULL;

    if (mr == NULL)
        return NULL;
    mr->public = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = addr, .length = length};
    if (describe(&mr->engine, &mr->public, iova, access, call) != 0 ||
        engine_region_add(&mr->engine, call) != 0) {
        engine_delete(mr);
        return NULL;
    }
    mr->public.lkey = mr->engine.local_key;
    mr->public.rkey = mr->engine.remote_key;
    ((struct verbs_pd *)pd)->children++;
    return &mr->public;
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned int)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

static int check_windowless(const struct ibv_mr *mr, const char *call)
{
    const uint32_t windows = ((const struct verbs_mr *)mr)->engine.windows;
    const int error = verbs_config(mr->context)->profile->soft_roce ? EINVAL : EBUSY;

    return windows == 0 ? 0 : engine_refuse(error, call, "%u windows are still bound to the region", windows);
}

int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access)
{
    ENGINE_LOCKED();
    struct engine_region *region = &((struct verbs_mr *)mr)->engine;
    const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    struct engine_region changed;

    if (verbs_enter(mr, VERBS_MR, __func__) != 0 ||
        ((flags & IBV_REREG_MR_CHANGE_PD) != 0 && !engine_is(pd, VERBS_PD, __func__)))
        return IBV_REREG_MR_ERR_INPUT;
    struct ibv_mr wanted = *mr;
    wanted.pd = (flags & IBV_REREG_MR_CHANGE_PD) != 0 ? pd : mr->pd;
    wanted.addr = moves ? addr : mr->addr;
    wanted.length = moves ? length : mr->length;
    if ((flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0 || wanted.pd->context != mr->context) {
        engine_refuse(EINVAL, __func__, "a flag is unknown, or the domain is of another context");
        return IBV_REREG_MR_ERR_INPUT;
    }
    const unsigned int kept = region->access | (region->kind == ENGINE_ON_DEMAND ? IBV_ACCESS_ON_DEMAND : 0);
    if (verbs_require(mr->context, MOCK_HAS_REREGISTRATION, __func__) != 0 ||
        check_windowless(mr, __func__) != 0 ||
        describe(&changed, &wanted, moves ? (uintptr_t)addr : region->address,
                 (flags & IBV_REREG_MR_CHANGE_ACCESS) != 0 ? (unsigned int)access : kept, __func__) != 0 ||
        engine_region_change(region, &changed, __func__) != 0)
        return IBV_REREG_MR_ERR_CMD;
    ((struct verbs_pd *)mr->pd)->children--;
    ((struct verbs_pd *)wanted.pd)->children++;
    *mr = wanted;
    return 0;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    ENGINE_LOCKED();
    if (!engine_is(mr, VERBS_MR, __func__))
        return EINVAL;
    if (check_windowless(mr, __func__) != 0)
        return errno;
    engine_region_remove(&((struct verbs_mr *)mr)->engine);
    ((struct verbs_pd *)mr->pd)->children--;
    engine_delete(mr);
    return 0;
}

/* Pages are always fetched as a transfer needs them, so advice is only checked. */
int verbs_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *list,
                    uint32_t count)
{
    static const char call[] = "ibv_advise_mr";
    ENGINE_LOCKED();

    (void)advice, (void)flags;
    if (!engine_is(pd, VERBS_PD, call) || verbs_require(pd->context, MOCK_HAS_PAGING, call) != 0)
        return errno;
    for (uint32_t i = 0; i < count; i++) {
        const struct engine_region *region = engine_region_find(list[i].lkey);
        if (region == NULL || region->kind != ENGINE_ON_DEMAND || region->domain != verbs_domain(pd))
            return engine_refuse(EINVAL, call, "no on-demand region of the domain has key %#x", list[i].lkey);
    }
    return 0;
}

struct ibv_mw *verbs_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    static const char call[] = "ibv_alloc_mw";
    ENGINE_LOCKED();

    if (verbs_enter(pd, VERBS_PD, call) != 0 || verbs_require(pd->context, MOCK_HAS_WINDOWS, call) != 0)
        return NULL;
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
        engine_refuse(EINVAL, call, "there is no type %u", type);
        return NULL;
    }
    struct verbs_mw *mw = engine_new(sizeof(*mw), VERBS_MW);
    if (mw == NULL)
        return NULL;
    mw->engine.kind = type == IBV_MW_TYPE_1 ? ENGINE_DOMAIN_WINDOW : ENGINE_QUEUE_WINDOW;
    mw->engine.domain = verbs_domain(pd);
    if (engine_region_add(&mw->engine, call) != 0) {
        engine_delete(mw);
        return NULL;
    }
    mw->public =
        (struct ibv_mw){.context = pd->context, .pd = pd, .rkey = mw->engine.remote_key, .type = type};
    ((struct verbs_pd *)pd)->children++;
    return &mw->public;
}

int verbs_dealloc_mw(struct ibv_mw *mw)
{
    ENGINE_LOCKED();
    if (!engine_is(mw, VERBS_MW, "ibv_dealloc_mw"))
        return EINVAL;
    engine_region_remove(&((struct verbs_mw *)mw)->engine);
    ((struct verbs_pd *)mw->pd)->children--;
    engine_delete(mw);
    return 0;
}
