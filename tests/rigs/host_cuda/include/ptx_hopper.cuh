// Stands in for pymiopen/backends/cuda/kernels/ptx_hopper.cuh, function for function.
#pragma once
#include "ptx.cuh"
static_assert(__CUDA_ARCH__ == 900, "needs sm_90a");

template <int COUNT> DEVICE void raise_registers() {}
template <int COUNT> DEVICE void lower_registers() {}

DEVICE uint4 *kept_shared_memory() { return shared_memory(); }

template <int NAME, int COUNT> DEVICE void some_sync() { host_cuda::sync_some(NAME, COUNT); }
DEVICE void barrier_arrive(u64 *barrier) { host_cuda::barrier_expect(barrier, 0); }

DEVICE void bulk_copy(uint4 *to, const uint4 *from, u32 bytes, u64 *barrier) {
    host_cuda::bulk_copy(to, from, bytes, barrier);
}
DEVICE void fence_global_memory() {}
DEVICE void fence_shared_memory() {}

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

DEVICE uint4 load_fragment(const uint4 *packet) {
    auto word = [&](int set) {
        const u32 offset = __shfl_sync(ALL_LANES, u32(packet - shared_memory()), 8 * set + threadIdx.x % 32 / 4);
        return (&shared_memory()[offset].x)[threadIdx.x % 4];
    };
    return {word(0), word(1), word(2), word(3)};
}

constexpr int MOST_SUMS = 64;

DEVICE u64 describe(const uint4 *lines) { return lines - shared_memory(); }

// The fragment of described rows that this thread would hold in its registers.
DEVICE uint4 own_fragment(u64 rows) {
    auto word = [&](int second, int packet) {
        const u32 line = threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4 + 8 * second;
        const u32 offset = rows + 8 * line + packet;
        return (&shared_memory()[offset ^ offset / 8 % 8].x)[threadIdx.x % 4];
    };
    return {word(0, 0), word(1, 0), word(0, 1), word(1, 1)};
}

#define DEFINE_MATRIX_PRODUCTS(name, type)                                                                             \
    template <bool ADDS = true> DEVICE void name(float (&sums)[MOST_SUMS], const uint4 *rows, u64 columns) {           \
        for (float &sum : sums) sum = ADDS ? sum : 0;                                                                  \
        for (int i = 0; i < 4; i++)                                                                                    \
            host_cuda::matrix_product(host_cuda::Operands::type, sums, &rows[i].x, shared_memory() + columns + 2 * i,  \
                                      COLUMNS);                                                                        \
    }                                                                                                                  \
    DEVICE void name(float (&sums)[MOST_SUMS], u64 rows, u64 columns) {                                                \
        uint4 fragments[4];                                                                                            \
        for (int i = 0; i < 4; i++) fragments[i] = own_fragment(rows + 2 * i);                                         \
        name(sums, fragments, columns);                                                                                \
    }
DEFINE_MATRIX_PRODUCTS(matrix_f16, f16)
DEFINE_MATRIX_PRODUCTS(matrix_bf16, bf16)
DEFINE_MATRIX_PRODUCTS(matrix_tf32, tf32)

DEVICE void begin_batch() {}
DEVICE void end_batch() {}
DEVICE void await_earlier_batches() {}
DEVICE void await_all_batches(float (&)[MOST_SUMS]) {}
DEVICE void settle(float (&)[MOST_SUMS]) {}
DEVICE void settle(uint4 &) {}
