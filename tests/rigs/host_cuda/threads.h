// The threads of a running kernel: scheduler.cpp runs them, and instructions.cpp makes them wait for each other.
#pragma once
#include "rig.h"

namespace host_cuda {

struct Warp;
struct Block;

// Counts threads. One that has exited is no longer expected, as on a GPU.
struct Meeting {
    unsigned expected, arrived;
};

constexpr unsigned NAMED_MEETINGS = 4; // of some of a block's threads; 0 is not used

struct Thread {
    Place place;
    void *stack_pointer;
    Warp *warp;
    unsigned lane;
};

struct Warp {
    // Masks of lanes. A live lane is ready, has yielded until the warp's next turn, or is waiting in one of the others.
    unsigned live, ready, yielded, in_warp, in_block, in_cluster;
    unsigned first_lane;
    Thread *threads;
    Block *block;
    void (*instruction)(Warp &); // what the lanes of `in_warp` wait to do together
    unsigned operands[32][6], results[32];
    float *sums[32];
    unsigned in_named[NAMED_MEETINGS] = {};
};

struct Cluster {
    Meeting meeting;
    Block *blocks;
    unsigned size;
};

struct Block {
    Meeting meeting;
    Cluster *cluster;
    Guarded *shared;
    Warp *warps;
    unsigned warp_count;
    Meeting named[NAMED_MEETINGS] = {};
};

// scheduler.cpp
inline Thread &self() { return *(Thread *)place; }
bool one_in(unsigned chances);
void note_progress();
void yield();
void wait_in(unsigned &mask); // until another thread moves this lane from `mask` to `ready`

// instructions.cpp
void leave_meetings();

} // namespace host_cuda
