/* Completion queues. Polling an entry is what frees the slots of the queue that it came from. */
#include "engine_internal.h"

#include <errno.h>
#include <stdlib.h>

struct engine_cq_entry {
    struct engine_cq_entry *next;
    struct engine_completion completion;
};

void engine_cq_push(struct engine_cq *cq, const struct engine_completion *completion)
{
    struct engine_cq_entry *entry;

    if (cq->overflowed || cq->dead)
        return;
    entry = cq->count < cq->depth ? malloc(sizeof(*entry)) : NULL;
    if (entry == NULL) {
        cq->overflowed = !engine_is_soft_roce(cq->context); /* which only loses this entry */
        engine_refuse(EOVERFLOW, "completion queue", "overflow at %u entries; %s", cq->count,
                      cq->count < cq->depth ? "out of memory" : "make it deeper or poll sooner");
        engine_events_push(&cq->context->events, ENGINE_EVENT_CQ_ERROR, &cq->source);
        return;
    }
    *entry = (struct engine_cq_entry){.completion = *completion};
    entry->completion.number = completion->queue->number;
    entry->completion.service = completion->queue->service;
    *(cq->head != NULL ? &cq->tail->next : &cq->head) = entry;
    cq->tail = entry;
    cq->count++;
    const bool solicits =
        completion->solicited ||
        (completion->status != MOCK_OK && (completion->received || !engine_is_soft_roce(cq->context)));
    if (cq->channel != NULL &&
        (cq->arming == ENGINE_ARMED || (cq->arming == ENGINE_ARMED_SOLICITED && solicits))) {
        cq->arming = ENGINE_UNARMED;
        engine_events_push(cq->channel, ENGINE_EVENT_COMPLETION, &cq->source);
    }
}

static void free_slots(struct engine_completion *completion)
{
    struct engine_queue *queue = completion->queue;

    if (queue != NULL && completion->received)
        queue->rq->held--;
    else if (queue != NULL && completion->serial > queue->reclaimed)
        queue->reclaimed = completion->serial;
    completion->queue = NULL;
}

static void remove_entry(struct engine_cq *cq, struct engine_cq_entry **at)
{
    struct engine_cq_entry *entry = *at;

    free_slots(&entry->completion);
    *at = entry->next;
    cq->count--;
    free(entry);
}

bool engine_cq_take(struct engine_cq *cq, struct engine_completion *completion)
{
    if (cq->head == NULL)
        return false;
    *completion = cq->head->completion;
    remove_entry(cq, &cq->head);
    return true;
}

void engine_cq_purge(struct engine_cq *cq, const struct engine_queue *queue)
{
    for (struct engine_cq_entry **at = &cq->head; *at != NULL;) {
        const bool own = (*at)->completion.queue == queue;
        if (own && !engine_is_soft_roce(cq->context)) {
            remove_entry(cq, at);
        } else {
            if (own)
                free_slots(&(*at)->completion);
            cq->tail = *at;
            at = &(*at)->next;
        }
    }
}

void engine_cq_fini(struct engine_cq *cq)
{
    while (cq->head != NULL)
        remove_entry(cq, &cq->head);
    engine_events_forget(&cq->context->events, &cq->source);
    if (cq->channel != NULL)
        engine_events_forget(cq->channel, &cq->source);
}
