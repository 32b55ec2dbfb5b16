/* How long a packet takes, and whether it arrives. */
#include "fabric_internal.h"

#include <math.h>

#define LONGEST_SPIKE_NS 1e9

static uint64_t link_rate(const struct fabric *fabric, uint32_t link)
{
    return link / 2 < fabric->devices ? fabric->access_bits_per_s : fabric->fabric_bits_per_s;
}

/* Cables differ in length, by the seed. */
static int64_t link_delay_ns(const struct fabric *fabric, uint32_t link)
{
    const double offset = 2 * fabric_unit(fabric_hash(~fabric->seed, link / 2)) - 1;
    return (int64_t)(fabric->delay_ns * (1 + fabric->delay_spread * offset));
}

struct fabric_link fabric_link(const struct fabric *fabric, uint32_t link)
{
    return (struct fabric_link){
        .from_switch = fabric_link_from(fabric, link),
        .to_switch = fabric_link_to(fabric, link),
        .hop_address = fabric_hop_address(fabric, link),
        .queue_bytes = fabric->queue_bytes,
        .bits_per_s = link_rate(fabric, link),
        .delay_ns = link_delay_ns(fabric, link),
    };
}

void fabric_add_link(const struct fabric *fabric, uint32_t link, int64_t time_ns, uint32_t bytes,
                     struct fabric_conditions *conditions)
{
    conditions->links++;
    conditions->delay_ns +=
        link_delay_ns(fabric, link) + (int64_t)(bytes * 8e9 / (double)link_rate(fabric, link));
    conditions->loss = 1 - (1 - conditions->loss) * (1 - fabric->loss);
    fabric_apply_faults(fabric, link, time_ns, conditions);
}

static void add_path(const struct fabric *fabric, const struct fabric_path *path, int64_t time_ns,
                     uint32_t bytes, struct fabric_conditions *conditions)
{
    for (uint32_t i = 0; i < path->length; i++)
        fabric_add_link(fabric, path->links[i], time_ns, bytes, conditions);
}

static struct fabric_conditions packet_round_trip(const struct fabric *fabric, struct fabric_flow flow,
                                                  int64_t time_ns, uint32_t bytes, uint64_t packet)
{
    const struct fabric_flow ways[] = {
        flow, {flow.destination, flow.source, flow.source_port, flow.destination_port}};
    struct fabric_conditions conditions = {0};
    struct fabric_path path;
    for (size_t i = 0; i < 2; i++) {
        conditions.flow_hash =
            fabric_hash((uint64_t)ways[i].source << 32 | ways[i].destination, flow.source_port) | 1;
        if (!fabric_probe_route(fabric, ways[i], time_ns, packet, &path))
            conditions.loss = 1;
        add_path(fabric, &path, time_ns, bytes, &conditions);
    }
    return conditions;
}

/* A sprayed flow has the mean loss of many paths, and the delay of one. */
struct fabric_conditions fabric_round_trip(const struct fabric *fabric, struct fabric_flow flow,
                                           int64_t time_ns, uint32_t bytes)
{
    const uint32_t packets = fabric->sprays ? 32 : 1;
    struct fabric_conditions conditions = packet_round_trip(fabric, flow, time_ns, bytes, (uint64_t)time_ns);
    for (uint32_t i = 1; i < packets; i++)
        conditions.loss +=
            (packet_round_trip(fabric, flow, time_ns, bytes, (uint64_t)time_ns + i).loss - conditions.loss) /
            (i + 1);
    return conditions;
}

static bool happens(double probability, uint64_t *random)
{
    return probability > 0 && fabric_unit(kit_random(random)) < probability;
}

/* Close to a standard normal, from one draw: the sum of its four quarters. Spikes supply the far tail. */
static double bell(uint64_t bits)
{
    const uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((double)sum / 0xffff - 2) * 1.7320508075688772;
}

int64_t fabric_sample_ns(const struct fabric *fabric, const struct fabric_conditions *conditions,
                         uint64_t *random)
{
    const struct fabric_noise *noise = &fabric->noise;

    if (happens(conditions->loss, random))
        return -1;
    double extra_ns = conditions->links * noise->jitter_ns * exp(noise->sigma * bell(kit_random(random)));
    if (happens(conditions->links * noise->spike_probability, random))
        extra_ns += fmin(noise->spike_ns * pow(fabric_unit(kit_random(random)), -1 / noise->spike_alpha),
                         LONGEST_SPIKE_NS);
    return conditions->delay_ns + (int64_t)extra_ns +
           (happens(conditions->tail_probability, random) ? conditions->tail_ns : 0);
}

int64_t fabric_probe_ns(const struct fabric *fabric, struct fabric_flow flow, int64_t time_ns, uint32_t bytes,
                        uint64_t sequence)
{
    const struct fabric_conditions conditions = fabric_round_trip(fabric, flow, time_ns, bytes);
    uint64_t random = fabric_hash(fabric->seed, (uint64_t)flow.source << 32 | flow.destination);

    random =
        fabric_hash(fabric_hash(random, (uint64_t)flow.source_port << 16 | flow.destination_port), sequence);
    return fabric_sample_ns(fabric, &conditions, &random);
}
