// The inline PTX for Hopper's matrix and copy instructions. It needs the target sm_90a.
#pragma once
#include "ptx.cuh"

// A warpgroup is four warps, from a warp whose index is a multiple of four. All its threads must make the same change.
template <int COUNT> DEVICE void raise_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(COUNT));
}
template <int COUNT> DEVICE void lower_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(COUNT));
}

// As shared_memory, but the compiler keeps the address. Otherwise it reads a slow special register at each use.
DEVICE uint4 *kept_shared_memory() {
    return (uint4 *)__cvta_shared_to_generic(uniform(shared_address(shared_memory())));
}

// As block_sync, for only some of the block's warps. Each such set of warps has its own NAME, from 1 to 3.
template <int NAME, int COUNT> DEVICE void some_sync() {
    asm volatile("barrier.sync %0, %1;" : : "n"(NAME), "n"(COUNT) : "memory");
}

DEVICE void barrier_arrive(u64 *barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(shared_address(barrier)) : "memory");
}

// Starts a copy from global to shared memory, which counts its bytes on the barrier.
DEVICE void bulk_copy(uint4 *to, const uint4 *from, u32 bytes, u64 *barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :
                 : "r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(barrier))
                 : "memory");
}

// Bulk copies and matrix instructions reach memory by a path of their own. They see ordinary stores only after a fence.
DEVICE void fence_global_memory() { asm volatile("fence.proxy.async.global;" : : : "memory"); }
DEVICE void fence_shared_memory() { asm volatile("fence.proxy.async.shared::cta;" : : : "memory"); }

// A counter in global memory. A thread that reads a count also sees all that was written before the counting.
DEVICE void count_up(u32 *counter) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" : : "l"(counter) : "memory");
}

DEVICE u32 read_count(const u32 *counter) {
    u32 count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
    return count;
}

// As pack_bf16, but a finite value never becomes infinite.
DEVICE u32 pack_bf16_finite(float low, float high) {
    u32 word;
    asm("cvt.rn.satfinite.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
    return word;
}

// A warp reads four sets of 8 packets. Lane 8s + i gives the address of set s's packet i, and lane 4i + t gets word t
// of packet i of each set.
DEVICE uint4 load_fragment(const uint4 *packet) {
    uint4 words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(shared_address(packet))
                 : "memory");
    return words;
}

// The matrix instruction. A warpgroup multiplies 64 rows by COLUMNS columns, 32 bytes deep. The columns are in shared
// memory, and the rows there or in registers. Each warp has 16 rows' fragments and sums, arranged as for mma.
//
// The instruction names every sum's register. So each asm statement takes the most sums there can be, and its text
// lists only those in use. The others cost nothing.
constexpr int MOST_SUMS = 64;

#define SUMS_8 "%0, %1, %2, %3"
#define SUMS_16 SUMS_8 ", %4, %5, %6, %7"
#define SUMS_24 SUMS_16 ", %8, %9, %10, %11"
#define SUMS_32 SUMS_24 ", %12, %13, %14, %15"
#define SUMS_48 SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define SUMS_64 SUMS_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define SUMS_80 SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define SUMS_96 SUMS_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define SUMS_112 SUMS_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define SUMS_128 SUMS_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define FOUR_OPERANDS(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN_OPERANDS(i) FOUR_OPERANDS(i), FOUR_OPERANDS(i + 4), FOUR_OPERANDS(i + 8), FOUR_OPERANDS(i + 12)
#define ROW_OPERANDS(i) "r"(rows[i].x), "r"(rows[i].y), "r"(rows[i].z), "r"(rows[i].w)
#define SUM_OPERANDS SIXTEEN_OPERANDS(0), SIXTEEN_OPERANDS(16), SIXTEEN_OPERANDS(32), SIXTEEN_OPERANDS(48)

// The second macro lets the preprocessor replace COLUMNS with its number before that is put into text.
#define MATRIX_TEXT_FOR(count, types) "wgmma.mma_async.sync.aligned.m64n" #count types " {" SUMS_##count "}"
#define MATRIX_TEXT(count, types) MATRIX_TEXT_FOR(count, types)

