// Stands in for pymiopen/backends/cuda/kernels/ptx_hopper.cuh, function for function.
#pragma once
#include "ptx.cuh"
static_assert(__CUDA_ARCH__ == 900, "needs sm_90a");

template <int COUNT> DEVICE void raise_registers() {}
template <int COUNT> DEVICE void lower_registers() {}

template <int NAME, int COUNT> DEVICE void some_sync() { host_cuda::sync_some(NAME, COUNT); }
DEVICE void barrier_arrive(u64 *barrier) { host_cuda::barrier_expect(barrier, 0); }

DEVICE void bulk_copy(uint4 *to, const uint4 *from, u32 bytes, u64 *barrier) {
    host_cuda::bulk_copy(to, from, bytes, barrier);
}
DEVICE void fence_for_copies() {}
DEVICE void fence_for_matrices() {}

DEVICE void count_up(u32 *counter) {
    ++*counter;
    host_cuda::after_store();
}
DEVICE u32 read_count(const u32 *counter) { return load_from_any(counter); }

DEVICE u32 pack_bf16_finite(float low, float high) {
    const float largest = __uint_as_float(0x7F7F0000);
    auto finite = [=](float value) { return value == value ? max(-largest, min(value, largest)) : value; };
    return pack_bf16(finite(low), finite(high));
}

constexpr int MOST_SUMS = 64;

#define DEFINE_MATRIX_PRODUCT(name, type)                                                                              \
    DEVICE void name(float (&sums)[MOST_SUMS], uint4 rows, const uint4 *columns, bool adds) {                          \
        if (!adds)                                                                                                     \
            for (float &sum : sums) sum = 0;                                                                           \
        host_cuda::matrix_product(host_cuda::Operands::type, sums, &rows.x, columns, COLUMNS);                         \
    }
DEFINE_MATRIX_PRODUCT(matrix_f16, f16)
DEFINE_MATRIX_PRODUCT(matrix_bf16, bf16)
DEFINE_MATRIX_PRODUCT(matrix_tf32, tf32)

DEVICE void begin_matrix_products(float (&)[MOST_SUMS]) {}
DEVICE void finish_matrix_products(float (&)[MOST_SUMS]) {}
DEVICE void settle(uint4 &) {}
