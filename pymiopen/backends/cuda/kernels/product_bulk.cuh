// A step's product on Hopper's matrix instructions. It keeps in shared memory what fits of the weights, and streams the
// rest. It has the same names as product.cuh, for forward.cu and backward.cu.
#pragma once
#include "bulk_weights.cuh"
#include "exchange_bulk.cuh"

using Exchange = BulkExchange;

// A block's registers, divided unevenly. bulk_tiling.py repeats the multiplying threads' share.
constexpr int COPYING_REGISTERS = WARPGROUPS == 2 ? 40 : 32;
constexpr int MULTIPLYING_REGISTERS = WARPGROUPS == 2 ? 232 : 160;

// All of a thread's sums are read before its first cell runs, so that the reads overlap.
struct Sums {
    float2 values[ITEMS][GATES_OUT] = {};
    DEVICE float2 operator()(int item, int gate) const { return values[item][gate]; }
};

class CellsProduct {
    const WeightSource &source;
    VectorRing vectors = vector_ring();
    WeightRing weights = weight_ring();

    DEVICE void store(const MatrixSums &sums) const {
        const int row = PARTS == 1 ? first_panel_row() : own_panel() * PANEL_ROWS + first_panel_row();
        float *first = source.sums() + (own_part() * BATCH + threadIdx.x % 4 * 2) * SUM_STRIDE + row;
        FOR_UNROLLED (int eighth = 0; eighth < BATCH / 8; eighth++)
            FOR_UNROLLED (int column = 0; column < 2; column++) {
                const float2 rows = make_float2(sums.at(eighth, 0, column), sums.at(eighth, 1, column));
                *reinterpret_cast<float2 *>(first + (8 * eighth + column) * SUM_STRIDE) = rows;
            }
    }

    // A block without units has no sums of its own. It reads the last block's, and discards them.
    static DEVICE int first_own_row() { return min(block_in_group(), BLOCKS_WITH_UNITS - 1) * BLOCK_ROWS; }

    // Waits until all parts are summed of the panels that hold this block's units.
    DEVICE void await_parts(u32 round) const {
        if (threadIdx.x == 0) {
            count_up(source.summed(own_panel()));
            const int last_panel = (first_own_row() + BLOCK_ROWS - 1) / PANEL_ROWS;
            for (int panel = first_own_row() / PANEL_ROWS; panel <= last_panel; panel++)
                await_count(source.summed(panel), (round + 1) * PARTS);
        }
        sync_multipliers();
    }

  public:
    DEVICE CellsProduct(const WeightSource &source, int rounds) : source(source) {
        if (rounds <= 0) return;
        pack_weights(source);
        fence_for_copies();
        sync_with_weight_copier();
    }

    DEVICE void multiply(Exchange &, u32 round) {
        MatrixSums sums;
        FOR_ROLLED (u32 turn = 0; turn < SLICES; turn++) {
            const u32 slice = slice_in_turn(round, turn);
            const uint4 *from = is_held(slice) ? held_weights() + held_before(slice) * WEIGHT_PACKETS : weights.next_full();
            uint4 rows[SLICE_FRAGMENTS];
            FOR_UNROLLED (int i = 0; i < SLICE_FRAGMENTS; i++) rows[i] = from[i * CELL_THREADS + threadIdx.x];
            sums.add(rows, vectors.next_full());
            vectors.used();
            if (!is_held(slice)) weights.used();
        }
        if (PARTS == 1) sync_multipliers(); // the sums will overwrite the vectors
        store(sums);
    }

    // The result of `multiply`. A negative round had no product.
    DEVICE Sums sums(int round) const {
        Sums sums;
        if (round < 0) return sums;
        sync_multipliers();
        if (PARTS > 1) await_parts(round);
        const float *first = source.sums() + (PARTS == 1 ? 0 : first_own_row()) + 2 * own_pair();
        FOR_UNROLLED (int part = 0; part < PARTS; part++)
            FOR_UNROLLED (int i = 0; i < ITEMS; i++)
                FOR_UNROLLED (int gate = 0; gate < GATES_OUT; gate++) {
                    const int sequence = min(sequence_of_item(i), BATCH - 1);
                    const float *from = first + (part * BATCH + sequence) * SUM_STRIDE + gate * UNITS;
                    const float2 more = *reinterpret_cast<const float2 *>(from);
                    float2 &total = sums.values[i][gate];
                    total = part ? make_float2(total.x + more.x, total.y + more.y) : more;
                }
        return sums;
    }
};

// The whole work of one warp. The weights depend on no other block, so it runs ahead into the next round.
DEVICE void copy_weights(const WeightSource &source, int rounds) {
    if (rounds <= 0) return;
    sync_with_weight_copier();
    if (threadIdx.x % 32 != 0 || HELD_SLICES == SLICES) return;
    WeightRing ring = weight_ring();
    FOR_ROLLED (int round = 0; round < rounds; round++)
        FOR_ROLLED (u32 turn = 0; turn < SLICES; turn++) {
            const u32 slice = slice_in_turn(round, turn);
            if (!is_held(slice)) ring.copy_in(source.streamed() + (slice - held_before(slice)) * WEIGHT_PACKETS);
        }
}

// The whole kernel, for the warpgroup that does not run the cell.
DEVICE void work_without_cell(Exchange &exchange, const WeightSource &source, int rounds) {
    lower_registers<COPYING_REGISTERS>();
    const u32 warp = uniform(threadIdx.x - CELL_THREADS) / 32;
    if (warp == 0) exchange.copy_vectors(source.published(), rounds);
    if (warp == 1) copy_weights(source, rounds);
}

DEVICE void begin_work_with_cell() { raise_registers<MULTIPLYING_REGISTERS>(); }
