// A step's product of the recurrent weights and the group's vectors. The warps leave partial sums in shared memory.
#pragma once
#include "exchange_block.cuh"
#include "exchange_cluster.cuh"
#include "exchange_grid.cuh"
#include "exchange_stream.cuh"
#include "product_plain.cuh"
#include "product_tensor.cuh"

using Exchange = EXCHANGE;

// Shared memory holds the exchange's packets, then the weights that overflow the registers, then the partial sums.
DEVICE uint4 *overflow_memory() { return shared_memory() + Exchange::SHARED_PACKETS; }
DEVICE float *sum_memory() { return reinterpret_cast<float *>(overflow_memory() + Weights::SHARED_PACKETS); }

struct Product {
    Weights weights;

    DEVICE explicit Product(const uint4 *all) : weights(overflow_memory(), all) {}
    DEVICE void multiply(Exchange &exchange, u32 round) {
        exchange.receive(round);
        if constexpr (TENSOR_CORES) multiply_in_tiles(weights, exchange, sum_memory(), round);
        else multiply_plainly(weights, exchange, sum_memory());
        block_sync();
    }
};

// Stands in for Product in warps that only run the cell. They just wait at the same barriers.
struct AwaitedProduct {
    DEVICE explicit AwaitedProduct(const uint4 *) {}
    DEVICE void multiply(Exchange &exchange, u32) {
        exchange.stand_by();
        block_sync();
    }
};

// What the warps that run the cell use.
using CellsProduct = Choose<CELL_WARPS != 0, AwaitedProduct, Product>::Type;

// The whole kernel, for warps that only multiply.
DEVICE void multiply_rounds(Exchange &exchange, const uint4 *weights, int rounds) {
    Product product(weights);
    FOR_ROLLED (int round = 0; round < rounds; round++) {
        exchange.published();
        product.multiply(exchange, round);
    }
    exchange.finish();
}

// The latest product's result for a pair of this block's units. It adds up the partial sums of the depth warps.
DEVICE float2 product_result(int sequence, int gate, int pair) {
    const float *first = sum_memory() + sequence * SUM_STRIDE + gate * UNITS + 2 * pair;
    float2 total = *reinterpret_cast<const float2 *>(first);
    FOR_UNROLLED (int part = 1; part < DEPTH_WARPS; part++) {
        const float2 more = *reinterpret_cast<const float2 *>(first + part * BATCH * SUM_STRIDE);
        total.x += more.x;
        total.y += more.y;
    }
    return total;
}
