// A thread's place in the cell: its units and sequences, and where they lie in the arrays.
#pragma once
#include "schedule.cuh"
#if BULK
#include "product_bulk.cuh"
#else
#include "product.cuh"
#endif

constexpr bool IS_ODD = HIDDEN % 2;

constexpr int PREFETCH_STEPS = 4; // inputs are fetched into the L2 cache so many steps ahead

// A pair that may not be aligned. Each half has its own register, since packing them into one would stall the thread
// until both loads had finished.
struct LoosePair {
    u32 halves[2];
    DEVICE Value operator[](int half) const { return halves[half]; }
};

// A pair in the workspace or the reserve, which is aligned unless HIDDEN is odd.
using OwnPair = Choose<IS_ODD, LoosePair, Pair>::Type;

// Whether a projector has written the pair; see wavefront.cuh.
template <class AnyPair> DEVICE bool has_arrived(const AnyPair &pair) {
    return pair[0] != Value(~0u) && pair[1] != Value(~0u);
}

template <int VECTORS> DEVICE void prefetch_vectors(const Value *first) {
    FOR_UNROLLED (int k = 0; k < VECTORS; k++) prefetch(first + k * HIDDEN);
}

struct Place {
    const Schedule &schedule;
    const int pair = own_pair();
    const int unit = block_in_group() * UNITS + 2 * pair; // the pair's first, within the layer
    const u32 warp_start = uniform(threadIdx.x / 32 * 32);
    const int first_rank; // the group's first sequence, which is its longest
    const int steps;      // that sequence's length
    // The change of time in each step. The second direction reverses time, and so does the backward pass.
    const int onward = (DIRECTIONS == 2 && blockIdx.y) != bool(BACKWARD) ? -1 : 1;
    const int first_time = onward < 0 ? max(steps - 1, 0) : 0;
    int lengths[ITEMS]; // 0 where there is no such item, unit or sequence

