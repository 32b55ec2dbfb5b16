/* One description of each message both writes and reads it. Numbers are big-endian. */
#include "rpc_message.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HELLO_MAGIC 0x48434d4eU /* "HCMN" */

struct codec {
    bool reading;
    bool failed;
    uint8_t *bytes;
    size_t size; /* of the input, or of the room for output */
    size_t at;
};

static bool require(struct codec *codec, bool condition)
{
    codec->failed |= !condition;
    return !codec->failed;
}

/* The next `size` bytes, or NULL. */
static uint8_t *take(struct codec *codec, size_t size)
{
    if (!require(codec, size <= (codec->reading ? codec->size : RPC_MAX_MESSAGE_BYTES) - codec->at))
        return NULL;
    if (size > codec->size - codec->at) {
        codec->size = 2 * (codec->size + size);
        codec->bytes = mon_realloc(codec->bytes, codec->size, 1);
    }
    codec->at += size;
    return codec->bytes + codec->at - size;
}

static uint64_t number(struct codec *codec, uint64_t value, size_t size, uint64_t max)
{
    uint8_t *bytes = take(codec, size);
    if (bytes == NULL)
        return 0;
    if (codec->reading)
        value = 0;
    for (size_t i = 0; i < size; i++) {
        if (codec->reading)
            value = value << 8 | bytes[i];
        else
            bytes[i] = (uint8_t)(value >> 8 * (size - 1 - i));
    }
    return require(codec, value <= max) ? value : 0;
}

/* Writing leaves the message untouched. */
#define DEFINE_FIELD(name, type)                                                 \
    static void name(struct codec *codec, __typeof__(type) *field, uint64_t max) \
    {                                                                            \
        uint64_t value = number(codec, *field, sizeof(type), max);               \
        if (codec->reading)                                                      \
            *field = (type)value;                                                \
    }
DEFINE_FIELD(flag, bool)
DEFINE_FIELD(u8, uint8_t)
DEFINE_FIELD(u16, uint16_t)
DEFINE_FIELD(u32, uint32_t)
DEFINE_FIELD(u64, uint64_t)

static void latency(struct codec *codec, double *field)
{
    uint64_t bits = 0;
    memcpy(&bits, field, sizeof(bits));
    u64(codec, &bits, UINT64_MAX);
    if (codec->reading)
        memcpy(field, &bits, sizeof(bits));
    require(codec, isnan(*field) || (*field >= 0 && *field < 1e17));
}

static void text(struct codec *codec, char *field, size_t room)
{
    size_t length = number(codec, strnlen(field, room - 1), 2, room - 1);
    uint8_t *bytes = take(codec, length);
    if (bytes == NULL)
        return;
    if (codec->reading)
        memcpy(field, bytes, length);
    else
        memcpy(bytes, field, length);
    require(codec, memchr(bytes, '\0', length) == NULL);
}
#define TEXT(codec, field) text(codec, field, sizeof(field))

static void region(struct codec *codec, struct rpc_region *field)
{
    u32(codec, &field->size, RPC_MAX_REGION_BYTES);
    uint8_t *bytes = take(codec, field->size);
    if (codec->reading)
        field->bytes = bytes;
    else if (bytes != NULL && field->size != 0)
        memcpy(bytes, field->bytes, field->size);
}

static void device(struct codec *codec, void *item)
{
    struct rpc_device *field = item;
    u32(codec, &field->id, UINT32_MAX);
    TEXT(codec, field->name);
}

static void listener(struct codec *codec, void *item)
{
    struct rpc_listener *field = item;
    u8(codec, &field->outcome, RPC_OUTCOMES - 1);
    u16(codec, &field->port, UINT16_MAX);
    u16(codec, &field->cell, UINT16_MAX);
}

static void task(struct codec *codec, void *item)
{
    struct rpc_task *field = item;
    u8(codec, &field->device, RPC_MAX_DEVICES - 1);
    flag(codec, &field->reply_path, 1);
    u16(codec, &field->sport, UINT16_MAX);
    TEXT(codec, field->peer.text);
    region(codec, &field->region);
    if (field->region.size != 0) {
        u64(codec, &field->generation, UINT64_MAX);
        listener(codec, &field->listener);
    }
}

