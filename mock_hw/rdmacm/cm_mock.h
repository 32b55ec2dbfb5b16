/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The mock librdmacm, a client of the mock libibverbs. An address and port is an abstract Unix socket, and a
 * connection is a connection to it, so whatever ends a process ends its connections, as the kernel would.
 *
 * One lock guards everything, and is taken before that of libibverbs. Unless a function says otherwise, its
 * caller holds it. Functions that return an int give 0 or an errno value.
 */
#ifndef CM_MOCK_H
#define CM_MOCK_H

#include "kit_base.h"
#include "mock_descriptors.h"
#include "verbs_cm.h"

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <sys/queue.h>

enum {
    /* The private data of InfiniBand's messages, less what the manager itself uses. */
    CM_REQUEST_BYTES = 56,
    CM_REPLY_BYTES = 196,
    CM_REJECT_BYTES = 148,
    CM_UD_REQUEST_BYTES = 180,
    CM_UD_REPLY_BYTES = 136,
    CM_PORT = 1,
    CM_MAX_RETRIES = 7,
};

/* InfiniBand's reasons. */
enum cm_reason {
    CM_REJECT_TIMEOUT = 4,
    CM_REJECT_NO_LISTENER = 8,
    CM_REJECT_BY_CONSUMER = 28,
};

enum cm_message_type {
    CM_REQUEST,
    CM_REPLY,
    CM_READY,
    CM_REJECT,
};

struct cm_message {
    uint32_t type;
    uint32_t qp_num;
    uint32_t psn;
    uint32_t flow_label;
    struct kit_address source;
    uint16_t source_port;
    uint8_t mtu;
    uint8_t traffic_class;
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t flow_control;
    uint8_t retries;
    uint8_t rnr_retries;
    uint8_t srq;
    uint8_t ack_timeout;
    uint8_t reason;
    uint8_t data[CM_REPLY_BYTES];
};

struct cm_device {
    struct ibv_context *context;
    struct ibv_pd *pd; /* for ids that are given none, while any id has the device */
    uint32_t ids;
    uint8_t max_reads;
};

/* An address of a device. */
struct cm_local {
    struct kit_address address;
    struct cm_device *device;
    uint8_t gid_index;
};

enum cm_state {
    CM_IDLE,
    CM_BOUND,
    CM_LISTENING,
    CM_ADDRESS_RESOLVED,
    CM_ROUTE_RESOLVED,
    CM_REQUEST_SENT,
    CM_REPLY_RECEIVED,
    CM_CALLED, /* a passive id, before its request has come */
    CM_REQUEST_RECEIVED,
    CM_REPLY_SENT,
    CM_CONNECTED,
    CM_DISCONNECTING,
    CM_DISCONNECTED,
    CM_FAILED,
};

struct cm_socket {
    int fd;
    struct cm_id *id;
    const struct cm_local *local;
};

struct cm_id {
    struct rdma_cm_id public;
    LIST_ENTRY(cm_id) of_process;
    enum cm_state state;
    bool synchronous; /* its channel is its own, and each call waits for its event */
    bool v6_only;
    const struct cm_local *local;
    /* One for each address that it is bound to, or that of its connection. */
    struct cm_socket *sockets;
    size_t socket_count;
    struct cm_message own;
    struct cm_message peer;
    struct ibv_sa_path_rec path;
    /* A passive id belongs to its listener until the program has fetched its request. */
    struct cm_id *listener;
    LIST_ENTRY(cm_id) of_listener;
    LIST_HEAD(, cm_id) callers;
    TAILQ_HEAD(, cm_event) pending;
    uint32_t unacknowledged;
    struct cm_waiters *waits_in; /* NULL unless a timer is running for it */
    TAILQ_ENTRY(cm_id) of_waiters;
    uint64_t due_ns;
    uint64_t called_ns;                   /* when it first tried to connect */
    struct ibv_qp_init_attr *qp_template; /* of a listener from rdma_create_ep() */
};

