// Converts many arrays between fp32 and a 16-bit type in one launch. Along y the grid has one block for each array.
#include "numbers.cuh"

static_assert(!IS_WIDE);

// casts.py repeats these.
constexpr int MOST_CASTS = 64;
constexpr int GROUP = 4; // the values that a thread converts at a time

struct Cast {
    u32 *wide;
    Value *copy;
    u64 count;
};

struct CastJob {
    Cast casts[MOST_CASTS];
};

struct alignas(GROUP * sizeof(Value)) Group {
    Pair low, high;
};

// Shares an array out among the threads: in whole groups if it is aligned for that, and the rest value by value.
template <class OnGroup, class OnValue> DEVICE void convert(const Cast &cast, OnGroup on_group, OnValue on_value) {
    const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    const u64 threads = u64(gridDim.x) * blockDim.x;
    const bool is_aligned = u64(cast.wide) % sizeof(uint4) == 0 && u64(cast.copy) % sizeof(Group) == 0;
    const u64 groups = is_aligned ? cast.count / GROUP : 0;
    for (u64 index = thread; index < groups; index += threads)
        on_group((uint4 *)cast.wide + index, (Group *)cast.copy + index);
    for (u64 index = groups * GROUP + thread; index < cast.count; index += threads)
        on_value(cast.wide + index, cast.copy + index);
}

DEVICE Pair narrow_bits(u32 low, u32 high) { return Pair::of(__uint_as_float(low), __uint_as_float(high)); }
DEVICE u32 wide_bits(Value value) { return __float_as_uint(widen(value)); }

extern "C" __global__ void narrow_arrays(const __grid_constant__ CastJob job) {
    convert(
        job.casts[blockIdx.y],
        [](const uint4 *wide, Group *copy) {
            const uint4 bits = *wide;
            *copy = Group{narrow_bits(bits.x, bits.y), narrow_bits(bits.z, bits.w)};
        },
        [](const u32 *wide, Value *copy) { *copy = narrow(__uint_as_float(*wide)); });
}

extern "C" __global__ void widen_arrays(const __grid_constant__ CastJob job) {
    convert(
        job.casts[blockIdx.y],
        [](uint4 *wide, const Group *copy) {
            const Group group = *copy;
            const Pair low = group.low, high = group.high;
            *wide = make_uint4(wide_bits(low[0]), wide_bits(low[1]), wide_bits(high[0]), wide_bits(high[1]));
        },
        [](u32 *wide, const Value *copy) { *wide = wide_bits(*copy); });
}
