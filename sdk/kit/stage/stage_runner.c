/* Moves packets from stage to stage. What a stage asks for is queued, so no slot is ever re-entered. */
#include <stdlib.h>

#include "kit_base.h"
#include "kit_hash.h"
#include "kit_list.h"
#include "stage_private.h"

struct instance {
    HcommNicStageHost host;
    struct kit_pipeline *pipeline;
    const HcommNicStageOps *ops;
    void *ctx;
    uint64_t random;
    uint64_t due_ns;
    bool blamed;
};

struct envelope {
    HcommNicPacket packet;
    struct kit_list node;    /* in the pipeline's `waiting` or `held` */
    struct instance *holder; /* or NULL */
    uint64_t tag;
    uint32_t capacity;
    uint32_t passed; /* stages behind it, in its own direction */
    bool outgoing;
    bool doomed;
    uint8_t bytes[];
};

struct kit_pipeline {
    struct kit_pipeline_config config;
    struct kit_stage_error *refusal; /* while a stage is being created */
    struct kit_list waiting, held;
    uint32_t count; /* of instances */
    bool busy, starved;
    struct instance instances[KIT_MAX_STAGES];
};

static struct envelope *envelope_of(HcommNicPacket *packet)
{
    return KIT_CONTAINER(packet, struct envelope, packet);
}

HcommNicPacket *kit_packet_new(uint32_t length)
{
    const uint32_t capacity = length + 2 * KIT_PACKET_ROOM;
    struct envelope *envelope = capacity > length ? malloc(sizeof *envelope + capacity) : NULL;

    if (envelope == NULL)
        return NULL;
    memset(envelope, 0, sizeof *envelope);
    envelope->capacity = capacity;
    envelope->packet.start = envelope->bytes;
    envelope->packet.end = envelope->bytes + capacity;
    envelope->packet.data = envelope->bytes + KIT_PACKET_ROOM;
    envelope->packet.length = length;
    kit_list_init(&envelope->node);
    return &envelope->packet;
}

void kit_packet_free(HcommNicPacket *packet)
{
    free(packet);
}

uint64_t *kit_packet_tag(HcommNicPacket *packet)
{
    return &envelope_of(packet)->tag;
}

void kit_packets_append(struct kit_packets *queue, HcommNicPacket *packet)
{
    packet->next = NULL;
    *(queue->head == NULL ? &queue->head : &queue->tail->next) = packet;
    queue->tail = packet;
}

HcommNicPacket *kit_packets_take(struct kit_packets *queue)
{
    HcommNicPacket *packet = queue->head;
    if (packet != NULL)
        queue->head = packet->next;
    return packet;
}

void kit_packets_free(struct kit_packets *queue)
{
    while (queue->head != NULL)
        kit_packet_free(kit_packets_take(queue));
}

/* Once for each instance, since a fault in a stage tends to repeat with every packet. */
static void blame(struct instance *instance, const char *fault)
{
    if (!instance->blamed)
        kit_log(HCOMM_NIC_LOG_ERROR, "stage %s %s", instance->ops->name, fault);
    instance->blamed = true;
}

static bool is_sound(struct instance *instance, const struct envelope *envelope)
{
    const HcommNicPacket *packet = &envelope->packet;
    const uintptr_t offset = (uintptr_t)packet->data - (uintptr_t)envelope->bytes;

    if (offset <= envelope->capacity && packet->length <= envelope->capacity - offset &&
        packet->hopCount <= HCOMM_NIC_PACKET_MAX_HOPS)
        return true;
    blame(instance, "left a packet's data, length or hopCount out of bounds; such packets are dropped");
    return false;
}

/* Applies a PASS or a DROP. */
static void judge(struct instance *instance, struct envelope *envelope, HcommNicStageVerdict verdict)
{
    if (verdict != HCOMM_NIC_STAGE_PASS && verdict != HCOMM_NIC_STAGE_DROP)
        blame(instance, "gave a verdict that it may not; such packets are dropped");
    envelope->doomed = verdict != HCOMM_NIC_STAGE_PASS || !is_sound(instance, envelope);
}

