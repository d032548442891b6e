// How a bulk tiling's sums get from the threads that multiplied to those that run the cell.
//
// Those that stay within their block pass through shared memory. The others pass through global memory, where each pair
// of sums gives up its lowest mantissa bit as a ready flag, as in mailbox.cuh. It is 1 in even rounds, and 0 in odd
// ones.
#pragma once
#include "bulk_weights.cuh"

// All of a thread's sums are read before its first cell runs, so that the reads overlap.
struct Sums {
    float2 values[ITEMS][GATES_OUT] = {};
    DEVICE float2 operator()(int item, int gate) const { return values[item][gate]; }
};

class SumPassage {
    static constexpr int FIRST_GLOBAL_PART = KEEPS_OWN_SUMS ? 1 : 0; // counted on from the block's own part
    static constexpr int PART_PAIRS = BATCH * GLOBAL_SUM_STRIDE / 2;
    u64 *const global;

    static DEVICE u64 *shared() { return reinterpret_cast<u64 *>(shared_memory()); }
    static DEVICE u32 flag(u32 round) { return ~round % 2; }
    DEVICE u64 *own_global_rows() const {
        return global + own_part() * PART_PAIRS + (own_panel() * PANEL_ROWS + first_panel_row()) / 2;
    }

    // Calls `store(address, eighth, column)` for each of a multiplying thread's pairs. `rows` is for sequence 0.
    template <int STRIDE, class Store> static DEVICE void for_own_pairs(u64 *rows, Store store) {
        u64 *first = rows + threadIdx.x % 4 * STRIDE;
        FOR_UNROLLED (int eighth = 0; eighth < BATCH / 8; eighth++)
            FOR_UNROLLED (int column = 0; column < 2; column++)
                store(first + (8 * eighth + column) * STRIDE / 2, eighth, column);
    }

    // Calls `load(address, item, gate)` for each pair that a thread's cells need. `rows` is the block's, for sequence
    // 0. An item beyond the batch reads the last sequence. The others lie at constant distances, which saves registers.
    template <int STRIDE, class Load> static DEVICE void for_needed_pairs(const u64 *rows, Load load) {
        const u64 *first = rows + own_pair();
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            const bool all_have_it = (CELL_THREADS - 1) / PAIRS + i * SIDE_BY_SIDE < BATCH;
            const u64 *own = all_have_it ? first + sequence_of_item(0) * (STRIDE / 2) + i * SIDE_BY_SIDE * STRIDE / 2
                                         : first + min(sequence_of_item(i), BATCH - 1) * (STRIDE / 2);
            FOR_UNROLLED (int gate = 0; gate < GATES_OUT; gate++) load(own + gate * PAIRS, i, gate);
        }
    }

    // Adds up the parts in global memory. Returns whether they all had this round's flag.
    DEVICE bool read_global(Sums &sums, u32 round) const {
        const u64 *rows = global + block_in_group() * BLOCK_ROWS / 2;
        u32 stale = 0;
        FOR_UNROLLED (int turn = FIRST_GLOBAL_PART; turn < PARTS; turn++) {
            const int part = KEEPS_OWN_SUMS ? (own_part() + turn) % PARTS : turn;
            for_needed_pairs<GLOBAL_SUM_STRIDE>(rows + part * PART_PAIRS, [&](const u64 *from, int item, int gate) {
                float2 more = __builtin_bit_cast(float2, load_from_any(from));
                more.x = __uint_as_float(__float_as_uint(more.x) ^ flag(round));
                stale |= __float_as_uint(more.x);
                float2 &total = sums.values[item][gate];
                total = turn > FIRST_GLOBAL_PART ? make_float2(total.x + more.x, total.y + more.y) : more;
            });
        }
        return stale % 2 == 0;
    }

  public:
    DEVICE explicit SumPassage(const WeightSource &source) : global(source.sums()) {}

    // Must come before the block first publishes, since other blocks may look for its sums from then on.
    DEVICE void clear_flags() const {
        if (PARTS > 1) for_own_pairs<GLOBAL_SUM_STRIDE>(own_global_rows(), [](u64 *to, int, int) { *to = 0; });
    }

    DEVICE void send(const MatrixSums &sums, u32 round) const {
        auto bits = [&](int eighth, int column) {
            return __builtin_bit_cast(u64, make_float2(sums.at(eighth, 0, column), sums.at(eighth, 1, column)));
        };
        if (KEEPS_OWN_SUMS) sync_multipliers(); // the sums will overwrite the vectors
        if (PARTS == 1 || (KEEPS_OWN_SUMS && first_panel_row() / BLOCK_ROWS == own_part())) {
            for_own_pairs<SHARED_SUM_STRIDE>(shared() + first_panel_row() % BLOCK_ROWS / 2,
                                             [&](u64 *to, int eighth, int column) { *to = bits(eighth, column); });
            fence_shared_memory(); // the next copies will overwrite them
        } else {
            for_own_pairs<GLOBAL_SUM_STRIDE>(own_global_rows(), [&](u64 *to, int eighth, int column) {
                store_for_all(to, (bits(eighth, column) & ~1ull) | flag(round));
            });
        }
    }

    DEVICE Sums receive(u32 round) const {
        if (KEEPS_OWN_SUMS) sync_multipliers();
        Sums sums;
        const bool reads_global = PARTS > 1 && (BLOCKS_WITH_UNITS == BLOCKS || block_in_group() < BLOCKS_WITH_UNITS);
        for (int tries = 0; reads_global && !read_global(sums, round);)
            if (++tries == PATIENCE) give_up();
        if (!KEEPS_OWN_SUMS) return sums;
        for_needed_pairs<SHARED_SUM_STRIDE>(shared(), [&](const u64 *from, int item, int gate) {
            const float2 own = __builtin_bit_cast(float2, *from);
            float2 &total = sums.values[item][gate];
            total = PARTS > 1 ? make_float2(total.x + own.x, total.y + own.y) : own;
        });
        return sums;
    }
};
