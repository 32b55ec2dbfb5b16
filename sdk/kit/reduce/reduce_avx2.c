/* The kernels for AVX2 with F16C. */
#include <immintrin.h>

#define VECTOR_BYTES 32
#define WIDEN_F16(halves) ((vec_f32)_mm256_cvtph_ps((__m128i)(halves)))
#define NARROW_F16(floats) ((vec_f16)_mm256_cvtps_ph((__m256)(floats), _MM_FROUND_TO_NEAREST_INT))
#include "reduce_vector.h"

const struct reduce_kernels kit_reduce_avx2_kernels = {.step_bytes = VECTOR_BYTES, .run = REDUCE_TABLE};
