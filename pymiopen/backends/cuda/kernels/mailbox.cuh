// Packets through global memory, for groups too large for a cluster. All the blocks must be running at once.
//
// A reader must know when a packet has arrived. A separate ready flag would cost a fence and a second read, so each
// packet gives up one bit as its own flag: the lowest mantissa bit of its first value, which is rounded to make room.
// The flag does not depend on the data, so not even a NaN can stall a reader.
//
// Rounds alternate between two boxes, and a box's flag is inverted each time the box is used. The boxes are not zeroed
// between launches, so each launch reads the flags that the last one left, and starts with their opposites.
#pragma once
#include "exchange.cuh"

class Mailbox {
    uint4 *boxes;
    u32 first_flags; // bit 0 is the flag of round 0, in the first box; bit 1 is that of round 1, in the second

    DEVICE uint4 *box(u32 round) const { return boxes + round % 2 * SLOTS; }
    DEVICE u32 flag(u32 round) const {
        const u32 first_flag = first_flags >> (round % 2);
        const u32 earlier_uses = round / 2;
        return (first_flag ^ earlier_uses) % 2;
    }

  public:
    DEVICE explicit Mailbox(uint4 *all) : boxes(all + u64(group_index() * DIRECTIONS + blockIdx.y) * 2 * SLOTS) {
        // Only this block writes to this slot, so it still has the last launch's flags.
        const int own = slot_of(0, block_in_group() * (UNITS / PACKET_VALUES));
        const u32 even_flag = ~load_packet(box(0) + own).x % 2;
        const u32 odd_flag = ~load_packet(box(1) + own).x % 2;
        first_flags = uniform(even_flag | (odd_flag << 1));
        block_sync();
    }

    DEVICE void publish(u32 round, const Part &part) {
        constexpr u32 MAGNITUDE_BITS = IS_WIDE ? 0x7FFFFFFF : 0x7FFF; // a packet's first value, without its sign
        uint4 packets[GATES_IN];
        gather_packets(packets, part);
        if (!part.exists || lane_in_packet() != 0) return;
        FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
            uint4 &packet = packets[gate];
            // Round the first value's lowest bit away: to nearest even, but never up to infinity.
            const u32 magnitude = packet.x & MAGNITUDE_BITS;
            const bool rounds_up = magnitude % 4 == 3 && magnitude < Number::LARGEST;
            packet.x = ((packet.x + rounds_up) & ~1u) | flag(round);
            store_packet(box(round) + part.slots[gate], packet);
        }
    }

    // An unused slot gives a packet of zeros that is already flagged as ready.
    template <int MOST> DEVICE void request(u32 round, Reads<MOST> &reads) const {
        FOR_UNROLLED (int i = 0; i < MOST; i++) {
            if (i < reads.count && reads.used[i]) reads.packets[i] = load_packet(box(round) + reads.slots[i]);
            else reads.packets[i] = make_uint4(flag(round), 0, 0, 0);
        }
    }

    // Reads the packets again until all have this round's flag, and then leaves their flag bits cleared.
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
