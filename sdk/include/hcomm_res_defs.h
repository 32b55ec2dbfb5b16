/**
 * @file
 * Types, handles and result codes that every other HCOMM header builds on.
 *
 * Layouts and numbers are those of HCOMM on LP64 Linux; hcomm_nic_layout.h asserts each of them.
 */
#ifndef HCOMM_RES_DEFS_H
#define HCOMM_RES_DEFS_H

#include <arpa/inet.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "hcomm_nic_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/** What every call and slot returns: one of the ::HcclResult numbers. */
typedef int32_t HcommResult;

/** Second names for the first seven ::HcclResult codes. */
typedef enum {
    HCOMM_SUCCESS = 0,
    HCOMM_E_PARA = 1,
    HCOMM_E_PTR = 2,
    HCOMM_E_MEMORY = 3,
    HCOMM_E_INTERNAL = 4,
    HCOMM_E_NOT_SUPPORT = 5,
    HCOMM_E_NOT_FOUND = 6
} HcommResultDef;

#define HCOMM_RES_TAG_MAX_LEN 255U /**< Bytes in a memory tag, without the NUL. */

typedef void *EndpointHandle; /**< An endpoint, from HcommEndpointCreate(). */
typedef void *HcommMemHandle; /**< A registration, from HcommMemReg(). */
typedef void *HcommSocket;    /**< NULL, or an object private to CANN. Never a file descriptor. */

#ifndef CHANNEL_HANDLE_DEFINED
#define CHANNEL_HANDLE_DEFINED
typedef uint64_t ChannelHandle; /**< A channel, from HcommChannelCreate(). 0 is never valid. */
#endif

#ifndef THREAD_HANDLE_DEFINED
#define THREAD_HANDLE_DEFINED
typedef uint64_t ThreadHandle; /**< Opaque, and without effect on a host channel, where 0 will do. */
#endif

/** Starts every structure that may grow. Fields are only ever appended. */
typedef struct {
    uint32_t version;
    uint32_t magicWord; /**< Identifies the structure. */
    uint32_t size;      /**< sizeof the structure as its writer compiled it, this header included. */
    uint32_t reserved;  /**< Zero. */
} CommAbiHeader;

/** What executes a channel's operations. Host channels use COMM_ENGINE_CPU. */
typedef enum {
    COMM_ENGINE_RESERVED = -1,
    COMM_ENGINE_CPU = 0,
    COMM_ENGINE_CPU_TS = 1,
    COMM_ENGINE_AICPU = 2,
    COMM_ENGINE_AICPU_TS = 3,
    COMM_ENGINE_AIV = 4,
    COMM_ENGINE_CCU = 5
} CommEngine;

/** A wire protocol. Plugins may claim 0 to 9, or anything from COMM_PROTOCOL_CUSTOM_BASE up. */
typedef enum {
    COMM_PROTOCOL_RESERVED = -1,
    COMM_PROTOCOL_HCCS = 0,
    COMM_PROTOCOL_ROCE = 1,
    COMM_PROTOCOL_PCIE = 2,
    COMM_PROTOCOL_SIO = 3,
    COMM_PROTOCOL_UB_CTP = 4,
    COMM_PROTOCOL_UBC_CTP = COMM_PROTOCOL_UB_CTP,
    COMM_PROTOCOL_UBC_TP = 5,
    COMM_PROTOCOL_UB_MEM = 6,
    COMM_PROTOCOL_UBOE = 7,
    COMM_PROTOCOL_HCCS_ONLY = 8,
    COMM_PROTOCOL_UB_RTP = 9,
    COMM_PROTOCOL_UBG = COMM_PROTOCOL_UB_RTP,
    COMM_PROTOCOL_CUSTOM_BASE = 1000,     /**< The first number left to vendors. */
    COMM_PROTOCOL_CUSTOM_LAST = INT32_MAX /**< Lets the type hold every custom number in C++. */
} CommProtocol;

/** CANN's public headers lack this name, so portable code may test for it with the preprocessor. */
#define COMM_PROTOCOL_CUSTOM_BASE COMM_PROTOCOL_CUSTOM_BASE

/** Which member of a ::CommAddr is set. */
typedef enum {
    COMM_ADDR_TYPE_RESERVED = -1,
    COMM_ADDR_TYPE_IP_V4 = 0,
    COMM_ADDR_TYPE_IP_V6 = 1,
    COMM_ADDR_TYPE_ID = 2,
    COMM_ADDR_TYPE_EID = 3
} CommAddrType;

#define COMM_ADDR_EID_LEN 16U /**< Bytes in a UB entity identifier. */

