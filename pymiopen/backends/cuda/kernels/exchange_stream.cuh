// Each warp reads its chunks from the mailbox straight into registers, as the product needs them.
//
// It suits a block with few rows and long vectors, as in the backward pass, and leaves shared memory to the weights.
#pragma once
#include "mailbox.cuh"

struct StreamExchange {
    static constexpr int SHARED_PACKETS = 0, CHUNKS_AT_ONCE = IN_FLIGHT / ACROSS;
    Mailbox mailbox;
    u32 current;

    DEVICE StreamExchange(uint4 *, uint4 *boxes) : mailbox(boxes) {}
    DEVICE void publish(u32 round, int slot, Pair pair, bool exists) { mailbox.publish(round, slot, pair, exists); }
    DEVICE void published() { __syncthreads(); } // the cell has read the last product's sums
    DEVICE void receive(u32 round) {
        current = round;
        if (PATIENT) mailbox.await(round, product_thread() / 32 * WARP_CHUNKS * BATCH * 4 + product_thread() % 32);
    }
    DEVICE void stand_by() {}
    template <int MOST>
    DEVICE void fetch(uint4 (&packets)[MOST], const Slot (&slots)[MOST], const bool (&used)[MOST], int count) const {
        mailbox.collect(current, packets, slots, used, count);
    }
    DEVICE void finish() {}
};
