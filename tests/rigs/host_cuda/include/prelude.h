// The part of CUDA C++ that the kernels use. No standard header: each would slow every compilation.
#pragma once
#include "narrow.h"
#include "runtime.h"

#define __CUDACC_RTC__ 1
#define __device__
#define __forceinline__ inline
#define __grid_constant__
// __global__ and __launch_bounds__ outlive the first pass of the preprocessor, for nvrtc.cpp to find.

#define threadIdx (host_cuda::place->thread)
#define blockIdx (host_cuda::place->block)
#define blockDim (host_cuda::place->block_size)
#define gridDim (host_cuda::place->grid_size)

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(8) float2 {
    float x, y;
};

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline float2 make_float2(float x, float y) { return {x, y}; }

extern "C" float fmaf(float, float, float) noexcept;
extern "C" float tanhf(float) noexcept;
extern "C" float fabsf(float) noexcept;

template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a > b ? a : b; }

inline unsigned __float_as_uint(float value) { return host_cuda::bits_of(value); }
inline float __uint_as_float(unsigned bits) { return host_cuda::float_of(bits); }
[[noreturn]] inline void __trap() { host_cuda::fail("__trap()"); }

namespace host_cuda {

inline void require_whole_warp(unsigned mask) {
    if (mask != ~0u) fail("the rig takes only the full mask");
}

template <class Job> Job parameter_of(void (*)(Job));

template <auto FUNCTION> constexpr Kernel describe(unsigned max_threads = 1024, unsigned = 0) {
    using Job = decltype(parameter_of(FUNCTION));
    static_assert(sizeof(Job) <= MOST_PARAMETER_BYTES, "the rig takes one parameter of at most 4 KiB");
    return {[](const void *job) { FUNCTION(*(const Job *)job); }, sizeof(Job), max_threads};
}

} // namespace host_cuda

template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    host_cuda::require_whole_warp(mask);
    unsigned source = (threadIdx.x & 31 & -width) | (lane & (width - 1));
    return __builtin_bit_cast(T, host_cuda::shuffle(__builtin_bit_cast(unsigned, value), source));
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int lanes) {
    return __shfl_sync(mask, value, threadIdx.x ^ lanes);
}
