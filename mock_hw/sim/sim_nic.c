#include "sim_nic.h"

#include <stdio.h>

#include "kit_base.h"

static struct sim_flow *find_flow(const struct sim_nic *nic, uint64_t id)
{
    KIT_LIST_EACH (node, &nic->flows) {
        struct sim_flow *flow = KIT_CONTAINER(node, struct sim_flow, node);
        if (flow->id == id)
            return flow;
    }
    return NULL;
}

static void transmit(void *owner, HcommNicPacket *packet)
{
    struct sim_nic *nic = owner;

    /* The window bounds the transport's own packets, but a stage may send faster than the link for ever. */
    if (packet->kind == HCOMM_NIC_PACKET_CONTROL && nic->queued_controls == SIM_MAX_QUEUED_CONTROLS) {
        nic->tx_refused++;
        kit_packet_free(packet);
        return;
    }
    nic->queued_controls += packet->kind == HCOMM_NIC_PACKET_CONTROL;
    kit_packets_append(packet->kind == HCOMM_NIC_PACKET_DATA ? &nic->bulk : &nic->urgent, packet);
}

static void deliver(void *owner, HcommNicPacket *packet)
{
    struct sim_nic *nic = owner;
    struct sim_flow *flow = find_flow(nic, packet->flow);

    if (flow == NULL)
        kit_packet_free(packet);
    else if (!sim_flow_arrived(flow, packet, nic->now_ns))
        nic->rx_refused++;
}

static void dropped(void *owner, HcommNicPacket *packet, bool outgoing)
{
    struct sim_nic *nic = owner;
    struct sim_flow *flow = find_flow(nic, packet->flow);

    if (flow != NULL && outgoing) {
        sim_flow_departed(flow, packet, nic->now_ns);
        nic->tx_refused++;
    } else if (flow != NULL) {
        nic->rx_refused++;
    }
    kit_packet_free(packet);
}

static void label(const struct sim_nic *nic, const struct sim_flow *flow, HcommNicPacket *packet)
{
    packet->flow = flow->id;
    packet->source = nic->device;
    packet->destination = flow->peer;
    packet->entropy = SIM_DEFAULT_ENTROPY;
}

static bool address(void *owner, HcommNicPacket *packet)
{
    const struct sim_flow *flow = find_flow(owner, packet->flow);
    if (flow != NULL)
        label(owner, flow, packet);
    return flow != NULL;
}

#define IMPOSSIBLE(...) (snprintf(why, why_size, __VA_ARGS__), HCOMM_NIC_ROUTE_IMPOSSIBLE)

static HcommNicRouteCheck check_route(void *owner, uint32_t destination, const uint32_t *hops,
                                      uint32_t hop_count, char *why, uint32_t why_size)
{
    const struct sim_nic *nic = owner;
    const struct fabric *fabric = nic->fabric;

    if (destination >= fabric_device_count(fabric))
        return IMPOSSIBLE("there is no device %u; they run from 0 to %u", destination,
                          fabric_device_count(fabric) - 1);
    for (uint32_t i = 0; i < hop_count; i++) {
        if (hops[i] >= fabric_switch_count(fabric))
            return IMPOSSIBLE("there is no switch %u; they run from 0 to %u", hops[i],
                              fabric_switch_count(fabric) - 1);
        if (i > 0 && fabric_link_between(fabric, hops[i - 1], hops[i]) == FABRIC_NONE)
            return IMPOSSIBLE("no cable joins switch %u and switch %u", hops[i - 1], hops[i]);
    }
    if (hops[hop_count - 1] != fabric_device_switch(fabric, destination))
        return IMPOSSIBLE("it ends at switch %u, but device %u is plugged into switch %u",
                          hops[hop_count - 1], destination, fabric_device_switch(fabric, destination));
    if (hops[0] == fabric_device_switch(fabric, nic->device))
        return HCOMM_NIC_ROUTE_USABLE;
    if (!fabric_switch_has_device(fabric, hops[0]))
        return IMPOSSIBLE("it starts at switch %u, which has no device", hops[0]);
    return HCOMM_NIC_ROUTE_ELSEWHERE;
}

