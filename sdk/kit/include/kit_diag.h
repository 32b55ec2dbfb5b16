/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file
 * A back end for the monitor: the kit makes the `diag` extension of hcomm_nic_diag.h from a
 * ::kit_diag_backend.
 *
 * The kit checks each call's arguments, fills in their defaults, clears the outputs and tallies the samples.
 * A NULL hook gets the kit's code for the Linux interface that has the endpoint's address, so an empty table
 * is a whole back end, with UDP probes. There are two ways to probe otherwise:
 *
 * - **Your own datagrams.** Give `open`, `close` and `send`, and call kit_diag_arrived(). The kit runs the
 *   rounds, answers peers, and asks each peer for its queue over UDP.
 * - **A device that measures by itself.** Give `probe`, `start_responder` and `stop_responder`.
 *
 * Hooks run on callers' threads, several at once, with no lock held, and may wait under a deadline, unless
 * they say otherwise. One that fails gives its reason with KIT_DIAG_ERROR().
 */
#ifndef KIT_DIAG_H
#define KIT_DIAG_H

#include "kit_transport.h"

#include <pthread.h>

#include "hcomm_nic_diag.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Limits, and well-known ports. */
enum {
    KIT_DIAG_MAX_FLOWS = 256,          /**< Greatest HcommNicDiagLimits::maxTargets. */
    KIT_DIAG_HEADER_BYTES = 24,        /**< Of the kit's probe packet. */
    KIT_DIAG_MAX_PAYLOAD_BYTES = 1500, /**< After that header. */
    KIT_DIAG_ROCE_PORT = 4791,         /**< Where RoCE v2 sends its UDP packets. */
    KIT_DIAG_RESPONDER_PORT = 13886,   /**< What a responder's port of 0 means. */
};

/** All that chooses a datagram's path. */
struct kit_diag_way {
    struct kit_address peer; /**< Where it goes. */
    uint16_t src_port;       /**< The UDP source port, for the switches' hash. */
    uint8_t traffic_class;   /**< The whole TOS byte. */
    uint8_t service_level;   /**< 0 to 7. */
};

/** A probe or its answer, for kit_diag_backend::send. */
struct kit_diag_datagram {
    struct kit_diag_way way;               /**< How it travels. */
    void *route;                           /**< What kit_diag_backend::route made of that, or NULL. */
    uint32_t queue;                        /**< The receiver's, as its `open` gave it. */
    uint32_t bytes;                        /**< The header and the payload, which may be any bytes. */
    uint8_t header[KIT_DIAG_HEADER_BYTES]; /**< To be sent first, as it is. */
};

/** For kit_plugin::diag. Any member may be zero. */
struct kit_diag_backend {
    /**
     * A zero gets the kit's value: every feature but INTERVAL_PER_TARGET, 256 flows of 10000 packets of 1500
     * bytes, intervals up to 10 s, and source ports from 1024. A call for a feature that is left out is
     * NOT_SUPPORT. Unless there is a `probe`, intervals start at 50 us.
     */
    HcommNicDiagLimits limits;
    /** Changes what a caller is told, such as a `traceCostMs` that depends on a setting. */
    int32_t (*adjust_limits)(HcommNicDiagLimits *limits);

    /** Gives the address for a device's endpoint. By default kit_diag_find_interface(). */
    int32_t (*resolve_device)(const HcommNicDiagDevice *device, CommAddr *address);
    /** Gives the address by which peers probe this device. By default the endpoint's. */
    int32_t (*get_address)(struct kit_endpoint *endpoint, struct kit_address *address);
    /** As HcommNicDiagOps::getNeighbor. By default the kit listens for LLDP. */
    int32_t (*get_neighbor)(struct kit_endpoint *endpoint, uint32_t wait_ms, HcommNicDiagNeighbor *neighbor);
    /** Sets the counters that it knows. By default kit_diag_read_interface(). */
    int32_t (*get_counters)(struct kit_endpoint *endpoint, HcommNicDiagCounters *counters);
    /** Sets `hops` for each that answered, and the kit ends the path. By default a traceroute over UDP. */
    int32_t (*trace)(struct kit_endpoint *endpoint, const HcommNicDiagFlow *flow,
                     const HcommNicDiagTraceParams *params, HcommNicDiagPath *path);

    /** As HcommNicDiagOps::startResponder. `port` is never 0. */
    int32_t (*start_responder)(struct kit_endpoint *endpoint, uint16_t port);
    /** Stops it, if it runs. The kit also calls this before kit_plugin::endpoint_fini. */
    void (*stop_responder)(struct kit_endpoint *endpoint);
    /** As HcommNicDiagOps::probe. It sets the samples, and of a result only `status`. */
    int32_t (*probe)(struct kit_endpoint *endpoint, const HcommNicDiagProbeParams *params,
                     const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                     HcommNicDiagSample *samples);

