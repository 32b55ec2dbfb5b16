/* One device's RPing context, which is also its responder, and the peers that it keeps connected. */
#ifndef HCCN_PROBE_H
#define HCCN_PROBE_H

#include "hccn_batch.h"

enum {
    HCCN_REMEMBERED_PEERS = 256,
};

struct hccn_peer {
    struct kit_address ip;
    HcommNicDiagFlow flow; /* as it was connected */
    uint32_t payload_bytes;
    bool connected;
    bool known;   /* it has been connected at some time */
    bool silent;  /* its latest probe had no reply */
    bool stalled; /* the latest attempt to connect timed out */
    uint64_t tried_ns;
    uint64_t used; /* the number of the latest wave that wanted it */
};

struct hccn_prober {
    uint32_t device, connect_timeout_ms, reply_tc, reply_sl;
    int32_t fixed_logical_id; /* -1 to ask CANN */

    pthread_mutex_t lock; /* everything below, and every RPing call */
    struct hccn_context context;
    uint32_t logical_id;
    uint16_t port;
    HcommNicDiagAddress own_text;
    uint64_t waves;
    struct hccn_peer peers[HCCN_REMEMBERED_PEERS];
};

int32_t hccn_prober_start(struct hccn_prober *prober, const struct kit_address *own, uint16_t port);
void hccn_prober_stop(struct hccn_prober *prober);
int32_t hccn_prober_probe(struct hccn_prober *prober, const HcommNicDiagProbeParams *params,
                          const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                          HcommNicDiagSample *samples);

#endif