static void advance(struct kit_pipeline *pipeline, struct envelope *envelope)
{
    const struct kit_pipeline_config *config = &pipeline->config;
    HcommNicPacket *packet = &envelope->packet;
    const bool outgoing = envelope->outgoing;
    const bool ends_here = !outgoing && packet->kind == HCOMM_NIC_PACKET_CONTROL;
    const uint32_t last = ends_here ? pipeline->count - packet->origin : pipeline->count;

    while (!envelope->doomed && envelope->passed < last && envelope->passed < pipeline->count) {
        struct instance *instance =
            &pipeline->instances[outgoing ? envelope->passed : pipeline->count - 1 - envelope->passed];
        HcommNicStageVerdict (*const slot)(void *, HcommNicPacket *) =
            outgoing ? instance->ops->outgoing : instance->ops->incoming;

        envelope->passed++;
        if (slot == NULL)
            continue;
        /* Held already, because a stage may queue a packet and release it within one call. */
        envelope->holder = instance;
        kit_list_append(&pipeline->held, &envelope->node);
        const HcommNicStageVerdict verdict = slot(instance->ctx, packet);
        if (verdict == HCOMM_NIC_STAGE_HOLD)
            return;
        if (envelope->holder == NULL) {
            blame(instance, "released a packet and did not return HOLD for it");
            return;
        }
        envelope->holder = NULL;
        kit_list_remove(&envelope->node);
        judge(instance, envelope, verdict);
    }
    if (ends_here)
        kit_packet_free(packet);
    else if (envelope->doomed)
        config->ends->dropped(config->owner, packet, outgoing);
    else
        (outgoing ? config->ends->transmit : config->ends->deliver)(config->owner, packet);
}

static void drain(struct kit_pipeline *pipeline)
{
    if (pipeline->busy)
        return;
    pipeline->busy = true;
    while (!kit_list_empty(&pipeline->waiting)) {
        struct envelope *envelope = KIT_CONTAINER(pipeline->waiting.next, struct envelope, node);
        /* Removing it does this too, which the analyser cannot see. */
        pipeline->waiting.next = envelope->node.next;
        kit_list_remove(&envelope->node);
        advance(pipeline, envelope);
    }
    pipeline->busy = false;
}

static void admit(struct kit_pipeline *pipeline, HcommNicPacket *packet, bool outgoing, uint32_t passed)
{
    struct envelope *envelope = envelope_of(packet);

    envelope->outgoing = outgoing;
    envelope->passed = passed;
    envelope->doomed = false;
    kit_list_append(&pipeline->waiting, &envelope->node);
}

void kit_pipeline_send(struct kit_pipeline *pipeline, HcommNicPacket *packet, uint64_t now_ns)
{
    if (pipeline->count == 0) {
        pipeline->config.ends->transmit(pipeline->config.owner, packet);
        return;
    }
    pipeline->config.now_ns = now_ns;
    admit(pipeline, packet, true, 0);
    drain(pipeline);
}

void kit_pipeline_receive(struct kit_pipeline *pipeline, HcommNicPacket *packet, uint64_t now_ns)
{
    if (packet->kind == HCOMM_NIC_PACKET_CONTROL && packet->origin >= pipeline->count) {
        pipeline->config.ends->dropped(pipeline->config.owner, packet, false);
    } else if (pipeline->count == 0) {
        pipeline->config.ends->deliver(pipeline->config.owner, packet);
    } else {
        pipeline->config.now_ns = now_ns;
        admit(pipeline, packet, false, 0);
        drain(pipeline);
    }
}

