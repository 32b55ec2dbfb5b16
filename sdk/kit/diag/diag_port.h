/*
 * What the kit keeps for an endpoint on a Linux interface. It is made at the first diagnostic call that needs
 * it, so moving data pays nothing for it.
 */
#ifndef DIAG_PORT_H
#define DIAG_PORT_H

#include "diag_lldp.h"
#include "diag_udp.h"

enum {
    DIAG_REMEMBERED_PEERS = 1024,
};

struct diag_port {
    struct kit_endpoint *endpoint;
    const struct kit_plugin *plugin;
    struct diag_netif netif;
    struct diag_udp *udp;
    struct diag_lldp lldp;

    /* The rest is for a back end with its own datagrams. */
    pthread_mutex_t open_lock;
    uint32_t queue; /* 0 until it is open */

    pthread_mutex_t probe_lock; /* one `probe` call at a time, and these two */
    /* The latest answers, so that a dead link is still probed and shows as loss. */
    struct diag_lookup peers[DIAG_REMEMBERED_PEERS];
    uint32_t next_peer;

    pthread_mutex_t send_lock; /* every send, and these two */
    struct diag_batch *batch;  /* which takes the replies, timed by kit_now_ns(); or NULL */
    bool is_answering;
};

int32_t diag_port_get(struct kit_endpoint *endpoint, struct diag_port **port);
/* NULL if it has not been made. */
struct diag_port *diag_port_find(struct kit_endpoint *endpoint);
/* Has the kit stop the endpoint's responder, and free its port, before kit_plugin::endpoint_fini. */
void diag_release_with(struct kit_endpoint *endpoint);

/* diag_datagram.c: the responder and the probes of a back end that has `send`. */
int32_t diag_datagram_open(struct diag_port *port);
void diag_datagram_answer(struct diag_port *port, bool on);
int32_t diag_datagram_probe(struct diag_port *port, struct diag_batch *batch);

#endif
