// A thread's share of the recurrent weights, held on the chip for all the steps.
//
// The warps split the rows ROW_WARPS ways, and the columns (the depth) DEPTH_WARPS ways. Within a warp, each four
// neighbouring lanes hold one pair of rows of every tile. Each of the four, a `quarter`, has the columns that match one
// packet of every chunk.
//
// The weights are held in fragments of 16 bytes. A fragment has half a packet's columns of both rows, as four words:
// first row, second row, first row, second row.
#pragma once
#include "exchange.cuh"

constexpr int FRAGMENTS = 2 * WARP_TILES * WARP_CHUNKS;
constexpr int SUM_STRIDE = 16 * ROW_WARPS * WARP_TILES + 4; // the 4 extra floats avoid bank conflicts

// Which rows, slots and sums are a thread's. Tiles and chunks count within its warp.
struct Share {
    const int row_pair = threadIdx.x % 32 / 4;
    const int quarter = threadIdx.x % 4;
    const int row_warp = product_thread() / 32 % ROW_WARPS;
    const int depth_warp = product_thread() / 32 / ROW_WARPS;

    DEVICE int first_row(int tile) const { return (row_warp * WARP_TILES + tile) * 16 + 2 * row_pair; }
    DEVICE Slot slot(int sequence, int chunk) const {
        return Slot((depth_warp * WARP_CHUNKS * BATCH + sequence) * 4 + quarter) + chunk * BATCH * 4;
    }
    DEVICE bool has_packet(int chunk) const {
        // The first test is settled at compile time, which spares most chunks the second.
        const bool all_have_it = ((DEPTH_WARPS - 1) * WARP_CHUNKS + chunk + 1) * 4 <= PACKETS;
        return all_have_it || (depth_warp * WARP_CHUNKS + chunk) * 4 + quarter < PACKETS;
    }
    DEVICE int sum_index(int sequence, int tile) const {
        return (depth_warp * BATCH + sequence) * SUM_STRIDE + first_row(tile);
    }
};

class Weights : public Share {
    // SHARED_FRAGMENTS of the fragments do not fit in registers, and overflow to shared memory. They are picked at even
    // intervals, which spreads their reads over the product.
    uint4 held[FRAGMENTS - SHARED_FRAGMENTS];
    uint4 *overflow;

    static DEVICE int shared_before(int index) { return index * SHARED_FRAGMENTS / FRAGMENTS; }
    static DEVICE bool is_shared(int index) { return shared_before(index + 1) > shared_before(index); }
    DEVICE uint4 &at(int index) {
        return is_shared(index) ? overflow[shared_before(index) * PRODUCT_THREADS] : held[index - shared_before(index)];
    }

    DEVICE uint4 read(const uint4 *all, int chunk, int tile, int half) const {
        constexpr int ROW_PAIRS = ceil_div(HIDDEN, 2);
        constexpr int CHUNKS = ceil_div(PACKETS, 4);
        // Whether the tiles cover the matrix exactly, with no rows to spare.
        constexpr bool IS_WHOLE = GATES_OUT * UNITS == 16 * ROW_WARPS * WARP_TILES && HIDDEN % UNITS == 0;
        const int gate = first_row(tile) / UNITS;
        const int unit = block_in_group() * UNITS + first_row(tile) % UNITS;
        const u64 rows = (blockIdx.y * GATES_OUT + gate) * ROW_PAIRS + unit / 2;
        const uint4 *first = all + (rows * CHUNKS + depth_warp * WARP_CHUNKS) * 8 + quarter;
        const bool exists = (IS_WHOLE || (gate < GATES_OUT && unit < HIDDEN)) && has_packet(chunk);
        const uint4 fragment = exists ? first[chunk * 8 + half * 4] : make_uint4(0, 0, 0, 0);
        return TF32 && TENSOR_CORES ? nudged(fragment) : fragment;
    }

  public:
    static constexpr int SHARED_PACKETS = SHARED_FRAGMENTS * PRODUCT_THREADS;

    // `all` is [DIRECTIONS][GATES_OUT][pairs of rows][chunks][2 halves][4 quarters], from helpers.cu. It is null if
    // the kernel will run no product.
    DEVICE Weights(uint4 *memory, const uint4 *all) : overflow(memory + product_thread()) {
        if (!all) return;
        // Load the overflow first. It passes through registers, which are still free at that point.
        FOR_UNROLLED (int turn = 0; turn < 2; turn++) {
            FOR_UNROLLED (int i = 0; i < FRAGMENTS; i++) {
                if (is_shared(i) == (turn == 0)) at(i) = read(all, i / 2 / WARP_TILES, i / 2 % WARP_TILES, i % 2);
            }
        }
    }
    DEVICE uint4 fragment(int chunk, int tile, int half) { return at((chunk * WARP_TILES + tile) * 2 + half); }
};
