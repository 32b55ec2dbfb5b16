/**
 * @file
 * Channels: reliable connections between two endpoints.
 *
 * Both ends create a channel, poll HcommChannelGetStatus() until it is ready, and only then use the
 * calls of hcomm_primitives.h. Every call here may be made from any thread.
 */
#ifndef HCOMM_CHANNEL_H
#define HCOMM_CHANNEL_H

#include "hcomm_nic_base.h"
#include "hcomm_res_defs.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HCOMM_CHANNEL_MAGIC_WORD 0x0fcf0f0fU
#define HCOMM_CHANNEL_VERSION_ONE 1U
/** Version 2 added @c qos, 3 @c channelName and 4 @c roceAttr.srcPortList. */
#define HCOMM_CHANNEL_VERSION 4U
#define HCOMM_CHANNEL_NAME_MAX_LEN 191U      /**< In bytes, without the NUL. */
#define HCOMM_CHANNEL_DESC_RAW_MAX_LEN 128U  /**< Size of the per-protocol attributes. */
#define HCOMM_CHANNEL_DESC_ABI_V1_SIZE 344UL /**< Size of a version 1 descriptor. */

/** What HcommChannelGetStatus() reports. Treat every value from 2 up as a final failure. */
typedef enum {
    HCOMM_CHANNEL_STATUS_READY = 0,
    HCOMM_CHANNEL_STATUS_CONNECTING = 1,
    HCOMM_CHANNEL_STATUS_FAILED = 2,
    HCOMM_CHANNEL_STATUS_FAILED_INTERNAL = HCOMM_CHANNEL_STATUS_FAILED,
    HCOMM_CHANNEL_STATUS_TIMEOUT = 3,
    HCOMM_CHANNEL_STATUS_RES_LOC_UNAVAIL = 4, /**< This end lacks a resource. */
    HCOMM_CHANNEL_STATUS_RES_RMT_UNAVAIL = 5  /**< The peer lacks a resource. */
} HcommChannelLinkStatus;

typedef HcommChannelLinkStatus HcommChannelStatus; /**< Its name in later releases of CANN. */

typedef void *HcommChannelConfig; /**< Settings for HcommChannelCreateWithConfig(); may be NULL. */

/** Settings that a CANN ::HcommChannelConfig can hold; no plugin sees them. */
typedef enum {
    HCOMM_CHANNEL_CONFIG_TYPE_INVALID = -1,
    HCOMM_CHANNEL_CONFIG_TYPE_IS_SHARED_QUEUE = 0
} HcommChannelConfigType;

/** RoCE attributes. A number whose bytes are all 0xFF is unset, and the plugin applies the default. */
struct HcommNicRoceAttr {
    uint32_t queueNum;      /**< Queue pairs; default 1. */
    uint32_t retryCnt;      /**< Retransmissions, 0 to 7; default 7. */
    uint32_t retryInterval; /**< n for a wait of 4.096 us times 2^n, 5 to 24; default 20. */
    uint8_t tc;             /**< Traffic class; default 132. */
    uint8_t sl;             /**< Service level; default 4. */
    uint32_t qpThreshold;   /**< Least bytes per queue pair when a transfer is striped. */
    uint32_t cqAttrFlags;   /**< Verbs flags for the completion queue; default 0. */
    uint16_t *srcPortList;  /**< NULL, or one UDP source port per queue pair. */
    uint32_t sqDepth;       /**< Send queue entries. The plugins of this project ignore it. */
    uint32_t scqDepth;      /**< Entries of its completion queue; likewise. */
};

/** HCCS attributes. */
struct HcommNicHccsAttr {
    uint32_t qos;
};

/** UB attributes. */
struct HcommNicUbAttr {
    uint32_t sqDepth;  /**< Send queue entries; 0 or all ones for the default. */
    uint32_t scqDepth; /**< Entries of its completion queue. The plugins of this project ignore it. */
};

/** UB memory attributes. */
struct HcommNicUbMemAttr {
    uint8_t pathMode; /**< 0 automatic, 1 one path, 2 several. */
};

