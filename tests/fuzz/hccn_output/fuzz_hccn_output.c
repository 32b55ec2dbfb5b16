/* Every reader of hccn_tool's text and of RPing's slots, on the same bytes. */
#include <stdlib.h>
#include <string.h>

#include "hccn_parse.h"
#include "rping_api.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct hccn_text text = {length > 0 ? (const char *)bytes : "", length};
    const struct diag_ip known = {AF_INET, {203, 0, 113, 9}};
    struct diag_ip ip;
    HcommNicDiagNeighbor neighbor;
    HcommNicDiagCounters counters;
    HcommNicDiagPath path;
    struct hccn_reply reply;

    if (hccn_judge(1, text) == HCCN_GOOD || (hccn_parse_address(text, &ip) && ip.family != AF_INET))
        abort();
    hccn_parse_neighbor(text, &neighbor);
    if (strpbrk(neighbor.name, "\n\r\x1b") != NULL)
        abort();
    hccn_parse_counters(text, &counters);
    hccn_parse_path(text, &known, &path);
    if (path.hopCount > HCOMM_NIC_DIAG_MAX_HOPS ||
        (path.hopCount > 0 && !diag_ip_from_address(&path.hops[path.hopCount - 1], &ip)))
        abort();
    if (length >= sizeof(struct rping_slot) && hccn_parse_slot(bytes, &known, &reply) &&
        reply.rtt_ns > 3600 * DIAG_NS_PER_S)
        abort();
    return 0;
}