static void port(struct codec *codec, void *item)
{
    struct rpc_port *field = item;
    u8(codec, &field->outcome, RPC_OUTCOMES - 1);
    flag(codec, &field->responding, 1);
    TEXT(codec, field->address.text);
    region(codec, &field->region);
    TEXT(codec, field->problem);
}

static void neighbour(struct codec *codec, void *item)
{
    struct rpc_neighbour *field = item;
    u8(codec, &field->outcome, RPC_OUTCOMES - 1);
    TEXT(codec, field->neighbour.management.text);
    TEXT(codec, field->neighbour.chassis);
    TEXT(codec, field->neighbour.port);
    TEXT(codec, field->neighbour.name);
}

static void trace(struct codec *codec, void *item)
{
    struct rpc_trace *field = item;
    u8(codec, &field->outcome, RPC_OUTCOMES - 1);
    u32(codec, &field->path.hopCount, HCOMM_NIC_DIAG_MAX_HOPS);
    for (uint32_t i = 0; !codec->failed && i < field->path.hopCount; i++)
        TEXT(codec, field->path.hops[i].text);
}

static void measurement(struct codec *codec, void *item)
{
    struct rpc_measurement *field = item;
    u8(codec, &field->outcome, RPC_OUTCOMES - 1);
    u32(codec, &field->summary.sent, RPC_MAX_TIMES);
    u32(codec, &field->summary.received, RPC_MAX_TIMES);
    latency(codec, &field->summary.p50_us);
    latency(codec, &field->summary.p90_us);
    latency(codec, &field->summary.p99_us);
    latency(codec, &field->summary.mean_us);
}

static void reading(struct codec *codec, void *item)
{
    struct rpc_reading *field = item;
    u8(codec, &field->device, RPC_MAX_DEVICES - 1);
    flag(codec, &field->valid, 1);
    u32(codec, &field->age_ms, UINT32_MAX);
    for (size_t i = 0; i < COUNTER_KINDS; i++)
        u64(codec, &field->values[i], UINT64_MAX);
}

struct list_form {
    void (*item)(struct codec *codec, void *item);
    size_t item_size;
    uint32_t max_count;
};

static const struct list_form forms[RPC_CALLS][2] = {
    [RPC_OPEN] = {{device, sizeof(struct rpc_device), RPC_MAX_DEVICES},
                  {port, sizeof(struct rpc_port), RPC_MAX_DEVICES}},
    [RPC_NEIGHBOURS] = {{task, sizeof(struct rpc_task), RPC_MAX_DEVICES},
                        {neighbour, sizeof(struct rpc_neighbour), RPC_MAX_DEVICES}},
    [RPC_TRACE] = {{task, sizeof(struct rpc_task), RPC_MAX_TRACES},
                   {trace, sizeof(struct rpc_trace), RPC_MAX_TRACES}},
    [RPC_LISTEN] = {{task, sizeof(struct rpc_task), RPC_MAX_TASKS},
                    {listener, sizeof(struct rpc_listener), RPC_MAX_TASKS}},
    [RPC_PROBE] = {{task, sizeof(struct rpc_task), RPC_MAX_TASKS},
                   {measurement, sizeof(struct rpc_measurement), RPC_MAX_TASKS}},
};

static const struct list_form reading_form = {reading, sizeof(struct rpc_reading),
                                              RPC_MAX_DEVICES *RPC_QUEUED_READINGS};

/* Returns the items: new ones when reading. */
static void *list(struct codec *codec, const struct list_form *form, void *items, uint32_t *count)
{
    u32(codec, count, form->max_count);
    if (codec->reading && require(codec, *count <= codec->size - codec->at))
        items = mon_calloc(*count, form->item_size);
    for (uint32_t i = 0; !codec->failed && i < *count; i++)
        form->item(codec, (uint8_t *)items + i * form->item_size);
    return items;
}

