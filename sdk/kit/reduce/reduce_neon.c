/* The kernels for NEON, which every aarch64 processor has. */
#include "reduce_kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define WIDEN_F16(halves) ((vec_f32)vcvt_f32_f16(vreinterpret_f16_u16((uint16x4_t)(halves))))
#define NARROW_F16(floats) ((vec_f16)vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)(floats))))
#include "reduce_vector.h"

const struct reduce_kernels kit_reduce_neon_kernels = {.step_bytes = VECTOR_BYTES, .run = REDUCE_TABLE};
#endif