bool sim_nic_init(struct sim_nic *nic, const struct sim_settings *settings, const struct fabric *fabric,
                  uint32_t device, uint64_t now_ns, struct fabric_error *error)
{
    static const struct kit_pipeline_owner ends = {transmit, deliver, dropped, address, check_route};
    const struct kit_pipeline_config config = {
        settings->stages, settings->stage_count, device, fabric_seed(fabric), now_ns, &ends, nic};
    struct kit_stage_error refusal;

    *nic = (struct sim_nic){.fabric = fabric, .device = device, .now_ns = now_ns};
    kit_list_init(&nic->flows);
    nic->pipeline = kit_pipeline_create(&config, &refusal);
    if (nic->pipeline == NULL)
        snprintf(error->text, sizeof error->text, "network.stages: %s", refusal.text);
    return nic->pipeline != NULL;
}

void sim_nic_fini(struct sim_nic *nic)
{
    kit_pipeline_destroy(nic->pipeline);
    kit_packets_free(&nic->urgent);
    kit_packets_free(&nic->bulk);
}

void sim_nic_open(struct sim_nic *nic, struct sim_flow *flow)
{
    flow->id = ++nic->last_flow_id;
    kit_list_append(&nic->flows, &flow->node);
}

void sim_nic_close(struct sim_nic *nic, struct sim_flow *flow, uint64_t now_ns)
{
    nic->now_ns = now_ns;
    kit_list_remove(&flow->node);
    kit_pipeline_close_flow(nic->pipeline, flow->id, now_ns);
}

void sim_nic_arrive(struct sim_nic *nic, const struct sim_flow *flow, HcommNicPacket *packet, uint64_t now_ns)
{
    nic->now_ns = now_ns;
    nic->rx_packets++;
    packet->flow = flow->id;
    packet->source = flow->peer;
    packet->destination = nic->device;
    packet->hopCount = 0;
    kit_pipeline_receive(nic->pipeline, packet, now_ns);
}

void sim_nic_run(struct sim_nic *nic, uint64_t now_ns)
{
    nic->now_ns = now_ns;
    kit_pipeline_tick(nic->pipeline, now_ns);
    KIT_LIST_EACH (node, &nic->flows)
        sim_flow_run(KIT_CONTAINER(node, struct sim_flow, node), now_ns);
    /* A packet of each flow in turn. */
    for (bool more = true; more;) {
        more = false;
        KIT_LIST_EACH (node, &nic->flows) {
            struct sim_flow *flow = KIT_CONTAINER(node, struct sim_flow, node);
            HcommNicPacket *packet = kit_packets_take(&flow->outbox);
            if (packet == NULL)
                continue;
            label(nic, flow, packet);
            kit_pipeline_send(nic->pipeline, packet, now_ns);
            more = true;
        }
    }
}

uint64_t sim_nic_due_ns(const struct sim_nic *nic)
{
    uint64_t due_ns = kit_pipeline_due_ns(nic->pipeline);

    KIT_LIST_EACH (node, &nic->flows) {
        const struct sim_flow *flow = KIT_CONTAINER(node, struct sim_flow, node);
        due_ns = flow->due_ns < due_ns ? flow->due_ns : due_ns;
    }
    return due_ns;
}

static bool find_path(struct sim_nic *nic, const struct sim_flow *flow, const HcommNicPacket *packet,
                      struct fabric_path *path)
{
    if (packet->hopCount == 0) {
        fabric_route(nic->fabric,
                     (struct fabric_flow){nic->device, flow->peer, packet->entropy, FABRIC_ROCE_PORT}, path);
        return true;
    }
    if (fabric_route_through(nic->fabric, nic->device, flow->peer, packet->hops, packet->hopCount, path))
        return true;
    if (!nic->warned)
        kit_log(
            HCOMM_NIC_LOG_ERROR,
            "a stage gave a route that does not lead from device %u to device %u; such packets are dropped",
            nic->device, flow->peer);
    nic->warned = true;
    nic->tx_refused++;
    return false;
}

HcommNicPacket *sim_nic_depart(struct sim_nic *nic, uint64_t now_ns, struct sim_flow **flow,
                               struct fabric_path *path)
{
    while (sim_nic_has_output(nic)) {
        HcommNicPacket *packet = kit_packets_take(nic->urgent.head != NULL ? &nic->urgent : &nic->bulk);
        nic->queued_controls -= packet->kind == HCOMM_NIC_PACKET_CONTROL;
        *flow = find_flow(nic, packet->flow);
        if (*flow != NULL) {
            sim_flow_departed(*flow, packet, now_ns);
            if (find_path(nic, *flow, packet, path)) {
                nic->tx_packets++;
                return packet;
            }
        }
        kit_packet_free(packet);
    }
    return NULL;
}
