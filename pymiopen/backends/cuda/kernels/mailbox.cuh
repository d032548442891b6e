// Packets through global memory, for groups too large for a cluster. All the blocks must be running at once.
//
// A flag beside the data would cost a fence and a second trip, so each packet carries its own: the last bit of its first
// value, which is rounded to make room. Rounds alternate between two boxes, and a box's flag flips at each use. The data
// has no say in that bit, so no value can stall a reader. The boxes are zeroed once; a launch goes on from their flags.
#pragma once
#include "exchange.cuh"

class Mailbox {
    uint4 *boxes;
    u32 first_flags; // a bit for each box

    DEVICE uint4 *box(u32 round) const { return boxes + round % 2 * SLOTS; }
    DEVICE u32 flag(u32 round) const { return (first_flags >> round % 2 ^ round / 2) % 2; }

  public:
    DEVICE explicit Mailbox(uint4 *all) : boxes(all + u64(group_index() * DIRECTIONS + blockIdx.y) * 2 * SLOTS) {
        const int own = slot_of(0, block_in_group() * (UNITS / PACKET_VALUES) * GATES_IN);
        first_flags = uniform(~load_packet(box(0) + own).x % 2 | ~load_packet(box(1) + own).x % 2 << 1);
        __syncthreads();
    }

    DEVICE void publish(u32 round, int slot, Pair pair, bool exists) {
        uint4 packet = gather_packet(pair);
        const u32 magnitude = packet.x & (IS_WIDE ? 0x7FFFFFFF : 0x7FFF);
        const bool rounds_up = magnitude % 4 == 3 && magnitude < Number::LARGEST; // to even, and never to infinity
        packet.x = ((packet.x + rounds_up) & ~1u) | flag(round);
        if (exists && lane_in_packet() == 0) store_packet(box(round) + slot, packet);
    }

    // Wait for a round's packets in some slots. Those that are not used give zeros.
    template <int MOST>
    DEVICE void collect(u32 round, uint4 (&packets)[MOST], const Slot (&slots)[MOST], const bool (&used)[MOST],
                        int count) const {
        const u32 fresh = flag(round);
        for (int tries = 0;;) {
            u32 stale = 0;
            UNROLL for (int i = 0; i < count; i++)
                packets[i] = used[i] ? load_packet(box(round) + slots[i]) : make_uint4(fresh, 0, 0, 0);
            UNROLL for (int i = 0; i < count; i++) stale |= packets[i].x ^= fresh;
            if (stale % 2 == 0) return;
            if (++tries == PATIENCE) __trap();
        }
    }

    // Wait for one packet. Asking for all of them too early would have to be done twice.
    DEVICE void await(u32 round, int slot) const {
        uint4 packet[1];
        collect(round, packet, {slot}, {slot < SLOTS && is_used(slot)}, 1);
    }
};
