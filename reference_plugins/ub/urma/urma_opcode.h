/* liburma's constants, as in UMDK 26.06. For the mock only: see urma_api.h. */
#ifndef HCOMM_URMA_OPCODE_H
#define HCOMM_URMA_OPCODE_H

#define URMA_API_VERSION 9
#define URMA_MAX_NAME 64
#define URMA_MAX_PATH 4096
#define URMA_EID_SIZE 16
#define MAX_PORT_CNT 8
#define URMA_MAX_PRIORITY 15
#define URMA_MAX_PRIORITY_CNT 16
#define URMA_SUCCESS 0
#define URMA_EAGAIN 11
#define URMA_ENOMEM 12
#define URMA_ENOPERM 1
#define URMA_ETIMEOUT 110
#define URMA_EINVAL 22
#define URMA_EEXIST 17
#define URMA_EINPROGRESS 115
#define URMA_FAIL 4096
#define URMA_TOKEN_NONE 0
#define URMA_TOKEN_PLAIN_TEXT 1
#define URMA_ACCESS_LOCAL_ONLY 1
#define URMA_ACCESS_READ 2
#define URMA_ACCESS_WRITE 4
#define URMA_ACCESS_ATOMIC 8
#define URMA_NON_CACHEABLE 0
#define URMA_SEG_NOMAP 0
#define URMA_NO_TAG_MATCHING 0
#define URMA_TOKEN_ID_INVALID 0
#define URMA_TOKEN_ID_VALID 1
#define URMA_SHARE_JFR 1
#define URMA_TYPICAL_RNR_RETRY 7
#define URMA_TYPICAL_ERR_TIMEOUT 17
#define URMA_TYPICAL_MIN_RNR_TIMER 12

typedef enum {
    URMA_TRANSPORT_UB = 0
} urma_transport_type_t;

typedef enum {
    URMA_PORT_DOWN = 1,
    URMA_PORT_ACTIVE = 4
} urma_port_state_t;

typedef enum {
    URMA_MTU_256 = 1,
    URMA_MTU_512 = 2,
    URMA_MTU_1024 = 3,
    URMA_MTU_2048 = 4,
    URMA_MTU_4096 = 5,
    URMA_MTU_8192 = 6
} urma_mtu_t;

typedef enum {
    URMA_TM_RM = 1,
    URMA_TM_RC = 2,
    URMA_TM_UM = 4
} urma_transport_mode_t;

typedef enum {
    URMA_RTP = 0,
    URMA_CTP = 1,
    URMA_UTP = 2
} urma_tp_type_t;

typedef enum {
    URMA_DEF_ORDER = 0,
    URMA_OT = 1,
    URMA_OI = 2,
    URMA_OL = 3,
    URMA_NO = 4
} urma_order_type_t;

typedef enum {
    URMA_JETTY = 1
} urma_target_type_t;

typedef enum {
    URMA_JETTY_GRP_POLICY_RR = 0
} urma_jetty_grp_policy_t;

typedef enum {
    JETTY_STATE = 2
} urma_jetty_attr_mask_t;

typedef enum {
    URMA_JETTY_STATE_RESET = 0,
    URMA_JETTY_STATE_READY = 1,
    URMA_JETTY_STATE_SUSPENDED = 2,
    URMA_JETTY_STATE_ERROR = 3
} urma_jetty_state_t;

typedef enum {
    URMA_NO_ORDER = 0,
    URMA_RELAX_ORDER = 1,
    URMA_STRONG_ORDER = 2
} urma_place_order_t;

typedef enum {
    URMA_OPC_WRITE = 0,
    URMA_OPC_WRITE_IMM = 1,
    URMA_OPC_WRITE_NOTIFY = 2,
    URMA_OPC_READ = 16,
    URMA_OPC_CAS = 32,
    URMA_OPC_FADD = 34,
    URMA_OPC_SEND = 64,
    URMA_OPC_SEND_IMM = 65,
    URMA_OPC_NOP = 81
} urma_opcode_t;

typedef enum {
    URMA_CR_SUCCESS = 0,
    URMA_CR_UNSUPPORTED_OPCODE_ERR = 1,
    URMA_CR_LOC_LEN_ERR = 2,
    URMA_CR_LOC_OPERATION_ERR = 3,
    URMA_CR_LOC_ACCESS_ERR = 4,
    URMA_CR_REM_RESP_LEN_ERR = 5,
    URMA_CR_REM_UNSUPPORTED_REQ_ERR = 6,
    URMA_CR_REM_OPERATION_ERR = 7,
    URMA_CR_REM_ACCESS_ABORT_ERR = 8,
    URMA_CR_ACK_TIMEOUT_ERR = 9,
    URMA_CR_RNR_RETRY_CNT_EXC_ERR = 10,
    URMA_CR_WR_FLUSH_ERR = 11,
    URMA_CR_WR_SUSPEND_DONE = 12,
    URMA_CR_WR_FLUSH_ERR_DONE = 13,
    URMA_CR_WR_UNHANDLED = 14,
    URMA_CR_LOC_DATA_POISON = 15,
    URMA_CR_REM_DATA_POISON = 16
} urma_cr_status_t;

typedef enum {
    URMA_CR_OPC_SEND = 0,
    URMA_CR_OPC_SEND_WITH_IMM = 1,
    URMA_CR_OPC_WRITE_WITH_IMM = 3
} urma_cr_opcode_t;

typedef enum {
    URMA_EVENT_JFC_ERR = 0,
    URMA_EVENT_JFS_ERR = 1,
    URMA_EVENT_JFR_ERR = 2,
    URMA_EVENT_JFR_LIMIT = 3,
    URMA_EVENT_JETTY_ERR = 4,
    URMA_EVENT_JETTY_LIMIT = 5,
    URMA_EVENT_JETTY_GRP_ERR = 6,
    URMA_EVENT_PORT_ACTIVE = 7,
    URMA_EVENT_PORT_DOWN = 8,
    URMA_EVENT_DEV_FATAL = 9,
    URMA_EVENT_EID_CHANGE = 10,
    URMA_EVENT_ELR_ERR = 11,
    URMA_EVENT_ELR_DONE = 12
} urma_async_event_type_t;

#endif
