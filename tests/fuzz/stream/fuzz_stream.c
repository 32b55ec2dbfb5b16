/* A stream's frames. They must touch only the region that they were given, and give the same result however
 * they are cut up. */
#include <string.h>
#include <sys/mman.h>

#include "kit_stream_engine.h"
#include "test.h"

/* At a fixed address, so that seeds can name it. */
#define ARENA ((uint8_t *)0x10000000)
enum {
    ARENA_BYTES = 0x3000,
    REGION_AT = 0x100,
    REGION_BYTES = 0x2800, /* enough for a payload to be received in place */
    NOTIFY_NUM = 4,
    KNOWN_TOKEN = 0x10000,
};

static struct {
    const uint8_t *data;
    size_t left, step;
} input;

/* Which NaN comes out depends on the instruction set that a piece's length selects. */
static bool reduced_floats;

static size_t shown(void)
{
    return input.left < input.step ? input.left : input.step;
}

static ssize_t send_all(struct kit_channel *stream, const struct iovec *parts, size_t count)
{
    static uint8_t sink[1 << 20];
    size_t total = 0;
    (void)stream;
    for (size_t i = 0; i < count; i++) {
        memcpy(sink, parts[i].iov_base, parts[i].iov_len);
        total += parts[i].iov_len;
    }
    return (ssize_t)total;
}

static void want_room(struct kit_channel *stream, bool wanted)
{
    (void)stream, (void)wanted;
}

static ssize_t peek(struct kit_channel *stream, const uint8_t **data)
{
    (void)stream;
    *data = input.data;
    return (ssize_t)shown();
}

static void consume(struct kit_channel *stream)
{
    (void)stream;
    input.data += shown();
    input.left -= shown();
}

static ssize_t receive(struct kit_channel *stream, uint8_t *destination, size_t bytes)
{
    (void)stream;
    bytes = bytes < shown() ? bytes : shown();
    memcpy(destination, input.data, bytes);
    input.data += bytes;
    input.left -= bytes;
    return (ssize_t)bytes;
}

static void run(const uint8_t *data, size_t size, size_t step)
{
    static const struct kit_carrier carrier = {
        .send = send_all, .want_room = want_room, .peek = peek, .consume = consume, .receive = receive};
    static const uint8_t zeros[ARENA_BYTES];
    const uint16_t rights = KIT_MAY_READ | KIT_MAY_WRITE;
    struct kit_region regions[] = {
        {.start = (uintptr_t)ARENA + REGION_AT, .bytes = REGION_BYTES, .id = 1, .rights = rights},
        {.start = (uintptr_t)ARENA, .bytes = ARENA_BYTES, .id = 2, .rights = rights},
    };
    struct kit_endpoint_state endpoint = {.newest_id = 1};
    _Atomic uint64_t posted[NOTIFY_NUM] = {0};
    struct kit_stream stream = {.channel = {.endpoint = &endpoint,
                                            .notify_num = NOTIFY_NUM,
                                            .notify = {.posted = posted, .bell = &stream.channel.own_bell},
                                            .face.socket.fd = -1,
                                            .state_lock = PTHREAD_MUTEX_INITIALIZER}};

    memset(ARENA, 0, ARENA_BYTES);
    input.data = data;
    input.left = size;
    input.step = step;
    for (size_t i = 0; i < KIT_COUNT(regions); i++) {
        if (kit_tokens_issue(&endpoint.tokens, &regions[i]) != 0)
            abort();
        /* A fuzzer learns values from comparisons, so the token of the whole arena is one that no frame can
         * hold. */
        regions[i].token = i == 0 ? KNOWN_TOKEN : regions[i].token | UINT64_C(1) << 63;
        kit_tokens_enable(&endpoint.tokens, &regions[i]);
        if (!kit_regions_insert(&endpoint.regions, &regions[i]))
            abort();
    }
    if (kit_stream_init(&stream, &carrier) != 0)
        abort();
    kit_stream_post(&stream.channel.face,
                    &(struct kit_op){.kind = KIT_OP_READ, .local = ARENA + REGION_AT, .bytes = 16});
    while (kit_stream_poll(&stream.channel.face)) {
        const HcommDataType type = stream.rx.sink.data_type;
        reduced_floats |=
            stream.rx.sink.reduce && (type == HCOMM_DATA_TYPE_FP16 || type == HCOMM_DATA_TYPE_FP32 ||
                                      type == HCOMM_DATA_TYPE_FP64 || type == HCOMM_DATA_TYPE_BFP16);
    }
    if (memcmp(ARENA, zeros, REGION_AT) != 0 ||
        memcmp(ARENA + REGION_AT + REGION_BYTES, zeros, ARENA_BYTES - REGION_AT - REGION_BYTES) != 0)
        abort();
    kit_stream_fini(&stream.channel);
    kit_shown_fini(&stream.channel.shown);
    kit_tokens_fini(&endpoint.tokens);
    kit_regions_fini(&endpoint.regions);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool mapped;
    uint8_t first[ARENA_BYTES];

    if (!mapped &&
        mmap(ARENA, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != ARENA)
        abort();
    mapped = true;
    reduced_floats = false;
    run(data, size, 1000);
    memcpy(first, ARENA, sizeof first);
    run(data, size, 1 + size % 23);
    if (!reduced_floats && memcmp(first, ARENA, sizeof first) != 0)
        abort();
    return 0;
}
