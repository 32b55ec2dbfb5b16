/* What the parts of the sim plugin share. */
#ifndef SIM_PLUGIN_H
#define SIM_PLUGIN_H

#include "hcomm_nic_diag.h"
#include "kit_endpoint.h"
#include "sim_world.h"

enum sim_option {
    SIM_OPTION_HOST = KIT_COMMON_OPTION_COUNT,
    SIM_OPTION_PACE_PROBES,
    SIM_OPTION_COUNT
};

extern const HcommNicOptionInfo sim_options[SIM_OPTION_COUNT];
extern const HcommNicDiagOps sim_diag_ops;

struct sim_endpoint {
    struct kit_endpoint kit;
    struct sim_world *world;
    uint32_t device;
    bool paces_probes;
    /* Under the world's lock. */
    uint64_t probe_calls;
    int responder_fd; /* -1, or a socket whose name tells other processes that this device answers */
    uint16_t responder_port;
};

#endif
