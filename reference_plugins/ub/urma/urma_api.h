/*
 * The part of liburma's interface that the ub plugin and its mock use.
 *
 * liburma changes its layouts with no version signal, so these declarations serve the mock alone: a build
 * for hardware finds the vendor's header of this name instead.
 */
#ifndef HCOMM_URMA_API_H
#define HCOMM_URMA_API_H

#include "urma_types.h"

/* The symbol that only the mock exports, and that a plugin built on these declarations looks for. */
#define HCOMM_URMA_MOCK_MARKER "hcomm_mock_urma_marker"

#pragma GCC visibility push(default)

extern const int hcomm_mock_urma_marker;

urma_status_t urma_init(urma_init_attr_t *attr);
urma_status_t urma_uninit(void);
urma_status_t urma_register_log_func(void (*log)(int level, char *message));
urma_device_t **urma_get_device_list(int *count);
void urma_free_device_list(urma_device_t **list);
urma_device_t *urma_get_device_by_name(char *name);
urma_eid_info_t *urma_get_eid_list(urma_device_t *device, uint32_t *count);
void urma_free_eid_list(urma_eid_info_t *list);
urma_status_t urma_query_device(urma_device_t *device, urma_device_attr_t *attr);
urma_context_t *urma_create_context(urma_device_t *device, uint32_t eid_index);
urma_status_t urma_delete_context(urma_context_t *context);
urma_status_t urma_get_async_event(urma_context_t *context, urma_async_event_t *event);
void urma_ack_async_event(urma_async_event_t *event);

urma_jfce_t *urma_create_jfce(urma_context_t *context);
urma_status_t urma_delete_jfce(urma_jfce_t *jfce);
urma_status_t urma_rearm_jfc(urma_jfc_t *jfc, bool solicited_only);
int urma_wait_jfc(urma_jfce_t *jfce, uint32_t count, int timeout_ms, urma_jfc_t *jfcs[]);
void urma_ack_jfc(urma_jfc_t *jfcs[], uint32_t events[], uint32_t count);

urma_jfc_t *urma_create_jfc(urma_context_t *context, urma_jfc_cfg_t *cfg);
urma_status_t urma_delete_jfc(urma_jfc_t *jfc);
urma_jfr_t *urma_create_jfr(urma_context_t *context, urma_jfr_cfg_t *cfg);
urma_status_t urma_delete_jfr(urma_jfr_t *jfr);
urma_jetty_t *urma_create_jetty(urma_context_t *context, urma_jetty_cfg_t *cfg);
urma_status_t urma_modify_jetty(urma_jetty_t *jetty, urma_jetty_attr_t *attr);
int urma_flush_jetty(urma_jetty_t *jetty, int count, urma_cr_t *records);
urma_status_t urma_delete_jetty(urma_jetty_t *jetty);
urma_status_t urma_get_rjetty(urma_jetty_t *jetty, urma_rjetty_t **remote, uint32_t *bytes);
void urma_put_rjetty(urma_rjetty_t *remote);

urma_status_t urma_get_tp_list(urma_context_t *context, urma_get_tp_cfg_t *cfg, uint32_t *count,
                               urma_tp_info_t *list);
urma_target_jetty_t *urma_import_jetty(urma_context_t *context, urma_rjetty_t *remote, urma_token_t *token);
urma_target_jetty_t *urma_import_jetty_ex(urma_context_t *context, urma_rjetty_t *remote, urma_token_t *token,
                                          urma_active_tp_cfg_t *cfg);
urma_status_t urma_unimport_jetty(urma_target_jetty_t *target);
urma_status_t urma_bind_jetty(urma_jetty_t *jetty, urma_target_jetty_t *target);
urma_status_t urma_bind_jetty_ex(urma_jetty_t *jetty, urma_target_jetty_t *target, urma_active_tp_cfg_t *cfg);
urma_status_t urma_unbind_jetty(urma_jetty_t *jetty);

urma_token_id_t *urma_alloc_token_id(urma_context_t *context);
urma_status_t urma_free_token_id(urma_token_id_t *token_id);
urma_target_seg_t *urma_register_seg(urma_context_t *context, urma_seg_cfg_t *cfg);
urma_status_t urma_unregister_seg(urma_target_seg_t *segment);
urma_status_t urma_get_seg_ctx(urma_target_seg_t *segment, urma_seg_t **seg, uint32_t *bytes);
void urma_put_seg_ctx(urma_seg_t *seg);
urma_target_seg_t *urma_import_seg(urma_context_t *context, urma_seg_t *seg, urma_token_t *token,
                                   uint64_t addr, urma_import_seg_flag_t flag);
urma_status_t urma_unimport_seg(urma_target_seg_t *segment);

urma_status_t urma_post_jetty_send_wr(urma_jetty_t *jetty, urma_jfs_wr_t *wr, urma_jfs_wr_t **bad_wr);
urma_status_t urma_post_jetty_recv_wr(urma_jetty_t *jetty, urma_jfr_wr_t *wr, urma_jfr_wr_t **bad_wr);
int urma_poll_jfc(urma_jfc_t *jfc, int count, urma_cr_t *records);

#pragma GCC visibility pop

#endif
