/*
 * Inside diag_udp. A trace must leave from the very port that probes or replies use, so calls share one
 * socket for each local port. Whoever reads a socket hands each message to the call that awaits it.
 */
#ifndef DIAG_UDP_PRIVATE_H
#define DIAG_UDP_PRIVATE_H

#include <pthread.h>

#include "diag_udp.h"

struct diag_socket {
    struct diag_socket *next;
    int fd;
    struct kit_address own;
    uint16_t port;
    bool bound_to_device;
    uint32_t ifindex; /* what it was last tied to; 0 on loopback */
    uint32_t users;
};

/* A datagram, or an ICMP error about one that we sent. */
struct diag_event {
    const struct diag_socket *socket;
    struct kit_address remote; /* the datagram's sender; for an error, where ours was going */
    uint16_t remote_port;
    bool is_error;
    struct kit_address reporter;      /* who sent the error */
    bool expired, refused;            /* time exceeded; the peer's own "port unreachable" */
    bool prohibited;                  /* the peer's own "administratively prohibited" */
    const struct diag_packet *packet; /* NULL when an error quotes too little */
    int64_t wall_ns;
};

/* A call in progress. Its functions run under the lock. */
struct diag_listener {
    struct diag_listener *next;
    void (*on_event)(struct diag_listener *listener, const struct diag_event *event);
    void (*on_stamp)(struct diag_listener *listener, const struct diag_socket *socket, int64_t wall_ns);
};

struct diag_inbox;

struct diag_udp {
    struct diag_netif netif;
    pthread_mutex_t trace_lock; /* one trace at a time: switches ration ICMP, and may not quote the packet */
    pthread_mutex_t responder_lock; /* starting and stopping */
    pthread_t responder;
    int stop_fd;

    pthread_mutex_t lock; /* everything below, and every send and receive */
    struct diag_socket *sockets, *responder_socket;
    struct diag_listener *listeners;
    struct diag_inbox *inbox;
    uint32_t offer;
    uint64_t probes_answered;
};

struct diag_send {
    const struct kit_address *to;
    uint16_t port;
    uint8_t traffic_class;
    uint8_t hop_limit; /* 0 is the system's */
    bool stamp;
};

/* All of these need the lock. Port 0 is any free one. */
int32_t diag_socket_get(struct diag_udp *udp, uint16_t port, struct diag_socket **out);
/* One on a free port that sends through the interface, but also hears what comes over loopback. */
int32_t diag_socket_get_loose(struct diag_udp *udp, struct diag_socket **out);
void diag_socket_put(struct diag_udp *udp, struct diag_socket *socket);
/* Returns 0 or an errno value. */
int diag_socket_send(const struct diag_socket *socket, const struct diag_send *send, uint8_t *bytes,
                     size_t length);
/* Reads what has arrived, answers questions and tells the listeners the rest. */
void diag_socket_drain(struct diag_udp *udp, const struct diag_socket *socket);
/* Waits for the socket with the lock released, briefly as another thread may read it, and drains it. */
void diag_socket_await(struct diag_udp *udp, const struct diag_socket *socket, uint64_t deadline_ns);
/* An interface that is made again, as by a reload of its driver, leaves the responder tied to the old one. */
void diag_udp_follow_interface(const struct diag_udp *udp);
void diag_listener_add(struct diag_udp *udp, struct diag_listener *listener);
void diag_listener_remove(struct diag_udp *udp, const struct diag_listener *listener);

/* Fails with HCCL_E_PARA unless the peer has the interface's address family. */
int32_t diag_udp_check_peer(const struct diag_udp *udp, const struct kit_address *peer);

#endif
