/* Chooses an instruction set, and splits a reduction into whole vectors and a scalar tail. */
#include "reduce_kernels.h"

#include <stdatomic.h>
#ifdef __x86_64__
#include <cpuid.h>
#include <xmmintrin.h>
#endif

static const struct reduce_kernels *const kernels_of[KIT_REDUCE_ISA_COUNT] = {
    [KIT_REDUCE_SCALAR] = &kit_reduce_scalar_kernels,
#if defined(__x86_64__)
    [KIT_REDUCE_AVX2] = &kit_reduce_avx2_kernels,
    [KIT_REDUCE_AVX512] = &kit_reduce_avx512_kernels,
#elif defined(__aarch64__)
    [KIT_REDUCE_NEON] = &kit_reduce_neon_kernels,
#endif
};

size_t kit_reduce_element_bytes(HcommDataType type)
{
    static const uint8_t bytes[REDUCE_TYPES] = {
        [HCOMM_DATA_TYPE_INT8] = 1,   [HCOMM_DATA_TYPE_UINT8] = 1,  [HCOMM_DATA_TYPE_INT16] = 2,
        [HCOMM_DATA_TYPE_UINT16] = 2, [HCOMM_DATA_TYPE_FP16] = 2,   [HCOMM_DATA_TYPE_BFP16] = 2,
        [HCOMM_DATA_TYPE_INT32] = 4,  [HCOMM_DATA_TYPE_UINT32] = 4, [HCOMM_DATA_TYPE_FP32] = 4,
        [HCOMM_DATA_TYPE_INT64] = 8,  [HCOMM_DATA_TYPE_UINT64] = 8, [HCOMM_DATA_TYPE_FP64] = 8,
    };
    return (uint32_t)type < REDUCE_TYPES ? bytes[type] : 0;
}

bool kit_reduce_supported(HcommDataType type, HcommReduceOp op)
{
    return (uint32_t)type < REDUCE_TYPES && (uint32_t)op < REDUCE_OPS;
}

const char *kit_reduce_isa_name(enum kit_reduce_isa isa)
{
    static const char *const names[KIT_REDUCE_ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};
    return (uint32_t)isa < KIT_REDUCE_ISA_COUNT ? names[isa] : "unknown";
}

bool kit_reduce_isa_available(enum kit_reduce_isa isa)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    if (isa == KIT_REDUCE_AVX2) {
        uint32_t eax, ebx, ecx, edx;
        return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    }
    if (isa == KIT_REDUCE_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq");
#endif
    return (uint32_t)isa < KIT_REDUCE_ISA_COUNT && kernels_of[isa] != NULL;
}

enum kit_reduce_isa kit_reduce_best_isa(void)
{
    /* CPUID traps in a virtual machine, so ask once. Threads that race here store the same answer. */
    static _Atomic uint32_t known = KIT_REDUCE_ISA_COUNT;
    uint32_t best = atomic_load_explicit(&known, memory_order_relaxed);
    if (best == KIT_REDUCE_ISA_COUNT) {
        do
            best--;
        while (!kit_reduce_isa_available((enum kit_reduce_isa)best));
        atomic_store_explicit(&known, best, memory_order_relaxed);
    }
    return (enum kit_reduce_isa)best;
}

/* The default rounds to nearest, keeps denormals and traps nothing. -ffast-math and ML runtimes change it. */
#if defined(__x86_64__)
#define FLOAT_MODE_DEFAULT 0x1f80U
#define FLOAT_MODE_CONTROLS 0xffc0U
#define get_float_mode _mm_getcsr
#define set_float_mode _mm_setcsr
#elif defined(__aarch64__)
#define FLOAT_MODE_DEFAULT 0U
#define FLOAT_MODE_CONTROLS UINT32_MAX

static uint32_t get_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (uint32_t)mode;
}

static void set_float_mode(uint32_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}
#else
#include <fenv.h>
#define FLOAT_MODE_DEFAULT ((uint32_t)FE_TONEAREST)
#define FLOAT_MODE_CONTROLS UINT32_MAX
#define get_float_mode() ((uint32_t)fegetround())
#define set_float_mode(mode) fesetround((int)(mode))
#endif

void kit_reduce_using(enum kit_reduce_isa isa, void *dst, const void *src, uint64_t count, HcommDataType type,
                      HcommReduceOp op)
{
    if (!kit_reduce_supported(type, op))
        return;
    const struct reduce_kernels *kernels = kernels_of[isa];
    const size_t bytes = count * kit_reduce_element_bytes(type);
    const size_t body_bytes = bytes & ~(kernels->step_bytes - 1);
    const uint32_t mode = get_float_mode();
    const bool is_unusual = (mode & FLOAT_MODE_CONTROLS) != FLOAT_MODE_DEFAULT;

    if (is_unusual)
        set_float_mode(FLOAT_MODE_DEFAULT);
    kernels->run[type][op](dst, src, body_bytes);
    if (body_bytes < bytes)
        kit_reduce_scalar_kernels.run[type][op]((uint8_t *)dst + body_bytes,
                                                (const uint8_t *)src + body_bytes, bytes - body_bytes);
    if (is_unusual)
        set_float_mode(mode);
}

void kit_reduce(void *dst, const void *src, uint64_t count, HcommDataType type, HcommReduceOp op)
{
    kit_reduce_using(kit_reduce_best_isa(), dst, src, count, type, op);
}
