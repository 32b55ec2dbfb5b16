/*
 * The mock RPing, with the real one's limits and habits. No packet is sent: the fabric model draws each one's
 * fate when its batch starts, and results show what would have arrived by the time they are asked for.
 * An open context holds an abstract socket, by which peers know that it answers.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "npu_host.h"
#include "rping_api.h"

enum {
    MAX_CONNECTED = 256,
    MAX_NPU_COUNT = 32768,
    MAX_BUFFER_BYTES = 64 << 20,
    PAGE_BYTES = 4096,
    DEFAULT_CONNECT_TIMEOUT_MS = 120000,
    MAX_CONNECT_TIMEOUT_MS = 3600000,
    CONNECT_ATTEMPTS = 4,
    HOLD_US = 7, /* between a target's receiving and its answering */
    NS_PER_US = 1000,
    NS_PER_MS = 1000000,
};

struct connection {
    struct fabric_flow flow;
    uint32_t payload_bytes;
    int fd; /* dies with the target's context, even if another takes its place */
};

struct reply {
    uint32_t connection, rtt_us;
    int64_t sent_ns, arrival_ns;
};

struct context {
    struct npu_host host;
    uint32_t logical_id, device;
    int claim_fd, listen_fd;
    struct connection connections[MAX_CONNECTED];
    uint32_t connection_count;
    bool ever_added, running;

    uint32_t batch_id, packets, timeout_ms;
    uint64_t sequence;
    int64_t last_send_ns;
    struct reply *replies; /* of the latest batch, by arrival */
    uint32_t reply_count;
    uint8_t *buffer;
    uint32_t buffer_bytes, first_slot; /* the ring does not rewind between batches */
};

static bool usable(const struct context *context)
{
    return context != NULL && npu_runtime_device() == (int32_t)context->logical_id;
}

static bool acceptable(uint32_t count, const void *targets)
{
    return count <= RPING_MAX_TARGETS && targets != NULL;
}

static uint32_t device_named(const struct context *context, const char *address)
{
    uint32_t raw;
    if (address == NULL || inet_pton(AF_INET, address, &raw) != 1)
        return FABRIC_NONE;
    return fabric_device_at(context->host.fabric, ntohl(raw));
}

static struct connection *find(struct context *context, const struct rping_target *target)
{
    const uint32_t device = device_named(context, target->dst_address);
    for (uint32_t i = 0; i < context->connection_count; i++) {
        if (context->connections[i].flow.destination == device)
            return &context->connections[i];
    }
    return NULL;
}

/* RPing gives only a status, so the mock explains its own failures. */
static int out_of_memory(void)
{
    fputs("mock NPU: out of memory\n", stderr);
    return RPING_E_MEM;
}

