/* Features that the mock device lacks. Programs that link them load, and get a real device's refusal. */
#include "verbs_mock.h"

int verbs_require(const struct ibv_context *context, enum mock_feature feature, const char *call)
{
    /* In the order of their bits. */
    static const char *const names[] = {
        "UD queue pairs or address handles",
        "UC queue pairs",
        "atomics",
        "memory windows",
        "ibv_wr_* calls",
        "extended completion queues",
        "timestamps",
        "resizing of completion queues",
        "re-registration",
        "parent or thread domains",
        "on-demand paging",
        "shared receive queues",
        "resizing of shared receive queues",
    };
    _Static_assert(MOCK_HAS_ALL == (1 << KIT_COUNT(names)) - 1, "each feature has a name");

    return (verbs_config(context)->profile->features & feature) != 0
               ? 0
               : engine_absent(call, names[__builtin_ctz(feature)]);
}

static void explain(const char *call, const char *feature)
{
    ENGINE_LOCKED();
    engine_absent(call, feature);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,bugprone-macro-parentheses)

/* Older headers do not declare them all. */
#define ABSENT(feature, result, name, value, ...) \
    result name(__VA_ARGS__);                     \
    result name(__VA_ARGS__)                      \
    {                                             \
        explain(#name, feature);                  \
        return value;                             \
    }
#define SHARING "sharing of objects between contexts"

ABSENT("multicast", int, ibv_attach_mcast, errno, struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
ABSENT("multicast", int, ibv_detach_mcast, errno, struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
ABSENT("ECE", int, ibv_query_ece, errno, struct ibv_qp *qp, struct ibv_ece *ece)
ABSENT("ECE", int, ibv_set_ece, errno, struct ibv_qp *qp, struct ibv_ece *ece)
ABSENT("dma-buf", struct ibv_mr *, ibv_reg_dmabuf_mr, NULL, struct ibv_pd *pd, uint64_t offset, size_t length,
       uint64_t iova, int fd, int access)
ABSENT("Ethernet addresses", int, ibv_resolve_eth_l2_from_gid, -errno, struct ibv_context *context,
       struct ibv_ah_attr *attr, uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid)
ABSENT(SHARING, struct ibv_context *, ibv_import_device, NULL, int cmd_fd)
ABSENT(SHARING, struct ibv_pd *, ibv_import_pd, NULL, struct ibv_context *context, uint32_t pd_handle)
ABSENT(SHARING, struct ibv_mr *, ibv_import_mr, NULL, struct ibv_pd *pd, uint32_t mr_handle)
ABSENT(SHARING, struct ibv_dm *, ibv_import_dm, NULL, struct ibv_context *context, uint32_t dm_handle)
ABSENT(SHARING, void, ibv_unimport_pd, , struct ibv_pd *pd)
ABSENT(SHARING, void, ibv_unimport_mr, , struct ibv_mr *mr)
ABSENT(SHARING, void, ibv_unimport_dm, , struct ibv_dm *dm)

/* 0 is an answer: nothing is promised. */
// NOLINTNEXTLINE(readability-redundant-declaration): older headers lack it
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags);
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
    return 0;
}

/* What the header's inline functions reach through the context. */
#define ABSENT_OPERATION(feature, result, name, value, ...) \
    static result name(__VA_ARGS__)                         \
    {                                                       \
        explain("ibv_" #name, feature);                     \
        return value;                                       \
    }

ABSENT_OPERATION("XRC", struct ibv_xrcd *, open_xrcd, NULL, struct ibv_context *context,
                 struct ibv_xrcd_init_attr *attr)
ABSENT_OPERATION("XRC or tag matching", struct ibv_srq *, create_srq_ex, NULL, struct ibv_context *context,
                 struct ibv_srq_init_attr_ex *attr)
ABSENT_OPERATION("memory of its own", struct ibv_dm *, alloc_dm, NULL, struct ibv_context *context,
                 struct ibv_alloc_dm_attr *attr)
ABSENT_OPERATION("null regions", struct ibv_mr *, alloc_null_mr, NULL, struct ibv_pd *pd)
ABSENT_OPERATION("flow steering", struct ibv_flow *, create_flow, NULL, struct ibv_qp *qp,
                 struct ibv_flow_attr *attr)
ABSENT_OPERATION("flow counters", struct ibv_counters *, create_counters, NULL, struct ibv_context *context,
                 struct ibv_counters_init_attr *attr)
ABSENT_OPERATION("work queues", struct ibv_wq *, create_wq, NULL, struct ibv_context *context,
                 struct ibv_wq_init_attr *attr)
ABSENT_OPERATION("moderation of completions", int, modify_cq, errno, struct ibv_cq *cq,
                 struct ibv_modify_cq_attr *attr)
ABSENT_OPERATION("rate limits", int, modify_qp_rate_limit, errno, struct ibv_qp *qp,
                 struct ibv_qp_rate_limit_attr *attr)
// NOLINTEND(misc-unused-parameters,bugprone-macro-parentheses)

void verbs_explain_absent(struct verbs_context *context)
{
    context->open_xrcd = open_xrcd;
    context->create_srq_ex = create_srq_ex;
    context->alloc_dm = alloc_dm;
    context->alloc_null_mr = alloc_null_mr;
    context->ibv_create_flow = create_flow;
    context->create_counters = create_counters;
    context->create_wq = create_wq;
    context->modify_cq = modify_cq;
    context->modify_qp_rate_limit = modify_qp_rate_limit;
}
