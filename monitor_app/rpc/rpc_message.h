/*
 * What a controller and an agent say to each other. A request lists devices or tasks, and its reply has one
 * result for each, in the same order. No call depends on an earlier one, except on the connection's OPEN.
 */
#ifndef RPC_MESSAGE_H
#define RPC_MESSAGE_H

#include <hcomm_nic_diag.h>

#include "counters.h"
#include "mon_base.h"
#include "reduce.h"

enum {
    RPC_PROTOCOL_VERSION = 2, /* raise it for a new value too: a peer refuses what is past its enums */
    RPC_MAX_MESSAGE_BYTES = 16 * 1024 * 1024,
    RPC_MAX_HELLO_BYTES = 1024,
    RPC_MAX_DEVICES = 64,
    RPC_MAX_TASKS = 65536,
    RPC_MAX_TRACES = 4096,
    RPC_MAX_TIMES = 100000,
    RPC_MAX_PAYLOAD_BYTES = 1500,
    RPC_MAX_REGION_BYTES = 2048,
    RPC_QUEUED_READINGS = 100, /* for each device */
    RPC_NAME_SIZE = 256,
    RPC_TEXT_SIZE = 512,
};

enum rpc_call {
    RPC_HELLO,      /* versions; its layout and a refusal's never change */
    RPC_STATUS,     /* whether the agent is running, and has been */
    RPC_OPEN,       /* `setup` and `devices`; answered with `limits` and `ports` */
    RPC_NEIGHBOURS, /* `tasks`, of which only the device counts; answered with `neighbours` */
    RPC_TRACE,      /* `tasks`; answered with `traces` */
    RPC_LISTEN,     /* every channel that peers will probe through, as `tasks`; answered with `listeners` */
    RPC_PROBE,      /* `tasks`; answered with `measurements` and `readings` */
    RPC_CALLS,
};

enum rpc_kind {
    RPC_REQUEST,
    RPC_REPLY,
    RPC_REFUSAL,
    RPC_KINDS,
};

/* The first field of every result. */
enum rpc_outcome {
    RPC_BUSY, /* the device did not get to it in time */
    RPC_DONE,
    RPC_DEVICE_ERROR,
    RPC_NO_RESPONDER,
    RPC_PEER_STARVED,
    RPC_CHANNEL_FAILED,
    RPC_PEER_FIREWALL,
    RPC_OWN_FIREWALL,
    RPC_OUTCOMES,
};

/* Controllers share an agent only while these and their devices are equal. */
struct rpc_setup {
    char backend[RPC_NAME_SIZE];
    char host[RPC_NAME_SIZE];
    uint16_t responder_port;
};

struct rpc_device {
    uint32_t id;
    char name[RPC_NAME_SIZE];
};

/* An exported memory descriptor; empty unless probes go through channels. */
struct rpc_region {
    const uint8_t *bytes;
    uint32_t size;
};

struct rpc_port {
    uint8_t outcome;
    bool responding;
    HcommNicDiagAddress address;
    struct rpc_region region;
    char problem[RPC_NAME_SIZE];
};

/* Where the far end of a channel waits. */
struct rpc_listener {
    uint8_t outcome;
    uint16_t port;
    uint16_t cell; /* the part of its region that this channel writes */
};

struct rpc_task {
    uint8_t device; /* an index into the devices of OPEN */
    bool reply_path;
    uint16_t sport;
    HcommNicDiagAddress peer;
    /* For channels only. Both ends make a new one when the generation changes. */
    uint64_t generation;
    struct rpc_region region;
    struct rpc_listener listener;
};

struct rpc_work {
    uint32_t deadline_ms; /* then the agent answers with what it has */
    uint32_t patience_ms; /* NEIGHBOURS waits this long; TRACE starts no more traces after it */
    uint32_t times;
    uint32_t interval_ms;
    uint32_t timeout_ms;
    uint32_t payload_bytes;
    uint8_t traffic_class;
    uint8_t service_level;
};

struct rpc_neighbour {
    uint8_t outcome;
    HcommNicDiagNeighbor neighbour;
};

struct rpc_trace {
    uint8_t outcome;
    HcommNicDiagPath path;
};

struct rpc_measurement {
    uint8_t outcome;
    struct summary summary;
};

struct rpc_reading {
    uint8_t device;
    bool valid;
    uint32_t age_ms; /* so that the hosts' clocks need not agree */
    uint64_t values[COUNTER_KINDS];
};

struct rpc_message {
    uint32_t id;
    uint8_t call;
    uint8_t kind;
    char text[RPC_TEXT_SIZE]; /* why a call was refused, or the first problem that it met */

    uint32_t version;          /* HELLO */
    uint32_t steady_ms;        /* STATUS: how long the agent has run without being held up */
    struct rpc_setup setup;    /* OPEN */
    bool wants_counters;       /* OPEN */
    HcommNicDiagLimits limits; /* OPEN; without HAS_PROBE, probes go through channels */
    struct rpc_work work;

    uint32_t count;
    union {
        void *items;
        struct rpc_device *devices;
        struct rpc_task *tasks;
        struct rpc_port *ports;
        struct rpc_neighbour *neighbours;
        struct rpc_trace *traces;
        struct rpc_listener *listeners;
        struct rpc_measurement *measurements;
    };
    uint32_t reading_count;
    struct rpc_reading *readings;
    uint8_t *storage; /* of a decoded message's regions */
};

/* The size of one result in the reply to `call`; 0 if it has none. */
size_t rpc_result_size(enum rpc_call call);

/* Returns the bytes, to be freed, or NULL for a message outside the limits. */
uint8_t *rpc_encode(const struct rpc_message *message, size_t *size);

/* Returns NULL unless every field is within its limits. Free the result with rpc_message_free(). */
struct rpc_message *rpc_decode(const uint8_t *bytes, size_t size);
void rpc_message_free(struct rpc_message *message);

#endif
