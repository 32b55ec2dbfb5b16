/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file
 * The kit's first level, for a device with reliable queues that can write, read, and write with 32 bits of
 * immediate data.
 *
 * The kit splits and stripes transfers, asks for few completions, counts the queues' places and the peer's
 * receives so that neither overflows, and stages reductions. The plugin only translates requests and
 * completions.
 *
 * The device must carry out a queue's writes in order, and a read after the writes before it. A request's
 * completion must mean that the peer's device has taken it. The peer's messages must complete in order, each
 * after its own data and that of earlier writes is in memory. A device with no such order takes one request
 * at a time in `submit`.
 *
 * A *message* is a write that also carries 32 bits to the peer's completion queue: a write with immediate
 * data. The kit has at most kit_rdma_shape::depth of them on their way, or waiting to be polled, for each
 * queue.
 */
#ifndef KIT_RDMA_H
#define KIT_RDMA_H

#include "kit_transport.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Limits. */
enum {
    KIT_RDMA_MAX_QUEUES = 32,   /**< Of kit_rdma_shape::queues. */
    KIT_RDMA_MIN_DEPTH = 4,     /**< Of kit_rdma_shape::depth. */
    KIT_RDMA_MAX_DEPTH = 32768, /**< Likewise. */
    KIT_RDMA_DOORBELL = 64,    /**< Most requests in one kit_rdma_driver::submit, and receives in one call. */
    KIT_RDMA_POLL_BATCH = 16,  /**< The capacity that kit_rdma_driver::poll is given. */
    KIT_RDMA_BLOB_BYTES = 512, /**< The most that kit_rdma_driver::describe may use. */
};

/** A channel's queues. It comes with the kit's wishes and the user's settings, and the driver changes it to
 * fit. */
struct kit_rdma_shape {
    uint32_t queues;       /**< 1. With more, the kit stripes large transfers over them. */
    uint32_t depth;        /**< Of each send and receive queue. Completions need 2 * queues * depth places. */
    uint32_t inline_bytes; /**< Writes up to this size are marked ::KIT_RDMA_INLINE. 0 is allowed. */
    uint32_t max_transfer_bytes; /**< Of one request: 1 GiB, and at least 128. */
    uint32_t stripe_bytes;       /**< The least share of a transfer for which a further queue is used. */
};

/** Bits of kit_rdma_request::flags. */
enum kit_rdma_flag {
    KIT_RDMA_READ = 1 << 0, /**< Without it, a write. */
    KIT_RDMA_MESSAGE =
        1 << 1, /**< A write that also carries `message`, and takes one of the peer's receives. */
    KIT_RDMA_SIGNAL = 1 << 2,      /**< It must yield a completion on success too. No other may. */
    KIT_RDMA_INLINE = 1 << 3,      /**< A hint: the processor may copy the data into the request. */
    KIT_RDMA_AFTER_READS = 1 << 4, /**< It starts only once the queue's earlier reads have finished. */
};

/** One request. The structure is the driver's only during the call; the memory, until a completion. */
struct kit_rdma_request {
    uint64_t id;            /**< To give back in its completion. */
    uint8_t *local;         /**< In a region of this endpoint. */
    uint64_t remote;        /**< In the peer's address space. */
    uint64_t remote_offset; /**< The same place, from the start of its region. */
    uint64_t local_key;     /**< kit_region::key, as kit_plugin::region_register set it. */
    uint64_t remote_key;    /**< kit_region::key, as kit_plugin::region_import set it. */
    uint32_t bytes;         /**< kit_rdma_driver::bare_bytes for a bare message, whose keys are good too. */
    uint32_t message;       /**< In host order. */
    uint32_t flags;         /**< ::kit_rdma_flag bits. */
};

/** The id of the completion of a peer's message on this queue, for a device that takes no receives. */
#define KIT_RDMA_RECEIVE_ID(queue) (UINT64_C(0x80) | (queue))

/** The end of a request that was signalled or has failed, or the arrival of a peer's message. Set all of it.
 */
struct kit_rdma_completion {
    uint64_t id;       /**< The request's or the receive's. */
    uint32_t message;  /**< Of a receive, in host order. Otherwise ignored. */
    int32_t error;     /**< An HCCL code, which ends the channel: REMOTE if the peer refused, else NETWORK. */
    const char *cause; /**< With an error, static text. Nothing else is then read. */
};

/** What kit_rdma_driver::request_event asks for. A driver may always give more. */
enum kit_rdma_events {
    KIT_RDMA_NO_EVENTS,      /**< Never asked for. */
    KIT_RDMA_MESSAGE_EVENTS, /**< The peer's messages, and errors. */
    KIT_RDMA_ALL_EVENTS,     /**< Any completion. */
};

