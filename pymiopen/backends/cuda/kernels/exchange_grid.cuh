// The block copies each round from the mailbox to shared memory, where several warps read each packet.
#pragma once
#include "mailbox.cuh"

struct GridExchange : SharedVectors {
    static constexpr int SHARED_PACKETS = SLOTS;
    Mailbox mailbox;

    DEVICE GridExchange(uint4 *memory, uint4 *boxes) : SharedVectors(memory, 0), mailbox(boxes) {}
    DEVICE void publish(u32 round, int slot, Pair pair, bool exists) { mailbox.publish(round, slot, pair, exists); }
    DEVICE void published() { __syncthreads(); } // asking any earlier would only crowd the cache
    DEVICE void receive(u32 round) {
        constexpr int AT_ONCE = IN_FLIGHT * PRODUCT_THREADS;
        if (PATIENT) mailbox.await(round, product_thread());
        NO_UNROLL for (u32 first = product_thread(); first < SLOTS; first += AT_ONCE) {
            uint4 packets[IN_FLIGHT];
            Slot slots[IN_FLIGHT];
            bool used[IN_FLIGHT];
            auto exists = [&](int i) { return SLOTS % AT_ONCE == 0 || first + i * PRODUCT_THREADS < SLOTS; };
            UNROLL for (int i = 0; i < IN_FLIGHT; i++) {
                slots[i] = Slot(first) + i * PRODUCT_THREADS;
                used[i] = exists(i) && is_used(slots[i]);
            }
            mailbox.collect(round, packets, slots, used, IN_FLIGHT);
            UNROLL for (int i = 0; i < IN_FLIGHT; i++)
                if (exists(i)) vectors[slots[i]] = packets[i];
        }
        __syncthreads();
    }
    DEVICE void stand_by() { __syncthreads(); }
    DEVICE void finish() {}
};
