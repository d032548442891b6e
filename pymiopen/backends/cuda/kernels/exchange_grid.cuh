// The block copies each round from the mailbox to shared memory, where several warps read each packet.
#pragma once
#include "mailbox.cuh"

struct GridExchange : SharedVectors {
    static constexpr int SHARED_PACKETS = SLOTS;
    Mailbox mailbox;

    DEVICE GridExchange(uint4 *memory, uint4 *boxes) : SharedVectors(memory, 0), mailbox(boxes) {}
    DEVICE void publish(u32 round, const Part &part) { mailbox.publish(round, part); }
    // Polling before even this block has published would only add traffic to the L2 cache.
    DEVICE void published() { block_sync(); }
    DEVICE void receive(u32 round) {
        constexpr int AT_ONCE = IN_FLIGHT * PRODUCT_THREADS;
        FOR_ROLLED (u32 first = product_thread(); first < SLOTS; first += AT_ONCE) {
            Reads<IN_FLIGHT> reads;
            auto exists = [&](int i) { return SLOTS % AT_ONCE == 0 || first + i * PRODUCT_THREADS < SLOTS; };
            FOR_UNROLLED (int i = 0; i < IN_FLIGHT; i++) {
                reads.slots[i] = Slot(first) + i * PRODUCT_THREADS;
                reads.used[i] = exists(i) && is_used(reads.slots[i]);
            }
            mailbox.request(round, reads);
            mailbox.complete(round, reads);
            FOR_UNROLLED (int i = 0; i < IN_FLIGHT; i++)
                if (exists(i)) vectors[reads.slots[i]] = reads.packets[i];
        }
        block_sync();
    }
    DEVICE void stand_by() { block_sync(); }
    DEVICE void finish() {}
};
