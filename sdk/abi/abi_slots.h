/* The signatures of the 8 endpoint and 24 channel slots, as data. Every slot is int32_t f(void *ctx, ...). */
#ifndef ABI_SLOTS_H
#define ABI_SLOTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In table order, the endpoint's first, so a set of slots fits in 32 bits. */
enum abi_slot_id {
    ABI_EP_INIT,
    ABI_EP_DESTROY,
    ABI_EP_REGISTER_MEMORY,
    ABI_EP_UNREGISTER_MEMORY,
    ABI_EP_MEMORY_EXPORT,
    ABI_EP_MEMORY_IMPORT,
    ABI_EP_MEMORY_UNIMPORT,
    ABI_EP_GET_LISTEN_PORT,
    ABI_CH_INIT,
    ABI_CH_DESTROY,
    ABI_CH_GET_STATUS,
    ABI_CH_WRITE_NBI,
    ABI_CH_WRITE_NBI_ON_THREAD,
    ABI_CH_WRITE_ON_THREAD,
    ABI_CH_WRITE_WITH_NOTIFY_NBI,
    ABI_CH_WRITE_WITH_NOTIFY_NBI_ON_THREAD,
    ABI_CH_WRITE_WITH_NOTIFY_ON_THREAD,
    ABI_CH_WRITE_REDUCE_ON_THREAD,
    ABI_CH_WRITE_REDUCE_WITH_NOTIFY_ON_THREAD,
    ABI_CH_READ_NBI,
    ABI_CH_READ_NBI_ON_THREAD,
    ABI_CH_READ_ON_THREAD,
    ABI_CH_READ_REDUCE_ON_THREAD,
    ABI_CH_NOTIFY_RECORD,
    ABI_CH_NOTIFY_RECORD_ON_THREAD,
    ABI_CH_NOTIFY_WAIT,
    ABI_CH_NOTIFY_WAIT_ON_THREAD,
    ABI_CH_NOTIFY_WAIT_DEFAULT,
    ABI_CH_BATCH_TRANSFER_ON_THREAD,
    ABI_CH_FENCE,
    ABI_CH_FENCE_ON_THREAD,
    ABI_CH_DRAIN_ON_THREAD,
    ABI_SLOT_COUNT
};

enum {
    ABI_ENDPOINT_SLOT_COUNT = ABI_CH_INIT,
    ABI_CHANNEL_SLOT_COUNT = ABI_SLOT_COUNT - ABI_CH_INIT,
    ABI_MAX_PARAMS = 7 /* after ctx */
};

/* How a parameter is passed. Enums are ABI_TYPE_I32. */
enum abi_type {
    ABI_TYPE_POINTER,
    ABI_TYPE_U64,
    ABI_TYPE_U32,
    ABI_TYPE_I32
};

/* What a parameter means. */
enum abi_param {
    ABI_PARAM_NONE,
    ABI_PARAM_THREAD,
    ABI_PARAM_LOCAL_SRC,
    ABI_PARAM_LOCAL_DST,
    ABI_PARAM_REMOTE_SRC,
    ABI_PARAM_REMOTE_DST,
    ABI_PARAM_LEN,   /* bytes */
    ABI_PARAM_COUNT, /* elements */
    ABI_PARAM_DATA_TYPE,
    ABI_PARAM_REDUCE_OP,
    ABI_PARAM_REMOTE_NOTIFY,
    ABI_PARAM_LOCAL_NOTIFY,
    ABI_PARAM_TIMEOUT,
    ABI_PARAM_BATCH,
    ABI_PARAM_BATCH_NUM,
    ABI_PARAM_STATUS_OUT,
    ABI_PARAM_MEM,
    ABI_PARAM_TAG,
    ABI_PARAM_HANDLE,
    ABI_PARAM_HANDLE_OUT,
    ABI_PARAM_DESC,
    ABI_PARAM_DESC_LEN,
    ABI_PARAM_DESC_OUT,
    ABI_PARAM_DESC_LEN_OUT,
    ABI_PARAM_MEM_OUT,
    ABI_PARAM_PORT_OUT,
    ABI_PARAM_KINDS
};

/* What a slot does. The 21 data-plane slots have at least one of these; the others have none. */
enum abi_effect {
    ABI_WRITES = 1 << 0,
    ABI_READS = 1 << 1,
    ABI_REDUCES = 1 << 2,
    ABI_SIGNALS = 1 << 3,
    ABI_WAITS = 1 << 4,
    ABI_BATCHES = 1 << 5,
    ABI_COMPLETES = 1 << 6 /* fence or drain */
};

struct abi_param_info {
    const char *name; /* as in the header */
    enum abi_type type;
};

struct abi_slot {
    const char *name;     /* the member of the ops table; both tables have "init" and "destroy" */
    const char *function; /* the public function that reaches it */
    uint32_t offset;      /* in its table */
    uint32_t effects;     /* enum abi_effect */
    uint32_t param_count; /* after ctx */
    enum abi_param params[ABI_MAX_PARAMS];
};

typedef void (*abi_function)(void);

extern const struct abi_slot abi_slots[ABI_SLOT_COUNT];
extern const struct abi_param_info abi_params[ABI_PARAM_KINDS];

static inline bool abi_slot_is_channel(enum abi_slot_id slot)
{
    return slot >= ABI_CH_INIT;
}

/* Where `param` stands among the slot's parameters, not counting ctx, or -1. */
int abi_slot_param_index(enum abi_slot_id slot, enum abi_param param);

/* Reads or replaces a slot in a full-sized HcommNicEndpointOps or HcommNicChannelOps. */
abi_function abi_slot_get(const void *table, enum abi_slot_id slot);
void abi_slot_set(void *table, enum abi_slot_id slot, abi_function function);

#endif
