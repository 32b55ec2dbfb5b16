/* The probe packet, the same over UDP and over a back end's own datagrams. docs/diagnostics.md has the
 * layout. */
#ifndef DIAG_PACKET_H
#define DIAG_PACKET_H

#include "diag_common.h"

enum {
    DIAG_PACKET_MAX_BYTES = KIT_DIAG_HEADER_BYTES + KIT_DIAG_MAX_PAYLOAD_BYTES,
};

/* A question is odd, and its answer is the next number. Answers are never answered. */
enum diag_packet_kind {
    DIAG_PACKET_PROBE = 1,
    DIAG_PACKET_PROBE_REPLY = 2,
    DIAG_PACKET_TRACE = 3,
    DIAG_PACKET_TRACE_REPLY = 4,
    DIAG_PACKET_LOOKUP = 5,
    DIAG_PACKET_LOOKUP_REPLY = 6,
};

struct diag_packet {
    enum diag_packet_kind kind;
    uint8_t traffic_class; /* for the reply, whatever the switches did to the request's */
    uint64_t token;        /* random for each batch or trace, so that stale answers are ignored */
    uint32_t index;        /* the packet's place in its batch, or a trace's hop limit */
    uint32_t value;        /* a probe's source port; its reply's delay in ns; a lookup reply's offer */
    uint8_t service_level; /* for the reply */
};

void diag_packet_write(const struct diag_packet *packet, uint8_t bytes[KIT_DIAG_HEADER_BYTES]);
bool diag_packet_read(const uint8_t *bytes, size_t length, struct diag_packet *packet);

/* Turns a question into its answer in place, which keeps its length. False if it deserves none. */
bool diag_packet_answer(uint8_t *bytes, size_t length, int64_t delay_ns, uint32_t offer);

uint64_t diag_packet_token(void);

#endif
