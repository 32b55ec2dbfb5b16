/* The `diag` extension. Answers come from the fabric model; probes put no load on its queues. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kit_diag.h"
#include "sim_plugin.h"

enum {
    PROBE_HEADER_BYTES = 90
};

static CommAddr comm_of(uint32_t address)
{
    return (CommAddr){.type = COMM_ADDR_TYPE_IP_V4, .addr = {htonl(address)}};
}

static HcommNicDiagAddress text_of(uint32_t address)
{
    HcommNicDiagAddress text = {""};
    if (address != 0)
        fabric_address_text(address, text.text);
    return text;
}

static int32_t find_device(const struct fabric *fabric, const HcommNicDiagDevice *wanted, uint32_t *device)
{
    const uint32_t ports = fabric_devices_per_host(fabric);
    const bool anywhere =
        wanted->host == NULL || wanted->host[0] == '\0' || strcmp(wanted->host, "127.0.0.1") == 0;
    const char *name = anywhere ? kit_option_text(&sim_options[SIM_OPTION_HOST]) : wanted->host;
    const uint32_t host = fabric_find_host(fabric, name);
    char last[FABRIC_ADDRESS_SIZE];

    if (wanted->name != NULL && wanted->name[0] != '\0') {
        *device = fabric_find_device(fabric, wanted->name);
        if (*device == FABRIC_NONE)
            return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND,
                                  "the fabric has no device \"%.60s\"; they run from host0/0 to host%u/%u",
                                  wanted->name, fabric_host_count(fabric) - 1, ports - 1);
        return HCCL_SUCCESS;
    }
    if (host == FABRIC_NONE)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND,
                              "the fabric has no host \"%.60s\"; they run from 127.1.0.1 to %s", name,
                              fabric_address_text(fabric_host_address(fabric_host_count(fabric) - 1), last));
    if (wanted->id >= ports)
        return KIT_DIAG_ERROR(HCCL_E_NOT_FOUND, "host%u has no device %u; its devices are 0 to %u", host,
                              wanted->id, ports - 1);
    *device = host * ports + wanted->id;
    return HCCL_SUCCESS;
}

static int32_t resolve_device(const HcommNicDiagDevice *wanted, CommAddr *address)
{
    struct fabric_error error;
    uint32_t device = 0;

    struct sim_world *world = sim_world_acquire(&error);
    if (world == NULL)
        return KIT_DIAG_ERROR(HCCL_E_PARA, "%s", error.text);
    const int32_t result = find_device(world->fabric, wanted, &device);
    if (result == HCCL_SUCCESS)
        *address = comm_of(fabric_device_address(world->fabric, device));
    sim_world_release(world);
    return result;
}

static int32_t get_address(struct kit_endpoint *base, struct kit_address *address)
{
    const struct sim_endpoint *endpoint = (const struct sim_endpoint *)base;
    const CommAddr comm = comm_of(fabric_device_address(endpoint->world->fabric, endpoint->device));

    kit_address_from_comm(&comm, address);
    return HCCL_SUCCESS;
}

/* Locks the world. Each query looks at the file, so it sees every change made before it. */
static int64_t enter(struct sim_world *world)
{
    pthread_mutex_lock(&world->lock);
    world->refreshed_ns = 0;
    return sim_world_time_ns(world);
}

static int32_t get_neighbor(struct kit_endpoint *base, uint32_t wait_ms, HcommNicDiagNeighbor *out)
{
    const struct sim_endpoint *endpoint = (const struct sim_endpoint *)base;
    struct fabric_neighbour neighbour;

    (void)wait_ms;
    const int64_t time_ns = enter(endpoint->world);
    const bool heard = fabric_neighbour(endpoint->world->fabric, endpoint->device, time_ns, &neighbour);
    pthread_mutex_unlock(&endpoint->world->lock);
    if (heard) {
        out->management = text_of(neighbour.management_address);
        snprintf(out->chassis, sizeof out->chassis, "%s", neighbour.chassis);
        snprintf(out->port, sizeof out->port, "%s", neighbour.port);
        snprintf(out->name, sizeof out->name, "%s", neighbour.name);
    }
    return HCCL_SUCCESS;
}

