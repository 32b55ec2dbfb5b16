#include "diag_packet.h"

#include <sys/random.h>

#include "kit_base.h"

/* The magic word and the format's version. */
static const uint8_t prefix[5] = {'H', 'N', 'D', 'P', 1};

void diag_packet_write(const struct diag_packet *packet, uint8_t bytes[KIT_DIAG_HEADER_BYTES])
{
    memcpy(bytes, prefix, sizeof prefix);
    bytes[5] = (uint8_t)packet->kind;
    bytes[6] = packet->traffic_class;
    bytes[7] = packet->service_level;
    kit_put64(bytes + 8, packet->token);
    kit_put32(bytes + 16, packet->index);
    kit_put32(bytes + 20, packet->value);
}

bool diag_packet_read(const uint8_t *bytes, size_t length, struct diag_packet *packet)
{
    if (length < KIT_DIAG_HEADER_BYTES || length > DIAG_PACKET_MAX_BYTES ||
        memcmp(bytes, prefix, sizeof prefix) != 0 || bytes[5] < DIAG_PACKET_PROBE ||
        bytes[5] > DIAG_PACKET_LOOKUP_REPLY)
        return false;
    packet->kind = (enum diag_packet_kind)bytes[5];
    packet->traffic_class = bytes[6];
    packet->service_level = bytes[7] & DIAG_MAX_SERVICE_LEVEL;
    packet->token = kit_get64(bytes + 8);
    packet->index = kit_get32(bytes + 16);
    packet->value = kit_get32(bytes + 20);
    return true;
}

bool diag_packet_answer(uint8_t *bytes, size_t length, int64_t delay_ns, uint32_t offer)
{
    struct diag_packet packet;
    if (!diag_packet_read(bytes, length, &packet) || packet.kind % 2 == 0)
        return false;
    if (packet.kind == DIAG_PACKET_LOOKUP)
        packet.value = offer;
    else
        packet.value = delay_ns < 0 || delay_ns > UINT32_MAX ? UINT32_MAX : (uint32_t)delay_ns;
    packet.kind++;
    diag_packet_write(&packet, bytes);
    return true;
}

uint64_t diag_packet_token(void)
{
    uint64_t token;
    if (getrandom(&token, sizeof token, GRND_NONBLOCK) != sizeof token)
        token = (uint64_t)diag_wall_ns();
    return token;
}
