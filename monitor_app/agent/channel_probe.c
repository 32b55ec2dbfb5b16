#include "channel_probe.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "channel_link.h"
#include "kit_port.h"

enum {
    REGION_BYTES = CHANNEL_CELLS * sizeof(struct channel_cell),
    CONNECT_TIMEOUT_MS = 3000,
    LISTEN_WAIT_MS = 200,
    POLL_MS = 2,
};

/* A thread for each channel, because a wait covers one channel and a create may block. */
struct answerer {
    struct channel_link link;
    pthread_t thread;
    bool running;
    bool on_endpoint_port;
    atomic_bool refused; /* the plugin would not create it */
    atomic_bool listening;
    atomic_bool stopping;
    atomic_bool finished;
};

struct channel_prober {
    struct channel_site site;
    HcommMemHandle registration;
    uint8_t descriptor[RPC_MAX_REGION_BYTES];
    uint32_t descriptor_size;
    bool uses_endpoint_port;
    struct answerer answerers[CHANNEL_MAX_PEERS];
    struct channel_link askers[CHANNEL_MAX_PEERS]; /* free while `import` is NULL */
};

struct channel_prober *channel_prober_create(EndpointHandle endpoint, const EndpointDesc *desc,
                                             struct mon_error *err)
{
    struct channel_prober *prober = mon_calloc(1, sizeof(*prober));
    void *cells = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *descriptor = NULL;
    prober->site = (struct channel_site){
        .endpoint = endpoint, .desc = *desc, .cells = mon_allocated(cells != MAP_FAILED ? cells : NULL)};
    pthread_mutex_init(&prober->site.import_lock, NULL);
    CommMem memory = {COMM_MEM_TYPE_HOST, cells, REGION_BYTES};
    int32_t result = HcommMemReg(endpoint, "hcomm-monitor", &memory, &prober->registration);
    if (result == HCCL_SUCCESS)
        result = HcommMemExport(endpoint, prober->registration, &descriptor, &prober->descriptor_size);
    if (result != HCCL_SUCCESS) {
        mon_error_set(err, "cannot register and export memory for probes: %s", HcommNicResultName(result));
    } else if (descriptor == NULL || prober->descriptor_size == 0 ||
               prober->descriptor_size > RPC_MAX_REGION_BYTES) {
        mon_error_set(err, "its memory descriptor has %u bytes; expected 1 to %d", prober->descriptor_size,
                      RPC_MAX_REGION_BYTES);
    } else {
        memcpy(prober->descriptor, descriptor, prober->descriptor_size);
        return prober;
    }
    channel_prober_destroy(prober);
    return NULL;
}

void channel_prober_destroy(struct channel_prober *prober)
{
    if (prober == NULL)
        return;
    for (size_t i = 0; i < CHANNEL_MAX_PEERS; i++) {
        prober->answerers[i].stopping = true;
        channel_link_close(&prober->askers[i]);
    }
    for (size_t i = 0; i < CHANNEL_MAX_PEERS; i++) {
        if (prober->answerers[i].running)
            pthread_join(prober->answerers[i].thread, NULL);
    }
    if (prober->registration != NULL)
        HcommMemUnreg(prober->site.endpoint, prober->registration);
    munmap(prober->site.cells, REGION_BYTES);
    pthread_mutex_destroy(&prober->site.import_lock);
    free(prober);
}

struct rpc_region channel_prober_region(const struct channel_prober *prober)
{
    return (struct rpc_region){prober->descriptor, prober->descriptor_size};
}

static struct channel_link describe_link(struct channel_prober *prober, const struct rpc_task *task,
                                         const struct rpc_work *work, size_t cell)
{
    return (struct channel_link){.site = &prober->site,
                                 .peer = task->peer,
                                 .generation = task->generation,
                                 .port = task->listener.port,
                                 .cell = (uint16_t)cell,
                                 .peer_cell = task->listener.cell,
                                 .payload_bytes = work->payload_bytes,
                                 .traffic_class = work->traffic_class,
                                 .service_level = work->service_level};
}

static bool is_listed(uint64_t generation, const struct rpc_task *tasks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (tasks[i].generation == generation)
            return true;
    }
    return false;
}