/* Of this process's channels. Errors are packets sent again. */
static void count_packets(const struct sim_endpoint *endpoint, HcommNicDiagCounters *out)
{
    const struct sim_port *const ports[] = {endpoint->port, endpoint->client_port};
    uint64_t tx = 0, rx = 0, retransmits = 0, tx_drops = 0, rx_drops = 0;

    for (size_t i = 0; i < (ports[0] == ports[1] ? 1U : 2U); i++) {
        const struct sim_nic *nic = &ports[i]->nic;
        tx += nic->tx_packets;
        rx += nic->rx_packets;
        tx_drops += ports[i]->lost_packets + nic->tx_refused;
        rx_drops += nic->rx_refused;
        retransmits += ports[i]->retransmits;
        KIT_LIST_EACH (node, &nic->flows)
            retransmits += KIT_CONTAINER(node, struct sim_flow, node)->retransmits;
    }
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_TX_PACKETS, tx);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_RX_PACKETS, rx);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_TX_ERRORS, retransmits);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_TX_DROPS, tx_drops);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_RX_DROPS, rx_drops);
}

static int32_t get_counters(struct kit_endpoint *base, HcommNicDiagCounters *out)
{
    const struct sim_endpoint *endpoint = (const struct sim_endpoint *)base;

    const int64_t time_ns = enter(endpoint->world);
    const struct fabric_counters counters =
        fabric_counters(endpoint->world->fabric, endpoint->device, time_ns);
    count_packets(endpoint, out);
    pthread_mutex_unlock(&endpoint->world->lock);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_TX_PFC, counters.tx_pfc);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_RX_PFC, counters.rx_pfc);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_TX_CNP, counters.tx_cnp);
    kit_diag_set_counter(out, HCOMM_NIC_DIAG_RX_CNP, counters.rx_cnp);
    return HCCL_SUCCESS;
}

/* Replies keep the request's ports, so one 5-tuple serves both directions. */
static struct fabric_flow flow_of(const struct sim_endpoint *endpoint, const HcommNicDiagFlow *flow)
{
    return (struct fabric_flow){endpoint->device,
                                fabric_find_device(endpoint->world->fabric, flow->peer.text), flow->srcPort,
                                FABRIC_ROCE_PORT};
}

static int32_t trace(struct kit_endpoint *base, const HcommNicDiagFlow *flow,
                     const HcommNicDiagTraceParams *params, HcommNicDiagPath *path)
{
    const struct sim_endpoint *endpoint = (const struct sim_endpoint *)base;
    uint32_t hops[FABRIC_MAX_HOPS];

    const struct fabric_flow tuple = flow_of(endpoint, flow);
    if (tuple.destination == FABRIC_NONE)
        return HCCL_SUCCESS;
    const int64_t time_ns = enter(endpoint->world);
    const uint32_t count = fabric_trace(endpoint->world->fabric, tuple, time_ns, hops);
    pthread_mutex_unlock(&endpoint->world->lock);
    for (uint32_t i = 0; i < count && i < params->maxHops; i++)
        path->hops[i] = text_of(hops[i]);
    return HCCL_SUCCESS;
}

static socklen_t responder_name(const struct sim_world *world, uint32_t device, uint16_t port,
                                struct sockaddr_un *name)
{
    return sim_world_socket(world, "responder", (uint64_t)device << 16 | port, name);
}

static int32_t open_responder(struct sim_endpoint *endpoint, uint16_t port)
{
    struct sockaddr_un name;
    const socklen_t length = responder_name(endpoint->world, endpoint->device, port, &name);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && bind(fd, (const struct sockaddr *)&name, length) == 0) {
        endpoint->responder_fd = fd;
        endpoint->responder_port = port;
        return HCCL_SUCCESS;
    }
    const int error = errno;
    if (fd >= 0)
        close(fd);
    return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot answer on port %u: %s%s", port, kit_strerror(error),
                          error == EADDRINUSE ? "; give each simulation its own hcomm-mock run" : "");
}

static int32_t start_responder(struct kit_endpoint *base, uint16_t port)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;
    int32_t result = HCCL_SUCCESS;

    pthread_mutex_lock(&endpoint->world->lock);
    if (endpoint->responder_fd < 0)
        result = open_responder(endpoint, port);
    else if (endpoint->responder_port != port)
        result = KIT_DIAG_ERROR(HCCL_E_PARA, "the responder is on port %u; stop it first",
                                endpoint->responder_port);
    pthread_mutex_unlock(&endpoint->world->lock);
    return result;
}

