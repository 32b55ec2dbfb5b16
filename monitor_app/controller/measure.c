#include "measure.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

#include "kit_base.h"

enum {
    /* What a back end may spend on a peer that it cannot reach, beyond the probes themselves. */
    TASK_ALLOWANCE_MS = 3000,
    LISTEN_DEADLINE_MS = 30000,
};

/* Positions in the plan. */
struct task_list {
    uint32_t *items;
    uint32_t count;
};

struct share {
    struct measurer *measurer;
    struct cluster_host *host;
    struct task_list outgoing;
    struct task_list incoming;
    struct task_list sent; /* in the call that is in progress */
    uint32_t session;      /* at the start of the turn */
    bool answered;         /* it has measured its tasks */
    bool doubted;          /* a task from or to it shows loss */
    bool steady;           /* it is known to have run throughout the turn */
};

struct measurer {
    struct cluster *cluster;
    const struct plan *plan;
    struct rundir *run;
    uint32_t host_count;
    struct share *shares;
    struct sample *samples;
    bool *stuck; /* by device */
    uint64_t start_ms;
    uint64_t asked_ms; /* when every host had answered */
    uint32_t pending;

    /* By task, where probes go through channels. */
    struct rpc_listener *listeners;
    uint64_t *generations;
    uint64_t last_generation;
};

static const char *const outcome_reasons[RPC_OUTCOMES] = {
    [RPC_BUSY] = "device_busy",
    [RPC_DEVICE_ERROR] = "device_error",
    [RPC_NO_RESPONDER] = "no_responder",
    [RPC_PEER_STARVED] = REASON_PEER_STALLED,
    [RPC_CHANNEL_FAILED] = "channel_failed",
    [RPC_PEER_FIREWALL] = REASON_PEER_FIREWALL,
    [RPC_OWN_FIREWALL] = REASON_OWN_FIREWALL,
};

static struct share *share_of(const struct measurer *measurer, uint32_t device)
{
    return &measurer->shares[measurer->cluster->topo->devices[device].host];
}

static void list_tasks(struct measurer *measurer)
{
    const struct flow_list *tasks = &measurer->plan->tasks;
    for (uint32_t i = 0; i < tasks->count; i++) {
        share_of(measurer, tasks->items[i].from)->outgoing.count++;
        share_of(measurer, tasks->items[i].to)->incoming.count++;
    }
    for (struct share *share = measurer->shares; share < measurer->shares + measurer->host_count; share++) {
        share->sent.items = mon_calloc(share->outgoing.count + share->incoming.count, sizeof(uint32_t));
        share->outgoing = (struct task_list){mon_calloc(share->outgoing.count, sizeof(uint32_t)), 0};
        share->incoming = (struct task_list){mon_calloc(share->incoming.count, sizeof(uint32_t)), 0};
    }
    for (uint32_t i = 0; i < tasks->count; i++) {
        struct task_list *outgoing = &share_of(measurer, tasks->items[i].from)->outgoing;
        struct task_list *incoming = &share_of(measurer, tasks->items[i].to)->incoming;
        outgoing->items[outgoing->count++] = i;
        incoming->items[incoming->count++] = i;
        measurer->samples[i] = (struct sample){.flow = tasks->items[i], .reason = ""};
    }
}

struct measurer *measurer_create(struct cluster *cluster, const struct plan *plan, struct rundir *run)
{
    struct measurer *measurer = mon_calloc(1, sizeof(*measurer));
    *measurer = (struct measurer){cluster, plan, run, cluster->topo->host_count, .pending = 0};
    measurer->shares = mon_calloc(measurer->host_count, sizeof(*measurer->shares));
    measurer->samples = mon_calloc(plan->tasks.count, sizeof(*measurer->samples));
    measurer->stuck = mon_calloc(cluster->topo->device_count, sizeof(*measurer->stuck));
    for (uint32_t i = 0; i < measurer->host_count; i++)
        measurer->shares[i] = (struct share){.measurer = measurer, .host = &cluster->hosts[i]};
    list_tasks(measurer);
    if (!cluster_has(cluster, HCOMM_NIC_DIAG_HAS_PROBE)) {
        measurer->listeners = mon_calloc(plan->tasks.count, sizeof(*measurer->listeners));
        measurer->generations = mon_calloc(plan->tasks.count, sizeof(*measurer->generations));
        /* Agents keep the channels of earlier controllers and plans, whose numbers must not come again. */
        if (RAND_bytes((unsigned char *)&measurer->last_generation, sizeof(measurer->last_generation)) != 1)
            measurer->last_generation = kit_now_ns();
    }
    return measurer;
}

