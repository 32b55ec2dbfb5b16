/* This process's view of the fabric file: its devices, and when its faults strike. */
#include "engine_internal.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kit_hash.h"

struct fault_state {
    uint64_t occasions;
    uint64_t random;
    uint64_t injected_ns; /* 0 for a fault of the file */
    bool fired;
};

static struct {
    bool loaded;
    char file[PATH_MAX];
    enum mock_kind kind;
    struct mock_hardware hardware;
    struct engine_device devices[MOCK_MAX_DEVICES];
    struct fault_state faults[MOCK_MAX_FAULTS];
    uint64_t random;
    uint64_t start_ns;
    size_t strikes;
} fabric;

uint64_t engine_random(void)
{
    return kit_random(&fabric.random);
}

int engine_load(enum mock_kind kind)
{
    const char *file = getenv(MOCK_FABRIC_ENV);
    struct mock_config config;

    if (file == NULL)
        file = "";
    /* A test program may move on to another file once it has closed every device. */
    if (fabric.loaded && (engine_contexts() != NULL || strcmp(file, fabric.file) == 0))
        return 0;
    memset(&fabric, 0, sizeof(fabric));
    if (mock_config_from_env(&config))
        mock_hardware_read(&config, &fabric.hardware);
    mock_config_free(&config);
    if (mock_config_error(&config) != NULL) {
        memset(&fabric, 0, sizeof(fabric));
        return engine_decline(EINVAL, MOCK_FABRIC_ENV, "%s", mock_config_error(&config));
    }
    snprintf(fabric.file, sizeof(fabric.file), "%s", file);
    fabric.loaded = true;
    fabric.kind = kind;
    fabric.random = fabric.hardware.seed;
    for (uint32_t i = 0; i < fabric.hardware.device_count; i++) {
        const struct mock_device *device = &fabric.hardware.devices[i];
        fabric.devices[i] = (struct engine_device){.config = device, .index = i, .port_up = device->port_up};
    }
    for (uint32_t i = 0; i < fabric.hardware.fault_count; i++)
        fabric.faults[i].random = engine_random();
    return 0;
}

const struct mock_hardware *engine_hardware(void)
{
    return &fabric.hardware;
}

enum mock_kind engine_kind(void)
{
    return fabric.kind;
}

struct engine_device *engine_device_at(uint32_t index)
{
    return index < fabric.hardware.device_count ? &fabric.devices[index] : NULL;
}

void engine_link_local(const struct engine_device *device, uint8_t address[16])
{
    const uint8_t made[16] = {0xfe, 0x80, [11] = 0xff, 0xfe, [15] = (uint8_t)(device->index + 1)};
    memcpy(address, made, sizeof(made));
}

bool engine_is_ipv4(const uint8_t address[16])
{
    static const uint8_t prefix[12] = {[10] = 0xff, 0xff};
    return memcmp(address, prefix, sizeof(prefix)) == 0;
}

uint32_t engine_mtu_code(uint32_t mtu_bytes)
{
    return (uint32_t)__builtin_ctz(mtu_bytes) - 7;
}

bool engine_device_owns(const struct engine_device *device, const uint8_t address[16])
{
    uint8_t link_local[16];
    for (uint32_t i = 0; i < device->config->address_count; i++)
        if (memcmp(device->config->addresses[i], address, 16) == 0)
            return true;
    engine_link_local(device, link_local);
    return memcmp(link_local, address, 16) == 0;
}

bool engine_fits_port(const struct engine_frame *frame, const struct engine_device *device)
{
    const uint32_t port_bytes = device->config->mtu_bytes;

    for (uint32_t i = 0; i < frame->header.count && frame->header.mtu_bytes > port_bytes; i++)
        if (frame->segments[i].request.length > port_bytes)
            return false;
    return true;
}

static bool concerns(const struct mock_fault *fault, const struct engine_device *device)
{
    return fault->device < 0 || (uint32_t)fault->device == device->index;
}

