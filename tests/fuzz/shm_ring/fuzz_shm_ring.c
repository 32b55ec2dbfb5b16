/*
 * The words that a peer writes into the built-in transport's rings: its cursor, then the length of each slot.
 * Whatever they are, the carrier stays inside the two inboxes.
 */
#include "kit_base.h"
#include "shm.h"
#include "test.h"

static bool lies_in(const uint8_t *data, size_t bytes, const uint8_t *area, size_t area_bytes)
{
    const size_t offset = (uintptr_t)data - (uintptr_t)area;
    return offset <= area_bytes && bytes <= area_bytes - offset;
}

static void receive(struct shm_channel *channel, uint32_t bytes)
{
    struct shm_slot *slot = &channel->mine->slots[channel->slots_taken % SHM_SLOTS];
    const uint8_t *data = NULL;

    slot->bytes = bytes;
    slot->sequence = channel->slots_taken + 1;
    const ssize_t shown = shm_carrier.peek(&channel->stream.channel.face, &data);
    if (shown <= 0)
        return;
    if (!lies_in(data, (size_t)shown, slot->data, sizeof slot->data) &&
        !lies_in(data, (size_t)shown, channel->mine->bulk, sizeof channel->mine->bulk))
        abort();
    shm_carrier.consume(&channel->stream.channel.face);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t payload[1 << 16];
    static struct shm_inbox *inboxes[2];
    struct shm_channel channel = {0};

    /* The counter after the bulk ring shows an overrun, even with no sanitizer. */
    for (int i = 0; i < 2 && inboxes[i] == NULL; i++) {
        inboxes[i] = aligned_alloc(_Alignof(struct shm_inbox), sizeof(struct shm_inbox) + 2 * SHM_LINE_BYTES);
        memset(inboxes[i], 0, sizeof(struct shm_inbox) + sizeof(uint64_t));
        memset(payload, 1, sizeof payload);
    }
    channel.mine = inboxes[0];
    channel.theirs = inboxes[1];
    for (; size >= 14; data += 14, size -= 14) {
        const struct iovec part = {payload, 1 + (size_t)kit_get16(data + 12)};
        channel.theirs->consumed = kit_get64(data);
        receive(&channel, kit_get32(data + 8));
        if (shm_carrier.send(&channel.stream.channel.face, &part, 1) > (ssize_t)part.iov_len ||
            channel.theirs->posted[0] != 0)
            abort();
    }
    return 0;
}
