#include "counters.h"

const char *counter_name(enum counter_kind kind)
{
    static const char *const names[COUNTER_KINDS] = {"mac_tx_pfc_pkt_num", "mac_rx_pfc_pkt_num",
                                                     "roce_tx_cnp_pkt_num", "roce_rx_cnp_pkt_num"};
    return names[kind];
}

uint64_t counter_increase(uint64_t before, uint64_t after)
{
    /* More than a port can count between two readings. */
    const uint64_t plausible = UINT64_C(1) << 28;
    uint64_t wrapped = after - before;
    if (after >= before)
        return wrapped;
    if (before <= UINT32_MAX)
        wrapped &= UINT32_MAX;
    return wrapped < plausible ? wrapped : after;
}
