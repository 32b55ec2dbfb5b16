/* The receiving half: carries out the requests that arrive, in order. */
#include "engine_internal.h"

#include <errno.h>
#include <string.h>

/* A frame being carried out. */
struct execution {
    struct engine_queue *queue;
    const struct engine_frame_header *header;
    const uint8_t *input;
    struct engine_frame *reply;
    uint32_t late_count;
    struct {
        uint8_t *to;
        const uint8_t *from;
        uint32_t length;
        uint32_t segment;
    } late[ENGINE_FRAME_SEGMENTS];
};

static bool reachable(const struct engine_queue *queue, const struct engine_frame *frame)
{
    const struct engine_frame_header *header = &frame->header;

    return queue != NULL && queue->service == header->service && queue->state != ENGINE_CLOSED &&
           queue->state != ENGINE_FAILED && !queue->peer_dead && !queue->context->dead &&
           queue->context->device->port_up && engine_fits_port(frame, queue->context->device) &&
           engine_device_owns(queue->context->device, header->route.target) &&
           engine_is_ipv4(header->route.source) == engine_is_ipv4(header->route.target) &&
           (queue->admits == NULL || queue->admits(queue, &header->route, header->sender));
}

static void complete_receive(const struct execution *run, const struct engine_request *request,
                             enum mock_status status, uint64_t length)
{
    struct engine_completion completion = {
        .status = status,
        .op = request->op,
        .length = (uint32_t)length,
        .immediate = request->invalidates ? request->key : request->operand,
        .invalidated = request->invalidates,
        .has_immediate = request->has_immediate,
        .solicited = request->solicited,
        .source_number = run->header->sender,
    };
    memcpy(completion.source, run->header->route.source, sizeof(completion.source));
    engine_queue_complete_receive(run->queue, completion);
}

/* Puts `bytes` at `offset` into the message's receive, which must hold `length` in all. */
static enum mock_status deliver(const struct execution *run, const struct engine_request *request,
                                uint64_t offset, const uint8_t *from, uint32_t bytes, uint64_t length)
{
    const struct engine_work *receive = engine_queue_claim(run->queue);
    const bool too_long = length > receive->request.length;
    const bool soft_roce = engine_is_soft_roce(run->queue->context);

    if (too_long ||
        engine_check_sges(run->queue->rq->domain, receive, length, ENGINE_LOCAL_WRITE) != ENGINE_VALID ||
        !engine_scatter(receive, offset, from, bytes)) {
        complete_receive(run, request,
                         soft_roce  ? MOCK_LOCAL_OPERATION
                         : too_long ? MOCK_LOCAL_LENGTH
                                    : MOCK_LOCAL_ACCESS,
                         0);
        return too_long && !soft_roce ? MOCK_REMOTE_INVALID : MOCK_REMOTE_OPERATION;
    }
    return MOCK_OK;
}

static enum mock_status access_memory(struct execution *run, const struct engine_segment *segment)
{
    const struct engine_request *request = &segment->request;
    const uint32_t access = request->op == ENGINE_WRITE  ? ENGINE_REMOTE_WRITE
                            : request->op == ENGINE_READ ? ENGINE_REMOTE_READ
                                                         : ENGINE_REMOTE_ATOMIC;
    uint8_t *output = run->reply->data + run->reply->header.data_bytes;
    uint8_t *memory;

