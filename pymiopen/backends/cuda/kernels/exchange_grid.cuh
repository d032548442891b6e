// The block copies each round from the mailbox to shared memory, where several warps read each packet.
#pragma once
#include "mailbox.cuh"

struct GridExchange : SharedVectors {
    static constexpr int SHARED_PACKETS = SLOTS;
    Mailbox mailbox;

    DEVICE GridExchange(uint4 *memory, uint4 *boxes) : SharedVectors(memory, 0), mailbox(boxes) {}
    DEVICE void publish(int slot, Pair pair, bool exists) { mailbox.publish(slot, pair, exists); }
    DEVICE void receive() {
        constexpr bool IS_EVEN = SLOTS % (IN_FLIGHT * THREADS) == 0;
        NO_UNROLL for (u32 first = threadIdx.x; first < SLOTS; first += IN_FLIGHT * THREADS) {
            uint4 packets[IN_FLIGHT];
            int slots[IN_FLIGHT];
            UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
                const u32 slot = first + i * THREADS;
                slots[i] = (IS_EVEN || slot < SLOTS) && is_used(slot) ? slot : -1;
            }
            mailbox.collect(packets, slots, IN_FLIGHT);
            UNROLL for (int i = 0; i < IN_FLIGHT; i++)
                if (IS_EVEN || first + i * THREADS < SLOTS) vectors[first + i * THREADS] = packets[i];
        }
        mailbox.next_round();
        __syncthreads();
    }
    DEVICE void finish() {}
};
