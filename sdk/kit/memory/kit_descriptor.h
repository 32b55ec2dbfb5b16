/* The bytes that describe a registered region to a peer. */
#ifndef KIT_DESCRIPTOR_H
#define KIT_DESCRIPTOR_H

#include "kit_regions.h"

enum {
    KIT_DESCRIPTOR_MAX_BYTES = 56 + KIT_REGION_BLOB_BYTES
};

struct kit_descriptor {
    uint32_t protocol;
    uint16_t wire_version;
    uint64_t owner_id; /* the endpoint's */
    struct kit_region region;
};

/* Returns the length. */
uint32_t kit_descriptor_encode(const struct kit_descriptor *descriptor,
                               uint8_t out[KIT_DESCRIPTOR_MAX_BYTES]);

/* NULL, or why these bytes are no descriptor. */
const char *kit_descriptor_decode(const uint8_t *bytes, size_t length, struct kit_descriptor *descriptor);

#endif
