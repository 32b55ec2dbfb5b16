/* Send and receive queues: posting, scheduling, completion in order, and flushing. */
#include "engine_internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct engine_queue *queues[ENGINE_MAX_QUEUES];
static struct engine_queue *scheduled;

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

static void unschedule(struct engine_queue *queue)
{
    struct engine_queue **at = &scheduled;
    if (!queue->scheduled)
        return;
    while (*at != queue)
        at = &(*at)->next_scheduled;
    *at = queue->next_scheduled;
    queue->scheduled = false;
}

void engine_queue_schedule(struct engine_queue *queue, uint64_t delay_ns)
{
    const struct mock_device *device = queue->context->device->config;
    const uint64_t random = engine_random();

    if (queue->scheduled || queue->link != NULL || queue->head == NULL || queue->state != ENGINE_READY)
        return;
    /* One frame in four is held back, which is what lets other queues overtake it. */
    if (random % 4 == 0)
        delay_ns += (random >> 2) % (device->jitter_us * UINT64_C(1000) + 1);
    queue->due_ns = kit_now_ns() + delay_ns + device->latency_us * UINT64_C(1000);
    queue->scheduled = true;
    queue->next_scheduled = scheduled;
    scheduled = queue;
    engine_wake();
}

uint64_t engine_queues_run(uint64_t now_ns)
{
    struct engine_queue *waiting = scheduled;
    uint64_t next_ns = ENGINE_NEVER;

    scheduled = NULL;
    while (waiting != NULL) {
        struct engine_queue *queue = waiting;
        waiting = queue->next_scheduled;
        if (queue->due_ns <= now_ns) {
            queue->scheduled = false;
            engine_transmit(queue);
        } else {
            queue->next_scheduled = scheduled;
            scheduled = queue;
        }
    }
    for (const struct engine_queue *queue = scheduled; queue != NULL; queue = queue->next_scheduled)
        if (queue->due_ns < next_ns)
            next_ns = queue->due_ns;
    return next_ns;
}

void engine_queue_land(struct engine_queue *queue)
{
    for (uint32_t i = 0; i < queue->flight_count; i++)
        queue->flight[i]->in_flight = false;
    queue->flight_count = 0;
    queue->link = NULL;
}

void engine_queues_abandon(void)
{
    struct engine_queue *queue;
    for (uint32_t cursor = 0; (queue = engine_queue_next(&cursor)) != NULL;) {
        engine_queue_land(queue);
        queue->scheduled = false;
        queue->state = ENGINE_CLOSED;
    }
    scheduled = NULL;
}

void engine_work_free_all(struct engine_work *first)
{
    while (first != NULL) {
        struct engine_work *next = first->next;
        free(first);
        first = next;
    }
}

void engine_queue_reset(struct engine_queue *queue)
{
    unschedule(queue);
    engine_queue_land(queue);
    engine_cq_purge(queue->send_cq, queue);
    engine_cq_purge(queue->receive_cq, queue);
    engine_work_free_all(queue->head);
    queue->head = NULL;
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
    engine_events_forget(&queue->context->events, &queue->source);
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
    queue->head = work->next;
    free(work);
}

void engine_queue_complete_receive(struct engine_queue *queue, struct engine_completion completion)
{
    struct engine_work *work = queue->rq->head;

    completion.queue = queue;
    completion.id = work->id;
    completion.received = true;
    engine_cq_push(queue->receive_cq, &completion);
    queue->rq->head = work->next;
    free(work);
}

void engine_queue_fail(struct engine_queue *queue)
{
    uint32_t taken = queue->flight_count;

    unschedule(queue);
    engine_queue_land(queue);
    queue->state = ENGINE_FAILED;
    if (queue->service == ENGINE_MESSAGE) {
        for (; taken > 0 && queue->head != NULL; taken--)
            complete_head(queue, MOCK_FLUSHED);
        engine_cq_push(queue->send_cq, &(struct engine_completion){.queue = queue, .marker = true});
        return;
    }
    /* Each queue is flushed in order, and the two are mixed. */
    while (queue->head != NULL || queue->rq->head != NULL) {
        if (queue->head != NULL && (queue->rq->head == NULL || engine_random() % 2 == 0))
            complete_head(queue, MOCK_FLUSHED);
        else
            engine_queue_complete_receive(queue, (struct engine_completion){.status = MOCK_FLUSHED});
    }
}

bool engine_queue_take_back(struct engine_queue *queue, uint64_t *id)
{
    struct engine_work *work = queue->head;
    if (work == NULL)
        return false;
    *id = work->id;
    queue->reclaimed = work->serial;
    queue->head = work->next;
    free(work);
    return true;
}

void engine_queue_retire(struct engine_queue *queue)
{
    while (queue->state == ENGINE_READY && queue->head != NULL && queue->head->done) {
        const enum mock_status status = queue->head->status;
        complete_head(queue, status);
        if (status != MOCK_OK && queue->service != ENGINE_MESSAGE)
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
    work->next = NULL;
    work->serial = ++queue->posted;
    if (queue->service == ENGINE_CONNECTED) {
        work->route.psn = queue->next_psn;
        queue->next_psn = engine_psn_after(queue->next_psn, work->request.length, queue->mtu_bytes);
    }
    if (queue->service == ENGINE_DATAGRAM && !engine_date_datagram(queue, &work->route))
        work->status = MOCK_LOCAL_OPERATION;
    engine_faults_on_post(queue, work); /* first, since it may flush the queue */
    *(queue->head != NULL ? &queue->tail->next : &queue->head) = work;
    queue->tail = work;
    if (queue->state == ENGINE_FAILED && queue->service != ENGINE_MESSAGE)
        engine_queue_fail(queue);
    engine_queue_schedule(queue, 0);
}

int engine_post_receive(struct engine_queue *queue, const struct engine_work *work)
{
    struct engine_rq *rq = queue->rq;
    struct engine_work *copy = rq->held < rq->depth ? engine_work_copy(work) : NULL;

    if (copy == NULL)
        return ENOMEM;
    *(rq->head != NULL ? &rq->tail->next : &rq->head) = copy;
    rq->tail = copy;
    rq->held++;
    if (queue->state == ENGINE_FAILED && queue->service != ENGINE_MESSAGE)
        engine_queue_fail(queue);
    return 0;
}

void engine_rq_clear(struct engine_rq *rq)
{
    engine_work_free_all(rq->head);
    *rq = (struct engine_rq){.depth = rq->depth};
}

uint64_t engine_rnr_delay_ns(uint8_t code)
{
    /* 10, 20, 30, 40, 60, 80, 120 us and so on, with 0 standing for the longest. */
    const uint32_t step = code % 32 == 0 ? 32 : code % 32;
    if (step == 1)
        return 10000;
    return (step % 2 == 0 ? UINT64_C(10000) : UINT64_C(15000)) << (step / 2);
}
