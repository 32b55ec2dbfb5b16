/*
 * Data:            sequence (8), attempt (4), payload.
 * Acknowledgement: the sequence expected next (8); the sequence (8) and attempt (4) of the latest arrival;
 *                  a bit for each packet, from the expected one on, that came early.
 * With `checksums`, each ends with one of the bytes before it (8).
 */
#include "sim_flow.h"

#include "kit_base.h"
#include "kit_hash.h"

#define LONGEST_BACKOFF_NS (250 * KIT_NS_PER_MS)

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static struct sim_slot *slot_of(struct sim_flow *flow, uint64_t sequence)
{
    return &flow->slots[sequence % SIM_MAX_WINDOW];
}

void sim_flow_init(struct sim_flow *flow, const struct sim_settings *settings, uint32_t peer)
{
    memset(flow, 0, sizeof *flow);
    kit_list_init(&flow->node);
    flow->settings = settings;
    flow->peer = peer;
    flow->due_ns = KIT_STAGE_NEVER;
}

void sim_flow_fini(struct sim_flow *flow)
{
    for (uint32_t i = 0; i < SIM_MAX_WINDOW; i++) {
        kit_packet_free(flow->slots[i].original);
        kit_packet_free(flow->early[i]);
    }
    kit_packets_free(&flow->outbox);
    kit_packets_free(&flow->ready);
}

/* Against mistakes, not forgery. Each step can be undone, so a change within one word always shows. */
static uint64_t checksum(const uint8_t *bytes, uint32_t length)
{
    uint64_t sum = length;

    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (length - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, length - at);
        sum = kit_mix(sum ^ word);
    }
    return sum;
}

/* Has room for the checksum, which put_out() adds. */
static HcommNicPacket *new_packet(struct sim_flow *flow, uint32_t length)
{
    HcommNicPacket *packet = kit_packet_new(length + (flow->checksums ? SIM_CHECKSUM_BYTES : 0));

    flow->starved |= packet == NULL;
    return packet;
}

static void put_out(struct sim_flow *flow, HcommNicPacket *packet)
{
    if (flow->checksums) {
        const uint32_t length = packet->length - SIM_CHECKSUM_BYTES;
        kit_put64(packet->data + length, checksum(packet->data, length));
    }
    kit_packets_append(&flow->outbox, packet);
}

static bool take_checksum(struct sim_flow *flow, HcommNicPacket *packet)
{
    if (packet->length >= SIM_CHECKSUM_BYTES) {
        packet->length -= SIM_CHECKSUM_BYTES;
        if (kit_get64(packet->data + packet->length) == checksum(packet->data, packet->length))
            return true;
    }
    if (!flow->spoiling_reported)
        kit_log(HCOMM_NIC_LOG_WARNING,
                "a stage changed a packet from device %u and did not restore it; such packets are dropped",
                flow->peer);
    flow->spoiling_reported = true;
    return false;
}

/* Stages may change what they are given, so each attempt is a copy. */
static bool send_copy(struct sim_flow *flow, uint64_t sequence)
{
    struct sim_slot *slot = slot_of(flow, sequence);
    HcommNicPacket *copy = new_packet(flow, SIM_DATA_HEADER_BYTES + slot->original->length);

    if (copy == NULL)
        return false;
    kit_put64(copy->data, sequence);
    kit_put32(copy->data + 8, ++slot->attempt);
    memcpy(copy->data + SIM_DATA_HEADER_BYTES, slot->original->data, slot->original->length);
    *kit_packet_tag(copy) = sequence + 1;
    slot->departure = 0;
    flow->retransmits += slot->attempt > 1;
    put_out(flow, copy);
    return true;
}

