/* SPDX-License-Identifier: Apache-2.0 */
/* The probe loop, over UDP and over a back end's own datagrams. */
#ifndef DIAG_ROUNDS_H
#define DIAG_ROUNDS_H

#include <errno.h>

#include "diag_batch.h"

struct diag_rounds {
    struct diag_batch *batch;
    pthread_mutex_t *lock; /* of the batch: the caller holds it, and the loop drops it while it sleeps */
    /* Sends the batch's next packet, and records the attempt. */
    void (*send_next)(struct diag_rounds *rounds);
    /* Gives the batch its replies; NULL if another thread does. */
    void (*drain)(struct diag_rounds *rounds);
};

/* Sends every round, and returns when each packet is answered or given up. */
void diag_rounds_run(struct diag_rounds *rounds);

/* The port itself is down or dropped the packet, and that is loss on its link. */
static inline bool diag_dropped_at_port(int error)
{
    return error == ENETDOWN || error == ENETUNREACH || error == EHOSTUNREACH || error == ENOBUFS ||
           error == ETIMEDOUT;
}

#endif