    DEVICE Place(const Schedule &schedule, int first_group)
        : schedule(schedule), first_rank((first_group + group_index()) * BATCH),
          steps(uniform(schedule.length(first_rank))) {
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) lengths[i] = has(i) && unit < HIDDEN ? schedule.length(rank(i)) : 0;
    }

    // Whether a thread has that item at all.
    static DEVICE bool has(int item, u32 thread = threadIdx.x) {
        return thread < PAIRS * smaller(SIDE_BY_SIDE, BATCH - item * SIDE_BY_SIDE);
    }
    DEVICE bool warp_has_items() const { return PAIRS * SIDE_BY_SIDE > CELL_THREADS - 32 || has(0, warp_start); }
    DEVICE bool warp_runs_cell() const { return CELL_THREADS == THREADS || warp_start < CELL_THREADS; }
    DEVICE int rank(int item) const { return first_rank + sequence_of_item(item); }
    // With an odd HIDDEN, the last pair has only one unit.
    DEVICE bool has_second() const { return !IS_ODD || unit + 1 < HIDDEN; }

    DEVICE int time(int step) const { return first_time + step * onward; }
    // The unsigned comparison also rejects a negative time.
    DEVICE bool is_active(int item, int step) const { return u32(time(step)) < u32(lengths[item]); }
    DEVICE int start(int step) const { return schedule.starts[time(step)]; }

    // A bulk tiling needs the L2 cache for its weights and vectors, so its other arrays must give way.
    DEVICE void load(Pair &to, const Value *from) const {
        if (BULK) to = __builtin_bit_cast(Pair, load_once(reinterpret_cast<const PairBits *>(from)));
        else to = *reinterpret_cast<const Pair *>(from);
    }
    DEVICE void load(LoosePair &to, const Value *from) const {
        to = {load_apart(from), load_apart(from + has_second())};
    }
    // The same, for an input that a projector of the wavefront may be writing.
    DEVICE void load_input(Pair &to, const Value *from) const {
        if (WAVEFRONT) to = load_from_any(reinterpret_cast<const Pair *>(from));
        else load(to, from);
    }
    DEVICE void load_input(LoosePair &to, const Value *from) const {
        if (WAVEFRONT) to = {load_from_any(from), load_from_any(from + has_second())};
        else load(to, from);
    }
    DEVICE void store_for_all(Value *to, float a, float b) const {
        if (!IS_ODD) return ::store_for_all(reinterpret_cast<Pair *>(to), Pair::of(a, b));
        ::store_for_all(to, narrow(a));
        if (has_second()) ::store_for_all(to + 1, narrow(b));
    }
    DEVICE void store_loosely(Value *to, float a, float b) const {
        to[0] = narrow(a);
        if (has_second()) to[1] = narrow(b);
    }
    DEVICE void store(Value *to, float a, float b) const {
        if (IS_ODD) store_loosely(to, a, b);
        else if (BULK) store_once(reinterpret_cast<PairBits *>(to), __builtin_bit_cast(PairBits, Pair::of(a, b)));
        else *reinterpret_cast<Pair *>(to) = Pair::of(a, b);
    }
    template <int VECTORS> DEVICE void store(Value *to, const float (&halves)[2][VECTORS]) const {
        FOR_UNROLLED (int k = 0; k < VECTORS; k++) store(to + k * HIDDEN, halves[0][k], halves[1][k]);
    }

    // States are [directions][sequences][HIDDEN], in the caller's order of sequences. A null state is read as zeros,
    // and is not written.
    DEVICE bool has_state(int item) const { return has(item) && unit < HIDDEN && rank(item) < schedule.sequences; }
    DEVICE u64 state_index(int item) const {
        return u64(blockIdx.y * schedule.sequences + schedule.sequence(rank(item))) * HIDDEN + unit;
    }
    DEVICE void load_state(float (&to)[2], const Value *state, int item) const {
        to[0] = to[1] = 0;
        if (!state || !has_state(item)) return;
        const Value *from = state + state_index(item);
        to[0] = with_plain_nan(widen(from[0]));
        to[1] = with_plain_nan(widen(from[has_second()]));
    }
    DEVICE void store_state(Value *state, const float (&from)[2], int item) const {
        if (state && has_state(item)) store_loosely(state + state_index(item), from[0], from[1]);
    }

    // An item's part of the next vector, from each gate's value for the first and the second unit.
    DEVICE Part part(int item, const float *first, const float *second, bool is_wanted = true) const {
        Part part;
        part.exists = is_wanted && has(item) && (BLOCKS * UNITS == HIDDEN || unit < PUBLISHED_UNITS);
        FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
            part.pairs[gate] = Pair::of(first[gate], has_second() ? second[gate] : 0);
            part.slots[gate] = slot_of_unit(sequence_of_item(item), gate, unit);
        }
        return part;
    }

    // Whether this thread prefetches the item's inputs. One prefetch brings 32 bytes, which serves several threads.
    // A bulk tiling's inputs are so large that they would push its weights out of the cache.
    DEVICE bool prefetches(int item, int step) const {
        return !BULK && pair % (2 * PACKET_LANES) == 0 && is_active(item, step + PREFETCH_STEPS);
    }
};

// A thread's units in an array of [rows][DIRECTIONS][VECTORS][HIDDEN].
template <class T, int VECTORS> class Rows {
    static constexpr long long WIDTH = DIRECTIONS * VECTORS * HIDDEN;
    T *first;
    const int item_stride;

  public:
    DEVICE Rows(T *array, const Place &place) : item_stride(SIDE_BY_SIDE * place.schedule.sequence_stride) {
        const long long row = place.rank(0) * (long long)place.schedule.sequence_stride;
        first = kept(array + row * WIDTH + blockIdx.y * VECTORS * HIDDEN + place.unit);
    }
    // `start` is from Place::start.
    DEVICE T *operator()(int start, int item) const { return first + (start + item * item_stride) * WIDTH; }
};
