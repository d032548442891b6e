// All the steps of one layer's backward pass, from the output's gradient to the gates'.
#include "wavefront.cuh"

struct BackwardJob {
    Schedule schedule;
    alignas(8) int first_group; // of this launch; a large batch may take several
    uint4 *mailboxes;
    WeightSource weights;
    const Value *dy, *saved, *dhy, *dcy;
    Value *dhx, *dcx;
    Value *d_input;     // [rows][DIRECTIONS][GATES][HIDDEN]: the gradient of the gates' input side
    Value *d_recurrent; // the same for their recurrent side; written only if the two sides differ
    float *d_biases;    // [groups * SIDE_BY_SIDE][DIRECTIONS][BIASES][HIDDEN], for sum_biases
};

DEVICE void store_bias_sums(float *all, const float (&sums)[2][BIASES], const Place &place) {
    if (!place.has(0) || place.unit >= HIDDEN) return;
    const u64 part = place.first_rank / BATCH * SIDE_BY_SIDE + sequence_of_item(0);
    float *own = all + (part * DIRECTIONS + blockIdx.y) * BIASES * HIDDEN + place.unit;
    FOR_UNROLLED (int k = 0; k < BIASES; k++) {
        own[k * HIDDEN] = sums[0][k];
        if (place.has_second()) own[k * HIDDEN + 1] = sums[1][k];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) backward(const __grid_constant__ Wave<BackwardJob> wave) {
    const BackwardJob &job = wave.own().job;
    const Place place(job.schedule, job.first_group);
#if WAVEFRONT
    if (is_projector()) return project(wave.own().bridge, place);
#endif
    Exchange exchange(shared_memory(), job.mailboxes);
    if (!place.warp_runs_cell()) return work_without_cell(exchange, job.weights, place.steps);
    begin_work_with_cell();

    const Link link(wave.own().bridge, place);
    const Rows<const Value, SAVED> all_saved(job.saved, place);
    const Rows<const Value, 1> all_dy(job.dy, place);
    const Rows<Value, GATES> all_d_input(job.d_input, place);
    const Rows<Value, GATES> all_d_recurrent(job.d_recurrent, place);
    // An index named `half` picks the first or second unit of the thread's pair.
    float dh[ITEMS][2], dc[ITEMS][2];
    float d_biases[2][BIASES] = {};
    struct Inputs {
        OwnPair slopes[ITEMS][SLOPES];
        LoosePair dy[ITEMS]; // dy may be the caller's array, which need not be aligned to a pair

        DEVICE bool arrived(const Place &place, int step) const {
            bool all = true;
            FOR_UNROLLED (int i = 0; i < ITEMS; i++) all &= has_arrived(dy[i]) || !place.is_active(i, step);
            return all;
        }
    } next = {};
    auto load = [&](Inputs &to, int step, int start) {
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            if (!place.is_active(i, step)) continue;
            const Value *from = all_saved(start, i);
            FOR_UNROLLED (int k = 0; k < SLOPES; k++) place.load(to.slopes[i][k], from + k * HIDDEN);
            place.load_input(to.dy[i], all_dy(start, i));
        }
    };
    // The first row of this step and of the next. They are read from the schedule ahead of their use.
    int start = place.start(0);
    int next_start = place.start(1);
    FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
        place.load_state(dh[i], job.dhy, i);
        place.load_state(dc[i], Cell::HAS_C ? job.dcy : nullptr, i);
    }
    if (LOADING != AFTER_PRODUCT) load(next, 0, start);
    CellsProduct product(job.weights, place.steps);

    // The loop runs once more than there are steps, for the last product, which gives dhx.
    FOR_ROLLED (int step = 0;; step++) {
        Inputs inputs = next;
        if (LOADING == A_STEP_AHEAD) load(next, step + 1, next_start);
        const int later_start = place.start(step + 2);
        const int prefetch_start = place.start(step + PREFETCH_STEPS);
        const bool is_over = step == place.steps;
        if (step) product.multiply(exchange, step - 1);
        if (LOADING == AFTER_PRODUCT) {
            inputs = {}; // or an inactive item's old values would take up registers during the product
            load(inputs, step, start);
        }
        link.await([&] { return inputs.arrived(place, step); }, [&] { load(inputs, step, start); });
        const Sums sums = product.sums(step - 1);

        float d_input[ITEMS][2][GATES], d_recurrent[ITEMS][2][GATES];
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            if (!place.warp_has_items()) break;
            const float2 sum = sums(i, 0);
            const bool was_active = place.is_active(i, step - 1);
            const bool is_active = place.is_active(i, step);
            FOR_UNROLLED (int half = 0; half < 2; half++) {
                const float through_weights = half ? sum.y : sum.x;
                dh[i][half] = was_active ? dh[i][half] + through_weights : dh[i][half];
                float slopes[SLOPES];
                float new_dh = dh[i][half] + widen(inputs.dy[i][half]);
                float new_dc = dc[i][half];
                FOR_UNROLLED (int k = 0; k < SLOPES; k++) slopes[k] = widen(inputs.slopes[i][k][half]);
                Cell::backward(slopes, new_dh, new_dc, d_input[i][half], d_recurrent[i][half]);
                dh[i][half] = is_active ? new_dh : dh[i][half];
                dc[i][half] = is_active ? new_dc : dc[i][half];
            }
            // No masking is needed here. The next step ignores an inactive sequence's product, and a unit beyond HIDDEN
            // has only zero inputs, so it publishes zeros.
            exchange.publish(step, place.part(i, d_recurrent[i][0], d_recurrent[i][1], !is_over));
        }
        if (is_over) break;
        exchange.published();
        if (!place.warp_has_items()) continue;

        if (LOADING == BEFORE_PRODUCT) load(next, step + 1, next_start);
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            if (place.prefetches(i, step)) {
                prefetch_vectors<SLOPES>(all_saved(prefetch_start, i));
                prefetch(all_dy(prefetch_start, i));
            }
            link.relay(step, i, d_input[i][0], d_input[i][1]);
            if (!place.is_active(i, step)) continue;
            place.store(all_d_input(start, i), d_input[i]);
            if (Cell::SIDES_DIFFER) place.store(all_d_recurrent(start, i), d_recurrent[i]);
            FOR_UNROLLED (int half = 0; half < 2; half++)
                FOR_UNROLLED (int k = 0; k < BIASES; k++)
                    d_biases[half][k] += k < GATES ? d_input[i][half][k] : d_recurrent[i][half][GATES - 1];
        }
        start = next_start;
        next_start = later_start;
    }

    FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
        place.store_state(job.dhx, dh[i], i);
        if (Cell::HAS_C) place.store_state(job.dcx, dc[i], i);
    }
    store_bias_sums(job.d_biases, d_biases, place);
    exchange.finish();
}
