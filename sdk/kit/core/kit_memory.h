/* An endpoint's registrations, and the regions of its peers. Private to the kit. */
#ifndef KIT_MEMORY_H
#define KIT_MEMORY_H

#include "kit_descriptor.h"
#include "kit_endpoint.h"

struct kit_registration {
    struct kit_region region; /* its id is the handle */
    uint32_t descriptor_bytes;
    uint8_t descriptor[KIT_DESCRIPTOR_MAX_BYTES];
};

/* Another endpoint. Its regions are shared by all our channels to it. */
struct kit_peer {
    struct kit_list node;
    uint64_t id;
    size_t references; /* each channel, and each region */
    struct kit_regions regions;
};

/* The endpoint's slots. */
int32_t kit_memory_register(void *ctx, const CommMem *mem, const char *tag, void **handle);
int32_t kit_memory_unregister(void *ctx, void *handle);
int32_t kit_memory_export(void *ctx, void *handle, void **desc, uint32_t *desc_bytes);
int32_t kit_memory_import(void *ctx, const void *desc, uint32_t desc_bytes, CommMem *out);
int32_t kit_memory_unimport(void *ctx, const void *desc, uint32_t desc_bytes);

/* Without the lock. The first ends every registration; the second, with no channel left, every import. */
void kit_memory_unregister_all(struct kit_endpoint *endpoint);
void kit_memory_fini(struct kit_endpoint *endpoint);

/* The rest are under the reactor's lock. */
const struct kit_registration *kit_memory_find(const struct kit_endpoint *endpoint, uint64_t id);
struct kit_peer *kit_peer_acquire(struct kit_endpoint *endpoint, uint64_t id); /* NULL: no memory */
void kit_peer_release(struct kit_peer *peer);

/* Holds a region that `peer` offered in a handshake, until it is dropped. */
int32_t kit_peer_hold(struct kit_endpoint *endpoint, const struct kit_peer *peer, const uint8_t *desc,
                      size_t desc_bytes, struct kit_region **region);
void kit_peer_drop(struct kit_endpoint *endpoint, struct kit_region *region);

#endif
