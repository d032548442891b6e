// How a layer's recurrence is spread over the GPU, and the terms that all the kernels use. choice.py picks the macros,
// which are the fields of Tiling in tiling.py. That file repeats the sizes worked out here.
//
//   group    The blocks that together serve BATCH sequences of one direction.
//   unit     One of the layer's HIDDEN hidden units. A block owns UNITS of them, and keeps their weights on the chip.
//   vector   What a step multiplies the recurrent weights by, one for each sequence. Forward it is h, and backward it
//            is the gates' gradients.
//   packet   16 bytes of a vector, which travel between blocks as one.
//   chunk    Four packets.
//   slot     The place of one packet among all the vectors of a group.
//   tile     16 rows of the weights.
//   item     One of the sequences that a thread runs the cell for.
//
// In each step a block multiplies its weights by the vectors (the product), updates its units (the cell), and sends its
// part of the next vectors to the rest of the group (the exchange).
#pragma once
#include "cells.cuh"

// How many values a unit has in the product's result, and in its vector.
constexpr int GATES_OUT = BACKWARD ? 1 : GATES;
constexpr int GATES_IN = BACKWARD ? GATES : 1;

constexpr int BLOCKS = ceil_div(HIDDEN, UNITS); // in a group

// A block's first CELL_WARPS warps only run the cell, so they can store its results while the other warps multiply. If
// CELL_WARPS is 0, every warp does both jobs.
constexpr int PRODUCT_THREADS = 32 * ROW_WARPS * DEPTH_WARPS;
constexpr int THREADS = 32 * CELL_WARPS + PRODUCT_THREADS;
constexpr int CELL_THREADS = CELL_WARPS ? 32 * CELL_WARPS : THREADS;
DEVICE u32 product_thread() { return threadIdx.x - 32 * CELL_WARPS; }

// Each gate starts a new packet of the vector.
constexpr int GATE_PACKETS = ceil_div(HIDDEN, PACKET_VALUES);
constexpr int PACKETS = GATES_IN * GATE_PACKETS;

// A warp's share of the product.
constexpr int WARP_TILES = ceil_div(GATES_OUT * UNITS, 16 * ROW_WARPS);
constexpr int WARP_CHUNKS = ceil_div(PACKETS, 4 * DEPTH_WARPS);

// Slots are ordered [chunks][BATCH][4 packets], so that what a warp reads at once is contiguous. Slots past the end of
// the vectors are unused, and hold zeros.
constexpr int SLOTS = DEPTH_WARPS * WARP_CHUNKS * BATCH * 4;
using Slot = long long; // with 64 bits, a constant added to a slot is folded into the load instruction
DEVICE int slot_of(u32 sequence, u32 packet) { return (packet / 4 * BATCH + sequence) * 4 + packet % 4; }
DEVICE bool is_used(u32 slot) { return SLOTS == PACKETS * BATCH || slot / (4 * BATCH) * 4 + slot % 4 < PACKETS; }

// Tells the compiler that a value is the same in all lanes, which makes branches on it cheaper.
DEVICE u32 uniform(u32 value) { return __shfl_sync(ALL_LANES, value, 0, 32); }

DEVICE int block_in_group() { return blockIdx.x % BLOCKS; }
DEVICE int group_index() { return blockIdx.x / BLOCKS; }

// In the cell, a thread has a pair of units. The block works on SIDE_BY_SIDE sequences at once, so each thread has
// ITEMS sequences to take in turn.
constexpr int PAIRS = UNITS / 2;
constexpr int PACKET_LANES = PACKET_VALUES / 2; // the neighbouring threads whose pairs make up one packet
constexpr int SIDE_BY_SIDE = smaller(CELL_THREADS / PAIRS, BATCH);
constexpr int ITEMS = ceil_div(BATCH, SIDE_BY_SIDE);
static_assert(UNITS % PACKET_VALUES == 0 && PAIRS <= CELL_THREADS);