void kit_pipeline_close_flow(struct kit_pipeline *pipeline, uint64_t flow, uint64_t now_ns)
{
    pipeline->config.now_ns = now_ns;
    for (uint32_t i = 0; i < pipeline->count; i++) {
        const struct instance *instance = &pipeline->instances[i];
        if (instance->ops->closeFlow != NULL)
            instance->ops->closeFlow(instance->ctx, flow);
    }
    /* A stage without closeFlow may release one much later; the others must not meet the flow again. */
    KIT_LIST_EACH (node, &pipeline->held) {
        struct envelope *envelope = KIT_CONTAINER(node, struct envelope, node);
        envelope->doomed |= envelope->packet.flow == flow;
    }
    KIT_LIST_EACH (node, &pipeline->waiting) {
        struct envelope *envelope = KIT_CONTAINER(node, struct envelope, node);
        envelope->doomed |= envelope->packet.flow == flow;
    }
    drain(pipeline);
}

void kit_pipeline_tick(struct kit_pipeline *pipeline, uint64_t now_ns)
{
    pipeline->config.now_ns = now_ns;
    drain(pipeline);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        struct instance *instance = &pipeline->instances[i];
        if (instance->due_ns > now_ns)
            continue;
        instance->due_ns = KIT_STAGE_NEVER;
        if (instance->ops->timer != NULL)
            instance->ops->timer(instance->ctx);
        drain(pipeline);
    }
}

uint64_t kit_pipeline_due_ns(const struct kit_pipeline *pipeline)
{
    uint64_t due_ns = KIT_STAGE_NEVER;
    for (uint32_t i = 0; i < pipeline->count; i++)
        due_ns = pipeline->instances[i].due_ns < due_ns ? pipeline->instances[i].due_ns : due_ns;
    return due_ns;
}

bool kit_pipeline_starved(const struct kit_pipeline *pipeline)
{
    return pipeline->starved;
}

/* ---- What stages call ---- */

static struct instance *instance_of(const HcommNicStageHost *host)
{
    return KIT_CONTAINER(host, struct instance, host);
}

static uint64_t host_now(const HcommNicStageHost *host)
{
    return instance_of(host)->pipeline->config.now_ns;
}

static uint64_t host_random(const HcommNicStageHost *host)
{
    return kit_random(&instance_of(host)->random);
}

static void host_set_timer(const HcommNicStageHost *host, uint64_t due_ns)
{
    instance_of(host)->due_ns = due_ns;
}

static void host_release(const HcommNicStageHost *host, HcommNicPacket *packet, HcommNicStageVerdict verdict)
{
    struct instance *instance = instance_of(host);

    if (packet == NULL || envelope_of(packet)->holder != instance) {
        blame(instance, "released a packet that it does not hold");
        return;
    }
    struct envelope *envelope = envelope_of(packet);
    envelope->holder = NULL;
    if (!envelope->doomed)
        judge(instance, envelope, verdict);
    kit_list_remove(&envelope->node);
    kit_list_append(&instance->pipeline->waiting, &envelope->node);
}

static int32_t host_send_control(const HcommNicStageHost *host, uint64_t flow, const void *bytes,
                                 uint32_t length)
{
    struct kit_pipeline *pipeline = instance_of(host)->pipeline;

    if (length > KIT_MAX_CONTROL_BYTES || (bytes == NULL && length > 0))
        return HCCL_E_PARA;
    HcommNicPacket *packet = kit_packet_new(length);
    pipeline->starved |= packet == NULL;
    if (packet == NULL)
        return HCCL_E_MEMORY;
    packet->flow = flow;
    packet->kind = HCOMM_NIC_PACKET_CONTROL;
    packet->origin = host->position;
    if (!pipeline->config.ends->address(pipeline->config.owner, packet)) {
        kit_packet_free(packet);
        return HCCL_E_NOT_FOUND;
    }
    if (length > 0)
        memcpy(packet->data, bytes, length);
    admit(pipeline, packet, true, host->position + 1);
    return HCCL_SUCCESS;
}

static HcommNicRouteCheck host_check_route(const HcommNicStageHost *host, uint32_t destination,
                                           const uint32_t *hops, uint32_t hop_count, char *why,
                                           uint32_t why_size)
{
    const struct kit_pipeline_config *config = &instance_of(host)->pipeline->config;

    if (config->ends->check_route == NULL)
        snprintf(why, why_size, "this NIC's fabric has no source routing");
    else if (hops == NULL || hop_count == 0 || hop_count > HCOMM_NIC_PACKET_MAX_HOPS)
        snprintf(why, why_size, "a route has 1 to %u hops", HCOMM_NIC_PACKET_MAX_HOPS);
    else
        return config->ends->check_route(config->owner, destination, hops, hop_count, why, why_size);
    return HCOMM_NIC_ROUTE_IMPOSSIBLE;
}