void measurer_destroy(struct measurer *measurer)
{
    if (measurer == NULL)
        return;
    for (struct share *share = measurer->shares; share < measurer->shares + measurer->host_count; share++) {
        free(share->outgoing.items);
        free(share->incoming.items);
        free(share->sent.items);
    }
    free(measurer->shares);
    free(measurer->samples);
    free(measurer->stuck);
    free(measurer->listeners);
    free(measurer->generations);
    free(measurer);
}

static bool is_present(const struct share *share)
{
    return share->host->ready && share->host->session == share->session;
}

static bool is_usable(const struct cluster *cluster, uint32_t device)
{
    return cluster->devices[device].responding &&
           strcmp(cluster->devices[device].address.text, cluster->topo->devices[device].ip) == 0;
}

static void give_up(struct sample *sample, const char *reason)
{
    sample->summary = reduce_unmeasured();
    sample->reason = reason;
}

static void begin(struct measurer *measurer)
{
    measurer->start_ms = mon_monotonic_ms();
    memset(measurer->stuck, 0, measurer->cluster->topo->device_count * sizeof(*measurer->stuck));
    for (struct share *share = measurer->shares; share < measurer->shares + measurer->host_count; share++) {
        share->session = share->host->session;
        share->answered = share->doubted = share->steady = false;
    }
    for (uint32_t i = 0; i < measurer->plan->tasks.count; i++) {
        struct sample *sample = &measurer->samples[i];
        if (measurer->generations != NULL && sample->reason != NULL)
            measurer->generations[i] = ++measurer->last_generation;
        give_up(sample, !share_of(measurer, sample->flow.from)->host->ready ? "agent_unreachable"
                        : !share_of(measurer, sample->flow.to)->host->ready ? "peer_unreachable"
                        : !is_usable(measurer->cluster, sample->flow.from)  ? "device_error"
                        : !is_usable(measurer->cluster, sample->flow.to)    ? "no_responder"
                                                                            : NULL);
    }
}

/* Sends those of `tasks` that nothing has ruled out yet. */
static void send_tasks(struct share *share, enum rpc_call call, const struct task_list *tasks,
                       rpc_reply_fn *on_reply)
{
    struct measurer *measurer = share->measurer;
    struct rpc_message request = cluster_request(measurer->cluster, call, LISTEN_DEADLINE_MS);
    uint32_t device_tasks[RPC_MAX_DEVICES] = {0};
    uint64_t most_tasks = 0;
    request.tasks = mon_calloc(tasks->count, sizeof(*request.tasks));
    for (uint32_t k = 0; k < tasks->count; k++) {
        uint32_t i = tasks->items[k];
        struct flow flow = measurer->samples[i].flow;
        uint32_t peer = call == RPC_PROBE ? flow.to : flow.from;
        if (measurer->samples[i].reason != NULL)
            continue;
        struct rpc_task *task = &request.tasks[request.count];
        share->sent.items[request.count++] = i;
        *task = cluster_task(measurer->cluster, call == RPC_PROBE ? flow.from : flow.to, peer, flow.sport);
        if (measurer->generations != NULL) {
            task->generation = measurer->generations[i];
            task->listener = measurer->listeners[i];
            task->region = measurer->cluster->devices[peer].region;
        }
        most_tasks = ++device_tasks[task->device] > most_tasks ? device_tasks[task->device] : most_tasks;
    }
    share->sent.count = request.count;
    if (call == RPC_PROBE) {
        /* As if tasks ran one after another. Only a stuck device is waited for this long, and only once. */
        uint64_t interval_ms = request.work.interval_ms + measurer->cluster->limits.minIntervalUs / 1000 + 1;
        uint64_t task_ms = 2 * request.work.times * interval_ms + request.work.timeout_ms + TASK_ALLOWANCE_MS;
        request.work = cluster_request(measurer->cluster, call,
                                       most_tasks * task_ms + measurer->cluster->config->rpc_timeout_ms)
                           .work;
    }
    measurer->pending++;
    rpc_client_call(share->host->client, &request, on_reply, share);
    free(request.tasks);
}

static void on_listening(void *arg, const struct rpc_message *reply)
{
    struct share *share = arg;
    struct measurer *measurer = share->measurer;
    measurer->pending--;
    cluster_note_problem(share->host, reply);
    for (uint32_t k = 0; k < share->sent.count; k++) {
        uint32_t i = share->sent.items[k];
        if (reply != NULL && reply->listeners[k].outcome == RPC_DONE)
            measurer->listeners[i] = reply->listeners[k];
        else
            give_up(&measurer->samples[i], reply != NULL ? "channel_failed" : "peer_unreachable");
    }
}

