// Packets through global memory, for groups too large for a cluster. All the blocks must be running at once.
//
// A flag beside the data would cost a fence and a second trip, so each packet carries its own: the last bit of its first
// value, which is rounded to make room. Rounds alternate between two boxes, and a box's flag flips at each use. The data
// has no say in that bit, so no value can stall a reader. The boxes are zeroed once; a launch goes on from their flags.
#pragma once
#include "exchange.cuh"

struct Mailbox {
    uint4 *boxes;
    u32 box = 0, flags; // the box of this round, and each box's flag at its next use

    DEVICE explicit Mailbox(uint4 *all) : boxes(all + u64(group_index() * gridDim.y + blockIdx.y) * 2 * SLOTS) {
        const uint4 *own = boxes + slot_of(0, block_in_group() * (UNITS / PACKET_VALUES) * GATES_IN);
        flags = (~load_packet(own).x & 1) | (~load_packet(own + SLOTS).x & 1) << 1;
        __syncthreads();
    }
    DEVICE u32 flag() const { return flags >> box & 1; }
    DEVICE void next_round() { flags ^= 1 << box, box ^= 1; }

    DEVICE void publish(int slot, Pair pair, bool exists) {
        uint4 packet = gather_packet(pair);
        const u32 magnitude = packet.x & (IS_WIDE ? 0x7FFFFFFF : 0x7FFF);
        const bool rounds_up = magnitude % 4 == 3 && magnitude < Number::LARGEST; // to even, and never to infinity
        packet.x = ((packet.x + rounds_up) & ~1u) | flag();
        if (exists && lane_in_packet() == 0) store_packet(boxes + box * SLOTS + slot, packet);
    }

    // Wait for this round's packets in some slots. A negative slot gives zeros.
    template <int MOST> DEVICE void collect(uint4 (&packets)[MOST], const int (&slots)[MOST], int count) const {
        const uint4 *from = boxes + box * SLOTS;
        const u32 fresh = flag();
        UNROLL for (int i = 0; i < count; i++)
            packets[i] = slots[i] < 0 ? make_uint4(fresh, 0, 0, 0) : load_packet(from + slots[i]);
        for (int tries = 0;;) {
            u32 stale = 0;
            UNROLL for (int i = 0; i < count; i++) stale |= packets[i].x ^ fresh;
            if (stale % 2 == 0) break;
            if (++tries == PATIENCE) __trap();
            UNROLL for (int i = 0; i < count; i++)
                if ((packets[i].x ^ fresh) % 2) packets[i] = load_packet(from + slots[i]);
        }
        UNROLL for (int i = 0; i < count; i++) packets[i].x &= ~1u;
    }
};
