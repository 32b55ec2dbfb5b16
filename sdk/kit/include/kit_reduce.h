/**
 * @file
 * Element-wise reduction, `dst[i] = op(dst[i], src[i])`, with the widest instructions available.
 *
 * Integers wrap. Floating-point results round to nearest, ties to even, and keep denormals, whatever the
 * thread's floating-point mode. A NaN in either operand gives a NaN.
 * MAX and MIN keep @c dst when the two compare equal. Every instruction set gives the same
 * bits, but for which NaN it is. No call blocks, allocates or keeps state.
 */
#ifndef KIT_REDUCE_H
#define KIT_REDUCE_H

#include "hcomm_primitives.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A bit for each supported ::HcommDataType: INT8 to BFP16. */
#define KIT_REDUCE_TYPE_MASK ((1U << (HCOMM_DATA_TYPE_BFP16 + 1)) - 1U)
/** A bit for each supported ::HcommReduceOp: all four. */
#define KIT_REDUCE_OP_MASK ((1U << (HCOMM_REDUCE_MIN + 1)) - 1U)

/** The size of one element, or 0 for a type that is not supported. */
size_t kit_reduce_element_bytes(HcommDataType type);

/** Whether kit_reduce() handles the pair. Any value may be passed, a peer's too. */
bool kit_reduce_supported(HcommDataType type, HcommReduceOp op);

/**
 * Reduces @p count elements of @p src into @p dst. Does nothing for an unsupported pair.
 * The ranges may have any alignment, and are either the same or apart.
 */
void kit_reduce(void *dst, const void *src, uint64_t count, HcommDataType type, HcommReduceOp op);

#ifdef __cplusplus
}
#endif

#endif
