/*
 * Carries packets to the peer's process over a stream socket, and holds them there until the fabric would
 * have delivered them. Both processes read the same monotonic clock.
 */
#ifndef SIM_WIRE_H
#define SIM_WIRE_H

#include "sim_flow.h"

enum {
    SIM_FRAME_HEADER_BYTES = 16,
    SIM_MAX_PACKET_BYTES =
        SIM_MAX_MTU_BYTES + SIM_DATA_HEADER_BYTES + SIM_CHECKSUM_BYTES + 2 * KIT_PACKET_ROOM,
    SIM_WIRE_INPUT_BYTES = 65536,
    /* Beyond these, packets are lost, as at a NIC whose host has stopped. */
    SIM_WIRE_MAX_BACKLOG_BYTES = 4 << 20,
    SIM_WIRE_MAX_ARRIVALS = 4096,
};

/* All zero is an idle wire. */
struct sim_wire {
    uint8_t *output;
    size_t output_head, output_tail, output_capacity;
    struct kit_packets arrivals; /* by the time they are due, which is their tag */
    uint32_t arrival_count;
    size_t input_bytes;
    uint8_t input[SIM_WIRE_INPUT_BYTES];
};

void sim_wire_fini(struct sim_wire *wire);

/* Copies a packet to the output. False if it is lost. */
bool sim_wire_put(struct sim_wire *wire, const HcommNicPacket *packet, uint64_t due_ns);
/* Sends what the socket takes. True if some is left. */
bool sim_wire_flush(struct sim_wire *wire, int fd);

/* Reads what is there. Returns the bytes, or -EPIPE at the end, -EPROTO for a bad frame, or another -errno.
 */
int sim_wire_receive(struct sim_wire *wire, int fd);
/* Turns the whole frames in `input` into arrivals. False for a bad one. */
bool sim_wire_parse(struct sim_wire *wire);
/* When the first arrival is due, or KIT_STAGE_NEVER. */
uint64_t sim_wire_due_ns(const struct sim_wire *wire);
/* An arrival that is due, or NULL. */
HcommNicPacket *sim_wire_take(struct sim_wire *wire, uint64_t now_ns);

#endif
