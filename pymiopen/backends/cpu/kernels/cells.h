/* The fused gate updates: one pass over a row's blocks does all of a cell's pointwise work. */
#pragma once
#include "vector.h"

/* Pointers into one row, at the first block to update. `recurrent` is the step's recurrent product. */
typedef struct {
    float *gates;
    const float *recurrent, *input_bias, *recurrent_bias, *previous_h, *previous_c;
    float *h, *kept;
} ForwardRow;

/* `cell` and `gates` are constants, so each cell gets its own loop. Gates are i f o g in LSTM, and z r n in GRU. */
INLINE void update_forward(int cell, int gates, int training, ForwardRow r, Index blocks) {
    for (Index block = 0; block < blocks; block++)
        for (int lane = 0; lane < STRIP; lane += LANES) {
            const Index unit = block * STRIP + lane;
            const Index at = block * gates * STRIP + lane;
#define GATE(g) AT(r.gates + at + g * STRIP)
#define INPUT_SIDE(g) (GATE(g) + AT(r.input_bias + at + g * STRIP))
#define RECURRENT_SIDE(g) (AT(r.recurrent + at + g * STRIP) + AT(r.recurrent_bias + at + g * STRIP))
#define BOTH_SIDES(g) (INPUT_SIDE(g) + RECURRENT_SIDE(g))
            if (cell == LSTM) {
                Vector i = sigmoid(BOTH_SIDES(0));
                Vector f = sigmoid(BOTH_SIDES(1));
                Vector o = sigmoid(BOTH_SIDES(2));
                Vector g = hyperbolic_tangent(BOTH_SIDES(3));
                AT(r.kept + unit) = f * AT(r.previous_c + unit) + i * g;
                AT(r.h + unit) = o; /* multiplied by tanh(c) below */
                if (training) {
                    GATE(0) = i;
                    GATE(1) = f;
                    GATE(2) = o;
                    GATE(3) = g;
                }
            } else if (cell == GRU) {
                Vector z = sigmoid(BOTH_SIDES(0));
                Vector reset = sigmoid(BOTH_SIDES(1));
                Vector recurrent = RECURRENT_SIDE(2);
                Vector n = hyperbolic_tangent(INPUT_SIDE(2) + reset * recurrent);
                AT(r.h + unit) = n + z * (AT(r.previous_h + unit) - n);
                if (training) {
                    GATE(0) = z;
                    GATE(1) = reset;
                    GATE(2) = n;
                    AT(r.kept + unit) = recurrent;
                }
            } else {
                AT(r.h + unit) = cell == RELU ? at_least(0, BOTH_SIDES(0)) : hyperbolic_tangent(BOTH_SIDES(0));
            }
        }
    /* tanh(c) has its own loop. In the loop above it would wait for the gates, and so long a chain of dependent
     * instructions would keep the CPU from overlapping one iteration with the next. */
    if (cell == LSTM)
        for (Index unit = 0; unit < blocks * STRIP; unit += LANES)
            AT(r.h + unit) *= hyperbolic_tangent(AT(r.kept + unit));
}

INLINE void cell_forward(const Plan *p, ForwardRow row, Index blocks) {
    if (p->cell == LSTM) update_forward(LSTM, 4, p->training, row, blocks);
    else if (p->cell == GRU) update_forward(GRU, 3, p->training, row, blocks);
    else if (p->cell == TANH) update_forward(TANH, 1, 0, row, blocks);
    else update_forward(RELU, 1, 0, row, blocks);
}

typedef struct {
    const float *gates, *kept, *h, *previous_h, *previous_c, *dy;
    float *d_gates, *d_candidates; /* these may be the same memory as `gates` and `kept` */
    float *dh, *dc;
} BackwardRow;

/* Write the gradient of each gate's recurrent side. The input side has the same gradient, except in GRU's candidate n,
 * where it is written to `d_candidates`. For GRU, `dh` is set to the part of the state's gradient that does not pass
 * through the recurrent matrix; the step's product adds the rest. */
INLINE void update_backward(int cell, int gates, BackwardRow r, Index blocks) {
    for (Index block = 0; block < blocks; block++)
        for (int lane = 0; lane < STRIP; lane += LANES) {
            const Index unit = block * STRIP + lane;
            const Index at = block * gates * STRIP + lane;
#define D_GATE(g) AT(r.d_gates + at + g * STRIP)
            Vector dh = AT(r.dh + unit) + AT(r.dy + unit);
            if (cell == LSTM) {
                Vector i = GATE(0);
                Vector f = GATE(1);
                Vector o = GATE(2);
                Vector g = GATE(3);
                Vector tanh_c = hyperbolic_tangent(AT(r.kept + unit));
                Vector dc = AT(r.dc + unit) + dh * o * (1 - tanh_c * tanh_c);
                D_GATE(0) = dc * g * i * (1 - i);
                D_GATE(1) = dc * AT(r.previous_c + unit) * f * (1 - f);
                D_GATE(2) = dh * tanh_c * o * (1 - o);
                D_GATE(3) = dc * i * (1 - g * g);
                AT(r.dc + unit) = dc * f;
            } else if (cell == GRU) {
                Vector z = GATE(0);
                Vector reset = GATE(1);
                Vector n = GATE(2);
                Vector dn = dh * (1 - z) * (1 - n * n);
                D_GATE(0) = dh * (AT(r.previous_h + unit) - n) * z * (1 - z);
                D_GATE(1) = dn * AT(r.kept + unit) * reset * (1 - reset);
                D_GATE(2) = dn * reset;
                AT(r.d_candidates + unit) = dn;
                AT(r.dh + unit) = dh * z;
            } else {
                Vector h = AT(r.h + unit);
                if (cell == RELU) D_GATE(0) = (Vector)((Mask)dh & (h > 0)); /* dh where h > 0, and 0 elsewhere */
                else D_GATE(0) = dh * (1 - h * h);
            }
        }
}

INLINE void cell_backward(const Plan *p, BackwardRow row, Index blocks) {
    if (p->cell == LSTM) update_backward(LSTM, 4, row, blocks);
    else if (p->cell == GRU) update_backward(GRU, 3, row, blocks);
    else if (p->cell == TANH) update_backward(TANH, 1, row, blocks);
    else update_backward(RELU, 1, row, blocks);
}
