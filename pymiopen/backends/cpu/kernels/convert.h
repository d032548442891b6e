/* Conversions between the caller's data type and float. They have no branches, so that the compiler vectorises them. */
#pragma once
#include "vector.h"

typedef union {
    float value;
    uint32_t bits;
} Word;

/* Bit patterns of float. */
#define FLOAT_MAGNITUDE 0x7FFFFFFF /* all but the sign */
#define FLOAT_INFINITY 0x7F800000
#define FLOAT_ONE_HALF 0x3F000000
#define POWER_OF_TWO(n) ((uint32_t)(EXPONENT_BIAS + (n)) << MANTISSA_BITS)

/* Bit patterns of float16 ("half") and bfloat16. */
#define HALF_SIGN 0x8000
#define HALF_MAGNITUDE 0x7FFF
#define HALF_INFINITY 0x7C00
#define HALF_NAN 0x7E00
#define HALF_SMALLEST_NORMAL 0x400
#define BFLOAT_NAN 0x7FC0

#define EXTRA_MANTISSA_BITS 13                  /* that a float has over a half */
#define BIAS_DIFFERENCE (112u << MANTISSA_BITS) /* between their exponents, 127 - 15, in a float's exponent field */

/* `condition ? yes : no`, for a condition of 0 or 1. */
INLINE uint32_t choose(int condition, uint32_t yes, uint32_t no) { return no ^ ((yes ^ no) & -(uint32_t)condition); }

INLINE float from_half(uint16_t half) {
    uint32_t magnitude = half & HALF_MAGNITUDE;
    /* Infinity and NaN need float's highest exponent, which is twice as far up. */
    uint32_t rebias = choose(magnitude >= HALF_INFINITY, 2 * BIAS_DIFFERENCE, BIAS_DIFFERENCE);
    uint32_t normal = (magnitude << EXTRA_MANTISSA_BITS) + rebias;
    uint32_t subnormal = (Word){.value = (float)(int32_t)magnitude * 0x1p-24f}.bits; /* it counts units of 2^-24 */
    uint32_t positive = choose(magnitude < HALF_SMALLEST_NORMAL, subnormal, normal);
    return (Word){.bits = positive | (uint32_t)(half & HALF_SIGN) << 16}.value;
}

/* Rounds to nearest, ties to even: before bits are dropped, it adds just under half a unit, and one more if odd. */
INLINE uint16_t to_half(float value) {
    uint32_t bits = (Word){value}.bits;
    uint32_t magnitude = bits & FLOAT_MAGNITUDE;
    uint32_t is_odd = magnitude >> EXTRA_MANTISSA_BITS & 1;
    uint32_t normal = (magnitude - BIAS_DIFFERENCE + 0xFFF + is_odd) >> EXTRA_MANTISSA_BITS;
    /* Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding. */
    uint32_t subnormal = (Word){(Word){.bits = magnitude}.value + 0.5f}.bits - FLOAT_ONE_HALF;
    uint32_t finite = choose(magnitude < POWER_OF_TWO(-14), subnormal, normal);
    uint32_t not_finite = choose(magnitude > FLOAT_INFINITY, HALF_NAN, HALF_INFINITY);
    return choose(magnitude >= POWER_OF_TWO(16), not_finite, finite) | (bits >> 16 & HALF_SIGN);
}

/* A bfloat16 is the upper 16 bits of a float. Rounds as to_half does. */
INLINE uint16_t to_bfloat(float value) {
    uint32_t bits = (Word){value}.bits;
    uint32_t rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    return choose((bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY, BFLOAT_NAN, rounded);
}

/* Read `count` values from element `at` on, and pad them with zeros to a whole strip. A null array means zeros. */
static void load_values(const Plan *p, const void *array, Index at, Index count, float *to) {
    const uint16_t *shorts = array;
    if (count % STRIP) memset(to + count - count % STRIP, 0, STRIP * sizeof *to);
    if (!array) memset(to, 0, count * sizeof *to);
    else if (p->dtype == FLOAT32) memcpy(to, (const float *)array + at, count * sizeof *to);
    else if (p->dtype == FLOAT16)
        for (Index i = 0; i < count; i++) to[i] = from_half(shorts[at + i]);
    else
        for (Index i = 0; i < count; i++) to[i] = (Word){.bits = (uint32_t)shorts[at + i] << 16}.value;
}

/* Write `count` values from element `at` on. */
static void store_values(const Plan *p, void *array, Index at, Index count, const float *from) {
    uint16_t *shorts = array;
    if (p->dtype == FLOAT32) memcpy((float *)array + at, from, count * sizeof *from);
    else if (p->dtype == FLOAT16)
        for (Index i = 0; i < count; i++) shorts[at + i] = to_half(from[i]);
    else
        for (Index i = 0; i < count; i++) shorts[at + i] = to_bfloat(from[i]);
}
