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
    DEVICE void publish(u32 round, const Part &part) { mailbox.publish(round, part); }
    DEVICE void published() { block_sync(); } // the cell has read the last product's sums
    DEVICE void receive(u32 round) { current = round; }
    DEVICE void stand_by() {}
    template <int MOST> DEVICE void request(Reads<MOST> &reads) const { mailbox.request(current, reads); }
    template <int MOST> DEVICE void complete(Reads<MOST> &reads) const { mailbox.complete(current, reads); }
    DEVICE void finish() {}
};
