/* The sending half: packs posted work into frames, and acts on what comes back. */
#include "engine_internal.h"

#include <errno.h>
#include <string.h>

/* How far past the oldest unfinished request a message queue looks for work. */
enum {
    REORDER_WINDOW = 2 * ENGINE_FRAME_SEGMENTS
};

struct packing {
    struct engine_frame *frame;
    uint32_t budget_bytes;
    uint32_t reads;
};

static void finish(struct engine_work *work, enum mock_status status)
{
    work->status = status;
    work->done = true;
}

static enum mock_status check_locally(const struct engine_queue *queue, struct engine_work *work)
{
    const struct mock_device *device = queue->context->device->config;
    const bool fetches = engine_op_fetches(work->request.op);

    if (work->status != MOCK_OK)
        return work->status;
    if (work->request.length > device->max_transfer_bytes)
        return MOCK_LOCAL_LENGTH;
    if (fetches && queue->max_reads == 0 && !engine_is_soft_roce(queue->context))
        return MOCK_LOCAL_OPERATION;
    /* The buffer is first needed for the answer, by when an atomic has had its effect. */
    if (fetches && queue->service == ENGINE_RC)
        return MOCK_OK;
    const enum engine_verdict verdict = engine_check_posted(queue->domain, work);
    if (verdict == ENGINE_VALID)
        return MOCK_OK;
    return verdict == ENGINE_BAD_KEY && engine_is_soft_roce(queue->context) ? MOCK_LOCAL_OPERATION
                                                                            : MOCK_LOCAL_ACCESS;
}

/* The first request from `work` on that still has to be sent. Nothing is sent past a failure. */
static struct engine_work *next_unsent(struct engine_work *work)
{
    for (; work != NULL && (work->done || work->in_flight); work = work->next)
        if (work->status != MOCK_OK)
            return NULL;
    return work;
}

static bool may_overtake(const struct engine_work *later, const struct engine_work *earlier)
{
    if (later->order == ENGINE_STRONG && earlier->order != ENGINE_UNORDERED)
        return false;
    if (later->fenced && engine_op_fetches(earlier->request.op))
        return false;
    return later->serial - earlier->serial < REORDER_WINDOW && earlier->status == MOCK_OK;
}

static enum mock_status execute_locally(const struct engine_queue *queue, const struct engine_work *work)
{
    if (work->request.op == ENGINE_BIND)
        return engine_window_bind(queue, work->request.key, &work->binding) ? MOCK_OK : MOCK_WINDOW_BIND;
    return engine_window_invalidate(queue, work->request.key) ? MOCK_OK : MOCK_LOCAL_OPERATION;
}

/* Adds as much of `work` as fits, and says whether the frame can take more. */
static bool pack(struct engine_queue *queue, struct engine_work *work, struct packing *packing)
{
    struct engine_frame_header *header = &packing->frame->header;
    const uint64_t left = work->request.length - work->progress;
    const bool fetches = engine_op_fetches(work->request.op);
    const uint32_t length = left < packing->budget_bytes ? (uint32_t)left : packing->budget_bytes;
    const enum mock_status status = check_locally(queue, work);

    if (status != MOCK_OK) {
        finish(work, status);
        return false;
    }
    if (engine_op_is_local(work->request.op)) {
        if (header->count == 0)
            finish(work, execute_locally(queue, work));
        return header->count == 0;
    }
    if (header->count == 0)
        header->route = work->route;
    else if (length < left || work->route.number != header->route.number ||
             work->route.token != header->route.token || work->route.path != header->route.path ||
             work->route.given_ns != header->route.given_ns || (work->fenced && packing->reads > 0) ||
             (fetches && packing->reads == queue->max_reads))
        return false;
    if (!fetches && !engine_gather(work, work->progress, packing->frame->data + header->data_bytes, length)) {
        finish(work, MOCK_LOCAL_ACCESS);
        return false;
    }
    packing->frame->segments[header->count++] = (struct engine_segment){
        .request = work->request,
        .offset = work->progress,
        .length = length,
        .late = queue->service == ENGINE_RC && work->request.op == ENGINE_READ && engine_random() % 2 == 0,
    };
    header->data_bytes += fetches ? 0 : length;
    packing->budget_bytes -= length;
    packing->reads += fetches;
    work->in_flight = true;
    work->in_flight_bytes = length;
    queue->flight[queue->flight_count++] = work;
    return length == left && header->count < ENGINE_FRAME_SEGMENTS && engine_traits[queue->service].reliable;
}

static void build(struct engine_queue *queue, struct engine_frame *frame)
{
    static uint64_t serial;
    struct packing packing = {.frame = frame, .budget_bytes = ENGINE_FRAME_BYTES};

    queue->frame_serial = ++serial;
    frame->header = (struct engine_frame_header){
        .type = ENGINE_FRAME_REQUEST,
        .service = queue->service,
        .sender = queue->number,
        .sender_created_ns = queue->created_ns,
        .mtu_bytes = queue->mtu_bytes,
        .serial = serial,
    };
    for (struct engine_work *work = next_unsent(queue->head); work != NULL; work = next_unsent(work)) {
        struct engine_work *later = queue->service == ENGINE_MESSAGE ? next_unsent(work->next) : NULL;
        /* An overtaker ends its frame, so that the target can see it alone. */
        if (later != NULL && may_overtake(later, work) && engine_random() % 4 == 0) {
            pack(queue, later, &packing);
            return;
        }
        if (!pack(queue, work, &packing))
            return;
    }
}