static void *answer(void *arg)
{
    struct answerer *answerer = arg;
    struct channel_link *link = &answerer->link;
    int32_t result = channel_link_create(link, HCOMM_SOCKET_ROLE_SERVER);
    answerer->refused = result != HCCL_SUCCESS;
    while (result == HCCL_SUCCESS && !answerer->stopping) {
        result = link->ready ? channel_link_answer(link) : channel_link_poll(link);
        answerer->listening = true;
        if (result == HCCL_E_AGAIN && !link->ready) {
            mon_sleep_ms(POLL_MS);
            result = HCCL_SUCCESS;
        }
    }
    mon_log_debug("the channel from %s has ended: %s", link->peer.text, HcommNicResultName(result));
    channel_link_close(link);
    answerer->finished = true;
    return NULL;
}

/* Some plugins listen only on the endpoint's one port, which a refused channel shows. */
static uint16_t choose_port(const struct channel_prober *prober)
{
    uint32_t port = 0;
    if (prober->uses_endpoint_port &&
        HcommEndpointGetListenPort(prober->site.endpoint, &port) == HCCL_SUCCESS && port != 0 &&
        port <= UINT16_MAX)
        return (uint16_t)port;
    return kit_free_port(); /* one for each channel, since plugins need not pair channels by name */
}

/* Returns what went wrong, or NULL. */
static const char *launch(struct answerer *answerer, struct rpc_region region)
{
    int32_t result = channel_link_import(&answerer->link, region);
    if (result != HCCL_SUCCESS)
        return HcommNicResultName(result);
    int cause = pthread_create(&answerer->thread, NULL, answer, answerer);
    answerer->running = cause == 0;
    return cause == 0 ? NULL : strerror(cause);
}

static struct answerer *start_answerer(struct channel_prober *prober, const struct rpc_task *task,
                                       const struct rpc_work *work, struct mon_error *err)
{
    struct answerer *answerer = NULL;
    for (struct answerer *at = prober->answerers; at < prober->answerers + CHANNEL_MAX_PEERS; at++) {
        if (at->running && !at->stopping && at->link.generation == task->generation)
            return at;
        answerer = answerer == NULL && !at->running ? at : answerer;
    }
    if (answerer == NULL) {
        mon_error_set(err, "more than the limit of %d channels come in", CHANNEL_MAX_PEERS);
        return NULL;
    }
    answerer->link = describe_link(prober, task, work, (size_t)(answerer - prober->answerers));
    answerer->on_endpoint_port = prober->uses_endpoint_port;
    answerer->listening = answerer->stopping = answerer->finished = false;
    answerer->link.port = choose_port(prober);
    const char *problem = answerer->link.port != 0 ? launch(answerer, task->region) : strerror(errno);
    if (problem == NULL)
        return answerer;
    channel_link_close(&answerer->link);
    mon_error_set(err, "cannot prepare a channel from %s: %s", task->peer.text, problem);
    return NULL;
}

