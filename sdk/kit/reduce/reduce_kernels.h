/* What each instruction set provides: one kernel per type and operator. */
#ifndef REDUCE_KERNELS_H
#define REDUCE_KERNELS_H

#include "reduce_isa.h"

enum {
    REDUCE_TYPES = HCOMM_DATA_TYPE_BFP16 + 1,
    REDUCE_OPS = HCOMM_REDUCE_MIN + 1
};

/* Takes a whole number of steps. */
typedef void reduce_kernel(uint8_t *dst, const uint8_t *src, size_t bytes);

struct reduce_kernels {
    size_t step_bytes; /* A power of two; 1 stands for one element. */
    reduce_kernel *run[REDUCE_TYPES][REDUCE_OPS];
};

extern const struct reduce_kernels kit_reduce_scalar_kernels, kit_reduce_neon_kernels,
    kit_reduce_avx2_kernels, kit_reduce_avx512_kernels;

/* Defines kernel NAME, which computes RESULT from d and s, each LOADed from a STORED and STOREd back. */
#define REDUCE_KERNEL(name, stored, wide, load, store, result)       \
    static void name(uint8_t *dst, const uint8_t *src, size_t bytes) \
    {                                                                \
        for (size_t at = 0; at < bytes; at += sizeof(stored)) {      \
            stored mine;                                             \
            stored theirs;                                           \
            memcpy(&mine, dst + at, sizeof mine);                    \
            memcpy(&theirs, src + at, sizeof theirs);                \
            const wide d = load(mine);                               \
            const wide s = load(theirs);                             \
            mine = store(result);                                    \
            memcpy(dst + at, &mine, sizeof mine);                    \
        }                                                            \
    }

/* Sums and products have the same bits signed or not, so signed types share the unsigned kernels. */
#define REDUCE_ROW(arithmetic, order)                                 \
    {                                                                 \
        sum_##arithmetic, prod_##arithmetic, max_##order, min_##order \
    }
#define REDUCE_TABLE                                                                                     \
    {                                                                                                    \
        [HCOMM_DATA_TYPE_INT8] = REDUCE_ROW(u8, i8), [HCOMM_DATA_TYPE_UINT8] = REDUCE_ROW(u8, u8),       \
        [HCOMM_DATA_TYPE_INT16] = REDUCE_ROW(u16, i16), [HCOMM_DATA_TYPE_UINT16] = REDUCE_ROW(u16, u16), \
        [HCOMM_DATA_TYPE_INT32] = REDUCE_ROW(u32, i32), [HCOMM_DATA_TYPE_UINT32] = REDUCE_ROW(u32, u32), \
        [HCOMM_DATA_TYPE_INT64] = REDUCE_ROW(u64, i64), [HCOMM_DATA_TYPE_UINT64] = REDUCE_ROW(u64, u64), \
        [HCOMM_DATA_TYPE_FP16] = REDUCE_ROW(f16, f16), [HCOMM_DATA_TYPE_BFP16] = REDUCE_ROW(bf16, bf16), \
        [HCOMM_DATA_TYPE_FP32] = REDUCE_ROW(f32, f32), [HCOMM_DATA_TYPE_FP64] = REDUCE_ROW(f64, f64),    \
    }

#endif