static void take_readings(const struct share *share, const struct rpc_message *reply)
{
    const struct topo_host *host = &share->measurer->cluster->topo->hosts[share->host->index];
    double now_s = mon_unix_seconds();
    for (const struct rpc_reading *given = reply->readings; given < reply->readings + reply->reading_count;
         given++) {
        struct counter_reading reading = {host->first_device + given->device, given->valid,
                                          now_s - given->age_ms / 1e3, .values = {0}};
        memcpy(reading.values, given->values, sizeof(reading.values));
        if (given->device < host->device_count)
            rundir_add_counters(share->measurer->run, &reading);
    }
}

static void on_measured(void *arg, const struct rpc_message *reply)
{
    struct share *share = arg;
    struct measurer *measurer = share->measurer;
    measurer->pending--;
    if (reply == NULL)
        return;
    share->answered = true;
    cluster_note_problem(share->host, reply);
    take_readings(share, reply);
    for (uint32_t k = 0; k < share->sent.count; k++) {
        struct sample *sample = &measurer->samples[share->sent.items[k]];
        const struct rpc_measurement *measured = &reply->measurements[k];
        measurer->stuck[sample->flow.from] |= measured->outcome == RPC_BUSY;
        if (measured->outcome != RPC_DONE)
            give_up(sample, outcome_reasons[measured->outcome]);
        else if (!reduce_is_valid(&measured->summary))
            give_up(sample, "invalid_result");
        else
            sample->summary = measured->summary;
    }
}

static void on_status(void *arg, const struct rpc_message *reply)
{
    struct share *share = arg;
    share->measurer->pending--;
    share->steady =
        reply != NULL && reply->steady_ms >= share->measurer->asked_ms - share->measurer->start_ms;
}

/* A peer that is held up is as deaf to new ports as one behind a firewall. */
static bool shows_loss(const struct sample *sample)
{
    if (sample->reason == outcome_reasons[RPC_PEER_FIREWALL])
        return true;
    return sample->reason == NULL && sample->summary.received < sample->summary.sent;
}

/*
 * An agent may have died or been held up after it gave its own results, while its peers were still probing
 * it. So loss counts only when the agents at both ends say, after the turn, that they ran all through it.
 */
static bool confirm_loss(struct measurer *measurer)
{
    struct sample *end = measurer->samples + measurer->plan->tasks.count;
    for (struct sample *sample = measurer->samples; sample < end; sample++) {
        struct share *from = share_of(measurer, sample->flow.from);
        struct share *to = share_of(measurer, sample->flow.to);
        if (sample->reason == NULL && !(from->answered && to->answered))
            give_up(sample, !from->answered ? "agent_unreachable" : "peer_unreachable");
        if (shows_loss(sample))
            from->doubted = to->doubted = true;
    }
    measurer->asked_ms = mon_monotonic_ms();
    for (struct share *share = measurer->shares; share < measurer->shares + measurer->host_count; share++) {
        if (share->doubted && is_present(share)) {
            measurer->pending++;
            rpc_client_call(share->host->client, &(struct rpc_message){.call = RPC_STATUS}, on_status, share);
        }
    }
    if (!cluster_wait(measurer->cluster, &measurer->pending))
        return false;
    for (struct sample *sample = measurer->samples; sample < end; sample++) {
        if (shows_loss(sample) && !share_of(measurer, sample->flow.from)->steady)
            give_up(sample, REASON_AGENT_STALLED);
        if (shows_loss(sample) &&
            (!share_of(measurer, sample->flow.to)->steady || measurer->stuck[sample->flow.to]))
            give_up(sample, REASON_PEER_STALLED);
    }
    return true;
}

const struct sample *measurer_run_turn(struct measurer *measurer)
{
    struct share *end = measurer->shares + measurer->host_count;
    begin(measurer);
    for (struct share *share = measurer->shares; measurer->generations != NULL && share < end; share++) {
        if (is_present(share))
            send_tasks(share, RPC_LISTEN, &share->incoming, on_listening);
    }
    if (!cluster_wait(measurer->cluster, &measurer->pending))
        return NULL;
    for (struct share *share = measurer->shares; share < end; share++) {
        if (is_present(share))
            send_tasks(share, RPC_PROBE, &share->outgoing, on_measured);
    }
    return cluster_wait(measurer->cluster, &measurer->pending) && confirm_loss(measurer) ? measurer->samples
                                                                                         : NULL;
}
