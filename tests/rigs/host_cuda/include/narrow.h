// 16-bit floats, rounded to nearest even. A conversion on a GPU turns every NaN into the same one.
#pragma once

namespace host_cuda {

inline unsigned bits_of(float value) { return __builtin_bit_cast(unsigned, value); }
inline float float_of(unsigned bits) { return __builtin_bit_cast(float, bits); }

// Builtins, because <immintrin.h> takes longer to compile than a kernel.
inline unsigned short to_f16(float value) {
    using Floats = float __attribute__((vector_size(16)));
    return value != value ? 0x7FFF : __builtin_ia32_vcvtps2ph(Floats{value}, 0)[0];
}

inline float from_f16(unsigned short bits) {
    using Shorts = short __attribute__((vector_size(16)));
    float value = __builtin_ia32_vcvtph2ps(Shorts{(short)bits})[0];
    return value != value ? float_of(0x7FFFFFFF) : value;
}

inline unsigned short to_bf16(float value) {
    unsigned bits = bits_of(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float from_bf16(unsigned short bits) { return float_of((unsigned)bits << 16); }

// Keep that many bits after the leading one.
inline float rounded(float value, int bits) {
    unsigned unit = 1u << (23 - bits);
    return value != value ? value : float_of((bits_of(value) + unit / 2) & -unit);
}

} // namespace host_cuda