    if ((run->queue->access & access) == 0)
        return MOCK_REMOTE_INVALID;
    if (request->length == 0)
        return MOCK_OK;
    memory = engine_remote_memory(run->queue, request, access);
    if (memory == NULL)
        return MOCK_REMOTE_ACCESS;
    memory += segment->offset;
    if (access == ENGINE_REMOTE_WRITE)
        return engine_dma_write(memory, run->input, segment->length) ? MOCK_OK : MOCK_REMOTE_ACCESS;
    if (access == ENGINE_REMOTE_ATOMIC) {
        if ((request->length != 4 && request->length != 8) || segment->length != request->length ||
            (uintptr_t)memory % request->length != 0)
            return MOCK_REMOTE_INVALID;
        if (!engine_dma_atomic(memory, request, output))
            return MOCK_REMOTE_ACCESS;
    } else if (segment->late) {
        run->late[run->late_count].to = output;
        run->late[run->late_count].from = memory;
        run->late[run->late_count].segment = run->reply->header.count;
        run->late[run->late_count++].length = segment->length;
    } else if (!engine_dma_read(output, memory, segment->length)) {
        return MOCK_REMOTE_ACCESS;
    }
    run->reply->header.data_bytes += segment->length;
    return MOCK_OK;
}

/* Ends that disagree about the MTU find out with the first message of several packets. */
static enum mock_status check_mtu(const struct execution *run, const struct engine_request *request)
{
    const uint32_t own_bytes = run->queue->mtu_bytes;
    const uint32_t senders_bytes = run->header->mtu_bytes;

    if (own_bytes == senders_bytes ||
        request->length <= (own_bytes < senders_bytes ? own_bytes : senders_bytes))
        return MOCK_OK;
    /* Soft-RoCE checks the packets of writes only, and ignores an answer in too many packets. */
    if (request->op == ENGINE_WRITE || !engine_is_soft_roce(run->queue->context))
        return MOCK_REMOTE_INVALID;
    engine_refuse(EPROTO, "receive", "the path MTU is %u here and %u at the sender", own_bytes,
                  senders_bytes);
    return request->op == ENGINE_READ && own_bytes < senders_bytes ? MOCK_RETRY_EXCEEDED : MOCK_OK;
}

/* Only the last packet of a write needs a receive, so those before it have landed. */
static enum mock_status turn_away(struct execution *run, const struct engine_segment *segment)
{
    const uint32_t mtu_bytes = run->queue->mtu_bytes;
    struct engine_segment landed = *segment;

    if (segment->request.op != ENGINE_WRITE || mtu_bytes == 0 || segment->length <= mtu_bytes)
        return MOCK_RNR_EXCEEDED;
    landed.length -= (uint32_t)((segment->request.length - 1) % mtu_bytes + 1);
    const enum mock_status status = access_memory(run, &landed);
    return status != MOCK_OK ? status : MOCK_RNR_EXCEEDED;
}

static enum mock_status execute(struct execution *run, const struct engine_segment *segment)
{
    const struct engine_queue *queue = run->queue;
    const struct engine_request *request = &segment->request;
    const bool last = segment->offset + segment->length == request->length;
    const bool takes_receive = request->op == ENGINE_SEND || (request->has_immediate && last);
    enum mock_status status = check_mtu(run, request);

    if (request->op == ENGINE_NOP || status != MOCK_OK)
        return status;
    if (takes_receive && queue->has_token && queue->token != run->header->route.token)
        return MOCK_REMOTE_ACCESS;
    if (takes_receive && !engine_queue_can_receive(queue))
        return turn_away(run, segment);
    status = request->op == ENGINE_SEND
                 ? deliver(run, request, segment->offset, run->input, segment->length, request->length)
                 : access_memory(run, segment);
    if (status == MOCK_OK && request->invalidates && last && !engine_window_invalidate(queue, request->key)) {
        complete_receive(run, request, MOCK_REMOTE_INVALID, 0);
        return MOCK_REMOTE_INVALID;
    }
    if (status == MOCK_OK && takes_receive && last)
        complete_receive(run, request, MOCK_OK, request->length);
    /* Soft-RoCE has taken the receive by the time that it checks the key of a lone packet. */
    if (status == MOCK_REMOTE_ACCESS && takes_receive && request->length <= queue->mtu_bytes &&
        queue->service == ENGINE_RC && engine_is_soft_roce(queue->context))
        complete_receive(run, request, status, 0);
    return status;
}

