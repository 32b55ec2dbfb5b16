#include "fw_defaults.h"

#include "abi_slots.h"
#include "fw_layers.h"
#include "fw_log.h"

static int32_t absent(enum abi_slot_id slot)
{
    if (slot == ABI_EP_INIT || slot == ABI_CH_INIT)
        return HCCL_SUCCESS;
    fw_log(HCOMM_NIC_LOG_WARNING, "%s %s is not supported.",
           abi_slot_is_channel(slot) ? "channel" : "plugin endpoint", abi_slots[slot].name);
    return HCCL_E_NOT_SUPPORT;
}

static int32_t stale(enum abi_slot_id slot)
{
    if (!fw_layers_report(ABI_RULE_USE_STALE_CHANNEL, abi_slots[slot].function, "the channel is destroyed"))
        fw_log(HCOMM_NIC_LOG_ERROR, "%s: the channel has been destroyed.", abi_slots[slot].function);
    return HCCL_E_NOT_FOUND;
}

/* One function for each slot, so that it can give its name. None reads its arguments, so one type serves. */
/* clang-format off */
#define EACH_SLOT(X) \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) \
    X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31)
#define DEFINE(n) \
    static int32_t absent_##n(void) { return absent(n); } \
    static int32_t stale_##n(void) { return stale(n); }
#define ROW(n) {(abi_function)absent_##n, (abi_function)stale_##n},
EACH_SLOT(DEFINE)
static const struct { abi_function absent, stale; } stand_ins[] = {EACH_SLOT(ROW)};
/* clang-format on */
_Static_assert(sizeof stand_ins / sizeof stand_ins[0] == ABI_SLOT_COUNT, "one row for each slot");

static void copy_table(void *copy, size_t copy_bytes, const CommAbiHeader *given, enum abi_slot_id first,
                       enum abi_slot_id end)
{
    const size_t whole_slots_bytes = given->size - given->size % sizeof(abi_function);

    memset(copy, 0, copy_bytes);
    memcpy(copy, given, whole_slots_bytes < copy_bytes ? whole_slots_bytes : copy_bytes);
    ((CommAbiHeader *)copy)->size = (uint32_t)copy_bytes;
    for (enum abi_slot_id slot = first; slot < end; slot++) {
        if (abi_slot_get(copy, slot) == NULL)
            abi_slot_set(copy, slot, stand_ins[slot].absent);
    }
}

void fw_copy_endpoint_ops(HcommNicEndpointOps *copy, const HcommNicEndpointOps *given)
{
    copy_table(copy, sizeof *copy, &given->header, ABI_EP_INIT, ABI_CH_INIT);
}

void fw_copy_channel_ops(HcommNicChannelOps *copy, const HcommNicChannelOps *given)
{
    copy_table(copy, sizeof *copy, &given->header, ABI_CH_INIT, ABI_SLOT_COUNT);
}

uint64_t fw_filled_channel_slots(const HcommNicChannelOps *copy)
{
    uint64_t slots = 0;

    for (enum abi_slot_id slot = ABI_CH_INIT; slot < ABI_SLOT_COUNT; slot++)
        slots |= (uint64_t)(abi_slot_get(copy, slot) != stand_ins[slot].absent) << (slot - ABI_CH_INIT);
    return slots;
}

void fw_retire_channel_ops(HcommNicChannelOps *ops)
{
    for (enum abi_slot_id slot = ABI_CH_INIT; slot < ABI_SLOT_COUNT; slot++)
        abi_slot_set(ops, slot, stand_ins[slot].stale);
}