size_t sim_flow_write(struct sim_flow *flow, const struct iovec *parts, size_t count)
{
    size_t total = 0;
    size_t taken = 0;
    size_t offset = 0;

    for (size_t i = 0; i < count; i++)
        total += parts[i].iov_len;
    while (taken < total && sim_flow_has_room(flow)) {
        HcommNicPacket *packet = kit_packet_new((uint32_t)least(total - taken, flow->settings->mtu_bytes));
        if (packet == NULL)
            break;
        for (size_t filled = 0; filled < packet->length;) {
            for (; offset == parts->iov_len; offset = 0)
                parts++;
            const size_t bytes = least(packet->length - filled, parts->iov_len - offset);
            memcpy(packet->data + filled, (const uint8_t *)parts->iov_base + offset, bytes);
            filled += bytes;
            offset += bytes;
        }
        struct sim_slot *slot = slot_of(flow, flow->next);
        *slot = (struct sim_slot){.original = packet};
        if (!send_copy(flow, flow->next)) {
            slot->original = NULL;
            kit_packet_free(packet);
            break;
        }
        flow->next++;
        taken += packet->length;
    }
    return taken;
}

/* How long a packet may take before it counts as lost: room for paths that differ. */
static uint64_t patience_ns(const struct sim_flow *flow)
{
    return 2 * flow->rtt_ns + 4 * flow->rtt_spread_ns;
}

static uint64_t silence_ends_ns(const struct sim_flow *flow)
{
    const uint64_t wait_ns = most(patience_ns(flow), flow->settings->retransmit_ns);
    return flow->quiet_since_ns + most(wait_ns, least(wait_ns << flow->backoff, LONGEST_BACKOFF_NS));
}

static bool is_unacknowledged(struct sim_flow *flow, uint64_t sequence)
{
    return sequence >= flow->oldest && sequence < flow->next && slot_of(flow, sequence)->original != NULL;
}

void sim_flow_departed(struct sim_flow *flow, HcommNicPacket *packet, uint64_t now_ns)
{
    const uint64_t sequence = *kit_packet_tag(packet) - 1;

    if (!is_unacknowledged(flow, sequence))
        return;
    struct sim_slot *slot = slot_of(flow, sequence);
    slot->departure = ++flow->departures;
    slot->latest_ns = flow->quiet_since_ns = now_ns;
    if (slot->attempt == 1)
        slot->first_ns = now_ns;
    flow->due_ns = least(flow->due_ns, silence_ends_ns(flow));
}

static bool take_data(struct sim_flow *flow, HcommNicPacket *packet)
{
    uint8_t header[SIM_DATA_HEADER_BYTES];
    const bool sound = HcommNicPacketPull(packet, header, sizeof header) && packet->length > 0 &&
                       kit_get64(header) < flow->expected + SIM_MAX_WINDOW && kit_get32(header + 8) != 0;
    const uint64_t sequence = sound ? kit_get64(header) : 0;

    if (sound) {
        flow->echo_sequence = sequence;
        flow->echo_attempt = kit_get32(header + 8);
        flow->due_ns = 0;
    }
    if (!sound || sequence < flow->expected || flow->early[sequence % SIM_MAX_WINDOW] != NULL) {
        kit_packet_free(packet);
        return sound;
    }
    flow->early[sequence % SIM_MAX_WINDOW] = packet;
    flow->reordered += sequence > flow->expected;
    for (HcommNicPacket **place; *(place = &flow->early[flow->expected % SIM_MAX_WINDOW]) != NULL;
         flow->expected++) {
        kit_packets_append(&flow->ready, *place);
        *place = NULL;
    }
    return true;
}

/* The attempt says which copy arrived, so a repeated packet is timed as well as any other. */
static void take_echo(struct sim_flow *flow, const struct sim_slot *slot, uint32_t attempt, uint64_t now_ns)
{
    const bool latest = attempt == slot->attempt && slot->departure != 0;

    if (!latest && (attempt != 1 || slot->attempt == 1))
        return;
    const uint64_t sample_ns = now_ns - (latest ? slot->latest_ns : slot->first_ns);
    if (flow->rtt_ns == 0) {
        flow->rtt_ns = sample_ns;
        flow->rtt_spread_ns = sample_ns / 2;
    } else {
        const uint64_t apart_ns = most(sample_ns, flow->rtt_ns) - least(sample_ns, flow->rtt_ns);
        flow->rtt_spread_ns = (3 * flow->rtt_spread_ns + apart_ns) / 4;
        flow->rtt_ns = (7 * flow->rtt_ns + sample_ns) / 8;
    }
    if (latest)
        flow->overtaken = most(flow->overtaken, slot->departure);
}

