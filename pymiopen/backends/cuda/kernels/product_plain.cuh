// The product of a step on plain fp32 multiply-adds, ACROSS sequences at a time. It suits a group of few sequences.
#pragma once
#include "weights.cuh"

DEVICE void add_products(float &sum, uint4 a, uint4 b) {
    sum = fmaf(__uint_as_float(a.x), __uint_as_float(b.x), sum);
    sum = fmaf(__uint_as_float(a.y), __uint_as_float(b.y), sum);
    sum = fmaf(__uint_as_float(a.z), __uint_as_float(b.z), sum);
    sum = fmaf(__uint_as_float(a.w), __uint_as_float(b.w), sum);
}

// Four lanes each have a partial sum of the same two rows. Even lanes collect the first row's total and odd lanes the
// second's, and then one lane of each kind stores it.
DEVICE void store_row_pair(float *to, const float (&rows)[2], int quarter) {
    const float own = quarter % 2 ? rows[1] : rows[0];
    const float other = quarter % 2 ? rows[0] : rows[1];
    float total = own + __shfl_xor_sync(ALL_LANES, other, 1);
    total += __shfl_xor_sync(ALL_LANES, total, 2);
    if (quarter < 2) to[quarter] = total;
}

template <class Exchange> DEVICE void multiply_plainly(Weights &weights, const Exchange &exchange, float *sums) {
    FOR_ROLLED (int first = 0; first < BATCH; first += ACROSS) {
        float sum[WARP_TILES][ACROSS][2] = {};
        FOR_UNROLLED (int chunk = 0; chunk < WARP_CHUNKS; chunk++) {
            Reads<ACROSS> reads;
            FOR_UNROLLED (int i = 0; i < ACROSS; i++) {
                reads.slots[i] = weights.slot(first + i, chunk);
                reads.used[i] = weights.has_packet(chunk);
            }
            exchange.request(reads);
            exchange.complete(reads);
            FOR_UNROLLED (int tile = 0; tile < WARP_TILES; tile++) {
                // In a fragment, x and z belong to the first row, and y and w to the second.
                const uint4 low = weights.fragment(chunk, tile, 0);
                const uint4 high = weights.fragment(chunk, tile, 1);
                FOR_UNROLLED (int i = 0; i < ACROSS; i++) {
                    add_products(sum[tile][i][0], make_uint4(low.x, low.z, high.x, high.z), reads.packets[i]);
                    add_products(sum[tile][i][1], make_uint4(low.y, low.w, high.y, high.w), reads.packets[i]);
                }
            }
        }
        FOR_UNROLLED (int i = 0; i < ACROSS; i++) {
            FOR_UNROLLED (int tile = 0; tile < WARP_TILES; tile++) {
                store_row_pair(sums + weights.sum_index(first + i, tile), sum[tile][i], weights.quarter);
            }
        }
    }
}
