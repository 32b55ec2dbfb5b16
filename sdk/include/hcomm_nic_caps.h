/**
 * @file
 * Extensions, and the first of them: `caps`, through which a plugin describes itself.
 *
 * All of this is optional. CANN never looks for it, so a plugin must also work when no host calls it.
 *
 * A table that starts with a CommAbiHeader grows by appending, so read one through HcommNicCopyTable().
 * The other structures keep their sizes, and grow into their `reserved` fields and unassigned bits:
 * write those as zero, and ignore them when you read.
 */
#ifndef HCOMM_NIC_CAPS_H
#define HCOMM_NIC_CAPS_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include "hcomm_nic_base.h"
#include "hcomm_nic_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define HCOMM_NIC_CAPS_NAME "caps"            /**< Name to pass to HcommNicPluginGetExtension(). */
#define HCOMM_NIC_CAPS_VERSION 1U             /**< Version to ask for, and `header.version`. */
#define HCOMM_NIC_CAPS_MAGIC_WORD 0x0fcf1f0fU /**< `header.magicWord` of HcommNicCaps. */
#define HCOMM_NIC_HOST_MAGIC_WORD 0x0fcf1f1fU /**< `header.magicWord` of HcommNicHost. */
#define HCOMM_NIC_CAPS_MIN_SIZE 88U           /**< `header.size` of the first HcommNicCaps. */
#define HCOMM_NIC_HOST_MIN_SIZE 32U           /**< `header.size` of the first HcommNicHost. */
#define HCOMM_NIC_DEFAULT_TIMEOUT_S 1836U     /**< The notify timeout that holds until one is set. */

#define HCOMM_NIC_CAP_DATA_PLANE 0x1U /**< Channels move data. Unset for a diagnostics-only plugin. */
#define HCOMM_NIC_CAP_STRICT 0x2U     /**< The plugin claims the strict contract. */
#define HCOMM_NIC_CAP_CROSS_HOST 0x4U /**< The two ends of a channel may be on different hosts. */
#define HCOMM_NIC_CAP_UNPINNED 0x8U   /**< Registered memory is reached by its address, and never pinned. */
#define HCOMM_NIC_CAP_DEVICE_MEMORY 0x10U /**< Memory of type DEVICE can be registered. */

/** The bit for a member of HcommNicChannelOps in HcommNicCaps::channelSlots. `init` is bit 0. */
#define HCOMM_NIC_CHANNEL_SLOT_BIT(slot) \
    (UINT64_C(1) << ((offsetof(HcommNicChannelOps, slot) - sizeof(CommAbiHeader)) / sizeof(void *)))
#define HCOMM_NIC_ALL_CHANNEL_SLOTS UINT64_C(0xffffff) /**< All 24 slots. */

/** Severity of a log line. */
typedef enum {
    HCOMM_NIC_LOG_ERROR = 0,   /**< A call failed. */
    HCOMM_NIC_LOG_WARNING = 1, /**< Something is suspect, and work goes on. */
    HCOMM_NIC_LOG_INFO = 2,    /**< A choice that was made. */
    HCOMM_NIC_LOG_DEBUG = 3    /**< Detail for the plugin's author. */
} HcommNicLogLevel;

/** What a host offers its plugins. It stays valid until the process ends; any thread may call it. */
typedef struct {
    CommAbiHeader header; /**< Version 1, #HCOMM_NIC_HOST_MAGIC_WORD. */
    /** Writes one line, if the host's log level admits it. `source` names the plugin. */
    void (*log)(HcommNicLogLevel level, const char *source, const char *message);
    /** Returns the seconds last given to HcommSetNotifyWaitTimeOut(). Never blocks. */
    uint32_t (*getDefaultTimeout)(void);
    /**
     * Calls `work(argument)`, which reduces into the `bytes` at `dst`, while nobody else who comes this way
     * does. Returns 0, or HCCL_E_AGAIN with `work` not called if another process kept the range for 1 ms:
     * that one may have been stopped, so give up all locks before the next try. A range that
     * runs to the end of the address space excludes every other reduction. Absent if `header.size`
     * is 32.
     */
    int32_t (*runExclusive)(void *dst, uint64_t bytes, void (*work)(void *argument), void *argument);
} HcommNicHost;

/** How an option's text is read. */
typedef enum {
    HCOMM_NIC_OPTION_INT = 0, /**< A decimal integer from `min` to `max`. */
    HCOMM_NIC_OPTION_TEXT = 1 /**< Any text. */
} HcommNicOptionType;

/** One setting. The same row drives parsing and `hcomm-info`. */
typedef struct {
    const char *name;         /**< The environment variable. */
    const char *defaultValue; /**< What holds when it is unset or empty. */
    const char *help;         /**< One sentence. */
    int64_t min;              /**< Least value of an integer. */
    int64_t max;              /**< Greatest value of an integer. */
    HcommNicOptionType type;  /**< How the text is read. */
    uint32_t reserved;        /**< Zero. */
} HcommNicOptionInfo;

