// Each warp reads its chunks from the mailbox straight into registers, as the product needs them.
//
// It suits a block with few rows and long vectors, as in the backward pass, and leaves shared memory to the weights.
#pragma once
#include "mailbox.cuh"

struct StreamExchange {
    static constexpr int SHARED_PACKETS = 0, CHUNKS_AT_ONCE = IN_FLIGHT / ACROSS;
    Mailbox outgoing, incoming;

    DEVICE StreamExchange(uint4 *, uint4 *boxes) : outgoing(boxes), incoming(outgoing) {}
    DEVICE void publish(int slot, Pair pair, bool exists) { outgoing.publish(slot, pair, exists); }
    DEVICE void receive() {
        incoming = outgoing;
        outgoing.next_round();
        __syncthreads(); // the cell has read the last product's sums
    }
    template <int MOST> DEVICE void fetch(uint4 (&packets)[MOST], const int (&slots)[MOST], int count) const {
        int used[MOST];
        UNROLL for (int i = 0; i < count; i++) used[i] = is_used(slots[i]) ? slots[i] : -1;
        incoming.collect(packets, used, count);
    }
    DEVICE void finish() {}
};
