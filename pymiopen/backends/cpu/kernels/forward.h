/* The forward pass: for each layer, one product for many steps' inputs, then those steps of the recurrence. */
#pragma once
#include "cells.h"
#include "dropout.h"
#include "layer_weights.h"
#include "sharing.h"

/* Skip input has no input matrix: x itself takes the place of the product, in every gate. */
static void copy_to_every_gate(const Plan *p, Worker *worker, Index rows, Index directions, Matrix x, Matrix gates) {
    FOR_SHARE (row, rows, worker) {
        float *to = row_of(gates, row);
        for (Index block = 0; block < directions * blocks(p); block++)
            for (Index gate = 0; gate < p->gates; gate++, to += STRIP)
                memcpy(to, row_of(x, row) + block % blocks(p) * STRIP, STRIP * sizeof *to);
    }
}

/* One step of one direction, for a team's sequences. */
typedef struct {
    const Plan *plan;
    const Layer *layer;
    const LayerWeights *weights;
    float *tile;        /* this thread's room for a recurrent product */
    float *panel;       /* and for packing weights */
    int starts_at_zero; /* the initial state is zero, so the first step needs no recurrent product */
    Index direction, step;
    Index first_gate_row; /* the packed row that row 0 of the gates holds */
    Range sequences;
    Index joining; /* in reverse, the sequences from here on start at this step, from their initial states */
} ForwardStep;

/* Zero the gates of the padding units. Their weights are zeros, and zero times an infinite input is NaN, which the
 * next product would spread to the real units. */
INLINE void clear_padding(const Plan *p, float *last_block) {
    static const int32_t ones_then_zeros[2 * STRIP] = {[0 ... STRIP - 1] = -1};
    for (int lane = 0; lane < STRIP; lane += LANES) {
        Mask real; /* all ones in the lanes of real units */
        memcpy(&real, ones_then_zeros + STRIP - p->hidden % STRIP + lane, sizeof real);
        for (float *at = last_block + lane; at < last_block + p->gates * STRIP; at += STRIP)
            AT(at) = (Vector)((Mask)AT(at) & real);
    }
}

/* One step, for sequences whose previous states are neighbouring rows. */
INLINE void forward_rows(const ForwardStep *s, Range units, Range sequences) {
    const Plan *p = s->plan;
    const Layer *layer = s->layer;
    const LayerWeights *weights = s->weights;
    const Index direction = s->direction;
    const Index step = s->step;
    float *tile = s->tile;
    const Index count = sequences.end - sequences.begin;
    const Index first = p->step_start[step] + sequences.begin;
    const Index previous = p->previous[direction * p->rows + first];
    const Index block_floats = p->gates * STRIP;
    /* The blocks are done in chunks of `size`. A plain cell's block is one strip, so it takes several to fill a tile.
     */
    const Index least = p->gates == 1 ? MOST_STRIPS : 1;
    const Index block_count = units.end - units.begin;
    const Index size = least * max(1, min(STEP_TILE / count, STEP_COLUMNS) / block_floats / least);
    const float *state = row_of(layer->h, previous) + direction * padded_hidden(p);
    /* Inference keeps one cell state for each sequence, and overwrites it. */
    const Index c_from = p->training ? previous : sequences.begin - p->batch;
    const Index c_to = p->training ? first : c_from;
    for (Index index = 0; index * size < block_count; index++) {
        Range chunk = chunk_of(units, index, size, step);
        Index block = direction * blocks(p) + chunk.begin;
        Index unit = block * STRIP;
        Index gate = block * block_floats;
        Index width = (chunk.end - chunk.begin) * block_floats;
        for (Index i = 0; i < count; i++)
            for (Index at = 0; at < width; at += STRIP)
                __builtin_prefetch(row_of(layer->gates, first - s->first_gate_row + i) + gate + at, 0, 2);
        const Product product = {
            .rows = count,
            .strips = width / STRIP,
            .a = state,
            .a_row = layer->h.stride,
            .c = tile,
            .c_row = width,
        };
        if (previous < 0 && s->starts_at_zero) memset(tile, 0, count * width * sizeof *tile);
        else multiply_by(product, weights->recurrent + direction, chunk.begin * p->gates, s->panel);
        for (Index i = 0; i < count; i++) {
            ForwardRow row = {
                .gates = row_of(layer->gates, first - s->first_gate_row + i) + gate,
                .recurrent = tile + i * width,
                .input_bias = weights->input_bias + gate,
                .recurrent_bias = weights->recurrent_bias + gate,
                .previous_h = row_of(layer->h, previous + i) + unit,
                .previous_c = row_of(layer->kept, c_from + i) + unit,
                .h = row_of(layer->h, first + i) + unit,
                .kept = row_of(layer->kept, c_to + i) + unit,
            };
            if (p->hidden % STRIP && chunk.end == blocks(p)) {
                clear_padding(p, row.gates + width - block_floats);
                clear_padding(p, tile + (i + 1) * width - block_floats);
            }
            cell_forward(p, row, chunk.end - chunk.begin);
        }
    }
}

