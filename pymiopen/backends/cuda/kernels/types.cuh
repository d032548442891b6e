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

// A thread that has polled this many times for something ends the kernel, since an error is better than a hung GPU. No
// wait depends on the user's values, so only a fault can cause that.
constexpr int PATIENCE = 1 << 24;

// Tells the compiler that a value is the same in all lanes, which makes branches on it cheaper.
DEVICE u32 uniform(u32 value) { return __shfl_sync(ALL_LANES, value, 0, 32); }

DEVICE constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
DEVICE constexpr int smaller(int a, int b) { return a < b ? a : b; }
