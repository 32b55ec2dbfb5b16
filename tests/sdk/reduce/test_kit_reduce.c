#include "test.h"

#include <fenv.h>
#include <math.h>

#include "reduce_isa.h"

#define FOR_EACH_ISA(isa)                                                    \
    for (enum kit_reduce_isa isa = 0; (isa) < KIT_REDUCE_ISA_COUNT; (isa)++) \
        if (kit_reduce_isa_available(isa))

static bool is_nan(HcommDataType type, uint64_t bits)
{
    return (type == HCOMM_DATA_TYPE_FP16 && (bits & 0x7fff) > 0x7c00) ||
           (type == HCOMM_DATA_TYPE_BFP16 && (bits & 0x7fff) > 0x7f80) ||
           (type == HCOMM_DATA_TYPE_FP32 && (bits & INT32_MAX) > 0x7f800000) ||
           (type == HCOMM_DATA_TYPE_FP64 && (bits & INT64_MAX) > 0x7ff0000000000000);
}

static void assert_same(enum kit_reduce_isa isa, HcommDataType type, HcommReduceOp op, const uint8_t *found,
                        const void *expected)
{
    uint64_t a = 0, b = 0;
    memcpy(&a, found, kit_reduce_element_bytes(type));
    memcpy(&b, expected, kit_reduce_element_bytes(type));
    if (a != b && !(is_nan(type, a) && is_nan(type, b)))
        fail_msg("%s, type %d, op %d: %#jx, not %#jx", kit_reduce_isa_name(isa), type, op, (uintmax_t)a,
                 (uintmax_t)b);
}

static void worked_examples_hold_on_every_instruction_set(void **state)
{
    (void)state;
    static const struct {
        HcommDataType type;
        uint64_t dst, src, result[4]; /* SUM, PROD, MAX, MIN */
    } examples[] = {
        {HCOMM_DATA_TYPE_INT8, 0x7f, 0x81, {0, 0xff, 0x7f, 0x81}},
        {HCOMM_DATA_TYPE_UINT8, 0x7f, 0x81, {0, 0xff, 0x81, 0x7f}},
        {HCOMM_DATA_TYPE_INT16, 3, 0xffff, {2, 0xfffd, 3, 0xffff}},
        {HCOMM_DATA_TYPE_UINT16, 0xfffe, 0xffff, {0xfffd, 2, 0xffff, 0xfffe}},
        {HCOMM_DATA_TYPE_INT32, INT32_MAX, 0x80000000, {UINT32_MAX, 0x80000000, INT32_MAX, 0x80000000}},
        {HCOMM_DATA_TYPE_UINT32, 2, UINT32_MAX, {1, UINT32_MAX - 1, UINT32_MAX, 2}},
        {HCOMM_DATA_TYPE_INT64, 2, UINT64_MAX, {1, UINT64_MAX - 1, 2, UINT64_MAX}},
        {HCOMM_DATA_TYPE_UINT64, 2, UINT64_MAX, {1, UINT64_MAX - 1, UINT64_MAX, 2}},
        /* 1.5 and -2; a NaN on either side; the two zeros. */
        {HCOMM_DATA_TYPE_FP32, 0x3fc00000, 0xc0000000, {0xbf000000, 0xc0400000, 0x3fc00000, 0xc0000000}},
        {HCOMM_DATA_TYPE_FP32, 0x3fc00000, 0x7fc00000, {0x7fc00000, 0x7fc00000, 0x7fc00000, 0x7fc00000}},
        {HCOMM_DATA_TYPE_FP32, 0x7fc00000, 0x3fc00000, {0x7fc00000, 0x7fc00000, 0x7fc00000, 0x7fc00000}},
        {HCOMM_DATA_TYPE_FP32, 0x80000000, 0, {0, 0x80000000, 0x80000000, 0x80000000}},
        {HCOMM_DATA_TYPE_FP64,
         0x3ff8ULL << 48,
         0xc000ULL << 48,
         {0xbfe0ULL << 48, 0xc008ULL << 48, 0x3ff8ULL << 48, 0xc000ULL << 48}},
        /* 65504 and 16: the least sum that overflows. */
        {HCOMM_DATA_TYPE_FP16, 0x7bff, 0x4c00, {0x7c00, 0x7c00, 0x7bff, 0x4c00}},
        {HCOMM_DATA_TYPE_FP16, 0x7c00, 0xfc00, {0x7e00, 0xfc00, 0x7c00, 0xfc00}},
        {HCOMM_DATA_TYPE_BFP16, 0x3f80, 0xffff, {0x7fc0, 0x7fc0, 0x7fc0, 0x7fc0}},
    };
    enum {
        COUNT = 67
    };
    uint8_t dst[COUNT * 8], src[COUNT * 8];
    FOR_EACH_ISA(isa)
    for (size_t e = 0; e < sizeof examples / sizeof *examples; e++)
        for (HcommReduceOp op = 0; op <= HCOMM_REDUCE_MIN; op++) {
            const size_t bytes = kit_reduce_element_bytes(examples[e].type);
            for (size_t i = 0; i < COUNT; i++) {
                memcpy(dst + i * bytes, &examples[e].dst, bytes);
                memcpy(src + i * bytes, &examples[e].src, bytes);
            }
            kit_reduce_using(isa, dst, src, COUNT, examples[e].type, op);
            for (size_t i = 0; i < COUNT; i++)
                assert_same(isa, examples[e].type, op, dst + i * bytes, &examples[e].result[op]);
        }
}

