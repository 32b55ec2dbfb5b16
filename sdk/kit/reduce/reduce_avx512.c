/* The kernels for AVX-512 F, BW and DQ. Its own BF16 conversion is not used: it flushes subnormals. */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define WIDEN_F16(halves) ((vec_f32)_mm512_cvtph_ps((__m256i)(halves)))
#define NARROW_F16(floats) \
    ((vec_f16)_mm512_maskz_cvtps_ph(0xffff, (__m512)(floats), _MM_FROUND_TO_NEAREST_INT))
#include "reduce_vector.h"

const struct reduce_kernels kit_reduce_avx512_kernels = {.step_bytes = VECTOR_BYTES, .run = REDUCE_TABLE};