/* A request that seems to have come before is acknowledged, and not carried out. Any other is dropped. */
static void answer_disorder(struct execution *run, const struct engine_frame *frame)
{
    struct engine_queue *queue = run->queue;
    const uint32_t psn = frame->header.route.psn;
    const bool repeated = queue->has_executed && !engine_op_fetches(frame->segments[0].request.op) &&
                          ((queue->expected_psn - psn) & ENGINE_PSN_MASK) <= ENGINE_PSN_MASK / 2;

    if (!queue->disorder_reported)
        engine_refuse(EPROTO, "receive",
                      "queue pair %#x drops what %#x sends: its PSN is %u, and rq_psn is at %u",
                      queue->number, frame->header.sender, psn, queue->expected_psn);
    queue->disorder_reported = true;
    run->reply->header.type = repeated ? ENGINE_FRAME_REPLY : ENGINE_FRAME_DROPPED;
    run->reply->header.count = repeated;
}

static void execute_frame(struct execution *run, const struct engine_frame *frame)
{
    struct engine_frame_header *result = &run->reply->header;
    struct engine_queue *queue = run->queue;

    result->type = ENGINE_FRAME_REPLY;
    result->rnr_delay_ns = queue->rnr_delay_ns;
    for (; result->count < frame->header.count; result->count++) {
        const struct engine_segment *segment = &frame->segments[result->count];
        result->status = execute(run, segment);
        if (result->status != MOCK_OK)
            break;
        queue->has_executed = true;
        if (segment->offset + segment->length == segment->request.length)
            queue->expected_psn =
                engine_psn_after(queue->expected_psn, segment->request.length, frame->header.mtu_bytes);
        run->input += engine_op_fetches(segment->request.op) ? 0 : segment->length;
    }
    for (uint32_t i = 0; i < run->late_count; i++) {
        if (!engine_dma_read(run->late[i].to, run->late[i].from, run->late[i].length)) {
            result->count = run->late[i].segment;
            result->status = MOCK_REMOTE_ACCESS;
            break;
        }
    }
    if (queue->service != ENGINE_RC || result->status == MOCK_OK || result->status == MOCK_RNR_EXCEEDED ||
        result->status == MOCK_RETRY_EXCEEDED)
        return;
    engine_queue_fail(queue);
    if (!engine_is_soft_roce(queue->context))
        engine_events_push(&queue->context->events,
                           result->status == MOCK_REMOTE_ACCESS ? ENGINE_EVENT_QUEUE_ACCESS
                                                                : ENGINE_EVENT_QUEUE_REQUEST,
                           &queue->source);
}

/* UC drops the rest of a message that has lost a frame or been refused. Only a bad receive ends the queue. */
static void receive_unreliably(struct execution *run, const struct engine_segment *segment)
{
    struct engine_queue *queue = run->queue;

    if (segment->offset > 0 &&
        (segment->offset != queue->arrived_bytes || run->header->route.psn != queue->expected_psn))
        return;
    const bool fills_receive = segment->request.op == ENGINE_SEND && engine_queue_can_receive(queue) &&
                               check_mtu(run, &segment->request) == MOCK_OK;
    const enum mock_status status = execute(run, segment);
    queue->expected_psn = run->header->route.psn;
    queue->arrived_bytes = status == MOCK_OK ? segment->offset + segment->length : 0;
    if (status != MOCK_OK && fills_receive)
        engine_queue_fail(queue);
}

