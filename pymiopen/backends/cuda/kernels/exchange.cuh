// How the blocks of a group pass the vectors to each other. A round is one set of vectors, and rounds count from 0.
// EXCHANGE names the struct that does it. Each such struct has these members, listed in the order of their use:
//
//   constructor  Takes SHARED_PACKETS of shared memory, and the mailboxes in global memory.
//   publish      Sends a thread's pair of units. Whole warps call it, since neighbouring lanes make up each packet.
//   published    All threads call it once a round, after any `publish`.
//   receive      The product's threads wait here for the round. Warps that only run the cell call `stand_by` instead.
//   request      Starts to read some slots, of at most CHUNKS_AT_ONCE chunks.
//   complete     Waits for those reads. The whole block must meet at a barrier after the round's last read.
//   finish       All threads call it at the end of the kernel.
#pragma once
#include "tiling.cuh"

// The caller fills in `slots` and `used`, and the exchange fills in `packets`. An unused slot gives zeros.
template <int MOST> struct Reads {
    int count = MOST;
    Slot slots[MOST];
    bool used[MOST];
    uint4 packets[MOST];
};

DEVICE int lane_in_packet() { return threadIdx.x % PACKET_LANES; }

// Gives each lane the whole packets that its pairs belong to.
DEVICE void gather_packets(uint4 (&packets)[GATES_IN], const Part &part) {
    FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
        auto word = [&](int i) {
            const u32 own = part.pairs[gate].words[IS_WIDE ? i % 2 : 0];
            const int source_lane = IS_WIDE ? i / 2 : i;
            return __shfl_sync(ALL_LANES, own, source_lane, PACKET_LANES);
        };
        packets[gate] = make_uint4(word(0), word(1), word(2), word(3));
    }
}

// The base of the exchanges that collect the vectors in shared memory.
struct SharedVectors {
    static constexpr int CHUNKS_AT_ONCE = 1;
    uint4 *vectors;

    // If there are unused slots, it zeroes the first `slots` of the memory, since nothing else will write to them.
    DEVICE SharedVectors(uint4 *memory, int slots) : vectors(memory) {
        if constexpr (SLOTS > PACKETS * BATCH)
            for (int slot = threadIdx.x; slot < slots; slot += THREADS) memory[slot] = make_uint4(0, 0, 0, 0);
    }
    template <int MOST> DEVICE void request(Reads<MOST> &reads) const {
        FOR_UNROLLED (int i = 0; i < MOST; i++)
            if (i < reads.count) reads.packets[i] = vectors[reads.slots[i]];
    }
    template <int MOST> DEVICE void complete(Reads<MOST> &) const {}
};
