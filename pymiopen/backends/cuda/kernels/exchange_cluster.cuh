// The group is a cluster. Each block writes its packets straight into the shared memory of all of them.
//
// Rounds alternate between two buffers. Two are enough: a block cannot get more than one round ahead of another, since
// it needs that block's packets to go on.
#pragma once
#include "exchange.cuh"
#if __CUDA_ARCH__ >= 900

struct ClusterExchange : SharedVectors {
    // The two barriers follow the buffers. They get 8 packets, so that what follows stays aligned to 128 bytes.
    static constexpr int SHARED_PACKETS = 2 * SLOTS + 8;
    uint4 *buffers;

    DEVICE ClusterExchange(uint4 *memory, uint4 *) : SharedVectors(memory, 2 * SLOTS), buffers(memory) {
        if (threadIdx.x < 2) barrier_init(barrier(threadIdx.x), 1);
        cluster_sync();
    }
    DEVICE uint4 *buffer(u32 round) const { return buffers + round % 2 * SLOTS; }
    DEVICE u64 *barrier(u32 round) const { return reinterpret_cast<u64 *>(buffers + 2 * SLOTS) + round % 2; }

    DEVICE void publish(u32 round, const Part &part) {
        uint4 packets[GATES_IN];
        gather_packets(packets, part);
        if (!part.exists) return;
        // The lanes that hold a packet divide the target blocks among them. Each block starts its list of targets at a
        // different place, so that they do not all write to the same one at once.
        FOR_UNROLLED (int first = 0; first < BLOCKS; first += PACKET_LANES) {
            const u32 turn = first + lane_in_packet();
            const u32 rank = (turn + block_in_group()) % BLOCKS;
            if (first + PACKET_LANES > BLOCKS && turn >= BLOCKS) break;
            FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++)
                send_packet(rank, buffer(round) + part.slots[gate], barrier(round), packets[gate]);
        }
    }
    // The next product must not overwrite its partial sums until the cell has read them. The packets travel meanwhile.
    DEVICE void published() { block_sync(); }
    DEVICE void receive(u32 round) {
        if (threadIdx.x == THREADS - 1) barrier_expect(barrier(round), 16 * PACKETS * BATCH);
        vectors = buffer(round);
        barrier_wait(barrier(round), round / 2 % 2);
    }
    DEVICE void stand_by() {}
    DEVICE void finish() { cluster_sync(); } // no block may exit while packets are still in flight
};

#endif
