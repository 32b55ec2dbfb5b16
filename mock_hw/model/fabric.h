/*
 * The fabric model: a seeded network of hosts, devices, switches and links, built from the "network"
 * object of a fabric file (docs/simulator.md).
 *
 * Every answer is a plain function of the file, the arguments and a time that the caller supplies, so
 * separate processes agree and a run repeats. Calls that take a const fabric may run concurrently.
 * Addresses are IPv4 in host byte order. Indices out of range are the caller's error.
 */
#ifndef MOCK_HW_FABRIC_H
#define MOCK_HW_FABRIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FABRIC_NONE UINT32_MAX
#define FABRIC_FOREVER INT64_MAX

enum {
    FABRIC_MAX_DEVICES = 65536,
    FABRIC_MAX_HOSTS = 16384,
    FABRIC_MAX_DEVICES_PER_HOST = 64,
    FABRIC_MAX_SWITCHES = 65536,
    FABRIC_MAX_GRAPH_SWITCHES = 1024,
    FABRIC_MAX_GRAPH_CABLES = 32768,
    FABRIC_MAX_CABLES = 1 << 20,
    FABRIC_MAX_HOPS = 64,
    FABRIC_MAX_FAULTS = 4096,
    FABRIC_NAME_SIZE = 32,
    FABRIC_ADDRESS_SIZE = 16,
    FABRIC_ROCE_PORT = 4791,
};

struct fabric;
struct mock_config;
struct tool_node;

/* Names the key at fault and what it should hold. */
struct fabric_error {
    char text[1024];
};

/* ---- Making one. Each returns NULL and fills @error on failure. Without a "network" it is 4 hosts of
 * 4 devices, 4 leaves and 2 spines. ---- */

/* From the text of a fabric file. */
struct fabric *fabric_parse(const char *text, size_t length, struct fabric_error *error);
/* From a file. NULL means the one in HCOMM_MOCK_FABRIC, or else the default network. */
struct fabric *fabric_open(const char *path, struct fabric_error *error);
void fabric_free(struct fabric *fabric);
/* Records in @config the first error of its "network", if there is one. */
void fabric_check_config(struct mock_config *config);
/* The file behind the fabric, for the sections that others read. */
struct mock_config *fabric_config(struct fabric *fabric);

/*
 * Takes the faults and the epoch anew if the file of fabric_open() has changed; otherwise it costs one
 * stat(). Returns false, once for each bad version of the file, and keeps the old faults.
 */
bool fabric_refresh(struct fabric *fabric, struct fabric_error *error);
/* The wall clock as fabric time: since "epoch", or without one since the file was last written. */
int64_t fabric_now_ns(const struct fabric *fabric);
uint64_t fabric_seed(const struct fabric *fabric);

/* ---- What it is made of ---- */

uint32_t fabric_host_count(const struct fabric *fabric);
/* Port p of host h is device h * fabric_devices_per_host() + p. */
uint32_t fabric_devices_per_host(const struct fabric *fabric);
uint32_t fabric_device_count(const struct fabric *fabric);
uint32_t fabric_switch_count(const struct fabric *fabric);
/* Links are directed, and link ^ 1 is the way back. Device d sends on link 2d and receives on 2d + 1. */
uint32_t fabric_link_count(const struct fabric *fabric);

/* 127.1.0.1 for host 0, and so on: a loopback address that an agent can bind. */
uint32_t fabric_host_address(uint32_t host);
/* 10.1.H.(P+1) for port P of host H, going on to 10.2 at host 256. */
uint32_t fabric_device_address(const struct fabric *fabric, uint32_t device);
/* The management address, as LLDP gives it: 10.250.0.1 for switch 0, and so on. */
uint32_t fabric_switch_address(uint32_t switch_index);
/* The switch that a device is plugged into. */
uint32_t fabric_device_switch(const struct fabric *fabric, uint32_t device);
bool fabric_switch_has_device(const struct fabric *fabric, uint32_t switch_index);
/* "leaf0", "spine1", "core0", "switch7", "row2", "column3". */
void fabric_switch_name(const struct fabric *fabric, uint32_t switch_index, char name[FABRIC_NAME_SIZE]);
/* Writes a dotted quad and returns @text. */
const char *fabric_address_text(uint32_t address, char text[FABRIC_ADDRESS_SIZE]);

struct fabric_link {
    uint32_t from_switch; /* FABRIC_NONE when it leaves a device */
    uint32_t to_switch;   /* FABRIC_NONE when it arrives at a device */
    uint32_t hop_address; /* of the port at which it arrives: what a trace shows */
    uint32_t queue_bytes;
    uint64_t bits_per_s;
    int64_t delay_ns; /* when healthy and idle */
};

struct fabric_link fabric_link(const struct fabric *fabric, uint32_t link);

/* Each returns FABRIC_NONE if there is no such thing. */
uint32_t fabric_find_host(const struct fabric *fabric, const char *name);   /* "3", "host3" or its address */
uint32_t fabric_find_device(const struct fabric *fabric, const char *name); /* "host3/0" or its address */
uint32_t fabric_find_switch(const struct fabric *fabric, const char *name); /* "leaf0" or its address */
/* As fabric_find_device(), or its number, from a place in the file, which takes the error. */
uint32_t fabric_read_device(const struct fabric *fabric, struct tool_node node);
uint32_t fabric_device_at(const struct fabric *fabric, uint32_t address);
uint32_t fabric_link_at(const struct fabric *fabric, uint32_t hop_address);
uint32_t fabric_link_between(const struct fabric *fabric, uint32_t from_switch, uint32_t to_switch);

