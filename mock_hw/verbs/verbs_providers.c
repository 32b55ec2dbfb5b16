/*
 * What the providers' libraries import from libibverbs. Programs such as perftest link those, and must load.
 * A provider finds that no device is its own, so it calls only the registration and the log.
 */
#include "verbs_mock.h"

static int refuse(const char *name)
{
    ENGINE_LOCKED();
    return engine_absent(name, "kernel driver, and is no vendor's");
}

#define RETURNS(type, name, value) \
    type name(void);               \
    type name(void)                \
    {                              \
        return value;              \
    }
#define NO_OBJECT(name) RETURNS(void *, name, (refuse(#name), NULL))
#define NO_COMMAND(name) RETURNS(int, name, refuse(#name))

bool verbs_allow_disassociate_destroy;

/* clang-format off */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): rdma-core's names
RETURNS(void, verbs_register_driver_34, ) RETURNS(void, __verbs_log, )
NO_OBJECT(_verbs_init_and_alloc_context) NO_OBJECT(verbs_open_device)
NO_COMMAND(__ioctl_final_num_attrs) NO_COMMAND(execute_ioctl) NO_COMMAND(ibv_cmd_advise_mr)
NO_COMMAND(ibv_cmd_alloc_dm) NO_COMMAND(ibv_cmd_alloc_mw) NO_COMMAND(ibv_cmd_alloc_pd)
NO_COMMAND(ibv_cmd_attach_mcast) NO_COMMAND(ibv_cmd_close_xrcd) NO_COMMAND(ibv_cmd_create_ah)
NO_COMMAND(ibv_cmd_create_counters) NO_COMMAND(ibv_cmd_create_cq) NO_COMMAND(ibv_cmd_create_cq_ex)
NO_COMMAND(ibv_cmd_create_flow) NO_COMMAND(ibv_cmd_create_flow_action_esp) NO_COMMAND(ibv_cmd_create_qp)
NO_COMMAND(ibv_cmd_create_qp_ex) NO_COMMAND(ibv_cmd_create_qp_ex2) NO_COMMAND(ibv_cmd_create_rwq_ind_table)
NO_COMMAND(ibv_cmd_create_srq) NO_COMMAND(ibv_cmd_create_srq_ex) NO_COMMAND(ibv_cmd_create_wq)
NO_COMMAND(ibv_cmd_dealloc_mw) NO_COMMAND(ibv_cmd_dealloc_pd) NO_COMMAND(ibv_cmd_dereg_mr)
NO_COMMAND(ibv_cmd_destroy_ah) NO_COMMAND(ibv_cmd_destroy_counters) NO_COMMAND(ibv_cmd_destroy_cq)
NO_COMMAND(ibv_cmd_destroy_flow) NO_COMMAND(ibv_cmd_destroy_flow_action) NO_COMMAND(ibv_cmd_destroy_qp)
NO_COMMAND(ibv_cmd_destroy_rwq_ind_table) NO_COMMAND(ibv_cmd_destroy_srq) NO_COMMAND(ibv_cmd_destroy_wq)
NO_COMMAND(ibv_cmd_detach_mcast) NO_COMMAND(ibv_cmd_free_dm) NO_COMMAND(ibv_cmd_get_context)
NO_COMMAND(ibv_cmd_modify_cq) NO_COMMAND(ibv_cmd_modify_flow_action_esp) NO_COMMAND(ibv_cmd_modify_qp)
NO_COMMAND(ibv_cmd_modify_qp_ex) NO_COMMAND(ibv_cmd_modify_srq) NO_COMMAND(ibv_cmd_modify_wq)
NO_COMMAND(ibv_cmd_open_qp) NO_COMMAND(ibv_cmd_open_xrcd) NO_COMMAND(ibv_cmd_poll_cq)
NO_COMMAND(ibv_cmd_post_recv) NO_COMMAND(ibv_cmd_post_send) NO_COMMAND(ibv_cmd_post_srq_recv)
NO_COMMAND(ibv_cmd_query_context) NO_COMMAND(ibv_cmd_query_device_any) NO_COMMAND(ibv_cmd_query_mr)
NO_COMMAND(ibv_cmd_query_port) NO_COMMAND(ibv_cmd_query_qp) NO_COMMAND(ibv_cmd_query_srq)
NO_COMMAND(ibv_cmd_read_counters) NO_COMMAND(ibv_cmd_reg_dm_mr) NO_COMMAND(ibv_cmd_reg_dmabuf_mr)
NO_COMMAND(ibv_cmd_reg_mr) NO_COMMAND(ibv_cmd_req_notify_cq) NO_COMMAND(ibv_cmd_rereg_mr)
NO_COMMAND(ibv_cmd_resize_cq) NO_COMMAND(ibv_read_ibdev_sysfs_file) NO_COMMAND(verbs_init_cq)
NO_COMMAND(verbs_set_ops) NO_COMMAND(verbs_uninit_context) NO_COMMAND(ibv_copy_ah_attr_from_kern)
NO_COMMAND(ibv_copy_path_rec_from_kern) NO_COMMAND(ibv_copy_path_rec_to_kern)
NO_COMMAND(ibv_copy_qp_attr_from_kern)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
    /* clang-format on */