static int open_shared(const char *kind, uint32_t device, uint32_t port, bool own)
{
    struct sockaddr_un address;
    const socklen_t length = npu_shared_address(&address, kind, device, port);
    const struct sockaddr *name = (const struct sockaddr *)&address;
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && (own ? bind(fd, name, length) : connect(fd, name, length)) == 0)
        return fd;
    /* These two stand for a device that is in use, and a target that does not listen. */
    if (errno != EADDRINUSE && errno != ECONNREFUSED)
        fprintf(stderr, "mock NPU: cannot set a socket up: %s\n", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

static void release(struct context *context)
{
    for (uint32_t i = 0; i < context->connection_count; i++)
        close(context->connections[i].fd);
    if (context->claim_fd >= 0)
        close(context->claim_fd);
    if (context->listen_fd >= 0)
        close(context->listen_fd);
    npu_host_close(&context->host);
    free(context->replies);
    free(context->buffer);
    free(context);
}

static int set_up(struct context *context, const struct rping_init *init)
{
    if (!npu_host_open(&context->host))
        return RPING_E_FAIL;
    context->device = npu_device(&context->host, context->logical_id);
    if (!usable(context) || device_named(context, init->address) != context->device)
        return RPING_E_FAIL;
    context->claim_fd = open_shared("rping", context->device, 0, true);
    context->listen_fd = open_shared("target", context->device, init->port, true);
    if (context->claim_fd < 0 || context->listen_fd < 0)
        return RPING_E_FAIL;
    context->buffer_bytes = (init->buffer_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    context->buffer = calloc(1, context->buffer_bytes + 1);
    context->replies = calloc(context->buffer_bytes / RPING_SLOT_BYTES + 1, sizeof *context->replies);
    return context->buffer != NULL && context->replies != NULL ? RPING_SUCCESS : out_of_memory();
}

NPU_EXPORT int HccnRpingInit(uint32_t logical_id, struct rping_init *init, void **handle)
{
    if (init == NULL || handle == NULL || init->mode != RPING_MODE_ROCE || init->npu_count > MAX_NPU_COUNT ||
        init->sl > 7 || init->tc > UINT8_MAX || init->port > UINT16_MAX)
        return RPING_E_PARA;
    if (init->buffer_bytes > MAX_BUFFER_BYTES)
        return RPING_E_MEM;
    struct context *context = calloc(1, sizeof *context);
    if (context == NULL)
        return out_of_memory();
    context->logical_id = logical_id;
    context->claim_fd = context->listen_fd = -1;
    const int status = set_up(context, init);
    if (status == RPING_SUCCESS)
        *handle = context;
    else
        release(context);
    return status;
}

NPU_EXPORT int HccnRpingDeinit(void *handle)
{
    if (!usable(handle))
        return RPING_E_FAIL;
    release(handle);
    return RPING_SUCCESS;
}

static int64_t fabric_time_ns(const struct context *context)
{
    struct fabric_error error;
    if (!fabric_refresh(context->host.fabric, &error))
        fprintf(stderr, "mock NPU: %s\n", error.text);
    return fabric_now_ns(context->host.fabric);
}

/* The connection is TCP, so it takes a path of its own, and another at each attempt. */
static bool reachable(struct context *context, uint32_t device, uint32_t port)
{
    for (int attempt = 0; device != FABRIC_NONE && attempt < CONNECT_ATTEMPTS; attempt++) {
        const struct fabric_flow flow = {context->device, device,
                                         (uint16_t)(32768 + context->sequence++ % 28000), (uint16_t)port};
        if (fabric_round_trip(context->host.fabric, flow, fabric_time_ns(context), 64).loss < 1)
            return true;
    }
    return false;
}

static int add_one(struct context *context, const struct rping_target *target, uint32_t timeout_ms)
{
    if (target->payload_bytes > RPING_MAX_PAYLOAD_BYTES || target->src_port > UINT16_MAX || target->sl > 7 ||
        device_named(context, target->src_address) != context->device || target->dst_address == NULL)
        return RPING_E_PARA;
    /* Even with another source port. */
    if (find(context, target) != NULL)
        return RPING_SUCCESS;
    const uint32_t device = device_named(context, target->dst_address);
    if (!reachable(context, device, target->port)) {
        npu_sleep_ms(timeout_ms);
        return RPING_E_FAIL;
    }
    const int fd =
        context->connection_count < MAX_CONNECTED ? open_shared("target", device, target->port, false) : -1;
    if (fd < 0)
        return RPING_E_FAIL;
    context->connections[context->connection_count++] = (struct connection){
        {context->device, device, (uint16_t)target->src_port, FABRIC_ROCE_PORT}, target->payload_bytes, fd};
    return RPING_SUCCESS;
}

NPU_EXPORT int HccnRpingAddTargetWithCfg(void *handle, uint32_t count, struct rping_target *targets,
                                         struct rping_add_config *config)
{
    struct context *context = handle;
    if (!acceptable(count, targets) || config == NULL || config->connect_timeout_ms == 0 ||
        config->connect_timeout_ms > MAX_CONNECT_TIMEOUT_MS)
        return RPING_E_PARA;
    if (!usable(context) || context->running)
        return RPING_E_FAIL;
    int status = RPING_SUCCESS;
    for (uint32_t i = 0; i < count && status == RPING_SUCCESS; i++)
        status = add_one(context, &targets[i], config->connect_timeout_ms);
    context->ever_added |= status == RPING_SUCCESS;
    return status;
}

NPU_EXPORT int HccnRpingAddTarget(void *handle, uint32_t count, struct rping_target *targets)
{
    struct rping_add_config config = {.connect_timeout_ms = DEFAULT_CONNECT_TIMEOUT_MS};
    return HccnRpingAddTargetWithCfg(handle, count, targets, &config);
}

NPU_EXPORT int HccnRpingRemoveTarget(void *handle, uint32_t count, struct rping_target *targets)
{
    struct context *context = handle;
    if (!acceptable(count, targets))
        return RPING_E_PARA;
    if (!usable(context) || context->running)
        return RPING_E_FAIL;
    for (uint32_t i = 0; i < count; i++) {
        struct connection *connection = find(context, &targets[i]);
        if (connection == NULL)
            return RPING_E_FAIL;
        close(connection->fd);
        *connection = context->connections[--context->connection_count];
        context->packets = 0;
    }
    return RPING_SUCCESS;
}

NPU_EXPORT int HccnRpingGetTarget(void *handle, uint32_t count, struct rping_target *targets, int *states)
{
    if (!acceptable(count, targets) || states == NULL)
        return RPING_E_PARA;
    if (!usable(handle))
        return RPING_E_FAIL;
    for (uint32_t i = 0; i < count; i++)
        states[i] = find(handle, &targets[i]) != NULL ? RPING_TARGET_DONE : RPING_TARGET_FAIL;
    return RPING_SUCCESS;
}

static int by_arrival(const void *a, const void *b)
{
    const struct reply *first = a, *second = b;
    return (first->arrival_ns > second->arrival_ns) - (first->arrival_ns < second->arrival_ns);
}

static void draw_batch(struct context *context, uint32_t interval_ms)
{
    const int64_t start_ns = (int64_t)kit_now_ns(), model_ns = fabric_time_ns(context);
    context->last_send_ns = start_ns;
    context->reply_count = 0;
    for (uint32_t i = 0; i < context->connection_count; i++) {
        const struct connection *connection = &context->connections[i];
        /* Nobody reads these, so a living target's queue is soon full. Only a dead one refuses. */
        const bool answers =
            send(connection->fd, "", 0, MSG_NOSIGNAL) == 0 || (errno != ECONNREFUSED && errno != ENOTCONN);
        for (uint32_t packet = 0; packet < context->packets; packet++) {
            const int64_t offset_ns =
                (int64_t)(packet * context->connection_count + i) * interval_ms * NS_PER_MS;
            const int64_t rtt_ns =
                fabric_probe_ns(context->host.fabric, connection->flow, model_ns + offset_ns,
                                RPING_WIRE_HEADER_BYTES + connection->payload_bytes, context->sequence++);
            context->last_send_ns = start_ns + offset_ns;
            if (answers && rtt_ns >= 0)
                context->replies[context->reply_count++] =
                    (struct reply){i, (uint32_t)((rtt_ns + NS_PER_US / 2) / NS_PER_US), context->last_send_ns,
                                   context->last_send_ns + rtt_ns};
        }
    }
    qsort(context->replies, context->reply_count, sizeof *context->replies, by_arrival);
}

NPU_EXPORT int HccnRpingBatchPingStart(void *handle, uint32_t packets, uint32_t interval_ms,
                                       uint32_t timeout_ms)
{
    struct context *context = handle;
    if (packets == 0 || interval_ms == 0 || interval_ms > RPING_MAX_INTERVAL_MS || timeout_ms == 0)
        return RPING_E_PARA;
    if (!usable(context) || context->running || !context->ever_added ||
        (uint64_t)packets * RPING_SLOT_BYTES * context->connection_count >= context->buffer_bytes)
        return RPING_E_FAIL;
    context->first_slot =
        (context->first_slot + context->reply_count) % (context->buffer_bytes / RPING_SLOT_BYTES);
    context->running = true;
    context->batch_id++;
    context->packets = packets;
    context->timeout_ms = timeout_ms;
    memset(context->buffer, 0, context->buffer_bytes);
    draw_batch(context, interval_ms);
    return RPING_SUCCESS;
}

NPU_EXPORT int HccnRpingBatchPingStop(void *handle)
{
    struct context *context = handle;
    if (!usable(context) || context->batch_id == 0)
        return RPING_E_FAIL;
    context->running = false;
    return RPING_SUCCESS;
}

static struct rping_result summarise(const struct context *context, uint32_t connection, int64_t now_ns)
{
    struct rping_result result = {
        .sent = context->packets, .min_us = UINT32_MAX, .state = RPING_RESULT_VALID};
    for (const struct reply *reply = context->replies; reply < context->replies + context->reply_count;
         reply++) {
        if (reply->connection != connection || reply->arrival_ns > now_ns)
            continue;
        result.received++;
        if (reply->rtt_us > (uint64_t)context->timeout_ms * 1000)
            continue;
        result.smoothed_us =
            result.min_us == UINT32_MAX ? reply->rtt_us : (result.smoothed_us + reply->rtt_us) / 2;
        result.min_us = reply->rtt_us < result.min_us ? reply->rtt_us : result.min_us;
        result.max_us = reply->rtt_us > result.max_us ? reply->rtt_us : result.max_us;
    }
    return result;
}

NPU_EXPORT int HccnRpingGetResult(void *handle, uint32_t count, struct rping_target *targets,
                                  struct rping_result *results)
{
    struct context *context = handle;
    const int64_t now_ns = (int64_t)kit_now_ns();
    if (!acceptable(count, targets) || results == NULL)
        return RPING_E_PARA;
    if (!usable(context))
        return RPING_E_FAIL;
    if (context->running && now_ns < context->last_send_ns)
        return RPING_E_AGAIN;
    for (uint32_t i = 0; i < count; i++) {
        const struct connection *connection = find(context, &targets[i]);
        if (connection == NULL)
            return RPING_E_FAIL;
        if (context->packets == 0)
            results[i].state = RPING_RESULT_INVALID;
        else
            results[i] = summarise(context, (uint32_t)(connection - context->connections), now_ns);
    }
    return RPING_SUCCESS;
}

static struct rping_time time_of(int64_t us)
{
    return (struct rping_time){(uint64_t)us / 1000000, (uint64_t)us % 1000000};
}

static struct rping_slot slot_of(const struct context *context, const struct reply *reply, bool as_text)
{
    const struct connection *connection = &context->connections[reply->connection];
    const uint32_t target = fabric_device_address(context->host.fabric, connection->flow.destination);
    const uint32_t client = fabric_device_address(context->host.fabric, context->device);
    /* The target's clock is its own. */
    const int64_t sent_us = reply->sent_ns / NS_PER_US, received_us = sent_us + target;
    struct rping_slot slot = {.payload_bytes = connection->payload_bytes,
                              .t1 = time_of(sent_us),
                              .t2 = time_of(received_us),
                              .t3 = time_of(received_us + HOLD_US),
                              .t4 = time_of(sent_us + reply->rtt_us + HOLD_US),
                              .batch_id = context->batch_id};
    if (as_text) {
        fabric_address_text(client, slot.src_address);
        fabric_address_text(target, slot.dst_address);
    } else if (context->host.settings.payload != NPU_PAYLOAD_UNKNOWN) {
        memcpy(slot.src_address + RPING_RAW_TARGET_OFFSET, &(uint32_t){htonl(target)}, 4);
        memcpy(slot.src_address + RPING_RAW_CLIENT_OFFSET, &(uint32_t){htonl(client)}, 4);
    }
    return slot;
}

NPU_EXPORT int HccnRpingGetPayload(void *handle, void **buffer, uint32_t *bytes)
{
    struct context *context = handle;
    const int64_t now_ns = (int64_t)kit_now_ns();
    if (buffer == NULL || bytes == NULL)
        return RPING_E_PARA;
    if (!usable(context))
        return RPING_E_FAIL;
    const enum npu_payload form = context->host.settings.payload;
    for (uint32_t i = 0;
         context->packets > 0 && i < context->reply_count && context->replies[i].arrival_ns <= now_ns; i++) {
        const size_t place = (context->first_slot + i) % (context->buffer_bytes / RPING_SLOT_BYTES);
        const bool early = place < context->packets * context->connection_count;
        const struct rping_slot slot = slot_of(
            context, &context->replies[i], form == NPU_PAYLOAD_TEXT || (form == NPU_PAYLOAD_MIXED && early));
        memcpy(context->buffer + place * RPING_SLOT_BYTES, &slot, sizeof slot);
    }
    *buffer = context->buffer_bytes > 0 ? context->buffer : NULL;
    *bytes = context->buffer_bytes;
    return RPING_SUCCESS;
}
