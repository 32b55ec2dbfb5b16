/* Every reader of hccn_tool's text and of RPing's slots, on the same bytes. */
#include <stdlib.h>
#include <string.h>

#include "diag_common.h"
#include "hccn_parse.h"
#include "rping_api.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct hccn_text text = {length > 0 ? (const char *)bytes : "", length};
    const struct kit_address known = {{[10] = 0xff, 0xff, 203, 0, 113, 9}};
    struct kit_address ip;
    HcommNicDiagNeighbor neighbor;
    HcommNicDiagCounters counters;
    HcommNicDiagPath path;
    struct hccn_reply reply;

    if (hccn_judge(1, text) == HCCN_GOOD || (hccn_parse_address(text, &ip) && !kit_address_is_v4(&ip)))
        abort();
    hccn_parse_neighbor(text, &neighbor);
    if (strpbrk(neighbor.name, "\n\r\x1b") != NULL)
        abort();
    hccn_parse_counters(text, &counters);
    hccn_parse_path(text, &path);
    diag_finish_path(&path, &(HcommNicDiagAddress){"203.0.113.9"});
    if (path.hopCount > HCOMM_NIC_DIAG_MAX_HOPS ||
        (path.hopCount > 0 && !kit_diag_read_address(&path.hops[path.hopCount - 1], &ip)))
        abort();
    if (length >= sizeof(struct rping_slot) && hccn_parse_slot(bytes, &known, &reply) &&
        reply.rtt_ns > 3600 * KIT_NS_PER_S)
        abort();
    return 0;
}
