/* The kit's stream on the TCP connection that the handshake leaves behind. */
#ifndef SOCKET_CARRIER_H
#define SOCKET_CARRIER_H

#include "kit_stream.h"

struct socket_channel {
    struct kit_stream stream;
    uint8_t *inbox;
    bool expects_bulk; /* under the receive lock: the last payload was received in place */

    pthread_mutex_t watch_lock;
    bool armed;
    bool room_wanted;
};

/* Hooks of struct kit_transport. */
int32_t socket_channel_init(struct kit_channel *kit, const HcommChannelDesc *desc);
void socket_channel_fini(struct kit_channel *kit);
void socket_ready(struct kit_channel *kit, uint32_t events);
void socket_arm(struct kit_channel *kit, bool on);

#endif
