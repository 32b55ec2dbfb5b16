/* liburma's structures, as in UMDK 26.06; members that we never touch are padding. See urma_api.h. */
#ifndef HCOMM_URMA_TYPES_H
#define HCOMM_URMA_TYPES_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "urma_opcode.h"

/* 0, a positive errno, or URMA_FAIL. */
typedef int urma_status_t;

/* The library allocates these, and callers only pass them on. */
typedef struct urma_jfc urma_jfc_t;
typedef struct urma_jfr urma_jfr_t;
typedef struct urma_jetty_grp urma_jetty_grp_t;
typedef struct urma_token_id urma_token_id_t;

typedef union {
    struct {
        uint32_t : 12;
        uint32_t error_suspend : 1;
        uint32_t outorder_comp : 1;
        uint32_t : 4;
        uint32_t ctp_en : 1;
        uint32_t uboe : 1;
    } bs;
    uint32_t value;
} urma_device_feature_t;

typedef union {
    struct {
        uint32_t cas : 1;
        uint32_t : 1;
        uint32_t fetch_and_add : 1;
    } bs;
    uint32_t value;
} urma_atomic_feature_t;

typedef union {
    struct {
        uint32_t rtp : 1;
        uint32_t ctp : 1;
        uint32_t utp : 1;
    } bs;
    uint32_t value;
} urma_tp_type_cap_t;

union urma_tp_type_en {
    struct {
        uint32_t rtp : 1;
        uint32_t ctp : 1;
        uint32_t utp : 1;
    } bs;
    uint32_t value;
};

typedef union {
    struct {
        uint32_t lock_free : 1;
        uint32_t jfc_inline : 1;
    } bs;
    uint32_t value;
} urma_jfc_flag_t;

typedef union {
    struct {
        uint32_t lock_free : 1;
        uint32_t error_suspend : 1;
        uint32_t outorder_comp : 1;
        uint32_t order_type : 8;
        uint32_t multi_path : 1;
    } bs;
    uint32_t value;
} urma_jfs_flag_t;

typedef union {
    struct {
        uint32_t token_policy : 3;
        uint32_t tag_matching : 1;
        uint32_t lock_free : 1;
        uint32_t order_type : 8;
    } bs;
    uint32_t value;
} urma_jfr_flag_t;

typedef union {
    struct {
        uint32_t share_jfr : 1;
    } bs;
    uint32_t value;
} urma_jetty_flag_t;

typedef union {
    struct {
        uint32_t token_policy : 3;
        uint32_t order_type : 8;
        uint32_t share_tp : 1;
        uint32_t has_drv_ext : 1;
        uint32_t has_user_info : 1;
    } bs;
    uint32_t value;
} urma_import_jetty_flag_t;

typedef union {
    struct {
        uint32_t ctp : 1;
        uint32_t rtp : 1;
        uint32_t utp : 1;
        uint32_t uboe : 1;
    } bs;
    uint32_t value;
} urma_get_tp_cfg_flag_t;

typedef union {
    struct {
        uint32_t token_policy : 3;
        uint32_t cacheable : 1;
        uint32_t dsva : 1;
        uint32_t access : 6;
        uint32_t non_pin : 1;
        uint32_t user_iova : 1;
        uint32_t token_id_valid : 1;
        uint32_t reserved : 18;
    } bs;
    uint32_t value;
} urma_reg_seg_flag_t;

typedef union {
    struct {
        uint32_t token_policy : 3;
        uint32_t cacheable : 1;
        uint32_t dsva : 1;
        uint32_t access : 6;
        uint32_t non_pin : 1;
        uint32_t user_iova : 1;
        uint32_t user_token_id : 1;
        uint32_t has_user_info : 1;
    } bs;
    uint32_t value;
} urma_seg_attr_t;

typedef union {
    struct {
        uint32_t cacheable : 1;
        uint32_t access : 6;
        uint32_t mapping : 1;
        uint32_t reserved : 24;
    } bs;
    uint32_t value;
} urma_import_seg_flag_t;

typedef union {
    struct {
        uint32_t place_order : 2;
        uint32_t comp_order : 1;
        uint32_t fence : 1;
        uint32_t solicited_enable : 1;
        uint32_t complete_enable : 1;
        uint32_t inline_flag : 1;
    } bs;
    uint32_t value;
} urma_jfs_wr_flag_t;

typedef union {
    struct {
        uint8_t s_r : 1;
        uint8_t jetty : 1;
    } bs;
    uint8_t value;
} urma_cr_flag_t;

typedef struct {
    uint64_t token;
    uint32_t uasid;
} urma_init_attr_t;

typedef union {
    uint8_t raw[URMA_EID_SIZE];
    uint64_t alignment;
} urma_eid_t;