struct fabric_neighbour {
    uint32_t management_address;
    char chassis[FABRIC_NAME_SIZE]; /* a MAC address */
    char port[FABRIC_NAME_SIZE];
    char name[FABRIC_NAME_SIZE];
};

/* False when the device hears no LLDP: its switch has it off, or its link is down. */
bool fabric_neighbour(const struct fabric *fabric, uint32_t device, int64_t time_ns,
                      struct fabric_neighbour *neighbour);

struct fabric_counters {
    uint64_t tx_pfc, rx_pfc, tx_cnp, rx_cnp;
};

/* They rise while a congestion fault covers the device's access link or its switch. */
struct fabric_counters fabric_counters(const struct fabric *fabric, uint32_t device, int64_t time_ns);

/* ---- Paths ---- */

/* A UDP 5-tuple between two devices. */
struct fabric_flow {
    uint32_t source, destination;
    uint16_t source_port, destination_port;
};

struct fabric_path {
    uint32_t length;
    uint32_t links[FABRIC_MAX_HOPS];
};

/* A shortest path, each switch choosing among equals by a hash of the flow. Faults do not move it. */
void fabric_route(const struct fabric *fabric, struct fabric_flow flow, struct fabric_path *path);
/* The path through the given switches. False if it does not join the two devices. */
bool fabric_route_through(const struct fabric *fabric, uint32_t source, uint32_t destination,
                          const uint32_t *switches, uint32_t count, struct fabric_path *path);
/*
 * What a traceroute shows: the hop addresses, ending with the destination. A silent switch is 0, and so is
 * every hop from a link that is down onwards. Returns their number.
 */
uint32_t fabric_trace(const struct fabric *fabric, struct fabric_flow flow, int64_t time_ns,
                      uint32_t hops[FABRIC_MAX_HOPS]);

/* ---- Delay and loss ---- */

/* What a packet meets at one moment, queues aside. Start from {0} and add links. */
struct fabric_conditions {
    uint32_t links;
    uint64_t flow_hash; /* of a probe; 0 for other packets, which a fault on some flows spares */
    int64_t delay_ns;
    double loss;             /* 1 when a link is down */
    double tail_probability; /* of a further tail_ns, from tail-only faults */
    int64_t tail_ns;
};

void fabric_add_link(const struct fabric *fabric, uint32_t link, int64_t time_ns, uint32_t bytes,
                     struct fabric_conditions *conditions);
/* Out on @flow and back on its reply: the devices swap, and the ports stay as they are, as in RoCE. */
struct fabric_conditions fabric_round_trip(const struct fabric *fabric, struct fabric_flow flow,
                                           int64_t time_ns, uint32_t bytes);
/* Draws one packet's fate, noise included: its delay, or -1 if it is lost. @random is any seed. */
int64_t fabric_sample_ns(const struct fabric *fabric, const struct fabric_conditions *conditions,
                         uint64_t *random);
/* One probe's round trip, or -1 if it is lost: @sequence picks the draw, and @time_ns the faults. */
int64_t fabric_probe_ns(const struct fabric *fabric, struct fabric_flow flow, int64_t time_ns, uint32_t bytes,
                        uint64_t sequence);

/* ---- Faults ---- */

enum fabric_fault_kind {
    FABRIC_FAULT_LOSS,       /* drops each packet with `probability` */
    FABRIC_FAULT_DELAY,      /* adds delay_ns */
    FABRIC_FAULT_DRIFT,      /* adds a delay that grows from 0 to delay_ns over period_ns, and stays */
    FABRIC_FAULT_TAIL,       /* adds delay_ns with `probability` */
    FABRIC_FAULT_FLAP,       /* down for the first `probability` of each period_ns */
    FABRIC_FAULT_DEAD,       /* down */
    FABRIC_FAULT_CONGESTION, /* adds delay_ns, and pauses_per_s to the PFC and CNP counters */
    FABRIC_FAULT_WITHDRAWN,  /* probes and traces are routed round it */
};

enum fabric_target {
    FABRIC_TARGET_LINK,   /* link `index`, and the way back unless one_way */
    FABRIC_TARGET_SWITCH, /* every link into the switch, so once for each packet that crosses it */
    FABRIC_TARGET_HOST,   /* the access links of all its devices, both ways */
    FABRIC_TARGET_ALL,    /* every link */
};

struct fabric_fault {
    enum fabric_fault_kind kind;
    enum fabric_target target;
    uint32_t index;
    bool one_way;
    int64_t start_ns, end_ns; /* end_ns may be FABRIC_FOREVER */
    double probability;
    int64_t delay_ns, period_ns;
    double pauses_per_s;
    double spared_flows; /* the share of probe flows that it leaves alone */
};

/* False if the target does not exist, a needed period is not positive, or there are too many. */
bool fabric_add_fault(struct fabric *fabric, const struct fabric_fault *fault);
const struct fabric_fault *fabric_faults(const struct fabric *fabric, uint32_t *count);
/* False while the device's own link is down. */
bool fabric_device_up(const struct fabric *fabric, uint32_t device, int64_t time_ns);

#endif
