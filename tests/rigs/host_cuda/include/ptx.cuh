// Stands in for pymiopen/backends/cuda/kernels/ptx.cuh, function for function.
#pragma once
#include "types.cuh"

#if __CUDA_ARCH__ >= 800
#define FROM_AMPERE DEVICE
#else
#define FROM_AMPERE __attribute__((noipa, error("needs sm_80"))) DEVICE
#endif

DEVICE uint4 *shared_memory() { return (uint4 *)host_cuda::place->shared; }
DEVICE void block_sync() { host_cuda::sync_block(); }
DEVICE void give_up() { __trap(); }

FROM_AMPERE u32 pack_f16(float low, float high) { return host_cuda::to_f16(low) | (u32)host_cuda::to_f16(high) << 16; }
FROM_AMPERE u32 pack_bf16(float low, float high) {
    return host_cuda::to_bf16(low) | (u32)host_cuda::to_bf16(high) << 16;
}
DEVICE float widen_f16(u16 bits) { return host_cuda::from_f16(bits); }

namespace host_cuda {
inline float flushed(float x) { return fabsf(x) < __FLT_MIN__ ? x * 0.0f : x; }
} // namespace host_cuda

// A double holds the result nearly exactly. Like all arithmetic on a GPU, it gives one NaN for any.
DEVICE float fma_towards_zero(float a, float b, float c) {
    const double exact = double(a) * b + c;
    const float nearest = exact;
    if (exact != exact) return __uint_as_float(0x7FFFFFFF);
    return __uint_as_float(__float_as_uint(nearest) - (fabsf(nearest) > __builtin_fabs(exact)));
}

// About as coarse as the GPU's, so that using it where 22 bits are needed fails here too.
DEVICE float fast_tanh(float x) { return host_cuda::rounded(tanhf(x), 11); }
DEVICE float fast_exp2(float x) { return host_cuda::flushed(__builtin_exp2f(x)); }
DEVICE float fast_reciprocal(float x) { return host_cuda::flushed(1.0f / host_cuda::flushed(x)); }

#define DEFINE_MMA(name, type)                                                                                         \
    FROM_AMPERE void name(float (&sum)[4], uint4 rows, u32 column0, u32 column1) {                                     \
        host_cuda::mma(host_cuda::Operands::type, sum, rows.x, rows.y, rows.z, rows.w, column0, column1);              \
    }
DEFINE_MMA(mma_f16, f16)
DEFINE_MMA(mma_bf16, bf16)
DEFINE_MMA(mma_tf32, tf32)

DEVICE uint4 load_packet(const uint4 *from) {
    host_cuda::before_load();
    return *from;
}

DEVICE void store_packet(uint4 *to, uint4 packet) {
    *to = packet;
    host_cuda::after_store();
}

#define DEFINE_ACCESS_FOR_ALL(Type, Register)                                                                          \
    DEVICE Register load_from_any(const Type *from) {                                                                  \
        host_cuda::before_load();                                                                                      \
        return *from;                                                                                                  \
    }                                                                                                                  \
    DEVICE void store_for_all(Type *to, Register value) {                                                              \
        *to = value;                                                                                                   \
        host_cuda::after_store();                                                                                      \
    }
DEFINE_ACCESS_FOR_ALL(u16, u32)
DEFINE_ACCESS_FOR_ALL(u32, u32)
DEFINE_ACCESS_FOR_ALL(u64, u64)

DEVICE u32 load_apart(const u16 *from) { return *from; }
DEVICE u32 load_apart(const u32 *from) { return *from; }
template <class T> DEVICE T load_once(const T *from) { return *from; }
template <class T> DEVICE void store_once(T *to, T value) { *to = value; }
template <class T> DEVICE T *kept(T *address) { return address; }
DEVICE void prefetch(const void *) {}

#if __CUDA_ARCH__ >= 900

DEVICE void cluster_sync() { host_cuda::sync_cluster(); }
DEVICE void barrier_init(u64 *barrier, u32 arrivals) { host_cuda::barrier_init(barrier, arrivals); }
DEVICE void barrier_expect(u64 *barrier, u32 bytes) { host_cuda::barrier_expect(barrier, bytes); }
DEVICE void barrier_wait(u64 *barrier, u32 parity) {
    while (!host_cuda::barrier_passed(barrier, parity)) continue;
}

DEVICE void send_packet(int rank, uint4 *to, u64 *barrier, uint4 packet) {
    host_cuda::send_packet(rank, to, barrier, &packet);
}

#endif
