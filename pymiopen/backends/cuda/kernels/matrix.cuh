// Products on Hopper's matrix instructions: each warpgroup multiplies 64 rows by COLUMNS columns, a slice at a time.
//
// A slice is 128 bytes of the depth of every row or column, in shared memory. A `line` is a row or a column.
//
// Tensor cores read only 11 significant bits of an fp32 value (TF32). So for full precision a value is split into its
// `head`, which is the value rounded to those bits, and the rest. One TF32 product multiplies the heads. What it lacks
// is each value times the other's rest. That is 2,000 times smaller, so bf16 is precise enough for it, and has the same
// range. A `correction` holds a value and its rest as two bf16 numbers, so one bf16 product gives both terms.
#pragma once
#include "numbers.cuh"
#include "ptx_hopper.cuh"

constexpr int SLICE_PACKETS = 8;
constexpr int SLICE_ALIGNMENT = 64; // in packets
constexpr int SLICE_VALUES = SLICE_PACKETS * PACKET_VALUES;
constexpr int SLICE_PRODUCTS = 4; // each takes two packets of the depth
constexpr int WARPGROUP_THREADS = 128;
constexpr int WARPGROUP_ROWS = 64;

// A slice of the columns holds their heads, and then any corrections.
constexpr int CORRECTIONS_AT = COLUMNS * SLICE_PACKETS;
constexpr int COLUMN_PACKETS = IS_FULL_FP32 ? 2 * CORRECTIONS_AT : CORRECTIONS_AT;

// Where a packet lies in a slice. The hardware wants each line's packets shuffled thus, which avoids bank conflicts.
DEVICE u32 swizzled(u32 line, u32 packet) { return line * SLICE_PACKETS + (packet ^ line % 8); }

enum Side { ROW_SIDE, COLUMN_SIDE };

// Leaves the head in `word`, and returns the correction. An infinity or NaN has none, so it acts through its head
// alone.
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

// A multiplying thread's share of the rows of one slice.
struct Fragments {
    uint4 of_product[SLICE_PRODUCTS];

    static DEVICE Fragments of(const uint4 *rows) {
        const u32 line = threadIdx.x / 32 * 16 + threadIdx.x % 16;
        Fragments fragments;
        FOR_UNROLLED (int i = 0; i < SLICE_PRODUCTS; i++)
            fragments.of_product[i] = load_fragment(rows + swizzled(line, 2 * i + threadIdx.x / 16 % 2));
        return fragments;
    }
};

// The instruction for each type. `rows` is fragments or a description.
template <class Rows> DEVICE void matrix_product(Float32, float (&sums)[MOST_SUMS], Rows rows, u64 columns) {
    matrix_tf32(sums, rows, columns);
}
template <class Rows> DEVICE void matrix_product(Float16, float (&sums)[MOST_SUMS], Rows rows, u64 columns) {
    matrix_f16(sums, rows, columns);
}
template <class Rows> DEVICE void matrix_product(Bfloat16, float (&sums)[MOST_SUMS], Rows rows, u64 columns) {
    matrix_bf16(sums, rows, columns);
}

// A thread's part of the sums of the block's first warpgroups. Lane 4g + t has its warp's rows g and g + 8, in
// columns 2t and 2t + 1 of every eight.
class MatrixSums {
    const u32 warpgroup = uniform(threadIdx.x / WARPGROUP_THREADS);
    float totals[MOST_SUMS] = {};

    // Tensor cores round their sums towards zero, and over a long sum that error would pile up. So they sum only one
    // slice, its small terms first, and ordinary additions take it from there.
    DEVICE void add_in_full(const uint4 *rows, u64 columns) {
        auto [heads] = Fragments::of(rows);
        uint4 corrections[SLICE_PRODUCTS];
        FOR_UNROLLED (int i = 0; i < SLICE_PRODUCTS; i++) {
            corrections[i] = split<ROW_SIDE>(heads[i]);
            settle(corrections[i]);
            settle(heads[i]);
        }
        float sums[MOST_SUMS];
        begin_batch();
        matrix_bf16<false>(sums, corrections, columns + CORRECTIONS_AT);
        matrix_tf32(sums, heads, columns);
        end_batch();
        await_all_batches(sums);
        FOR_UNROLLED (int i = 0; i < COLUMNS / 2; i++) totals[i] += sums[i];
    }

    template <class Rows> DEVICE void add_singly(Rows rows, u64 columns) {
        begin_batch();
        matrix_product(Number(), totals, rows, columns);
        end_batch();
        await_earlier_batches();
    }

  public:
    // Whether a slice is still in use when `add` returns, until the next `add` or `finish` has returned.
    static constexpr bool LAGS = !IS_FULL_FP32;

    DEVICE MatrixSums() {
        if (LAGS) settle(totals);
    }

    // Adds the product of one slice. `rows` has those of all the warpgroups.
    DEVICE void add(const uint4 *rows, const uint4 *columns) {
        if constexpr (IS_FULL_FP32) add_in_full(rows, describe(columns));
        else add_singly(describe(rows + warpgroup * WARPGROUP_ROWS * SLICE_PACKETS), describe(columns));
    }
    // The same for rows in registers, except in full fp32.
    DEVICE void add(const Fragments &rows, const uint4 *columns) { add_singly(rows.of_product, describe(columns)); }

    DEVICE void finish() {
        if (LAGS) await_all_batches(totals);
    }

    // `eighth` counts the columns in eights. `row` and `column` are 0 or 1.
    DEVICE float at(int eighth, int row, int column) const { return totals[4 * eighth + 2 * row + column]; }
};
