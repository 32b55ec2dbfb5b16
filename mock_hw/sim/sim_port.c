#include "sim_port.h"

#include <stdio.h>
#include <stdlib.h>

#include "sim_queue.h"

enum {
    BURST_PACKETS = 4 /* a NIC runs this far ahead of its link, since timers are coarser than packets */
};

static struct sim_channel *channel_of(struct kit_list *node)
{
    return KIT_CONTAINER(node, struct sim_channel, flow.node);
}

void sim_channel_close(struct sim_channel *channel)
{
    if (!channel->open)
        return;
    channel->open = false;
    channel->port->retransmits += channel->flow.retransmits;
    sim_nic_close(&channel->port->nic, &channel->flow, kit_now_ns());
}

static void on_timer(struct kit_timer *timer)
{
    struct sim_port *port = KIT_CONTAINER(timer, struct sim_port, timer);

    pthread_mutex_lock(&port->world->lock);
    KIT_LIST_EACH (node, &port->nic.flows)
        if (atomic_load(&channel_of(node)->stream.channel.status) >= HCOMM_CHANNEL_STATUS_FAILED)
            sim_channel_close(channel_of(node));
    sim_port_pump(port, NULL);
    KIT_LIST_EACH (node, &port->nic.flows) {
        struct kit_channel_state *channel = &channel_of(node)->stream.channel;
        if (!sim_channel_has_news(channel_of(node)))
            continue;
        pthread_mutex_unlock(&port->world->lock);
        channel->transport->poll(&channel->face);
        pthread_mutex_lock(&port->world->lock);
    }
    pthread_mutex_unlock(&port->world->lock);
}

static struct sim_port *create(struct sim_world *world, uint32_t device, struct fabric_error *error)
{
    struct sim_port *port = calloc(1, sizeof *port);

    snprintf(error->text, sizeof error->text, "out of memory for a NIC");
    if (port == NULL ||
        !sim_nic_init(&port->nic, &world->settings, world->fabric, device, kit_now_ns(), error)) {
        free(port);
        return NULL;
    }
    port->world = world;
    port->random = fabric_seed(world->fabric) * FABRIC_MAX_DEVICES + device;
    kit_timer_init(&port->timer, on_timer);
    kit_list_append(&world->ports, &port->node);
    return port;
}

struct sim_port *sim_port_acquire(struct sim_world *world, uint32_t device, struct fabric_error *error)
{
    struct sim_port *port = NULL;

    pthread_mutex_lock(&world->lock);
    KIT_LIST_EACH (node, &world->ports)
        if (KIT_CONTAINER(node, struct sim_port, node)->nic.device == device)
            port = KIT_CONTAINER(node, struct sim_port, node);
    if (port == NULL)
        port = create(world, device, error);
    if (port != NULL)
        port->references++;
    pthread_mutex_unlock(&world->lock);
    return port;
}

void sim_port_release(struct sim_port *port)
{
    struct sim_world *world = port->world;

    pthread_mutex_lock(&world->lock);
    if (--port->references == 0) {
        kit_list_remove(&port->node);
        sim_nic_fini(&port->nic);
        free(port);
    }
    pthread_mutex_unlock(&world->lock);
}

/*
 * A packet's delay, or -1 if it is lost. No process plays the switches, so it joins every queue of its path
 * as it leaves. Those queues then drain side by side, and it waits for the longest.
 */
static int64_t cross_fabric(struct sim_port *port, const struct fabric_path *path, uint32_t bytes,
                            uint64_t now_ns, int64_t fabric_ns)
{
    struct sim_world *world = port->world;
    struct fabric_conditions conditions = {0};
    int64_t longest_ns = 0;

    for (uint32_t i = 0; i < path->length && conditions.loss < 1; i++) {
        const struct fabric_link link = fabric_link(world->fabric, path->links[i]);
        const int64_t wait_ns =
            sim_queue_admit(&world->sharing.idle_ns[path->links[i]], &link, bytes, now_ns);
        if (wait_ns < 0)
            return -1;
        longest_ns = wait_ns > longest_ns ? wait_ns : longest_ns;
        fabric_add_link(world->fabric, path->links[i], fabric_ns, bytes, &conditions);
    }
    const int64_t delay_ns = fabric_sample_ns(world->fabric, &conditions, &port->random);
    return delay_ns < 0 ? -1 : longest_ns + delay_ns;
}

