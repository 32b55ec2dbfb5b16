#include "abi_slots.h"

#include <string.h>

#include <hcomm_nic_plugin.h>

const struct abi_param_info abi_params[ABI_PARAM_KINDS] = {
    [ABI_PARAM_NONE] = {"", ABI_TYPE_POINTER},
    [ABI_PARAM_THREAD] = {"thread", ABI_TYPE_U64},
    [ABI_PARAM_LOCAL_SRC] = {"src", ABI_TYPE_POINTER},
    [ABI_PARAM_LOCAL_DST] = {"dst", ABI_TYPE_POINTER},
    [ABI_PARAM_REMOTE_SRC] = {"src", ABI_TYPE_POINTER},
    [ABI_PARAM_REMOTE_DST] = {"dst", ABI_TYPE_POINTER},
    [ABI_PARAM_LEN] = {"len", ABI_TYPE_U64},
    [ABI_PARAM_COUNT] = {"count", ABI_TYPE_U64},
    [ABI_PARAM_DATA_TYPE] = {"dataType", ABI_TYPE_I32},
    [ABI_PARAM_REDUCE_OP] = {"reduceOp", ABI_TYPE_I32},
    [ABI_PARAM_REMOTE_NOTIFY] = {"remoteNotifyIdx", ABI_TYPE_U32},
    [ABI_PARAM_LOCAL_NOTIFY] = {"localNotifyIdx", ABI_TYPE_U32},
    [ABI_PARAM_TIMEOUT] = {"timeOut", ABI_TYPE_U32},
    [ABI_PARAM_BATCH] = {"transferDescs", ABI_TYPE_POINTER},
    [ABI_PARAM_BATCH_NUM] = {"transferDescNum", ABI_TYPE_U32},
    [ABI_PARAM_STATUS_OUT] = {"status", ABI_TYPE_POINTER},
    [ABI_PARAM_MEM] = {"mem", ABI_TYPE_POINTER},
    [ABI_PARAM_TAG] = {"tag", ABI_TYPE_POINTER},
    [ABI_PARAM_HANDLE] = {"handle", ABI_TYPE_POINTER},
    [ABI_PARAM_HANDLE_OUT] = {"handle", ABI_TYPE_POINTER},
    [ABI_PARAM_DESC] = {"desc", ABI_TYPE_POINTER},
    [ABI_PARAM_DESC_LEN] = {"descLen", ABI_TYPE_U32},
    [ABI_PARAM_DESC_OUT] = {"desc", ABI_TYPE_POINTER},
    [ABI_PARAM_DESC_LEN_OUT] = {"descLen", ABI_TYPE_POINTER},
    [ABI_PARAM_MEM_OUT] = {"outMem", ABI_TYPE_POINTER},
    [ABI_PARAM_PORT_OUT] = {"port", ABI_TYPE_POINTER},
};

#define PARAMS(...)                                                   \
    sizeof((enum abi_param[]){__VA_ARGS__}) / sizeof(enum abi_param), \
    {                                                                 \
        __VA_ARGS__                                                   \
    }
#define NO_PARAMS      \
    0,                 \
    {                  \
        ABI_PARAM_NONE \
    }
#define EP(member, function, params)                                        \
    {                                                                       \
#member, function, offsetof(HcommNicEndpointOps, member), 0, params \
    }
#define CH(member, function, effects, params)                                    \
    {                                                                            \
#member, function, offsetof(HcommNicChannelOps, member), effects, params \
    }

#define THREAD ABI_PARAM_THREAD
#define PUT ABI_PARAM_REMOTE_DST, ABI_PARAM_LOCAL_SRC
#define GET ABI_PARAM_LOCAL_DST, ABI_PARAM_REMOTE_SRC
#define BYTES ABI_PARAM_LEN
#define ELEMENTS ABI_PARAM_COUNT, ABI_PARAM_DATA_TYPE, ABI_PARAM_REDUCE_OP
#define SIGNAL ABI_PARAM_REMOTE_NOTIFY

