/* The OFFER message: the transport's blob, then the regions that the channel offers. Private to the kit. */
#ifndef KIT_OFFER_H
#define KIT_OFFER_H

#include "kit_channel.h"
#include "kit_link.h"

/* Registrations by id. One that has ended by the time of the offer is left out. */
struct kit_offered {
    bool all;
    size_t count;
    uint64_t *ids;
};

/* All under the reactor's lock. They log their errors. */
int32_t kit_offered_init(struct kit_offered *offered, const struct kit_endpoint_state *endpoint,
                         const HcommChannelDesc *desc);
int32_t kit_offer_send(struct kit_channel_state *channel, const struct kit_offered *offered,
                       struct kit_link *link);
/* Holds the regions. The caller closes the blob's descriptor, whatever the result. */
int32_t kit_offer_take(struct kit_channel_state *channel, struct kit_link *link, struct kit_blob *theirs);

#endif