/* RoCE v2 puts the IP header where InfiniBand has its GRH; an IPv4 one fills the last 20 bytes. */
static void make_grh(const struct engine_route *route, uint32_t payload_bytes, uint8_t grh[ENGINE_GRH_BYTES])
{
    const uint32_t udp_bytes = 8 + 12 + 8 + (payload_bytes + 3) / 4 * 4 + 4; /* UDP, BTH, DETH and ICRC */

    if (engine_is_ipv4(route->target)) {
        uint8_t ip[20] = {0x45,
                          route->traffic_class,
                          (uint8_t)((udp_bytes + 20) >> 8),
                          (uint8_t)(udp_bytes + 20),
                          0,
                          0,
                          0x40,
                          0,
                          route->hop_limit,
                          17};
        uint32_t sum = 0;
        memcpy(ip + 12, route->source + 12, 4);
        memcpy(ip + 16, route->target + 12, 4);
        for (size_t i = 0; i < sizeof(ip); i += 2)
            sum += (uint32_t)ip[i] << 8 | ip[i + 1];
        sum = (sum & 0xffff) + (sum >> 16);
        sum = ~(sum + (sum >> 16));
        ip[10] = (uint8_t)(sum >> 8);
        ip[11] = (uint8_t)sum;
        memset(grh, 0, 20);
        memcpy(grh + 20, ip, sizeof(ip));
    } else {
        /* No flow label: Soft-RoCE uses it for the UDP port only. */
        const uint32_t word = 6U << 28 | (uint32_t)route->traffic_class << 20;
        const uint8_t ip[8] = {(uint8_t)(word >> 24),
                               (uint8_t)(word >> 16),
                               (uint8_t)(word >> 8),
                               (uint8_t)word,
                               (uint8_t)(udp_bytes >> 8),
                               (uint8_t)udp_bytes,
                               17,
                               route->hop_limit};
        memcpy(grh, ip, sizeof(ip));
        memcpy(grh + 8, route->source, 16);
        memcpy(grh + 24, route->target, 16);
    }
}

static void receive_datagram(const struct execution *run, const struct engine_segment *segment)
{
    struct engine_queue *queue = run->queue;
    uint8_t grh[ENGINE_GRH_BYTES];
    const uint64_t length = sizeof(grh) + segment->length;

    if (!engine_queue_can_receive(queue) || queue->token != run->header->route.token ||
        segment->length > queue->context->device->config->mtu_bytes)
        return;
    engine_meet(queue, run->header->sender);
    make_grh(&run->header->route, segment->length, grh);
    if (deliver(run, &segment->request, 0, grh, sizeof(grh), sizeof(grh)) == MOCK_OK &&
        deliver(run, &segment->request, sizeof(grh), run->input, segment->length, length) == MOCK_OK)
        complete_receive(run, &segment->request, MOCK_OK, length);
    else
        engine_queue_fail(queue);
}

void engine_on_request(struct engine_link *link, const struct engine_frame *frame)
{
    static struct engine_frame reply;
    const struct engine_frame_header *header = &frame->header;
    struct execution run = {
        .queue = engine_queue_find(header->route.number),
        .header = header,
        .input = frame->data,
        .reply = &reply,
    };
    const bool misdirected = run.queue != NULL && engine_is_misdirected(run.queue, header);
    const bool arrives = !misdirected && reachable(run.queue, frame);

    if (header->service == ENGINE_DATAGRAM && !misdirected) {
        if (arrives)
            receive_datagram(&run, &frame->segments[0]);
        return;
    }
    reply.header = (struct engine_frame_header){
        .type = misdirected ? ENGINE_FRAME_MISDIRECTED : ENGINE_FRAME_DROPPED,
        .service = header->service,
        .sender = header->sender,
        .serial = header->serial,
        .route.number = header->route.number,
    };
    const bool connected = arrives && header->service == ENGINE_RC;
    if (arrives && header->service == ENGINE_UC)
        receive_unreliably(&run, &frame->segments[0]);
    else if (connected && header->route.psn != run.queue->expected_psn)
        answer_disorder(&run, frame);
    else if (arrives)
        execute_frame(&run, frame);
    /* A packet does not name its sender, so others are obeyed too, but only the peer is answered. */
    if (connected && header->sender != run.queue->peer_number)
        reply.header.type = ENGINE_FRAME_DROPPED;
    engine_link_send(link, &reply);
}
