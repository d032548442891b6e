// How the blocks of a group pass the vectors to each other, in rounds that count from 0. EXCHANGE names one of the ways,
// and each has these, in the order of their use:
//
//   constructor  Takes SHARED_PACKETS of shared memory, and the mailboxes in global memory.
//   publish      Whole warps call it. Each lane gives its pair of units; neighbouring lanes make up a packet.
//   published    All threads call it once a round.
//   receive      The product's threads wait here for the round. Warps that only run the cell call `stand_by` instead.
//   fetch        Reads the first `count` of some slots, for at most CHUNKS_AT_ONCE chunks. A barrier must follow.
//   finish       Ends the kernel.
#pragma once
#include "tiling.cuh"

// No wait depends on the data, so only a fault can last this long. It ends in an error instead of a hung GPU.
constexpr int PATIENCE = 1 << 24;

DEVICE int lane_in_packet() { return threadIdx.x % PACKET_LANES; }

DEVICE uint4 gather_packet(Pair pair) {
    auto word = [&](int i) {
        return __shfl_sync(~0u, pair.words[IS_WIDE ? i % 2 : 0], IS_WIDE ? i / 2 : i, PACKET_LANES);
    };
    return make_uint4(word(0), word(1), word(2), word(3));
}

// The base of the exchanges that collect the vectors in shared memory.
struct SharedVectors {
    static constexpr int CHUNKS_AT_ONCE = 1;
    uint4 *vectors;

    DEVICE SharedVectors(uint4 *memory, int slots) : vectors(memory) {
        if (SLOTS == PACKETS * BATCH) return;
        for (int slot = threadIdx.x; slot < slots; slot += THREADS) memory[slot] = make_uint4(0, 0, 0, 0);
    }
    template <int MOST>
    DEVICE void fetch(uint4 (&packets)[MOST], const Slot (&slots)[MOST], const bool (&)[MOST], int count) const {
        UNROLL for (int i = 0; i < count; i++) packets[i] = vectors[slots[i]];
    }
};