/* Whether Soft-RoCE would wait for ever for a turn to read. */
static bool starves(const struct engine_queue *queue)
{
    if (!engine_is_soft_roce(queue->context) || queue->max_reads != 0 || queue->head->status != MOCK_OK ||
        !engine_op_fetches(queue->head->request.op))
        return false;
    engine_refuse(EINVAL, "send", "max_rd_atomic is 0, so a read or an atomic never starts");
    return true;
}

/* Moves on from an unreliable service's frame. */
static void count_as_sent(struct engine_queue *queue)
{
    struct engine_work *work = queue->flight[0];

    work->progress += work->in_flight_bytes;
    work->done = work->progress == work->request.length || queue->service == ENGINE_DATAGRAM;
    engine_queue_land(queue);
    engine_queue_retire(queue);
}

void engine_transmit(struct engine_queue *queue)
{
    static struct engine_frame frame;
    const uint32_t mtu_bytes = queue->context->device->config->mtu_bytes;
    struct engine_link *link = NULL;
    bool crippled = false;

    if (queue->state != ENGINE_READY || queue->context->dead)
        return;
    if (starves(queue)) {
        engine_queue_schedule(queue, ENGINE_ENDLESS_NS);
        return;
    }
    build(queue, &frame);
    if (frame.header.count == 0) {
        engine_queue_retire(queue);
        return;
    }
    if (queue->service == ENGINE_DATAGRAM && frame.segments[0].request.length > mtu_bytes) {
        engine_refuse(EMSGSIZE, "send",
                      "a datagram longer than the MTU of %u bytes completes, but is not sent", mtu_bytes);
    } else if (!engine_faults_lose(queue->context->device, frame.header.route.flow_label) &&
               !queue->peer_dead && engine_fits_port(&frame, queue->context->device)) {
        link = engine_link_to(frame.header.route.number);
        crippled = link == NULL && errno == EMFILE;
    }
    if (crippled) {
        finish(queue->flight[0], MOCK_LOCAL_OPERATION);
        engine_queue_land(queue);
        engine_queue_retire(queue);
    } else if (link == NULL || !engine_link_send(link, &frame)) {
        engine_on_loss(queue);
    } else if (queue->service == ENGINE_DATAGRAM) {
        count_as_sent(queue);
    } else {
        /* UC waits too, whatever the answer, so that a slow receiver's process loses nothing. */
        engine_link_await(link, queue);
    }
}

/* Sends `work` again after a delay, or fails it if `attempts` have used up `limit`. */
static void retry(struct engine_queue *queue, struct engine_work *work, uint8_t *attempts, uint8_t limit,
                  enum mock_status failure, uint64_t delay_ns)
{
    const bool endless = limit == ENGINE_RETRY_FOREVER &&
                         (failure == MOCK_RNR_EXCEEDED || engine_is_soft_roce(queue->context));

    if (!endless && (*attempts)++ >= limit) {
        work->status = failure;
        *attempts = 0;
    }
    engine_queue_land(queue);
    engine_queue_schedule(queue, delay_ns);
    engine_queue_retire(queue);
}

void engine_on_loss(struct engine_queue *queue)
{
    if (!engine_traits[queue->service].reliable) {
        count_as_sent(queue);
        return;
    }
    retry(queue, queue->flight[0], &queue->losses, queue->retries, MOCK_RETRY_EXCEEDED,
          queue->timeout_ns != 0 ? queue->timeout_ns : ENGINE_ENDLESS_NS);
}

/* Accounts for a segment that the target carried out; returns the bytes of the reply that it used. */
static uint32_t acknowledge(const struct engine_queue *queue, struct engine_work *work, const uint8_t *data)
{
    const uint32_t fetched = engine_op_fetches(work->request.op) ? work->in_flight_bytes : 0;

    if (fetched > 0 && (engine_check_posted(queue->domain, work) != ENGINE_VALID ||
                        !engine_scatter(work, work->progress, data, fetched))) {
        finish(work, MOCK_LOCAL_ACCESS);
        return fetched;
    }
    work->progress += work->in_flight_bytes;
    work->done = work->progress == work->request.length;
    return fetched;
}

void engine_on_reply(const struct engine_frame *reply)
{
    const struct engine_frame_header *header = &reply->header;
    struct engine_queue *queue = engine_queue_find(header->sender);
    struct engine_work *stopped;

    if (queue != NULL && header->type == ENGINE_FRAME_MISDIRECTED)
        engine_report_misdirected(queue, header->route.number);
    if (queue == NULL || queue->link == NULL || queue->frame_serial != header->serial || queue->context->dead)
        return;
    if (header->type != ENGINE_FRAME_REPLY || !engine_traits[queue->service].reliable ||
        header->count > queue->flight_count) {
        engine_on_loss(queue);
        return;
    }
    queue->losses = 0;
    for (uint32_t i = 0, at = 0; i < header->count; i++) {
        at += acknowledge(queue, queue->flight[i], reply->data + at);
        queue->rnr_naks = 0;
    }
    stopped = header->count < queue->flight_count ? queue->flight[header->count] : NULL;
    if (stopped != NULL && header->status == MOCK_RNR_EXCEEDED) {
        retry(queue, stopped, &queue->rnr_naks, queue->rnr_retries, MOCK_RNR_EXCEEDED, header->rnr_delay_ns);
        return;
    }
    if (stopped != NULL && header->status != MOCK_OK)
        finish(stopped, header->status);
    engine_queue_land(queue);
    engine_queue_retire(queue);
}
