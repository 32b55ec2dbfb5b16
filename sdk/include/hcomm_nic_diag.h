/**
 * @file
 * The `diag` extension: what a plugin can tell about its port and the fabric behind it.
 *
 * A plugin returns a static HcommNicDiagOps from `HcommNicPluginGetExtension("diag", 1)`. A caller:
 *
 * 1. turns a device id or interface name into an EndpointDesc with `resolveDevice`;
 * 2. creates an ordinary endpoint from that descriptor;
 * 3. calls the other slots with that endpoint's `ctx`, the pointer that its endpoint ops receive;
 * 4. destroys the endpoint, with no call in progress. That also stops its responder.
 *
 * Rules for every slot:
 * - No slot is NULL. One that the back end lacks returns HCCL_E_NOT_SUPPORT, and its bit in
 *   HcommNicDiagLimits::features is clear.
 * - The result is an HcclResult: HCCL_E_PTR for a NULL argument, HCCL_E_PARA for a value outside the
 *   limits, HCCL_E_TIMEOUT when the device did not answer, HCCL_E_UNAVAIL when it is down, busy or not
 *   permitted. After a failure `lastError` has the cause and the outputs are unspecified.
 * - Calls block, each under a deadline. Any thread may call, and calls on one endpoint may overlap; the
 *   back end queues those that its device cannot run together. Endpoints do not wait for each other.
 * - Addresses are NUL-terminated numeric text, as inet_ntop() writes it. An unknown text is empty.
 *
 * The table grows by appending slots: read it through HcommNicCopyTable(), and test a later slot for NULL.
 * The other structures keep their sizes. Write their `reserved` fields and unassigned bits as zero, and
 * ignore them when you read.
 */
#ifndef HCOMM_NIC_DIAG_H
#define HCOMM_NIC_DIAG_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include "hcomm_nic_base.h"
#include "hcomm_res_defs.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HCOMM_NIC_DIAG_NAME "diag"            /**< The extension's name. */
#define HCOMM_NIC_DIAG_VERSION 1U             /**< `header.version`. */
#define HCOMM_NIC_DIAG_MAGIC_WORD 0x44494147U /**< `header.magicWord`: "DIAG". */
#define HCOMM_NIC_DIAG_MIN_SIZE 96U           /**< `header.size` of the first HcommNicDiagOps. */

#define HCOMM_NIC_DIAG_ADDRESS_SIZE 48 /**< Bytes of an address text, with its NUL. */
#define HCOMM_NIC_DIAG_TEXT_SIZE 256   /**< Bytes of a name, with its NUL. */
#define HCOMM_NIC_DIAG_MAX_HOPS 16     /**< The longest path that can be traced. */

/** A numeric IP address. */
typedef struct {
    char text[HCOMM_NIC_DIAG_ADDRESS_SIZE];
} HcommNicDiagAddress;

/** Bits of HcommNicDiagLimits::features. */
typedef enum {
    HCOMM_NIC_DIAG_HAS_NEIGHBOR = 1 << 0,        /**< `getNeighbor` works. */
    HCOMM_NIC_DIAG_HAS_COUNTERS = 1 << 1,        /**< `getCounters` works. */
    HCOMM_NIC_DIAG_HAS_TRACE = 1 << 2,           /**< `trace` follows requests. */
    HCOMM_NIC_DIAG_HAS_REPLY_TRACE = 1 << 3,     /**< `trace` follows replies. */
    HCOMM_NIC_DIAG_HAS_PROBE = 1 << 4,           /**< `probe` and the responder work. */
    HCOMM_NIC_DIAG_HAS_RESPONDER_DELAY = 1 << 5, /**< Samples carry `responderDelayNs`. */
    /** The interval follows each packet to each target, so a batch lasts count x targets x interval. */
    HCOMM_NIC_DIAG_INTERVAL_PER_TARGET = 1 << 6
} HcommNicDiagFeature;

