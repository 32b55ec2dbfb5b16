/*
 * The frames that mock devices send each other. The input picks a valid request or reply, and then bytes of
 * it to change. Whatever arrives, only the region is touched, and completions name known operations.
 */
#include <stdlib.h>
#include <string.h>

#include "engine_internal.h"

enum {
    REGION_BYTES = 4096,
    GUARD_BYTES = 64,
    DEPTH = 4,
    CHOICE_BYTES = 4,
    CHANGE_BYTES = 3,
};

static uint8_t memory[GUARD_BYTES + REGION_BYTES + GUARD_BYTES];
static struct engine_frame frame;

static struct engine_work work_on(const struct engine_region *region, const struct engine_queue *queue,
                                  enum engine_op op, uint32_t length)
{
    struct engine_work work = {
        .request = {.op = op, .length = length, .address = region->address, .key = region->remote_key},
        .route = {.number = queue->number, .given_ns = kit_now_ns()},
        .signalled = true,
        .sge_count = 1,
        .sges = {{region->address, length, region->local_key}},
    };
    memcpy(work.route.source, queue->context->device->config->addresses[0], sizeof(work.route.source));
    memcpy(work.route.target, work.route.source, sizeof(work.route.target));
    return work;
}

/* Both return the frame's size on the wire. */
static size_t make_request(const struct engine_queue *queue, const struct engine_work *work, uint32_t count)
{
    const uint32_t length = (uint32_t)work->request.length;

    frame.header =
        (struct engine_frame_header){.service = queue->service,
                                     .count = count,
                                     .data_bytes = engine_op_fetches(work->request.op) ? 0 : count * length,
                                     .mtu_bytes = queue->mtu_bytes,
                                     .route = work->route};
    for (uint32_t i = 0; i < count; i++)
        frame.segments[i] = (struct engine_segment){.request = work->request, .length = length};
    return sizeof(frame.header) + count * sizeof(frame.segments[0]) + frame.header.data_bytes;
}

static size_t make_reply(struct engine_queue *queue, const struct engine_work *work, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        engine_post(queue, engine_work_copy(work));
    engine_queues_run(ENGINE_ENDLESS_NS);
    frame.header = (struct engine_frame_header){
        .type = ENGINE_FRAME_REPLY,
        .count = queue->flight_count,
        .data_bytes = engine_op_fetches(work->request.op) ? count * (uint32_t)work->request.length : 0,
        .sender = queue->number,
        .serial = queue->frame_serial};
    return sizeof(frame.header) + frame.header.data_bytes;
}

static void check_effects(struct engine_cq *cq)
{
    static const uint8_t untouched[GUARD_BYTES];
    struct engine_completion completion;

    while (engine_cq_take(cq, &completion))
        if (completion.op > ENGINE_NOP || completion.status >= MOCK_STATUS_COUNT ||
            (completion.received && completion.op != ENGINE_SEND && completion.op != ENGINE_WRITE))
            abort();
    if (memcmp(memory, untouched, GUARD_BYTES) != 0 ||
        memcmp(memory + GUARD_BYTES + REGION_BYTES, untouched, GUARD_BYTES) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    ENGINE_LOCKED();
    struct engine_context context = {0};
    struct engine_cq cq;
    struct engine_rq rq = {.depth = DEPTH};
    struct engine_region region = {.memory = memory + GUARD_BYTES, .length = REGION_BYTES, .access = 0xf};
    struct engine_queue queue = {.context = &context,
                                 .state = ENGINE_READY,
                                 .send_cq = &cq,
                                 .receive_cq = &cq,
                                 .rq = &rq,
                                 .depth = DEPTH,
                                 .access = region.access,
                                 .mtu_bytes = 1024,
                                 .max_reads = DEPTH};

    if (size < CHOICE_BYTES)
        return 0;
    engine_cq_init(&cq, NULL, &context, 4 * DEPTH);
    queue.service = (enum engine_service)(data[0] % ENGINE_SERVICE_COUNT);
    if (engine_load(MOCK_VERBS) != 0 || engine_events_init(&context.events) != 0 || engine_links_open() != 0)
        abort();
    context.device = engine_device_at(data[0] >> 7);
    if (engine_region_add(&region, "fuzz") != 0 || engine_queue_add(&queue) != 0)
        abort();

    const struct engine_work work = work_on(&region, &queue, (enum engine_op)(data[1] % 5), data[2] * 8U);
    const struct engine_work receive = work_on(&region, &queue, ENGINE_SEND, REGION_BYTES / 4);
    const uint32_t count = 1 + data[3] % DEPTH;
    engine_post_receive(&queue, &receive);
    const size_t wire_bytes =
        (data[3] >> 7 ? make_reply(&queue, &work, count) : make_request(&queue, &work, count));
    for (size_t at = CHOICE_BYTES; at + CHANGE_BYTES <= size; at += CHANGE_BYTES)
        ((uint8_t *)&frame)[(data[at] | data[at + 1] << 8) %
                            offsetof(struct engine_frame, segments[DEPTH])] ^= data[at + 2];
    engine_on_frame(engine_link_to(queue.number), &frame, wire_bytes);
    check_effects(&cq);

    engine_links_close();
    engine_queue_remove(&queue);
    engine_cq_fini(&cq);
    engine_rq_clear(&rq);
    engine_region_remove(&region);
    engine_events_fini(&context.events);
    return 0;
}
