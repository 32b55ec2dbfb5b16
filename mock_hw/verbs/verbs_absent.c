/* Features that the mock device lacks. Programs that link them load, and get a real device's refusal. */
#include "verbs_mock.h"

/* Older headers do not declare them all. */
#define ABSENT(result, name, value, ...) \
    result name(__VA_ARGS__);            \
    result name(__VA_ARGS__)             \
    {                                    \
        errno = EOPNOTSUPP;              \
        return value;                    \
    }
#define UNUSED(declaration) declaration __attribute__((unused))

ABSENT(struct ibv_srq *, ibv_create_srq, NULL, UNUSED(struct ibv_pd *pd),
       UNUSED(struct ibv_srq_init_attr *srq_init_attr))
ABSENT(int, ibv_modify_srq, errno, UNUSED(struct ibv_srq *srq), UNUSED(struct ibv_srq_attr *srq_attr),
       UNUSED(int srq_attr_mask))
ABSENT(int, ibv_query_srq, errno, UNUSED(struct ibv_srq *srq), UNUSED(struct ibv_srq_attr *srq_attr))
ABSENT(int, ibv_destroy_srq, errno, UNUSED(struct ibv_srq *srq))
ABSENT(int, ibv_attach_mcast, errno, UNUSED(struct ibv_qp *qp), UNUSED(const union ibv_gid *gid),
       UNUSED(uint16_t lid))
ABSENT(int, ibv_detach_mcast, errno, UNUSED(struct ibv_qp *qp), UNUSED(const union ibv_gid *gid),
       UNUSED(uint16_t lid))
ABSENT(int, ibv_query_ece, errno, UNUSED(struct ibv_qp *qp), UNUSED(struct ibv_ece *ece))
ABSENT(int, ibv_set_ece, errno, UNUSED(struct ibv_qp *qp), UNUSED(struct ibv_ece *ece))
ABSENT(int, ibv_query_qp_data_in_order, 0, UNUSED(struct ibv_qp *qp), UNUSED(enum ibv_wr_opcode op),
       UNUSED(uint32_t flags))
ABSENT(struct ibv_mr *, ibv_reg_dmabuf_mr, NULL, UNUSED(struct ibv_pd *pd), UNUSED(uint64_t offset),
       UNUSED(size_t length), UNUSED(uint64_t iova), UNUSED(int fd), UNUSED(int access))
ABSENT(int, ibv_rereg_mr, IBV_REREG_MR_ERR_INPUT, UNUSED(struct ibv_mr *mr), UNUSED(int flags),
       UNUSED(struct ibv_pd *pd), UNUSED(void *addr), UNUSED(size_t length), UNUSED(int access))
ABSENT(int, ibv_resolve_eth_l2_from_gid, -errno, UNUSED(struct ibv_context *context),
       UNUSED(struct ibv_ah_attr *attr), UNUSED(uint8_t eth_mac[ETHERNET_LL_SIZE]), UNUSED(uint16_t *vid))
ABSENT(struct ibv_context *, ibv_import_device, NULL, UNUSED(int cmd_fd))
ABSENT(struct ibv_pd *, ibv_import_pd, NULL, UNUSED(struct ibv_context *context), UNUSED(uint32_t pd_handle))
ABSENT(struct ibv_mr *, ibv_import_mr, NULL, UNUSED(struct ibv_pd *pd), UNUSED(uint32_t mr_handle))
ABSENT(struct ibv_dm *, ibv_import_dm, NULL, UNUSED(struct ibv_context *context), UNUSED(uint32_t dm_handle))
ABSENT(void, ibv_unimport_pd, , UNUSED(struct ibv_pd *pd))
ABSENT(void, ibv_unimport_mr, , UNUSED(struct ibv_mr *mr))
ABSENT(void, ibv_unimport_dm, , UNUSED(struct ibv_dm *dm))
