// Packets through global memory, for groups too large for a cluster. All the blocks must be running at once.
//
// A flag beside the data would cost a fence and a second trip, so each packet carries its own: the last bit of its
// first value, which is rounded to make room. Rounds alternate between two boxes, and a box's flag flips at each use.
// The data has no say in that bit, so no value can stall a reader. The boxes are zeroed once; a launch goes on from
// their flags.
#pragma once
#include "exchange.cuh"

class Mailbox {
    uint4 *boxes;
    u32 first_flags; // a bit for each box

    DEVICE uint4 *box(u32 round) const { return boxes + round % 2 * SLOTS; }
    DEVICE u32 flag(u32 round) const { return (first_flags >> round % 2 ^ round / 2) % 2; }

  public:
    DEVICE explicit Mailbox(uint4 *all) : boxes(all + u64(group_index() * DIRECTIONS + blockIdx.y) * 2 * SLOTS) {
        const int own = slot_of(0, block_in_group() * (UNITS / PACKET_VALUES));
        first_flags = uniform(~load_packet(box(0) + own).x % 2 | ~load_packet(box(1) + own).x % 2 << 1);
        block_sync();
    }

    DEVICE void publish(u32 round, const Part &part) {
        uint4 packets[GATES_IN];
        gather_packets(packets, part);
        if (!part.exists || lane_in_packet()) return;
        FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
            uint4 &packet = packets[gate];
            const u32 magnitude = packet.x & (IS_WIDE ? 0x7FFFFFFF : 0x7FFF);
            const bool rounds_up = magnitude % 4 == 3 && magnitude < Number::LARGEST; // to even, never to infinity
            packet.x = ((packet.x + rounds_up) & ~1u) | flag(round);
            store_packet(box(round) + part.slots[gate], packet);
        }
    }

    template <int MOST> DEVICE void request(u32 round, Reads<MOST> &reads) const {
        FOR_UNROLLED (int i = 0; i < MOST; i++) {
            if (i < reads.count && reads.used[i]) reads.packets[i] = load_packet(box(round) + reads.slots[i]);
            else reads.packets[i] = make_uint4(flag(round), 0, 0, 0);
        }
    }

    // Ask again until all are of this round, and clear their flags.
    template <int MOST> DEVICE void complete(u32 round, Reads<MOST> &reads) const {
        for (int tries = 0;; request(round, reads)) {
            u32 stale = 0;
            FOR_UNROLLED (uint4 &packet : reads.packets) {
                packet.x ^= flag(round);
                stale |= packet.x;
            }
            if (stale % 2 == 0) return;
            if (++tries == PATIENCE) __trap();
        }
    }
};
