#include "tracer.h"

#include <stdlib.h>
#include <string.h>

#include "lookup.h"

enum {
    BATCH_MS = 2000,
    MAX_DEVICE_BATCH = RPC_MAX_TRACES / RPC_MAX_DEVICES,
    TRACE_DEADLINE_MS = 180000,
    PROGRESS_INTERVAL_MS = 10000,
};

enum urgency {
    URGENT,
    ORDINARY,
    URGENCIES,
};

struct wish {
    struct flow flow;
    uint8_t direction;
    uint8_t urgency;
    uint8_t failures;
};

struct queue {
    struct wish *items;
    uint32_t first;
    uint32_t count;
    uint32_t capacity;
};

/* A host has one call in progress at most. */
struct batch {
    struct tracer *tracer;
    struct cluster_host *host;
    struct queue sent;
};

struct tracer {
    struct cluster *cluster;
    struct path_set *paths;
    tracer_change_fn *on_change;
    void *arg;
    uint32_t host_count;
    uint32_t device_count;
    struct queue (*queues)[URGENCIES]; /* by the device that traces */
    struct batch *batches;
    struct index_map waiting; /* the most urgent wish for each trace */
    uint32_t pending;
};

static void push(struct queue *queue, struct wish wish)
{
    /* A queue that never empties must not grow for ever. */
    if (queue->first > queue->count / 2) {
        queue->count -= queue->first;
        memmove(queue->items, queue->items + queue->first, queue->count * sizeof(wish));
        queue->first = 0;
    }
    LOOKUP_GROW(queue->items, queue->capacity, queue->count + 1);
    queue->items[queue->count++] = wish;
}

static void clear(struct queue *queue)
{
    free(queue->items);
    *queue = (struct queue){0};
}

static uint32_t origin(struct wish wish)
{
    return wish.direction == PATH_REQUEST ? wish.flow.from : wish.flow.to;
}

static uint32_t destination(struct wish wish)
{
    return wish.direction == PATH_REQUEST ? wish.flow.to : wish.flow.from;
}

static uint64_t key_of(struct wish wish)
{
    return flow_key(wish.flow) << 1 | wish.direction;
}

struct tracer *tracer_create(struct cluster *cluster, struct path_set *paths, tracer_change_fn *on_change,
                             void *arg)
{
    struct tracer *tracer = mon_calloc(1, sizeof(*tracer));
    *tracer = (struct tracer){
        cluster, paths, on_change, arg, cluster->topo->host_count, cluster->topo->device_count, .pending = 0};
    tracer->queues = mon_calloc(tracer->device_count, sizeof(*tracer->queues));
    tracer->batches = mon_calloc(tracer->host_count, sizeof(*tracer->batches));
    for (uint32_t i = 0; i < tracer->host_count; i++)
        tracer->batches[i] = (struct batch){.tracer = tracer, .host = &cluster->hosts[i]};
    return tracer;
}

void tracer_destroy(struct tracer *tracer)
{
    if (tracer == NULL)
        return;
    for (uint32_t i = 0; i < tracer->device_count; i++) {
        clear(&tracer->queues[i][URGENT]);
        clear(&tracer->queues[i][ORDINARY]);
    }
    for (uint32_t i = 0; i < tracer->host_count; i++)
        clear(&tracer->batches[i].sent);
    index_map_free(&tracer->waiting);
    free(tracer->batches);
    free(tracer->queues);
    free(tracer);
}

/* `seen` is NULL for a trace that failed. */
static void finish(struct tracer *tracer, struct wish wish, const HcommNicDiagPath *seen)
{
    const char *old[PATH_MAX_HOPS];
    const char *hops[PATH_MAX_HOPS];
    const struct path *known = path_set_find(tracer->paths, wish.flow, wish.direction);
    size_t old_count = known != NULL ? path_set_texts(tracer->paths, known, old) : 0;
    size_t count = seen != NULL ? seen->hopCount : 0;
    const char *end = tracer->cluster->topo->devices[destination(wish)].ip;
    for (size_t i = 0; i < count; i++)
        hops[i] = seen->hops[i].text;
    bool rerouted = path_merge(old, old_count, end, hops, &count);

    if (path_set_put(tracer->paths, wish.flow, wish.direction, hops, count) && count != 0 &&
        tracer->on_change != NULL)
        tracer->on_change(tracer->arg, path_set_find(tracer->paths, wish.flow, wish.direction), rerouted);
    index_map_put(&tracer->waiting, key_of(wish), URGENCIES);
    if (--tracer->pending == 0) {
        index_map_free(&tracer->waiting);
        tracer->waiting = (struct index_map){0};
    }
}

static void send_batch(struct batch *batch);

static void on_traces(void *arg, const struct rpc_message *reply)
{
    struct batch *batch = arg;
    struct tracer *tracer = batch->tracer;
    cluster_note_problem(batch->host, reply);
    for (uint32_t i = 0; i < batch->sent.count; i++) {
        struct wish wish = batch->sent.items[i];
        const struct rpc_trace *trace = reply != NULL ? &reply->traces[i] : NULL;
        if (trace != NULL && trace->outcome == RPC_DONE && trace->path.hopCount != 0) {
            finish(tracer, wish, &trace->path);
            continue;
        }
        /* A device tries its first trace, and may run out of time for the others. */
        bool untried = trace != NULL && trace->outcome == RPC_BUSY && i > 0 &&
                       origin(batch->sent.items[i - 1]) == origin(wish);
        if (untried || wish.failures++ < tracer->cluster->config->topology.trace_retries)
            push(&tracer->queues[origin(wish)][wish.urgency], wish);
        else
            finish(tracer, wish, NULL);
    }
    clear(&batch->sent);
    send_batch(batch);
}

