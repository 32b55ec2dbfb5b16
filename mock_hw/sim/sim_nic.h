/*
 * One simulated NIC: its flows, its pipeline and its send queue. The plugin drives it by the real clock and
 * hcomm-sim by a virtual one; each moves the packets that it gives up across the fabric.
 */
#ifndef SIM_NIC_H
#define SIM_NIC_H

#include "sim_flow.h"

enum {
    SIM_DEFAULT_ENTROPY = 49152,
    SIM_MAX_QUEUED_CONTROLS = 4096,
    SIM_FRAMING_BYTES = 58, /* Ethernet, IP, UDP and checksums: they take time on a link too */
};

struct sim_nic {
    const struct fabric *fabric;
    struct kit_pipeline *pipeline;
    uint32_t device;
    uint64_t now_ns;
    uint64_t last_flow_id;
    struct kit_list flows;
    struct kit_packets urgent, bulk; /* acknowledgements and control packets go before data */
    uint32_t queued_controls;
    uint64_t tx_packets, rx_packets;
    uint64_t tx_refused, rx_refused; /* dropped by a stage, or with a bad route or header */
    bool warned;
};

/* False, with @error, if a stage refuses its parameters. Call sim_nic_fini() only after a success. */
bool sim_nic_init(struct sim_nic *nic, const struct sim_settings *settings, const struct fabric *fabric,
                  uint32_t device, uint64_t now_ns, struct fabric_error *error);
void sim_nic_fini(struct sim_nic *nic);

void sim_nic_open(struct sim_nic *nic, struct sim_flow *flow);
void sim_nic_close(struct sim_nic *nic, struct sim_flow *flow, uint64_t now_ns);

/* Takes over a packet of the flow that has crossed the fabric. */
void sim_nic_arrive(struct sim_nic *nic, const struct sim_flow *flow, HcommNicPacket *packet,
                    uint64_t now_ns);
/* Runs what is due, and puts the flows' new packets through the pipeline. */
void sim_nic_run(struct sim_nic *nic, uint64_t now_ns);
/* When to run it again if nothing happens first, or KIT_STAGE_NEVER. */
uint64_t sim_nic_due_ns(const struct sim_nic *nic);

static inline bool sim_nic_has_output(const struct sim_nic *nic)
{
    return nic->urgent.head != NULL || nic->bulk.head != NULL;
}

/* Gives up the next packet for the link, with its flow and its path; NULL if there is none. */
HcommNicPacket *sim_nic_depart(struct sim_nic *nic, uint64_t now_ns, struct sim_flow **flow,
                               struct fabric_path *path);

#endif
