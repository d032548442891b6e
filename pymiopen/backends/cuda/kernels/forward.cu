// All the steps of one layer's forward pass.
#include "sweep.cuh"

struct ForwardJob {
    Schedule schedule;
    alignas(8) int first_group;
    uint4 *mailboxes;
    const uint4 *weights;
    const Value *projected; // [rows][directions][GATES][HIDDEN]: the input side of the gates, without biases
    const Value *biases;    // [2][directions][GATES][HIDDEN], or null
    const Value *hx, *cx;
    Value *y, *hy, *cy;
    Value *saved; // [rows][directions][SAVED][HIDDEN]; null in inference
};

DEVICE void load_biases(float (&biases)[2][BIASES], const Value *all, const Place &place) {
    if (!all || place.unit >= HIDDEN) return;
    UNROLL for (int half = 0; half < 2; half++) UNROLL for (int gate = 0; gate < GATES; gate++) {
        const Value *own = all + (place.direction * GATES + gate) * HIDDEN + place.unit + half * place.has_second();
        biases[half][gate] += widen(own[0]);
        biases[half][gate == GATES - 1 ? BIASES - 1 : gate] += widen(own[place.directions * GATES * HIDDEN]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) forward(const __grid_constant__ ForwardJob job) {
    const Place place(job.schedule, job.first_group);
    float h[ITEMS][2], c[ITEMS][2], biases[2][BIASES] = {};
    OwnPair projected[ITEMS][GATES];
    // A step's inputs are asked for a step ahead, and come while the vectors travel.
    auto load_inputs = [&](int step, int start) {
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (!place.is_active(i, step)) continue;
            const Value *from = place.in<GATES>(job.projected, start, i);
            UNROLL for (int gate = 0; gate < GATES; gate++) place.load(projected[i][gate], from + gate * HIDDEN);
        }
    };
    int start = place.start(0);
    load_inputs(0, start);
    load_biases(biases, job.biases, place);
    UNROLL for (int i = 0; i < ITEMS; i++) {
        place.load_state(h[i], job.hx, i);
        place.load_state(c[i], Cell::HAS_C ? job.cx : nullptr, i);
    }
    Product product(shared_memory() + Exchange::SHARED_PACKETS, job.weights);
    Exchange exchange(shared_memory(), job.mailboxes);
    if (job.hx && place.steps)
        UNROLL for (int i = 0; i < ITEMS; i++) place.publish(exchange, i, 0, h[i][0], h[i][1]);

    NO_UNROLL for (int step = 0; step < place.steps; step++) {
        const int next_start = place.start(step + 1), far_start = place.start(step + PREFETCH_STEPS);
        const bool has_product = step || job.hx;
        if (has_product) product.multiply(exchange, step);
        if (!place.warp_has(0)) continue;

        float saved[ITEMS][2][SAVED];
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (place.is_active(i, step)) {
                float input[2][GATES], recurrent[2][GATES];
                UNROLL for (int gate = 0; gate < GATES; gate++) {
                    const float2 sum = has_product ? product.result(place.sequence(i), gate, place.pair) : float2{};
                    recurrent[0][gate] = sum.x, recurrent[1][gate] = sum.y;
                    UNROLL for (int half = 0; half < 2; half++)
                        input[half][gate] = widen(projected[i][gate][half]) + biases[half][gate];
                }
                UNROLL for (int half = 0; half < 2; half++) {
                    if (Cell::SIDES_DIFFER) recurrent[half][GATES - 1] += biases[half][BIASES - 1];
                    saved[i][half][0] = h[i][half];
                    Cell::forward(input[half], recurrent[half], h[i][half], c[i][half], saved[i][half]);
                }
            }
            if (step + 1 < place.steps) place.publish(exchange, i, 0, h[i][0], h[i][1]);
        }

        // The others wait only for what was published, so all the rest comes after it.
        load_inputs(step + 1, next_start);
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (place.prefetches(i, step)) {
                const Value *from = place.in<GATES>(job.projected, far_start, i);
                UNROLL for (int gate = 0; gate < GATES; gate++) prefetch(from + gate * HIDDEN);
            }
            if (!place.is_active(i, step)) continue;
            place.store(place.in<1>(job.y, start, i), h[i][0], h[i][1]);
            if (!job.saved) continue;
            Value *to = place.in<SAVED>(job.saved, start, i);
            UNROLL for (int k = 0; k < SAVED; k++) place.store(to + k * HIDDEN, saved[i][0][k], saved[i][1][k]);
        }
        start = next_start;
    }

    UNROLL for (int i = 0; i < ITEMS; i++) {
        place.store_state(job.hy, h[i], i);
        if (Cell::HAS_C) place.store_state(job.cy, c[i], i);
    }
    exchange.finish();
}