static void take_wishes(struct batch *batch, uint32_t device)
{
    struct tracer *tracer = batch->tracer;
    uint32_t room = BATCH_MS / (tracer->cluster->limits.traceCostMs / 2 + 1) / 2 + 1;
    bool able = batch->host->ready && tracer->cluster->devices[device].open;
    room = room < MAX_DEVICE_BATCH ? room : MAX_DEVICE_BATCH;
    for (size_t urgency = 0; urgency < URGENCIES; urgency++) {
        struct queue *queue = &tracer->queues[device][urgency];
        for (; queue->first < queue->count && room > 0; room -= able) {
            struct wish wish = queue->items[queue->first++];
            if (able)
                push(&batch->sent, wish);
            else
                finish(tracer, wish, NULL);
        }
        if (queue->first == queue->count)
            clear(queue);
    }
}

static void send_batch(struct batch *batch)
{
    const struct cluster *cluster = batch->tracer->cluster;
    const struct topo_host *host = &cluster->topo->hosts[batch->host->index];
    for (uint32_t slot = 0; slot < host->device_count; slot++)
        take_wishes(batch, host->first_device + slot);
    if (batch->sent.count == 0)
        return;
    struct rpc_message request = cluster_request(cluster, RPC_TRACE, TRACE_DEADLINE_MS);
    request.work.patience_ms = BATCH_MS;
    request.count = batch->sent.count;
    request.tasks = mon_calloc(request.count, sizeof(*request.tasks));
    for (uint32_t i = 0; i < request.count; i++) {
        struct wish wish = batch->sent.items[i];
        request.tasks[i] = cluster_task(cluster, origin(wish), destination(wish), wish.flow.sport);
        request.tasks[i].reply_path = wish.direction == PATH_REPLY;
    }
    rpc_client_call(batch->host->client, &request, on_traces, batch);
    free(request.tasks);
}

static void add_wish(struct tracer *tracer, struct wish wish, bool again)
{
    const struct path *known = path_set_find(tracer->paths, wish.flow, wish.direction);
    if ((known != NULL && known->hop_count != 0 && !again) ||
        index_map_get(&tracer->waiting, key_of(wish)) <= wish.urgency)
        return;
    index_map_put(&tracer->waiting, key_of(wish), wish.urgency);
    push(&tracer->queues[origin(wish)][wish.urgency], wish);
    tracer->pending++;
}

void tracer_add(struct tracer *tracer, const struct flow *flows, uint32_t count, unsigned how)
{
    uint8_t urgency = how & TRACE_URGENT ? URGENT : ORDINARY;
    bool reply = (how & TRACE_REPLY) && cluster_has(tracer->cluster, HCOMM_NIC_DIAG_HAS_REPLY_TRACE);
    if (count == 0 || !cluster_has(tracer->cluster, HCOMM_NIC_DIAG_HAS_TRACE))
        return;
    for (uint32_t i = 0; i < count; i++) {
        add_wish(tracer, (struct wish){flows[i], PATH_REQUEST, urgency, 0}, how & TRACE_AGAIN);
        if (reply)
            add_wish(tracer, (struct wish){flows[i], PATH_REPLY, urgency, 0}, how & TRACE_AGAIN);
    }
    for (uint32_t i = 0; i < tracer->host_count; i++) {
        if (tracer->batches[i].sent.count == 0)
            send_batch(&tracer->batches[i]);
    }
}

bool tracer_is_idle(const struct tracer *tracer)
{
    return tracer->pending == 0;
}

void tracer_wait(struct tracer *tracer, uint64_t until_ms)
{
    uint64_t progress_ms = mon_monotonic_ms() + PROGRESS_INTERVAL_MS;
    while (tracer->pending != 0 && !tracer->cluster->interrupted) {
        uint64_t now_ms = mon_monotonic_ms();
        if (until_ms != 0 && now_ms >= until_ms)
            return;
        if (now_ms >= progress_ms) {
            mon_log_info("  %u traces to go", tracer->pending);
            progress_ms = now_ms + PROGRESS_INTERVAL_MS;
        }
        cluster_step(tracer->cluster, until_ms);
    }
}

void tracer_find_candidates(struct tracer *tracer, const struct plan_options *options, uint64_t until_ms)
{
    bool more = cluster_has(tracer->cluster, HCOMM_NIC_DIAG_HAS_TRACE);
    for (uint32_t round = 0; more; round++) {
        struct flow_list flows = {0};
        plan_candidates(tracer->cluster->topo, options, tracer->paths, round, &flows);
        tracer_add(tracer, flows.items, flows.count, TRACE_REPLY);
        tracer_wait(tracer, until_ms);
        more = flows.count != 0 && tracer_is_idle(tracer);
        flow_list_free(&flows);
    }
}
