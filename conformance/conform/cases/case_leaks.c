/* Leaks. What a plugin allocates once, caches up to a bound or releases a little later is no leak: only a
 * level that keeps rising over many cycles, and then stays up, is one. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "cf_cases.h"

extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

enum {
    FIRST_CYCLES = 12,
    MAX_CYCLES = 150,
    SETTLE_MS = 2000
};

static const struct {
    const char *unit;
    int64_t least; /* the smallest leak, per cycle */
} resources[CF_RESOURCE_COUNT] = {
    [CF_HEAP] = {"bytes of heap", 1},
    [CF_FILES] = {"file descriptors", 1},
    [CF_THREADS] = {"threads", 1},
    [CF_MAPPINGS] = {"bytes of mappings", 4096},
};

static int64_t count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int64_t count = 0;

    if (!folder)
        cf_system_failed("list a folder of /proc/self");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* What malloc has handed out, or what it holds. */
static int64_t heap_bytes(bool in_use)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 info = mallinfo2();
#else
    struct mallinfo info = mallinfo();
#endif

    if (__sanitizer_get_current_allocated_bytes)
        return (int64_t)__sanitizer_get_current_allocated_bytes();
    return (int64_t)info.hblkhd + (int64_t)(in_use ? info.uordblks : info.arena);
}

/* Under another allocator, or valgrind, the C library's figures may stand still whatever leaks. */
static bool heap_is_seen(void)
{
    enum {
        PROBE_BYTES = 100,
        TRIES = 3 /* the plugin may have threads already */
    };

    for (uint32_t i = 0; i < TRIES; i++) {
        int64_t before = heap_bytes(true);
        void *volatile probe = malloc(PROBE_BYTES);
        int64_t grown = heap_bytes(true) - before;

        if (!probe)
            cf_system_failed("allocate memory");
        free(probe);
        if (grown >= PROBE_BYTES && heap_bytes(true) == before)
            return true;
    }
    return false;
}

/* Whether malloc is not the C library's, so that its mappings cannot be told from the plugin's. */
static bool has_own_allocator(void)
{
    return dlsym(RTLD_DEFAULT, "mallctl") || dlsym(RTLD_DEFAULT, "tc_malloc") || !heap_is_seen();
}

static int64_t mapped_bytes(void)
{
    char text[64] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
        cf_system_failed("read /proc/self/statm");
    close(fd);
    return strtoll(text, NULL, 10) * sysconf(_SC_PAGESIZE) - heap_bytes(false);
}

static int64_t measure(uint32_t resource)
{
    return resource == CF_HEAP ? heap_bytes(true)
           : resource == CF_MAPPINGS
               ? mapped_bytes()
               : count_entries(resource == CF_FILES ? "/proc/self/fd" : "/proc/self/task");
}

static int64_t lowest(const int64_t *levels, uint32_t count)
{
    int64_t least = INT64_MAX;

    for (uint32_t i = 0; i < count; i++)
        least = levels[i] < least ? levels[i] : least;
    return least;
}

/* Compares the lowest level in each third of the cycles, which ignores whatever is only passing. */
static bool keeps_rising(const int64_t *levels, uint32_t cycles, uint32_t resource)
{
    uint32_t third = cycles / 3;
    int64_t step = (resources[resource].least * third + 1) / 2;

    levels += cycles - 3 * third;
    return lowest(levels + third, third) - lowest(levels, third) >= step &&
           lowest(levels + 2 * third, third) - lowest(levels + third, third) >= step;
}

static void judge(const int64_t *levels, uint32_t cycles, uint32_t resource, const char *cycle_name)
{
    int64_t since_ms = cf_now_ms();

    if (!keeps_rising(levels, cycles, resource))
        return;
    for (int64_t middle = lowest(levels + cycles / 2, cycles - cycles / 2); measure(resource) > middle;) {
        if (cf_now_ms() - since_ms > SETTLE_MS)
            cf_fail(cf_format("a steady level as %s", cycle_name).text,
                    "%.1f more %s with each cycle, %ld more after %u cycles",
                    (double)(levels[cycles - 1] - levels[0]) / (cycles - 1), resources[resource].unit,
                    levels[cycles - 1] - levels[0], cycles - 1);
        cf_sleep_us(20000);
    }
}

