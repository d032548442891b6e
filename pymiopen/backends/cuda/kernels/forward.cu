// All the steps of one layer's forward pass.
#include "wavefront.cuh"

struct ForwardJob {
    Schedule schedule;
    alignas(8) int first_group; // of this launch; a large batch may take several
    uint4 *mailboxes;
    WeightSource weights;
    const Value *projected;             // [rows][DIRECTIONS][GATES][HIDDEN]: the gates' input side, without biases
    const Value *biases[DIRECTIONS][2]; // the input side's and the recurrent side's, each [GATES][HIDDEN]; or null
    const Value *hx, *cx;
    Value *y; // in a wavefront, null if only the projector needs it
    Value *hy, *cy;
    Value *saved; // [rows][DIRECTIONS][SAVED][HIDDEN]; null in inference
};

// Adds each gate's input-side and recurrent-side bias into one, except in a last gate whose sides differ.
DEVICE void load_biases(float (&biases)[2][BIASES], const Value *const (&sides)[2], const Place &place) {
    if (!sides[0] || place.unit >= HIDDEN) return;
    FOR_UNROLLED (int half = 0; half < 2; half++)
        FOR_UNROLLED (int gate = 0; gate < GATES; gate++) {
            const int own = gate * HIDDEN + place.unit + half * place.has_second();
            biases[half][gate] += widen(sides[0][own]);
            biases[half][gate == GATES - 1 ? BIASES - 1 : gate] += widen(sides[1][own]);
        }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) forward(const __grid_constant__ Wave<ForwardJob> wave) {
    const ForwardJob &job = wave.own().job;
    const Place place(job.schedule, job.first_group);
#if WAVEFRONT
    if (is_projector()) return project(wave.own().bridge, place);
#endif
    Exchange exchange(shared_memory(), job.mailboxes);
    const int skipped = job.hx ? 0 : 1; // with no hx, the first step's product is zero and is skipped
    const int rounds = place.steps - skipped;
    if (!place.warp_runs_cell()) return work_without_cell(exchange, job.weights, rounds);
    begin_work_with_cell();

    const Link link(wave.own().bridge, place);
    const Rows<const Value, GATES> all_projected(job.projected, place);
    const Rows<Value, 1> all_y(job.y, place);
    const Rows<Value, SAVED> all_saved(job.saved, place);
    // An index named `half` picks the first or second unit of the thread's pair.
    float h[ITEMS][2], c[ITEMS][2];
    float biases[2][BIASES] = {};
    struct Inputs {
        OwnPair projected[ITEMS][GATES];

        DEVICE bool arrived(const Place &place, int step) const {
            bool all = true;
            FOR_UNROLLED (int i = 0; i < ITEMS; i++)
                FOR_UNROLLED (const OwnPair &pair : projected[i]) all &= has_arrived(pair) || !place.is_active(i, step);
            return all;
        }
    } next = {};
    auto load = [&](Inputs &to, int step, int start) {
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            if (!place.is_active(i, step)) continue;
            const Value *from = all_projected(start, i);
            FOR_UNROLLED (int gate = 0; gate < GATES; gate++)
                place.load_input(to.projected[i][gate], from + gate * HIDDEN);
        }
    };
    // The first row of this step and of the next. They are read from the schedule ahead of their use.
    int start = place.start(0);
    int next_start = place.start(1);
    load_biases(biases, job.biases[DIRECTIONS == 2 ? blockIdx.y : 0], place);
    FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
        place.load_state(h[i], job.hx, i);
        place.load_state(c[i], Cell::HAS_C ? job.cx : nullptr, i);
    }
    if (LOADING != AFTER_PRODUCT) load(next, 0, start);
    CellsProduct product(job.weights, rounds);
    if (!skipped && place.steps) {
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) exchange.publish(0, place.part(i, &h[i][0], &h[i][1]));
        exchange.published();
    }

    FOR_ROLLED (int step = 0; step < place.steps; step++) {
        Inputs inputs = next;
        if (LOADING == A_STEP_AHEAD) load(next, step + 1, next_start);
        const int later_start = place.start(step + 2);
        const int prefetch_start = place.start(step + PREFETCH_STEPS);
        const int round = step - skipped;
        const bool has_next = step + 1 < place.steps;
        if (round >= 0) product.multiply(exchange, round);
        if (LOADING == AFTER_PRODUCT) {
            inputs = {}; // or an inactive item's old values would take up registers during the product
            load(inputs, step, start);
        }
        link.await([&] { return inputs.arrived(place, step); }, [&] { load(inputs, step, start); });
        const Sums sums = product.sums(round);

        Cell cells[ITEMS][2];
        float previous_h[ITEMS][2];
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            if (!place.warp_has_items()) break;
            // Threads with no active item compute on stale values and discard the result. That is faster than a branch.
            float input[2][GATES], recurrent[2][GATES];
            FOR_UNROLLED (int gate = 0; gate < GATES; gate++) {
                const float2 sum = sums(i, gate);
                recurrent[0][gate] = round >= 0 ? sum.x : 0;
                recurrent[1][gate] = round >= 0 ? sum.y : 0;
                FOR_UNROLLED (int half = 0; half < 2; half++)
                    input[half][gate] = widen(inputs.projected[i][gate][half]) + biases[half][gate];
            }
            FOR_UNROLLED (int half = 0; half < 2; half++) {
                previous_h[i][half] = h[i][half];
                float new_h = h[i][half];
                float new_c = c[i][half];
                if (Cell::SIDES_DIFFER) recurrent[half][GATES - 1] += biases[half][BIASES - 1];
                cells[i][half].forward(input[half], recurrent[half], new_h, new_c);
                h[i][half] = place.is_active(i, step) ? new_h : h[i][half];
                c[i][half] = place.is_active(i, step) ? new_c : c[i][half];
            }
            exchange.publish(round + 1, place.part(i, &h[i][0], &h[i][1], has_next));
        }
        if (has_next) exchange.published();
        if (!place.warp_has_items()) continue;

        // Other warps and blocks wait for the new h, so the loads and stores are left until it has been published.
        if (LOADING == BEFORE_PRODUCT) load(next, step + 1, next_start);
        FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
            if (place.prefetches(i, step)) prefetch_vectors<GATES>(all_projected(prefetch_start, i));
            float output[2] = {h[i][0], h[i][1]};
            link.drop(output, start, i);
            link.relay(step, i, &output[0], &output[1]);
            if (place.is_active(i, step) && (!WAVEFRONT || job.y)) place.store(all_y(start, i), output[0], output[1]);
            if (!place.is_active(i, step) || !job.saved) continue;
            float saved[2][SAVED];
            FOR_UNROLLED (int half = 0; half < 2; half++) {
                cells[i][half].save(saved[half]);
                saved[half][SLOPES] = previous_h[i][half];
            }
            place.store(all_saved(start, i), saved);
        }
        start = next_start;
        next_start = later_start;
    }

    FOR_UNROLLED (int i = 0; i < ITEMS; i++) {
        place.store_state(job.hy, h[i], i);
        if (Cell::HAS_C) place.store_state(job.cy, c[i], i);
    }
    exchange.finish();
}
