/*
 * One end of a channel that carries probes. It asks no more of a plugin than the core contract: any call may
 * block, regions are fixed at connect, and one of several spellings of an operation is enough.
 */
#ifndef AGENT_CHANNEL_LINK_H
#define AGENT_CHANNEL_LINK_H

#include "device.h"

enum {
    CHANNEL_MAX_PEERS = 64,                /* in each direction */
    CHANNEL_CELLS = 2 * CHANNEL_MAX_PEERS, /* those that answer come first */
    CHANNEL_AREA_BYTES = 1536,
};

/* A link's share of its endpoint's one region. A probe starts with the number of the cell that it came from.
 */
struct channel_cell {
    uint8_t in[CHANNEL_AREA_BYTES];
    uint8_t out[CHANNEL_AREA_BYTES];
};

struct channel_site {
    EndpointHandle endpoint;
    EndpointDesc desc;
    struct channel_cell *cells;
    pthread_mutex_t import_lock;
    struct channel_import *imports;
};

struct channel_link {
    struct channel_site *site;
    HcommNicDiagAddress peer;
    uint64_t generation; /* also names the channel */
    uint16_t port;
    uint16_t cell;
    uint16_t peer_cell;
    uint32_t payload_bytes;
    uint8_t traffic_class;
    uint8_t service_level;
    struct channel_import *import;
    ChannelHandle channel;
    bool ready;
    bool one_sided; /* the plugin has no notifies, so a round trip is a write or read and its fence */
};

/* Each returns an HcclResult. After any failure, only close the link. */
int32_t channel_link_import(struct channel_link *link, struct rpc_region region);
int32_t channel_link_create(struct channel_link *link, HcommSocketRole role);
/* HCCL_E_AGAIN while it is connecting. */
int32_t channel_link_poll(struct channel_link *link);
int32_t channel_link_round_trip(struct channel_link *link, uint64_t *rtt_ns);
/* Echoes one probe, or waits a second for it. */
int32_t channel_link_answer(struct channel_link *link);
void channel_link_close(struct channel_link *link);

#endif
