/* The caller's weights: finding a value in them, and packing them into the forms of rnn.h.
 *
 * A caller's matrix is [gates * hidden][parts * width]. The input matrix above a two-way layer has two parts, one for
 * each direction below; any other matrix has one. When packed, each part is padded to whole strips. */
#pragma once
#include "convert.h"

enum { INPUT, RECURRENT, INPUT_BIAS, RECURRENT_BIAS }; /* the kinds of parameter, in the order of their list */

/* One entry of `Arguments.parameters` or `Arguments.gradients`. It is null for the biases of a network without. */
INLINE void *parameter(const Plan *p, void *const *list, Index layer, Index direction, Index kind) {
    const Index kinds = parameter_kinds(p);
    return kind < kinds ? list[(layer * p->directions + direction) * kinds + kind] : 0;
}

/* The caller's rows for one strip of gates. There are fewer than STRIP if the strip has padding units. */
typedef struct {
    Index direction, first, count;
} GateRows;

INLINE GateRows gate_rows(const Plan *p, Index strip) {
    const Index block = strip / p->gates;
    const Index direction = block >= blocks(p);
    const Index unit = (block - direction * blocks(p)) * STRIP;
    return (GateRows){direction, p->gate_order[strip % p->gates] * p->hidden + unit, min(STRIP, p->hidden - unit)};
}

/* The right-hand factor of a product. In the forward pass its strips are gates, and k runs over the columns of the
 * caller's matrix. In the backward pass it is the other way round. */
typedef struct {
    const Plan *plan;
    const float *packed;     /* null if the product must read the caller's matrices */
    const void *matrices[2]; /* the caller's: one, or one for each direction */
    Index parts, width;
    Index strips, depth;
    int backward;
} Weights;

/* Both directions' input matrices, which one product takes together. `list` may be null if they will be packed. */
INLINE Weights input_weights(const Plan *p, void *const *list, Index layer, int backward) {
    const Index gate_strips = p->directions * blocks(p) * p->gates;
    Weights w = {
        .plan = p,
        .parts = layer ? p->directions : 1,
        .width = layer ? p->hidden : p->input,
        .strips = backward ? input_strips(p, layer) : gate_strips,
        .depth = backward ? gate_strips * STRIP : input_depth(p, layer),
        .backward = backward,
    };
    for (Index direction = 0; list && direction < p->directions; direction++)
        w.matrices[direction] = parameter(p, list, layer, direction, INPUT);
    return w;
}

INLINE Weights recurrent_weights(const Plan *p, void *const *list, Index layer, Index direction, int backward) {
    return (Weights){
        .plan = p,
        .matrices = {list ? parameter(p, list, layer, direction, RECURRENT) : 0},
        .parts = 1,
        .width = p->hidden,
        .strips = backward ? blocks(p) : blocks(p) * p->gates,
        .depth = backward ? padded_hidden(p) * p->gates : p->hidden,
        .backward = backward,
    };
}

INLINE Index packed_floats(const Weights *w) { return w->strips * w->depth * STRIP; }

/* The caller's columns for one strip of them. There are fewer than STRIP at the end of a part. */
INLINE Range columns_of(const Weights *w, Index strip) {
    const Index part_strips = divide_up(w->width, STRIP);
    const Index part = strip >= part_strips;
    const Index begin = (strip - part * part_strips) * STRIP;
    return (Range){part * w->width + begin, part * w->width + min(begin + STRIP, w->width)};
}

/* STRIP by STRIP floats of the caller's matrix: where they lie if they can be, and else padded with zeros in `room`. */
INLINE Matrix square_of(const Weights *w, GateRows rows, Range columns, float *room) {
    const void *matrix = w->matrices[rows.direction];
    const Index stride = w->parts * w->width;
    const Index at = rows.first * stride + columns.begin;
    const Index count = columns.end - columns.begin;
    if (w->plan->dtype == FLOAT32 && rows.count == STRIP && count == STRIP)
        return (Matrix){(float *)matrix + at, stride};
    for (Index i = 0; i < STRIP; i++)
        load_values(w->plan, i < rows.count ? matrix : 0, at + i * stride, count, room + i * STRIP);
    return (Matrix){room, STRIP};
}

/* Write the first `count` columns of a square as rows. */
INLINE void transpose_square(Matrix square, Index count, float *to) {
    for (int lane = 0; lane < STRIP; lane += LANES)
#pragma GCC unroll 4
        for (int column = 0; column < STRIP; column += 4) {
            Vector columns[4];
            load_four_columns(row_of(square, lane) + column, square.stride, columns);
            for (int i = 0; i < 4; i++)
                if (column + i < count) AT(to + (column + i) * STRIP + lane) = columns[i];
        }
}

static void pack_forward(const Weights *w, Range strips, Range ks, float *to) {
    _Alignas(CACHE_LINE) float room[STRIP * STRIP];
    for (Index strip = strips.begin; strip < strips.end; strip++) {
        const GateRows rows = gate_rows(w->plan, strip);
        for (Index k = ks.begin; k < ks.end; k += STRIP) {
            const Matrix square = square_of(w, rows, columns_of(w, k / STRIP), room);
            const Index count = min(STRIP, ks.end - k);
            if (count == STRIP) transpose_square(square, STRIP, to); /* a constant, so that its tests vanish */
            else transpose_square(square, count, to);
            to += count * STRIP;
        }
    }
}

static void pack_backward(const Weights *w, Range strips, Range ks, float *to) {
    _Alignas(CACHE_LINE) float room[STRIP * STRIP];
    for (Index k = ks.begin; k < ks.end; k += STRIP) {
        const GateRows rows = gate_rows(w->plan, k / STRIP);
        for (Index strip = strips.begin; strip < strips.end; strip++) {
            const Matrix square = square_of(w, rows, columns_of(w, strip), room);
            float *lines = to + ((strip - strips.begin) * (ks.end - ks.begin) + k - ks.begin) * STRIP;
            for (Index i = 0; i < STRIP; i++) {
                __builtin_prefetch(row_of(square, i) + MOST_STRIPS * STRIP, 0, 2); /* for the next panel */
                for (int lane = 0; lane < STRIP; lane += LANES)
                    AT(lines + i * STRIP + lane) = load_unaligned(row_of(square, i) + lane);
            }
        }
    }
}

/* Pack some strips, for some values of k that start at a multiple of STRIP, as [strip][k][STRIP]. */
INLINE void pack(const Weights *w, Range strips, Range ks, float *to) {
    if (w->backward) pack_backward(w, strips, ks, to);
    else pack_forward(w, strips, ks, to);
}

/* Pack this thread's share of the strips into their places in `room`, which then stands for the caller's matrices. */
static void pack_share(Weights *w, const Worker *worker, float *room) {
    const Range strips = part_of(w->strips, worker->id, worker->count);
    pack(w, strips, (Range){0, w->depth}, room + strips.begin * w->depth * STRIP);
    w->packed = room;
}

/* This thread's share of both directions' biases of one kind, as a row of gates. */
static void pack_biases(const Arguments *a, const Worker *worker, Index layer, Index kind, float *room) {
    const Plan *p = a->plan;
    FOR_SHARE (strip, p->directions * blocks(p) * p->gates, worker) {
        const GateRows rows = gate_rows(p, strip);
        const void *bias = parameter(p, a->parameters, layer, rows.direction, kind);
        load_values(p, bias, rows.first, rows.count, room + strip * STRIP);
    }
}