/** What a back end can do. The same for all its devices. */
typedef struct {
    uint32_t features;   /**< HcommNicDiagFeature bits. */
    uint32_t maxTargets; /**< Flows in one `probe` call. */
    /** Flows to one peer that are probed together; 0 is any number. More are accepted, but run one after
     *  another and cost a reconnection each, so a plan should stay within this. */
    uint32_t maxFlowsPerPeer;
    uint32_t maxCount;        /**< Packets per flow in one `probe` call. */
    uint32_t maxPayloadBytes; /**< Largest `payloadBytes`. */
    uint32_t minIntervalUs;   /**< A shorter `intervalUs` is raised to this. */
    uint32_t maxIntervalUs;   /**< Largest `intervalUs`. */
    uint32_t traceCostMs;     /**< Roughly how long one trace occupies a device. */
    uint16_t minSrcPort;      /**< Lowest source port of a flow. */
    uint16_t maxSrcPort;      /**< Highest source port of a flow. */
    uint32_t reserved[7];
} HcommNicDiagLimits;

/** A local device, as a configuration names it. */
typedef struct {
    uint32_t id; /**< The device id. Without a name: `hccn_tool -i`, or an index into the host's devices. */
    uint32_t reserved;
    const char *name; /**< An interface, a verbs device or one of the host's addresses; or NULL. */
    /** This host's management address, or NULL. It matters only where one machine simulates many hosts. */
    const char *host;
} HcommNicDiagDevice;

/** The other end of the cable, from LLDP. The names come from the network: control characters are
 *  replaced, but they may not be valid UTF-8. */
typedef struct {
    HcommNicDiagAddress management;         /**< The first IPv4 management address. */
    char chassis[HCOMM_NIC_DIAG_TEXT_SIZE]; /**< Chassis ID. */
    char port[HCOMM_NIC_DIAG_TEXT_SIZE];    /**< Port ID, or its description if the ID is a number. */
    char name[HCOMM_NIC_DIAG_TEXT_SIZE];    /**< System name. */
} HcommNicDiagNeighbor;

/** Indices into HcommNicDiagCounters::values. */
typedef enum {
    HCOMM_NIC_DIAG_TX_PFC = 0, /**< Priority flow control frames sent. */
    HCOMM_NIC_DIAG_RX_PFC = 1, /**< Priority flow control frames received. */
    HCOMM_NIC_DIAG_TX_CNP = 2, /**< Congestion notification packets sent. */
    HCOMM_NIC_DIAG_RX_CNP = 3, /**< Congestion notification packets received. */
    HCOMM_NIC_DIAG_TX_PACKETS = 4,
    HCOMM_NIC_DIAG_RX_PACKETS = 5,
    HCOMM_NIC_DIAG_TX_ERRORS = 6,
    HCOMM_NIC_DIAG_RX_ERRORS = 7,
    HCOMM_NIC_DIAG_TX_DROPS = 8,
    HCOMM_NIC_DIAG_RX_DROPS = 9,
    HCOMM_NIC_DIAG_COUNTER_SLOTS = 16 /**< The array's length; the rest are unassigned. */
} HcommNicDiagCounter;

/** The `present` bits of the four PFC and CNP counters. A reading is "valid" when it has them all. */
#define HCOMM_NIC_DIAG_CONGESTION_COUNTERS 0xFU

/** Cumulative counters. They may wrap or be reset between readings. */
typedef struct {
    uint32_t present; /**< Bit `1 << i` is set when `values[i]` is known. */
    uint32_t reserved;
    uint64_t values[HCOMM_NIC_DIAG_COUNTER_SLOTS];
} HcommNicDiagCounters;

/** Everything that chooses a probe's path. A trace and a probe of equal flows cross the same links, unless
 *  switches spray each packet or a route moves between the two. */