/** Bits of kit_rdma_driver::flags. */
enum kit_rdma_trait {
    /** Requests may complete in any order, so all are signalled. Without it, a completion covers earlier
     * requests. */
    KIT_RDMA_ANY_ORDER = 1 << 0,
    /** The device lacks ::KIT_RDMA_AFTER_READS, so the kit waits for the reads. */
    KIT_RDMA_NO_FENCE = 1 << 1,
    /**
     * The device checks a key only as a transfer starts, as software does. So an unregistration ends with a
     * round trip on each channel, and fails those whose peer is silent for 2 s.
     */
    KIT_RDMA_CHECKS_ONCE = 1 << 2,
};

/**
 * A device's queues, for kit_plugin::rdma. It needs `open`, `describe`, `connect`, `submit`, `poll` and
 * `halt`. The hooks from `submit` to `halt` run one at a time for a channel, on any thread, and must not
 * wait. Only `receive` and `halt` can come before `connect` has succeeded, so a `connect` that says AGAIN
 * drives its own progress.
 */
struct kit_rdma_driver {
    uint32_t flags; /**< ::kit_rdma_trait bits. */
    uint32_t
        bare_bytes; /**< The size of a write that only carries a message: 0, or 8 if none may be empty. */

    /**
     * Creates the queues, ready for receives. `shape` lasts as long as the channel, and before `connect` the
     * kit lowers its `queues` to the number that both ends have. Add the watch for events here, and remove it
     * in `close`.
     */
    int32_t (*open)(struct kit_channel *channel, const HcommChannelDesc *desc, struct kit_rdma_shape *shape);
    /** Says how to reach the queues. The server describes and then connects; the client, the reverse. */
    int32_t (*describe)(struct kit_channel *channel, struct kit_blob *mine);
    /** Joins them to the peer's. After HCCL_E_AGAIN the handshake goes on, and this is called again each 1
     * ms. */
    int32_t (*connect)(struct kit_channel *channel, const struct kit_blob *theirs);

    /**
     * Returns how many of the first requests it took. The kit keeps the rest, as it does on -EAGAIN, and
     * offers them again after each `poll`, within 1 ms.
     */
    int (*submit)(struct kit_channel *channel, uint32_t queue, const struct kit_rdma_request *requests,
                  uint32_t count);
    /**
     * Optional: posts `count` receives with this one's `id`, and returns 0. Messages put nothing in them, but
     * `local` has 8 bytes for a device that wants a buffer. If it is NULL, see #KIT_RDMA_RECEIVE_ID.
     */
    int (*receive)(struct kit_channel *channel, uint32_t queue, const struct kit_rdma_request *receive,
                   uint32_t count);
    /** Takes completions of any of the channel's queues, and returns how many. */
    int (*poll)(struct kit_channel *channel, struct kit_rdma_completion *done, uint32_t capacity);
    /**
     * Optional: asks for one kit_rdma_event(). Returns 0, or -EAGAIN to be polled and asked again at once. If
     * it is NULL or returns -ENOSYS, the kit polls from a timer, which slows from 50 us to 16 ms on an idle
     * channel. A device that serves the peer only while it is polled must give an event for that work too.
     */
    int (*request_event)(struct kit_channel *channel, enum kit_rdma_events events);
    /** Optional: a shorter way to submit one unsignalled, inline write on queue 0. Any result but 0 is an
     * errno value. */
    int (*write_inline)(struct kit_channel *channel, uint64_t remote, uint64_t remote_key, const void *local,
                        uint32_t bytes, uint64_t local_key);
    /** Stops all transfers, in both directions and for good. It comes once after each `open` that succeeded.
     */
    void (*halt)(struct kit_channel *channel);

    /** Optional: destroys the queues. It follows each `open`, even one that failed. */
    void (*close)(struct kit_channel *channel);
};

/**
 * For `open`, once `queues` is set: lowers the shape to the device's limits on a queue's depth, a completion
 * queue's size and a transfer's length.
 * @return 0, or UNAVAIL if they are too small for a channel.
 */
int32_t kit_rdma_fit(struct kit_rdma_shape *shape, uint64_t max_depth, uint64_t max_completions,
                     uint64_t max_transfer_bytes);

/**
 * For kit_watch::on_ready: the event that was asked for has come. A spurious call does no harm, even before
 * READY or after `halt`. First read the event, or stop the watch with kit_watch_change() until
 * `request_event`.
 */
void kit_rdma_event(struct kit_channel *channel);

/** Logs that a device call failed with the errno value `error`, and the memlock limit if that may be why. */
int32_t kit_rdma_error(int error, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/** For first sequence numbers and a device's tokens. It never blocks, and is no secret. */
uint32_t kit_rdma_random(void);

#ifdef __cplusplus
}
#endif

#endif