static void watch(struct cf_world *w, void (*cycle)(struct cf_world *), uint32_t first, uint32_t last,
                  const char *cycle_name)
{
    static int64_t levels[CF_RESOURCE_COUNT][MAX_CYCLES];
    uint32_t cycles = 0;

    /* The cycles still run, for the other resources and for a wrapper. */
    if (first == CF_HEAP && !heap_is_seen()) {
        cf_leave_out(CF_UNSEEN, "the heap cannot be measured under this allocator or wrapper");
        first++;
    }
    cycle(w);
    for (bool more = true; more;) {
        bool rising = false;

        cycle(w);
        for (uint32_t resource = first; resource <= last; resource++)
            levels[resource][cycles] = measure(resource);
        cycles++;
        for (uint32_t resource = first; resource <= last && cycles >= FIRST_CYCLES; resource++)
            rising = rising || keeps_rising(levels[resource], cycles, resource);
        /* A slow plugin gets few cycles, unless its level is rising. */
        int64_t spent_ms = cf_now_ms() - w->started_ms;
        if (cycles >= 3 && cycles < FIRST_CYCLES && spent_ms > w->plan->budget_ms) {
            for (uint32_t resource = first; resource <= last; resource++)
                rising = rising || keeps_rising(levels[resource], cycles, resource);
        } else if (cycles < FIRST_CYCLES) {
            rising = true;
        }
        more = !cf_both(!rising);
        more = cf_both(cycles < MAX_CYCLES && (cycles < 6 || spent_ms < w->plan->timeout_s * 700)) && more;
    }
    for (uint32_t resource = first; resource <= last; resource++)
        judge(levels[resource], cycles, resource, cycle_name);
}

static void whole_cycle(struct cf_world *w)
{
    static struct cf_blob second_export;
    uint32_t port;

    cf_open_all(w, CF_USUAL_BYTES);
    cf_exercise(w, 0);
    if (w->regions[0].registered)
        cf_export(w, w->regions[0].handle, &second_export);
    cf_call(&w->endpoint, ABI_EP_GET_LISTEN_PORT,
            &(struct cf_args){{[ABI_PARAM_PORT_OUT] = (uintptr_t)&port}});
    cf_close_all(w);
}

static void need_teardown(const struct cf_world *w)
{
    cf_need(!(w->facts.broken & (CF_BIT(ABI_CH_GET_STATUS) - 1)), "way to release what it makes");
}

void cf_case_leak(struct cf_world *w)
{
    need_teardown(w);
    if (w->part == CF_MAPPINGS &&
        (__sanitizer_get_current_allocated_bytes || w->plan->wrapped || has_own_allocator()))
        cf_omit(CF_UNSEEN, "a sanitizer, wrapper or allocator makes mappings of its own");
    watch(w, whole_cycle, w->part, w->part,
          "an endpoint, a region and a channel are made, used and destroyed");
}

static void traffic_cycle(struct cf_world *w)
{
    for (uint32_t route = 0; route < CF_ROUTE_COUNT; route++) {
        /* The waits and the fences take turns. */
        if (cf_has(w, ABI_CH_NOTIFY_WAIT + route % 3))
            w->wait_slot = (enum abi_slot_id)(ABI_CH_NOTIFY_WAIT + route % 3);
        if (cf_has(w, ABI_CH_FENCE + route % 3))
            w->fence_slot = (enum abi_slot_id)(ABI_CH_FENCE + route % 3);
        if (cf_has(w, route) && (cf_route_effects(route) & (ABI_WRITES | ABI_READS | ABI_SIGNALS))) {
            cf_add(w, route, CF_CLIENT, 256);
            cf_add(w, route, CF_SERVER, 256);
        }
    }
    cf_run(w);
}

void cf_case_leak_traffic(struct cf_world *w)
{
    cf_open_all(w, CF_USUAL_BYTES);
    watch(w, traffic_cycle, CF_HEAP, CF_THREADS, "each operation is called and completed");
}

static void rollback_cycle(struct cf_world *w)
{
    uint16_t mine = cf_claim_free_port(&w->port_claims[0]), theirs;

    cf_try_unusable_endpoints(w);
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_GUARD_BYTES, 0);
    /* The client dials a port that the server has set aside, and the server listens on another. */
    cf_swap(&mine, &theirs, sizeof(mine));
    int64_t since_ms = cf_now_ms();
    cf_abandon_channel(w, w->side, w->side == CF_SERVER ? cf_claim_free_port(&w->port_claims[1]) : theirs);
    if (cf_now_ms() - since_ms > 2 * w->plan->budget_ms)
        cf_omit(CF_CUT_SHORT, "an unconnected channel takes %ld ms to destroy, too long to repeat",
                cf_now_ms() - since_ms);
    cf_close_all(w);
}

void cf_case_leak_rollback(struct cf_world *w)
{
    need_teardown(w);
    watch(w, rollback_cycle, CF_HEAP, CF_THREADS,
          "endpoints with unusable addresses are tried, and a channel is destroyed before it connects");
}

static void port_taken_cycle(struct cf_world *w)
{
    cf_open_endpoints(w);
    cf_add_region(w, 0, CF_GUARD_BYTES, 0);
    int64_t since_ms = cf_now_ms();
    cf_abandon_on_taken_port(w);
    if (cf_now_ms() - since_ms > 2 * w->plan->budget_ms)
        cf_omit(CF_CUT_SHORT, "an unconnected channel takes %ld ms to destroy, too long to repeat",
                cf_now_ms() - since_ms);
    cf_close_all(w);
}

void cf_case_leak_port_taken(struct cf_world *w)
{
    need_teardown(w);
    watch(w, port_taken_cycle, CF_HEAP, CF_THREADS, "a server channel is tried on a port that is taken");
}