static void vectors_equal_scalar_at_any_length_and_alignment(void **state)
{
    (void)state;
    enum {
        ROOM = 2400
    };
    uint8_t before[ROOM], src[ROOM], expected[ROOM], found[ROOM];
    uint64_t seed = 1;
    for (int round = 0; round < 4800; round++) {
        const HcommDataType type = round % 12;
        const HcommReduceOp op = round / 12 % 4;
        const size_t bytes = kit_reduce_element_bytes(type), count = test_random(&seed) % 280;
        const size_t to = test_random(&seed) % 64, from = test_random(&seed) % 64, end = to + count * bytes;
        for (size_t i = 0; i < ROOM; i += 8) {
            memcpy(before + i, &(uint64_t){test_random(&seed)}, 8);
            memcpy(src + i, &(uint64_t){test_random(&seed)}, 8);
        }
        memcpy(expected, before, ROOM);
        kit_reduce_using(KIT_REDUCE_SCALAR, expected + to, src + from, count, type, op);
        FOR_EACH_ISA(isa)
        {
            memcpy(found, before, ROOM);
            kit_reduce_using(isa, found + to, src + from, count, type, op);
            for (size_t at = to; at < end; at += bytes)
                assert_same(isa, type, op, found + at, expected + at);
            assert_true(memcmp(found, before, to) == 0 && memcmp(found + end, before + end, ROOM - end) == 0);
        }
    }
}

/* The value of a positive 16-bit float from its definition, with infinity as the next power of two. */
static double value_of(uint32_t bits, int digits)
{
    const int exponent = (int)(bits >> digits), bias = (1 << (14 - digits)) - 1;
    const double fraction = bits & ((1U << digits) - 1);
    return exponent ? ldexp(fraction + (1 << digits), exponent - bias - digits)
                    : ldexp(fraction, 1 - bias - digits);
}

