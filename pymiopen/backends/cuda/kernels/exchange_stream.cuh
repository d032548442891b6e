// Each warp reads its chunks from the mailbox straight into registers, as the product needs them.
//
// It suits a block with few rows and long vectors, as in the backward pass, and leaves shared memory to the weights.
#pragma once
#include "mailbox.cuh"

struct StreamExchange {
    static constexpr int SHARED_PACKETS = 0;
    static constexpr int CHUNKS_AT_ONCE = IN_FLIGHT / ACROSS;
    Mailbox mailbox;
    u32 current_round;

    DEVICE StreamExchange(uint4 *, uint4 *boxes) : mailbox(boxes) {}
    DEVICE void publish(u32 round, const Part &part) { mailbox.publish(round, part); }
    // The next product must not overwrite its partial sums until the cell has read them.
    DEVICE void published() { block_sync(); }
    DEVICE void receive(u32 round) { current_round = round; }
    DEVICE void stand_by() {}
    template <int MOST> DEVICE void request(Reads<MOST> &reads) const { mailbox.request(current_round, reads); }
    template <int MOST> DEVICE void complete(Reads<MOST> &reads) const { mailbox.complete(current_round, reads); }
    DEVICE void finish() {}
};
