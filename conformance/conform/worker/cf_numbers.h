/* The reference for reductions. It shares no code with the kit's kernels. */
#ifndef CF_NUMBERS_H
#define CF_NUMBERS_H

#include <stdbool.h>
#include <stdint.h>

/* False for the types that have no reference here: HIF8 and FP8E8M0. */
bool cf_knows_type(int32_t type);

/* Operands, negative ones too, whose result neither overflows nor needs rounding. */
void cf_make_operands(uint8_t *dst, uint8_t *src, uint64_t count, int32_t type, int32_t op, uint64_t seed);

void cf_reduce(uint8_t *dst, const uint8_t *src, uint64_t count, int32_t type, int32_t op);

/* An element's value, for a message. */
double cf_element_value(const uint8_t *element, int32_t type);

#endif
