// One block holds all the weights, so the vectors never leave its shared memory.
#pragma once
#include "exchange.cuh"

struct BlockExchange : SharedVectors {
    static constexpr int SHARED_PACKETS = SLOTS;

    DEVICE BlockExchange(uint4 *memory, uint4 *) : SharedVectors(memory, SLOTS) { __syncthreads(); }
    DEVICE void publish(u32, int slot, Pair pair, bool exists) {
        if (exists) reinterpret_cast<Pair *>(vectors + slot)[lane_in_packet()] = pair;
    }
    DEVICE void published() { __syncthreads(); }
    DEVICE void receive(u32) {}
    DEVICE void stand_by() {}
    DEVICE void finish() {}
};
