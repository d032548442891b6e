/* The data gradients: for each layer, the recurrence in reverse, then one product for all steps' inputs. */
#pragma once
#include "cells.h"
#include "dropout.h"
#include "layer_weights.h"
#include "sharing.h"

/* Skip input adds x to every gate, so dx is the sum of the gates' gradients. */
static void sum_over_gates(const Plan *p, Worker *worker, Matrix gates, Matrix dx) {
    FOR_SHARE (row, p->rows, worker) {
        const float *from = row_of(gates, row);
        memset(row_of(dx, row), 0, padded_hidden(p) * sizeof *from);
        for (Index block = 0; block < p->directions * blocks(p); block++)
            for (Index gate = 0; gate < p->gates; gate++, from += STRIP)
                for (int lane = 0; lane < STRIP; lane += LANES)
                    AT(row_of(dx, row) + block % blocks(p) * STRIP + lane) += AT(from + lane);
    }
}

/* The work between two meetings of a team. A step's product needs every member's gate gradients, so the team meets
 * just before it. A turn is therefore the product of `finished_step`, and then the gate gradients of `step`. */
typedef struct {
    const Plan *plan;
    const Layer *layer;
    const LayerWeights *weights;
    const Share *share;
    const Scratch *scratch;
    GateGradients gradients;
    float *panel;
    Index direction;
    Index finished_step; /* -1 in the first turn */
    Index step;          /* -1 in the last turn */
} BackwardTurn;

INLINE void gate_gradients(const BackwardTurn *t, Range units) {
    const Plan *p = t->plan;
    const Layer *layer = t->layer;
    const Scratch *scratch = t->scratch;
    const Range sequences = active(p, t->share, t->step);
    const Index direction = t->direction;
    const Index first = p->step_start[t->step];
    const Index unit = (direction * blocks(p) + units.begin) * STRIP;
    for (Index i = sequences.begin; i < sequences.end; i++) {
        Index previous = p->previous[direction * p->rows + first + i];
        BackwardRow row = {
            .gates = row_of(layer->gates, first + i) + unit * p->gates,
            .h = row_of(layer->h, first + i) + unit,
            .kept = row_of(layer->kept, first + i) + unit,
            .previous_h = row_of(layer->h, previous) + unit,
            .previous_c = row_of(layer->kept, previous) + unit,
            .dy = row_of(scratch->gradient, first + i) + unit,
            .d_gates = row_of(t->gradients.gates, first + i) + unit * p->gates,
            .d_candidates = p->cell == GRU ? row_of(t->gradients.candidates, first + i) + unit : 0,
            .dh = row_of(scratch->dh, i) + unit,
            .dc = row_of(scratch->dc, i) + unit,
        };
        cell_backward(p, row, units.end - units.begin);
    }
}

/* The gradient of the state before `finished_step`: that step's gate gradients times the recurrent matrix. */
INLINE void state_gradients(const BackwardTurn *t, Range units) {
    const Plan *p = t->plan;
    const Weights *weights = t->weights->recurrent + t->direction;
    const Scratch *scratch = t->scratch;
    const Index direction = t->direction;
    const Index step = t->finished_step;
    const Index first = p->step_start[step];
    const Range sequences = active(p, t->share, step);
    const Index block_count = units.end - units.begin;
    const Index depth = p->gates * padded_hidden(p);
    const Index count = sequences.end - sequences.begin;
    const Index parts = divide_up(count, STEP_ROWS);
    Index size = count > TILE_ROWS ? 4 * MOST_STRIPS : MOST_STRIPS; /* blocks in a chunk */
    if (!weights->packed) size = block_count;                       /* the caller's rows are best read in long runs */
    for (Index part = 0; part < parts; part++)
        for (Index index = 0; index * size < block_count; index++) {
            Range rows = part_of(count, part, parts);
            Range chunk = chunk_of(units, index, size, step);
            Index i = sequences.begin + rows.begin;
            Index column = (direction * blocks(p) + chunk.begin) * STRIP;
            const Product product = {
                .rows = rows.end - rows.begin,
                .strips = chunk.end - chunk.begin,
                .a = row_of(t->gradients.gates, first + i) + direction * depth,
                .a_row = t->gradients.gates.stride,
                .c = row_of(scratch->dh, i) + column,
                .c_row = scratch->dh.stride,
                .add = p->cell == GRU,
            };
            multiply_by(product, weights, chunk.begin, t->panel);
        }
}

