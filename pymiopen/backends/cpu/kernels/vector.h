/* Vectors of LANES floats, and the activation functions. A NaN always stays a NaN. */
#pragma once
#include "buffers.h"

#define INLINE static inline __attribute__((always_inline))
#define PER_STRIP (STRIP / LANES) /* vectors in a strip */

#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define LOG2_E 1.44269504f
/* ln 2 in two parts. The first has few enough bits that its product with a small integer is exact. */
#define LN2_HIGH 0.693145752f
#define LN2_LOW 1.42860677e-6f
/* Adding this to a small float rounds it to an integer, and leaves that integer in the low bits of the sum. */
#define ROUNDER 0x1.8p23f

typedef float Vector __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

/* The vector at an aligned address. */
#define AT(pointer) (*(Vector *)(pointer))

/* `value` in every lane. */
INLINE Vector splat(float value) { return value - (Vector){0}; }

INLINE Vector load_unaligned(const float *from) {
    Vector values;
    memcpy(&values, from, sizeof values);
    return values;
}

/* Fewer than LANES values, and zeros after them. Nothing past them is read. */
INLINE Vector load_first(const float *from, Index count) {
#if LANES == 16
    return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
#else
    return (Vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

/* A vector is made of quads, of four lanes each. `load_quads` takes each from another place, `stride` floats apart.
 * The zips interleave the low or the high halves of two vectors' quads. */
#if LANES == 16
INLINE Vector load_quads(const float *from, Index stride) {
    __m512 quads = _mm512_castps128_ps512(_mm_loadu_ps(from));
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from + stride), 1);
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(quads, _mm_loadu_ps(from + 3 * stride), 3);
}
#define zip_low _mm512_unpacklo_ps
#define zip_high _mm512_unpackhi_ps
#elif LANES == 8
INLINE Vector load_quads(const float *from, Index stride) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)), _mm_loadu_ps(from + stride), 1);
}
#define zip_low _mm256_unpacklo_ps
#define zip_high _mm256_unpackhi_ps
#else
INLINE Vector load_quads(const float *from, Index stride) { return load_unaligned(from); }
INLINE Vector zip_low(Vector a, Vector b) { return (Vector){a[0], b[0], a[1], b[1]}; }
INLINE Vector zip_high(Vector a, Vector b) { return (Vector){a[2], b[2], a[3], b[3]}; }
#endif

/* Four neighbouring columns of LANES rows, each column as a vector. */
INLINE void load_four_columns(const float *from, Index stride, Vector columns[4]) {
    Vector rows[4];
    for (int i = 0; i < 4; i++) rows[i] = load_quads(from + i * stride, 4 * stride);
    const Vector even_low = zip_low(rows[0], rows[2]);
    const Vector even_high = zip_high(rows[0], rows[2]);
    const Vector odd_low = zip_low(rows[1], rows[3]);
    const Vector odd_high = zip_high(rows[1], rows[3]);
    columns[0] = zip_low(even_low, odd_low);
    columns[1] = zip_high(even_low, odd_low);
    columns[2] = zip_low(even_high, odd_high);
    columns[3] = zip_high(even_high, odd_high);
}

/* max(bound, x) in each lane. */
INLINE Vector at_least(float bound, Vector x) {
#ifdef VECTOR_MAX
    return VECTOR_MAX(splat(bound), x);
#else
    Mask low = x < bound;
    return (Vector)((low & (Mask)splat(bound)) | (~low & (Mask)x));
#endif
}

/* exp(x) - 1 for x below 88, accurate near zero too. With x = n ln 2 + r, it uses a Taylor series in r. */
INLINE Vector exp_minus_one(Vector x) {
    x = at_least(-80, x); /* keeps 2^n a normal float */
    Vector shifted = x * LOG2_E + ROUNDER;
    Vector n = shifted - ROUNDER;
    Vector r = x - n * LN2_HIGH - n * LN2_LOW;
    Vector power = (Vector)(((Bits)shifted + EXPONENT_BIAS) << MANTISSA_BITS); /* 2^n */
    Vector tail = (((r * (1.f / 5040) + 1.f / 720) * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
    return power * ((tail * r + 0.5f) * (r * r) + r) + (power - 1);
}

/* 1 / (exp(-x) + 1), with exp(-x) = 2^n 2^r and a minimax polynomial for 2^r. That is cheaper than exp_minus_one,
 * whose accuracy near zero is not needed here. */
INLINE Vector sigmoid(Vector x) {
    const float biased_rounder = ROUNDER + EXPONENT_BIAS;
    Vector exponent = at_least(-120, -LOG2_E * at_least(-80, x)); /* the bounds keep 2^n a normal float */
    Vector shifted = exponent + biased_rounder;
    Vector r = exponent - (shifted - biased_rounder);
    Vector tail = ((0.00132647272f * r + 0.00967151281f) * r + 0.0555073374f) * r + 0.240222421f;
    Vector power = (Vector)((Bits)shifted << MANTISSA_BITS); /* 2^n */
    return 1 / (power * ((tail * r + 0.693146978f) * r + 1) + 1);
}

INLINE Vector hyperbolic_tangent(Vector x) {
    Vector e = exp_minus_one(-2 * at_least(-20, x)); /* below -20 the result is -1 anyway, and exp could overflow */
    return -e / (2 + e);
}