static bool take_ack(struct sim_flow *flow, const HcommNicPacket *packet, uint64_t now_ns)
{
    if (packet->length != SIM_ACK_BYTES || kit_get64(packet->data) > flow->next)
        return false;
    const uint64_t expected = kit_get64(packet->data);
    const uint64_t echo = kit_get64(packet->data + 8);
    const uint8_t *early = packet->data + 20;

    if (is_unacknowledged(flow, echo))
        take_echo(flow, slot_of(flow, echo), kit_get32(packet->data + 16), now_ns);
    for (uint64_t sequence = flow->oldest; sequence < least(flow->next, expected + SIM_MAX_WINDOW);
         sequence++) {
        struct sim_slot *slot = slot_of(flow, sequence);
        const uint64_t bit = sequence - expected;
        if (slot->original == NULL || (sequence >= expected && (early[bit / 8] >> bit % 8 & 1) == 0))
            continue;
        kit_packet_free(slot->original);
        slot->original = NULL;
        flow->quiet_since_ns = now_ns;
        flow->backoff = 0;
    }
    while (flow->oldest < flow->next && slot_of(flow, flow->oldest)->original == NULL)
        flow->oldest++;
    flow->due_ns = 0;
    return true;
}

bool sim_flow_arrived(struct sim_flow *flow, HcommNicPacket *packet, uint64_t now_ns)
{
    const bool intact = !flow->checksums || take_checksum(flow, packet);

    if (intact && packet->kind == HCOMM_NIC_PACKET_DATA)
        return take_data(flow, packet);
    const bool sound = intact && take_ack(flow, packet, now_ns);
    kit_packet_free(packet);
    return sound;
}

/* Without memory none is sent, which the peer takes for a loss. */
static void acknowledge(struct sim_flow *flow)
{
    HcommNicPacket *ack = new_packet(flow, SIM_ACK_BYTES);

    if (ack == NULL)
        return;
    ack->kind = HCOMM_NIC_PACKET_ACK;
    memset(ack->data, 0, SIM_ACK_BYTES);
    kit_put64(ack->data, flow->expected);
    kit_put64(ack->data + 8, flow->echo_sequence);
    kit_put32(ack->data + 16, flow->echo_attempt);
    for (uint32_t bit = 0; bit < SIM_MAX_WINDOW; bit++)
        if (flow->early[(flow->expected + bit) % SIM_MAX_WINDOW] != NULL)
            ack->data[20 + bit / 8] |= (uint8_t)(1U << bit % 8);
    flow->echo_attempt = 0;
    put_out(flow, ack);
}

void sim_flow_run(struct sim_flow *flow, uint64_t now_ns)
{
    if (now_ns < flow->due_ns)
        return;
    if (flow->echo_attempt != 0)
        acknowledge(flow);
    flow->due_ns = KIT_STAGE_NEVER;
    for (uint64_t sequence = flow->oldest; sequence < flow->next; sequence++) {
        const struct sim_slot *slot = slot_of(flow, sequence);
        if (slot->original == NULL || slot->departure == 0)
            continue;
        const bool overtaken = slot->departure < flow->overtaken;
        const uint64_t due_ns = overtaken ? slot->latest_ns + patience_ns(flow) : silence_ends_ns(flow);
        if (now_ns < due_ns) {
            flow->due_ns = least(flow->due_ns, due_ns);
            continue;
        }
        if (!overtaken) {
            flow->quiet_since_ns = now_ns;
            flow->backoff += flow->backoff < 20;
        }
        if (!send_copy(flow, sequence))
            flow->due_ns = least(flow->due_ns, now_ns + flow->settings->retransmit_ns);
    }
}