    /** The UDP port to which datagrams go both ways, so that a trace takes their path; 0 if they are not UDP.
     */
    uint16_t udp_port;
    /** Starts to receive datagrams, when first needed. `queue` is where peers send, above 0. Serialised. */
    int32_t (*open)(struct kit_endpoint *endpoint, uint32_t *queue);
    /** Follows an `open` that succeeded, before kit_plugin::endpoint_fini. Nothing arrives after it. */
    void (*close)(struct kit_endpoint *endpoint);
    /** The longest datagram that leaves as one packet. Longer probes are cut to it. */
    uint32_t (*max_bytes)(struct kit_endpoint *endpoint);
    /**
     * Does what would delay `send`, such as making an address handle, before the clock starts. Returns 0 or
     * `-errno`. ETIMEDOUT, EHOSTUNREACH, ENETUNREACH and ENETDOWN count as loss on the port's link.
     */
    int (*route)(struct kit_endpoint *endpoint, const struct kit_diag_way *way, void **route);
    /** The kit has finished with a route. A datagram on it may still be leaving. */
    void (*unroute)(struct kit_endpoint *endpoint, void *route);
    /**
     * Sends one datagram. It is serialised, and must neither wait nor call the kit. Returns 0, -EAGAIN for a
     * full queue, which is not loss, or another `-errno` as `route` does.
     */
    int (*send)(struct kit_endpoint *endpoint, const struct kit_diag_datagram *datagram);
};

/**
 * Hands over a datagram, from a thread that may wait and holds no lock that `route` or `send` takes.
 *
 * @param endpoint The one that received it.
 * @param from The sender's address.
 * @param queue The sender's queue.
 * @param header Its first bytes, up to #KIT_DIAG_HEADER_BYTES. The kit checks them, and reads no payload.
 * @param bytes Its whole length.
 * @param time_ns When it came, on the clock of kit_now_ns().
 */
void kit_diag_arrived(struct kit_endpoint *endpoint, const struct kit_address *from, uint32_t queue,
                      const uint8_t *header, size_t bytes, uint64_t time_ns);
/** Says, from such a thread, that this host has dropped datagrams. Silence in a running probe is then not
 * loss. */
void kit_diag_dropped(struct kit_endpoint *endpoint);

/** Sets this thread's error text, and yields `code`: `return KIT_DIAG_ERROR(HCCL_E_DRV, "...")`. */
#define KIT_DIAG_ERROR(code, ...) (kit_diag_set_error(__VA_ARGS__), (int32_t)(code))
/** Sets this thread's error text, as one line of up to 511 bytes. It is not logged. */
void kit_diag_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
/** This thread's error text. */
const char *kit_diag_last_error(void);

/** Finds a Linux interface's address, by its name, an address, or its place among those that are not
 * loopback. */
int32_t kit_diag_find_interface(const HcommNicDiagDevice *device, CommAddr *address);
/** Reads the counters of the endpoint's Linux interface, its driver and its RDMA device. */
int32_t kit_diag_read_interface(struct kit_endpoint *endpoint, HcommNicDiagCounters *counters);
/** Sets the CNP counters that an RDMA port's folder in sysfs has. */
void kit_diag_read_rdma_port(HcommNicDiagCounters *counters, const char *port_folder);
/** Sets one counter, and marks it present. */
void kit_diag_set_counter(HcommNicDiagCounters *counters, HcommNicDiagCounter which, uint64_t value);

/** Reads a numeric IP address from text that need not be terminated. */
bool kit_diag_parse_address(const char *text, size_t length, struct kit_address *address);
/** The same for an address of the extension's, such as a flow's `peer`. */
bool kit_diag_read_address(const HcommNicDiagAddress *text, struct kit_address *address);
/** An address as the extension has it. One that is all zero is empty. */
HcommNicDiagAddress kit_diag_address_text(const struct kit_address *address);
/** Reads decimal digits, and nothing else, whose value fits. */
bool kit_diag_parse_u64(const char *text, size_t length, uint64_t *value);
/** Copies a name from the network: cut to fit, with a space for each control character. */
void kit_diag_copy_name(char out[HCOMM_NIC_DIAG_TEXT_SIZE], const void *bytes, size_t length);

/** Sleeps until a time of kit_now_ns(), whatever signals come. */
void kit_diag_sleep_until(uint64_t deadline_ns);
/** What is left until such a time, rounded up for poll(), and at most `most_ms`. */
int kit_diag_ms_until(uint64_t deadline_ns, int most_ms);
/** pthread_create() for a thread that takes none of the application's signals. */
int kit_diag_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

#ifdef __cplusplus
}
#endif

#endif
