/* A simulated NIC by the real clock: one for each device that this process uses. */
#ifndef SIM_PORT_H
#define SIM_PORT_H

#include "kit_stream_engine.h"
#include "sim_nic.h"
#include "sim_wire.h"
#include "sim_world.h"

/* Under the world's lock. Channels come and go under the reactor's as well. */
struct sim_port {
    struct kit_list node;
    struct sim_world *world;
    struct sim_nic nic;
    struct kit_timer timer; /* cancelled before its last channel goes */
    size_t references;
    uint64_t random;
    uint64_t lost_packets; /* of its own, in the fabric */
    uint64_t retransmits;  /* of the channels that have gone */
};

struct sim_channel {
    struct kit_stream stream;
    bool has_joined; /* the other processes of this fabric */
    struct sim_port *port;
    HcommNicPacket *shown; /* to the stream, under its receive lock */
    /* Under the world's lock. */
    bool open, armed, wants_room, backlogged;
    int ended; /* 0, or the -errno that the stream gets after the last packet */
    uint32_t events;
    struct sim_flow flow;
    struct sim_wire wire;
};

/* Counted. NULL, with @error, if a stage refuses. Call both without the world's lock. */
struct sim_port *sim_port_acquire(struct sim_world *world, uint32_t device, struct fabric_error *error);
void sim_port_release(struct sim_port *port);

/* The rest are under the world's lock. */

/* Moves every packet whose time has come, and books the next turn. @polled is about to run its stream. */
void sim_port_pump(struct sim_port *port, const struct sim_channel *polled);
/* Takes the channel off its NIC, if it is on. Also under the reactor's lock. */
void sim_channel_close(struct sim_channel *channel);
/* Has the reactor watch the channel's socket for what it now needs. */
void sim_channel_watch(struct sim_channel *channel);

/* The stream has something to do. */
static inline bool sim_channel_has_news(const struct sim_channel *channel)
{
    return atomic_load(&channel->stream.channel.error) == 0 &&
           (channel->flow.ready.head != NULL || (channel->wants_room && sim_flow_has_room(&channel->flow)) ||
            (channel->ended != 0 && channel->wire.arrivals.head == NULL));
}

#endif
