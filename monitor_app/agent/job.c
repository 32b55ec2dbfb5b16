#include "job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "mon_text.h"

enum {
    NEIGHBOUR_SLICE_MS = 1000
};

enum part_state {
    PART_QUEUED,
    PART_OVERDUE,
    PART_DONE,
};

/* One device's share. Its results belong to the device's thread until it is done. */
struct part {
    struct lane_work work; /* first, so that it leads back to the part */
    struct job *job;
    struct unit *unit;
    _Atomic enum part_state state;
    uint32_t count;
    uint32_t *positions; /* in the request */
    struct rpc_task *tasks;
    void *results;
    uint8_t *region;
    struct mon_error problem;
};

struct job {
    struct rpc_message *request;
    int wake_fd;
    uint64_t start_ms;
    atomic_bool cancelled;
    uint32_t part_count;
    struct part parts[];
};

static void open_device(struct part *part)
{
    struct rpc_port *port = part->results;
    struct device *device = &part->unit->device;
    bool ok = device_open(device, &part->problem) &&
              device_get_address(device, &port->address, &part->problem) &&
              (port->address.text[0] != '\0' || mon_fail(&part->problem, "it has no address"));
    port->outcome = ok ? RPC_DONE : RPC_DEVICE_ERROR;
    port->responding = ok && device_respond(device, &port->region, &part->problem);
    if (port->region.size != 0) {
        part->region = memcpy(mon_calloc(port->region.size, 1), port->region.bytes, port->region.size);
        port->region.bytes = part->region;
    }
    mon_copy_text(port->problem, sizeof(port->problem), part->problem.text);
}

/* The wait goes in slices, so that it ends with its controller. */
/* Whichever of two switches answers first, the same one is chosen. */
static void settle_on_one(struct part *part, HcommNicDiagNeighbor *first)
{
    HcommNicDiagNeighbor other;
    struct mon_error ignored;
    if (!device_get_neighbour(&part->unit->device, 0, &other, &ignored) || other.chassis[0] == '\0' ||
        strcmp(other.chassis, first->chassis) == 0)
        return;
    int order = (other.management.text[0] == '\0') - (first->management.text[0] == '\0');
    HcommNicDiagNeighbor spare = other;
    if ((order != 0 ? order : strcmp(other.chassis, first->chassis)) < 0) {
        spare = *first;
        *first = other;
    }
    mon_error_set(&part->problem,
                  "it hears two switches, %.60s (%.60s) and %.60s (%.60s), and is taken to be on the first; "
                  "if that is wrong, name its switch in probe.domains",
                  first->name, first->chassis, spare.name, spare.chassis);
}

static void find_neighbour(struct part *part)
{
    struct rpc_neighbour *result = part->results;
    uint64_t end_ms = part->job->start_ms + part->job->request->work.patience_ms;
    for (bool waiting = true; waiting && !part->job->cancelled;) {
        uint64_t now_ms = mon_monotonic_ms();
        uint64_t left_ms = end_ms > now_ms ? end_ms - now_ms : 0;
        uint32_t slice_ms = left_ms < NEIGHBOUR_SLICE_MS ? (uint32_t)left_ms : NEIGHBOUR_SLICE_MS;
        bool ok = device_get_neighbour(&part->unit->device, slice_ms, &result->neighbour, &part->problem);
        result->outcome = ok ? RPC_DONE : RPC_DEVICE_ERROR;
        /* A back end that comes back early has nothing to wait for. */
        waiting = ok && result->neighbour.management.text[0] == '\0' &&
                  result->neighbour.chassis[0] == '\0' && left_ms > slice_ms &&
                  mon_monotonic_ms() - now_ms >= slice_ms * 9 / 10;
    }
    if (result->outcome == RPC_DONE && result->neighbour.chassis[0] != '\0')
        settle_on_one(part, &result->neighbour);
}

static void trace_paths(struct part *part)
{
    const struct rpc_work *work = &part->job->request->work;
    struct rpc_trace *results = part->results;
    for (uint32_t i = 0; i < part->count && !part->job->cancelled; i++) {
        if (i > 0 && mon_monotonic_ms() - part->job->start_ms > work->patience_ms)
            break;
        bool ok = device_trace(&part->unit->device, &part->tasks[i], work, &results[i].path, &part->problem);
        results[i].outcome = ok ? RPC_DONE : RPC_DEVICE_ERROR;
    }
}

static void listen_for_peers(struct part *part)
{
    device_listen(&part->unit->device, &part->job->request->work, part->tasks, part->count, part->results,
                  &part->problem);
}

static void probe_peers(struct part *part)
{
    struct probe_batch batch = {.work = &part->job->request->work,
                                .tasks = part->tasks,
                                .count = part->count,
                                .cancelled = &part->job->cancelled,
                                .results = part->results};
    device_probe(&part->unit->device, &batch);
    if (!part->job->cancelled)
        host_log_turn(&part->unit->log, &part->unit->device, &batch, &batch.problem);
    part->problem = batch.problem;
    free(batch.samples);
}

