#include "abi_names.h"

#include "abi_slots.h"

#define HAS(table, index) ((index) >= 0 && (size_t)(index) < sizeof(table) / sizeof((table)[0]))

static const struct {
    const char *name;
    uint32_t size;
} data_types[] = {
    {"INT8", 1},    {"INT16", 2},   {"INT32", 4},  {"FP16", 2},    {"FP32", 4},    {"INT64", 8},
    {"UINT64", 8},  {"UINT8", 1},   {"UINT16", 2}, {"UINT32", 4},  {"FP64", 8},    {"BFP16", 2},
    {"INT128", 16}, {"unknown", 0}, {"HIF8", 1},   {"FP8E4M3", 1}, {"FP8E5M2", 1}, {"FP8E8M0", 1},
};

static const struct {
    const char *name;
    uint32_t effects;
} transfer_types[] = {
    {"WRITE", ABI_WRITES},
    {"WRITE_REDUCE", ABI_WRITES | ABI_REDUCES},
    {"WRITE_WITH_NOTIFY", ABI_WRITES | ABI_SIGNALS},
    {"WRITE_REDUCE_WITH_NOTIFY", ABI_WRITES | ABI_REDUCES | ABI_SIGNALS},
    {"READ", ABI_READS},
    {"READ_REDUCE", ABI_READS | ABI_REDUCES},
    {"NOTIFY_RECORD", ABI_SIGNALS},
};

const char *abi_result_name(int32_t result)
{
    static const char *const names[] = {
        "SUCCESS",
        "PARA",
        "PTR",
        "MEMORY",
        "INTERNAL",
        "NOT_SUPPORT",
        "NOT_FOUND",
        "UNAVAIL",
        "SYSCALL",
        "TIMEOUT",
        "OPEN_FILE_FAILURE",
        "TCP_CONNECT",
        "ROCE_CONNECT",
        "TCP_TRANSFER",
        "ROCE_TRANSFER",
        "RUNTIME",
        "DRV",
        "PROFILING",
        "CCE",
        "NETWORK",
        "AGAIN",
        "REMOTE",
        "SUSPENDING",
        "OPRETRY_FAIL",
        "OOM",
    };

    return HAS(names, result) ? names[result] : "unknown";
}

const char *abi_status_name(int32_t status)
{
    static const char *const names[] = {"READY",   "CONNECTING",      "FAILED",
                                        "TIMEOUT", "RES_LOC_UNAVAIL", "RES_RMT_UNAVAIL"};

    return HAS(names, status) ? names[status] : "unknown";
}

const char *abi_data_type_name(int32_t type)
{
    return HAS(data_types, type) ? data_types[type].name : "unknown";
}

const char *abi_reduce_op_name(int32_t op)
{
    static const char *const names[] = {"SUM", "PROD", "MAX", "MIN"};

    return HAS(names, op) ? names[op] : "unknown";
}

const char *abi_transfer_type_name(int32_t type)
{
    return HAS(transfer_types, type) ? transfer_types[type].name : "unknown";
}

uint32_t abi_data_type_size(int32_t type)
{
    return HAS(data_types, type) ? data_types[type].size : 0;
}

uint32_t abi_transfer_type_effects(int32_t type)
{
    return HAS(transfer_types, type) ? transfer_types[type].effects : 0;
}