/* What the public calls return for 0 or an errno value. */
static inline int cm_result(int error)
{
    if (error != 0)
        errno = error;
    return error != 0 ? -1 : 0;
}

static inline bool cm_is_datagram(const struct cm_id *id)
{
    return id->public.qp_type == IBV_QPT_UD;
}

/* cm_device.c */
/* The holder of the lock cannot be cancelled. */
int cm_lock(void);
void cm_unlock(const int *held);
#define CM_LOCKED() const int cm_held __attribute__((cleanup(cm_unlock), unused)) = cm_lock()
/* Gives up the lock for a moment. */
void cm_pause(void);
/* Opens the devices, for good, unless that was done. Then counts the call for the fabric file's faults. */
int cm_enter(const char *call);
/* NULL past the last. */
const struct cm_local *cm_local_at(size_t index);
int cm_attach(struct cm_id *id, const struct cm_local *local);
void cm_detach(struct cm_id *id);

/* cm_id.c */
/* NULL, with errno. */
struct cm_id *cm_new_id(struct rdma_event_channel *channel, void *context, enum rdma_port_space space,
                        enum ibv_qp_type type);
void cm_delete_id(struct cm_id *id);
/* In a child of fork(), where they would keep the parent's ports and connections alive. */
void cm_abandon_ids(void);
int cm_wrong_state(const char *call);

/* cm_address.c */
/* Gives an id with a device its peer's address, and the path to it. */
void cm_set_addresses(struct cm_id *id, uint16_t port, const struct kit_address *peer, uint16_t peer_port);
void cm_set_path(struct cm_id *id);
int cm_port_attributes(const struct cm_id *id, struct ibv_port_attr *port);

/* cm_event.c */
/* Makes a new channel for NULL, and gives NULL if it cannot. */
struct rdma_event_channel *cm_hold_channel(struct rdma_event_channel *channel);
void cm_release_channel(struct rdma_event_channel *channel);
/* `message` is the peer's, or NULL. Of its private data, `data_bytes` are shown. */
void cm_raise(struct cm_id *id, enum rdma_cm_event_type type, int status, const struct cm_message *message,
              uint8_t data_bytes);
void cm_forget_events(struct cm_id *id);
/* Gives up the lock while other threads acknowledge. */
int cm_await_acknowledgement(const struct cm_id *id, const char *call);
/* Called without the lock. Ends a public call that has got as far as `error`: a synchronous id waits here. */
int cm_complete(struct rdma_cm_id *id, int error);

/* cm_wire.c */
int cm_wire_open(void (*serve)(void));
void cm_wire_abandon(void);
/* Takes what has arrived. */
void cm_wire_serve(void);
/* Holds the port at one more address. */
int cm_wire_bind(struct cm_id *id, const struct cm_local *local, uint16_t port);
int cm_wire_listen(struct cm_id *id);
/* Ends in cm_on_dialled(), now or later. */
void cm_wire_dial(struct cm_id *id);
void cm_wire_send(const struct cm_id *id, enum cm_message_type type);
/* Also stops its timer. */
void cm_wire_close(struct cm_id *id);
void cm_time_wait_begin(struct cm_id *id);

/* cm_connection.c */
/* ECONNREFUSED if nobody listens. */
void cm_on_dialled(struct cm_id *id, int error);
void cm_on_message(struct cm_id *id, const struct cm_message *message);
void cm_on_hang_up(struct cm_id *id);
/* Finishes what an event needs done as the program fetches it. */
void cm_on_fetch(struct cm_id *id, struct rdma_cm_event *event);

/* cm_qp.c. The first two do nothing for an id without a queue pair. */
int cm_ready_qp(struct cm_id *id);
int cm_fail_qp(struct cm_id *id);
struct ibv_ah_attr cm_route_of(const struct cm_id *id);

#endif