static void work(struct codec *codec, struct rpc_work *field)
{
    u32(codec, &field->deadline_ms, UINT32_MAX);
    u32(codec, &field->patience_ms, 600000);
    u32(codec, &field->times, RPC_MAX_TIMES);
    u32(codec, &field->interval_ms, 60000);
    u32(codec, &field->timeout_ms, 10000);
    u32(codec, &field->payload_bytes, RPC_MAX_PAYLOAD_BYTES);
    u8(codec, &field->traffic_class, UINT8_MAX);
    u8(codec, &field->service_level, 7);
}

static void limits(struct codec *codec, HcommNicDiagLimits *field)
{
    u32(codec, &field->features, UINT32_MAX);
    u32(codec, &field->maxTargets, UINT32_MAX);
    u32(codec, &field->maxPayloadBytes, UINT32_MAX);
    u32(codec, &field->minIntervalUs, UINT32_MAX);
    u32(codec, &field->maxIntervalUs, UINT32_MAX);
    u32(codec, &field->traceCostMs, UINT32_MAX);
    u16(codec, &field->minSrcPort, UINT16_MAX);
    u16(codec, &field->maxSrcPort, UINT16_MAX);
}

static void head(struct codec *codec, struct rpc_message *message)
{
    bool reply = message->kind == RPC_REPLY;
    if (message->call == RPC_HELLO) {
        require(codec, number(codec, HELLO_MAGIC, 4, UINT32_MAX) == HELLO_MAGIC);
        u32(codec, &message->version, UINT32_MAX);
    } else if (message->call == RPC_STATUS) {
        u32(codec, &message->steady_ms, UINT32_MAX);
    } else if (message->call == RPC_OPEN && reply) {
        limits(codec, &message->limits);
    } else if (message->call == RPC_OPEN) {
        TEXT(codec, message->setup.backend);
        TEXT(codec, message->setup.host);
        u16(codec, &message->setup.responder_port, UINT16_MAX);
        flag(codec, &message->wants_counters, 1);
    }
    if (!reply && message->call >= RPC_OPEN)
        work(codec, &message->work);
}

static void whole(struct codec *codec, struct rpc_message *message)
{
    u32(codec, &message->id, UINT32_MAX);
    u8(codec, &message->call, RPC_CALLS - 1);
    u8(codec, &message->kind, RPC_KINDS - 1);
    TEXT(codec, message->text);
    if (codec->failed || message->kind == RPC_REFUSAL)
        return;
    head(codec, message);
    const struct list_form *form = &forms[message->call][message->kind];
    void *items = form->item != NULL ? list(codec, form, message->items, &message->count) : NULL;
    void *readings = message->call == RPC_PROBE && message->kind == RPC_REPLY
                         ? list(codec, &reading_form, message->readings, &message->reading_count)
                         : NULL;
    if (codec->reading) {
        message->items = items;
        message->readings = readings;
    }
}

size_t rpc_result_size(enum rpc_call call)
{
    return forms[call][RPC_REPLY].item_size;
}

uint8_t *rpc_encode(const struct rpc_message *message, size_t *size)
{
    struct codec codec = {.reading = false};
    whole(&codec, (struct rpc_message *)message);
    if (codec.failed) {
        free(codec.bytes);
        return NULL;
    }
    *size = codec.at;
    return codec.bytes;
}

struct rpc_message *rpc_decode(const uint8_t *bytes, size_t size)
{
    if (size == 0 || size > RPC_MAX_MESSAGE_BYTES)
        return NULL;
    struct rpc_message *message = mon_calloc(1, sizeof(*message));
    message->storage = memcpy(mon_realloc(NULL, size, 1), bytes, size);
    struct codec codec = {.reading = true, .bytes = message->storage, .size = size};
    whole(&codec, message);
    if (require(&codec, codec.at == size))
        return message;
    rpc_message_free(message);
    return NULL;
}

void rpc_message_free(struct rpc_message *message)
{
    if (message == NULL)
        return;
    free(message->items);
    free(message->readings);
    free(message->storage);
    free(message);
}
