// The group is a cluster. Each block writes its packets straight into the shared memory of all of them.
//
// Rounds alternate between two buffers. A block can be only one round ahead, since it needs everyone's last packets.
#pragma once
#include "exchange.cuh"
#if __CUDA_ARCH__ >= 900

struct ClusterExchange : SharedVectors {
    static constexpr int SHARED_PACKETS = 2 * SLOTS + 8; // the barriers take a whole line, to keep the rest aligned
    uint4 *buffers;
    u32 round = 0;

    DEVICE ClusterExchange(uint4 *memory, uint4 *) : SharedVectors(memory, 2 * SLOTS), buffers(memory) {
        if (threadIdx.x < 2) barrier_init(barrier(threadIdx.x));
        cluster_sync();
    }
    DEVICE u64 *barrier(u32 of_round) const { return reinterpret_cast<u64 *>(buffers + 2 * SLOTS) + of_round % 2; }

    DEVICE void publish(int slot, Pair pair, bool exists) {
        const uint4 packet = gather_packet(pair);
        if (!exists) return;
        // The packet's lanes share out the blocks, and each block starts with another, to spread the traffic.
        UNROLL for (int first = 0; first < BLOCKS; first += PACKET_LANES) {
            const u32 turn = first + lane_in_packet();
            if (BLOCKS % PACKET_LANES == 0 || turn < BLOCKS)
                send_packet((turn + block_in_group()) % BLOCKS, buffers + round % 2 * SLOTS + slot, barrier(round), packet);
        }
    }
    DEVICE void receive() {
        if (threadIdx.x == THREADS - 1) barrier_expect(barrier(round), 16 * PACKETS * BATCH);
        for (int tries = 0; !barrier_passed(barrier(round), round / 2 % 2);)
            if (++tries == PATIENCE) __trap();
        vectors = buffers + round++ % 2 * SLOTS;
    }
    DEVICE void finish() { cluster_sync(); } // no block may leave while its packets are on their way
};

#endif
