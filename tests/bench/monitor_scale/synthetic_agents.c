/*
 * synthetic_agents KEY_FILE FIRST COUNT: many agents in one process, each with its own TLS listener.
 * Addresses and paths come from the fabric model, and summaries are made up. Prints "ADDRESS PORT" for each,
 * then "ready".
 */
#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "fabric.h"
#include "rpc_server.h"
#include "test.h"

static struct fabric *fabric;
static uint64_t random_state = 1;

static double uniform(void)
{
    return (double)((test_random(&random_state) >> 11) + 1) / 0x1p53;
}

static struct fabric_flow flow_of(uint32_t first_device, const struct rpc_task *task)
{
    return (struct fabric_flow){first_device + task->device, fabric_find_device(fabric, task->peer.text),
                                task->sport, FABRIC_ROCE_PORT};
}

static void describe_neighbour(uint32_t device, struct rpc_neighbour *result)
{
    struct fabric_neighbour found;
    fabric_neighbour(fabric, device, 0, &found);
    result->outcome = RPC_DONE;
    fabric_address_text(found.management_address, result->neighbour.management.text);
    memcpy(result->neighbour.port, found.port, sizeof(found.port));
    memcpy(result->neighbour.name, found.name, sizeof(found.name));
}

static void trace(struct fabric_flow flow, struct rpc_trace *result)
{
    uint32_t hops[FABRIC_MAX_HOPS];
    result->outcome = RPC_DONE;
    result->path.hopCount = fabric_trace(fabric, flow, 0, hops);
    for (uint32_t i = 0; i < result->path.hopCount; i++)
        fabric_address_text(hops[i], result->path.hops[i].text);
}

/* The model's delay and loss for the path, with a long tail, and without drawing each packet. */
static void measure(struct fabric_flow flow, uint32_t times, struct rpc_measurement *result)
{
    struct fabric_conditions path = fabric_round_trip(fabric, flow, 0, 100);
    double median_us = (double)path.delay_ns / 1e3 + 0.3 * path.links + 0.4 * uniform();
    uint32_t received = times;
    for (uint32_t i = 0; path.loss > 0 && i < times; i++)
        received -= uniform() < path.loss;
    *result = (struct rpc_measurement){RPC_DONE,
                                       {times, received, median_us, median_us + 0.5 + 0.3 * uniform(),
                                        median_us + 1 - log(uniform()), median_us + 0.2}};
}

static void on_request(void *arg, struct rpc_session *session, struct rpc_message *request)
{
    static struct rpc_reading readings[RPC_MAX_DEVICES];
    uint32_t first = (uint32_t)(uintptr_t)arg * fabric_devices_per_host(fabric);
    struct rpc_message reply = {.steady_ms = UINT32_MAX, .count = request->count, .readings = readings};
    reply.limits = (HcommNicDiagLimits){.features = HCOMM_NIC_DIAG_HAS_NEIGHBOR |
                                                    HCOMM_NIC_DIAG_HAS_COUNTERS | HCOMM_NIC_DIAG_HAS_TRACE |
                                                    HCOMM_NIC_DIAG_HAS_REPLY_TRACE | HCOMM_NIC_DIAG_HAS_PROBE,
                                        .maxTargets = 16,
                                        .maxPayloadBytes = RPC_MAX_PAYLOAD_BYTES,
                                        .maxIntervalUs = 1000000};
    reply.items = mon_calloc(reply.count, rpc_result_size(request->call));
    for (uint32_t i = 0; i < reply.count; i++) {
        if (request->call == RPC_OPEN) {
            reply.ports[i] = (struct rpc_port){.outcome = RPC_DONE, .responding = true};
            fabric_address_text(fabric_device_address(fabric, first + i), reply.ports[i].address.text);
        } else if (request->call == RPC_NEIGHBOURS) {
            describe_neighbour(first + request->tasks[i].device, &reply.neighbours[i]);
        } else if (request->call == RPC_TRACE) {
            trace(flow_of(first, &request->tasks[i]), &reply.traces[i]);
        } else if (request->call == RPC_PROBE) {
            measure(flow_of(first, &request->tasks[i]), request->work.times, &reply.measurements[i]);
        }
    }
    for (; reply.reading_count < fabric_devices_per_host(fabric); reply.reading_count++)
        readings[reply.reading_count] =
            (struct rpc_reading){(uint8_t)reply.reading_count, true, 0, {12, 34, 56, 78}};
    rpc_session_reply(session, request, &reply);
    free(reply.items);
    rpc_message_free(request);
}

static int give_up(const char *reason)
{
    fprintf(stderr, "synthetic_agents: %s\n", reason);
    return 2;
}

int main(int argc, char **argv)
{
    static const struct rpc_server_handlers handlers = {on_request, NULL};
    struct fabric_error fabric_error;
    struct mon_error err;
    struct rpc_key key;
    if (argc != 4)
        return give_up("expected KEY_FILE FIRST COUNT");
    rpc_prepare_process();
    fabric = fabric_open(NULL, &fabric_error);
    if (fabric == NULL)
        return give_up(fabric_error.text);
    struct event_base *base = rpc_new_loop();
    struct rpc_tls *tls = rpc_key_load(argv[1], &key, &err) ? rpc_tls_create(&key, &err) : NULL;
    if (tls == NULL)
        return give_up(err.text);
    uintptr_t first = strtoul(argv[2], NULL, 10);
    uintptr_t end = first + strtoul(argv[3], NULL, 10);
    random_state += first;
    for (uintptr_t host = first; host < end && host < fabric_host_count(fabric); host++) {
        char text[FABRIC_ADDRESS_SIZE];
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_addr = {htonl(fabric_host_address((uint32_t)host))}};
        struct rpc_server *server = rpc_server_create(base, tls, (struct sockaddr *)&address, sizeof(address),
                                                      &handlers, (void *)host, &err);
        if (server == NULL)
            return give_up(err.text);
        printf("%s %u\n", fabric_address_text(ntohl(address.sin_addr.s_addr), text), rpc_server_port(server));
    }
    puts("ready");
    fflush(stdout);
    return event_base_dispatch(base);
}
