// One block holds all the weights, so the vectors never leave its shared memory.
#pragma once
#include "exchange.cuh"

struct BlockExchange : SharedVectors {
    static constexpr int SHARED_PACKETS = SLOTS;

    DEVICE BlockExchange(uint4 *memory, uint4 *) : SharedVectors(memory, SLOTS) { block_sync(); }
    DEVICE void publish(u32, const Part &part) {
        FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++)
            if (part.exists) reinterpret_cast<Pair *>(vectors + part.slots[gate])[lane_in_packet()] = part.pairs[gate];
    }
    DEVICE void published() { block_sync(); }
    DEVICE void receive(u32) {}
    DEVICE void stand_by() {}
    DEVICE void finish() {}
};
