#include "cf_numbers.h"

#include <math.h>

#include "abi_names.h"
#include "cf_world.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are copied as the low bytes of a number");

__extension__ typedef __int128 wide;

struct format {
    uint32_t value_bits;    /* of an integer's magnitude, or of a float's significand with its hidden bit */
    uint32_t exponent_bits; /* 0 for an integer */
    bool is_signed;
};

static const struct format formats[CF_TYPE_COUNT] = {
    [HCOMM_DATA_TYPE_INT8] = {7, 0, true},    [HCOMM_DATA_TYPE_UINT8] = {8, 0, false},
    [HCOMM_DATA_TYPE_INT16] = {15, 0, true},  [HCOMM_DATA_TYPE_UINT16] = {16, 0, false},
    [HCOMM_DATA_TYPE_INT32] = {31, 0, true},  [HCOMM_DATA_TYPE_UINT32] = {32, 0, false},
    [HCOMM_DATA_TYPE_INT64] = {63, 0, true},  [HCOMM_DATA_TYPE_UINT64] = {64, 0, false},
    [HCOMM_DATA_TYPE_INT128] = {64, 0, true}, [HCOMM_DATA_TYPE_FP16] = {11, 5, true},
    [HCOMM_DATA_TYPE_BFP16] = {8, 8, true},   [HCOMM_DATA_TYPE_FP32] = {24, 8, true},
    [HCOMM_DATA_TYPE_FP64] = {53, 11, true},  [HCOMM_DATA_TYPE_FP8E4M3] = {4, 4, true},
    [HCOMM_DATA_TYPE_FP8E5M2] = {3, 5, true},
};

bool cf_knows_type(int32_t type)
{
    return type >= 0 && type < CF_TYPE_COUNT && formats[type].value_bits > 0;
}

static wide load_integer(const uint8_t *element, uint32_t size, bool is_signed)
{
    wide value = is_signed && (element[size - 1] & 0x80) ? -1 : 0;

    memcpy(&value, element, size);
    return value;
}

/* Normal numbers and zero alone: no other is made. */
static double load_float(const uint8_t *element, uint32_t size, const struct format *format)
{
    uint32_t fraction_bits = format->value_bits - 1;
    uint64_t bits = 0;

    memcpy(&bits, element, size);
    int exponent = (int)(bits >> fraction_bits & (CF_BIT(format->exponent_bits) - 1));
    uint64_t significand = (bits & (CF_BIT(fraction_bits) - 1)) | CF_BIT(fraction_bits);
    int bias = (1 << (format->exponent_bits - 1)) - 1;
    double magnitude = exponent ? ldexp((double)significand, exponent - bias - (int)fraction_bits) : 0;
    return element[size - 1] & 0x80 ? -magnitude : magnitude;
}

static void store_float(uint8_t *element, uint32_t size, const struct format *format, double value)
{
    uint32_t fraction_bits = format->value_bits - 1;
    int exponent, bias = (1 << (format->exponent_bits - 1)) - 1;
    uint64_t significand = (uint64_t)ldexp(frexp(fabs(value), &exponent), (int)format->value_bits);
    uint64_t bits =
        (uint64_t)(exponent - 1 + bias) << fraction_bits | (significand & (CF_BIT(fraction_bits) - 1));

    if (significand == 0)
        bits = 0;
    memcpy(element, &bits, size);
    if (value < 0)
        element[size - 1] |= 0x80;
}

void cf_make_operands(uint8_t *dst, uint8_t *src, uint64_t count, int32_t type, int32_t op, uint64_t seed)
{
    const struct format *format = &formats[type];
    uint32_t size = abi_data_type_size(type);
    uint32_t bits = op == HCOMM_REDUCE_PROD  ? format->value_bits / 2
                    : op == HCOMM_REDUCE_SUM ? format->value_bits - 1
                                             : format->value_bits;

    for (uint64_t i = 0; i < 2 * count; i++) {
        uint8_t *element = (i % 2 ? src : dst) + i / 2 * size;
        uint64_t magnitude = kit_random(&seed) >> (64 - bits);
        wide value = magnitude ? magnitude : 1; /* so the sign of a zero never matters */

        if (format->is_signed && (kit_random(&seed) & 1))
            value = -value;
        if (format->exponent_bits)
            store_float(element, size, format, (double)(int64_t)value / 4);
        else
            memcpy(element, &value, size);
    }
}

#define COMBINE(op, a, b)                                    \
    ((op) == HCOMM_REDUCE_SUM                    ? (a) + (b) \
     : (op) == HCOMM_REDUCE_PROD                 ? (a) * (b) \
     : ((op) == HCOMM_REDUCE_MAX) == ((a) > (b)) ? (a)       \
                                                 : (b))

void cf_reduce(uint8_t *dst, const uint8_t *src, uint64_t count, int32_t type, int32_t op)
{
    const struct format *format = &formats[type];
    uint32_t size = abi_data_type_size(type);

    for (; count > 0; count--, dst += size, src += size) {
        if (format->exponent_bits) {
            double a = load_float(dst, size, format), b = load_float(src, size, format);
            store_float(dst, size, format, COMBINE(op, a, b));
        } else {
            wide a = load_integer(dst, size, format->is_signed),
                 b = load_integer(src, size, format->is_signed);
            wide result = COMBINE(op, a, b);
            memcpy(dst, &result, size);
        }
    }
}

double cf_element_value(const uint8_t *element, int32_t type)
{
    const struct format *format = &formats[type];
    uint32_t size = abi_data_type_size(type);

    return format->exponent_bits ? load_float(element, size, format)
                                 : (double)load_integer(element, size, format->is_signed);
}
