// How a layer's recurrence is spread over the GPU. choice.py picks the macros, and tiling.py repeats the sizes.
//
// A group of blocks serves BATCH sequences of one direction. Each block owns UNITS hidden units, and keeps their
// recurrent weights on the chip. In a step it multiplies them by a vector for each sequence, runs the cell on its
// units, and publishes its part of the next vectors to the group. Forward, a vector is h; backward, the gates'
// gradients.
//
// Vectors travel in packets of 16 bytes. Four packets are a chunk, and 16 rows of weights are a tile.
#pragma once
#include "cells.cuh"

constexpr int GATES_OUT = BACKWARD ? 1 : GATES, GATES_IN = BACKWARD ? GATES : 1; // of the product
constexpr int BLOCKS = ceil_div(HIDDEN, UNITS);

// The first CELL_WARPS run the cell, and store its results while the rest multiply. With none, all warps do both.
constexpr int PRODUCT_THREADS = 32 * ROW_WARPS * DEPTH_WARPS, THREADS = 32 * CELL_WARPS + PRODUCT_THREADS;
constexpr int CELL_THREADS = CELL_WARPS ? 32 * CELL_WARPS : THREADS;
DEVICE u32 product_thread() { return threadIdx.x - 32 * CELL_WARPS; }

// Each gate starts a new packet of the vector.
constexpr int GATE_PACKETS = ceil_div(HIDDEN, PACKET_VALUES), PACKETS = GATES_IN * GATE_PACKETS;
constexpr int WARP_TILES = ceil_div(GATES_OUT * UNITS, 16 * ROW_WARPS),
              WARP_CHUNKS = ceil_div(PACKETS, 4 * DEPTH_WARPS);

// A group's vectors lie chunk by chunk, so that what a warp reads at once is contiguous. Slots past the end hold zeros.
constexpr int SLOTS = DEPTH_WARPS * WARP_CHUNKS * BATCH * 4;
using Slot = long long; // so that a constant added to one goes into the instruction that loads it
DEVICE int slot_of(u32 sequence, u32 packet) { return (packet / 4 * BATCH + sequence) * 4 + packet % 4; }
DEVICE bool is_used(u32 slot) { return SLOTS == PACKETS * BATCH || slot / (4 * BATCH) * 4 + slot % 4 < PACKETS; }

// Tells the compiler that a value is the same in all lanes, which makes branches on it cheaper.
DEVICE u32 uniform(u32 value) { return __shfl_sync(~0u, value, 0, 32); }

DEVICE int block_in_group() { return blockIdx.x % BLOCKS; }
DEVICE int group_index() { return blockIdx.x / BLOCKS; }

// In the cell, a thread has a pair of units, for ITEMS sequences.
constexpr int PAIRS = UNITS / 2, PACKET_LANES = PACKET_VALUES / 2;
constexpr int SIDE_BY_SIDE = smaller(CELL_THREADS / PAIRS, BATCH), ITEMS = ceil_div(BATCH, SIDE_BY_SIDE);
static_assert(UNITS % PACKET_VALUES == 0 && PAIRS <= CELL_THREADS);
