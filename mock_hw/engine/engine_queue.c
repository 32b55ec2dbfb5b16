/* Send and receive queues: posting, completion in order, and flushing. */
#include "engine_internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct engine_queue *queues[ENGINE_MAX_QUEUES];

enum {
    SENDS = 1 << ENGINE_SEND,
    WRITES = 1 << ENGINE_WRITE,
    FETCHES = 1 << ENGINE_READ | 1 << ENGINE_COMPARE_SWAP | 1 << ENGINE_FETCH_ADD,
    WINDOWS = 1 << ENGINE_BIND | 1 << ENGINE_INVALIDATE,
};

const struct engine_traits engine_traits[ENGINE_SERVICE_COUNT] = {
    [ENGINE_RC] = {.connected = true,
                   .reliable = true,
                   .flushes = true,
                   .operations = SENDS | WRITES | FETCHES | WINDOWS},
    [ENGINE_UC] = {.connected = true, .flushes = true, .operations = SENDS | WRITES | WINDOWS},
    [ENGINE_DATAGRAM] = {.flushes = true, .operations = SENDS},
    [ENGINE_MESSAGE] = {.reliable = true, .operations = SENDS | WRITES | FETCHES | 1 << ENGINE_NOP},
};

int engine_queue_add(struct engine_queue *queue)
{
    if (queue->context->dead)
        return engine_decline(EIO, "create", "the device has had a fatal error; open it again");
    for (uint32_t tries = 0; tries < ENGINE_MAX_QUEUES; tries++) {
        const uint32_t index = engine_next_queue_index();
        if (queues[index] != NULL)
            continue;
        queues[index] = queue;
        queue->number = engine_process_number() << ENGINE_QUEUE_BITS | index;
        queue->created_ns = kit_now_ns();
        queue->send_cq->users++;
        queue->receive_cq->users++;
        return 0;
    }
    return engine_decline(ENOMEM, "create", "the limit of %d queues in a process is reached",
                          ENGINE_MAX_QUEUES);
}

struct engine_queue *engine_queue_find(uint32_t number)
{
    struct engine_queue *queue = queues[number % ENGINE_MAX_QUEUES];
    return queue != NULL && queue->number == number ? queue : NULL;
}

struct engine_queue *engine_queue_next(uint32_t *cursor)
{
    while (*cursor < ENGINE_MAX_QUEUES)
        if (queues[(*cursor)++] != NULL)
            return queues[*cursor - 1];
    return NULL;
}

void engine_queue_land(struct engine_queue *queue)
{
    for (uint32_t i = 0; i < queue->flight_count; i++)
        queue->flight[i]->in_flight = false;
    queue->flight_count = 0;
    if (queue->link != NULL)
        LIST_REMOVE(queue, of_link);
    queue->link = NULL;
}

void engine_queues_abandon(void)
{
    struct engine_queue *queue;
    for (uint32_t cursor = 0; (queue = engine_queue_next(&cursor)) != NULL;) {
        engine_queue_land(queue);
        engine_queue_unschedule(queue);
        queue->state = ENGINE_CLOSED;
    }
}

void engine_work_free_all(struct engine_work *first)
{
    while (first != NULL) {
        struct engine_work *next = first->next;
        free(first);
        first = next;
    }
}

static void drop_head(struct engine_queue *queue)
{
    struct engine_work *work = queue->head;

    queue->send_cq->owed -= work->signalled;
    queue->head = work->next;
    free(work);
}

void engine_queue_reset(struct engine_queue *queue)
{
    engine_queue_unschedule(queue);
    engine_queue_land(queue);
    engine_cq_purge(queue);
    queue->rq->held -= queue->claimed != NULL;
    free(queue->claimed);
    queue->claimed = NULL;
    queue->arrived_bytes = 0;
    while (queue->head != NULL)
        drop_head(queue);
    queue->reclaimed = queue->posted;
    queue->losses = 0;
    queue->rnr_naks = 0;
    queue->peer_dead = false;
    queue->has_executed = false;
    queue->disorder_reported = false;
    queue->successor_reported = false;
    engine_forget_acquaintances(queue);
    queue->state = ENGINE_CLOSED;
}

void engine_queue_remove(struct engine_queue *queue)
{
    engine_queue_reset(queue);
    engine_events_forget(&queue->source);
    queue->send_cq->users--;
    queue->receive_cq->users--;
    queues[queue->number % ENGINE_MAX_QUEUES] = NULL;
}

static void complete_head(struct engine_queue *queue, enum mock_status status)
{
    struct engine_work *work = queue->head;
    const struct engine_completion completion = {
        .queue = queue,
        .id = work->id,
        .serial = work->serial,
        .status = status,
        .op = work->request.op,
        .length = (uint32_t)work->request.length,
    };

    if (work->signalled || status != MOCK_OK)
        engine_cq_push(queue->send_cq, &completion);
    drop_head(queue);
}

bool engine_queue_can_receive(const struct engine_queue *queue)
{
    return queue->claimed != NULL || queue->rq->head != NULL;
}

const struct engine_work *engine_queue_claim(struct engine_queue *queue)
{
    struct engine_rq *rq = queue->rq;

    if (queue->claimed != NULL)
        return queue->claimed;
    queue->claimed = rq->head;
    rq->head = rq->head->next;
    if (--rq->waiting < rq->limit) {
        rq->limit = 0;
        engine_events_push(&queue->context->events, ENGINE_EVENT_RECEIVE_LIMIT, &rq->source);
    }
    return queue->claimed;
}

void engine_queue_complete_receive(struct engine_queue *queue, struct engine_completion completion)
{
    completion.queue = queue;
    completion.id = engine_queue_claim(queue)->id;
    completion.received = true;
    engine_cq_push(queue->receive_cq, &completion);
    free(queue->claimed);
    queue->claimed = NULL;
}