bool channel_prober_listen(struct channel_prober *prober, const struct rpc_work *work,
                           const struct rpc_task *tasks, uint32_t count, struct rpc_listener *listeners,
                           struct mon_error *err)
{
    struct answerer *end = prober->answerers + CHANNEL_MAX_PEERS;
    bool ok = true;
    for (struct answerer *at = prober->answerers; at < end; at++) {
        if (at->running && at->finished) {
            pthread_join(at->thread, NULL);
            at->running = false;
            if (at->refused)
                prober->uses_endpoint_port = !at->on_endpoint_port;
        } else if (at->running && !is_listed(at->link.generation, tasks, count)) {
            at->stopping = true;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct answerer *answerer = start_answerer(prober, &tasks[i], work, err);
        listeners[i] = answerer != NULL
                           ? (struct rpc_listener){RPC_DONE, answerer->link.port, answerer->link.cell}
                           : (struct rpc_listener){.outcome = RPC_CHANNEL_FAILED};
        ok = ok && answerer != NULL;
    }
    /* A peer should find the port open, but a create that blocks until it dials must not be waited for. */
    uint64_t deadline_ms = mon_monotonic_ms() + LISTEN_WAIT_MS;
    for (struct answerer *at = prober->answerers; at < end; at++) {
        while (at->running && !at->listening && !at->finished && mon_monotonic_ms() < deadline_ms)
            mon_sleep_ms(1);
    }
    return ok;
}

static void fail_task(struct probe_batch *batch, uint32_t task, struct channel_link **links, int32_t result)
{
    batch->results[task].outcome = RPC_CHANNEL_FAILED;
    if (links[task] == NULL) {
        mon_error_set(&batch->problem, "more than the limit of %d channels go out", CHANNEL_MAX_PEERS);
        return;
    }
    if (batch->problem.text[0] == '\0')
        mon_error_set(&batch->problem, "a channel failed: %s", HcommNicResultName(result));
    channel_link_close(links[task]);
    links[task] = NULL;
}

/* Leaves `*link` NULL if there is no room for another. */
static int32_t find_asker(struct channel_prober *prober, const struct rpc_task *task,
                          const struct rpc_work *work, struct channel_link **link)
{
    for (struct channel_link *at = prober->askers; at < prober->askers + CHANNEL_MAX_PEERS; at++) {
        if (at->import != NULL && at->generation == task->generation) {
            *link = at;
            return at->port == task->listener.port ? HCCL_SUCCESS : HCCL_E_NETWORK;
        }
        *link = *link == NULL && at->import == NULL ? at : *link;
    }
    if (*link == NULL)
        return HCCL_E_UNAVAIL;
    **link = describe_link(prober, task, work, CHANNEL_MAX_PEERS + (size_t)(*link - prober->askers));
    int32_t result = channel_link_import(*link, task->region);
    return result == HCCL_SUCCESS ? channel_link_create(*link, HCOMM_SOCKET_ROLE_CLIENT) : result;
}

static void connect_all(struct probe_batch *batch, struct channel_link **links)
{
    uint64_t deadline_ms = mon_monotonic_ms() + CONNECT_TIMEOUT_MS;
    for (bool waiting = true; waiting; mon_sleep_ms(waiting ? POLL_MS : 0)) {
        bool late = mon_monotonic_ms() >= deadline_ms || *batch->cancelled;
        waiting = false;
        for (uint32_t i = 0; i < batch->count; i++) {
            uint64_t first_rtt_ns = 0; /* it holds the peer's last steps of connecting, so it is dropped */
            if (links[i] == NULL || links[i]->ready)
                continue;
            int32_t result = channel_link_poll(links[i]);
            if (result == HCCL_E_AGAIN && !late) {
                waiting = true;
                continue;
            }
            if (result == HCCL_SUCCESS)
                result = channel_link_round_trip(links[i], &first_rtt_ns);
            if (result != HCCL_SUCCESS)
                fail_task(batch, i, links, result == HCCL_E_AGAIN ? HCCL_E_TCP_CONNECT : result);
        }
    }
}

void channel_prober_probe(struct channel_prober *prober, struct probe_batch *batch)
{
    const struct rpc_work *work = batch->work;
    struct channel_link **links = mon_calloc(batch->count, sizeof(struct channel_link *));
    for (size_t i = 0; i < CHANNEL_MAX_PEERS; i++) {
        if (!is_listed(prober->askers[i].generation, batch->tasks, batch->count))
            channel_link_close(&prober->askers[i]);
    }
    for (uint32_t i = 0; i < batch->count; i++) {
        int32_t result = find_asker(prober, &batch->tasks[i], work, &links[i]);
        if (result != HCCL_SUCCESS)
            fail_task(batch, i, links, result);
    }
    connect_all(batch, links);

    for (uint32_t round = 0; round < work->times && !*batch->cancelled; round++) {
        mon_sleep_ms(round > 0 ? work->interval_ms : 0);
        for (uint32_t i = 0; i < batch->count; i++) {
            HcommNicDiagSample *sample = &batch->samples[(size_t)i * work->times + round];
            int32_t result =
                links[i] != NULL ? channel_link_round_trip(links[i], &sample->rttNs) : HCCL_SUCCESS;
            if (result != HCCL_SUCCESS)
                fail_task(batch, i, links, result);
            sample->outcome = links[i] != NULL ? HCOMM_NIC_DIAG_ANSWERED : HCOMM_NIC_DIAG_NOT_SENT;
        }
    }
    free(links);
}
