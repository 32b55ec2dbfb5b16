/* Cumulative PFC and CNP counters, and their increase from one reading to the next. */
#ifndef MONITOR_COUNTERS_H
#define MONITOR_COUNTERS_H

#include <stdbool.h>
#include <stdint.h>

enum counter_kind {
    COUNTER_TX_PFC,
    COUNTER_RX_PFC,
    COUNTER_TX_CNP,
    COUNTER_RX_CNP,
    COUNTER_KINDS,
};

struct counter_reading {
    uint32_t device;
    bool valid;
    double time_s; /* Unix time */
    uint64_t values[COUNTER_KINDS];
};

/* Upstream's name, such as "mac_tx_pfc_pkt_num". */
const char *counter_name(enum counter_kind kind);

/* A fall from near the top of 32 or 64 bits to near zero is a wrap; any other fall is a reset to zero. */
uint64_t counter_increase(uint64_t before, uint64_t after);

#endif
