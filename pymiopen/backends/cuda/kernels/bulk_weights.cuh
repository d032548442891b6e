// At its start, a block of a bulk tiling rearranges its share of the weights into fragments.
//
// A slice is [SLICE_FRAGMENTS][CELL_THREADS]. A thread's two rows are neighbours, so that it can store their sums as a
// pair. Rows and columns beyond the matrix are zeros.
#pragma once
#include "bulk_memory.cuh"

DEVICE int first_panel_row() { return threadIdx.x / 4 * 2; }

class WeightReader {
    static constexpr int WORD_VALUES = 4 / sizeof(Value);
    static constexpr u32 GATE_VALUES = GATE_PACKETS * PACKET_VALUES; // of a vector, with its padding
    const Value *matrix;
    u32 gate, unit; // of the first row

    // `column` counts along a vector. The backward pass multiplies by the transposed matrix.
    DEVICE const Value *address(int second, u32 column) const {
        const u32 column_gate = column / GATE_VALUES;
        const u32 column_unit = column % GATE_VALUES;
        if (gate >= GATES_OUT || unit + second >= HIDDEN || column_gate >= GATES_IN || column_unit >= HIDDEN)
            return nullptr;
        if (BACKWARD) return matrix + u64(column_gate * HIDDEN + column_unit) * HIDDEN + unit + second;
        return matrix + u64(gate * HIDDEN + unit + second) * HIDDEN + column_unit;
    }
    DEVICE u32 value(int second, u32 column) const {
        const Value *from = address(second, column);
        return from ? *from : 0;
    }

  public:
    DEVICE explicit WeightReader(const Value *matrix) : matrix(matrix) {
        const u32 row = own_panel() * PANEL_ROWS + first_panel_row();
        gate = row % BLOCK_ROWS / UNITS;
        unit = row / BLOCK_ROWS * UNITS + row % BLOCK_ROWS % UNITS;
    }

    // Whether two neighbouring 16-bit values can be read as one word.
    DEVICE bool has_aligned_pairs() const { return !IS_WIDE && HIDDEN % 2 == 0 && u64(matrix) % 4 == 0; }

    // One word of each of the thread's two rows.
    template <bool IN_PAIRS> DEVICE void read(u32 &first, u32 &second, u32 word) const {
        const u32 column = word * WORD_VALUES;
        auto pair = [&](int row, u32 own_column) {
            const Value *from = address(row, own_column);
            return from ? *reinterpret_cast<const u32 *>(from) : 0;
        };
        if (IS_WIDE) {
            first = value(0, column);
            second = value(1, column);
        } else if (!IN_PAIRS) {
            first = value(0, column) | value(0, column + 1) << 16;
            second = value(1, column) | value(1, column + 1) << 16;
        } else if (BACKWARD) { // here a pair in memory is one column of both rows
            const u32 left = pair(0, column);
            const u32 right = pair(0, column + 1);
            first = (left & 0xFFFF) | right << 16;
            second = left >> 16 | (right & 0xFFFF0000);
        } else {
            first = pair(0, column);
            second = pair(1, column);
        }
    }
};

template <bool IN_PAIRS> DEVICE void pack_slices(const WeightReader &reader, uint4 *streamed) {
    constexpr int AT_ONCE = IN_PAIRS || IS_WIDE ? 4 : 1; // slices whose reads are in flight together
    FOR_ROLLED (u32 first = 0; first < SLICES; first += AT_ONCE) {
        uint4 fragments[AT_ONCE][SLICE_FRAGMENTS];
        FOR_UNROLLED (int i = 0; i < AT_ONCE * SLICE_FRAGMENTS; i++) {
            const u32 word = ((own_part() * SLICES + first) * SLICE_FRAGMENTS + i) * 8 + threadIdx.x % 4;
            uint4 &fragment = fragments[i / SLICE_FRAGMENTS][i % SLICE_FRAGMENTS];
            reader.read<IN_PAIRS>(fragment.x, fragment.y, word);
            reader.read<IN_PAIRS>(fragment.z, fragment.w, word + 4);
        }
        FOR_UNROLLED (int i = 0; i < AT_ONCE; i++) {
            const u32 slice = first + i;
            if (slice >= SLICES) break;
            uint4 *to = is_held(slice) ? held_weights() + held_before(slice) * WEIGHT_PACKETS
                                       : streamed + (slice - held_before(slice)) * WEIGHT_PACKETS;
            FOR_UNROLLED (int k = 0; k < SLICE_FRAGMENTS; k++)
                to[k * CELL_THREADS + threadIdx.x] = TF32 ? nudged(fragments[i][k]) : fragments[i][k];
        }
    }
}

DEVICE void pack_weights(const WeightSource &source) {
    const WeightReader reader(source.matrices[DIRECTIONS == 2 ? blockIdx.y : 0]);
    if (reader.has_aligned_pairs()) pack_slices<true>(reader, source.streamed());
    else pack_slices<false>(reader, source.streamed());
}
