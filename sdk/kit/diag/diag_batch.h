/*
 * The probe engine's ledger: which packets of one `probe` call went out, and what came back.
 *
 * It does no I/O and has no lock. Packets are sent in the order of their index, a round of one to each flow
 * at a time. Times are on any one clock.
 */
#ifndef DIAG_BATCH_H
#define DIAG_BATCH_H

#include "diag_packet.h"

enum {
    DIAG_BATCH_MAX_COUNT = 10000,
    DIAG_BATCH_MIN_INTERVAL_US = 50,
    DIAG_BATCH_MAX_INTERVAL_US = 10000000,
    /* Replies are awaited this long past the timeout: a starved responder's delay is not the link's. */
    DIAG_BATCH_GRACE_MS = 250,
};

struct diag_flight {
    int64_t sent_ns;     /* just before the send call, until diag_batch_stamp() knows better */
    int64_t returned_ns; /* just after it */
    int64_t reply_ns;
    uint32_t delay_ns;
    bool sent, stamped, answered;
};

struct diag_batch {
    HcommNicDiagProbeParams params;
    const HcommNicDiagFlow *flows;
    HcommNicDiagFlowResult *results; /* a flow whose status is set is neither sent nor awaited */
    uint32_t flow_count;
    uint32_t attempted; /* packets before this index have had their turn */
    uint64_t token;
    int64_t clock_step_ns; /* how far the clock of the times was set forward meanwhile */
    struct diag_flight *flights;
    struct kit_address peers[KIT_DIAG_MAX_FLOWS];
    uint32_t awaited[KIT_DIAG_MAX_FLOWS];
    bool overflowed[KIT_DIAG_MAX_FLOWS]; /* this host dropped replies, so silence is not loss */
};

/* The arguments have passed diag_begin_probe(). NULL when out of memory. */
struct diag_batch *diag_batch_new(const HcommNicDiagProbeParams *params, const HcommNicDiagFlow *flows,
                                  uint32_t flow_count, HcommNicDiagFlowResult *results);
/* Writes the results and samples, and frees the batch. */
void diag_batch_finish(struct diag_batch *batch, HcommNicDiagSample *samples);

/* A round's first packet meets cold caches and is slower, so the flows take turns to go first. */
static inline uint32_t diag_batch_flow(const struct diag_batch *batch, uint32_t index)
{
    return (index + index / batch->flow_count) % batch->flow_count;
}

/* Writes the next packet's header. False if its flow has failed; record the attempt either way. */
bool diag_batch_next(const struct diag_batch *batch, uint8_t header[KIT_DIAG_HEADER_BYTES]);
void diag_batch_attempted(struct diag_batch *batch, bool sent, int64_t before_ns, int64_t after_ns);
/* Takes a transmit timestamp for the packet whose send call was running at that moment. */
void diag_batch_stamp(struct diag_batch *batch, uint16_t src_port, int64_t stamp_ns);
/* Takes a reply, unless it is stale, repeated, or from another address than the flow's peer. */
void diag_batch_reply(struct diag_batch *batch, const struct diag_packet *packet,
                      const struct kit_address *from, int64_t reply_ns);

/* When to send the round after the one that began at `start_ns`. */
uint64_t diag_batch_next_round_ns(const struct diag_batch *batch, uint64_t start_ns);
bool diag_batch_settled(const struct diag_batch *batch);
/* How long to wait for replies after the last round. */
uint64_t diag_batch_patience_ns(const struct diag_batch *batch);

#endif
