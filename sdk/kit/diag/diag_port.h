/*
 * The state that a back end on a Linux interface keeps beside an endpoint.
 * It is made at an endpoint's first diagnostic call, so an endpoint that
 * only moves data pays nothing.
 */
#ifndef DIAG_PORT_H
#define DIAG_PORT_H

#include "diag_lldp.h"
#include "diag_udp.h"

struct diag_port {
    struct diag_port *next;
    const void *endpoint;
    struct diag_netif netif;
    struct diag_udp *udp;
    struct diag_lldp lldp;
    pthread_mutex_t extra_lock;
    void *extra; /* the back end's own */
};

/* Finds or makes the state of an endpoint, whose descriptor holds one of this host's IP addresses. */
int32_t diag_port_get(const void *endpoint, const CommAddr *address, struct diag_port **port);
/* Frees it, if there is any. `free_extra` may be NULL. */
void diag_port_release(const void *endpoint, void (*free_extra)(void *extra));

#endif