/* For printf: eight groups of four hex digits. */
#define EID_FMT "%04x:%04x:%04x:%04x:%04x:%04x:%04x:%04x"
#define HCOMM_URMA_EID_GROUP(eid, n) ((unsigned)(eid).raw[2 * (n)] << 8 | (eid).raw[2 * (n) + 1])
#define EID_ARGS(eid)                                                                             \
    HCOMM_URMA_EID_GROUP(eid, 0), HCOMM_URMA_EID_GROUP(eid, 1), HCOMM_URMA_EID_GROUP(eid, 2),     \
        HCOMM_URMA_EID_GROUP(eid, 3), HCOMM_URMA_EID_GROUP(eid, 4), HCOMM_URMA_EID_GROUP(eid, 5), \
        HCOMM_URMA_EID_GROUP(eid, 6), HCOMM_URMA_EID_GROUP(eid, 7)

typedef struct {
    urma_eid_t eid;
    uint32_t eid_index;
} urma_eid_info_t;

typedef struct {
    uint32_t token;
} urma_token_t;

typedef struct {
    urma_eid_t eid;
    uint32_t uasid;
    uint32_t id;
} urma_jetty_id_t;

/* Only the start of what the library allocates, as are the context, the JFCE, the jetties and the target
 * segment. */
typedef struct urma_device {
    char name[URMA_MAX_NAME];
    char path[URMA_MAX_PATH];
    urma_transport_type_t type;
} urma_device_t;

typedef struct urma_context {
    urma_device_t *dev;
    const void *ops;
    int padding_16;
    int async_fd;
    pthread_mutex_t mutex; /* its size, and so the place of what follows, differs between processors */
    urma_eid_t eid;
    uint32_t eid_index;
    uint32_t uasid;
} urma_context_t;

typedef struct urma_jfce {
    urma_context_t *urma_ctx;
    int fd;
} urma_jfce_t;

typedef struct urma_target_jetty {
    urma_context_t *urma_ctx;
    urma_jetty_id_t id;
} urma_target_jetty_t;

typedef struct urma_jetty {
    urma_context_t *urma_ctx;
    urma_jetty_id_t jetty_id;
} urma_jetty_t;

struct urma_sl_info {
    uint32_t SL;
    union urma_tp_type_en tp_type;
};

typedef struct {
    urma_device_feature_t feature;
    uint32_t max_jfc;
    uint32_t padding_8;
    uint32_t max_jfr;
    uint32_t max_jetty;
    uint32_t padding_20[2];
    uint32_t max_jfc_depth;
    uint32_t max_jfs_depth;
    uint32_t max_jfr_depth;
    uint32_t max_jfs_inline_len;
    uint32_t max_jfs_sge;
    uint32_t max_jfs_rsge;
    uint32_t max_jfr_sge;
    uint64_t max_msg_size;
    uint32_t max_read_size;
    uint32_t max_write_size;
    uint32_t max_cas_size;
    uint32_t padding_76;
    uint32_t max_fetch_and_add_size;
    uint32_t padding_84[4];
    urma_atomic_feature_t atomic_feat;
    uint16_t trans_mode;
    uint16_t padding_106[3];
    uint32_t ceq_cnt;
    uint32_t padding_116;
    uint32_t max_eid_cnt;
    uint64_t page_size_cap;
    uint32_t padding_136[5];
    urma_tp_type_cap_t rm_tp_cap;
    urma_tp_type_cap_t rc_tp_cap;
    uint32_t padding_164[2];
    struct urma_sl_info priority_info[URMA_MAX_PRIORITY_CNT];
} urma_device_cap_t;

typedef struct {
    uint32_t padding_0;
    urma_port_state_t state;
    uint32_t padding_8[2];
    urma_mtu_t active_mtu;
} urma_port_attr_t;

typedef struct {
    uint8_t raw[16];
} urma_guid_t;

typedef struct {
    urma_guid_t guid;
    urma_device_cap_t dev_cap;
    uint8_t port_cnt;
    urma_port_attr_t port_attr[MAX_PORT_CNT];
    uint32_t padding_484[3];
} urma_device_attr_t;

typedef struct {
    uint32_t depth;
    urma_jfc_flag_t flag;
    uint32_t ceqn;
    urma_jfce_t *jfce;
    uint64_t user_ctx;
} urma_jfc_cfg_t;

typedef struct {
    uint32_t depth;
    urma_jfs_flag_t flag;
    urma_transport_mode_t trans_mode;
    uint8_t priority;
    uint8_t max_sge;
    uint8_t max_rsge;
    uint32_t max_inline_data;
    uint8_t rnr_retry;
    uint8_t err_timeout;
    urma_jfc_t *jfc;
    uint64_t user_ctx;
} urma_jfs_cfg_t;