/** Describes one end of a channel. Start from HcommChannelDescInit(). */
typedef struct {
    CommAbiHeader header;
    EndpointDesc remoteEndpoint; /**< The peer. Its protocol selects the member of the union. */
    uint32_t notifyNum;          /**< Notify indices run from 0 to one below this. */
    bool exchangeAllMems;        /**< Offer every registration, and ignore the next two fields. */
    HcommMemHandle *memHandles;  /**< Otherwise, the registrations to offer to the peer. */
    uint32_t memHandleNum;
    HcommSocket socket; /**< NULL outside CANN. */
    HcommSocketRole role;
    uint16_t port; /**< The server's port, in host order; 0 means 60001. */
    union {
        uint8_t raws[HCOMM_CHANNEL_DESC_RAW_MAX_LEN];
        struct HcommNicRoceAttr roceAttr;
        struct HcommNicHccsAttr hccsAttr;
        struct HcommNicUbAttr ubAttr;
        struct HcommNicUbMemAttr ubMemAttr;
    };
    uint32_t qos;            /**< Priority, 0 to 7, or all ones. On RoCE it replaces @c sl and @c tc. */
    const char *channelName; /**< Pairs the two ends when channels share a port; may be NULL. */
} HcommChannelDesc;

/**
 * Prepares @p num descriptors: the current header, no memory, no name, port 0, and all else unset.
 * @return 0, or HCCL_E_PTR if @p descs is NULL and @p num is not 0.
 */
static inline HcommResult HcommChannelDescInit(HcommChannelDesc *descs, uint32_t num)
{
    for (uint32_t i = 0; i < num; i++) {
        if (!descs)
            return HCCL_E_PTR;
        HcommChannelDesc *desc = &descs[i];
        memset(desc, 0xFF, sizeof *desc);
        desc->header.version = HCOMM_CHANNEL_VERSION;
        desc->header.magicWord = HCOMM_CHANNEL_MAGIC_WORD;
        desc->header.size = sizeof *desc;
        desc->header.reserved = 0;
        desc->notifyNum = 0;
        desc->exchangeAllMems = false;
        desc->memHandles = NULL;
        desc->memHandleNum = 0;
        desc->socket = NULL;
        desc->port = 0;
        desc->roceAttr.srcPortList = NULL;
        desc->channelName = NULL;
    }
    return HCCL_SUCCESS;
}

/**
 * Creates @p channelNum channels, all or none, without waiting for them to connect.
 *
 * Nothing that @p descs holds or points to is kept. A third party's plugin may block here.
 * @param engine COMM_ENGINE_CPU; plugins are not told.
 * @param[out] channels The caller's, until HcommChannelDestroy().
 * @return 0; HCCL_E_PTR; HCCL_E_NOT_FOUND for an unknown endpoint; HCCL_E_PARA for a count of 0 or a
 * bad descriptor; HCCL_E_INTERNAL for a plugin's bad table; or the plugin's code.
 */
HCOMM_NIC_API HcommResult HcommChannelCreate(EndpointHandle ep, CommEngine engine, HcommChannelDesc *descs,
                                             uint32_t channelNum, ChannelHandle *channels);

/** HcommChannelCreate(), for callers written against CANN. Pass NULL as @p config. */
HCOMM_NIC_API HcommResult HcommChannelCreateWithConfig(EndpointHandle ep, CommEngine engine,
                                                       HcommChannelDesc *descs, uint32_t channelNum,
                                                       HcommChannelConfig config, ChannelHandle *channels);

/**
 * Advances each channel's handshake, and reports where it stands.
 *
 * The transports of this project never block here, so one thread can connect both ends. Others may.
 * @param[out] statusList One ::HcommChannelLinkStatus per channel. A failed connection is a status,
 * not an error of this call.
 * @return 0; HCCL_E_PTR; HCCL_E_PARA for a count of 0; or the first plugin's error, which ends the call.
 */
HCOMM_NIC_API HcommResult HcommChannelGetStatus(const ChannelHandle *channelList, uint32_t listNum,
                                                int32_t *statusList);

/**
 * Destroys channels in any state, in bounded time and without the peer's help.
 *
 * Transfers that were not fenced may be lost. No other call may be running on these channels, or
 * follow. Unknown handles are logged and skipped.
 * @return 0; HCCL_E_PTR; HCCL_E_PARA for a count of 0; HCCL_E_UNAVAIL or HCCL_E_MEMORY if they are destroyed,
 * but a stopped peer may write to HcommNicMemAlloc() memory until HcommMemUnreg() succeeds.
 */
HCOMM_NIC_API HcommResult HcommChannelDestroy(const ChannelHandle *channels, uint32_t channelNum);

#ifdef __cplusplus
}
#endif

#define HCOMM_NIC_LAYOUT_CHANNEL
#include "hcomm_nic_layout.h"

#endif
