/*
 * What librdmacm and the providers' libraries import from libibverbs. Programs such as perftest link those,
 * and must load. No provider is ever given a device, so only the registration is called.
 */
#include "verbs_mock.h"

#include <stdlib.h>

#define NEVER_CALLED(name) \
    void name(void);       \
    void name(void)        \
    {                      \
        stop(#name);       \
    }

static void stop(const char *name)
{
    engine_refuse(ENOSYS, name, "this serves real devices only; use the standard verbs, without librdmacm");
    abort();
}

bool verbs_allow_disassociate_destroy;

void verbs_register_driver_34(const void *driver);
void verbs_register_driver_34(const void *driver)
{
    (void)driver;
}

/* clang-format off */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): rdma-core's names
NEVER_CALLED(__ioctl_final_num_attrs) NEVER_CALLED(__verbs_log) NEVER_CALLED(_verbs_init_and_alloc_context)
NEVER_CALLED(execute_ioctl) NEVER_CALLED(ibv_cmd_advise_mr) NEVER_CALLED(ibv_cmd_alloc_dm)
NEVER_CALLED(ibv_cmd_alloc_mw) NEVER_CALLED(ibv_cmd_alloc_pd) NEVER_CALLED(ibv_cmd_attach_mcast)
NEVER_CALLED(ibv_cmd_close_xrcd) NEVER_CALLED(ibv_cmd_create_ah) NEVER_CALLED(ibv_cmd_create_counters)
NEVER_CALLED(ibv_cmd_create_cq) NEVER_CALLED(ibv_cmd_create_cq_ex) NEVER_CALLED(ibv_cmd_create_flow)
NEVER_CALLED(ibv_cmd_create_flow_action_esp) NEVER_CALLED(ibv_cmd_create_qp)
NEVER_CALLED(ibv_cmd_create_qp_ex) NEVER_CALLED(ibv_cmd_create_qp_ex2)
NEVER_CALLED(ibv_cmd_create_rwq_ind_table) NEVER_CALLED(ibv_cmd_create_srq)
NEVER_CALLED(ibv_cmd_create_srq_ex) NEVER_CALLED(ibv_cmd_create_wq) NEVER_CALLED(ibv_cmd_dealloc_mw)
NEVER_CALLED(ibv_cmd_dealloc_pd) NEVER_CALLED(ibv_cmd_dereg_mr) NEVER_CALLED(ibv_cmd_destroy_ah)
NEVER_CALLED(ibv_cmd_destroy_counters) NEVER_CALLED(ibv_cmd_destroy_cq) NEVER_CALLED(ibv_cmd_destroy_flow)
NEVER_CALLED(ibv_cmd_destroy_flow_action) NEVER_CALLED(ibv_cmd_destroy_qp)
NEVER_CALLED(ibv_cmd_destroy_rwq_ind_table) NEVER_CALLED(ibv_cmd_destroy_srq) NEVER_CALLED(ibv_cmd_destroy_wq)
NEVER_CALLED(ibv_cmd_detach_mcast) NEVER_CALLED(ibv_cmd_free_dm) NEVER_CALLED(ibv_cmd_get_context)
NEVER_CALLED(ibv_cmd_modify_cq) NEVER_CALLED(ibv_cmd_modify_flow_action_esp) NEVER_CALLED(ibv_cmd_modify_qp)
NEVER_CALLED(ibv_cmd_modify_qp_ex) NEVER_CALLED(ibv_cmd_modify_srq) NEVER_CALLED(ibv_cmd_modify_wq)
NEVER_CALLED(ibv_cmd_open_qp) NEVER_CALLED(ibv_cmd_open_xrcd) NEVER_CALLED(ibv_cmd_poll_cq)
NEVER_CALLED(ibv_cmd_post_recv) NEVER_CALLED(ibv_cmd_post_send) NEVER_CALLED(ibv_cmd_post_srq_recv)
NEVER_CALLED(ibv_cmd_query_context) NEVER_CALLED(ibv_cmd_query_device_any) NEVER_CALLED(ibv_cmd_query_mr)
NEVER_CALLED(ibv_cmd_query_port) NEVER_CALLED(ibv_cmd_query_qp) NEVER_CALLED(ibv_cmd_query_srq)
NEVER_CALLED(ibv_cmd_read_counters) NEVER_CALLED(ibv_cmd_reg_dm_mr) NEVER_CALLED(ibv_cmd_reg_dmabuf_mr)
NEVER_CALLED(ibv_cmd_reg_mr) NEVER_CALLED(ibv_cmd_req_notify_cq) NEVER_CALLED(ibv_cmd_rereg_mr)
NEVER_CALLED(ibv_cmd_resize_cq) NEVER_CALLED(ibv_read_ibdev_sysfs_file) NEVER_CALLED(verbs_init_cq)
NEVER_CALLED(verbs_open_device) NEVER_CALLED(verbs_set_ops) NEVER_CALLED(verbs_uninit_context)
NEVER_CALLED(ibv_copy_ah_attr_from_kern) NEVER_CALLED(ibv_copy_path_rec_from_kern)
NEVER_CALLED(ibv_copy_path_rec_to_kern) NEVER_CALLED(ibv_copy_qp_attr_from_kern)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
    /* clang-format on */
