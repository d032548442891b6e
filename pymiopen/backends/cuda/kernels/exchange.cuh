// How the blocks of a group pass the vectors to each other, in rounds that count from 0. EXCHANGE names one of the
// ways, and each has these, in the order of their use:
//
//   constructor  Takes SHARED_PACKETS of shared memory, and the mailboxes in global memory.
//   publish      Whole warps call it. Each lane gives its pair of units; neighbouring lanes make up packets.
//   published    All threads call it once a round.
//   receive      The product's threads wait here for the round. Warps that only run the cell call `stand_by` instead.
//   request      Starts to read some slots, of at most CHUNKS_AT_ONCE chunks.
//   complete     Waits for those. The block meets at a barrier after the round's last read.
//   finish       Ends the kernel.
#pragma once
#include "tiling.cuh"

// No wait depends on the data, so only a fault can last this long. It ends in an error instead of a hung GPU.
constexpr int PATIENCE = 1 << 24;

// A thread's part of a vector.
struct Part {
    Pair pairs[GATES_IN];
    int slots[GATES_IN];
    bool exists;
};

// Some slots, and then their packets. A slot that is not used gives zeros.
template <int MOST> struct Reads {
    int count = MOST;
    Slot slots[MOST];
    bool used[MOST];
    uint4 packets[MOST];
};

DEVICE int lane_in_packet() { return threadIdx.x % PACKET_LANES; }

DEVICE void gather_packets(uint4 (&packets)[GATES_IN], const Part &part) {
    FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
        auto word = [&](int i) {
            return __shfl_sync(~0u, part.pairs[gate].words[IS_WIDE ? i % 2 : 0], IS_WIDE ? i / 2 : i, PACKET_LANES);
        };
        packets[gate] = make_uint4(word(0), word(1), word(2), word(3));
    }
}

// The base of the exchanges that collect the vectors in shared memory.
struct SharedVectors {
    static constexpr int CHUNKS_AT_ONCE = 1;
    uint4 *vectors;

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
