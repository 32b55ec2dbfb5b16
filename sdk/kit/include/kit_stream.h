/* SPDX-License-Identifier: Apache-2.0 */
/**
 * @file
 * The kit's second level: one-sided transfers over any reliable, ordered stream of bytes.
 *
 * The kit frames the transfers, gathers small ones, and does the target's part on whichever thread polls. The
 * plugin only carries bytes, on the handshake's socket or on a connection of its own.
 */
#ifndef KIT_STREAM_H
#define KIT_STREAM_H

#include "kit_transport.h"

#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * A stream, for kit_plugin::stream. It needs `send`, `want_room`, `peek` and `arm`. None of its hooks may
 * wait. A count is bytes: 0 is "not now", -EPIPE is the end, and any other negative errno value fails the
 * channel.
 *
 * The sending hooks are serialised, and so are the receiving ones. `arm` may run beside either, so it and
 * `want_room` need a lock of their own if they change one watch. No hook may raise SIGPIPE.
 */
struct kit_carrier {
    size_t hold_bytes; /**< Plain writes are gathered up to this size. With 0, each leaves at once. */

    /** Sends as much of the parts, in order, as it can. */
    ssize_t (*send)(struct kit_channel *channel, const struct iovec *parts, size_t count);
    /** Whether to call kit_stream_serve() when `send` can go on, as long as the channel is armed. */
    void (*want_room)(struct kit_channel *channel, bool wanted);

    /**
     * Gives the next bytes that have arrived, such as what one read put in the plugin's buffer. The kit takes
     * them all, so they are never shown again. They must stay until `consume` or the next `peek`.
     */
    ssize_t (*peek)(struct kit_channel *channel, const uint8_t **data);
    /** Optional: the kit has finished with what `peek` showed. */
    void (*consume)(struct kit_channel *channel);
    /** Optional: receives part of a large payload straight into its place. */
    ssize_t (*receive)(struct kit_channel *channel, uint8_t *destination, size_t bytes);

    /**
     * Whether to call kit_stream_serve() on an arrival. That is on at first, and off while callers poll, so
     * that no arrival costs a wake-up. For a descriptor, it is a kit_watch_change().
     */
    void (*arm)(struct kit_channel *channel, bool on);

    /** Optional: says how to reach this end. The server describes and then connects; the client, the reverse.
     */
    int32_t (*describe)(struct kit_channel *channel, struct kit_blob *mine);
    /**
     * Makes the plugin's own connection, and may return HCCL_E_AGAIN as kit_transport::accept may. If this is
     * NULL the stream is kit_channel::socket, for whose events the kit itself calls kit_stream_serve().
     * The kit vouches only for the blobs: check that whoever connects is the one who sent `theirs`.
     */
    int32_t (*connect)(struct kit_channel *channel, const struct kit_blob *theirs);
    /** Optional: both ends have connected. Add the connection's watch here. */
    int32_t (*start)(struct kit_channel *channel);
    /**
     * Optional: removes that watch, as the channel has failed or is being destroyed. It may be called again,
     * or without `start`. After a failure the other hooks still run, so close in kit_plugin::channel_fini.
     */
    void (*stop)(struct kit_channel *channel);
};

/**
 * For kit_watch::on_ready: receives and sends until nothing moves, or for 0.5 ms.
 * @return True if that time ran out. A level-triggered descriptor then brings the thread back by itself.
 */
bool kit_stream_serve(struct kit_channel *channel);

#ifdef __cplusplus
}
#endif

#endif
