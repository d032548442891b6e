/* The forward pass: for each layer, one product for all steps' inputs, then the recurrence. */
#pragma once
#include "cells.h"
#include "dropout.h"
#include "sharing.h"

static void copy_to_every_gate(const Plan *p, Worker *worker, Matrix x, Matrix gates) {
    FOR_SHARE (row, p->rows, worker) {
        float *to = row_of(gates, row);
        for (Index block = 0; block < p->directions * blocks(p); block++)
            for (Index gate = 0; gate < p->gates; gate++, to += STRIP)
                memcpy(to, row_of(x, row) + block % blocks(p) * STRIP, STRIP * sizeof *to);
    }
}

/* One step, for sequences whose previous states are neighbouring rows. */
static void forward_rows(const Plan *p, const Layer *layer, const LayerWeights *weights, const Share *share,
                         float *tile, Index direction, Index step, Range sequences) {
    const Index count = sequences.end - sequences.begin, first = p->step_start[step] + sequences.begin;
    const Index previous = p->previous[direction * p->rows + first], block_floats = p->gates * STRIP;
    const Index least = p->gates == 1 ? MOST_STRIPS : 1, mine = share->blocks.end - share->blocks.begin;
    const Index size = least * max(1, min(STEP_TILE / count, 512) / block_floats / least);
    const float *state = row_of(layer->h, previous) + direction * padded_hidden(p);
    /* Inference keeps one cell state for each sequence, and overwrites it. */
    const Index c_from = p->training ? previous : sequences.begin - p->batch, c_to = p->training ? first : c_from;
    for (Index index = 0; index * size < mine; index++) {
        Range chunk = chunk_of(share, index, size, step);
        Index block = direction * blocks(p) + chunk.begin, unit = block * STRIP, gate = block * block_floats;
        Index width = (chunk.end - chunk.begin) * block_floats;
        for (Index i = 0; i < count; i++)
            for (Index at = 0; at < width; at += STRIP)
                __builtin_prefetch(row_of(layer->gates, first + i) + gate + at, 0, 2);
        multiply((Product){count, width / STRIP, p->hidden, state, layer->h.stride,
                           weights->recurrent + gate * p->hidden, p->hidden * STRIP, tile, width, 0});
        for (Index i = 0; i < count; i++) {
            ForwardRow row = {
                .gates = row_of(layer->gates, first + i) + gate,
                .recurrent = tile + i * width,
                .input_bias = weights->input_bias + gate,
                .recurrent_bias = weights->recurrent_bias + gate,
                .previous_h = row_of(layer->h, previous + i) + unit,
                .previous_c = row_of(layer->kept, c_from + i) + unit,
                .h = row_of(layer->h, first + i) + unit,
                .kept = row_of(layer->kept, c_to + i) + unit,
            };
            cell_forward(p, row, chunk.end - chunk.begin);
        }
    }
}

static void forward_recurrence(const Plan *p, const Layer *layer, const LayerWeights *weights, const Share *share,
                               float *tile) {
    for (Index direction = share->directions.begin; direction < share->directions.end; direction++)
        for (Index turn = 0; turn < p->steps; turn++) {
            const Index step = direction ? p->steps - 1 - turn : turn;
            const Range sequences = active(p, share, step);
            if (sequences.begin >= sequences.end) continue;
            /* In reverse, the sequences from `joining` on start at this step, from their initial states. */
            const Index joining = direction && turn ? active(p, share, step + 1).end : 0;
            const Index height =
                divide_up(sequences.end - sequences.begin, divide_up(sequences.end - sequences.begin, STEP_ROWS));
            for (Index begin = sequences.begin, end; begin < sequences.end; begin = end) {
                end = min(begin + height, begin < joining ? joining : sequences.end);
                forward_rows(p, layer, weights, share, tile, direction, step, (Range){begin, end});
            }
            barrier_wait(share->barrier, share->members);
        }
}

static void forward(const Arguments *a, Worker *worker) {
    const Plan *p = a->plan;
    const Share share = share_of(p, worker);
    load_rows(p, worker, a->in, 1, p->input, layer_input(p, a->reserve, 0));
    everyone_waits(worker);
    for (Index index = 0; index < p->layers; index++) {
        const Layer layer = layer_of(p, a->reserve, index);
        const Matrix input = layer_input(p, a->reserve, index);
        load_states(p, worker, a->h_in, index, layer.h, -p->batch);
        if (p->cell == LSTM) load_states(p, worker, a->c_in, index, layer.kept, -p->batch);
        if (skips_input(p, index)) copy_to_every_gate(p, worker, input, layer.gates);
        else
            multiply_all(worker, p->rows, p->directions * blocks(p) * p->gates, input_depth(p, index), input,
                         a->weights[index].input, layer.gates);
        everyone_waits(worker);
        forward_recurrence(p, &layer, a->weights + index, &share, row_of(scratch_of(p).per_thread, worker->id));
        everyone_waits(worker);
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
