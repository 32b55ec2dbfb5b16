/* u32 blob length, the blob, u32 region count, and for each region a u16 length and its descriptor. */
#include "kit_offer.h"

#include <stdlib.h>

#include "kit_base.h"
#include "kit_memory.h"

int32_t kit_offered_init(struct kit_offered *offered, const struct kit_endpoint_state *endpoint,
                         const HcommChannelDesc *desc)
{
    uint8_t all; /* as a byte, since a caller may have left it 0xFF */
    memcpy(&all, &desc->exchangeAllMems, sizeof all);
    offered->all = all != 0;
    if (offered->all || desc->memHandleNum == 0)
        return HCCL_SUCCESS;
    if (desc->memHandles == NULL)
        return KIT_ERROR(HCCL_E_PTR, "memHandles is NULL, but memHandleNum is %u", desc->memHandleNum);
    if (desc->memHandleNum > KIT_MAX_REGIONS)
        return KIT_ERROR(HCCL_E_PARA, "memHandleNum is %u: the most is %d", desc->memHandleNum,
                         KIT_MAX_REGIONS);
    offered->ids = calloc(desc->memHandleNum, sizeof offered->ids[0]);
    if (offered->ids == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for a channel");
    for (uint32_t i = 0; i < desc->memHandleNum; i++) {
        offered->ids[i] = (uintptr_t)desc->memHandles[i];
        if (kit_memory_find(endpoint, offered->ids[i]) == NULL)
            return KIT_ERROR(HCCL_E_NOT_FOUND, "memHandles[%u] is not registered with this endpoint", i);
    }
    offered->count = desc->memHandleNum;
    return HCCL_SUCCESS;
}

/* Returns the length of the regions' part, and writes it unless `out` is NULL. */
static size_t put_regions(const struct kit_endpoint_state *endpoint, const struct kit_offered *offered,
                          uint8_t *out)
{
    const size_t candidates = offered->all ? endpoint->registration_count : offered->count;
    size_t at = sizeof(uint32_t);
    uint32_t count = 0;

    for (size_t i = 0; i < candidates; i++) {
        const struct kit_registration *registration =
            offered->all ? endpoint->registrations[i] : kit_memory_find(endpoint, offered->ids[i]);
        if (registration == NULL || registration->state != KIT_REGISTRATION_LIVE)
            continue;
        if (out != NULL) {
            kit_put16(out + at, (uint16_t)registration->descriptor_bytes);
            memcpy(out + at + sizeof(uint16_t), registration->descriptor, registration->descriptor_bytes);
        }
        at += sizeof(uint16_t) + registration->descriptor_bytes;
        count++;
    }
    if (out != NULL)
        kit_put32(out, count);
    return at;
}

int32_t kit_offer_send(struct kit_channel_state *channel, const struct kit_offered *offered,
                       struct kit_link *link)
{
    struct kit_blob mine = {.fd = -1};
    const int32_t result =
        channel->transport->offer != NULL ? channel->transport->offer(&channel->face, &mine) : HCCL_SUCCESS;
    link->out_fd = mine.fd;
    if (result != HCCL_SUCCESS)
        return result;
    if (mine.bytes > sizeof mine.data)
        return KIT_ERROR(HCCL_E_INTERNAL, "an offer has %u bytes: the most is %d", mine.bytes,
                         KIT_BLOB_BYTES);

    const size_t regions_at = sizeof(uint32_t) + mine.bytes;
    uint8_t *body =
        kit_link_queue(link, KIT_MESSAGE_OFFER, regions_at + put_regions(channel->endpoint, offered, NULL));
    if (body == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for the handshake");
    kit_put32(body, mine.bytes);
    memcpy(body + sizeof(uint32_t), mine.data, mine.bytes);
    put_regions(channel->endpoint, offered, body + regions_at);
    return HCCL_SUCCESS;
}

static int32_t malformed(void)
{
    return KIT_ERROR(HCCL_E_PARA, "the peer's offer is malformed");
}

static int32_t hold_regions(struct kit_channel_state *channel, const uint8_t *at, const uint8_t *end)
{
    const uint32_t count = kit_get32(at);
    at += sizeof count;
    if (count > KIT_MAX_REGIONS)
        return malformed();
    channel->offered = calloc((size_t)count + 1, sizeof(struct kit_region *));
    if (channel->offered == NULL)
        return KIT_ERROR(HCCL_E_MEMORY, "no memory for the peer's regions");
    while (channel->offered_count < count) {
        if (end - at < (ptrdiff_t)sizeof(uint16_t))
            return malformed();
        const uint16_t bytes = kit_get16(at);
        at += sizeof bytes;
        if (end - at < bytes)
            return malformed();
        const int32_t result = kit_peer_hold(channel->endpoint, channel->peer, at, bytes,
                                             &channel->offered[channel->offered_count]);
        if (result != HCCL_SUCCESS)
            return result;
        channel->offered_count++;
        at += bytes;
    }
    return at == end ? HCCL_SUCCESS : malformed();
}

int32_t kit_offer_take(struct kit_channel_state *channel, struct kit_link *link, struct kit_blob *theirs)
{
    *theirs = (struct kit_blob){.fd = link->received_fd};
    link->received_fd = -1;
    if (link->body_bytes < 2 * sizeof(uint32_t))
        return malformed();
    theirs->bytes = kit_get32(link->body);
    if (theirs->bytes > sizeof theirs->data || theirs->bytes > link->body_bytes - 2 * sizeof(uint32_t))
        return malformed();
    const uint8_t *blob = link->body + sizeof(uint32_t);
    memcpy(theirs->data, blob, theirs->bytes);
    return hold_regions(channel, blob + theirs->bytes, link->body + link->body_bytes);
}
