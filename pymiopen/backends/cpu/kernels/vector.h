/* Vectors of LANES floats, and the activation functions. A NaN always stays a NaN. */
#pragma once
#include "buffers.h"

#define INLINE static inline __attribute__((always_inline))
#define PER_STRIP (STRIP / LANES)

typedef float Vector __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

/* The vector at an aligned address. */
#define AT(pointer) (*(Vector *)(pointer))

INLINE Vector splat(float value) { return value - (Vector){0}; }

INLINE Vector at_least(float bound, Vector x) {
#ifdef VECTOR_MAX
    return VECTOR_MAX(splat(bound), x);
#else
    Mask low = x < bound;
    return (Vector)((low & (Mask)splat(bound)) | (~low & (Mask)x));
#endif
}

/* exp(x) - 1 for x below 88, accurate near zero too: x = n ln 2 + r, and a Taylor series in r. */
INLINE Vector exp_minus_one(Vector x) {
    const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */
    x = at_least(-80, x);
    Vector shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    Vector r = x - n * 0.693145752f - n * 1.42860677e-6f, power = (Vector)(((Bits)shifted + 127) << 23);
    Vector tail = (((r * (1.f / 5040) + 1.f / 720) * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
    return power * ((tail * r + 0.5f) * (r * r) + r) + (power - 1);
}

/* exp(-x) is 2^n 2^r, with a minimax polynomial in r. It needs no care near zero, and so is cheaper. */
INLINE Vector sigmoid(Vector x) {
    const float rounder = 0x1.8p23f + 127; /* with the exponent's bias */
    Vector t = at_least(-120, -1.44269504f * at_least(-80, x)), shifted = t + rounder, r = t - (shifted - rounder);
    Vector tail = ((0.00132647272f * r + 0.00967151281f) * r + 0.0555073374f) * r + 0.240222421f;
    return 1 / ((Vector)((Bits)shifted << 23) * ((tail * r + 0.693146978f) * r + 1) + 1);
}

INLINE Vector hyperbolic_tangent(Vector x) {
    Vector e = exp_minus_one(-2 * at_least(-20, x));
    return -e / (2 + e);
}
