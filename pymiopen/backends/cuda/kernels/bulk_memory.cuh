// What a block of a bulk tiling has in shared and in global memory. bulk_tiling.py repeats the sizes.
#pragma once
#include "ring.cuh"
#include "tiling.cuh"

// A block keeps its first REGISTER_SLICES of the weights in registers. Of the others, HELD_SLICES stay in shared
// memory, and the rest are streamed through it.
constexpr int OTHER_SLICES = SLICES - REGISTER_SLICES;
constexpr int WEIGHT_PACKETS = PANEL_ROWS * SLICE_PACKETS; // of one slice
using VectorRing = Ring<VECTOR_STAGES, COLUMN_PACKETS, false>;
using WeightRing = Ring<WEIGHT_STAGES, WEIGHT_PACKETS, IS_FULL_FP32>;

// The sums are [BATCH][BLOCK_ROWS] in shared memory, where 4 extra floats avoid bank conflicts. In global memory they
// are [PARTS][BATCH][all rows].
constexpr int SHARED_SUM_STRIDE = BLOCK_ROWS + 4;
constexpr int GLOBAL_SUM_STRIDE = PANELS * PANEL_ROWS;
constexpr int GLOBAL_SUM_PACKETS = PARTS * BATCH * GLOBAL_SUM_STRIDE / 4;

// Shared memory holds the ring of vectors, the ring of weights, the weights that stay there, and the barriers.
// The ring of vectors is empty between two products, so it holds the sums meanwhile.
constexpr int SUM_ROOM =
    KEEPS_OWN_SUMS ? ceil_div(BATCH * SHARED_SUM_STRIDE / 4, SLICE_ALIGNMENT) * SLICE_ALIGNMENT : 0;
constexpr int VECTOR_ROOM = SUM_ROOM > VectorRing::PACKETS ? SUM_ROOM : VectorRing::PACKETS;

static_assert(OTHER_SLICES > 0 && (!REGISTER_SLICES || VECTOR_ROOM >= WEIGHT_PACKETS)); // they pass through that room

struct SharedMemory {
    uint4 *const start = kept_shared_memory();
    uint4 *const held = start + VECTOR_ROOM + WeightRing::PACKETS;
    u64 *const barriers = reinterpret_cast<u64 *>(held + HELD_SLICES * WEIGHT_PACKETS);
    VectorRing vectors{start, barriers};
    WeightRing weights{start + VECTOR_ROOM, barriers + VectorRing::BARRIERS};
    u64 *const published = barriers + VectorRing::BARRIERS + WeightRing::BARRIERS; // by all of the block's threads
    u64 *const counted = published + 1;                                            // the block, in its group's counter
};

// The blocks' places among all of the launch, and within their group.
DEVICE u32 mailbox_index() { return group_index() * DIRECTIONS + blockIdx.y; }
DEVICE int own_panel() { return block_in_group() / PARTS; }
DEVICE int own_part() { return block_in_group() % PARTS; }

// What the host gives the kernel in place of packed weights.
struct WeightSource {
    const Value *matrices[DIRECTIONS]; // each [GATES][HIDDEN][HIDDEN]
    uint4 *scratch;                    // for the next two
    u32 *counters;                     // zeroed before each launch

    // The streamed slices. All groups write the same values, and so share them in the cache.
    static constexpr int BLOCK_PACKETS = (OTHER_SLICES - HELD_SLICES) * WEIGHT_PACKETS;
    DEVICE uint4 *streamed() const { return scratch + u64(blockIdx.y * BLOCKS + block_in_group()) * BLOCK_PACKETS; }
    DEVICE u64 *sums() const {
        uint4 *first = scratch + u64(DIRECTIONS * BLOCKS) * BLOCK_PACKETS;
        return reinterpret_cast<u64 *>(first + u64(mailbox_index()) * GLOBAL_SUM_PACKETS);
    }

    // How many of the group's blocks have published, over all rounds. Each counter has a cache line of its own.
    DEVICE u32 *published() const { return counters + mailbox_index() * 32; }
};

// The meetings of the multiplying warps: among themselves, and with the one warp that copies the weights.
DEVICE void sync_multipliers() { some_sync<1, CELL_THREADS>(); }
DEVICE void sync_with_weight_copier() { some_sync<2, CELL_THREADS + 32>(); }

// From here on, slices count among the OTHER_SLICES. The held ones lie at even intervals, which evens out the copying.
DEVICE u32 held_before(u32 slice) { return slice * HELD_SLICES / OTHER_SLICES; }
DEVICE bool is_held(u32 slice) { return HELD_SLICES == OTHER_SLICES || held_before(slice + 1) > held_before(slice); }

// Stepping through the rings takes longer than a narrow slice's product, unless the loop over the slices is unrolled.
// But many wide slices would take seconds to compile, and in full fp32 they would spill registers.
DEVICE constexpr int unrolled_slices() {
    const bool is_narrow = BATCH <= 64;
    if (IS_FULL_FP32) return is_narrow ? 4 : 1;
    return is_narrow && OTHER_SLICES <= 16 ? OTHER_SLICES : 4;
}
constexpr int UNROLLED_SLICES = unrolled_slices();
#define FOR_SLICES _Pragma("unroll UNROLLED_SLICES") for
