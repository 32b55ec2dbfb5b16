/*
 * The vector kernels, written once in the compiler's generic vectors. The including file defines
 * VECTOR_BYTES, and WIDEN_F16 and NARROW_F16 to convert between half a vector of FP16 and one of FP32.
 */
#ifndef REDUCE_VECTOR_H
#define REDUCE_VECTOR_H

#include "reduce_kernels.h"

typedef float vec_f32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vec_f64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vec_f16 __attribute__((vector_size(VECTOR_BYTES / 2)));

/* C has no ?: on vectors. A comparison gives all ones in each lane where it holds. */
#define PICK_S(lanes, test) (((lanes)s & (lanes)(test)) | ((lanes)d & ~(lanes)(test)))

#define INTEGER_KERNELS(bits)                                                            \
    typedef uint##bits##_t vec_u##bits __attribute__((vector_size(VECTOR_BYTES)));       \
    typedef int##bits##_t vec_i##bits __attribute__((vector_size(VECTOR_BYTES)));        \
    REDUCE_KERNEL(sum_u##bits, vec_u##bits, vec_u##bits, , , (d) + (s))                  \
    REDUCE_KERNEL(prod_u##bits, vec_u##bits, vec_u##bits, , , (d) * (s))                 \
    REDUCE_KERNEL(max_u##bits, vec_u##bits, vec_u##bits, , , PICK_S(vec_u##bits, s > d)) \
    REDUCE_KERNEL(min_u##bits, vec_u##bits, vec_u##bits, , , PICK_S(vec_u##bits, s < d)) \
    REDUCE_KERNEL(max_i##bits, vec_i##bits, vec_i##bits, , , PICK_S(vec_i##bits, s > d)) \
    REDUCE_KERNEL(min_i##bits, vec_i##bits, vec_i##bits, , , PICK_S(vec_i##bits, s < d))

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)

/* NOLINTBEGIN(misc-redundant-expression): s != s finds the NaNs. */
#define FLOAT_OPERATORS(bits)                                          \
    static inline vec_f##bits sum##bits(vec_f##bits d, vec_f##bits s)  \
    {                                                                  \
        return d + s;                                                  \
    }                                                                  \
    static inline vec_f##bits prod##bits(vec_f##bits d, vec_f##bits s) \
    {                                                                  \
        return d * s;                                                  \
    }                                                                  \
    static inline vec_f##bits max##bits(vec_f##bits d, vec_f##bits s)  \
    {                                                                  \
        return (vec_f##bits)PICK_S(vec_u##bits, (s > d) | (s != s));   \
    }                                                                  \
    static inline vec_f##bits min##bits(vec_f##bits d, vec_f##bits s)  \
    {                                                                  \
        return (vec_f##bits)PICK_S(vec_u##bits, (s < d) | (s != s));   \
    }

FLOAT_OPERATORS(32)
FLOAT_OPERATORS(64)
/* NOLINTEND(misc-redundant-expression) */

/* Rounds each lane to BF16, which ends up in the lane's high half. */
static inline vec_u32 round_bf16(vec_f32 value)
{
    const vec_u32 bits = (vec_u32)value;
    return bits + 0x7fffU + (bits >> 16 & 1U);
}

/* A lane holds two BF16 values: working on the odd and the even ones in place needs no shuffles. */
#define BF16_PAIRS(op)                                              \
    (round_bf16(op((vec_f32)(d << 16), (vec_f32)(s << 16))) >> 16 | \
     (round_bf16(op((vec_f32)(d & 0xffff0000U), (vec_f32)(s & 0xffff0000U))) & 0xffff0000U))

#define FLOAT_KERNELS(op)                                                          \
    REDUCE_KERNEL(op##_f16, vec_f16, vec_f32, WIDEN_F16, NARROW_F16, op##32(d, s)) \
    REDUCE_KERNEL(op##_bf16, vec_u32, vec_u32, , , BF16_PAIRS(op##32))             \
    REDUCE_KERNEL(op##_f32, vec_f32, vec_f32, , , op##32(d, s))                    \
    REDUCE_KERNEL(op##_f64, vec_f64, vec_f64, , , op##64(d, s))

FLOAT_KERNELS(sum)
FLOAT_KERNELS(prod)
FLOAT_KERNELS(max)
FLOAT_KERNELS(min)

#endif
