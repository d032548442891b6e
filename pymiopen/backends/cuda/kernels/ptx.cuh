// With ptx_hopper.cuh, all the inline PTX. The rest of the kernels is plain CUDA, and needs none of NVIDIA's headers.
#pragma once
#include "types.cuh"

DEVICE uint4 *shared_memory() {
    extern __shared__ __align__(1024) uint4 memory[];
    return memory;
}

// Unlike __syncthreads, it lets the warps meet from different places in the code.
DEVICE void block_sync() { asm volatile("barrier.sync 0;" : : : "memory"); }

// Ends the kernel with an error, by writing to address 0. With __trap, the compiler would not use the registers that
// `raise_registers` gives.
DEVICE void give_up() { asm volatile("st.global.u32 [%0], 0;" : : "l"(0ull) : "memory"); }

// Conversions. `low` goes to the low half of the word.

DEVICE u32 pack_f16(float low, float high) {
    u32 word;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
    return word;
}

DEVICE u32 pack_bf16(float low, float high) {
    u32 word;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
    return word;
}

DEVICE float widen_f16(u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

DEVICE float fma_towards_zero(float a, float b, float c) { return __fmaf_rz(a, b, c); }

// The special-function unit. Its tanh has 11 good bits, and the other two have 22.

DEVICE float fast_tanh(float x) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Tensor cores: a warp adds the product of 16 rows and 8 columns, each 32 bytes deep, to `sum`.

#define DEFINE_MMA(name, shape, type)                                                                                  \
    DEVICE void name(float (&sum)[4], uint4 rows, u32 column0, u32 column1) {                                          \
        asm("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                                            \
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                          \
            : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                                   \
            : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(column0), "r"(column1));                         \
    }
DEFINE_MMA(mma_f16, "m16n8k16", "f16")
DEFINE_MMA(mma_bf16, "m16n8k16", "bf16")
DEFINE_MMA(mma_tf32, "m16n8k8", "tf32") // ignores the low 13 bits of each operand

// Global memory. A packet's 16 bytes are read and written atomically, and a write is visible to every block.

DEVICE uint4 load_packet(const uint4 *from) {
    uint4 packet;
    asm volatile("{ .reg .b128 all; .reg .b64 low, high; ld.relaxed.gpu.global.b128 all, [%4];"
                 "mov.b128 {low, high}, all; mov.b64 {%0, %1}, low; mov.b64 {%2, %3}, high; }"
                 : "=r"(packet.x), "=r"(packet.y), "=r"(packet.z), "=r"(packet.w)
                 : "l"(from)
                 : "memory");
    return packet;
}

DEVICE void store_packet(uint4 *to, uint4 packet) {
    asm volatile("{ .reg .b128 all; .reg .b64 low, high; mov.b64 low, {%1, %2}; mov.b64 high, {%3, %4};"
                 "mov.b128 all, {low, high}; st.relaxed.gpu.global.b128 [%0], all; }"
                 :
                 : "l"(to), "r"(packet.x), "r"(packet.y), "r"(packet.z), "r"(packet.w)
                 : "memory");
}

// The same for 2, 4 or 8 bytes. A load of 2 bytes gets a whole register.
#define DEFINE_ACCESS_FOR_ALL(Type, Register, name, constraint)                                                        \
    DEVICE Register load_from_any(const Type *from) {                                                                  \
        Register value;                                                                                                \
        asm volatile("ld.relaxed.gpu.global." name " %0, [%1];" : "=" constraint(value) : "l"(from) : "memory");       \
        return value;                                                                                                  \
    }                                                                                                                  \
    DEVICE void store_for_all(Type *to, Register value) {                                                              \
        asm volatile("st.relaxed.gpu.global." name " [%0], %1;" : : "l"(to), constraint(value) : "memory");            \
    }
DEFINE_ACCESS_FOR_ALL(u16, u32, "u16", "r")
DEFINE_ACCESS_FOR_ALL(u32, u32, "u32", "r")
DEFINE_ACCESS_FOR_ALL(u64, u64, "u64", "l")

// Loads a value into a register of its own. Otherwise the compiler would pack two 16-bit values into one register, and
// stall for both loads to do so.
DEVICE u32 load_apart(const u16 *from) {
    u32 value;
    asm volatile("ld.global.u16 %0, [%1];" : "=r"(value) : "l"(from));
    return value;
}
DEVICE u32 load_apart(const u32 *from) { return *from; }

// For values that are used once. The L2 cache drops them before others.
template <class T> DEVICE T load_once(const T *from) { return __ldcs(from); }
template <class T> DEVICE void store_once(T *to, T value) { __stcs(to, value); }

// Makes the compiler keep this address in a register, instead of computing it again at each use.
template <class T> DEVICE T *kept(T *address) {
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
}

DEVICE void prefetch(const void *address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

// Clusters, from Hopper on. A barrier is in shared memory. It ends a phase when its threads and bytes have arrived.
#if __CUDA_ARCH__ >= 900

DEVICE u32 shared_address(const void *pointer) { return (u32)__cvta_generic_to_shared(pointer); }

DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" : : : "memory"); }

DEVICE void barrier_init(u64 *barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
                 :
                 : "r"(shared_address(barrier)), "r"(arrivals)
                 : "memory");
}

DEVICE void barrier_expect(u64 *barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

// Waits for the end of a phase. `parity` says whether that is an even or an odd one.
DEVICE void barrier_wait(u64 *barrier, u32 parity) {
    for (int tries = 0;;) {
        u32 passed;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(passed)
                     : "r"(shared_address(barrier)), "r"(parity)
                     : "memory");
        if (passed) return;
        if (++tries == PATIENCE) give_up();
    }
}

// Writes a packet into the shared memory of the cluster's block `rank`, and counts its bytes on that block's barrier.
// `to` and `barrier` are the addresses of this block's own copies.
DEVICE void send_packet(int rank, uint4 *to, u64 *barrier, uint4 packet) {
    asm volatile(
        "{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, %1, %0;"
        "mapa.shared::cluster.u32 barrier, %2, %0;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [barrier]; }"
        :
        : "r"(rank), "r"(shared_address(to)), "r"(shared_address(barrier)), "r"(packet.x), "r"(packet.y), "r"(packet.z),
          "r"(packet.w)
        : "memory");
}

#endif
