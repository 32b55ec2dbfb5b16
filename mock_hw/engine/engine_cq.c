/* Completion queues. Polling an entry is what frees the slots of the queue that it came from. */
#include "engine_internal.h"

#include <errno.h>
#include <stdlib.h>

struct engine_cq_entry {
    TAILQ_ENTRY(engine_cq_entry) of_cq;
    LIST_ENTRY(engine_cq_entry) of_queue;
    struct engine_cq *cq;
    struct engine_completion completion;
};

void engine_cq_init(struct engine_cq *cq, void *owner, struct engine_context *context, uint32_t depth)
{
    *cq = (struct engine_cq){.source.owner = owner, .context = context, .depth = depth};
    TAILQ_INIT(&cq->entries);
}

static void overrun(struct engine_cq *cq)
{
    cq->overflowed = !engine_is_soft_roce(cq->context); /* which only loses this entry */
    if (!cq->overrun_reported)
        engine_refuse(EOVERFLOW, "completion queue", "overflow at %u entries; %s", cq->count,
                      cq->count < cq->depth ? "out of memory" : "make it deeper or poll sooner");
    if (!cq->overrunning)
        engine_events_push(&cq->context->events, ENGINE_EVENT_CQ_ERROR, &cq->source);
    cq->overrun_reported = cq->overrunning = true;
}

static void free_slots(const struct engine_completion *completion)
{
    struct engine_queue *queue = completion->queue;

    if (completion->received)
        queue->rq->held--;
    else if (completion->serial > queue->reclaimed)
        queue->reclaimed = completion->serial;
}

void engine_cq_push(struct engine_cq *cq, const struct engine_completion *completion)
{
    const bool works = !cq->overflowed && !cq->dead;
    struct engine_cq_entry *entry = works && cq->count < cq->depth ? malloc(sizeof(*entry)) : NULL;

    if (entry == NULL) {
        if (works)
            overrun(cq);
        if (completion->received) /* its receive queue may outlive the queue */
            free_slots(completion);
        return;
    }
    *entry = (struct engine_cq_entry){.cq = cq, .completion = *completion};
    entry->completion.number = completion->queue->number;
    entry->completion.service = completion->queue->service;
    entry->completion.time_ns = kit_now_ns();
    TAILQ_INSERT_TAIL(&cq->entries, entry, of_cq);
    LIST_INSERT_HEAD(&completion->queue->unpolled, entry, of_queue);
    cq->count++;
    cq->overrunning = false;
    const bool solicits =
        completion->solicited ||
        (completion->status != MOCK_OK && (completion->received || !engine_is_soft_roce(cq->context)));
    if (cq->channel != NULL &&
        (cq->arming == ENGINE_ARMED || (cq->arming == ENGINE_ARMED_SOLICITED && solicits))) {
        cq->arming = ENGINE_UNARMED;
        engine_events_push(cq->channel, ENGINE_EVENT_COMPLETION, &cq->source);
    }
}

static void disown(struct engine_cq_entry *entry)
{
    if (entry->completion.queue == NULL)
        return;
    free_slots(&entry->completion);
    LIST_REMOVE(entry, of_queue);
    entry->completion.queue = NULL;
}

static void remove_entry(struct engine_cq_entry *entry)
{
    disown(entry);
    TAILQ_REMOVE(&entry->cq->entries, entry, of_cq);
    entry->cq->count--;
    free(entry);
}

void engine_cq_arm(struct engine_cq *cq, bool solicited_only)
{
    if (cq->arming != ENGINE_ARMED)
        cq->arming = solicited_only ? ENGINE_ARMED_SOLICITED : ENGINE_ARMED;
}

bool engine_cq_take(struct engine_cq *cq, struct engine_completion *completion)
{
    struct engine_cq_entry *entry = TAILQ_FIRST(&cq->entries);

    if (entry == NULL)
        return false;
    *completion = entry->completion;
    remove_entry(entry);
    return true;
}

void engine_cq_purge(struct engine_queue *queue)
{
    for (struct engine_cq_entry *entry = LIST_FIRST(&queue->unpolled), *next; entry != NULL; entry = next) {
        next = LIST_NEXT(entry, of_queue);
        if (engine_is_soft_roce(queue->context))
            disown(entry);
        else
            remove_entry(entry);
    }
}

void engine_cq_fini(struct engine_cq *cq)
{
    for (struct engine_cq_entry *entry = TAILQ_FIRST(&cq->entries), *next; entry != NULL; entry = next) {
        next = TAILQ_NEXT(entry, of_cq);
        remove_entry(entry);
    }
    engine_events_forget(&cq->source);
}
