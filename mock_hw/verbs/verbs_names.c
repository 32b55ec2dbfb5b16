/* Names of statuses, events and states. */
#include "verbs_mock.h"

#define LOOK_UP(names, value) look_up(names, sizeof(names) / sizeof((names)[0]), (size_t)(value))

static const char *look_up(const char *const *names, size_t count, size_t value)
{
    return value < count && names[value] != NULL ? names[value] : "unknown";
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    static const char *const names[] = {
        [IBV_WC_SUCCESS] = "success",
        [IBV_WC_LOC_LEN_ERR] = "local length error",
        [IBV_WC_LOC_QP_OP_ERR] = "local QP operation error",
        [IBV_WC_LOC_PROT_ERR] = "local protection error",
        [IBV_WC_WR_FLUSH_ERR] = "Work Request Flushed Error",
        [IBV_WC_BAD_RESP_ERR] = "bad response error",
        [IBV_WC_REM_INV_REQ_ERR] = "remote invalid request error",
        [IBV_WC_REM_ACCESS_ERR] = "remote access error",
        [IBV_WC_REM_OP_ERR] = "remote operation error",
        [IBV_WC_RETRY_EXC_ERR] = "transport retry counter exceeded",
        [IBV_WC_RNR_RETRY_EXC_ERR] = "RNR retry counter exceeded",
        [IBV_WC_REM_ABORT_ERR] = "aborted error",
        [IBV_WC_FATAL_ERR] = "fatal error",
    };
    return LOOK_UP(names, status);
}

const char *ibv_event_type_str(enum ibv_event_type event)
{
    static const char *const names[] = {
        [IBV_EVENT_CQ_ERR] = "CQ error",
        [IBV_EVENT_QP_FATAL] = "local work queue catastrophic error",
        [IBV_EVENT_QP_REQ_ERR] = "invalid request local work queue error",
        [IBV_EVENT_QP_ACCESS_ERR] = "local access violation work queue error",
        [IBV_EVENT_DEVICE_FATAL] = "local catastrophic error",
        [IBV_EVENT_PORT_ACTIVE] = "port active",
        [IBV_EVENT_PORT_ERR] = "port error",
    };
    return LOOK_UP(names, event);
}

const char *ibv_port_state_str(enum ibv_port_state port_state)
{
    static const char *const names[] = {[IBV_PORT_DOWN] = "down", [IBV_PORT_ACTIVE] = "active"};
    return LOOK_UP(names, port_state);
}

const char *ibv_node_type_str(enum ibv_node_type node_type)
{
    return node_type == IBV_NODE_CA ? "InfiniBand channel adapter" : "unknown";
}
