/* Dropout. The mask is a hash of the seed and the position, so the backward pass recomputes it. */
#pragma once
#include "buffers.h"

/* The output function of the SplitMix64 generator. */
static inline uint64_t mix64(uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

/* Apply dropout to one row of the output of `layer`. `from` and `to` may be the same. */
static inline void drop_row(const Plan *p, uint64_t seed, Index layer, Index row, const float *from, float *to) {
    uint64_t key = mix64(mix64(seed + 0x9E3779B97F4A7C15u) + (uint64_t)(layer * p->rows + row));
    int32_t threshold = (int32_t)(p->dropout * (1 << 24));
    float scale = p->dropout < 1 ? (float)(1 / (1 - p->dropout)) : 0;
    Index width = output_width(p);
    for (Index column = 0; column < width; column++) {
        /* A 32-bit hash, which vectorises. Its top 24 bits are compared with the threshold. */
        uint32_t z = ((uint32_t)key + (uint32_t)column) * 0x9E3779B1u;
        z = (z ^ z >> 15 ^ (uint32_t)(key >> 32)) * 0x85EBCA6Bu;
        z = (z ^ z >> 13) * 0xC2B2AE35u;
        to[column] = from[column] * ((int32_t)(z >> 8) >= threshold ? scale : 0);
    }
}