static void backward_turn(const void *turn, Range units) {
    const BackwardTurn *t = turn;
    if (t->finished_step >= 0) state_gradients(t, units);
    if (t->step >= 0) gate_gradients(t, units);
}

/* The backward pass meets the steps in the opposite order to the forward pass. */
INLINE Index step_of_turn(const Plan *p, Index direction, Index turn) { return direction ? turn : p->steps - 1 - turn; }

/* The last turn gives only the gradient of the initial states. */
static void recur_backward(BackwardTurn t, Worker *worker, int wants_dhx) {
    const Plan *p = t.plan;
    const Index turns = wants_dhx ? p->steps + 1 : p->steps;
    for (t.direction = t.share->directions.begin; t.direction < t.share->directions.end; t.direction++) {
        t.finished_step = -1;
        for (Index turn = 0; turn < turns; turn++) {
            t.step = turn == p->steps ? -1 : step_of_turn(p, t.direction, turn);
            /* Skip a step that none of this team's sequences has. */
            if (t.step >= 0 && active(p, t.share, t.step).end <= t.share->sequences.begin) continue;
            step_together(p, worker, t.share, backward_turn, &t);
            t.finished_step = t.step;
        }
    }
}

/* GRU's candidate has a different gradient on each side. The recurrence needed the recurrent side's in `gates`, and the
 * product for dx needs the input side's there, so exchange the two. */
static void swap_candidates(const Plan *p, Worker *worker, GateGradients gradients) {
    FOR_SHARE (row, p->rows, worker)
        for (Index unit = 0; unit < output_width(p); unit += LANES) {
            Vector *gate =
                &AT(row_of(gradients.gates, row) + (unit / STRIP * GRU_GATES + GRU_CANDIDATE) * STRIP + unit % STRIP);
            Vector *candidate = &AT(row_of(gradients.candidates, row) + unit);
            Vector recurrent_side = *gate;
            *gate = *candidate;
            *candidate = recurrent_side;
        }
    everyone_waits(worker);
}

static void load_dy(const Arguments *a, Worker *worker) {
    const Plan *p = a->plan;
    load_rows(p, worker, a->in, (Range){0, p->rows}, p->directions, p->hidden, backward_scratch_of(a).gradient);
}

static void store_dx(const Arguments *a, Worker *worker) {
    store_rows(a->plan, worker, a->out, 1, a->plan->input, backward_scratch_of(a).gradient);
}

/* From the gradient of a layer's output to those of its gates and initial states, and on request of its input. */
static void layer_data_gradients(const Arguments *a, Worker *worker, Index index, int wants_input) {
    const Plan *p = a->plan;
    const Share share = share_of(p, worker);
    const Scratch scratch = backward_scratch_of(a);
    const Layer layer = layer_of(p, a->reserve, index);
    const LayerWeights weights = layer_weights(a, worker, index, 1);
    const BackwardTurn turn = {
        .plan = p,
        .layer = &layer,
        .weights = &weights,
        .share = &share,
        .scratch = &scratch,
        .gradients = gate_gradients_of(p, &layer, &scratch),
        .panel = panel_of(&scratch, worker),
    };
    load_states(p, worker, a->h_in, index, scratch.dh, 0);
    if (p->cell == LSTM) load_states(p, worker, a->c_in, index, scratch.dc, 0);
    everyone_waits(worker);
    recur_backward(turn, worker, a->h_out != 0);
    everyone_waits(worker);
    if (a->h_out) store_states(p, worker, a->h_out, index, scratch.dh, 0, 0);
    if (a->c_out) store_states(p, worker, a->c_out, index, scratch.dc, 0, 0);
    if (p->cell == GRU) swap_candidates(p, worker, turn.gradients);
    if (!wants_input) return;

    if (skips_input(p, index)) sum_over_gates(p, worker, turn.gradients.gates, scratch.gradient);
    else
        multiply_all(worker, p->rows, turn.gradients.gates, &weights.input, (Range){0, weights.input.strips},
                     scratch.gradient, turn.panel);
    everyone_waits(worker);
    if (index && p->dropout)
        FOR_SHARE (row, p->rows, worker)
            drop_row(p, a->seed, index - 1, row, row_of(scratch.gradient, row), row_of(scratch.gradient, row));
}

static void backward_data(const Arguments *a, Worker *worker) {
    load_dy(a, worker);
    for (Index index = a->plan->layers - 1; index >= 0; index--) layer_data_gradients(a, worker, index, 1);
    store_dx(a, worker);
}
