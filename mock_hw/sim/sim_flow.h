/*
 * One end of a reliable byte stream over packets that may be lost, repeated or reordered.
 *
 * The receiver keeps early packets until their turn and acknowledges selectively. The sender repeats a
 * packet once a later one has been acknowledged and it is overdue; in silence it repeats only the oldest.
 * The window is fixed: congestion control is a stage's job. There is no I/O, lock or clock in here.
 */
#ifndef SIM_FLOW_H
#define SIM_FLOW_H

#include <sys/uio.h>

#include "kit_list.h"
#include "sim_settings.h"

enum {
    SIM_DATA_HEADER_BYTES = 12,
    SIM_CHECKSUM_BYTES = 8,
    SIM_ACK_BYTES = 20 + SIM_MAX_WINDOW / 8,
};

struct sim_slot {
    HcommNicPacket *original; /* NULL once it is acknowledged */
    uint64_t first_ns, latest_ns;
    uint64_t departure; /* its place among the flow's departures; 0 while a copy waits to leave */
    uint32_t attempt;
};

struct sim_flow {
    struct kit_list node; /* in its NIC */
    uint64_t id;
    uint32_t peer;
    bool starved;   /* a packet was ever lost for lack of memory */
    bool checksums; /* for an owner that cannot check the bytes itself; only a stage can change them */
    bool spoiling_reported;
    const struct sim_settings *settings;
    struct kit_packets outbox; /* for the NIC to take */

    uint64_t oldest, next;          /* the sequence numbers in the window */
    uint64_t departures, overtaken; /* the latest departure known to have arrived */
    uint64_t rtt_ns, rtt_spread_ns;
    uint64_t quiet_since_ns;
    uint64_t due_ns; /* when sim_flow_run() may have work */
    uint32_t backoff;
    uint64_t retransmits;
    struct sim_slot slots[SIM_MAX_WINDOW];

    uint64_t expected;
    uint64_t echo_sequence;
    uint32_t echo_attempt; /* 0 when no acknowledgement is owed */
    uint64_t reordered;
    struct kit_packets ready; /* payloads in order, for the reader to take */
    HcommNicPacket *early[SIM_MAX_WINDOW];
};

void sim_flow_init(struct sim_flow *flow, const struct sim_settings *settings, uint32_t peer);
void sim_flow_fini(struct sim_flow *flow);

static inline bool sim_flow_has_room(const struct sim_flow *flow)
{
    return flow->next - flow->oldest < flow->settings->window;
}

/* Takes as many bytes as the window has room for. Fewer, with room left, means that memory ran out. */
size_t sim_flow_write(struct sim_flow *flow, const struct iovec *parts, size_t count);
/* A packet from the outbox has gone onto the link, or been dropped on the way there. */
void sim_flow_departed(struct sim_flow *flow, HcommNicPacket *packet, uint64_t now_ns);
/* Takes a packet from the peer over, whatever it holds. False if it is malformed. */
bool sim_flow_arrived(struct sim_flow *flow, HcommNicPacket *packet, uint64_t now_ns);
/* Fills the outbox with the acknowledgement that is owed and the packets that are overdue. */
void sim_flow_run(struct sim_flow *flow, uint64_t now_ns);

#endif