static bool is_shared(const struct engine_rq *rq)
{
    return rq->source.owner != NULL;
}

/* What waits in a shared receive queue is left to the other queues. */
static bool owns_receive(const struct engine_queue *queue)
{
    return queue->claimed != NULL || (queue->rq->head != NULL && !is_shared(queue->rq));
}

void engine_queue_fail(struct engine_queue *queue)
{
    const bool had_failed = queue->state == ENGINE_FAILED;
    uint32_t taken = queue->flight_count;

    engine_queue_unschedule(queue);
    engine_queue_land(queue);
    queue->state = ENGINE_FAILED;
    if (!engine_traits[queue->service].flushes) {
        for (; taken > 0 && queue->head != NULL; taken--)
            complete_head(queue, MOCK_FLUSHED);
        engine_cq_push(queue->send_cq, &(struct engine_completion){.queue = queue, .marker = true});
        return;
    }
    /* Each queue is flushed in order, and the two are mixed. */
    while (queue->head != NULL || owns_receive(queue)) {
        if (queue->head != NULL && (!owns_receive(queue) || engine_random() % 2 == 0))
            complete_head(queue, MOCK_FLUSHED);
        else
            engine_queue_complete_receive(queue, (struct engine_completion){.status = MOCK_FLUSHED});
    }
    if (is_shared(queue->rq) && !had_failed && !engine_is_soft_roce(queue->context))
        engine_events_push(&queue->context->events, ENGINE_EVENT_LAST_RECEIVE, &queue->source);
}

bool engine_queue_take_back(struct engine_queue *queue, uint64_t *id)
{
    struct engine_work *work = queue->head;
    if (work == NULL)
        return false;
    *id = work->id;
    queue->reclaimed = work->serial;
    drop_head(queue);
    return true;
}

void engine_queue_retire(struct engine_queue *queue)
{
    while (queue->state == ENGINE_READY && queue->head != NULL && queue->head->done) {
        const enum mock_status status = queue->head->status;
        complete_head(queue, status);
        if (status != MOCK_OK && engine_traits[queue->service].flushes)
            engine_queue_fail(queue);
        else if (status != MOCK_OK && queue->halts_on_error)
            queue->state = ENGINE_HALTED;
    }
    engine_queue_schedule(queue, 0);
}

uint32_t engine_queue_room(const struct engine_queue *queue)
{
    return queue->depth - (uint32_t)(queue->posted - queue->reclaimed);
}

static uint64_t inline_bytes(const struct engine_work *work)
{
    uint64_t length = 0;

    for (uint32_t i = 0; i < work->sge_count; i++)
        length += work->sges[i].length;
    return length;
}

struct engine_work *engine_work_copy(const struct engine_work *work)
{
    struct engine_work *copy = malloc(sizeof(*copy) + (work->is_inline ? inline_bytes(work) : 0));

    if (copy == NULL)
        return NULL;
    *copy = *work;
    for (uint32_t i = 0, at = 0; work->is_inline && i < work->sge_count; at += work->sges[i++].length)
        if (work->sges[i].length > 0)
            memcpy(copy->inline_data + at, (const void *)(uintptr_t)work->sges[i].address,
                   work->sges[i].length);
    return copy;
}

void engine_post(struct engine_queue *queue, struct engine_work *work)
{
    if (work->outlives_keys && work->status == MOCK_OK &&
        engine_check_posted(queue->domain, work) != ENGINE_VALID)
        work->status = MOCK_LOCAL_ACCESS;
    work->next = NULL;
    work->serial = ++queue->posted;
    if (engine_traits[queue->service].connected && !engine_op_is_local(work->request.op)) {
        work->route.psn = queue->next_psn;
        queue->next_psn = engine_psn_after(queue->next_psn, work->request.length, queue->mtu_bytes);
    }
    if (queue->service == ENGINE_DATAGRAM && !engine_date_datagram(queue, &work->route))
        work->status = MOCK_LOCAL_OPERATION;
    engine_faults_on_post(queue, work); /* first, since it may flush the queue */
    *(queue->head != NULL ? &queue->tail->next : &queue->head) = work;
    queue->tail = work;
    queue->send_cq->owed += work->signalled;
    if (queue->state == ENGINE_FAILED && engine_traits[queue->service].flushes)
        engine_queue_fail(queue);
    engine_queue_schedule(queue, 0);
}

int engine_rq_post(struct engine_rq *rq, const struct engine_work *work)
{
    struct engine_work *copy = rq->held < rq->depth ? engine_work_copy(work) : NULL;

    if (copy == NULL)
        return ENOMEM;
    *(rq->head != NULL ? &rq->tail->next : &rq->head) = copy;
    rq->tail = copy;
    rq->held++;
    rq->waiting++;
    return 0;
}

int engine_post_receive(struct engine_queue *queue, const struct engine_work *work)
{
    if (engine_rq_post(queue->rq, work) != 0)
        return ENOMEM;
    if (queue->state == ENGINE_FAILED && engine_traits[queue->service].flushes)
        engine_queue_fail(queue);
    return 0;
}

void engine_rq_clear(struct engine_rq *rq)
{
    engine_work_free_all(rq->head);
    rq->head = NULL;
    rq->held = rq->waiting = 0;
}

uint64_t engine_rnr_delay_ns(uint8_t code)
{
    /* 10, 20, 30, 40, 60, 80, 120 us and so on, with 0 standing for the longest. */
    const uint32_t step = code % 32 == 0 ? 32 : code % 32;
    if (step == 1)
        return 10000;
    return (step % 2 == 0 ? UINT64_C(10000) : UINT64_C(15000)) << (step / 2);
}