/** The address of a NIC. */
typedef struct {
    CommAddrType type;
    union {
        uint8_t raws[36];
        struct in_addr addr;            /**< COMM_ADDR_TYPE_IP_V4, in network order. */
        struct in6_addr addr6;          /**< COMM_ADDR_TYPE_IP_V6. */
        uint32_t id;                    /**< COMM_ADDR_TYPE_ID. */
        uint8_t eid[COMM_ADDR_EID_LEN]; /**< COMM_ADDR_TYPE_EID. */
    };
} CommAddr;

/** Where an endpoint lives. Only host endpoints reach plugins. */
typedef enum {
    ENDPOINT_LOC_TYPE_RESERVED = -1,
    ENDPOINT_LOC_TYPE_DEVICE = 0,
    ENDPOINT_LOC_TYPE_HOST = 1
} EndpointLocType;

/** The place of an NPU. Named only because C++ allows no type inside an anonymous union. */
struct HcommNicDeviceLoc {
    uint32_t devPhyId;
    uint32_t superDevId;
    uint32_t serverIdx;
    uint32_t superPodIdx;
};

/** The place of a host. */
struct HcommNicHostLoc {
    uint32_t id;
};

/** The place of an endpoint. */
typedef struct {
    EndpointLocType locType;
    union {
        uint8_t raws[60];
        struct HcommNicDeviceLoc device;
        struct HcommNicHostLoc host;
    };
} EndpointLoc;

/** Describes an endpoint, local or remote. Start from EndpointDescInit(). Holds no pointers. */
typedef struct {
    CommProtocol protocol;
    CommAddr commAddr;
    EndpointLoc loc;
    union {
        uint8_t raws[52];
    };
} EndpointDesc;

/** Where memory lives. */
typedef enum {
    COMM_MEM_TYPE_INVALID = -1,
    COMM_MEM_TYPE_DEVICE = 0,
    COMM_MEM_TYPE_HOST = 1,
    COMM_MEM_TYPE_CCU = 2
} CommMemType;

/** A range of memory. */
typedef struct {
    CommMemType type;
    void *addr;
    uint64_t size; /**< In bytes. */
} CommMem;

/** Which end of a channel dials. With RESERVED the transport decides from the two addresses. */
typedef enum {
    HCOMM_SOCKET_ROLE_RESERVED = -1,
    HCOMM_SOCKET_ROLE_CLIENT = 0,
    HCOMM_SOCKET_ROLE_SERVER = 1
} HcommSocketRole;

/** Optional features of CANN's endpoints; no plugin sees them. */
typedef enum {
    HCOMM_ENDPOINT_FEATURE_INVALID = -1,
    HCOMM_ENDPOINT_FEATURE_NDA = 0,
    HCOMM_ENDPOINT_FEATURE_INLINE_REDUCE = 1
} HcommEndpointFeatureType;

/** Kinds of CANN thread; no plugin sees them. */
typedef enum {
    THREAD_TYPE_INVALID = -1,
    THREAD_TYPE_TS = 0,
    THREAD_TYPE_CPU = 1
} ThreadType;

/** Resources behind a CANN thread; no plugin sees them. */
typedef enum {
    THREAD_RES_TYPE_INVALID = -1,
    THREAD_RES_TYPE_STREAM = 0
} ThreadResType;

#define HCOMM_THREAD_CONFIG_MAGIC_WORD 0x0f0f0f2fU
#define HCOMM_THREAD_CONFIG_VERSION 1U

/** Settings of a thread handle. Start from ThreadConfigInit(). */
typedef struct {
    CommAbiHeader header;
    uint16_t notifyNumPerThread;
    uint8_t reserved[14];
} ThreadConfig;

/**
 * Marks every field of @p num descriptors as unset: all bytes 0xFF, so each enum reads RESERVED.
 * @return 0, or HCCL_E_PTR if @p descs is NULL and @p num is not 0.
 */
static inline HcommResult EndpointDescInit(EndpointDesc *descs, uint32_t num)
{
    for (uint32_t i = 0; i < num; i++) {
        if (!descs)
            return HCCL_E_PTR;
        memset(&descs[i], 0xFF, sizeof descs[i]);
    }
    return HCCL_SUCCESS;
}

/**
 * Zeroes @p num configurations and fills in their headers.
 * @return 0, or HCCL_E_PTR if @p configs is NULL, whatever @p num is.
 */
static inline HcommResult ThreadConfigInit(ThreadConfig *configs, uint32_t num)
{
    if (!configs)
        return HCCL_E_PTR;
    for (uint32_t i = 0; i < num; i++) {
        memset(&configs[i], 0, sizeof configs[i]);
        configs[i].header.version = HCOMM_THREAD_CONFIG_VERSION;
        configs[i].header.magicWord = HCOMM_THREAD_CONFIG_MAGIC_WORD;
        configs[i].header.size = sizeof configs[i];
    }
    return HCCL_SUCCESS;
}

#ifdef __cplusplus
}
#endif

#define HCOMM_NIC_LAYOUT_RES_DEFS
#include "hcomm_nic_layout.h"

#endif
