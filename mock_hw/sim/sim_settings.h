/* What a fabric file says about its NICs: "network.nic" and "network.stages". */
#ifndef SIM_SETTINGS_H
#define SIM_SETTINGS_H

#include "fabric.h"
#include "kit_stage.h"

enum {
    SIM_MAX_MTU_BYTES = 9000,
    SIM_MAX_WINDOW = 256,
};

struct sim_settings {
    uint32_t mtu_bytes; /* of payload */
    uint32_t window;    /* packets of one flow that may be unacknowledged */
    uint64_t retransmit_ns;
    uint32_t stage_count;
    struct kit_stage stages[KIT_MAX_STAGES];
};

/* Loads the stages too. Call sim_settings_free() whatever it returns. */
bool sim_settings_read(struct sim_settings *settings, struct fabric *fabric, struct fabric_error *error);
void sim_settings_free(struct sim_settings *settings);

#endif
