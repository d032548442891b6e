// Short names that every kernel uses.
#pragma once

#define DEVICE __device__ __forceinline__
#define FOR_UNROLLED _Pragma("unroll") for
#define FOR_ROLLED _Pragma("unroll 1") for
#define ALL_LANES (~0u) // the mask of a shuffle that the whole warp takes part in

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

// As std::conditional; NVRTC has no standard library.
template <bool FIRST, class A, class B> struct Choose {
    using Type = A;
};
template <class A, class B> struct Choose<false, A, B> {
    using Type = B;
};

DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
DEVICE constexpr int smaller(int a, int b) { return a < b ? a : b; }
