/* A frame: length (4), due time (8), kind (1), origin (1), entropy (2), then the packet's bytes. */
#include "sim_wire.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kit_base.h"

enum {
    READS_PER_CALL = 16
};

static void drop_output(struct sim_wire *wire)
{
    free(wire->output);
    wire->output = NULL;
    wire->output_head = wire->output_tail = wire->output_capacity = 0;
}

void sim_wire_fini(struct sim_wire *wire)
{
    drop_output(wire);
    kit_packets_free(&wire->arrivals);
}

static bool make_room(struct sim_wire *wire, size_t bytes)
{
    const size_t used = wire->output_tail - wire->output_head;

    if (used + bytes > SIM_WIRE_MAX_BACKLOG_BYTES)
        return false;
    if (wire->output_tail + bytes <= wire->output_capacity)
        return true;
    uint8_t *output = malloc(2 * (used + bytes));
    if (output == NULL)
        return false;
    if (used > 0)
        memcpy(output, wire->output + wire->output_head, used);
    drop_output(wire);
    wire->output = output;
    wire->output_tail = used;
    wire->output_capacity = 2 * (used + bytes);
    return true;
}

bool sim_wire_put(struct sim_wire *wire, const HcommNicPacket *packet, uint64_t due_ns)
{
    if (!make_room(wire, SIM_FRAME_HEADER_BYTES + (size_t)packet->length))
        return false;
    uint8_t *frame = wire->output + wire->output_tail;
    kit_put32(frame, packet->length);
    kit_put64(frame + 4, due_ns);
    frame[12] = (uint8_t)packet->kind;
    frame[13] = (uint8_t)packet->origin;
    kit_put16(frame + 14, packet->entropy);
    memcpy(frame + SIM_FRAME_HEADER_BYTES, packet->data, packet->length);
    wire->output_tail += SIM_FRAME_HEADER_BYTES + packet->length;
    return true;
}

bool sim_wire_flush(struct sim_wire *wire, int fd)
{
    if (wire->output == NULL)
        return false;
    const ssize_t sent = send(fd, wire->output + wire->output_head, wire->output_tail - wire->output_head,
                              MSG_DONTWAIT | MSG_NOSIGNAL);
    wire->output_head += sent > 0 ? (size_t)sent : 0;
    /* After an error the reading side finds the end, behind whatever the peer still sent. A passing one must
     * lose nothing, since the stream may stand in the middle of a frame. */
    const bool broken = sent < 0 && errno != EAGAIN && errno != EINTR && errno != ENOMEM && errno != ENOBUFS;
    if (wire->output_head == wire->output_tail || broken)
        drop_output(wire);
    return wire->output != NULL;
}

static void add_arrival(struct sim_wire *wire, const uint8_t *frame)
{
    const uint64_t due_ns = kit_get64(frame + 4);
    HcommNicPacket *packet =
        wire->arrival_count < SIM_WIRE_MAX_ARRIVALS ? kit_packet_new(kit_get32(frame)) : NULL;

    if (packet == NULL)
        return;
    *kit_packet_tag(packet) = due_ns;
    packet->kind = frame[12];
    packet->origin = frame[13];
    packet->entropy = kit_get16(frame + 14);
    memcpy(packet->data, frame + SIM_FRAME_HEADER_BYTES, packet->length);
    wire->arrival_count++;
    if (wire->arrivals.head == NULL || *kit_packet_tag(wire->arrivals.tail) <= due_ns) {
        kit_packets_append(&wire->arrivals, packet);
        return;
    }
    HcommNicPacket **link = &wire->arrivals.head;
    while (*kit_packet_tag(*link) <= due_ns)
        link = &(*link)->next;
    packet->next = *link;
    *link = packet;
}

bool sim_wire_parse(struct sim_wire *wire)
{
    size_t at = 0;

    while (wire->input_bytes - at >= SIM_FRAME_HEADER_BYTES) {
        const uint8_t *frame = wire->input + at;
        const size_t length = kit_get32(frame);
        if (length > SIM_MAX_PACKET_BYTES || frame[12] > HCOMM_NIC_PACKET_CONTROL)
            return false;
        if (wire->input_bytes - at < SIM_FRAME_HEADER_BYTES + length)
            break;
        add_arrival(wire, frame);
        at += SIM_FRAME_HEADER_BYTES + length;
    }
    wire->input_bytes -= at;
    memmove(wire->input, wire->input + at, wire->input_bytes);
    return true;
}

int sim_wire_receive(struct sim_wire *wire, int fd)
{
    int total = 0;

    for (int i = 0; i < READS_PER_CALL; i++) {
        const size_t room = sizeof wire->input - wire->input_bytes;
        const ssize_t got = recv(fd, wire->input + wire->input_bytes, room, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (got <= 0)
            return got == 0 || errno == ECONNRESET ? -EPIPE : -errno;
        total += (int)got;
        wire->input_bytes += (size_t)got;
        if (!sim_wire_parse(wire))
            return -EPROTO;
        if ((size_t)got < room)
            break;
    }
    return total;
}

uint64_t sim_wire_due_ns(const struct sim_wire *wire)
{
    return wire->arrivals.head != NULL ? *kit_packet_tag(wire->arrivals.head) : KIT_STAGE_NEVER;
}

HcommNicPacket *sim_wire_take(struct sim_wire *wire, uint64_t now_ns)
{
    if (wire->arrivals.head == NULL || sim_wire_due_ns(wire) > now_ns)
        return NULL;
    wire->arrival_count--;
    return kit_packets_take(&wire->arrivals);
}