// Tells the instruction where rows or columns start, and that they lie as `swizzled` in matrix.cuh puts them. Adding to
// it moves the start by so many packets.
DEVICE u64 describe(const uint4 *lines) {
    constexpr u64 SWIZZLE_OF_128_BYTES = 1ull << 62;
    constexpr u64 STRIDE_OF_8_LINES = u64(1024 / 16) << 32;
    return SWIZZLE_OF_128_BYTES | STRIDE_OF_8_LINES | (shared_address(lines) & 0x3FFFF) / 16;
}

// The text of one product. `adds` is 0 to replace the sums. The options after it say that nothing is negated or
// transposed.
#define PRODUCT_TEXT(types, rows, adds, options)                                                                       \
    MATRIX_TEXT(COLUMNS, types) ", " rows ", columns, " adds ", 1, 1" options "; add.u64 columns, columns, 2;"
#define FROM_MEMORY(types, options) PRODUCT_TEXT(types, "rows", "1", options options) "add.u64 rows, rows, 2;"

// Each starts the four products of 128 bytes of depth. They are one statement, since each one takes long to compile.
// clang-format off
#define DEFINE_MATRIX_PRODUCTS(name, types, options)                                                                   \
    DEVICE void name(float (&sums)[MOST_SUMS], u64 rows, u64 columns) {                                                \
        asm volatile("{ .reg .u64 rows, columns; mov.u64 rows, %64; mov.u64 columns, %65;"                             \
                     FROM_MEMORY(types, options) FROM_MEMORY(types, options)                                           \
                     FROM_MEMORY(types, options) FROM_MEMORY(types, options) "}"                                       \
                     : SUM_OPERANDS                                                                                    \
                     : "l"(rows), "l"(columns)                                                                         \
                     : "memory");                                                                                      \
    }                                                                                                                  \
    template <bool ADDS = true> DEVICE void name(float (&sums)[MOST_SUMS], const uint4 *rows, u64 columns) {           \
        asm volatile("{ .reg .u64 columns; mov.u64 columns, %80;"                                                      \
                     PRODUCT_TEXT(types, "{%64, %65, %66, %67}", "%81", options)                                       \
                     PRODUCT_TEXT(types, "{%68, %69, %70, %71}", "1", options)                                         \
                     PRODUCT_TEXT(types, "{%72, %73, %74, %75}", "1", options)                                         \
                     PRODUCT_TEXT(types, "{%76, %77, %78, %79}", "1", options) "}"                                     \
                     : SUM_OPERANDS                                                                                    \
                     : ROW_OPERANDS(0), ROW_OPERANDS(1), ROW_OPERANDS(2), ROW_OPERANDS(3),                             \
                       "l"(columns), "n"(int(ADDS))                                                                    \
                     : "memory");                                                                                      \
    }
// clang-format on
DEFINE_MATRIX_PRODUCTS(matrix_f16, "k16.f32.f16.f16", ", 0")
DEFINE_MATRIX_PRODUCTS(matrix_bf16, "k16.f32.bf16.bf16", ", 0")
DEFINE_MATRIX_PRODUCTS(matrix_tf32, "k8.f32.tf32.tf32", "") // ignores the low 13 bits of each operand

// Products run in the background, in batches. Until a batch has been awaited, nothing else may touch its registers.
DEVICE void begin_batch() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
DEVICE void end_batch() { asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory"); }
DEVICE void await_earlier_batches() { asm volatile("wgmma.wait_group.sync.aligned 1;" : : : "memory"); }
DEVICE void await_all_batches(float (&sums)[MOST_SUMS]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUM_OPERANDS : : "memory");
}

// Makes the compiler finish computing these values here, so that it does not do so among the products.
DEVICE void settle(float (&sums)[MOST_SUMS]) { asm volatile("" : SUM_OPERANDS); }
DEVICE void settle(uint4 &values) { asm volatile("" : "+r"(values.x), "+r"(values.y), "+r"(values.z), "+r"(values.w)); }
