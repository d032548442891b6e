// The sizes of a resident tiling, which keeps all the weights on the chip. The macros are the fields of Tiling in
// tiling.py, which repeats the sizes worked out here.
//
//   chunk    Four packets.
//   slot     The place of one packet among all the vectors of a group.
//   tile     16 rows of the weights.
#pragma once

constexpr int BLOCKS = ceil_div(HIDDEN, UNITS); // in a group
static_assert(UNITS % PACKET_VALUES == 0);

// A block's first CELL_WARPS warps only run the cell, so they can store its results while the other warps multiply. If
// CELL_WARPS is 0, every warp does both jobs.
constexpr int PRODUCT_THREADS = 32 * ROW_WARPS * DEPTH_WARPS;
constexpr int THREADS = 32 * CELL_WARPS + PRODUCT_THREADS;
constexpr int CELL_THREADS = CELL_WARPS ? 32 * CELL_WARPS : THREADS;
DEVICE u32 product_thread() { return threadIdx.x - 32 * CELL_WARPS; }

// Warps that only run the cell have registers to spare.
constexpr Loading LOADING = CELL_WARPS ? A_STEP_AHEAD : BEFORE_PRODUCT;

// A warp's share of the product.
constexpr int WARP_TILES = ceil_div(GATES_OUT * UNITS, 16 * ROW_WARPS);
constexpr int WARP_CHUNKS = ceil_div(PACKETS, 4 * DEPTH_WARPS);

// Slots are ordered [chunks][BATCH][4 packets], so that what a warp reads at once is contiguous. Slots past the end of
// the vectors are unused, and hold zeros.
constexpr int SLOTS = DEPTH_WARPS * WARP_CHUNKS * BATCH * 4;
using Slot = long long; // with 64 bits, a constant added to a slot is folded into the load instruction
DEVICE int slot_of(u32 sequence, u32 packet) { return (packet / 4 * BATCH + sequence) * 4 + packet % 4; }
DEVICE bool is_used(u32 slot) { return SLOTS == PACKETS * BATCH || slot / (4 * BATCH) * 4 + slot % 4 < PACKETS; }

constexpr int PUBLISHED_UNITS = GATE_PACKETS * PACKET_VALUES; // packets travel whole
DEVICE int slot_of_unit(u32 sequence, int gate, u32 unit) {
    const u32 before = gate * GATE_PACKETS; // the packets of the earlier gates
    return slot_of(sequence, unit / PACKET_VALUES + before % 4) + before / 4 * 4 * BATCH;
}