typedef struct {
    HcommNicDiagAddress peer; /**< The device at the other end. */
    uint16_t srcPort;         /**< The UDP source port of the requests. */
    uint16_t responderPort;   /**< What `startResponder` was given; 0 is the back end's default. */
    uint8_t trafficClass;     /**< The whole TOS byte: DSCP x 4. */
    uint8_t serviceLevel;     /**< 0 to 7. */
    uint8_t reserved[10];
} HcommNicDiagFlow;

/** Which half of a round trip to trace. A trace always starts at the endpoint that is called. */
typedef enum {
    /** The requests that this endpoint sends to `peer`. */
    HCOMM_NIC_DIAG_REQUEST = 0,
    /** The replies that this endpoint's responder sends to `peer`. Call it on the probe's target, with the
     *  prober as `peer` and the rest of the flow unchanged. */
    HCOMM_NIC_DIAG_REPLY = 1
} HcommNicDiagDirection;

/** How to trace. */
typedef struct {
    uint32_t direction;    /**< An HcommNicDiagDirection. */
    uint32_t maxHops;      /**< Up to HCOMM_NIC_DIAG_MAX_HOPS; 0 is 8. */
    uint32_t hopTimeoutMs; /**< How long a hop may stay silent, up to 10000; 0 is 1000. */
    uint32_t reserved[5];
} HcommNicDiagTraceParams;

/** A path, without its source. A silent hop is empty, and trailing silent hops are dropped. */
typedef struct {
    uint32_t hopCount;
    uint32_t reached; /**< 1 when the last hop is the peer. */
    HcommNicDiagAddress hops[HCOMM_NIC_DIAG_MAX_HOPS];
} HcommNicDiagPath;

/** How to probe. Every `intervalUs`, one packet goes to each flow. */
typedef struct {
    uint32_t count;        /**< Packets per flow, from 1. */
    uint32_t intervalUs;   /**< Time between two packets of a flow. */
    uint32_t timeoutUs;    /**< A longer round trip is late. From 1 to 10,000,000. */
    uint32_t payloadBytes; /**< Bytes after the back end's own header. */
    uint32_t reserved[4];
} HcommNicDiagProbeParams;

/** What became of one packet. */
typedef enum {
    HCOMM_NIC_DIAG_NOT_SENT = 0, /**< It says nothing about the fabric, and is never loss. */
    HCOMM_NIC_DIAG_ANSWERED = 1, /**< The reply came in time. */
    HCOMM_NIC_DIAG_LATE = 2,     /**< The reply came, after more than `timeoutUs`. */
    HCOMM_NIC_DIAG_LOST = 3      /**< No reply came. */
} HcommNicDiagOutcome;

/** One packet. */
typedef struct {
    uint64_t rttNs;            /**< The round trip less the responder's delay, if answered or late. */
    uint32_t responderDelayNs; /**< How long the responder held it; saturates. High on a starved host. */
    uint32_t outcome;          /**< An HcommNicDiagOutcome. */
} HcommNicDiagSample;

/** A flow's status when the peer's firewall stops its probes. */
#define HCOMM_NIC_DIAG_PEER_FIREWALL HCCL_E_REMOTE
/** A flow's status when this host's firewall stops its probes. */
#define HCOMM_NIC_DIAG_OWN_FIREWALL HCCL_E_TCP_TRANSFER

/** One flow's totals. */
typedef struct {
    /** HCCL_SUCCESS if the flow was measured, even with every packet lost. Otherwise the counts are 0, all
     *  samples are NOT_SENT, and this says why: HCCL_E_TCP_CONNECT when the peer has no responder, one of
     * the two above for a firewall, or another result for a local cause such as a source port in use. */
    int32_t status;
    uint32_t sent;     /**< Samples that are answered, late or lost. */
    uint32_t received; /**< Samples that are answered. */
    uint32_t late;     /**< Samples that are late. */
} HcommNicDiagFlowResult;

