// A step's product on Hopper's matrix instructions. It keeps on the chip what fits of the weights, and streams the
// rest. It has the same names as product.cuh, for forward.cu and backward.cu.
#pragma once
#include "bulk_sums.cuh"
#include "exchange_bulk.cuh"

using Exchange = BulkExchange;

// A block's registers, divided unevenly. registers.py repeats the multiplying threads' share.
constexpr int COPYING_REGISTERS = WARPGROUPS == 2 ? 40 : 32;
constexpr int MULTIPLYING_REGISTERS = WARPGROUPS == 2 ? 232 : 160;

class CellsProduct {
    SharedMemory shared;
    RegisterSlices in_registers;
    const SumPassage passage;

    DEVICE void free_slice(u32 slice) {
        shared.vectors.free_oldest();
        if (!is_held(slice)) shared.weights.free_oldest();
    }

  public:
    DEVICE CellsProduct(const WeightSource &source, int rounds) : passage(source) {
        if (rounds <= 0) return;
        passage.clear_flags();
        pack_weights(source, shared, in_registers);
        fence_global_memory();
        fence_shared_memory();
        sync_with_weight_copier();
    }

    DEVICE void multiply(Exchange &, u32 round) {
        MatrixSums sums;
        shared.vectors.rewind();
        shared.weights.rewind();
        FOR_UNROLLED (int slice = 0; slice < REGISTER_SLICES; slice++) {
            sums.add(in_registers.slices[slice], shared.vectors.take());
            if (slice > 0) shared.vectors.free_oldest();
        }
        FOR_SLICES (int slice = 0; slice < OTHER_SLICES; slice++) {
            const uint4 *rows =
                is_held(slice) ? shared.held + held_before(slice) * WEIGHT_PACKETS : shared.weights.take();
            sums.add(rows, shared.vectors.take());
            if (!sums.LAGS) free_slice(slice);
            else if (slice > 0) free_slice(slice - 1);
            else if (REGISTER_SLICES) shared.vectors.free_oldest();
        }
        sums.finish();
        if (sums.LAGS) free_slice(OTHER_SLICES - 1);
        passage.send(sums, round);
    }

    // The result of `multiply`. A negative round had no product.
    DEVICE Sums sums(int round) const { return round < 0 ? Sums() : passage.receive(round); }
};

// The whole work of one warp. The weights depend on no other block, so it runs ahead into the next round.
DEVICE void copy_weights(const WeightSource &source, int rounds) {
    if (rounds <= 0) return;
    sync_with_weight_copier();
    WeightRing ring = SharedMemory().weights;
    if (threadIdx.x % 32 != 0 || HELD_SLICES == OTHER_SLICES) return;
    const uint4 *streamed = source.streamed();
    FOR_ROLLED (int round = 0; round < rounds; round++) {
        ring.rewind();
        FOR_ROLLED (int slice = 0; slice < OTHER_SLICES - HELD_SLICES; slice++)
            ring.copy_in(streamed + slice * WEIGHT_PACKETS);
    }
}

// The whole kernel, for the warpgroup that does not run the cell.
DEVICE void work_without_cell(Exchange &exchange, const WeightSource &source, int rounds) {
    lower_registers<COPYING_REGISTERS>();
    const u32 warp = uniform(threadIdx.x - CELL_THREADS) / 32;
    if (warp == 0 && threadIdx.x % 32 == 0) exchange.copy_vectors(source.published(), rounds);
    if (warp == 1) copy_weights(source, rounds);
}

DEVICE void begin_work_with_cell() { raise_registers<MULTIPLYING_REGISTERS>(); }
