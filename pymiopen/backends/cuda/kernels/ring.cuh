// A queue in shared memory, between warps that bring data and warps that use it. It has STAGES places, used in turn.
//
// Each place has two barriers: one ends a phase when the place is full, and the other when it is free again. Every
// thread keeps its own Ring, and so its own position in the queue.
//
// If the threads read a place themselves, each one frees it. If only matrix instructions do, one thread of each warp
// does.
#pragma once
#include "ptx_hopper.cuh"

template <int STAGES, int STAGE_PACKETS, bool IS_READ_BY_THREADS> class Ring {
    static_assert(STAGES <= 32);

    uint4 *const places;
    u64 *const barriers;
    u32 next = 0;     // the next place to fill or to take
    u32 oldest = 0;   // the oldest that was taken and is still in use
    u32 odd_uses = 0; // a bit for each place, set if it has been filled or taken an odd number of times

    static DEVICE u32 after(u32 stage) { return int(stage) + 1 < STAGES ? stage + 1 : 0; }
    DEVICE u64 *full(u32 stage) const { return barriers + stage; }
    DEVICE u64 *free(u32 stage) const { return barriers + STAGES + stage; }
    DEVICE uint4 *next_place() const { return places + next * STAGE_PACKETS; }
    DEVICE u32 next_parity() const { return (odd_uses >> next) % 2; }
    DEVICE void move_on() {
        odd_uses ^= 1u << next;
        next = after(next);
    }

  public:
    static constexpr int PACKETS = STAGES * STAGE_PACKETS;
    static constexpr int BARRIERS = 2 * STAGES;

    DEVICE Ring(uint4 *places, u64 *barriers) : places(places), barriers(barriers) {}

    // One thread calls this, and the block must meet before the queue is used.
    DEVICE void set_up(u32 filling_threads, u32 using_threads) const {
        FOR_ROLLED (int stage = 0; stage < STAGES; stage++) {
            barrier_init(full(stage), filling_threads);
            barrier_init(free(stage), IS_READ_BY_THREADS ? using_threads : using_threads / 32);
        }
    }

    // Goes on from the first place. All threads must do so at the same point in the queue. In an unrolled loop that
    // follows, the compiler then knows every address.
    DEVICE void rewind() { next = oldest = 0; }

    // For the threads that bring data. A new barrier counts its odd phase as past, so a place's first use does not
    // wait.
    DEVICE uint4 *next_free() const {
        barrier_wait(free(next), next_parity() ^ 1);
        return next_place();
    }
    DEVICE void filled() {
        barrier_arrive(full(next));
        move_on();
    }
    // Fills the next place from global memory. It takes one thread.
    DEVICE void copy_in(const uint4 *from) {
        uint4 *to = next_free();
        barrier_expect(full(next), sizeof(uint4) * STAGE_PACKETS);
        bulk_copy(to, from, sizeof(uint4) * STAGE_PACKETS, full(next));
        move_on();
    }

    // For the warps that use the data.
    DEVICE const uint4 *take() {
        const uint4 *taken = next_place();
        barrier_wait(full(next), next_parity());
        move_on();
        return taken;
    }
    DEVICE void free_oldest() {
        if (IS_READ_BY_THREADS || threadIdx.x % 32 == 0) barrier_arrive(free(oldest));
        oldest = after(oldest);
    }
};
