// A queue in shared memory, between warps that bring data and warps that use it. It has STAGES places, used in turn.
//
// Each place has two barriers: one ends a phase when the place is full, and the other when it is free again. Every
// thread keeps its own Ring, and so its own position in the queue.
#pragma once
#include "ptx_hopper.cuh"

template <int STAGES, int STAGE_PACKETS> class Ring {
    struct Position {
        u32 stage = 0, lap = 0; // only the lowest bit of the lap is kept

        DEVICE void move_on() {
            if (++stage < STAGES) return;
            stage = 0;
            lap ^= 1;
        }
    };

    uint4 *const places;
    u64 *const barriers;
    Position next, oldest; // the next place to fill or to take, and the oldest that was taken and is still in use

    DEVICE u64 *full(Position position) const { return barriers + position.stage; }
    DEVICE u64 *free(Position position) const { return barriers + STAGES + position.stage; }
    DEVICE uint4 *place(Position position) const { return places + position.stage * STAGE_PACKETS; }

  public:
    static constexpr int PACKETS = STAGES * STAGE_PACKETS;
    static constexpr int BARRIERS = 2 * STAGES;

    DEVICE Ring(uint4 *places, u64 *barriers) : places(places), barriers(barriers) {}

    // One thread calls this, and the block must meet before the queue is used.
    DEVICE void set_up(u32 filling_threads, u32 using_warps) const {
        FOR_ROLLED (int i = 0; i < BARRIERS; i++) barrier_init(barriers + i, i < STAGES ? filling_threads : using_warps);
    }

    // For the threads that bring data. A new barrier counts its odd phase as past, so the first lap does not wait.
    DEVICE uint4 *next_free() const {
        barrier_wait(free(next), next.lap ^ 1);
        return place(next);
    }
    DEVICE void filled() {
        barrier_arrive(full(next));
        next.move_on();
    }
    // Fills the next place from global memory. It takes one thread.
    DEVICE void copy_in(const uint4 *from) {
        uint4 *to = next_free();
        barrier_expect(full(next), sizeof(uint4) * STAGE_PACKETS);
        bulk_copy(to, from, sizeof(uint4) * STAGE_PACKETS, full(next));
        next.move_on();
    }

    // For the warps that use the data.
    DEVICE const uint4 *take() {
        const Position taken = next;
        next.move_on();
        barrier_wait(full(taken), taken.lap);
        return place(taken);
    }
    DEVICE void free_oldest() {
        __syncwarp();
        if (threadIdx.x % 32 == 0) barrier_arrive(free(oldest));
        oldest.move_on();
    }
};
