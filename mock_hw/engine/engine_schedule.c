/* SPDX-License-Identifier: Apache-2.0 */
/* The queues that have something to send, in a heap by when it is due. */
#include "engine_internal.h"

/* From 1, so that a queue's place is 0 while it is not here. */
static struct engine_queue *heap[ENGINE_MAX_QUEUES + 1];
static uint32_t count;

static void put(struct engine_queue *queue, uint32_t place)
{
    heap[place] = queue;
    queue->place = place;
}

/* Fills the hole at `place` with the queue, moving others out of its way. */
static void settle(struct engine_queue *queue, uint32_t place)
{
    for (; place > 1 && heap[place / 2]->due_ns > queue->due_ns; place /= 2)
        put(heap[place / 2], place);
    for (uint32_t child; (child = 2 * place) <= count; place = child) {
        child += child < count && heap[child + 1]->due_ns < heap[child]->due_ns;
        if (heap[child]->due_ns >= queue->due_ns)
            break;
        put(heap[child], place);
    }
    put(queue, place);
}

void engine_queue_unschedule(struct engine_queue *queue)
{
    if (queue->place == 0)
        return;
    struct engine_queue *last = heap[count];
    heap[count--] = NULL;
    if (last != queue)
        settle(last, queue->place);
    queue->place = 0;
}

void engine_queue_schedule(struct engine_queue *queue, uint64_t delay_ns)
{
    const struct mock_device *device = queue->context->device->config;
    const uint64_t random = engine_random();

    if (queue->place != 0 || queue->link != NULL || queue->head == NULL || queue->state != ENGINE_READY)
        return;
    /* One frame in four is held back, which is what lets other queues overtake it. */
    if (random % 4 == 0)
        delay_ns += (random >> 2) % (device->jitter_us * UINT64_C(1000) + 1);
    queue->due_ns = kit_now_ns() + delay_ns + device->latency_us * UINT64_C(1000);
    settle(queue, ++count);
    engine_wake();
}

uint64_t engine_queues_run(uint64_t now_ns)
{
    for (uint32_t turns = count; turns > 0 && count > 0 && heap[1]->due_ns <= now_ns; turns--) {
        struct engine_queue *queue = heap[1];
        engine_queue_unschedule(queue);
        engine_transmit(queue);
    }
    return count > 0 ? heap[1]->due_ns : ENGINE_NEVER;
}
