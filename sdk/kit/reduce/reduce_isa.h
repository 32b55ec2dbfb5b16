/* SPDX-License-Identifier: Apache-2.0 */
/* The choice of instruction set, for tests and benchmarks. */
#ifndef REDUCE_ISA_H
#define REDUCE_ISA_H

#include "kit_reduce.h"

/* Instruction sets, slowest first. */
enum kit_reduce_isa {
    KIT_REDUCE_SCALAR,
    KIT_REDUCE_NEON,
    KIT_REDUCE_AVX2,
    KIT_REDUCE_AVX512,
    KIT_REDUCE_ISA_COUNT
};

/* "scalar", "neon", "avx2" or "avx512". */
const char *kit_reduce_isa_name(enum kit_reduce_isa isa);

/* Whether this build and this processor can run `isa`. */
bool kit_reduce_isa_available(enum kit_reduce_isa isa);

/* The instruction set that kit_reduce() uses. */
enum kit_reduce_isa kit_reduce_best_isa(void);

/* kit_reduce() with `isa`, which must be available. */
void kit_reduce_using(enum kit_reduce_isa isa, void *dst, const void *src, uint64_t count, HcommDataType type,
                      HcommReduceOp op);

#endif