static void short_floats_round_to_the_nearest_even(void **state)
{
    (void)state;
    static uint16_t dst[0x8000], src[0x8000];
    uint64_t seed = 2;
    FOR_EACH_ISA(isa)
    for (int round = 0; round < 8; round++) {
        const int digits = round & 1 ? 10 : 7;
        const HcommReduceOp op = round & 2 ? HCOMM_REDUCE_PROD : HCOMM_REDUCE_SUM;
        const uint32_t infinity = 0x7fffU >> digits << digits;
        for (uint32_t i = 0; i < infinity; i++) {
            dst[i] = i;
            src[i] = test_random(&seed) % infinity;
        }
        kit_reduce_using(isa, dst, src, infinity, round & 1 ? HCOMM_DATA_TYPE_FP16 : HCOMM_DATA_TYPE_BFP16,
                         op);
        for (uint32_t i = 0; i < infinity; i++) {
            const double a = value_of(i, digits), b = value_of(src[i], digits),
                         got = value_of(dst[i], digits);
            const double exact = op == HCOMM_REDUCE_SUM ? a + b : a * b;
            const double low = dst[i] ? (got + value_of(dst[i] - 1, digits)) / 2 : 0;
            const double high = dst[i] < infinity ? (got + value_of(dst[i] + 1, digits)) / 2 : INFINITY;
            assert_true(dst[i] & 1 ? low < exact && exact < high : low <= exact && exact <= high);
        }
    }
}

static void masks_agree_with_what_is_supported(void **state)
{
    (void)state;
    for (uint32_t type = 0; type < 256; type++)
        for (uint32_t op = 0; op < 256; op++) {
            const bool known = type < 32 && (KIT_REDUCE_TYPE_MASK >> type & 1);
            const bool supported = known && op < 32 && (KIT_REDUCE_OP_MASK >> op & 1);
            uint64_t dst = 5, src = 9;
            assert_int_equal(kit_reduce_element_bytes(type) != 0, known);
            assert_int_equal(kit_reduce_supported(type, op), supported);
            kit_reduce(&dst, &src, 1, type, op);
            assert_true(supported || dst == 5);
        }
    assert_false(kit_reduce_supported(HCOMM_DATA_TYPE_INT128, HCOMM_REDUCE_SUM));
    assert_true(kit_reduce_isa_available(kit_reduce_best_isa()));
    for (enum kit_reduce_isa isa = kit_reduce_best_isa() + 1; isa <= KIT_REDUCE_ISA_COUNT; isa++)
        assert_false(kit_reduce_isa_available(isa));
}

/* Flush-to-zero, as -ffast-math and ML runtimes set it. */
static void flush_denormals(void)
{
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1U << 24));
#endif
}

static void the_callers_floating_point_mode_changes_nothing(void **state)
{
    static const HcommDataType types[] = {HCOMM_DATA_TYPE_FP16, HCOMM_DATA_TYPE_BFP16, HCOMM_DATA_TYPE_FP32,
                                          HCOMM_DATA_TYPE_FP64};
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    uint64_t random = 3, src[67], usual[67], unusual[67];
    fenv_t before;
    (void)state;

    fegetenv(&before);
    for (uint32_t round = 0; round < 256; round++) {
        const HcommDataType type = types[round % 4];
        const HcommReduceOp op = (HcommReduceOp)(round / 4 % 4);
        const size_t count = sizeof src / kit_reduce_element_bytes(type);
        for (size_t i = 0; i < 67; i++) {
            /* No NaN, and every other word is all denormals. */
            const uint64_t mask = i % 2 ? 0xbfffbfffbfffbfffU : 0x800f807f807f807fU;
            src[i] = test_random(&random) & mask;
            usual[i] = unusual[i] = test_random(&random) & mask;
        }
        kit_reduce(usual, src, count, type, op);
        fesetround(roundings[round / 16 % 4]);
        if (round / 64 % 2)
            flush_denormals();
        kit_reduce(unusual, src, count, type, op);
        const int rounding = fegetround();
        fesetenv(&before);
        assert_int_equal(rounding, roundings[round / 16 % 4]);
        assert_memory_equal(usual, unusual, sizeof usual);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(worked_examples_hold_on_every_instruction_set),
        cmocka_unit_test(vectors_equal_scalar_at_any_length_and_alignment),
        cmocka_unit_test(short_floats_round_to_the_nearest_even),
        cmocka_unit_test(the_callers_floating_point_mode_changes_nothing),
        cmocka_unit_test(masks_agree_with_what_is_supported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
