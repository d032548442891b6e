/* Rows between the caller's data type and float. Written without branches, so that the compiler vectorises them. */
#pragma once
#include "vector.h"

typedef union {
    float value;
    uint32_t bits;
} Word;

INLINE uint32_t choose(int condition, uint32_t yes, uint32_t no) { return no ^ ((yes ^ no) & -(uint32_t)condition); }

INLINE float from_half(uint16_t half) {
    uint32_t size = half & 0x7FFF, normal = (size << 13) + choose(size >= 0x7C00, 224u << 23, 112u << 23);
    uint32_t subnormal = (Word){.value = (float)(int32_t)size * 0x1p-24f}.bits;
    return (Word){.bits = choose(size < 0x400, subnormal, normal) | (uint32_t)(half & 0x8000) << 16}.value;
}

/* Both round to nearest, ties to even. */
INLINE uint16_t to_half(float value) {
    uint32_t bits = (Word){value}.bits, size = bits & 0x7FFFFFFF;
    uint32_t normal = (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t subnormal = (Word){(Word){.bits = size}.value + 0.5f}.bits - 0x3F000000;
    uint32_t finite = choose(size < 113u << 23, subnormal, normal);
    return choose(size >= 143u << 23, choose(size > 0x7F800000, 0x7E00, 0x7C00), finite) | (bits >> 16 & 0x8000);
}

INLINE uint16_t to_bfloat(float value) {
    uint32_t bits = (Word){value}.bits;
    return choose((bits & 0x7FFFFFFF) > 0x7F800000, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* Read `count` values from element `at` on, and pad them with zeros to a whole strip. No array means zeros. */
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

static void store_values(const Plan *p, void *array, Index at, Index count, const float *from) {
    uint16_t *shorts = array;
    if (p->dtype == FLOAT32) memcpy((float *)array + at, from, count * sizeof *from);
    else if (p->dtype == FLOAT16)
        for (Index i = 0; i < count; i++) shorts[at + i] = to_half(from[i]);
    else
        for (Index i = 0; i < count; i++) shorts[at + i] = to_bfloat(from[i]);
}
