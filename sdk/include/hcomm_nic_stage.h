/**
 * @file
 * The stage ABI: one step of a NIC's packet pipeline, as a shared object.
 *
 * A stage needs this header and no library. It exports HcommNicStageGetOps(), and each NIC makes an instance
 * of it. Outgoing packets run through the stages in order, and incoming ones in reverse, so a header that a
 * stage pushes is at the front again when its twin on the other NIC sees the packet.
 *
 * - One instance's slots never overlap, and none may block. Different instances may run at once.
 * - A stage calls its host only from inside a slot. What it asks for happens after the slot returns.
 * - The fabric loses and reorders packets. The transport sends its own again; nobody does that for a
 *   control packet.
 * - Time and chance come from the host, so that a stage also runs, repeatably, in virtual time.
 *
 * The two tables grow by appending; check `header.size` before using a later member.
 */
#ifndef HCOMM_NIC_STAGE_H
#define HCOMM_NIC_STAGE_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "hcomm_nic_base.h"
#include "hcomm_nic_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HCOMM_NIC_STAGE_VERSION 1U                  /**< `header.version` of both tables. */
#define HCOMM_NIC_STAGE_MAGIC_WORD 0x0fcf2f0fU      /**< `header.magicWord` of HcommNicStageOps. */
#define HCOMM_NIC_STAGE_HOST_MAGIC_WORD 0x0fcf2f1fU /**< `header.magicWord` of HcommNicStageHost. */

#define HCOMM_NIC_STAGE_MAX_NAME 31U   /**< Bytes in the name of a stage or a parameter. */
#define HCOMM_NIC_STAGE_MAX_PARAMS 32U /**< Parameters of one stage. */
#define HCOMM_NIC_STAGE_ROOM 32U       /**< Bytes that each stage may add at each end of a packet. */
#define HCOMM_NIC_PACKET_MAX_HOPS 32U  /**< Switches in a source route. */

/** Who made a packet. */
typedef enum {
    HCOMM_NIC_PACKET_DATA = 0,   /**< The transport, to carry a part of its operations. */
    HCOMM_NIC_PACKET_ACK = 1,    /**< The transport, to confirm what has arrived. */
    HCOMM_NIC_PACKET_CONTROL = 2 /**< A stage, for its twin. */
} HcommNicPacketKind;

/** A packet. The host allocates it; a stage may change `next` and every member from `data` on. */
typedef struct HcommNicPacket {
    struct HcommNicPacket *next; /**< For the stage that holds it, to make a queue. */
    uint64_t flow;               /**< Its connection. The same both ways on this NIC, and never used again. */
    uint32_t source;             /**< The sending device's number. */
    uint32_t destination;        /**< The receiving device's number. */
    uint32_t kind;               /**< An HcommNicPacketKind. */
    uint32_t origin;             /**< For a control packet, the HcommNicStageHost::position of its stage. */
    uint8_t *start;              /**< The least that `data` may be. */
    uint8_t *end;                /**< The most that `data + length` may be. */
    uint8_t *data;               /**< What crosses the fabric: stages' headers, then the transport's bytes. */
    uint32_t length;             /**< Bytes at `data`. */
    uint16_t entropy;            /**< The UDP source port, which switches hash to choose among equal paths. */
    uint16_t hopCount;           /**< Switches in `hops`. With 0, and on arrival, there is no source route. */
    uint32_t hops[HCOMM_NIC_PACKET_MAX_HOPS]; /**< From the sender's switch to the receiver's. */
} HcommNicPacket;

/** Puts a header before the packet's bytes. Returns 0 if there is no room. */
static inline int HcommNicPacketPush(HcommNicPacket *packet, const void *header, uint32_t size)
{
    if ((size_t)(packet->data - packet->start) < size)
        return 0;
    packet->data -= size;
    packet->length += size;
    memcpy(packet->data, header, size);
    return 1;
}

/** Takes a header off the front. Returns 0 if the packet is too short. */
static inline int HcommNicPacketPull(HcommNicPacket *packet, void *header, uint32_t size)
{
    if (packet->length < size)
        return 0;
    memcpy(header, packet->data, size);
    packet->data += size;
    packet->length -= size;
    return 1;
}

/** What happens to a packet next. */
typedef enum {
    HCOMM_NIC_STAGE_PASS = 0, /**< It goes on. A control packet ends at its own stage. */
    HCOMM_NIC_STAGE_DROP = 1, /**< The host frees it. */
    HCOMM_NIC_STAGE_HOLD = 2  /**< The stage keeps it, until it calls HcommNicStageHost::release. */
} HcommNicStageVerdict;

/** What HcommNicStageHost::checkRoute finds. */
typedef enum {
    HCOMM_NIC_ROUTE_USABLE = 0,    /**< It leads from this NIC to the destination. */
    HCOMM_NIC_ROUTE_ELSEWHERE = 1, /**< It is sound, but starts at another NIC's switch. */
    HCOMM_NIC_ROUTE_IMPOSSIBLE = 2 /**< No NIC can use it. */
} HcommNicRouteCheck;

