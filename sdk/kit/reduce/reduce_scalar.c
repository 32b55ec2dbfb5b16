/* The reference kernels, in plain C. They also finish what is left after the last whole vector. */
#include "reduce_kernels.h"

#include <math.h>

static float float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops the low SHIFT bits, rounding to nearest with ties to even. */
static uint32_t round_off(uint32_t bits, uint32_t shift)
{
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

static float widen_f16(uint16_t half)
{
    const uint32_t sign = (half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= 0x7c00U)
        return float_of_bits(sign | 0x7f800000U | magnitude << 13);
    if (magnitude < 0x0400U)
        return float_of_bits(sign | bits_of_float((float)magnitude * 0x1p-24F));
    return float_of_bits(sign | ((magnitude << 13) + (112U << 23)));
}

static uint16_t narrow_f16(float value)
{
    const uint32_t sign = bits_of_float(value) >> 16 & 0x8000U;
    const uint32_t magnitude = bits_of_float(value) & 0x7fffffffU;
    const uint32_t exponent = magnitude >> 23;
    uint32_t half = 0;
    if (magnitude > 0x7f800000U)
        half = 0x7e00U | (magnitude >> 13 & 0x3ffU);
    else if (exponent >= 127 + 16)
        half = 0x7c00U;
    else if (exponent >= 127 - 14)
        half = round_off(magnitude - (112U << 23), 13);
    else if (exponent >= 127 - 25)
        half = round_off((magnitude & 0x7fffffU) | 0x800000U, 126 - exponent);
    return (uint16_t)(sign | half);
}

static float widen_bf16(uint16_t half)
{
    return float_of_bits((uint32_t)half << 16);
}

/* A NaN made from two BF16 values has nothing in its low half, so rounding leaves it alone. */
static uint16_t narrow_bf16(float value)
{
    return (uint16_t)round_off(bits_of_float(value), 16);
}

#define INTEGER_KERNELS(bits)                                                                     \
    REDUCE_KERNEL(sum_u##bits, uint##bits##_t, uint64_t, , (uint##bits##_t), (d) + (s))           \
    REDUCE_KERNEL(prod_u##bits, uint##bits##_t, uint64_t, , (uint##bits##_t), (d) * (s))          \
    REDUCE_KERNEL(max_u##bits, uint##bits##_t, uint##bits##_t, , (uint##bits##_t), s > d ? s : d) \
    REDUCE_KERNEL(min_u##bits, uint##bits##_t, uint##bits##_t, , (uint##bits##_t), s < d ? s : d) \
    REDUCE_KERNEL(max_i##bits, int##bits##_t, int##bits##_t, , (int##bits##_t), s > d ? s : d)    \
    REDUCE_KERNEL(min_i##bits, int##bits##_t, int##bits##_t, , (int##bits##_t), s < d ? s : d)

/* FP32 has over twice the digits of either short format, so rounding twice equals rounding once. */
#define FLOAT_KERNELS(name, stored, wide, load, store)                              \
    REDUCE_KERNEL(sum_##name, stored, wide, load, store, (d) + (s))                 \
    REDUCE_KERNEL(prod_##name, stored, wide, load, store, (d) * (s))                \
    REDUCE_KERNEL(max_##name, stored, wide, load, store, s > d || isnan(s) ? s : d) \
    REDUCE_KERNEL(min_##name, stored, wide, load, store, s < d || isnan(s) ? s : d)

INTEGER_KERNELS(8)
INTEGER_KERNELS(16)
INTEGER_KERNELS(32)
INTEGER_KERNELS(64)
FLOAT_KERNELS(f16, uint16_t, float, widen_f16, narrow_f16)
FLOAT_KERNELS(bf16, uint16_t, float, widen_bf16, narrow_bf16)
FLOAT_KERNELS(f32, float, float, , )
FLOAT_KERNELS(f64, double, double, , )

const struct reduce_kernels kit_reduce_scalar_kernels = {.step_bytes = 1, .run = REDUCE_TABLE};