/* Returns when the link will take more, or KIT_STAGE_NEVER if nothing is left. */
static uint64_t transmit(struct sim_port *port)
{
    struct sim_world *world = port->world;
    const uint32_t index = 2 * port->nic.device;
    const struct fabric_link link = fabric_link(world->fabric, index);
    const uint64_t burst_ns = sim_link_time_ns(&link, (uint64_t)BURST_PACKETS * world->settings.mtu_bytes);
    struct fabric_path path;
    struct sim_flow *flow = NULL;

    while (sim_nic_has_output(&port->nic)) {
        const uint64_t now_ns = kit_now_ns();
        const uint64_t idle_ns = atomic_load(&world->sharing.idle_ns[index]);
        if (idle_ns > now_ns + burst_ns)
            return idle_ns - burst_ns / 2;
        HcommNicPacket *packet = sim_nic_depart(&port->nic, now_ns, &flow, &path);
        if (packet == NULL)
            break;
        const int64_t delay_ns =
            cross_fabric(port, &path, packet->length + SIM_FRAMING_BYTES, now_ns, sim_world_time_ns(world));
        if (delay_ns < 0 ||
            !sim_wire_put(&channel_of(&flow->node)->wire, packet, now_ns + (uint64_t)delay_ns))
            port->lost_packets++;
        kit_packet_free(packet);
    }
    return KIT_STAGE_NEVER;
}

void sim_channel_watch(struct sim_channel *channel)
{
    struct kit_channel_state *base = &channel->stream.channel;
    const uint32_t wanted = (channel->armed ? EPOLLIN : 0U) | (channel->backlogged ? EPOLLOUT : 0U);
    const uint32_t events = channel->ended == 0 ? wanted : 0;

    if (!channel->open || events == channel->events)
        return;
    channel->events = events;
    /* A channel that nobody serves must end, and the locks held here rule out kit_channel_mark_failed(). */
    if (!kit_reactor_rewatch(base->endpoint->reactor, &base->face.socket, events))
        shutdown(base->face.socket.fd, SHUT_RDWR);
}

static void receive(struct sim_channel *channel, uint64_t now_ns)
{
    const uint64_t oldest = channel->flow.oldest;

    for (HcommNicPacket *packet; (packet = sim_wire_take(&channel->wire, now_ns)) != NULL;)
        sim_nic_arrive(&channel->port->nic, &channel->flow, packet, now_ns);
    if (channel->flow.oldest != oldest) {
        kit_channel_note_life(&channel->stream.channel);
        kit_channel_ring_bell(&channel->stream.channel);
    }
}

void sim_port_pump(struct sim_port *port, const struct sim_channel *polled)
{
    const uint64_t now_ns = kit_now_ns();

    if (kit_list_empty(&port->nic.flows))
        return;
    KIT_LIST_EACH (node, &port->nic.flows)
        receive(channel_of(node), now_ns);
    sim_nic_run(&port->nic, now_ns);
    uint64_t due_ns = transmit(port);
    KIT_LIST_EACH (node, &port->nic.flows) {
        struct sim_channel *channel = channel_of(node);
        const uint64_t own_ns =
            channel != polled && sim_channel_has_news(channel) ? now_ns : sim_wire_due_ns(&channel->wire);
        channel->backlogged = sim_wire_flush(&channel->wire, channel->stream.channel.face.socket.fd);
        sim_channel_watch(channel);
        due_ns = own_ns < due_ns ? own_ns : due_ns;
    }
    const uint64_t nic_ns = sim_nic_due_ns(&port->nic);
    due_ns = nic_ns < due_ns ? nic_ns : due_ns;
    if (due_ns != KIT_STAGE_NEVER)
        kit_timer_set(port->world->sharing.reactor, &port->timer, due_ns);
}
