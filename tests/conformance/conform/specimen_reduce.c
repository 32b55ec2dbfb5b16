/* The specimen's arithmetic, in the machine's own types. */
#include "kit_dma.h"
#include "specimen.h"

uint32_t element_bytes(int32_t type)
{
    static const uint8_t sizes[] = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2};

    return type >= 0 && type < (int32_t)sizeof(sizes) ? sizes[type] : 0;
}

#define APPLY(a, b)                                     \
    (op == HCOMM_REDUCE_PROD  ? (a) * (b)               \
     : op == HCOMM_REDUCE_MAX ? ((a) > (b) ? (a) : (b)) \
     : op == HCOMM_REDUCE_MIN ? ((a) < (b) ? (a) : (b)) \
                              : (a) + (b))
#define COMBINE_AS(type)                                    \
    for (uint64_t at = 0; at < bytes; at += sizeof(type)) { \
        type a, b;                                          \
        memcpy(&a, dst + at, sizeof(a));                    \
        memcpy(&b, src + at, sizeof(b));                    \
        a = (type)APPLY(a, b);                              \
        memcpy(dst + at, &a, sizeof(a));                    \
    }                                                       \
    break

/* Both 16-bit formats fit in a float's bits: FP16 with its exponent rescaled. */
static float widen(uint16_t half, bool brain)
{
    uint32_t bits =
        brain ? (uint32_t)half << 16 : (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7fff) << 13;
    float value;

    memcpy(&value, &bits, sizeof(value));
    return brain ? value : value * 0x1p112F;
}

static uint16_t narrow(float value, bool brain)
{
    uint32_t bits;

    value = brain ? value : value * 0x1p-112F;
    memcpy(&bits, &value, sizeof(bits));
    return brain ? bits >> 16 : (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
}

static void combine_halves(uint8_t *dst, const uint8_t *src, uint64_t bytes, int32_t op, bool brain)
{
    for (uint64_t at = 0; at < bytes; at += 2) {
        uint16_t a, b;
        memcpy(&a, dst + at, sizeof(a));
        memcpy(&b, src + at, sizeof(b));
        a = narrow(APPLY(widen(a, brain), widen(b, brain)), brain);
        memcpy(dst + at, &a, sizeof(a));
    }
}

void combine(uint8_t *dst, const uint8_t *src, uint64_t bytes, int32_t type, int32_t op)
{
    if (IS(MAX_IS_UNSIGNED) && type == HCOMM_DATA_TYPE_INT16 && op == HCOMM_REDUCE_MAX)
        type = HCOMM_DATA_TYPE_UINT16;
    kit_dma_begin();
    switch (bytes > 0 ? type : HCOMM_DATA_TYPE_RESERVED) {
    case HCOMM_DATA_TYPE_INT8:
        COMBINE_AS(int8_t);
    case HCOMM_DATA_TYPE_INT16:
        COMBINE_AS(int16_t);
    case HCOMM_DATA_TYPE_INT32:
        COMBINE_AS(int32_t);
    case HCOMM_DATA_TYPE_INT64:
        COMBINE_AS(int64_t);
    case HCOMM_DATA_TYPE_UINT8:
        COMBINE_AS(uint8_t);
    case HCOMM_DATA_TYPE_UINT16:
        COMBINE_AS(uint16_t);
    case HCOMM_DATA_TYPE_UINT32:
        COMBINE_AS(uint32_t);
    case HCOMM_DATA_TYPE_UINT64:
        COMBINE_AS(uint64_t);
    case HCOMM_DATA_TYPE_FP32:
        COMBINE_AS(float);
    case HCOMM_DATA_TYPE_FP64:
        COMBINE_AS(double);
    case HCOMM_DATA_TYPE_FP16:
    case HCOMM_DATA_TYPE_BFP16:
        combine_halves(dst, src, bytes, op, type == HCOMM_DATA_TYPE_BFP16 && !IS(BFP16_AS_FP16));
        break;
    case NO_REDUCE:
        memcpy(dst, src, bytes);
        break;
    default:
        break;
    }
    kit_dma_end();
}
