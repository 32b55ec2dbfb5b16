/* An endpoint's registrations, and the regions of its peers. Private to the kit. */
#ifndef KIT_MEMORY_H
#define KIT_MEMORY_H

#include "kit_descriptor.h"
#include "kit_endpoint.h"

enum kit_registration_state {
    KIT_REGISTRATION_LIVE,
    KIT_REGISTRATION_ENDING, /* a thread is unregistering it */
    KIT_REGISTRATION_STUCK,  /* that failed, and its handle is good only for another try */
};

struct kit_registration {
    struct kit_region region; /* its id is the handle */
    enum kit_registration_state state;
    uint32_t descriptor_bytes;
    uint8_t descriptor[KIT_DESCRIPTOR_MAX_BYTES];
};

/* Another endpoint. Its regions are shared by all our channels to it. */
struct kit_peer {
    struct kit_list node;
    uint64_t id;
    size_t references; /* each channel, and each region */
    struct kit_regions regions;
    /* Its regions that overlap another, numbered as they came to, and the last one's number or 0. */
    _Atomic uint64_t newest_overlap;
    struct kit_list overlapping;
    uint64_t overlaps_counted;
};

/* The endpoint's slots. */
int32_t kit_memory_register(void *ctx, const CommMem *mem, const char *tag, void **handle);
int32_t kit_memory_unregister(void *ctx, void *handle);
int32_t kit_memory_export(void *ctx, void *handle, void **desc, uint32_t *desc_bytes);
int32_t kit_memory_import(void *ctx, const void *desc, uint32_t desc_bytes, CommMem *out);
int32_t kit_memory_unimport(void *ctx, const void *desc, uint32_t desc_bytes);

/* Without the lock. The first ends every registration; the second, with no channel left, every import. */
int32_t kit_memory_unregister_all(struct kit_endpoint_state *endpoint);
void kit_memory_fini(struct kit_endpoint_state *endpoint);

/* Without the lock. Shows the peer the tokens of those overlapping regions that are new to this channel. */
int32_t kit_peer_show_overlaps(struct kit_channel_state *channel);

/* The plugin's region hooks, with the defaults for those that it lacks. */
int32_t kit_region_register(struct kit_endpoint_state *endpoint, struct kit_region *region);
void kit_region_unregister(struct kit_endpoint_state *endpoint,
                           struct kit_region *region); /* without the lock */
int32_t kit_region_import(struct kit_endpoint_state *endpoint, struct kit_region *region);
void kit_region_unimport(struct kit_endpoint_state *endpoint, struct kit_region *region);

/* The rest are under the reactor's lock. */
const struct kit_registration *kit_memory_find(const struct kit_endpoint_state *endpoint,
                                               uint64_t id); /* if live */
void kit_memory_quiesce(struct kit_endpoint_state *endpoint, const struct kit_region *region);
struct kit_peer *kit_peer_acquire(struct kit_endpoint_state *endpoint, uint64_t id); /* NULL: no memory */
void kit_peer_release(struct kit_peer *peer);

/* Holds a region that `peer` offered in a handshake, until it is dropped. */
int32_t kit_peer_hold(struct kit_endpoint_state *endpoint, const struct kit_peer *peer, const uint8_t *desc,
                      size_t desc_bytes, struct kit_region **region);
void kit_peer_drop(struct kit_endpoint_state *endpoint, struct kit_region *region);

#endif
