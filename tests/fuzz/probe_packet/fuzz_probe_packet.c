/* An answer is never answered, and no reply makes a batch count more than it sent. */
#include <stdlib.h>
#include <string.h>

#include "diag_batch.h"

enum {
    COUNT = 4
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct diag_packet packet;
    if (!diag_packet_read(bytes, length, &packet))
        return 0;
    uint8_t copy[DIAG_PACKET_MAX_BYTES];
    memcpy(copy, bytes, length);
    diag_packet_answer(copy, length, 1, 1);
    if (diag_packet_answer(copy, length, 1, 1))
        abort();

    const HcommNicDiagFlow flow = {.peer = {"192.0.2.1"}};
    HcommNicDiagFlowResult result = {0};
    HcommNicDiagSample samples[COUNT];
    struct diag_batch *batch =
        diag_batch_new(&(HcommNicDiagProbeParams){.count = COUNT, .timeoutUs = 100}, &flow, 1, &result);
    if (batch == NULL)
        return 0;
    batch->token = packet.token;
    for (int i = 0; i < COUNT; i++) {
        diag_batch_attempted(batch, true, 0, 0);
        diag_batch_reply(batch, &packet, &batch->peers[0], 200000);
    }
    diag_batch_finish(batch, samples);
    if (result.sent > COUNT || result.received + result.late > 1)
        abort();
    return 0;
}
