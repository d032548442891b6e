// The product of a step on tensor cores, 8 * ACROSS sequences at a time.
//
// The mma instruction assigns a row's values to lanes in another order than packets do. Nothing needs to be shuffled,
// because the weights and the vectors have the same order, and the order of a dot product's terms does not matter.
#pragma once
#include "weights.cuh"

// The sums of 16 rows for 8 sequences.
//
// Tensor cores read only the top 11 significant bits of an fp32 value (TF32); the remainder is the value's `rest`. So
// full fp32 takes two more products: the weights by the vectors' rests, and the weights' rests by the vectors. That
// keeps fp32's range and nearly all its digits. The two small products go to a second sum, so that they are not rounded
// away.
class TileSum {
    // A single product uses the second sum when a thread has few sums, so that an mma need not wait for the one before.
    static constexpr bool HAS_SECOND = IS_FULL_FP32 || ACROSS * WARP_TILES <= 2;
    float sums[2][4] = {};

    static DEVICE u32 rest(u32 bits, u32 mask) {
        return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & mask));
    }

  public:
    // `mask` has the bits of an fp32 value that tensor cores read.
    DEVICE void add(uint4 rows, uint4 packet, int half, u32 mask) {
        const u32 a = half ? packet.z : packet.x;
        const u32 b = half ? packet.w : packet.y;
        if (TF32) return Number::mma(sums[HAS_SECOND ? half : 0], rows, nudged(a), nudged(b));
        if (!IS_WIDE) return Number::mma(sums[HAS_SECOND ? half : 0], rows, a, b);
        const uint4 rests = make_uint4(rest(rows.x, mask), rest(rows.y, mask), rest(rows.z, mask), rest(rows.w, mask));
        Number::mma(sums[1], rows, rest(a, mask), rest(b, mask));
        Number::mma(sums[0], rows, a, b);
        Number::mma(sums[1], rests, a, b);
    }

    // A lane has the results of two rows for two sequences, so both arguments are 0 or 1.
    DEVICE float total(int row, int sequence) const {
        const float first = sums[0][2 * row + sequence];
        const float second = sums[1][2 * row + sequence];
        // The rest of an infinity is NaN, which must not replace an infinite result.
        const bool is_infinite = IS_FULL_FP32 && fabsf(first) > __uint_as_float(Number::LARGEST);
        return HAS_SECOND && !is_infinite ? first + second : first;
    }
};

constexpr bool IS_BATCH_EVEN = BATCH % (8 * ACROSS) == 0; // whether every pass over the weights is full

// Requests the chunks from `start` on, of the sequences from `first` on. Lanes that would be beyond the batch read its
// last sequence instead.
template <class Exchange>
DEVICE auto request_chunks(const Share &share, const Exchange &exchange, int first, int start) {
    Reads<Exchange::CHUNKS_AT_ONCE * ACROSS> reads;
    reads.count = smaller(Exchange::CHUNKS_AT_ONCE, WARP_CHUNKS - start) * ACROSS;
    FOR_UNROLLED (int i = 0; i < Exchange::CHUNKS_AT_ONCE * ACROSS; i++) {
        const int sequence = first + share.row_pair;
        const int further = i % ACROSS * 8; // in sequences
        const int chunk = start + i / ACROSS;
        if (IS_BATCH_EVEN) reads.slots[i] = share.slot(sequence, chunk) + 4 * further;
        else reads.slots[i] = share.slot(min(sequence + further, BATCH - 1), chunk);
        reads.used[i] = share.has_packet(chunk);
    }
    exchange.request(reads);
    return reads;
}

DEVICE void add_chunk(TileSum (&sum)[WARP_TILES][ACROSS], Weights &weights, int chunk, const uint4 *packets, u32 mask) {
    FOR_UNROLLED (int half = 0; half < 2; half++) {
        FOR_UNROLLED (int tile = 0; tile < WARP_TILES; tile++) {
            const uint4 rows = weights.fragment(chunk, tile, half);
            FOR_UNROLLED (int i = 0; i < ACROSS; i++) sum[tile][i].add(rows, packets[i], half, mask);
        }
    }
}

DEVICE void store_tiles(float *sums, const TileSum (&sum)[WARP_TILES][ACROSS], const Share &share, int first) {
    FOR_UNROLLED (int column = 0; column < 2 * ACROSS; column++) {
        const int sequence = first + column / 2 * 8 + 2 * share.quarter + column % 2;
        if (!IS_BATCH_EVEN && sequence >= BATCH) continue;
        FOR_UNROLLED (int tile = 0; tile < WARP_TILES; tile++) {
            const TileSum &own = sum[tile][column / 2];
            const float2 rows = make_float2(own.total(0, column % 2), own.total(1, column % 2));
            *reinterpret_cast<float2 *>(sums + share.sum_index(sequence, tile)) = rows;
        }
    }
}

template <class Exchange>
DEVICE void multiply_in_tiles(Weights &weights, const Exchange &exchange, float *sums, u32 round) {
    constexpr int AT_ONCE = Exchange::CHUNKS_AT_ONCE;
    FOR_ROLLED (int first = 0; first < BATCH; first += 8 * ACROSS) {
        // The second term has no real effect, and is there to hide from the compiler that the mask is a constant.
        // Otherwise it would compute the weights' rests once, before the loop, and run out of registers to hold them.
        const u32 mask = TF32_BITS | ((round + first) >> 30);
        TileSum sum[WARP_TILES][ACROSS];
        auto next = request_chunks(weights, exchange, first, 0);
        FOR_UNROLLED (int start = 0; start < WARP_CHUNKS; start += AT_ONCE) {
            auto reads = next;
            exchange.complete(reads);
            // Request the next chunks now, so that they arrive while these are multiplied.
            if (start + AT_ONCE < WARP_CHUNKS) next = request_chunks(weights, exchange, first, start + AT_ONCE);
            FOR_UNROLLED (int i = 0; i < AT_ONCE; i++) {
                if (start + i < WARP_CHUNKS) add_chunk(sum, weights, start + i, reads.packets + i * ACROSS, mask);
            }
        }
        store_tiles(sums, sum, weights, first);
    }
}
