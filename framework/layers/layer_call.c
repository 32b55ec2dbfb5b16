/* Reading a call: the transfers that it stands for, and its name in a message. */
#include "layer.h"

#include "abi_names.h"
#include "kit_base.h"

#include <stdarg.h>
#include <stdio.h>

uint32_t layer_transfer_count(const struct layer_call *call)
{
    const uint32_t effects = abi_slots[call->slot].effects;

    if ((effects & ABI_BATCHES) != 0)
        return call->values[ABI_PARAM_BATCH] != 0 ? (uint32_t)call->values[ABI_PARAM_BATCH_NUM] : 0;
    return (effects & (ABI_WRITES | ABI_READS | ABI_SIGNALS | ABI_WAITS)) != 0;
}

/* In both readers, `bytes` is still a count of elements for a reduction. */
static struct layer_transfer read_entry(const HcommBatchTransferDesc *entry)
{
    struct layer_transfer transfer = {.effects = abi_transfer_type_effects(entry->transType)};
    const bool reads = (transfer.effects & ABI_READS) != 0;

    if (transfer.effects == ABI_SIGNALS) {
        transfer.notify = entry->transferInfo.notifyRecord.notifyIdx;
        return transfer;
    }
    /* Every other member of the union starts as `write` does. */
    transfer.bytes = entry->transferInfo.write.len;
    transfer.local = (uintptr_t)(reads ? entry->transferInfo.write.dst : entry->transferInfo.write.src);
    transfer.remote = (uintptr_t)(reads ? entry->transferInfo.write.src : entry->transferInfo.write.dst);
    if ((transfer.effects & ABI_REDUCES) != 0) {
        transfer.data_type = (int32_t)entry->transferInfo.reduce.dataType;
        transfer.reduce_op = (int32_t)entry->transferInfo.reduce.reduceOp;
    }
    if ((transfer.effects & ABI_SIGNALS) != 0)
        transfer.notify = (transfer.effects & ABI_REDUCES) != 0
                              ? entry->transferInfo.writeReduceWithNotify.notifyIdx
                              : entry->transferInfo.writeWithNotify.notifyIdx;
    return transfer;
}

/* A slot has at most one of each pair of parameters, and the other reads as 0. */
static struct layer_transfer read_call(const struct layer_call *call)
{
    const uint64_t *values = call->values;
    return (struct layer_transfer){
        .effects = abi_slots[call->slot].effects,
        .local = values[ABI_PARAM_LOCAL_SRC] | values[ABI_PARAM_LOCAL_DST],
        .remote = values[ABI_PARAM_REMOTE_SRC] | values[ABI_PARAM_REMOTE_DST],
        .bytes = values[ABI_PARAM_LEN] | values[ABI_PARAM_COUNT],
        .data_type = (int32_t)values[ABI_PARAM_DATA_TYPE],
        .reduce_op = (int32_t)values[ABI_PARAM_REDUCE_OP],
        .notify = (uint32_t)(values[ABI_PARAM_REMOTE_NOTIFY] | values[ABI_PARAM_LOCAL_NOTIFY]),
    };
}

struct layer_transfer layer_transfer_at(const struct layer_call *call, uint32_t index)
{
    const HcommBatchTransferDesc *entries = layer_pointer(call, ABI_PARAM_BATCH);
    struct layer_transfer transfer = entries != NULL ? read_entry(&entries[index]) : read_call(call);

    if ((transfer.effects & ABI_REDUCES) != 0 &&
        __builtin_mul_overflow(transfer.bytes, abi_data_type_size(transfer.data_type), &transfer.bytes))
        transfer.bytes = UINT64_MAX;
    return transfer;
}

void layer_log(HcommNicLogLevel level, const char *layer, const struct layer_call *call, const char *format,
               ...)
{
    char message[1024];
    va_list arguments;
    int used = 0;

    if (call != NULL)
        used = snprintf(message, sizeof(message), "%s on %s %u of %s: ", abi_slots[call->slot].function,
                        call->channel != NULL ? "channel" : "endpoint",
                        call->channel != NULL ? call->channel->number : call->endpoint->number,
                        call->endpoint->plugin);
    va_start(arguments, format);
    vsnprintf(message + used, sizeof(message) - (size_t)used, format, arguments);
    va_end(arguments);
    kit_log_write(level, layer, message);
}
