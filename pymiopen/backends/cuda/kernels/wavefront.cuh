// With WAVEFRONT set, one launch runs several layers of a one-way stack, each a few steps behind the one before.
//
// Along z, the grid's blocks take turns to be a layer and a `projector`. A projector multiplies one layer's results by
// the input weights between it and the next, a step at a time. Those weights have the shape of the recurrent ones, so
// it uses the same tiling. All the blocks must be running at once.
//
// Nothing waits for a later layer, since every step has memory of its own. The host sets every bit of that memory,
// which gives a NaN that nobody writes, so a value's reader polls until it finds something else.
#pragma once
#include "dropout.cuh"
#include "place.cuh"

constexpr int MOST_WAVE_LAYERS = WAVEFRONT ? 8 : 1; // choice.py repeats it

// What lies between a layer and the next in the pass's order. After a launch's last layer it is all zeros.
struct Bridge {
    const uint4 *weights; // packed by helpers.cu
    uint4 *relay;         // [groups][steps][SLOTS]: the layer's vectors for the projector
    Value *target;        // [rows][GATES_OUT][HIDDEN]: the next layer's inputs
    Dropout dropout;
};

// A kernel's argument.
template <class Job> struct Wave {
    struct Layer {
        Job job;
        Bridge bridge;
    } layers[MOST_WAVE_LAYERS];

    DEVICE const Layer &own() const { return layers[WAVEFRONT ? blockIdx.z / 2 : 0]; }
};

#if !WAVEFRONT

// A layer that runs alone has nothing to wait for or to hand over.
struct Link {
    DEVICE Link(const Bridge &, const Place &) {}
    template <class Arrived, class Reload> DEVICE void await(Arrived, Reload) const {}
    DEVICE void drop(float (&)[2], int, int) const {}
    DEVICE void relay(int, int, const float *, const float *) const {}
};

#else

constexpr u32 UNWRITTEN = ~0u;

DEVICE bool is_projector() { return blockIdx.z % 2; }

// A layer's ties to its neighbours.
class Link {
    const Bridge &bridge;
    const Place &place;
    const Mask mask;

  public:
    DEVICE Link(const Bridge &bridge, const Place &place) : bridge(bridge), place(place), mask(bridge.dropout) {}

    DEVICE uint4 *relayed(int step) const {
        return bridge.relay + (u64(place.first_rank / BATCH) * place.schedule.steps + step) * SLOTS;
    }

    // Reloads a step's inputs until all have arrived. The first layer's were there before the launch, and may be
    // anything.
    template <class Arrived, class Reload> DEVICE void await(Arrived arrived, Reload reload) const {
        for (int tries = 0; blockIdx.z && !arrived(); reload())
            if (++tries == PATIENCE) __trap();
    }

    // Dropout on an item's pair of values, in the row that `start` gives.
    DEVICE void drop(float (&pair)[2], int start, int item) const {
        if (!bridge.dropout.seed) return;
        const u64 row = start + u64(place.rank(item)) * place.schedule.sequence_stride;
        FOR_UNROLLED (int half = 0; half < 2; half++) pair[half] *= mask[row * HIDDEN + place.unit + half];
    }

    // Gives the projector an item's part of the step's vector. Inactive items must be given too.
    DEVICE void relay(int step, int item, const float *first, const float *second) const {
        const Part part = place.part(item, first, second);
        if (!bridge.relay || !part.exists) return;
        FOR_UNROLLED (int gate = 0; gate < GATES_IN; gate++) {
            Pair pair = part.pairs[gate];
            FOR_UNROLLED (u32 &word : pair.words) word = min(word, UNWRITTEN - 1); // which is still a NaN
            store_for_all(reinterpret_cast<Pair *>(relayed(step) + part.slots[gate]) + lane_in_packet(), pair);
        }
    }
};

// A multiplying thread's share of one step's relayed vectors.
struct RelayReads {
    static constexpr int COUNT = ceil_div(SLOTS, PRODUCT_THREADS);
    uint4 packets[COUNT] = {};

    static DEVICE u32 slot(int i) { return product_thread() + i * PRODUCT_THREADS; }
    static DEVICE bool exists(int i) { return slot(i) < SLOTS && is_used(slot(i)); }

    DEVICE void request(const uint4 *from) {
        FOR_UNROLLED (int i = 0; i < COUNT; i++)
            if (exists(i)) packets[i] = load_packet(from + slot(i));
    }
    DEVICE bool arrived() const {
        u32 largest = 0;
        FOR_UNROLLED (const uint4 &packet : packets)
            largest = max(largest, max(max(packet.x, packet.y), max(packet.z, packet.w)));
        return largest != UNWRITTEN;
    }
    DEVICE void store(uint4 *vectors) const {
        FOR_UNROLLED (int i = 0; i < COUNT; i++)
            if (slot(i) < SLOTS) vectors[slot(i)] = packets[i];
    }
};

// Stores the latest product as the next layer's inputs. Backward, they are the gradient of that layer's dropped output.
DEVICE void store_projections(const Link &link, const Place &place, const Rows<Value, GATES_OUT> &rows, int step,
                              int start) {
    FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
        if (!place.is_active(i, step)) continue;
        FOR_UNROLLED (int gate = 0; gate < GATES_OUT; gate++) {
            const float2 sum = Sums()(i, gate);
            float pair[2] = {sum.x, sum.y};
            if (BACKWARD) link.drop(pair, start, i);
            place.store_for_all(rows(start, i) + gate * HIDDEN, with_plain_nan(pair[0]), with_plain_nan(pair[1]));
        }
    }
}

// The whole kernel, for a projector.
DEVICE void project(const Bridge &bridge, const Place &place) {
    const Link link(bridge, place);
    const Rows<Value, GATES_OUT> rows(bridge.target, place);
    if (CELL_WARPS && place.warp_runs_cell()) {
        FOR_ROLLED (int step = 0; step < place.steps; step++) {
            const int start = place.start(step);
            block_sync();
            block_sync();
            store_projections(link, place, rows, step, start);
        }
        return;
    }
    if (!place.steps) return;
    Product product(bridge.weights, place.steps);
    const SharedVectors vectors(shared_memory(), 0);
    RelayReads reads;
    reads.request(link.relayed(0));
    FOR_ROLLED (int step = 0; step < place.steps; step++) {
        link.await([&] { return reads.arrived(); }, [&] { reads.request(link.relayed(step)); });
        reads.store(shared_memory());
        if (step + 1 < place.steps) reads.request(link.relayed(step + 1));
        const int start = place.start(step);
        block_sync();
        product.multiply_received(vectors, step);
        if (!CELL_WARPS) store_projections(link, place, rows, step, start);
    }
}

#endif