/** One address on which an endpoint can be created. */
typedef struct {
    char name[64];     /**< The device, NUL-terminated. */
    CommAddr addr;     /**< For EndpointDesc::commAddr. */
    uint32_t up;       /**< 1 if the link is up. */
    uint32_t mtuBytes; /**< 0 if unknown. */
    uint64_t rateMbps; /**< 0 if unknown. */
} HcommNicDeviceInfo;

/** The `caps` extension. It is static, and grows only by appending. */
typedef struct {
    CommAbiHeader header;              /**< #HCOMM_NIC_CAPS_VERSION, #HCOMM_NIC_CAPS_MAGIC_WORD. */
    const char *description;           /**< One line for people; may be NULL. */
    const char *version;               /**< The plugin's own version; may be NULL. */
    uint64_t flags;                    /**< `HCOMM_NIC_CAP_*`. */
    uint64_t channelSlots;             /**< Slots that never answer NOT_SUPPORT. */
    uint32_t reduceTypes;              /**< Bit N: HcommDataType N works with every declared operator. */
    uint32_t reduceOps;                /**< Bit N: HcommReduceOp N. */
    uint32_t maxNotifyNum;             /**< Greatest HcommChannelDesc::notifyNum; 0 if unstated. */
    uint32_t optionCount;              /**< Rows in `options`. */
    const HcommNicOptionInfo *options; /**< NULL if there are none. */
    /**
     * Lists the devices that serve `protocol`. Fills at most `capacity` entries and sets `count` to the
     * number that exist, so a call with capacity 0 sizes the array. No device is success with count 0.
     * May block briefly. Thread-safe. May be NULL.
     */
    int32_t (*getDevices)(CommProtocol protocol, HcommNicDeviceInfo *devices, uint32_t capacity,
                          uint32_t *count);
    /** Called at most once, before any endpoint is created. May be NULL. */
    void (*setHost)(const HcommNicHost *host);
} HcommNicCaps;

/**
 * The optional fourth export of a plugin. Never blocks. Thread-safe.
 *
 * @param name The extension, such as #HCOMM_NIC_CAPS_NAME.
 * @param version The version that the caller was built for.
 * @return A static table that starts with a CommAbiHeader, or NULL for an unknown name or version.
 */
HCOMM_NIC_EXPORT const void *HcommNicPluginGetExtension(const char *name, uint32_t version);

/** The type of HcommNicPluginGetExtension(). */
typedef const void *(*HcommNicPluginGetExtensionFunc)(const char *name, uint32_t version);

/**
 * Reads a table that may be shorter or longer than the caller's. What it lacks is zero in the copy.
 *
 * @param table A table that starts with a CommAbiHeader, or NULL.
 * @param magicWord The magic word that it must have.
 * @param minSize Its size when first released, such as #HCOMM_NIC_CAPS_MIN_SIZE.
 * @param[out] copy The caller's structure. Its `header.size` is the number of bytes that were copied.
 * @param copySize `sizeof` that structure.
 * @return False, with the copy all zero, for NULL, another magic word or a size below `minSize`.
 */
static inline bool HcommNicCopyTable(const void *table, uint32_t magicWord, uint32_t minSize, void *copy,
                                     uint32_t copySize)
{
    CommAbiHeader header;

    memset(copy, 0, copySize);
    if (table == NULL)
        return false;
    memcpy(&header, table, sizeof header);
    if (header.magicWord != magicWord || header.size < minSize)
        return false;
    if (header.size >= copySize)
        header.size = copySize;
    else
        header.size &= ~(uint32_t)(sizeof(void *) - 1); /* never half a pointer */
    memcpy(copy, table, header.size);
    memcpy(copy, &header, sizeof header);
    return true;
}

/** @cond */
static_assert(sizeof(HcommNicHost) >= HCOMM_NIC_HOST_MIN_SIZE, "released layout");
static_assert(offsetof(HcommNicHost, getDefaultTimeout) == 24, "released layout");
static_assert(offsetof(HcommNicHost, runExclusive) == 32, "released layout");
static_assert(sizeof(HcommNicOptionInfo) == 48, "released layout");
static_assert(offsetof(HcommNicOptionInfo, type) == 40, "released layout");
static_assert(sizeof(HcommNicDeviceInfo) == 120, "released layout");
static_assert(offsetof(HcommNicDeviceInfo, up) == 104, "released layout");
static_assert(sizeof(HcommNicCaps) >= HCOMM_NIC_CAPS_MIN_SIZE, "released layout");
static_assert(offsetof(HcommNicCaps, flags) == 32, "released layout");
static_assert(offsetof(HcommNicCaps, options) == 64, "released layout");
static_assert(offsetof(HcommNicCaps, setHost) == 80, "released layout");
/** @endcond */

#ifdef __cplusplus
}
#endif

#endif