static const struct {
    void (*run)(struct part *part);
    enum unit_lane lane;
} kinds[RPC_CALLS] = {
    [RPC_OPEN] = {open_device, LANE_QUERY},  [RPC_NEIGHBOURS] = {find_neighbour, LANE_TRACE},
    [RPC_TRACE] = {trace_paths, LANE_TRACE}, [RPC_LISTEN] = {listen_for_peers, LANE_QUERY},
    [RPC_PROBE] = {probe_peers, LANE_PROBE},
};

static void run_part(struct lane_work *work)
{
    struct part *part = (struct part *)work;
    uint8_t call = part->job->request->call;
    atomic_uint *overdue = &part->unit->overdue[kinds[call].lane];
    int wake_fd = part->job->wake_fd;
    if (!part->job->cancelled)
        kinds[call].run(part);
    if (part->problem.text[0] != '\0')
        unit_log_problem(part->unit, kinds[call].lane, part->problem.text);
    /* From here the job may be gone. */
    if (atomic_exchange(&part->state, PART_DONE) == PART_OVERDUE)
        --*overdue;
    eventfd_write(wake_fd, 1);
}

static void share_out(struct part *part, uint32_t device)
{
    const struct rpc_message *request = part->job->request;
    bool opening = request->call == RPC_OPEN;
    uint32_t count = opening ? 1 : 0;
    for (uint32_t i = 0; !opening && i < request->count; i++)
        count += request->tasks[i].device == device;
    part->positions = mon_calloc(count, sizeof(*part->positions));
    part->tasks = mon_calloc(count, sizeof(*part->tasks));
    part->results = mon_calloc(count, rpc_result_size(request->call));
    for (uint32_t i = 0; i < request->count; i++) {
        if (opening ? i != device : request->tasks[i].device != device)
            continue;
        if (!opening)
            part->tasks[part->count] = request->tasks[i];
        part->positions[part->count++] = i;
    }
}

static void fail_part(struct part *part)
{
    uint8_t call = part->job->request->call;
    for (uint32_t i = 0; i < part->count; i++)
        ((uint8_t *)part->results)[i * rpc_result_size(call)] = RPC_DEVICE_ERROR;
    if (call == RPC_OPEN) {
        struct rpc_port *port = part->results;
        mon_copy_text(port->problem, sizeof(port->problem), part->problem.text);
    }
}

struct job *job_start(struct station *station, struct rpc_message *request, int wake_fd)
{
    struct job *job = mon_calloc(1, sizeof(*job) + station->unit_count * sizeof(job->parts[0]));
    enum unit_lane lane = kinds[request->call].lane;
    job->request = request;
    job->wake_fd = wake_fd;
    job->start_ms = mon_monotonic_ms();
    job->part_count = station->unit_count;
    for (uint32_t i = 0; i < job->part_count; i++) {
        struct part *part = &job->parts[i];
        part->work.run = run_part;
        part->job = job;
        part->unit = &station->units[i];
        share_out(part, i);
        bool needed = part->count != 0 || request->call == RPC_LISTEN;
        if (!needed || part->unit->overdue[lane] != 0) {
            part->state = PART_DONE;
        } else if (!lane_push(&part->unit->lanes[lane], &part->work, &part->problem)) {
            fail_part(part);
            part->state = PART_DONE;
        }
    }
    return job;
}

const struct rpc_message *job_request(const struct job *job)
{
    return job->request;
}

bool job_is_finished(const struct job *job)
{
    for (uint32_t i = 0; i < job->part_count; i++) {
        if (job->parts[i].state != PART_DONE)
            return false;
    }
    return true;
}

void job_collect(const struct job *job, struct rpc_message *reply)
{
    size_t size = rpc_result_size(job->request->call);
    struct mon_error first = {""};
    reply->count = job->request->count;
    reply->items = mon_calloc(reply->count, size);
    for (const struct part *part = job->parts; part < job->parts + job->part_count; part++) {
        bool done = part->state == PART_DONE;
        for (uint32_t i = 0; done && i < part->count; i++)
            memcpy((uint8_t *)reply->items + part->positions[i] * size, (uint8_t *)part->results + i * size,
                   size);
        if (first.text[0] == '\0' && (!done || part->problem.text[0] != '\0'))
            mon_error_set(&first, "device %u: %s", part->unit->device.config.id,
                          done ? part->problem.text : "its back end did not return in time");
    }
    mon_copy_text(reply->text, sizeof(reply->text), first.text);
}

void job_cancel(struct job *job, bool overdue)
{
    job->cancelled = true;
    for (struct part *part = job->parts; overdue && part < job->parts + job->part_count; part++) {
        enum part_state queued = PART_QUEUED;
        if (atomic_compare_exchange_strong(&part->state, &queued, PART_OVERDUE))
            part->unit->overdue[kinds[job->request->call].lane]++;
    }
}

void job_free(struct job *job)
{
    for (struct part *part = job->parts; part < job->parts + job->part_count; part++) {
        free(part->positions);
        free(part->tasks);
        free(part->results);
        free(part->region);
    }
    rpc_message_free(job->request);
    free(job);
}
