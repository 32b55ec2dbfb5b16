/* What the parts of the sim plugin share. */
#ifndef SIM_PLUGIN_H
#define SIM_PLUGIN_H

#include "sim_port.h"

#define SIM_OPTION_PREFIX "HCOMM_NIC_SIM_"

enum sim_option {
    SIM_OPTION_HOST,
    SIM_OPTION_PACE_PROBES,
    SIM_OPTION_COUNT
};

extern const HcommNicOptionInfo sim_options[SIM_OPTION_COUNT];
extern const struct kit_diag_backend sim_diag;
extern const struct kit_transport sim_transport;

struct sim_endpoint {
    struct kit_endpoint kit;
    struct sim_world *world;
    uint32_t device;
    struct sim_port *port;
    struct sim_port *client_port; /* the same, but on loopback a far device: channels cross the fabric */
    bool paces_probes;
    /* Under the world's lock. */
    uint64_t probe_calls;
    int responder_fd; /* -1, or a socket whose name tells other processes that this device answers */
    uint16_t responder_port;
};

int32_t sim_channel_init(struct kit_channel *base, const HcommChannelDesc *desc);
void sim_channel_fini(struct kit_channel *base);

#endif