/** The extension's table. */
typedef struct {
    CommAbiHeader header;

    /** Why this thread's latest failed call failed, as one line for a person. Never NULL. The text belongs
     *  to the plugin and lasts until the thread's next call. */
    const char *(*lastError)(void);

    /** Gives the back end's limits. Touches no device. */
    int32_t (*getLimits)(HcommNicDiagLimits *limits);

    /** Fills a whole HOST descriptor from which to create the device's endpoint.
     *  @return HCCL_E_NOT_FOUND for an unknown device. A back end that would have to ask the device may
     *  leave that answer to the first query instead. */
    int32_t (*resolveDevice)(const HcommNicDiagDevice *device, EndpointDesc *desc);

    /** Gives the address by which peers probe this device. */
    int32_t (*getAddress)(void *ctx, HcommNicDiagAddress *address);

    /** Gives the LLDP neighbour. A back end that must listen for an announcement starts at its first call,
     *  keeps what it hears, and waits up to `waitMs` if it has heard nothing; the others ignore `waitMs`.
     *  No neighbour is a success, with every field empty. A port that hears several may give them in turn. */
    int32_t (*getNeighbor)(void *ctx, uint32_t waitMs, HcommNicDiagNeighbor *neighbor);

    /** Reads the counters. Missing ones are no failure. */
    int32_t (*getCounters)(void *ctx, HcommNicDiagCounters *counters);

    /** Traces one direction of a flow. The peer needs no responder. A path that does not reach the peer is
     *  a success, even with no hops. */
    int32_t (*trace)(void *ctx, const HcommNicDiagFlow *flow, const HcommNicDiagTraceParams *params,
                     HcommNicDiagPath *path);

    /** Answers peers' probes in the background, on `port` (0 is the back end's default), until
     *  `stopResponder` or the endpoint's end. Call it before `probe`. Repeating it with the same port
     *  succeeds; another port is HCCL_E_PARA. */
    int32_t (*startResponder)(void *ctx, uint16_t port);

    /** Stops answering. Succeeds when there is no responder. */
    int32_t (*stopResponder)(void *ctx);

    /** Probes `flowCount` flows together, and returns when each packet is answered or given up. A flow that
     *  cannot be measured fails alone, in its result.
     *  @param[out] results `flowCount` entries.
     *  @param[out] samples `flowCount * params->count` entries: flow `f` starts at `f * params->count`. */
    int32_t (*probe)(void *ctx, const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                     uint32_t flowCount, HcommNicDiagFlowResult *results, HcommNicDiagSample *samples);
} HcommNicDiagOps;

/** Initialises HcommNicDiagOps::header. */
#define HCOMM_NIC_DIAG_HEADER                                                         \
    {                                                                                 \
        HCOMM_NIC_DIAG_VERSION, HCOMM_NIC_DIAG_MAGIC_WORD, sizeof(HcommNicDiagOps), 0 \
    }

/** @cond */
static_assert(sizeof(HcommNicDiagLimits) == 64, "released layout");
static_assert(sizeof(HcommNicDiagDevice) == 24, "released layout");
static_assert(sizeof(HcommNicDiagNeighbor) == 816, "released layout");
static_assert(sizeof(HcommNicDiagCounters) == 136, "released layout");
static_assert(sizeof(HcommNicDiagFlow) == 64, "released layout");
static_assert(sizeof(HcommNicDiagTraceParams) == 32, "released layout");
static_assert(sizeof(HcommNicDiagPath) == 776, "released layout");
static_assert(sizeof(HcommNicDiagProbeParams) == 32, "released layout");
static_assert(sizeof(HcommNicDiagSample) == 16, "released layout");
static_assert(sizeof(HcommNicDiagFlowResult) == 16, "released layout");
static_assert(offsetof(HcommNicDiagOps, lastError) == 16, "released layout");
static_assert(offsetof(HcommNicDiagOps, probe) == 88, "released layout");
/** @endcond */

#ifdef __cplusplus
}
#endif

#endif