/* A StepPart. It cuts the sequences into runs of at most STEP_ROWS, and also at `joining`. */
static void forward_step(const void *step, Range units) {
    const ForwardStep *s = step;
    const Index count = s->sequences.end - s->sequences.begin;
    const Index height = count <= STEP_ROWS ? count : divide_up(count, divide_up(count, STEP_ROWS));
    for (Index begin = s->sequences.begin, end; begin < s->sequences.end; begin = end) {
        end = min(begin + height, begin < s->joining ? s->joining : s->sequences.end);
        forward_rows(s, units, (Range){begin, end});
    }
}

/* The packed rows of some turns. Turn t is step t, or in the reverse direction the t-th step from the end. */
INLINE Range rows_of(const Plan *p, Index direction, Range turns) {
    if (direction) turns = (Range){p->steps - turns.end, p->steps - turns.begin};
    return (Range){p->step_start[turns.begin], p->step_start[turns.end]};
}

/* Fill the gates of layer `index` with the input products of some turns. If those are all the turns, both directions
 * need the same rows, so one product serves them together. */
static void project(const Arguments *a, Worker *worker, Index index, const ForwardStep *s, Range turns) {
    const Plan *p = a->plan;
    Matrix gates = s->layer->gates;
    const Index together = turns.end - turns.begin == p->steps ? p->directions : 1;
    const Index strips = together * blocks(p) * p->gates;
    for (Index direction = 0; direction < p->directions; direction += together, gates.data += strips * STRIP) {
        const Range rows = rows_of(p, direction, turns);
        Matrix input = layer_input(p, a->reserve, index);
        if (index) {
            input.data = row_of(input, rows.begin);
        } else {
            load_rows(p, worker, a->in, rows, 1, p->input, input);
            everyone_waits(worker);
        }
        if (skips_input(p, index)) copy_to_every_gate(p, worker, rows.end - rows.begin, together, input, gates);
        else
            multiply_all(worker, rows.end - rows.begin, input, &s->weights->input,
                         (Range){direction * strips, (direction + 1) * strips}, gates, s->panel);
        everyone_waits(worker);
    }
}

/* Run this thread's share of the recurrence for some turns. */
static void recur(ForwardStep s, Worker *worker, const Share *share, Range turns) {
    const Plan *p = s.plan;
    for (s.direction = share->directions.begin; s.direction < share->directions.end; s.direction++) {
        s.first_gate_row = rows_of(p, s.direction, turns).begin;
        for (Index turn = turns.begin; turn < turns.end; turn++) {
            s.step = s.direction ? p->steps - 1 - turn : turn;
            s.sequences = active(p, share, s.step);
            s.joining = s.direction && turn ? active(p, share, s.step + 1).end : 0;
            if (s.sequences.begin < s.sequences.end) step_together(p, worker, share, forward_step, &s);
        }
    }
}

static void forward(const Arguments *a, Worker *worker) {
    const Plan *p = a->plan;
    const Share share = share_of(p, worker);
    const Scratch scratch = scratch_of(a);
    for (Index index = 0; index < p->layers; index++) {
        const Layer layer = layer_of(p, a->reserve, index);
        const LayerWeights weights = layer_weights(a, worker, index, 0);
        const ForwardStep step = {.plan = p,
                                  .layer = &layer,
                                  .weights = &weights,
                                  .tile = tile_of(&scratch, worker),
                                  .panel = panel_of(&scratch, worker),
                                  .starts_at_zero = !a->h_in && weights.finite};
        load_states(p, worker, a->h_in, index, layer.h, -p->batch);
        if (p->cell == LSTM) load_states(p, worker, a->c_in, index, layer.kept, -p->batch);
        for (Index turn = 0; turn < p->steps; turn += p->chunk_steps) {
            const Range turns = {turn, min(turn + p->chunk_steps, p->steps)};
            project(a, worker, index, &step, turns);
            recur(step, worker, &share, turns);
            everyone_waits(worker);
        }
        store_states(p, worker, a->h_out, index, layer.h, p->last, 0);
        if (p->cell == LSTM) store_states(p, worker, a->c_out, index, layer.kept, p->training ? p->last : 0, -p->batch);
        if (index == p->layers - 1) {
            store_rows(p, worker, a->out, p->directions, p->hidden, layer.h);
        } else if (p->dropout) {
            FOR_SHARE (row, p->rows, worker)
                drop_row(p, a->seed, index, row, row_of(layer.h, row), row_of(layer.dropped, row));
            everyone_waits(worker);
        }
    }
}
