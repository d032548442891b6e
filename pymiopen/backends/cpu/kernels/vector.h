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

INLINE Vector sigmoid(Vector x) { return 1 / (2 + exp_minus_one(-at_least(-80, x))); }

INLINE Vector hyperbolic_tangent(Vector x) {
    Vector e = exp_minus_one(-2 * at_least(-20, x));
    return -e / (2 + e);
}