const struct abi_slot abi_slots[ABI_SLOT_COUNT] = {
    EP(init, "HcommEndpointCreate", NO_PARAMS),
    EP(destroy, "HcommEndpointDestroy", NO_PARAMS),
    EP(registerMemory, "HcommMemReg", PARAMS(ABI_PARAM_MEM, ABI_PARAM_TAG, ABI_PARAM_HANDLE_OUT)),
    EP(unregisterMemory, "HcommMemUnreg", PARAMS(ABI_PARAM_HANDLE)),
    EP(memoryExport, "HcommMemExport", PARAMS(ABI_PARAM_HANDLE, ABI_PARAM_DESC_OUT, ABI_PARAM_DESC_LEN_OUT)),
    EP(memoryImport, "HcommMemImport", PARAMS(ABI_PARAM_DESC, ABI_PARAM_DESC_LEN, ABI_PARAM_MEM_OUT)),
    EP(memoryUnimport, "HcommMemUnimport", PARAMS(ABI_PARAM_DESC, ABI_PARAM_DESC_LEN)),
    EP(getListenPort, "HcommEndpointGetListenPort", PARAMS(ABI_PARAM_PORT_OUT)),

    CH(init, "HcommChannelCreate", 0, NO_PARAMS),
    CH(destroy, "HcommChannelDestroy", 0, NO_PARAMS),
    CH(getStatus, "HcommChannelGetStatus", 0, PARAMS(ABI_PARAM_STATUS_OUT)),
    CH(writeNbi, "HcommWriteNbi", ABI_WRITES, PARAMS(PUT, BYTES)),
    CH(writeNbiOnThread, "HcommWriteNbiOnThread", ABI_WRITES, PARAMS(THREAD, PUT, BYTES)),
    CH(writeOnThread, "HcommWriteOnThread", ABI_WRITES, PARAMS(THREAD, PUT, BYTES)),
    CH(writeWithNotifyNbi, "HcommWriteWithNotifyNbi", ABI_WRITES | ABI_SIGNALS, PARAMS(PUT, BYTES, SIGNAL)),
    CH(writeWithNotifyNbiOnThread, "HcommWriteWithNotifyNbiOnThread", ABI_WRITES | ABI_SIGNALS,
       PARAMS(THREAD, PUT, BYTES, SIGNAL)),
    CH(writeWithNotifyOnThread, "HcommWriteWithNotifyOnThread", ABI_WRITES | ABI_SIGNALS,
       PARAMS(THREAD, PUT, BYTES, SIGNAL)),
    CH(writeReduceOnThread, "HcommWriteReduceOnThread", ABI_WRITES | ABI_REDUCES,
       PARAMS(THREAD, PUT, ELEMENTS)),
    CH(writeReduceWithNotifyOnThread, "HcommWriteReduceWithNotifyOnThread",
       ABI_WRITES | ABI_REDUCES | ABI_SIGNALS, PARAMS(THREAD, PUT, ELEMENTS, SIGNAL)),
    CH(readNbi, "HcommReadNbi", ABI_READS, PARAMS(GET, BYTES)),
    CH(readNbiOnThread, "HcommReadNbiOnThread", ABI_READS, PARAMS(THREAD, GET, BYTES)),
    CH(readOnThread, "HcommReadOnThread", ABI_READS, PARAMS(THREAD, GET, BYTES)),
    CH(readReduceOnThread, "HcommReadReduceOnThread", ABI_READS | ABI_REDUCES, PARAMS(THREAD, GET, ELEMENTS)),
    CH(notifyRecord, "HcommChannelNotifyRecord", ABI_SIGNALS, PARAMS(SIGNAL)),
    CH(notifyRecordOnThread, "HcommChannelNotifyRecordOnThread", ABI_SIGNALS, PARAMS(THREAD, SIGNAL)),
    CH(notifyWait, "HcommChannelNotifyWait", ABI_WAITS, PARAMS(ABI_PARAM_LOCAL_NOTIFY, ABI_PARAM_TIMEOUT)),
    CH(notifyWaitOnThread, "HcommChannelNotifyWaitOnThread", ABI_WAITS,
       PARAMS(THREAD, ABI_PARAM_LOCAL_NOTIFY, ABI_PARAM_TIMEOUT)),
    CH(notifyWaitOnThreadWithDefaultTimeout, "HcommChannelNotifyWaitOnThreadWithDefaultTimeout", ABI_WAITS,
       PARAMS(THREAD, ABI_PARAM_LOCAL_NOTIFY)),
    CH(batchTransferOnThread, "HcommBatchTransferOnThread", ABI_BATCHES,
       PARAMS(THREAD, ABI_PARAM_BATCH, ABI_PARAM_BATCH_NUM)),
    CH(fence, "HcommChannelFence", ABI_COMPLETES, NO_PARAMS),
    CH(fenceOnThread, "HcommChannelFenceOnThread", ABI_COMPLETES, PARAMS(THREAD)),
    CH(drainOnThread, "HcommChannelDrainOnThread", ABI_COMPLETES, PARAMS(THREAD)),
};

int abi_slot_param_index(enum abi_slot_id slot, enum abi_param param)
{
    for (uint32_t i = 0; i < abi_slots[slot].param_count; i++) {
        if (abi_slots[slot].params[i] == param)
            return (int)i;
    }
    return -1;
}

abi_function abi_slot_get(const void *table, enum abi_slot_id slot)
{
    abi_function function;

    memcpy(&function, (const char *)table + abi_slots[slot].offset, sizeof(function));
    return function;
}

void abi_slot_set(void *table, enum abi_slot_id slot, abi_function function)
{
    memcpy((char *)table + abi_slots[slot].offset, &function, sizeof(function));
}
