/* The kit's stream on the TCP connection that the handshake leaves behind. */
#ifndef SOCKET_CARRIER_H
#define SOCKET_CARRIER_H

#include <pthread.h>

#include "kit_stream.h"

struct socket_channel {
    struct kit_channel kit;
    uint8_t *inbox;
    bool expects_bulk; /* the last payload was received in place */

    pthread_mutex_t watch_lock;
    bool armed;
    bool room_wanted;
};

extern const struct kit_carrier socket_carrier;
int32_t socket_channel_init(struct kit_channel *kit, const HcommChannelDesc *desc);
void socket_channel_fini(struct kit_channel *kit);

#endif
