/* A discrete-event simulation: each packet meets each queue at the moment it gets there. */
#include "sim_virtual.h"

#include <stdio.h>
#include <stdlib.h>

#include "mock_config.h"
#include "sim_nic.h"
#include "sim_queue.h"

enum {
    PATTERN_PERIOD = 65521, /* a prime, so that a packet out of place shows */
    PATTERN_BYTES = PATTERN_PERIOD + SIM_MAX_MTU_BYTES,
};

struct node {
    struct sim_nic nic;
    uint64_t wake_ns;
};

struct end {
    struct sim_flow flow;
    struct node *node;
    struct end *other;
    struct sim_transfer *transfer;
    bool sends;
    uint64_t written_bytes;
};

struct trip {
    HcommNicPacket *packet;
    struct end *to;
    uint32_t crossed;
    struct fabric_path path;
};

/* A packet reaches its next link or its end, or else a node wakes. */
struct event {
    uint64_t time_ns, order;
    struct trip *trip;
    struct node *node;
};

struct run {
    const struct fabric *fabric;
    struct sim_outcome *outcome;
    struct node **nodes; /* by device; NULL without traffic */
    struct end *ends;
    uint8_t *pattern;
    _Atomic uint64_t *idle_ns;
    struct event *events; /* a heap */
    size_t event_count, event_capacity;
    uint64_t now_ns, order, random;
    uint32_t unfinished;
    bool out_of_memory;
};

static bool precedes(const struct event *a, const struct event *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->order < b->order;
}

static void end_trip(struct trip *trip)
{
    if (trip != NULL)
        kit_packet_free(trip->packet);
    free(trip);
}

static void schedule(struct run *run, uint64_t time_ns, struct trip *trip, struct node *node)
{
    const struct event event = {time_ns, run->order++, trip, node};

    if (run->event_count == run->event_capacity) {
        const size_t capacity = 2 * run->event_capacity + 64;
        struct event *events = realloc(run->events, capacity * sizeof *events);
        if (events == NULL) {
            run->out_of_memory = true;
            end_trip(trip);
            return;
        }
        run->events = events;
        run->event_capacity = capacity;
    }
    size_t at = run->event_count++;
    for (; at > 0 && precedes(&event, &run->events[(at - 1) / 2]); at = (at - 1) / 2)
        run->events[at] = run->events[(at - 1) / 2];
    run->events[at] = event;
}

static struct event next_event(struct run *run)
{
    struct event *heap = run->events;
    const struct event first = heap[0];
    const struct event last = heap[--run->event_count];
    size_t at = 0;

