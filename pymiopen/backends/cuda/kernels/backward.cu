// All the steps of one layer's backward pass, from the output's gradient to the gates'.
#include "sweep.cuh"

struct BackwardJob {
    Schedule schedule;
    alignas(8) int first_group;
    uint4 *mailboxes;
    const uint4 *weights; // transposed
    const Value *saved, *dy, *dhy, *dcy;
    Value *dhx, *dcx;
    Value *d_input, *d_recurrent; // [rows][DIRECTIONS][GATES][HIDDEN]; the second only if the cell's sides differ
    float *d_biases;              // [groups * SIDE_BY_SIDE][DIRECTIONS][BIASES][HIDDEN], for sum_biases
};

DEVICE void store_bias_sums(float *all, const float (&sums)[2][BIASES], const Place &place) {
    if (!place.has(0) || place.unit >= HIDDEN) return;
    const u64 part = place.first_rank / BATCH * SIDE_BY_SIDE + place.sequence(0);
    float *own = all + (part * DIRECTIONS + blockIdx.y) * BIASES * HIDDEN + place.unit;
    UNROLL for (int k = 0; k < BIASES; k++) {
        own[k * HIDDEN] = sums[0][k];
        if (place.has_second()) own[k * HIDDEN + 1] = sums[1][k];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) backward(const __grid_constant__ BackwardJob job) {
    const Place place(job.schedule, job.first_group);
    Exchange exchange(shared_memory(), job.mailboxes);
    if (place.warp_only_multiplies()) return multiply_rounds(exchange, job.weights, place.steps);

    const Rows<const Value, SAVED> all_saved(job.saved, place.unit);
    const Rows<const Value, 1> all_dy(job.dy, place.unit);
    const Rows<Value, GATES> all_d_input(job.d_input, place.unit), all_d_recurrent(job.d_recurrent, place.unit);
    float dh[ITEMS][2], dc[ITEMS][2], d_biases[2][BIASES] = {};
    OwnPair saved[ITEMS][SLOPES] = {};
    LoosePair dy[ITEMS] = {}; // it may be the caller's
    auto load_inputs = [&](int step, int start) {
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (!place.is_active(i, step)) continue;
            UNROLL for (int k = 0; k < SLOPES; k++) place.load(saved[i][k], all_saved(place.row(start, i), k));
            place.load(dy[i], all_dy(place.row(start, i)));
        }
    };
    int start = place.start(0);
    UNROLL for (int i = 0; i < ITEMS; i++) {
        place.load_state(dh[i], job.dhy, i);
        place.load_state(dc[i], Cell::HAS_C ? job.dcy : nullptr, i);
    }
    load_inputs(0, start);
    CellsProduct product(shared_memory() + Exchange::SHARED_PACKETS, job.weights);

    NO_UNROLL for (int step = 0; step < place.steps; step++) {
        const int next_start = place.start(step + 1), far_start = place.start(step + PREFETCH_STEPS);
        float d_input[ITEMS][2][GATES], d_recurrent[ITEMS][2][GATES];
        if (place.warp_has_items()) UNROLL for (int i = 0; i < ITEMS; i++) {
            const bool is_active = place.is_active(i, step);
            UNROLL for (int half = 0; half < 2; half++) {
                float slopes[SLOPES], new_dh = dh[i][half] + widen(dy[i][half]), new_dc = dc[i][half];
                UNROLL for (int k = 0; k < SLOPES; k++) slopes[k] = widen(saved[i][k][half]);
                Cell::backward(slopes, new_dh, new_dc, d_input[i][half], d_recurrent[i][half]);
                dh[i][half] = is_active ? new_dh : dh[i][half];
                dc[i][half] = is_active ? new_dc : dc[i][half];
            }
            // An idle sequence's product is ignored, and a unit past the last has loaded only zeros.
            UNROLL for (int gate = 0; gate < GATES; gate++)
                place.publish(exchange, step, i, gate, d_recurrent[i][0][gate], d_recurrent[i][1][gate]);
        }
        exchange.published();

        if (place.warp_has_items()) {
            load_inputs(step + 1, next_start);
            UNROLL for (int i = 0; i < ITEMS; i++) {
                if (place.prefetches(i, step)) {
                    UNROLL for (int k = 0; k < SLOPES; k++) prefetch(all_saved(place.row(far_start, i), k));
                    prefetch(all_dy(place.row(far_start, i)));
                }
                if (!place.is_active(i, step)) continue;
                UNROLL for (int gate = 0; gate < GATES; gate++) {
                    const int row = place.row(start, i);
                    place.store(all_d_input(row, gate), d_input[i][0][gate], d_input[i][1][gate]);
                    if (Cell::SIDES_DIFFER)
                        place.store(all_d_recurrent(row, gate), d_recurrent[i][0][gate], d_recurrent[i][1][gate]);
                }
                UNROLL for (int half = 0; half < 2; half++) UNROLL for (int k = 0; k < BIASES; k++)
                    d_biases[half][k] += k < GATES ? d_input[i][half][k] : d_recurrent[i][half][GATES - 1];
            }
        }
        start = next_start;

        product.multiply(exchange, step);
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (!place.is_active(i, step)) continue;
            const float2 sum = product.result(place.sequence(i), 0, place.pair);
            dh[i][0] += sum.x, dh[i][1] += sum.y;
        }
    }

    UNROLL for (int i = 0; i < ITEMS; i++) {
        place.store_state(job.dhx, dh[i], i);
        if (Cell::HAS_C) place.store_state(job.dcx, dc[i], i);
    }
    store_bias_sums(job.d_biases, d_biases, place);
    exchange.finish();
}
