// The three types that arrays hold. NUMBER names one of them. All arithmetic is in fp32, except that with TF32 set,
// tensor cores may shorten the factors of an fp32 product.
//
// A Value is the raw bits of one number, and LARGEST is the bits of the largest finite one.
#pragma once
#include "ptx.cuh"

struct Float32 {
    using Value = u32;
    static constexpr u32 LARGEST = 0x7F7FFFFF;
    static DEVICE float widen(Value value) { return __uint_as_float(value); }
    static DEVICE void pack(u32 *words, float a, float b) {
        words[0] = __float_as_uint(a);
        words[1] = __float_as_uint(b);
    }
    static DEVICE void mma(float (&sum)[4], uint4 rows, u32 a, u32 b) { mma_tf32(sum, rows, a, b); }
    static DEVICE float tanh(float x) { return tanhf(x); }
    static DEVICE float sigmoid(float x) {
        constexpr float LOG2_E = 1.44269504f;
        return fast_reciprocal(1 + fast_exp2(-LOG2_E * x));
    }
};

// The base of the 16-bit types. They can use the hardware's approximate tanh, which is as precise as they are.
struct Narrow {
    using Value = u16;
    static DEVICE float tanh(float x) { return fast_tanh(x); }
    static DEVICE float sigmoid(float x) { return fmaf(fast_tanh(0.5f * x), 0.5f, 0.5f); }
};

struct Float16 : Narrow {
    static constexpr u32 LARGEST = 0x7BFF;
    static DEVICE float widen(Value value) { return widen_f16(value); }
    static DEVICE void pack(u32 *words, float a, float b) { words[0] = pack_f16(a, b); }
    static DEVICE void mma(float (&sum)[4], uint4 rows, u32 a, u32 b) { mma_f16(sum, rows, a, b); }
};

struct Bfloat16 : Narrow {
    static constexpr u32 LARGEST = 0x7F7F;
    static DEVICE float widen(Value value) { return __uint_as_float(u32(value) << 16); }
    static DEVICE void pack(u32 *words, float a, float b) { words[0] = pack_bf16(a, b); }
    static DEVICE void mma(float (&sum)[4], uint4 rows, u32 a, u32 b) { mma_bf16(sum, rows, a, b); }
};

using Number = NUMBER;
using Value = Number::Value;
constexpr bool IS_WIDE = sizeof(Value) == 4; // fp32
constexpr bool IS_FULL_FP32 = IS_WIDE && !TF32;
constexpr int PACKET_VALUES = 16 / sizeof(Value);

// Two neighbouring values, as stored.
struct alignas(2 * sizeof(Value)) Pair {
    u32 words[IS_WIDE ? 2 : 1];

    static DEVICE Pair of(float a, float b) {
        Pair pair;
        Number::pack(pair.words, a, b);
        return pair;
    }
    static DEVICE Pair of_bits(u32 a, u32 b) {
        Pair pair = {IS_WIDE ? a : a | b << 16};
        if constexpr (IS_WIDE) pair.words[1] = b;
        return pair;
    }
    DEVICE Value operator[](int half) const {
        if constexpr (IS_WIDE) return words[half];
        else return words[0] >> (16 * half);
    }
};

using PairBits = Choose<IS_WIDE, u64, u32>::Type;

// For a pair that passes between blocks while they run.
DEVICE Pair load_from_any(const Pair *from) {
    return __builtin_bit_cast(Pair, load_from_any(reinterpret_cast<const PairBits *>(from)));
}
DEVICE void store_for_all(Pair *to, Pair pair) {
    store_for_all(reinterpret_cast<PairBits *>(to), __builtin_bit_cast(PairBits, pair));
}

DEVICE float widen(Value value) { return Number::widen(value); }
DEVICE Value narrow(float value) { return Pair::of(value, 0)[0]; }

// Replaces any NaN with one that has all its mantissa bits set. Mailboxes and tensor cores drop a value's lowest bits,
// and a NaN with only those bits set would become infinity.
DEVICE float with_plain_nan(float value) { return value == value ? value : __uint_as_float(0x7FFFFFFF); }

// Tensor cores read only these bits of an fp32 value, and so round it towards zero.
constexpr u32 TF32_BITS = 0xFFFFE000;

// Enlarges an fp32 value by about half of the last place that tensor cores read, so that they round it fairly. A value
// with no further bits keeps its meaning, a finite one stays finite, and a NaN comes out as `with_plain_nan` gives it.
DEVICE u32 nudged(u32 bits) {
    constexpr float HALF_PLACE = 3.5e-4f; // relative to the value, it lies between 2^-12 and 2^-11
    const float value = __uint_as_float(bits);
    return __float_as_uint(fma_towards_zero(value, HALF_PLACE, value));
}

DEVICE uint4 nudged(uint4 words) {
    return make_uint4(nudged(words.x), nudged(words.y), nudged(words.z), nudged(words.w));
}