static void stop_responder(struct kit_endpoint *base)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;

    pthread_mutex_lock(&endpoint->world->lock);
    if (endpoint->responder_fd >= 0)
        close(endpoint->responder_fd);
    endpoint->responder_fd = -1;
    pthread_mutex_unlock(&endpoint->world->lock);
}

/* Success if the device has a responder on that port. */
static int32_t reach(const struct sim_world *world, int fd, uint32_t device, uint16_t port)
{
    struct sockaddr_un name;

    if (device == FABRIC_NONE)
        return HCCL_E_TCP_CONNECT;
    const socklen_t length = responder_name(world, device, port, &name);
    if (connect(fd, (const struct sockaddr *)&name, length) == 0)
        return HCCL_SUCCESS;
    return errno == ECONNREFUSED ? HCCL_E_TCP_CONNECT
                                 : KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot look for the peer's responder: %s",
                                                  kit_strerror(errno));
}

static void probe_flow(const struct fabric *fabric, struct fabric_flow flow,
                       const HcommNicDiagProbeParams *params, int64_t time_ns, uint64_t call,
                       HcommNicDiagSample *samples)
{
    for (uint32_t i = 0; i < params->count; i++) {
        const int64_t rtt_ns =
            fabric_probe_ns(fabric, flow, time_ns + (int64_t)KIT_NS_PER_US * i * params->intervalUs,
                            params->payloadBytes + PROBE_HEADER_BYTES, call << 16 | i);
        samples[i].rttNs = rtt_ns < 0 ? 0 : (uint64_t)rtt_ns;
        samples[i].outcome = rtt_ns < 0                                            ? HCOMM_NIC_DIAG_LOST
                             : rtt_ns > params->timeoutUs * (int64_t)KIT_NS_PER_US ? HCOMM_NIC_DIAG_LATE
                                                                                   : HCOMM_NIC_DIAG_ANSWERED;
    }
}

static int32_t probe(struct kit_endpoint *base, const HcommNicDiagProbeParams *params,
                     const HcommNicDiagFlow *flows, uint32_t flow_count, HcommNicDiagFlowResult *results,
                     HcommNicDiagSample *samples)
{
    struct sim_endpoint *endpoint = (struct sim_endpoint *)base;
    const uint64_t start_ns = kit_now_ns();

    if (flow_count == 0)
        return HCCL_SUCCESS;
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return KIT_DIAG_ERROR(HCCL_E_UNAVAIL, "cannot open a socket: %s", kit_strerror(errno));

    struct sim_world *world = endpoint->world;
    const int64_t time_ns = enter(world);
    const uint64_t call = endpoint->probe_calls++;
    pthread_mutex_unlock(&world->lock);
    for (uint32_t f = 0; f < flow_count; f++) {
        const struct fabric_flow tuple = flow_of(endpoint, &flows[f]);
        HcommNicDiagSample *own = samples + (size_t)f * params->count;
        results[f].status = reach(world, fd, tuple.destination, flows[f].responderPort);
        if (results[f].status == HCCL_SUCCESS) {
            pthread_mutex_lock(&world->lock);
            probe_flow(world->fabric, tuple, params, time_ns, call, own);
            pthread_mutex_unlock(&world->lock);
        }
    }
    close(fd);
    if (endpoint->paces_probes)
        kit_diag_sleep_until(start_ns + KIT_NS_PER_US * (params->count - 1) * params->intervalUs);
    return HCCL_SUCCESS;
}

const struct kit_diag_backend sim_diag = {
    .limits = {.features = HCOMM_NIC_DIAG_HAS_NEIGHBOR | HCOMM_NIC_DIAG_HAS_COUNTERS |
                           HCOMM_NIC_DIAG_HAS_TRACE | HCOMM_NIC_DIAG_HAS_REPLY_TRACE |
                           HCOMM_NIC_DIAG_HAS_PROBE,
               .minSrcPort = 1},
    .resolve_device = resolve_device,
    .get_address = get_address,
    .get_neighbor = get_neighbor,
    .get_counters = get_counters,
    .trace = trace,
    .start_responder = start_responder,
    .stop_responder = stop_responder,
    .probe = probe,
};
