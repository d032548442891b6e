// Products on Hopper's matrix instructions: each warpgroup multiplies 64 rows by COLUMNS columns, a slice at a time.
//
// A slice is 128 bytes of the depth of every row or column. The rows come from registers, as fragments, and the columns
// from shared memory.
//
// Tensor cores read only 11 significant bits of an fp32 value (TF32). So for full precision a value is split into its
// `head`, which is the value rounded to those bits, and the rest. One TF32 product multiplies the heads. What it lacks
// is each value times the other's rest. That is 2,000 times smaller, so bf16 is precise enough for it, and has the same
// range. A `correction` holds a value and its rest as two bf16 numbers, so one bf16 product gives both terms.
#pragma once
#include "numbers.cuh"
#include "ptx_hopper.cuh"

constexpr int SLICE_PACKETS = 8;
constexpr int SLICE_VALUES = SLICE_PACKETS * PACKET_VALUES;
constexpr int SLICE_FRAGMENTS = 4; // that a thread holds; each is for one instruction
constexpr int WARPGROUP_THREADS = 128;
constexpr int WARPGROUP_ROWS = 64;

// A slice of the columns holds their heads, and then any corrections.
constexpr int CORRECTIONS_AT = COLUMNS * SLICE_PACKETS;
constexpr int COLUMN_PACKETS = IS_FULL_FP32 ? 2 * CORRECTIONS_AT : CORRECTIONS_AT;

// Where a packet lies in a slice. The hardware wants each line's packets shuffled thus, which avoids bank conflicts.
DEVICE u32 swizzled(u32 line, u32 packet) { return line * SLICE_PACKETS + (packet ^ line % 8); }

enum Side { ROW_SIDE, COLUMN_SIDE };

// Leaves the head in `word`, and returns the correction. An infinity or NaN has none, so it acts through its head alone.
template <Side SIDE> DEVICE u32 split(u32 &word) {
    const float value = __uint_as_float(word);
    word = nudged(word) & TF32_BITS;
    const float rest = value - __uint_as_float(word);
    const u32 correction = SIDE == ROW_SIDE ? pack_bf16_finite(value, rest) : pack_bf16_finite(rest, value);
    return rest == rest ? correction : 0;
}

template <Side SIDE> DEVICE uint4 split(uint4 &words) {
    return make_uint4(split<SIDE>(words.x), split<SIDE>(words.y), split<SIDE>(words.z), split<SIDE>(words.w));
}

DEVICE void matrix_product(Float32, float (&sums)[MOST_SUMS], uint4 rows, const uint4 *columns, bool adds) {
    matrix_tf32(sums, rows, columns, adds);
}
DEVICE void matrix_product(Float16, float (&sums)[MOST_SUMS], uint4 rows, const uint4 *columns, bool adds) {
    matrix_f16(sums, rows, columns, adds);
}
DEVICE void matrix_product(Bfloat16, float (&sums)[MOST_SUMS], uint4 rows, const uint4 *columns, bool adds) {
    matrix_bf16(sums, rows, columns, adds);
}

// A thread's part of a warpgroup's sums. Lane 4g + t has its warp's rows g and g + 8, in columns 2t and 2t + 1 of every
// eight.
class MatrixSums {
    float totals[MOST_SUMS] = {};

    // Tensor cores round their sums towards zero, and over a long sum that error would pile up. So they sum only one
    // slice, its small terms first, and ordinary additions take it from there.
    DEVICE void add_in_full(uint4 (&rows)[SLICE_FRAGMENTS], const uint4 *columns) {
        uint4 corrections[SLICE_FRAGMENTS];
        FOR_UNROLLED (int i = 0; i < SLICE_FRAGMENTS; i++) {
            corrections[i] = split<ROW_SIDE>(rows[i]);
            settle(corrections[i]);
            settle(rows[i]);
        }
        float sums[MOST_SUMS];
        begin_matrix_products(sums);
        FOR_UNROLLED (int i = 0; i < SLICE_FRAGMENTS; i++)
            matrix_bf16(sums, corrections[i], columns + CORRECTIONS_AT + 2 * i, i > 0);
        FOR_UNROLLED (int i = 0; i < SLICE_FRAGMENTS; i++) matrix_tf32(sums, rows[i], columns + 2 * i, true);
        finish_matrix_products(sums);
        FOR_UNROLLED (int i = 0; i < COLUMNS / 2; i++) totals[i] += sums[i];
    }

  public:
    // Adds the product of one slice. Fragment i has words t and t + 4 of the slice's i-th 32 bytes, in this order:
    // row g, row g + 8, row g, row g + 8.
    DEVICE void add(uint4 (&rows)[SLICE_FRAGMENTS], const uint4 *columns) {
        if constexpr (IS_FULL_FP32) {
            add_in_full(rows, columns);
        } else {
            begin_matrix_products(totals);
            FOR_UNROLLED (int i = 0; i < SLICE_FRAGMENTS; i++)
                matrix_product(Number(), totals, rows[i], columns + 2 * i, true);
            finish_matrix_products(totals);
        }
    }

    // `eighth` counts the columns in eights. `row` and `column` are 0 or 1.
    DEVICE float at(int eighth, int row, int column) const { return totals[4 * eighth + 2 * row + column]; }
};