typedef struct {
    uint32_t id;
    uint32_t depth;
    urma_jfr_flag_t flag;
    urma_transport_mode_t trans_mode;
    uint8_t max_sge;
    uint8_t min_rnr_timer;
    urma_jfc_t *jfc;
    urma_token_t token_value;
    uint64_t user_ctx;
} urma_jfr_cfg_t;

typedef struct {
    uint32_t id;
    urma_jetty_flag_t flag;
    urma_jfs_cfg_t jfs_cfg;
    struct {
        urma_jfr_t *jfr;
        urma_jfc_t *jfc;
    } shared;
    urma_jetty_grp_t *jetty_grp;
    uint64_t user_ctx;
} urma_jetty_cfg_t;

typedef struct {
    uint32_t mask;
    uint32_t rx_threshold;
    urma_jetty_state_t state;
} urma_jetty_attr_t;

typedef struct {
    urma_jetty_id_t jetty_id;
    urma_transport_mode_t trans_mode;
    urma_jetty_grp_policy_t policy;
    urma_target_type_t type;
    urma_import_jetty_flag_t flag;
    urma_tp_type_t tp_type;
} urma_rjetty_t;

typedef struct {
    urma_get_tp_cfg_flag_t flag;
    urma_transport_mode_t trans_mode;
    urma_eid_t local_eid;
    urma_eid_t peer_eid;
} urma_get_tp_cfg_t;

typedef struct {
    uint64_t tp_handle;
} urma_tp_info_t;

typedef struct {
    uint64_t tp_handle;
    uint64_t peer_tp_handle;
    uint64_t tag;
    struct {
        uint32_t tx_psn;
        uint32_t rx_psn;
        uint64_t reserved;
    } tp_attr;
} urma_active_tp_cfg_t;

typedef struct {
    uint64_t va;
    uint64_t len;
    urma_token_id_t *token_id;
    urma_token_t token_value;
    urma_reg_seg_flag_t flag;
    uint64_t user_ctx;
    uint64_t iova;
} urma_seg_cfg_t;

typedef struct __attribute__((packed)) {
    urma_eid_t eid;
    uint32_t uasid;
    uint64_t va;
} urma_ubva_t;

typedef struct {
    urma_ubva_t ubva;
    uint64_t len;
    urma_seg_attr_t attr;
    uint32_t token_id;
} urma_seg_t;

typedef struct urma_target_seg {
    urma_seg_t seg;
} urma_target_seg_t;

typedef struct {
    uint64_t addr;
    uint32_t len;
    urma_target_seg_t *tseg;
    void *user_tseg;
} urma_sge_t;

typedef struct {
    urma_sge_t *sge;
    uint32_t num_sge;
} urma_sg_t;

typedef struct {
    urma_sg_t src;
    urma_sg_t dst;
    uint8_t target_hint;
    uint64_t notify_data;
} urma_rw_wr_t;

typedef struct {
    urma_sg_t src;
    uint8_t target_hint;
    uint64_t imm_data;
    urma_target_seg_t *tseg;
} urma_send_wr_t;

typedef struct {
    urma_sge_t *dst;
    urma_sge_t *src;
    uint64_t cmp_data;
    uint64_t swap_data;
} urma_cas_wr_t;

typedef struct {
    urma_sge_t *dst;
    urma_sge_t *src;
    uint64_t operand;
} urma_faa_wr_t;

typedef struct urma_jfs_wr {
    urma_opcode_t opcode;
    urma_jfs_wr_flag_t flag;
    urma_target_jetty_t *tjetty;
    uint64_t user_ctx;
    union {
        urma_rw_wr_t rw;
        urma_send_wr_t send;
        urma_cas_wr_t cas;
        urma_faa_wr_t faa;
    };
    struct urma_jfs_wr *next;
} urma_jfs_wr_t;

typedef struct urma_jfr_wr {
    urma_sg_t src;
    uint64_t user_ctx;
    struct urma_jfr_wr *next;
} urma_jfr_wr_t;

typedef struct {
    urma_cr_status_t status;
    uint64_t user_ctx;
    urma_cr_opcode_t opcode;
    urma_cr_flag_t flag;
    uint32_t completion_len;
    uint32_t local_id;
    urma_jetty_id_t remote_id;
    uint64_t imm_data;
    uint32_t tpn;
    uintptr_t user_data;
} urma_cr_t;

typedef struct {
    urma_context_t *urma_ctx;
    union {
        urma_jfc_t *jfc;
        urma_jfr_t *jfr;
        urma_jetty_t *jetty;
        uint32_t port_id;
    } element;
    urma_async_event_type_t event_type;
    void *priv;
} urma_async_event_t;

#endif
