// How a layer's recurrence is spread over the GPU, and the terms that all the kernels use. choice.py picks the macros.
//
//   group    The blocks that together serve BATCH sequences of one direction.
//   unit     One of the layer's HIDDEN hidden units. A block owns UNITS of them.
//   vector   What a step multiplies the recurrent weights by, one for each sequence. Forward it is h, and backward it
//            is the gates' gradients.
//   packet   16 bytes of a vector.
//   item     One of the sequences that a thread runs the cell for.
//
// In each step a block multiplies its weights by the vectors (the product), updates its units (the cell), and sends its
// part of the next vectors to the rest of the group (the exchange).
#pragma once
#include "cells.cuh"

// How many values a unit has in the product's result, and in its vector.
constexpr int GATES_OUT = BACKWARD ? 1 : GATES;
constexpr int GATES_IN = BACKWARD ? GATES : 1;

// Each gate starts a new packet of the vector.
constexpr int GATE_PACKETS = ceil_div(HIDDEN, PACKET_VALUES);
constexpr int PACKETS = GATES_IN * GATE_PACKETS;

// When a thread starts to load a step's inputs. The earlier it does, the longer they take up its registers.
enum Loading { A_STEP_AHEAD, BEFORE_PRODUCT, AFTER_PRODUCT };

#if BULK
#include "tiling_bulk.cuh"
#else
#include "tiling_resident.cuh"
#endif

DEVICE int block_in_group() { return blockIdx.x % BLOCKS; }
DEVICE int group_index() { return blockIdx.x / BLOCKS; }

// In the cell, a thread has a pair of units. The block works on SIDE_BY_SIDE sequences at once, so each thread has
// ITEMS sequences to take in turn.
constexpr int PAIRS = UNITS / 2;
constexpr int PACKET_LANES = PACKET_VALUES / 2; // the neighbouring threads whose pairs make up one packet
constexpr int SIDE_BY_SIDE = smaller(CELL_THREADS / PAIRS, BATCH);
constexpr int ITEMS = ceil_div(BATCH, SIDE_BY_SIDE);
static_assert(UNITS % 2 == 0 && PAIRS <= CELL_THREADS);

// Within the block, and within the group.
DEVICE int own_pair() { return threadIdx.x % PAIRS; }
DEVICE int sequence_of_item(int item) { return threadIdx.x / PAIRS + item * SIDE_BY_SIDE; }

// A thread's part of a vector.
struct Part {
    Pair pairs[GATES_IN];
    int slots[GATES_IN];
    bool exists;
};
