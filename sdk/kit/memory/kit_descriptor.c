#include "kit_descriptor.h"

#include "kit_base.h"
#include "kit_hash.h"

enum {
    MAGIC = 0x484e4d32, /* "HNM2" */
    AT_PROTOCOL = 4,
    AT_WIRE_VERSION = 8,
    AT_BLOB_BYTES = 10,
    AT_CHECKSUM = 12,
    AT_OWNER = 16,
    AT_ID = 24,
    AT_START = 32,
    AT_BYTES = 40,
    AT_GRANT = 48, /* the rights, above the token */
    AT_BLOB = 56,
};

/* FNV-1a. The application carries these bytes by its own means, and this catches its accidents. */
static uint32_t checksum(const uint8_t *bytes, size_t length)
{
    return kit_fnv32(kit_fnv32(KIT_FNV32_START, bytes, AT_CHECKSUM), bytes + AT_OWNER, length - AT_OWNER);
}

uint32_t kit_descriptor_encode(const struct kit_descriptor *descriptor, uint8_t out[KIT_DESCRIPTOR_MAX_BYTES])
{
    const struct kit_region *region = &descriptor->region;
    const uint32_t length = (uint32_t)AT_BLOB + region->blob_bytes;

    kit_put32(out, MAGIC);
    kit_put32(out + AT_PROTOCOL, descriptor->protocol);
    kit_put16(out + AT_WIRE_VERSION, descriptor->wire_version);
    kit_put16(out + AT_BLOB_BYTES, region->blob_bytes);
    kit_put64(out + AT_OWNER, descriptor->owner_id);
    kit_put64(out + AT_ID, region->id);
    kit_put64(out + AT_START, region->start);
    kit_put64(out + AT_BYTES, region->bytes);
    kit_put64(out + AT_GRANT, (uint64_t)region->rights << KIT_TOKEN_BITS | region->token);
    memcpy(out + AT_BLOB, region->blob, region->blob_bytes);
    kit_put32(out + AT_CHECKSUM, checksum(out, length));
    return length;
}

const char *kit_descriptor_decode(const uint8_t *bytes, size_t length, struct kit_descriptor *descriptor)
{
    if (length >= AT_PROTOCOL && kit_get32(bytes) != MAGIC)
        return "it was not exported by this kind and release of plugin";
    if (length < AT_BLOB)
        return "it is too short";
    const uint16_t blob_bytes = kit_get16(bytes + AT_BLOB_BYTES);
    if (blob_bytes > KIT_REGION_BLOB_BYTES || length != (size_t)AT_BLOB + blob_bytes)
        return "its length is not the exported one";
    if (kit_get32(bytes + AT_CHECKSUM) != checksum(bytes, length))
        return "it was changed after the export";

    *descriptor = (struct kit_descriptor){
        .protocol = kit_get32(bytes + AT_PROTOCOL),
        .wire_version = kit_get16(bytes + AT_WIRE_VERSION),
        .owner_id = kit_get64(bytes + AT_OWNER),
        .region = {.start = kit_get64(bytes + AT_START),
                   .bytes = kit_get64(bytes + AT_BYTES),
                   .id = kit_get64(bytes + AT_ID),
                   .token = kit_get64(bytes + AT_GRANT) & KIT_TOKEN_MASK,
                   .rights = kit_get16(bytes + AT_GRANT),
                   .blob_bytes = blob_bytes},
    };
    memcpy(descriptor->region.blob, bytes + AT_BLOB, blob_bytes);
    if (descriptor->region.bytes == 0 || descriptor->region.bytes > UINT64_MAX - descriptor->region.start)
        return "its range is empty or wraps";
    return NULL;
}
