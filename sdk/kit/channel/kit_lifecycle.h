/* What the kit's endpoint, channel and handshake ask of each other. Private to the kit. */
#ifndef KIT_LIFECYCLE_H
#define KIT_LIFECYCLE_H

#include "kit_channel.h"

/* Zeroed and aligned to a cache line: the kit's state, which ends at its face, then the plugin's structure.
 */
void *kit_allocate_object(size_t face_at, size_t face_bytes, size_t plugin_bytes);

int32_t kit_rendezvous_of(const struct kit_plugin *plugin, const CommAddr *comm, struct kit_address *address);

/* Without the lock. The last reference frees the endpoint. */
void kit_endpoint_release(struct kit_endpoint_state *endpoint);

/* The channel's control slots. */
int32_t kit_channel_init_slot(void *ctx);
int32_t kit_channel_destroy(void *ctx);
int32_t kit_channel_status(void *ctx, int32_t *status);

/* kit_channel_mark_failed() with a status of the caller's choosing. */
void kit_channel_end(struct kit_channel_state *channel, HcommChannelLinkStatus status, int32_t code,
                     const char *cause);

/* Under the lock. The handshake is over, and the channel takes its socket. */
void kit_channel_open(struct kit_channel_state *channel, int fd);

void kit_channel_on_tick(struct kit_timer *timer);
int32_t kit_channel_wait_notify(struct kit_channel_state *channel, uint32_t index, uint32_t timeout_s);

/* Both under the lock. Stop does nothing if there is no handshake, and keeps the channel's listener. */
int32_t kit_handshake_start(struct kit_channel_state *channel, const HcommChannelDesc *desc);
void kit_handshake_stop(struct kit_channel_state *channel);

#endif