/* Counts an occasion for a fault, and says whether it strikes. */
static bool strikes(uint32_t index)
{
    const struct mock_fault *fault = &fabric.hardware.faults[index];
    struct fault_state *state = &fabric.faults[index];

    state->occasions++;
    if (fault->nth == 0 || state->occasions < fault->nth || state->occasions - fault->nth >= fault->count)
        return false;
    const bool struck = (double)(kit_random(&state->random) >> 11) * 0x1p-53 < fault->probability;
    fabric.strikes += struck;
    return struck;
}

int engine_call_fault(const char *call)
{
    int error = 0;
    for (uint32_t i = 0; i < fabric.hardware.fault_count; i++) {
        const struct mock_fault *fault = &fabric.hardware.faults[i];
        if (fault->kind == MOCK_FAULT_CALL && mock_fault_covers(fault, call) && strikes(i))
            error = fault->error_number;
    }
    if (error != 0) {
        fprintf(stderr, "hcomm-mock: %s: failing as the fabric file asks: %s\n", call, strerror(error));
        errno = error;
    }
    return error;
}

bool engine_faults_lose(const struct engine_device *device, uint32_t flow_label)
{
    bool lost = !device->port_up;
    for (uint32_t i = 0; i < fabric.hardware.fault_count; i++) {
        const struct mock_fault *fault = &fabric.hardware.faults[i];
        if (fault->kind == MOCK_FAULT_LOSS && concerns(fault, device) &&
            (fault->flow_label == MOCK_ANY_FLOW || fault->flow_label == flow_label))
            lost |= strikes(i);
    }
    return lost;
}

static void set_port(struct engine_device *device, bool up)
{
    if (device->port_up == up)
        return;
    device->port_up = up;
    for (struct engine_context *context = engine_contexts(); context != NULL;
         context = LIST_NEXT(context, of_process))
        if (context->device == device)
            engine_events_push(&context->events, up ? ENGINE_EVENT_PORT_UP : ENGINE_EVENT_PORT_DOWN, NULL);
}

static void flap(struct engine_device *device, const struct mock_fault *fault)
{
    const uint64_t until_ns = kit_now_ns() + fault->down_ms * UINT64_C(1000000);
    if (until_ns > device->up_again_ns)
        device->up_again_ns = until_ns;
    set_port(device, false);
    engine_wake();
}

static void kill_contexts(const struct engine_device *device)
{
    for (struct engine_context *context = engine_contexts(); context != NULL;
         context = LIST_NEXT(context, of_process)) {
        if (context->dead || context->device != device)
            continue;
        context->dead = true;
        engine_events_push(&context->events, ENGINE_EVENT_DEVICE_FATAL, NULL);
    }
}

static void strike_device(const struct mock_fault *fault, struct engine_device *device)
{
    if (fault->kind == MOCK_FAULT_PORT_FLAP)
        flap(device, fault);
    else if (fault->kind == MOCK_FAULT_DEVICE_FATAL)
        kill_contexts(device);
}

static void strike_queue(const struct mock_fault *fault, struct engine_queue *queue)
{
    queue->peer_dead |= fault->kind == MOCK_FAULT_QUEUE_FATAL || fault->kind == MOCK_FAULT_DEAD_PEER;
    if (fault->kind != MOCK_FAULT_QUEUE_FATAL)
        return;
    if (fault->part == MOCK_PART_COMPLETION) {
        if (!queue->send_cq->dead)
            engine_events_push(&queue->context->events, ENGINE_EVENT_CQ_ERROR, &queue->send_cq->source);
        queue->send_cq->dead = true;
        return;
    }
    if (fault->part == MOCK_PART_RECEIVE && queue->rq->source.owner != NULL)
        engine_events_push(&queue->context->events, ENGINE_EVENT_RECEIVE_FATAL, &queue->rq->source);
    else
        engine_events_push(&queue->context->events, ENGINE_EVENT_QUEUE_FATAL, &queue->source);
    /* A jetty is flushed only once its owner has moved it to ERROR. */
    if (engine_traits[queue->service].flushes)
        engine_queue_fail(queue);
}

