/* Reading what hccn_tool prints and what RPing records. Plain functions of bytes, which may be anything. */
#ifndef HCCN_PARSE_H
#define HCCN_PARSE_H

#include "kit_diag.h"

struct hccn_text {
    const char *at;
    size_t length;
};

enum hccn_verdict {
    HCCN_GOOD,
    HCCN_BUSY,
    HCCN_TRACE_RUNNING,
    HCCN_BAD_DEVICE,
    HCCN_NOT_PERMITTED,
    HCCN_NO_ADDRESS,
    HCCN_LINK_DOWN,
    HCCN_FAILED,
};

/* Weighs both the exit status and the text, since the tool exits 0 after some failures. */
enum hccn_verdict hccn_judge(int exit_status, struct hccn_text output);
/* The first line that is not blank, trimmed. */
struct hccn_text hccn_first_line(struct hccn_text output);

bool hccn_parse_address(struct hccn_text output, struct kit_address *ip);
void hccn_parse_neighbor(struct hccn_text output, HcommNicDiagNeighbor *neighbor);
void hccn_parse_counters(struct hccn_text output, HcommNicDiagCounters *counters);
void hccn_parse_path(struct hccn_text output, HcommNicDiagPath *path);

/* One reply, from a slot of RPing's payload buffer. */
struct hccn_reply {
    struct kit_address peer;
    uint32_t batch_id;
    uint64_t rtt_ns;
    uint32_t delay_ns;
    bool timed; /* false when a clock was stepped */
};

/* `slot` has at least sizeof(struct rping_slot) bytes. False for an empty one, or one that is not `own`'s. */
bool hccn_parse_slot(const void *slot, const struct kit_address *own, struct hccn_reply *reply);

#endif
