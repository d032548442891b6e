// The dropout mask is a hash of the seed and the position, so it is not stored: the backward pass computes it again.
#pragma once
#include "types.cuh"

struct Dropout {
    const u64 *seed;          // in memory, so that one graph serves every seed; null for no dropout
    alignas(8) int layer;     // whose output is dropped
    alignas(8) u32 threshold; // the rate times 2^24
    alignas(8) float scale;
};

class Mask {
    static constexpr u64 GOLDEN = 0x9E3779B97F4A7C15u;
    const Dropout &dropout;
    const u64 key;

    // SplitMix64's hash.
    static DEVICE u64 mix(u64 z) {
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9u;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EBu;
        return z ^ (z >> 31);
    }

  public:
    DEVICE explicit Mask(const Dropout &dropout)
        : dropout(dropout), key(dropout.seed ? mix(mix(*dropout.seed + GOLDEN) + dropout.layer) : 0) {}

    // What to multiply the value at this index of the layer's output by.
    DEVICE float operator[](u64 index) const {
        const u64 draw = mix(key + index * GOLDEN) >> 40; // 24 random bits
        return draw >= dropout.threshold ? dropout.scale : 0;
    }
};
