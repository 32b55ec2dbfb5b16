/* The stats layer: counts and latency per slot, printed when an endpoint goes or the process ends. */
#include "layer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kit_fork.h"

/* Each power of two is cut in 16, so the middle of a bucket is within 3.2% of what it holds. */
enum {
    STEP_BITS = 4,
    STEPS = 1 << STEP_BITS,
    OCTAVES = 40, /* up to two hours */
    BUCKETS = OCTAVES * STEPS,
};

struct slot_stats {
    _Atomic uint64_t errors;
    _Atomic uint64_t bytes;
    _Atomic uint64_t total_ns;
    _Atomic uint64_t max_ns;
    _Atomic uint64_t buckets[BUCKETS];
};

struct layer_stats {
    struct kit_list node;
    const struct layer_endpoint *endpoint;
    pid_t process;
    struct slot_stats slots[ABI_SLOT_COUNT];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct kit_list unprinted = {&unprinted, &unprinted};
KIT_HOLD_ACROSS_FORK(lock);

struct layer_stats *layer_stats_create(const struct layer_endpoint *endpoint)
{
    struct layer_stats *stats = calloc(1, sizeof(*stats));

    if (stats == NULL)
        return NULL;
    stats->endpoint = endpoint;
    stats->process = getpid();
    pthread_mutex_lock(&lock);
    kit_list_append(&unprinted, &stats->node);
    pthread_mutex_unlock(&lock);
    return stats;
}

static uint32_t bucket_of(uint64_t time_ns)
{
    uint32_t shift;

    if (time_ns < STEPS)
        return (uint32_t)time_ns;
    shift = (uint32_t)(63 - STEP_BITS - __builtin_clzll(time_ns));
    return shift + 1 < OCTAVES ? shift * STEPS + (uint32_t)(time_ns >> shift) : BUCKETS - 1;
}

static uint64_t middle_ns(uint32_t bucket)
{
    if (bucket < STEPS)
        return bucket;
    return ((uint64_t)(2 * (STEPS + bucket % STEPS) + 1) << (bucket / STEPS - 1)) / 2;
}

void layer_stats_record(const struct layer_call *call, int32_t result, uint64_t elapsed_ns)
{
    struct slot_stats *slot = &call->endpoint->stats->slots[call->slot];
    const uint32_t transfers = result == HCCL_SUCCESS ? layer_transfer_count(call) : 0;
    uint64_t max_ns = slot->max_ns;

    for (uint32_t i = 0; i < transfers; i++)
        slot->bytes += layer_transfer_at(call, i).bytes;
    if (result != HCCL_SUCCESS)
        slot->errors++;
    slot->total_ns += elapsed_ns;
    while (elapsed_ns > max_ns && !atomic_compare_exchange_weak(&slot->max_ns, &max_ns, elapsed_ns))
        continue;
    slot->buckets[bucket_of(elapsed_ns)]++;
}

static uint64_t percentile_ns(const struct slot_stats *slot, uint64_t calls, uint64_t percent)
{
    uint32_t bucket = 0;

    for (uint64_t seen = slot->buckets[0]; seen * 100 < calls * percent;)
        seen += slot->buckets[++bucket];
    return middle_ns(bucket) < slot->max_ns ? middle_ns(bucket) : slot->max_ns;
}

static void print_slot(FILE *table, enum abi_slot_id id, const struct slot_stats *slot)
{
    const bool shared_name = id == ABI_CH_INIT || id == ABI_CH_DESTROY;
    uint64_t calls = 0;
    char name[64];

    for (uint32_t bucket = 0; bucket < BUCKETS; bucket++)
        calls += slot->buckets[bucket];
    if (calls == 0)
        return;
    snprintf(name, sizeof(name), "%s%s",
             shared_name            ? "channel."
             : id <= ABI_EP_DESTROY ? "endpoint."
                                    : "",
             abi_slots[id].name);
    fprintf(table, "  %-36s %10" PRIu64 " %7" PRIu64 " %14" PRIu64 " %11.2f %11.2f %11.2f %11.2f\n", name,
            calls, (uint64_t)slot->errors, (uint64_t)slot->bytes,
            (double)slot->total_ns / (double)calls / 1e3, (double)percentile_ns(slot, calls, 50) / 1e3,
            (double)percentile_ns(slot, calls, 99) / 1e3, (double)slot->max_ns / 1e3);
}

/* Called with the lock. In one write, so that the tables of two processes do not mix. */
static void print(struct layer_stats *stats)
{
    static char text[160 * (ABI_SLOT_COUNT + 2)];
    FILE *table;

    kit_list_remove(&stats->node);
    table = stats->process == getpid() ? fmemopen(text, sizeof(text) - 1, "w") : NULL;
    stats->process = 0;
    if (table == NULL)
        return;
    fprintf(table, "[stats] endpoint %u of %s, process %d\n  %-36s %10s %7s %14s %11s %11s %11s %11s\n",
            stats->endpoint->number, stats->endpoint->plugin, getpid(), "slot", "calls", "errors", "bytes",
            "mean_us", "p50_us", "p99_us", "max_us");
    for (enum abi_slot_id id = 0; id < ABI_SLOT_COUNT; id++)
        print_slot(table, id, &stats->slots[id]);
    fclose(table);
    fputs(text, stderr);
}

void layer_stats_finish(struct layer_stats *stats)
{
    if (stats == NULL)
        return;
    pthread_mutex_lock(&lock);
    if (stats->process != 0)
        print(stats);
    pthread_mutex_unlock(&lock);
    free(stats);
}

__attribute__((destructor)) static void print_the_rest(void)
{
    pthread_mutex_lock(&lock);
    while (!kit_list_empty(&unprinted))
        print(KIT_CONTAINER(unprinted.next, struct layer_stats, node));
    pthread_mutex_unlock(&lock);
}
