// The sizes of a bulk tiling, which suits wide batches, and weights that do not fit on the chip. The macros are the
// fields of BulkTiling in bulk_tiling.py, which repeats the sizes worked out here.
//
// A step's product is cut up as any large matrix product is. A `panel` is 64 rows of the weights for each multiplying
// warpgroup, and its depth is divided into PARTS. Each block multiplies one part of one panel by the group's vectors.
#pragma once
#include "matrix.cuh"

// The multiplying warpgroups also run the cell. One more warpgroup starts the copies.
constexpr int CELL_THREADS = WARPGROUPS * WARPGROUP_THREADS;
constexpr int THREADS = CELL_THREADS + WARPGROUP_THREADS;

constexpr Loading LOADING = LOADS_LATE ? AFTER_PRODUCT : BEFORE_PRODUCT;

// The rows are ordered [blocks][GATES_OUT][UNITS], so that those which one block's cells need lie together. With a
// single part they are the block's own panel, and so their sums need not leave the block.
constexpr int PANEL_ROWS = WARPGROUPS * WARPGROUP_ROWS;
constexpr int BLOCK_ROWS = PARTS == 1 ? PANEL_ROWS : GATES_OUT * UNITS;
constexpr int BLOCKS_WITH_UNITS = ceil_div(HIDDEN, UNITS);
constexpr int PANELS = ceil_div(BLOCKS_WITH_UNITS * BLOCK_ROWS, PANEL_ROWS);
constexpr int BLOCKS = PANELS * PARTS;                            // in a group
constexpr int SLICES = ceil_div(PACKETS, SLICE_PACKETS *PARTS);   // of one part
constexpr bool KEEPS_OWN_SUMS = PARTS * BLOCK_ROWS == PANEL_ROWS; // whether each block's rows lie in its own panel
static_assert(COLUMNS == BATCH && GATES_OUT * UNITS <= BLOCK_ROWS && BLOCKS_WITH_UNITS <= BLOCKS);

// A group's vectors are kept in slices, just as the product reads them. Here a slot is the place of one pair.
constexpr int PUBLISHED_UNITS = HIDDEN;
DEVICE int slot_of_unit(u32 sequence, int gate, u32 unit) {
    constexpr int PACKET_PAIRS = PACKET_VALUES / 2;
    const u32 packet = gate * GATE_PACKETS + unit / PACKET_VALUES;
    const u32 place = packet / SLICE_PACKETS * COLUMN_PACKETS + swizzled(sequence, packet % SLICE_PACKETS);
    return place * PACKET_PAIRS + unit / 2 % PACKET_PAIRS;
}
