/* The objects of the mock libibverbs. Each starts with the structure that the caller sees. */
#ifndef VERBS_MOCK_H
#define VERBS_MOCK_H

#include "engine.h"

#include <errno.h>
#include <infiniband/verbs.h>

/* The header hides these functions behind macros of the same name. */
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

enum verbs_type {
    VERBS_CONTEXT = 1,
    VERBS_PD,
    VERBS_MR,
    VERBS_CHANNEL,
    VERBS_CQ,
    VERBS_QP,
    VERBS_AH,
    VERBS_SRQ,
    VERBS_MW,
    VERBS_TD,
};

enum {
    VERBS_PORT = 1,
    VERBS_GID_TABLE_LENGTH = 256,
    VERBS_MAX_READS = 16,
    VERBS_24_BITS = 0xffffff,
    VERBS_ACCESS_BITS = 0xf,
};

_Static_assert((int)ENGINE_LOCAL_WRITE == IBV_ACCESS_LOCAL_WRITE &&
                   (int)ENGINE_REMOTE_WRITE == IBV_ACCESS_REMOTE_WRITE &&
                   (int)ENGINE_REMOTE_READ == IBV_ACCESS_REMOTE_READ &&
                   (int)ENGINE_REMOTE_ATOMIC == IBV_ACCESS_REMOTE_ATOMIC &&
                   (int)ENGINE_BINDABLE == IBV_ACCESS_MW_BIND &&
                   (int)ENGINE_ZERO_BASED == IBV_ACCESS_ZERO_BASED,
               "access flags pass to the engine unchanged");

struct verbs_open_device {
    struct verbs_context extended; /* ends with the caller's ibv_context */
    struct engine_context engine;
};

struct verbs_pd {
    struct ibv_pd public;
    uint32_t children;
    struct verbs_pd *protection; /* itself, unless it is a parent domain */
    struct verbs_td *td;
};

struct verbs_srq {
    struct ibv_srq public;
    struct engine_rq engine;
    uint32_t max_sge;
    uint32_t users;
};

struct verbs_cq {
    union {
        struct ibv_cq public;
        struct ibv_cq_ex extended;
    };
    struct engine_cq engine;
    /* What an extended poll is at, under the mutex of `extended`. */
    struct ibv_wc current;
    uint64_t current_ns;
};

struct verbs_ah {
    struct ibv_ah public;
    struct engine_route route;
};

struct verbs_qp {
    struct ibv_qp_ex public;
    struct engine_queue engine;
    struct engine_rq rq;
    struct ibv_qp_attr attr;
    struct engine_route route;
    bool signals_all;
    bool mismatch_reported;
    struct verbs_builder *builder; /* NULL unless created for the ibv_wr_* calls */
};

static inline struct verbs_pd *verbs_domain(const struct ibv_pd *pd)
{
    return ((const struct verbs_pd *)pd)->protection;
}

/* verbs_absent.c */
/* Returns 0, or EOPNOTSUPP with an explanation if the device's profile lacks the feature. */
int verbs_require(const struct ibv_context *context, enum mock_feature feature, const char *call);
/* Fills the operations that no device has. */
void verbs_explain_absent(struct verbs_context *context);

/* verbs_device.c */
const struct mock_device *verbs_config(const struct ibv_context *context);
struct engine_context *verbs_engine(struct ibv_context *context);
/* engine_enter(), for a handle as the caller has it. */
int verbs_enter(const void *handle, enum verbs_type type, const char *call);
int verbs_check_port(uint32_t port, const char *call);

/* verbs_sysfs.c */
void verbs_show_sysfs(void);

/* verbs_domain.c */
struct ibv_pd *verbs_alloc_parent_domain(struct ibv_context *context,
                                         struct ibv_parent_domain_init_attr *attr);
struct ibv_td *verbs_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr);
int verbs_dealloc_td(struct ibv_td *td);

/* verbs_memory.c */
struct ibv_mw *verbs_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int verbs_dealloc_mw(struct ibv_mw *mw);
int verbs_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *list,
                    uint32_t count);

/* verbs_address.c */
/* False, with a zero GID, for an empty entry. */
bool verbs_find_gid(const struct engine_device *device, uint32_t index, struct ibv_gid_entry *entry);
/* The route's `path` is the RoCE version. */
int verbs_route(struct ibv_context *context, const struct ibv_ah_attr *attr, struct engine_route *route,
                const char *call);

/* verbs_cq.c */
struct verbs_cq *verbs_new_cq(struct ibv_context *context, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector);
/* Takes the lock. Returns as ibv_poll_cq() does, and gives the time of the last completion. */
int verbs_take(struct verbs_cq *cq, int count, struct ibv_wc *completions, uint64_t *time_ns);
int verbs_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *completions);
int verbs_req_notify_cq(struct ibv_cq *cq, int solicited_only);

/* verbs_cq_ex.c */
struct ibv_cq_ex *verbs_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int verbs_query_rt_values(struct ibv_context *context, struct ibv_values_ex *values);

/* verbs_qp.c */
struct ibv_qp *verbs_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);

/* verbs_state.c */
enum ibv_qp_state verbs_state(const struct verbs_qp *qp);

/* verbs_post.c */
int verbs_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int verbs_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int verbs_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int verbs_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
/* Checks a request that has `ahead` unposted ones before it, and copies it for engine_post(). */
int verbs_prepare(struct verbs_qp *qp, const struct ibv_send_wr *wr, uint32_t ahead,
                  struct engine_work **copy);

/* verbs_builder.c */
int verbs_builder_create(struct verbs_qp *qp, uint64_t operations);
void verbs_builder_destroy(struct verbs_qp *qp);

/* Part of rdma-core's private interface, which its own programs and libraries use. */
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);
const char *ibv_get_sysfs_path(void);
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned int index, int *type);
int ibv_read_sysfs_file(const char *dir, const char *file, char *buf, size_t size);

#endif
