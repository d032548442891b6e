/* Where everything lies in the reserve and the scratch memory. */
#pragma once
#include "rnn.h"

/* Tile sizes, in floats. */
enum {
    K_BLOCK = 256,      /* a strip this long stays in L1 */
    STEP_ROWS = 96,     /* sequences that one product of a step takes at most */
    STEP_TILE = 6144,   /* that product's result, which the gate update reads while it is in cache */
    GRADIENT_ROWS = 96, /* a task of the weight gradient */
    GRADIENT_COLUMNS = 512,
    TRANSPOSED_STRIDE = K_BLOCK + STRIP,
    THREAD_FLOATS = GRADIENT_ROWS * (TRANSPOSED_STRIDE + GRADIENT_COLUMNS + STRIP + 1),
};

static inline Index min(Index a, Index b) { return a < b ? a : b; }
static inline Index max(Index a, Index b) { return a > b ? a : b; }
static inline Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

typedef struct {
    float *data;
    Index stride;
} Matrix;

static inline float *row_of(Matrix matrix, Index row) { return matrix.data + row * matrix.stride; }

static inline Index blocks(const Plan *p) { return divide_up(p->hidden, STRIP); }
static inline Index padded_hidden(const Plan *p) { return blocks(p) * STRIP; }
static inline Index output_width(const Plan *p) { return p->directions * padded_hidden(p); }
static inline Index input_depth(const Plan *p, Index layer) { return layer ? output_width(p) : p->input; }
static inline Index input_strips(const Plan *p, Index layer) { return divide_up(input_depth(p, layer), STRIP); }
static inline int skips_input(const Plan *p, Index layer) { return p->skip && !layer; }

/* Hands out matrices one after another. With a null base it only counts. */
typedef struct {
    float *base;
    Index used;
} Arena;

/* `before` more rows precede row 0. The stride is an odd number of lines, so that rows do not share cache sets. */
static inline Matrix take(Arena *arena, Index before, Index rows, Index width) {
    Index stride = (divide_up(width, STRIP) | 1) * STRIP, start = arena->used + before * stride;
    arena->used = start + rows * stride;
    return (Matrix){arena->base ? arena->base + start : 0, stride};
}

typedef struct {
    Matrix gates; /* input side, then activations, then the input side's gradients */
    Matrix h;
    Matrix kept;    /* LSTM's cell state; the recurrent side of GRU's candidate, then its gradient */
    Matrix dropped; /* what the next layer reads: `h` itself without dropout */
} Layer;

static inline Layer take_layer(const Plan *p, Arena *arena) {
    Index width = output_width(p);
    Layer layer;
    layer.gates = take(arena, 0, p->chunk_rows, p->gates * width);
    layer.h = take(arena, p->batch, p->rows, width);
    layer.kept = take(arena, p->batch, p->training && p->gates > 1 ? p->rows : 0, width);
    layer.dropped = p->dropout ? take(arena, 0, p->rows, width) : layer.h;
    return layer;
}

static inline Matrix take_x(const Plan *p, Arena *arena) { return take(arena, 0, p->chunk_rows, p->input); }

/* In inference a one-way layer overwrites the rows below once it has read them, and two-way layers take turns. */
static inline Index layers_held(const Plan *p) { return p->training ? p->layers : min(p->layers, p->directions); }

/* The reserve holds x and the layers. Inference has one too. */
static inline Arena reserve_before(const Plan *p, float *reserve, Index layers) {
    Arena arena = {reserve, 0}, one = {0, 0};
    take_x(p, &arena);
    take_layer(p, &one);
    arena.used += layers * one.used;
    return arena;
}

static inline Layer layer_of(const Plan *p, float *reserve, Index index) {
    Arena arena = reserve_before(p, reserve, index % layers_held(p));
    Layer layer = take_layer(p, &arena);
    if (!p->training && index % layers_held(p)) layer.gates = layer_of(p, reserve, 0).gates;
    return layer;
}

static inline Matrix layer_input(const Plan *p, float *reserve, Index index) {
    return index ? layer_of(p, reserve, index - 1).dropped : take_x(p, &(Arena){reserve, 0});
}

typedef struct {
    Matrix per_thread;
    Matrix gradient; /* of a layer's output, then of its input */
    Matrix dh, dc;   /* carried from step to step, a row for each sequence */
    float *strips;   /* a layer's input and previous states, packed for the weight gradient */
} Scratch;

static inline Scratch take_scratch(const Plan *p, Arena *arena) {
    Scratch scratch = {.per_thread = take(arena, 0, p->threads, THREAD_FLOATS)};
    if (p->training) {
        Index widest = max(input_strips(p, 0) * STRIP, output_width(p));
        scratch.gradient = take(arena, 0, p->rows, widest);
        scratch.dh = take(arena, 0, p->batch, output_width(p));
        scratch.dc = take(arena, 0, p->batch, output_width(p));
        scratch.strips = take(arena, 0, p->rows, widest + output_width(p)).data;
    }
    return scratch;
}

static inline Scratch scratch_of(const Arguments *a) { return take_scratch(a->plan, &(Arena){a->scratch, 0}); }