static void host_report(const HcommNicStageHost *host, const char *message)
{
    const struct instance *instance = instance_of(host);
    struct kit_stage_error *refusal = instance->pipeline->refusal;

    if (message != NULL && refusal != NULL)
        snprintf(refusal->text, sizeof refusal->text, "stage %s: %.350s", instance->ops->name, message);
    else if (message != NULL)
        kit_log(HCOMM_NIC_LOG_WARNING, "stage %s: %s", instance->ops->name, message);
}

/* ---- Making one ---- */

static bool add_instance(struct kit_pipeline *pipeline, struct kit_stage_error *error)
{
    const struct kit_stage *stage = &pipeline->config.stages[pipeline->count];
    struct instance *instance = &pipeline->instances[pipeline->count];
    uint64_t seed = pipeline->config.seed;

    seed = kit_random(&seed) ^ ((uint64_t)pipeline->config.device << 8 | pipeline->count);
    *instance = (struct instance){
        .host = {{HCOMM_NIC_STAGE_VERSION, HCOMM_NIC_STAGE_HOST_MAGIC_WORD, sizeof instance->host, 0},
                 pipeline->config.device,
                 pipeline->count,
                 host_now,
                 host_random,
                 host_set_timer,
                 host_release,
                 host_send_control,
                 host_check_route,
                 host_report},
        .pipeline = pipeline,
        .ops = &stage->ops,
        .ctx = &instance->host,
        .random = kit_random(&seed),
        .due_ns = KIT_STAGE_NEVER,
    };
    if (!stage_check_complete(stage, error))
        return false;
    error->text[0] = '\0';
    pipeline->refusal = error;
    const int32_t result =
        stage->ops.create != NULL ? stage->ops.create(&instance->host, stage->values, &instance->ctx) : 0;
    pipeline->refusal = NULL;
    if (result != 0 && error->text[0] != '\0')
        return false;
    if (result == HCCL_E_MEMORY)
        return STAGE_FAIL(error, "stage %s: out of memory", stage->ops.name);
    if (result != 0)
        return STAGE_FAIL(error, "stage %s: create failed with result %d", stage->ops.name, result);
    pipeline->count++;
    return true;
}

struct kit_pipeline *kit_pipeline_create(const struct kit_pipeline_config *config,
                                         struct kit_stage_error *error)
{
    if (config->stage_count > KIT_MAX_STAGES) {
        snprintf(error->text, sizeof error->text, "there are %u stages; the limit is %d", config->stage_count,
                 KIT_MAX_STAGES);
        return NULL;
    }
    struct kit_pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (pipeline == NULL) {
        snprintf(error->text, sizeof error->text, "out of memory for the pipeline");
        return NULL;
    }
    pipeline->config = *config;
    kit_list_init(&pipeline->waiting);
    kit_list_init(&pipeline->held);
    while (pipeline->count < config->stage_count) {
        if (!add_instance(pipeline, error)) {
            kit_pipeline_destroy(pipeline);
            return NULL;
        }
    }
    return pipeline;
}

void kit_pipeline_destroy(struct kit_pipeline *pipeline)
{
    if (pipeline == NULL)
        return;
    for (uint32_t i = pipeline->count; i-- > 0;) {
        const struct instance *instance = &pipeline->instances[i];
        if (instance->ops->destroy != NULL)
            instance->ops->destroy(instance->ctx);
    }
    KIT_LIST_EACH (node, &pipeline->held)
        free(KIT_CONTAINER(node, struct envelope, node));
    KIT_LIST_EACH (node, &pipeline->waiting)
        free(KIT_CONTAINER(node, struct envelope, node));
    free(pipeline);
}
