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

using WeightSource = const uint4 *; // packed by helpers.cu

// The latest product's result for an item's pair of units. It adds up the partial sums of the depth warps.
struct Sums {
    DEVICE float2 operator()(int item, int gate) const {
        const int sequence = min(sequence_of_item(item), BATCH - 1);
        const float *first = sum_memory() + sequence * SUM_STRIDE + gate * UNITS + 2 * own_pair();
        float2 total = *reinterpret_cast<const float2 *>(first);
        FOR_UNROLLED (int part = 1; part < DEPTH_WARPS; part++) {
            const float2 more = *reinterpret_cast<const float2 *>(first + part * BATCH * SUM_STRIDE);
            total.x += more.x;
            total.y += more.y;
        }
        return total;
    }
};

struct Product {
    Weights weights;

    DEVICE Product(WeightSource all, int rounds) : weights(overflow_memory(), rounds > 0 ? all : nullptr) {}
    DEVICE void multiply(Exchange &exchange, u32 round) {
        exchange.receive(round);
        multiply_received(exchange, round);
    }
    template <class Vectors> DEVICE void multiply_received(const Vectors &vectors, u32 round) {
        if constexpr (TENSOR_CORES) multiply_in_tiles(weights, vectors, sum_memory(), round);
        else multiply_plainly(weights, vectors, sum_memory());
        block_sync();
    }
    DEVICE Sums sums(int) const { return {}; }
};

// Stands in for Product in warps that only run the cell. They just wait at the same barriers.
struct AwaitedProduct {
    DEVICE AwaitedProduct(WeightSource, int) {}
    DEVICE void multiply(Exchange &exchange, u32) {
        exchange.stand_by();
        block_sync();
    }
    DEVICE Sums sums(int) const { return {}; }
};

// What the warps that run the cell use.
using CellsProduct = Choose<CELL_WARPS != 0, AwaitedProduct, Product>::Type;

// The whole kernel, for warps that only multiply.
DEVICE void work_without_cell(Exchange &exchange, WeightSource weights, int rounds) {
    Product product(weights, rounds);
    FOR_ROLLED (int round = 0; round < rounds; round++) {
        exchange.published();
        product.multiply(exchange, round);
    }
    exchange.finish();
}

DEVICE void begin_work_with_cell() {}