void engine_faults_on_post(struct engine_queue *queue, struct engine_work *work)
{
    for (uint32_t i = 0; i < fabric.hardware.fault_count; i++) {
        const struct mock_fault *fault = &fabric.hardware.faults[i];
        if (fault->kind == MOCK_FAULT_CALL || fault->kind == MOCK_FAULT_LOSS ||
            !concerns(fault, queue->context->device) || !strikes(i))
            continue;
        if (fault->kind == MOCK_FAULT_COMPLETION)
            work->status = fault->status;
        strike_device(fault, queue->context->device);
        strike_queue(fault, queue);
    }
}

void engine_faults_start_clock(void)
{
    if (fabric.start_ns == 0)
        fabric.start_ns = kit_now_ns();
}

static void fire_timed(const struct mock_fault *fault)
{
    struct engine_queue *queue;

    for (uint32_t i = 0; i < fabric.hardware.device_count; i++)
        if (concerns(fault, &fabric.devices[i]))
            strike_device(fault, &fabric.devices[i]);
    for (uint32_t cursor = 0; (queue = engine_queue_next(&cursor)) != NULL;)
        if (concerns(fault, queue->context->device))
            strike_queue(fault, queue);
}

uint64_t engine_faults_tick(uint64_t now_ns)
{
    uint64_t next_ns = ENGINE_NEVER;

    for (uint32_t i = 0; i < fabric.hardware.fault_count; i++) {
        const struct mock_fault *fault = &fabric.hardware.faults[i];
        const uint64_t from_ns =
            fabric.faults[i].injected_ns ? fabric.faults[i].injected_ns : fabric.start_ns;
        const uint64_t at_ns = from_ns + fault->at_ms * UINT64_C(1000000);
        if (fault->nth != 0 || fault->kind == MOCK_FAULT_MEMLOCK || fabric.faults[i].fired)
            continue;
        if (at_ns <= now_ns) {
            fabric.faults[i].fired = true;
            fabric.strikes++;
            fire_timed(fault);
        } else if (at_ns < next_ns) {
            next_ns = at_ns;
        }
    }
    for (uint32_t i = 0; i < fabric.hardware.device_count; i++) {
        struct engine_device *device = &fabric.devices[i];
        if (device->up_again_ns != 0 && device->up_again_ns <= now_ns) {
            device->up_again_ns = 0;
            set_port(device, true);
        } else if (device->up_again_ns != 0 && device->up_again_ns < next_ns) {
            next_ns = device->up_again_ns;
        }
    }
    return next_ns;
}

__attribute__((visibility("default"))) int hcomm_mock_inject(const char *fault)
{
    struct mock_config config;
    char *text;

    ENGINE_LOCKED();
    const uint32_t first = fabric.hardware.fault_count;
    if (engine_contexts() == NULL)
        return ENODEV;
    if (asprintf(&text, "{\"version\": 1, \"faults\": [%s]}", fault) < 0)
        return ENOMEM;
    if (mock_config_parse(&config, "the fault", text, strlen(text)))
        mock_hardware_add_faults(&config, &fabric.hardware);
    mock_config_free(&config);
    free(text);
    if (mock_config_error(&config) != NULL)
        return engine_decline(EINVAL, __func__, "%s", mock_config_error(&config));
    for (uint32_t i = first; i < fabric.hardware.fault_count; i++)
        fabric.faults[i] = (struct fault_state){.random = engine_random(), .injected_ns = kit_now_ns()};
    engine_wake();
    return 0;
}

__attribute__((visibility("default"))) size_t hcomm_mock_strikes(void)
{
    ENGINE_LOCKED();
    return fabric.strikes;
}
