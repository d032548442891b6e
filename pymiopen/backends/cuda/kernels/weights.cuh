// A thread's share of the recurrent weights, held on the chip for all the steps.
//
// The warps split the rows ROW_WARPS ways and the depth DEPTH_WARPS ways. In a warp, lanes 4g to 4g+3 hold rows 2g and
// 2g+1 of each tile, and one packet of each chunk apiece. A fragment is half a packet of both rows, word by word in
// turn.
#pragma once
#include "exchange.cuh"

constexpr int FRAGMENTS = 2 * WARP_TILES * WARP_CHUNKS;
constexpr int SUM_STRIDE = 16 * ROW_WARPS * WARP_TILES + 4; // free of bank conflicts

// Which rows, slots and sums are a thread's. Tiles and chunks count within its warp.
struct Share {
    const int row_pair = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
    const int row_warp = product_thread() / 32 % ROW_WARPS, depth_warp = product_thread() / 32 / ROW_WARPS;

    DEVICE int first_row(int tile) const { return (row_warp * WARP_TILES + tile) * 16 + 2 * row_pair; }
    DEVICE Slot slot(int sequence, int chunk) const {
        return Slot((depth_warp * WARP_CHUNKS * BATCH + sequence) * 4 + quarter) + chunk * BATCH * 4;
    }
    DEVICE bool has_packet(int chunk) const {
        const bool all_have_it = ((DEPTH_WARPS - 1) * WARP_CHUNKS + chunk + 1) * 4 <= PACKETS;
        return all_have_it || (depth_warp * WARP_CHUNKS + chunk) * 4 + quarter < PACKETS;
    }
    DEVICE int sum_index(int sequence, int tile) const {
        return (depth_warp * BATCH + sequence) * SUM_STRIDE + first_row(tile);
    }
};

class Weights : public Share {
    // SHARED_FRAGMENTS of them, evenly spread, do not fit in registers.
    uint4 held[FRAGMENTS - SHARED_FRAGMENTS];
    uint4 *overflow;

    static DEVICE int shared_before(int index) { return index * SHARED_FRAGMENTS / FRAGMENTS; }
    static DEVICE bool is_shared(int index) { return shared_before(index + 1) > shared_before(index); }
    DEVICE uint4 &at(int index) {
        return is_shared(index) ? overflow[shared_before(index) * PRODUCT_THREADS] : held[index - shared_before(index)];
    }

    DEVICE uint4 read(const uint4 *all, int chunk, int tile, int half) const {
        constexpr int ROW_PAIRS = ceil_div(HIDDEN, 2), CHUNKS = ceil_div(PACKETS, 4);
        constexpr bool IS_WHOLE = GATES_OUT * UNITS == 16 * ROW_WARPS * WARP_TILES && HIDDEN % UNITS == 0;
        const int gate = first_row(tile) / UNITS, unit = block_in_group() * UNITS + first_row(tile) % UNITS;
        const u64 rows = (blockIdx.y * GATES_OUT + gate) * ROW_PAIRS + unit / 2;
        const uint4 *first = all + (rows * CHUNKS + depth_warp * WARP_CHUNKS) * 8 + quarter;
        const bool exists = (IS_WHOLE || (gate < GATES_OUT && unit < HIDDEN)) && has_packet(chunk);
        return exists ? first[chunk * 8 + half * 4] : make_uint4(0, 0, 0, 0);
    }

  public:
    static constexpr int SHARED_PACKETS = SHARED_FRAGMENTS * PRODUCT_THREADS;

    // `all` is [DIRECTIONS][GATES_OUT][pairs of rows][chunks][2 halves][4 quarters], from pack_weights; or null.
    DEVICE Weights(uint4 *memory, const uint4 *all) : overflow(memory + product_thread()) {
        if (!all) return;
        // Those for shared memory come first, while they can pass through empty registers.
        FOR_UNROLLED (int turn = 0; turn < 2; turn++) {
            FOR_UNROLLED (int i = 0; i < FRAGMENTS; i++) {
                if (is_shared(i) == (turn == 0)) at(i) = read(all, i / 2 / WARP_TILES, i / 2 % WARP_TILES, i % 2);
            }
        }
    }
    DEVICE uint4 fragment(int chunk, int tile, int half) { return at((chunk * WARP_TILES + tile) * 2 + half); }
};
