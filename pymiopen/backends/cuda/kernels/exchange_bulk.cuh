// The vectors go through global memory, and a counter says when all blocks have written theirs. Bulk copies then bring
// them to shared memory, a slice at a time. All the blocks must be running at once.
//
// Rounds alternate between two boxes. Their padding is never written, and keeps the zeros that mailboxes start with.
#pragma once
#include "bulk_memory.cuh"

// Counters may wrap around.
DEVICE void await_count(const u32 *counter, u32 count) {
    for (int tries = 0; int(read_count(counter) - count) < 0;)
        if (++tries == PATIENCE) give_up();
}

class BulkExchange {
    static constexpr int BOX_PACKETS = PARTS * SLICES * COLUMN_PACKETS;
    const SharedMemory shared;
    uint4 *const boxes;
    u32 rounds_published = 0;

    DEVICE uint4 *box(u32 round) const { return boxes + round % 2 * BOX_PACKETS; }

  public:
    DEVICE BulkExchange(uint4 *, uint4 *all) : boxes(all + u64(mailbox_index()) * 2 * BOX_PACKETS) {
        if (threadIdx.x == 0) {
            shared.vectors.set_up(1, CELL_THREADS);
            shared.weights.set_up(1, CELL_THREADS);
            barrier_init(shared.published, CELL_THREADS);
            barrier_init(shared.counted, 1);
        }
        block_sync();
    }

    DEVICE void publish(u32 round, const Part &part) const {
        if (!part.exists) return;
        FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
            Pair *to = reinterpret_cast<Pair *>(box(round)) + part.slots[gate];
            Pair pair = part.pairs[gate];
            if constexpr (IS_FULL_FP32) {
                Pair corrections = pair;
                FOR_UNROLLED (int half = 0; half < 2; half++)
                    corrections.words[half] = split<COLUMN_SIDE>(pair.words[half]);
                to[CORRECTIONS_AT * PACKET_LANES] = corrections;
            } else if constexpr (TF32) {
                FOR_UNROLLED (u32 &word : pair.words) word = nudged(word);
            }
            *to = pair;
        }
    }
    // The counting must wait for all the block's stores so far, so the cell's further stores are held back until it is
    // done.
    DEVICE void published() {
        barrier_arrive(shared.published);
        barrier_wait(shared.counted, rounds_published++ % 2);
    }
    DEVICE void finish() const {}

    // The whole work of one thread. It also does the block's counting.
    DEVICE void copy_vectors(u32 *counter, int rounds) const {
        VectorRing ring = shared.vectors;
        FOR_ROLLED (int round = 0; round < rounds; round++) {
            barrier_wait(shared.published, round % 2);
            count_up(counter);
            barrier_arrive(shared.counted);
            await_count(counter, (round + 1u) * BLOCKS);
            fence_global_memory();
            const uint4 *own = box(round) + own_part() * SLICES * COLUMN_PACKETS;
            ring.rewind();
            FOR_ROLLED (int slice = 0; slice < SLICES; slice++) ring.copy_in(own + slice * COLUMN_PACKETS);
        }
    }
};
