/* What the model's own files share. */
#ifndef MOCK_HW_FABRIC_INTERNAL_H
#define MOCK_HW_FABRIC_INTERNAL_H

#include "fabric.h"
#include "kit_hash.h"
#include "mock_config.h"

#include <sys/stat.h>

enum fabric_kind {
    FABRIC_LEAF_SPINE,
    FABRIC_TORUS,
    FABRIC_HAMMINGMESH,
    FABRIC_GRAPH,
};

/* Cable c carries link 2c from ends[0] to ends[1], and link 2c + 1 back. */
struct fabric_cable {
    uint32_t ends[2];
};

struct fabric_noise {
    double jitter_ns, sigma;
    double spike_probability, spike_ns, spike_alpha;
};

struct fabric_schedule {
    struct fabric_fault *faults;
    uint32_t count;
    bool *touches; /* by link: whether any fault ever covers it, so that healthy links cost no search */
};

enum fabric_switch_flag {
    FABRIC_NO_LLDP = 1,
    FABRIC_SILENT = 2,
    FABRIC_HAS_DEVICE = 4,
    FABRIC_UNNUMBERED = 8,
    FABRIC_OTHER_PORT = 16,
};

struct fabric {
    uint64_t seed;
    uint32_t hosts, devices_per_host, devices, switches, cables;

    enum fabric_kind kind;
    struct {
        uint32_t leaves, pods, spines, cores; /* spines per pod, cores per spine */
    } clos;
    uint32_t size[3];    /* a torus, or the accelerators of a HammingMesh */
    uint32_t board[2];   /* HammingMesh */
    uint16_t *distances; /* a graph: hops between each pair of switches */

    struct fabric_cable *cable;
    uint32_t *first_exit; /* switch s leaves by the links exits[first_exit[s] .. first_exit[s + 1]) */
    uint32_t *exits;
    uint32_t *device_port; /* its number on the switch */
    uint8_t *switch_flags;
    bool sprays, rail_only;

    uint64_t access_bits_per_s, fabric_bits_per_s;
    uint32_t queue_bytes;
    double delay_ns, delay_spread, loss;
    struct fabric_noise noise;

    struct fabric_schedule schedule;
    int64_t epoch_ns;

    struct mock_config config;
    char *path;
    struct stat version; /* of the file, when last read */
};

static inline uint64_t fabric_hash(uint64_t hash, uint64_t value)
{
    return kit_mix(hash + KIT_RANDOM_STEP * (value + 1));
}

/* In (0, 1). */
static inline double fabric_unit(uint64_t bits)
{
    return ((double)(bits >> 12) + 0.5) * 0x1p-52;
}

static inline uint32_t fabric_link_from(const struct fabric *fabric, uint32_t link)
{
    return fabric->cable[link / 2].ends[link % 2];
}

static inline uint32_t fabric_link_to(const struct fabric *fabric, uint32_t link)
{
    return fabric_link_from(fabric, link ^ 1);
}

/* These three record their errors in the node's config. */
void fabric_read_topology(struct fabric *fabric, struct tool_node topology);
void fabric_read_faults(struct fabric *fabric, struct tool_node faults);
uint32_t fabric_read_switch(const struct fabric *fabric, struct tool_node name);

uint32_t fabric_hop_address(const struct fabric *fabric, uint32_t link);
bool fabric_link_down(const struct fabric *fabric, uint32_t link, int64_t time_ns);
/* A probe's path, round withdrawn links. Where switches spray, @packet chooses it. False if there is no
 * route. */
bool fabric_probe_route(const struct fabric *fabric, struct fabric_flow flow, int64_t time_ns,
                        uint64_t packet, struct fabric_path *path);
bool fabric_link_withdrawn(const struct fabric *fabric, uint32_t link, int64_t time_ns);
/* Adds what the faults do to a link. */
void fabric_apply_faults(const struct fabric *fabric, uint32_t link, int64_t time_ns,
                         struct fabric_conditions *conditions);

#endif
