/* Pinging the targets that RPing is connected to, and recovering the time of each packet. */
#ifndef HCCN_BATCH_H
#define HCCN_BATCH_H

#include "hccn_cann.h"
#include "kit_diag.h"

/* The size that is known to work on hardware. It holds 99 replies. */
#define HCCN_BUFFER_BYTES 204800U

struct hccn_context {
    const struct hccn_cann *cann;
    void *handle; /* NULL while there is no responder */
    struct kit_address own;
    /* The payload buffer cannot be read, so each batch is one packet a target and its average is the time. */
    bool singly;
};

/* Every target that the context has, since a batch goes to them all. */
struct hccn_wave {
    uint32_t count;
    struct rping_target targets[RPING_MAX_TARGETS];
    struct kit_address peers[RPING_MAX_TARGETS];
    HcommNicDiagSample *samples[RPING_MAX_TARGETS]; /* each has params->count entries */
};

int32_t hccn_batch_run(struct hccn_context *context, struct hccn_wave *wave,
                       const HcommNicDiagProbeParams *params);

#endif
