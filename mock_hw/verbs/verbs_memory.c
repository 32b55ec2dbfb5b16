/* Protection domains and memory regions. */
#include "verbs_mock.h"

#include <unistd.h>

struct verbs_mr {
    struct ibv_mr public;
    struct engine_region engine;
};

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENGINE_LOCKED();
    struct verbs_pd *pd;

    if (verbs_enter(context, VERBS_CONTEXT, __func__) != 0)
        return NULL;
    pd = engine_new(sizeof(*pd), VERBS_PD);
    if (pd == NULL)
        return NULL;
    pd->public.context = context;
    verbs_engine(context)->children++;
    return &pd->public;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENGINE_LOCKED();
    if (!engine_is(pd, VERBS_PD, __func__))
        return EINVAL;
    if (((struct verbs_pd *)pd)->children > 0)
        return engine_refuse(EBUSY, __func__,
                             "%u regions, queue pairs or address handles still use the domain",
                             ((struct verbs_pd *)pd)->children);
    verbs_engine(pd->context)->children--;
    engine_delete(pd);
    return 0;
}

static int check_access(unsigned int access, size_t length, const char *call)
{
    const unsigned int writes = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
    const unsigned int known = writes | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND |
                               IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

    if ((access & ~known) != 0)
        return engine_decline(EINVAL, call, "access flags %#x are not supported", access & ~known);
    if ((access & writes) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)
        return engine_refuse(EINVAL, call, "remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE too");
    return length > 0 ? 0 : engine_decline(EINVAL, call, "the length is 0");
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned int access)
{
    static const char call[] = "ibv_reg_mr";
    ENGINE_LOCKED();
    struct verbs_mr *mr;

    if (verbs_enter(pd, VERBS_PD, call) != 0 || check_access(access, length, call) != 0)
        return NULL;
    if (((uintptr_t)addr - iova) % (uint64_t)sysconf(_SC_PAGESIZE) != 0) {
        engine_refuse(EINVAL, call, "the iova and the address are at different offsets in their pages");
        return NULL;
    }
    mr = engine_new(sizeof(*mr), VERBS_MR);
    if (mr == NULL)
        return NULL;
    mr->engine = (struct engine_region){.domain = pd,
                                        .memory = addr,
                                        .address = iova,
                                        .length = length,
                                        .access = access & VERBS_ACCESS_BITS};
    if (engine_region_add(&mr->engine, call) != 0) {
        engine_delete(mr);
        return NULL;
    }
    mr->public = (struct ibv_mr){.context = pd->context,
                                 .pd = pd,
                                 .addr = addr,
                                 .length = length,
                                 .lkey = mr->engine.local_key,
                                 .rkey = mr->engine.remote_key};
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

int ibv_dereg_mr(struct ibv_mr *mr)
{
    ENGINE_LOCKED();
    if (!engine_is(mr, VERBS_MR, __func__))
        return EINVAL;
    engine_region_remove(&((struct verbs_mr *)mr)->engine);
    ((struct verbs_pd *)mr->pd)->children--;
    engine_delete(mr);
    return 0;
}