/** What the host offers one instance. It is valid from `create` until `destroy` returns. */
typedef struct HcommNicStageHost HcommNicStageHost;
struct HcommNicStageHost {
    CommAbiHeader header; /**< #HCOMM_NIC_STAGE_VERSION, #HCOMM_NIC_STAGE_HOST_MAGIC_WORD. */
    uint32_t device;      /**< This NIC's number. */
    uint32_t position;    /**< This stage's place in the pipeline, from 0. */
    /** Monotonic nanoseconds, real or virtual. */
    uint64_t (*now)(const HcommNicStageHost *host);
    /** 64 seeded random bits. Each instance has its own sequence. */
    uint64_t (*random)(const HcommNicStageHost *host);
    /** Has `timer` called once at that time, in place of any earlier setting. UINT64_MAX cancels. */
    void (*setTimer)(const HcommNicStageHost *host, uint64_t dueNs);
    /** Ends the hold on a packet, with PASS or DROP. Packets go on in the order of their release. */
    void (*release)(const HcommNicStageHost *host, HcommNicPacket *packet, HcommNicStageVerdict verdict);
    /** Sends up to 256 bytes to this stage's twin at the far end of `flow`, through the later stages.
     *  @return 0, HCCL_E_PARA if it is too long, HCCL_E_NOT_FOUND for a closed flow, or HCCL_E_MEMORY. */
    int32_t (*sendControl)(const HcommNicStageHost *host, uint64_t flow, const void *bytes, uint32_t length);
    /** Checks a source route against the fabric. For an impossible one, `why` gets a line of text. */
    HcommNicRouteCheck (*checkRoute)(const HcommNicStageHost *host, uint32_t destination,
                                     const uint32_t *hops, uint32_t hopCount, char *why, uint32_t whySize);
    /** Gives the user a line of text: in `create`, why it fails; anywhere else, a warning. */
    void (*report)(const HcommNicStageHost *host, const char *message);
};

/** How a parameter's text is read. */
typedef enum {
    HCOMM_NIC_PARAM_INT = 0,    /**< A decimal integer from `min` to `max`. */
    HCOMM_NIC_PARAM_CHOICE = 1, /**< One of `choices`. */
    HCOMM_NIC_PARAM_TEXT = 2    /**< Any text. */
} HcommNicParamType;

/** One parameter. The host refuses unknown names and bad values before it calls `create`. */
typedef struct {
    const char *name;           /**< Letters, digits, `_` and `-`. */
    const char *defaultValue;   /**< NULL makes it required. */
    const char *help;           /**< One sentence; may be NULL. */
    const char *const *choices; /**< The words of a choice, ending with NULL. */
    int64_t min;                /**< Least value of an integer. */
    int64_t max;                /**< Greatest value of an integer. */
    uint32_t type;              /**< An HcommNicParamType. */
    uint32_t reserved;          /**< Zero. */
} HcommNicStageParam;

/** A parameter's checked value. */
typedef struct {
    const char *text; /**< As given, or the default. Borrowed for `create`. */
    int64_t number;   /**< The integer, or the index of the choice. */
} HcommNicStageValue;

/** A stage. The host copies the table; a slot that is NULL, or beyond `header.size`, does nothing. */
typedef struct {
    CommAbiHeader header; /**< #HCOMM_NIC_STAGE_HEADER. */
    const char *name;     /**< Letters, digits, `_` and `-`. Both ends must have the same names, in order. */
    /** Sees each packet on its way to the fabric. It, or `incoming`, is required. */
    HcommNicStageVerdict (*outgoing)(void *ctx, HcommNicPacket *packet);
    /** Sees each packet from the fabric. Its bytes come from a peer: check them. */
    HcommNicStageVerdict (*incoming)(void *ctx, HcommNicPacket *packet);
    /** Makes an instance from `values`, one for each of `params`. On an error it calls `report`, frees what
     *  it allocated and returns an HcclResult. Without this slot, `ctx` is the HcommNicStageHost. */
    int32_t (*create)(const HcommNicStageHost *host, const HcommNicStageValue *values, void **ctx);
    /** Frees `ctx`. The host frees the packets that are still held. */
    void (*destroy)(void *ctx);
    /** The time given to `setTimer` has come. */
    void (*timer)(void *ctx);
    /** A connection has ended: forget it, and drop its held packets. No slot sees the flow again. */
    void (*closeFlow)(void *ctx, uint64_t flow);
    const HcommNicStageParam *params; /**< NULL if there are none. */
    uint64_t paramCount;              /**< Up to #HCOMM_NIC_STAGE_MAX_PARAMS. */
} HcommNicStageOps;

/** Initialises HcommNicStageOps::header. */
#define HCOMM_NIC_STAGE_HEADER                                                           \
    {                                                                                    \
        HCOMM_NIC_STAGE_VERSION, HCOMM_NIC_STAGE_MAGIC_WORD, sizeof(HcommNicStageOps), 0 \
    }

/** The one export of a stage. @return Static storage. */
HCOMM_NIC_EXPORT const HcommNicStageOps *HcommNicStageGetOps(void);

/** The type of HcommNicStageGetOps(), for dlsym. */
typedef const HcommNicStageOps *(*HcommNicStageGetOpsFunc)(void);

/** @cond */
static_assert(sizeof(HcommNicPacket) == 192, "released layout");
static_assert(offsetof(HcommNicPacket, data) == 48, "released layout");
static_assert(offsetof(HcommNicStageHost, report) == 72, "released layout");
static_assert(sizeof(HcommNicStageParam) == 56, "released layout");
static_assert(sizeof(HcommNicStageValue) == 16, "released layout");
static_assert(offsetof(HcommNicStageOps, incoming) == 32, "released layout");
static_assert(offsetof(HcommNicStageOps, paramCount) == 80, "released layout");
/** @endcond */

#ifdef __cplusplus
}
#endif

#endif
