/* SPDX-License-Identifier: Apache-2.0 */
/* Protection domains, and the parent and thread domains that only advise a driver. */
#include "verbs_mock.h"

struct verbs_td {
    struct ibv_td public;
    uint32_t users;
};

static struct verbs_pd *new_domain(struct ibv_context *context)
{
    struct verbs_pd *pd = engine_new(sizeof(*pd), VERBS_PD);

    if (pd == NULL)
        return NULL;
    *pd = (struct verbs_pd){.public.context = context, .protection = pd};
    verbs_engine(context)->children++;
    return pd;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    ENGINE_LOCKED();
    return verbs_enter(context, VERBS_CONTEXT, __func__) == 0 ? (struct ibv_pd *)new_domain(context) : NULL;
}

/* The mock has no queues in the program's memory, so it never calls the allocator. */
struct ibv_pd *verbs_alloc_parent_domain(struct ibv_context *context,
                                         struct ibv_parent_domain_init_attr *attr)
{
    static const char call[] = "ibv_alloc_pd";
    ENGINE_LOCKED();

    if (verbs_enter(context, VERBS_CONTEXT, call) != 0 ||
        verbs_require(context, MOCK_HAS_PARENT_DOMAINS, call) != 0 || !engine_is(attr->pd, VERBS_PD, call) ||
        (attr->td != NULL && !engine_is(attr->td, VERBS_TD, call)))
        return NULL;
    struct verbs_pd *pd = new_domain(context);
    if (pd == NULL)
        return NULL;
    pd->protection = verbs_domain(attr->pd);
    pd->protection->children++;
    pd->td = (struct verbs_td *)attr->td;
    if (pd->td != NULL)
        pd->td->users++;
    return &pd->public;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    ENGINE_LOCKED();
    struct verbs_pd *mock = (struct verbs_pd *)pd;

    if (!engine_is(pd, VERBS_PD, __func__))
        return EINVAL;
    if (mock->children > 0)
        return engine_refuse(EBUSY, __func__, "%u regions, queues or other objects still use the domain",
                             mock->children);
    mock->protection->children -= mock->protection != mock;
    if (mock->td != NULL)
        mock->td->users--;
    verbs_engine(pd->context)->children--;
    engine_delete(pd);
    return 0;
}

struct ibv_td *verbs_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
    static const char call[] = "ibv_alloc_td";
    ENGINE_LOCKED();

    (void)attr;
    if (verbs_enter(context, VERBS_CONTEXT, call) != 0 ||
        verbs_require(context, MOCK_HAS_PARENT_DOMAINS, call) != 0)
        return NULL;
    struct verbs_td *td = engine_new(sizeof(*td), VERBS_TD);
    if (td == NULL)
        return NULL;
    td->public.context = context;
    verbs_engine(context)->children++;
    return &td->public;
}

int verbs_dealloc_td(struct ibv_td *td)
{
    static const char call[] = "ibv_dealloc_td";
    ENGINE_LOCKED();

    if (!engine_is(td, VERBS_TD, call))
        return EINVAL;
    if (((struct verbs_td *)td)->users > 0)
        return engine_refuse(EBUSY, call, "a parent domain still uses the thread domain");
    verbs_engine(td->context)->children--;
    engine_delete(td);
    return 0;
}
