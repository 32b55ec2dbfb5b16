/* SUM on each instruction set beside memcpy of the same buffers: pinned, warmed up, interleaved and checked.
 */
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "reduce_isa.h"
#include "test.h"

enum {
    MAX_ROUNDS = 1001,
    HUGE_PAGE = 2 << 20,
    SAMPLE_BYTES = 8 << 20, /* a sample repeats the work until it has moved this much */
    MEMCPY = KIT_REDUCE_ISA_COUNT,
};

static const struct type {
    const char *name;
    HcommDataType type;
    uint32_t random_bits; /* of each 32-bit word: signs and mantissas, so that values lie in [1, 2) */
    uint32_t fixed_bits;
    double target;
} types[] = {
    {"FP32", HCOMM_DATA_TYPE_FP32, 0x807fffff, 0x3f800000, 0.8},
    {"FP16", HCOMM_DATA_TYPE_FP16, 0x83ff83ff, 0x3c003c00, 0.6},
    {"BF16", HCOMM_DATA_TYPE_BFP16, 0x807f807f, 0x3f803f80, 0.6},
    {"INT32", HCOMM_DATA_TYPE_INT32, 0xffffffff, 0, 0.8},
};

static size_t bytes = 1 << 20;
static uint8_t *dst, *src, *initial, *expected;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void fill(uint8_t *buffer, const struct type *type, uint64_t seed)
{
    for (size_t i = 0; i < bytes; i += 4) {
        const uint32_t word = ((uint32_t)test_random(&seed) & type->random_bits) | type->fixed_bits;
        memcpy(buffer + i, &word, 4);
    }
}

static void work(int way, const struct type *type, uint8_t *to)
{
    static void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    if (way == MEMCPY)
        copy(to, src, bytes);
    else
        kit_reduce_using((enum kit_reduce_isa)way, to, src, bytes / kit_reduce_element_bytes(type->type),
                         type->type, HCOMM_REDUCE_SUM);
}

static double sample_mib_per_s(int way, const struct type *type)
{
    const size_t repeats = way == KIT_REDUCE_SCALAR ? 1 : (SAMPLE_BYTES + bytes - 1) / bytes;

    memcpy(dst, initial, bytes);
    work(way, type, dst);
    if (memcmp(dst, way == MEMCPY ? src : expected, bytes) != 0) {
        fprintf(stderr, "%s differs from the scalar result\n", type->name);
        exit(1);
    }
    work(way, type, dst);
    const double start_s = now_s();
    for (size_t i = 0; i < repeats; i++)
        work(way, type, dst);
    return (double)(repeats * bytes) / (1 << 20) / (now_s() - start_s);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool is_run(int way)
{
    return way == MEMCPY || kit_reduce_isa_available((enum kit_reduce_isa)way);
}

static void measure(const struct type *type, size_t rounds)
{
    static double rates[MEMCPY + 1][MAX_ROUNDS];

    fill(src, type, 1);
    fill(initial, type, 2);
    memcpy(expected, initial, bytes);
    work(KIT_REDUCE_SCALAR, type, expected);
    for (size_t round = 0; round < rounds; round++) {
        for (int way = 0; way <= MEMCPY; way++)
            rates[way][round] = is_run(way) ? sample_mib_per_s(way, type) : 0;
    }
    for (int way = MEMCPY; way >= 0; way--) {
        if (!is_run(way))
            continue;
        qsort(rates[way], rounds, sizeof(double), compare);
        const double share = rates[way][rounds / 2] / rates[MEMCPY][rounds / 2];
        printf("%-6s %-7s %8.0f %8.0f %8.0f %8.0f%%", type->name,
               way == MEMCPY ? "memcpy" : kit_reduce_isa_name((enum kit_reduce_isa)way),
               rates[way][rounds / 2], rates[way][rounds / 4], rates[way][rounds * 3 / 4], 100 * share);
        if (way == (int)kit_reduce_best_isa())
            printf("  target %.0f%%: %s", 100 * type->target, share >= type->target ? "met" : "MISSED");
        printf("\n");
    }
}

int main(int argc, char **argv)
{
    const size_t rounds = argc > 2 ? strtoul(argv[2], NULL, 10) : 41;
    cpu_set_t cpus;

    if (argc > 1)
        bytes = strtoul(argv[1], NULL, 10);
    if (bytes == 0 || bytes % 64 != 0 || bytes > 1 << 30 || rounds == 0 || rounds > MAX_ROUNDS) {
        fputs("Usage: bench_reduce [BYTES [ROUNDS]]: a multiple of 64 up to 1 GiB, and 1 to 1001\n", stderr);
        return 2;
    }
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);

    /* Huge pages, where there are some, keep the luck of page colouring out of the result. */
    uint8_t *memory = aligned_alloc(HUGE_PAGE, (4 * bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE);
    if (memory == NULL)
        return 2;
    madvise(memory, 4 * bytes, MADV_HUGEPAGE);
    dst = memory;
    src = memory + bytes;
    initial = memory + 2 * bytes;
    expected = memory + 3 * bytes;

    printf("Reduce (SUM) of %zu bytes: MiB/s of one operand, over %zu rounds\n", bytes, rounds);
    printf("%-6s %-7s %8s %8s %8s %9s\n", "type", "kernel", "median", "p25", "p75", "of memcpy");
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        measure(&types[i], rounds);
    free(memory);
    return 0;
}
