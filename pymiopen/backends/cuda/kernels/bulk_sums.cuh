// How a bulk tiling's sums get from the threads that multiplied to those that run the cell.
//
// With a single part they pass through shared memory. With several they pass through global memory, where each pair of
// sums gives up its lowest mantissa bit as a ready flag, as in mailbox.cuh. It is 1 in even rounds, and 0 in odd ones.
#pragma once
#include "bulk_weights.cuh"

// All of a thread's sums are read before its first cell runs, so that the reads overlap.
struct Sums {
    float2 values[ITEMS][GATES_OUT] = {};
    DEVICE float2 operator()(int item, int gate) const { return values[item][gate]; }
};

class SumPassage {
    u64 *const pairs; // [PARTS][BATCH][SUM_STRIDE / 2]

    static DEVICE u32 flag(u32 round) { return ~round % 2; }

    // Calls `store(address, eighth, column)` for each of a multiplying thread's pairs.
    template <class Store> DEVICE void for_own_pairs(Store store) const {
        const int row = PARTS == 1 ? first_panel_row() : own_panel() * PANEL_ROWS + first_panel_row();
        u64 *first = pairs + ((own_part() * BATCH + threadIdx.x % 4 * 2) * SUM_STRIDE + row) / 2;
        FOR_UNROLLED (int eighth = 0; eighth < BATCH / 8; eighth++)
            FOR_UNROLLED (int column = 0; column < 2; column++)
                store(first + (8 * eighth + column) * SUM_STRIDE / 2, eighth, column);
    }

    // Returns whether they all had this round's flag.
    DEVICE bool read(Sums &sums, u32 round) const {
        // A block without units has no sums of its own. It reads the last block's, and discards them.
        const int first_row = PARTS == 1 ? 0 : min(block_in_group(), BLOCKS_WITH_UNITS - 1) * BLOCK_ROWS;
        const u64 *first = pairs + first_row / 2 + own_pair();
        u32 stale = 0;
        FOR_UNROLLED (int part = 0; part < PARTS; part++)
            FOR_UNROLLED (int i = 0; i < ITEMS; i++)
                FOR_UNROLLED (int gate = 0; gate < GATES_OUT; gate++) {
                    const int sequence = min(sequence_of_item(i), BATCH - 1);
                    const u64 *from = first + ((part * BATCH + sequence) * SUM_STRIDE + gate * UNITS) / 2;
                    const u64 bits = PARTS == 1 ? *from : load_from_any(from) ^ flag(round);
                    stale |= u32(bits);
                    const float2 more = __builtin_bit_cast(float2, bits);
                    float2 &total = sums.values[i][gate];
                    total = part ? make_float2(total.x + more.x, total.y + more.y) : more;
                }
        return PARTS == 1 || stale % 2 == 0;
    }

  public:
    DEVICE explicit SumPassage(const WeightSource &source) : pairs(source.sums()) {}

    // Must come before the block first publishes, since other blocks may look for its sums from then on.
    DEVICE void clear_flags() const {
        if (PARTS > 1) for_own_pairs([](u64 *to, int, int) { *to = 0; });
    }

    DEVICE void send(const MatrixSums &sums, u32 round) const {
        if (PARTS == 1) sync_multipliers(); // the sums will overwrite the vectors
        for_own_pairs([&](u64 *to, int eighth, int column) {
            const u64 bits = __builtin_bit_cast(u64, make_float2(sums.at(eighth, 0, column), sums.at(eighth, 1, column)));
            if (PARTS == 1) *to = bits;
            else store_for_all(to, (bits & ~1ull) | flag(round));
        });
    }

    DEVICE Sums receive(u32 round) const {
        if (PARTS == 1) sync_multipliers();
        Sums sums;
        for (int tries = 0; !read(sums, round);)
            if (++tries == PATIENCE) give_up();
        return sums;
    }
};
