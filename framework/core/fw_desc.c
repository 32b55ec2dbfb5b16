#include "fw_desc.h"

#include <stdatomic.h>

#include "fw_log.h"

enum {
    QOS_SINCE_VERSION = 2,
    NAME_SINCE_VERSION = 3,
    PORT_LIST_SINCE_VERSION = 4,
    MAX_QOS = 7,
    DEFAULT_DSCP = 33,
    MAX_PATH_MODE = 2,
};
#define LARGEST_POWER_OF_TWO (UINT32_C(1) << 31)

static void overlay(const HcommChannelDesc *given, HcommChannelDesc *desc)
{
    const CommAbiHeader *header = &given->header;
    size_t bytes = header->size < sizeof *desc ? header->size : sizeof *desc;

    if (header->version >= HCOMM_CHANNEL_VERSION_ONE && bytes < offsetof(HcommChannelDesc, raws))
        bytes = offsetof(HcommChannelDesc, raws);
    HcommChannelDescInit(desc, 1);
    memcpy((char *)desc + sizeof *header, (const char *)given + sizeof *header, bytes - sizeof *header);

    if (header->version < QOS_SINCE_VERSION)
        desc->qos = UINT32_MAX;
    if (header->version < NAME_SINCE_VERSION || bytes < sizeof *desc ||
        (uintptr_t)desc->channelName == UINTPTR_MAX)
        desc->channelName = NULL;
    if (header->version < PORT_LIST_SINCE_VERSION ||
        bytes < offsetof(HcommChannelDesc, raws) + sizeof desc->roceAttr)
        desc->roceAttr.srcPortList = NULL;
}

static int32_t apply_protocol_rules(HcommChannelDesc *desc)
{
    switch (desc->remoteEndpoint.protocol) {
    case COMM_PROTOCOL_ROCE:
        if (desc->roceAttr.queueNum == UINT32_MAX)
            desc->roceAttr.queueNum = 1;
        if (desc->roceAttr.cqAttrFlags == UINT32_MAX)
            desc->roceAttr.cqAttrFlags = 0;
        if (desc->qos != UINT32_MAX) {
            desc->roceAttr.sl = (uint8_t)desc->qos;
            desc->roceAttr.tc = DEFAULT_DSCP << 2;
        }
        break;
    case COMM_PROTOCOL_UB_CTP:
    case COMM_PROTOCOL_UBC_TP:
    case COMM_PROTOCOL_UB_RTP:
        if (desc->ubAttr.sqDepth <= 1 || desc->ubAttr.sqDepth == UINT32_MAX)
            break;
        if (desc->ubAttr.sqDepth > LARGEST_POWER_OF_TWO)
            return FW_ERROR(HCCL_E_PARA, "channel descriptor sqDepth[%u] is too large.",
                            desc->ubAttr.sqDepth);
        desc->ubAttr.sqDepth = LARGEST_POWER_OF_TWO >> (__builtin_clz(desc->ubAttr.sqDepth - 1) - 1);
        break;
    case COMM_PROTOCOL_UB_MEM:
        if (desc->ubMemAttr.pathMode == UINT8_MAX)
            desc->ubMemAttr.pathMode = 0;
        if (desc->ubMemAttr.pathMode > MAX_PATH_MODE)
            return FW_ERROR(HCCL_E_PARA, "channel descriptor pathMode[%u] is invalid, expected 0 to %d.",
                            desc->ubMemAttr.pathMode, MAX_PATH_MODE);
        break;
    default:
        break;
    }
    return HCCL_SUCCESS;
}

int32_t fw_desc_normalise(const HcommChannelDesc *given, HcommChannelDesc *desc)
{
    static _Atomic uint32_t warned_version = HCOMM_CHANNEL_VERSION;
    const CommAbiHeader *header = &given->header;

    if (header->magicWord != HCOMM_CHANNEL_MAGIC_WORD || header->size < sizeof *header)
        return FW_ERROR(
            HCCL_E_PARA,
            "channel descriptor has magicWord[0x%08x] and size[%u], expected[0x%08x] and at least %zu: "
            "start from HcommChannelDescInit.",
            header->magicWord, header->size, HCOMM_CHANNEL_MAGIC_WORD, sizeof *header);
    if (header->version != HCOMM_CHANNEL_VERSION &&
        atomic_exchange(&warned_version, header->version) != header->version)
        fw_log(HCOMM_NIC_LOG_WARNING, "channel descriptor version[%u] differs from the host's[%u].",
               header->version, HCOMM_CHANNEL_VERSION);
    overlay(given, desc);
    if (desc->channelName != NULL &&
        strnlen(desc->channelName, HCOMM_CHANNEL_NAME_MAX_LEN + 1) > HCOMM_CHANNEL_NAME_MAX_LEN)
        return FW_ERROR(HCCL_E_PARA, "channelName is longer than %u bytes.", HCOMM_CHANNEL_NAME_MAX_LEN);
    if (desc->qos > MAX_QOS && desc->qos != UINT32_MAX)
        return FW_ERROR(HCCL_E_PARA, "channel descriptor qos[%u] is invalid, expected 0 to %d or unset.",
                        desc->qos, MAX_QOS);
    return apply_protocol_rules(desc);
}