    for (size_t child = 1; child < run->event_count; at = child, child = 2 * at + 1) {
        child += child + 1 < run->event_count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void cross_link(struct run *run, struct trip *trip)
{
    const uint32_t index = trip->path.links[trip->crossed++];
    const struct fabric_link link = fabric_link(run->fabric, index);
    const uint32_t bytes = trip->packet->length + SIM_FRAMING_BYTES;
    const int64_t wait_ns = sim_queue_admit(&run->idle_ns[index], &link, bytes, run->now_ns);
    struct sim_link_totals *totals = &run->outcome->links[index];
    struct fabric_conditions conditions = {0};

    if (wait_ns < 0) {
        totals->overflows++;
        end_trip(trip);
        return;
    }
    const uint64_t depth_bytes = (uint64_t)((double)wait_ns * (double)link.bits_per_s / 8e9) + bytes;
    totals->deepest_bytes = depth_bytes > totals->deepest_bytes ? depth_bytes : totals->deepest_bytes;
    ++*(trip->packet->kind == HCOMM_NIC_PACKET_DATA ? &totals->data_packets : &totals->other_packets);
    fabric_add_link(run->fabric, index, (int64_t)run->now_ns, bytes, &conditions);
    const int64_t delay_ns = fabric_sample_ns(run->fabric, &conditions, &run->random);
    if (delay_ns < 0) {
        totals->losses++;
        end_trip(trip);
        return;
    }
    schedule(run, run->now_ns + (uint64_t)(wait_ns + delay_ns), trip, NULL);
}

/* What a transfer holds from @offset on, for as much as a packet. */
static uint8_t *pattern(const struct run *run, const struct sim_transfer *transfer, uint64_t offset)
{
    return run->pattern + (offset + transfer->from) % PATTERN_PERIOD;
}

static void write_more(struct run *run, struct end *end)
{
    const struct sim_transfer *transfer = end->transfer;
    const uint32_t mtu_bytes = end->flow.settings->mtu_bytes;

    while (end->written_bytes < transfer->bytes && sim_flow_has_room(&end->flow) && !run->out_of_memory) {
        const uint64_t left = transfer->bytes - end->written_bytes;
        const struct iovec part = {pattern(run, transfer, end->written_bytes),
                                   left < mtu_bytes ? left : mtu_bytes};
        run->out_of_memory = sim_flow_write(&end->flow, &part, 1) == 0;
        end->written_bytes += part.iov_len;
    }
}

static void read_more(struct run *run, struct end *end)
{
    struct sim_transfer *transfer = end->transfer;

    for (HcommNicPacket *packet; (packet = kit_packets_take(&end->flow.ready)) != NULL;
         kit_packet_free(packet)) {
        if (transfer->corrupt || transfer->delivered_bytes == transfer->bytes)
            continue;
        const bool wrong =
            packet->length > SIM_MAX_MTU_BYTES ||
            packet->length > transfer->bytes - transfer->delivered_bytes ||
            memcmp(packet->data, pattern(run, transfer, transfer->delivered_bytes), packet->length) != 0;
        transfer->corrupt = wrong;
        transfer->delivered_bytes += wrong ? 0 : packet->length;
        transfer->end_ns = run->now_ns;
        run->unfinished -= wrong || transfer->delivered_bytes == transfer->bytes;
    }
}

/* Lets a NIC do all that it can at this moment, and books its next turn. */
static void serve(struct run *run, struct node *node)
{
    struct sim_nic *nic = &node->nic;
    const _Atomic uint64_t *idle_ns = &run->idle_ns[2 * (size_t)nic->device];
    uint64_t wake_ns = KIT_STAGE_NEVER;

    KIT_LIST_EACH (entry, &nic->flows) {
        struct end *end = KIT_CONTAINER(entry, struct end, flow.node);
        if (end->sends && run->now_ns >= end->transfer->start_ns)
            write_more(run, end);
        else if (end->sends && end->transfer->start_ns < wake_ns)
            wake_ns = end->transfer->start_ns;
    }
    sim_nic_run(nic, run->now_ns);
    KIT_LIST_EACH (entry, &nic->flows)
        read_more(run, KIT_CONTAINER(entry, struct end, flow.node));
    while (sim_nic_has_output(nic) && *idle_ns <= run->now_ns) {
        struct trip *trip = calloc(1, sizeof *trip);
        struct sim_flow *flow = NULL;
        run->out_of_memory |= trip == NULL;
        if (trip == NULL || (trip->packet = sim_nic_depart(nic, run->now_ns, &flow, &trip->path)) == NULL) {
            free(trip);
            break;
        }
        trip->to = KIT_CONTAINER(flow, struct end, flow)->other;
        cross_link(run, trip);
    }
    const uint64_t due_ns = sim_nic_due_ns(nic);
    wake_ns = due_ns < wake_ns ? due_ns : wake_ns;
    wake_ns = sim_nic_has_output(nic) && *idle_ns < wake_ns ? *idle_ns : wake_ns;
    wake_ns = wake_ns > run->now_ns ? wake_ns : run->now_ns + 1;
    if (wake_ns < node->wake_ns)
        schedule(run, node->wake_ns = wake_ns, NULL, node);
}

static void happen(struct run *run, struct event event)
{
    struct trip *trip = event.trip;

    run->now_ns = event.time_ns;
    if (trip == NULL) {
        if (event.node->wake_ns == event.time_ns) {
            event.node->wake_ns = KIT_STAGE_NEVER;
            serve(run, event.node);
        }
    } else if (trip->crossed < trip->path.length) {
        cross_link(run, trip);
    } else {
        struct end *to = trip->to;
        sim_nic_arrive(&to->node->nic, &to->flow, trip->packet, run->now_ns);
        free(trip);
        serve(run, to->node);
    }
}

static bool read_traffic(struct fabric *fabric, struct sim_outcome *outcome, struct fabric_error *error)
{
    struct mock_config *config = fabric_config(fabric);
    const struct tool_node traffic = tool_member(mock_section(config, "network"), "traffic");
    const size_t count = tool_length(traffic, SIM_MAX_TRANSFERS);

    if (count == 0)
        tool_fail(
            traffic,
            "expected transfers, such as [{\"from\": \"host0/0\", \"to\": \"host1/0\", \"kib\": 1024}]");
    for (size_t i = 0; i < count; i++) {
        const struct tool_node node = tool_item(traffic, i);
        struct sim_transfer *transfer = &outcome->transfers[outcome->transfer_count++];
        tool_keys(node, TOOL_WORDS("from", "to", "kib", "start_us"));
        transfer->from = fabric_read_device(fabric, tool_required(node, "from"));
        transfer->to = fabric_read_device(fabric, tool_required(node, "to"));
        transfer->bytes = tool_uint(tool_required(node, "kib"), 1, 1 << 24, 1) * 1024;
        transfer->start_ns = (uint64_t)(tool_number(tool_member(node, "start_us"), 0, 1e9, 0) * 1e3);
    }
    snprintf(error->text, sizeof error->text, "%s", config->document.error);
    return mock_config_error(config) == NULL;
}

static struct node *node_at(struct run *run, const struct sim_settings *settings, uint32_t device,
                            struct fabric_error *error)
{
    if (run->nodes[device] != NULL)
        return run->nodes[device];
    struct node *node = calloc(1, sizeof *node);
    run->out_of_memory |= node == NULL;
    if (node == NULL || !sim_nic_init(&node->nic, settings, run->fabric, device, 0, error)) {
        free(node);
        return NULL;
    }
    run->nodes[device] = node;
    schedule(run, 0, NULL, node);
    return node;
}

static bool connect_ends(struct run *run, const struct sim_settings *settings, struct fabric_error *error)
{
    for (uint32_t i = 0; i < 2 * run->outcome->transfer_count; i++) {
        struct end *end = &run->ends[i];
        end->transfer = &run->outcome->transfers[i / 2];
        end->sends = i % 2 == 0;
        end->other = &run->ends[i ^ 1];
        end->node = node_at(run, settings, end->sends ? end->transfer->from : end->transfer->to, error);
        if (end->node == NULL)
            return false;
        sim_flow_init(&end->flow, settings, end->sends ? end->transfer->to : end->transfer->from);
        sim_nic_open(&end->node->nic, &end->flow);
    }
    return true;
}

/* Collects the totals and frees the run, however far it got. A packet lost for lack of memory is sent again,
 * but the figures are then not the file's. */
static void finish(struct run *run)
{
    struct sim_outcome *outcome = run->outcome;

    outcome->end_ns = run->now_ns;
    outcome->complete = true;
    for (uint32_t i = 0; run->ends != NULL && i < 2 * outcome->transfer_count; i++) {
        struct sim_transfer *transfer = &outcome->transfers[i / 2];
        transfer->retransmits += run->ends[i].flow.retransmits;
        transfer->reordered += run->ends[i].flow.reordered;
        outcome->complete &= transfer->delivered_bytes == transfer->bytes;
        run->out_of_memory |= run->ends[i].flow.starved;
        sim_flow_fini(&run->ends[i].flow);
    }
    for (uint32_t device = 0; run->nodes != NULL && device < fabric_device_count(run->fabric); device++) {
        struct node *node = run->nodes[device];
        if (node == NULL)
            continue;
        outcome->refused += node->nic.tx_refused + node->nic.rx_refused;
        run->out_of_memory |= kit_pipeline_starved(node->nic.pipeline);
        sim_nic_fini(&node->nic);
        free(node);
    }
    for (size_t i = 0; i < run->event_count; i++)
        end_trip(run->events[i].trip);
    free(run->events);
    free((void *)run->idle_ns);
    free(run->pattern);
    free(run->ends);
    free(run->nodes);
}

bool sim_virtual_run(struct fabric *fabric, const struct sim_settings *settings, uint64_t limit_ns,
                     struct sim_outcome *outcome, struct fabric_error *error)
{
    *outcome = (struct sim_outcome){
        .transfers = calloc(SIM_MAX_TRANSFERS, sizeof *outcome->transfers),
        .links = calloc(fabric_link_count(fabric), sizeof *outcome->links),
    };
    if (outcome->transfers != NULL && !read_traffic(fabric, outcome, error))
        return false;
    struct run run = {
        .fabric = fabric,
        .outcome = outcome,
        .nodes = calloc(fabric_device_count(fabric), sizeof(struct node *)),
        .ends = calloc(2 * (size_t)outcome->transfer_count + 1, sizeof *run.ends),
        .idle_ns = calloc(fabric_link_count(fabric), sizeof *run.idle_ns),
        .pattern = malloc(PATTERN_BYTES),
        .random = fabric_seed(fabric),
        .unfinished = outcome->transfer_count,
    };

    run.out_of_memory = outcome->transfers == NULL || outcome->links == NULL || run.nodes == NULL ||
                        run.ends == NULL || run.idle_ns == NULL || run.pattern == NULL;
    for (uint64_t i = 0; !run.out_of_memory && i < PATTERN_BYTES; i++)
        run.pattern[i] = (uint8_t)(i % PATTERN_PERIOD * (i % PATTERN_PERIOD) * 0x9e3779b97f4a7c15U >> 56);
    const bool started = !run.out_of_memory && connect_ends(&run, settings, error);
    while (started && !run.out_of_memory && run.unfinished > 0 && run.event_count > 0 &&
           run.events[0].time_ns <= limit_ns)
        happen(&run, next_event(&run));
    finish(&run);
    if (run.out_of_memory)
        snprintf(error->text, sizeof error->text, "out of memory; use less traffic or a smaller window");
    return started && !run.out_of_memory;
}

void sim_outcome_free(struct sim_outcome *outcome)
{
    free(outcome->transfers);
    free(outcome->links);
}
