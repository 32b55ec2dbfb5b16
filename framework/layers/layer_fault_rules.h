/* The text of HCOMM_NIC_FAULT: rules such as "write*:error=AGAIN:nth=3", with commas between them. */
#ifndef LAYER_FAULT_RULES_H
#define LAYER_FAULT_RULES_H

#include <stdbool.h>
#include <stdint.h>

enum {
    LAYER_FAULT_MAX_RULES = 32,
    LAYER_FAULT_MAX_BYTES = 4096,
    LAYER_FAULT_MAX_DELAY_MS = 3600000,
};

struct layer_fault_rule {
    uint32_t slots; /* a bit for each enum abi_slot_id */
    int32_t error;  /* 0 only delays */
    uint64_t delay_us;
    uint64_t nth;   /* the first call struck, from 1 */
    uint64_t every; /* then one call in this many */
    uint64_t count; /* of such calls */
    uint64_t percent;
};

struct layer_fault_rules {
    uint32_t count;
    struct layer_fault_rule rules[LAYER_FAULT_MAX_RULES];
    char problem[256];
};

/* False, with `problem` set, for wrong text. */
bool layer_fault_parse(const char *text, struct layer_fault_rules *rules);

#endif
