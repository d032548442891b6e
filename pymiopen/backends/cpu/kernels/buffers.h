/* The layout of the reserve, which a forward pass leaves for the backward passes, and of the scratch memory. */
#pragma once
#include "rnn.h"

/* Tile sizes, in floats. */
enum {
    K_BLOCK = 256,          /* a strip this long stays in L1 */
    MOST_STRIPS = 4,        /* in a tile of a product, and in a panel of weights that is packed for it */
    STEP_ROWS = 96,         /* the most sequences in one recurrent product */
    STEP_TILE = 6144,       /* the size of that product's result, so that the gate update finds it in cache */
    STEP_COLUMNS = 512,     /* the most columns in that result */
    GRADIENT_ROWS = 96,     /* the most rows in one task of the weight gradient */
    GRADIENT_COLUMNS = 512, /* and the most columns */
    TRANSPOSED_STRIDE = K_BLOCK + STRIP, /* of that task's transposed gate gradients */
    /* Each thread's own scratch memory. gradient_task needs the most; the other passes keep a step's result and then a
     * panel there. */
    THREAD_FLOATS = GRADIENT_ROWS * (TRANSPOSED_STRIDE + GRADIENT_COLUMNS + STRIP + 1),
};

static inline Index min(Index a, Index b) { return a < b ? a : b; }
static inline Index max(Index a, Index b) { return a > b ? a : b; }
static inline Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

typedef struct {
    Index begin, end;
} Range;

/* Part number `part`, when `total` things are cut into `parts` nearly equal ranges. */
static inline Range part_of(Index total, Index part, Index parts) {
    return (Range){total * part / parts, total * (part + 1) / parts};
}

/* A loop of `i` over this thread's part of `total` things. */
#define FOR_SHARE(i, total, worker)                                                                                    \
    for (Index i = part_of(total, (worker)->id, (worker)->count).begin,                                                \
               i##_end = part_of(total, (worker)->id + 1, (worker)->count).begin;                                      \
         i < i##_end; i++)

typedef struct {
    float *data;
    Index stride;
} Matrix;

static inline float *row_of(Matrix matrix, Index row) { return matrix.data + row * matrix.stride; }

static inline Index blocks(const Plan *p) { return divide_up(p->hidden, STRIP); }
static inline Index padded_hidden(const Plan *p) { return blocks(p) * STRIP; }
static inline Index output_width(const Plan *p) { return p->directions * padded_hidden(p); }
static inline Index input_depth(const Plan *p, Index layer) {
    return layer ? output_width(p) - padded_hidden(p) + p->hidden : p->input; /* it ends with the last real unit */
}
static inline Index input_strips(const Plan *p, Index layer) { return divide_up(input_depth(p, layer), STRIP); }
static inline int skips_input(const Plan *p, Index layer) { return p->skip && !layer; }
static inline Index parameter_kinds(const Plan *p) { return p->bias ? 4 : 2; }
static inline Index table_entries(const Plan *p) { return p->steps + 1 + 3 * (p->batch + p->rows) + p->padding_rows; }

/* Whether a product with so few rows is quicker on the caller's weights, where they lie, than on packed panels. */
static inline int reads_in_place(const Plan *p, Index rows) { return p->dtype == FLOAT32 && rows <= 4; }

/* Whether a direct plan has enough steps to repay packing each recurrent matrix as a whole. */
static inline int packs_recurrent(const Plan *p) {
    return reads_in_place(p, p->batch) ? p->steps * (p->batch + 1) > 20 : p->steps > 2;
}

/* Hands out matrices one after another. With a null base it only counts the floats that they would need. */
typedef struct {
    float *base;
    Index used;
} Arena;

/* A matrix with rows from `-before` to `rows - 1`. The stride is an odd number of cache lines, so that neighbouring
 * rows fall into different cache sets. */
static inline Matrix take(Arena *arena, Index before, Index rows, Index width) {
    Index stride = (divide_up(width, STRIP) | 1) * STRIP;
    Index start = arena->used + before * stride;
    arena->used = start + rows * stride;
    return (Matrix){arena->base ? arena->base + start : 0, stride};
}

/* One layer's part of the reserve. A gate has an input side, W x + b, and a recurrent side, R h + b. */
typedef struct {
    Matrix gates;   /* the input products, and after the forward pass the activations */
    Matrix h;       /* the output; the rows before row 0 are the initial states */
    Matrix kept;    /* LSTM: the cell state. GRU: the candidate's recurrent side */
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

/* How many layers the reserve has room for. Inference reuses it: a one-way layer overwrites the output of the layer
 * below as it goes, and two-way layers alternate between two places. */
static inline Index layers_held(const Plan *p) { return p->training ? p->layers : min(p->layers, p->directions); }

/* An arena that stands just past x and that many layers, which is the order of the reserve. */
static inline Arena reserve_before(const Plan *p, float *reserve, Index layers) {
    Arena arena = {reserve, 0};
    Arena one_layer = {0, 0};
    take_x(p, &arena);
    take_layer(p, &one_layer);
    arena.used += layers * one_layer.used;
    return arena;
}

static inline Layer layer_of(const Plan *p, float *reserve, Index index) {
    Arena arena = reserve_before(p, reserve, index % layers_held(p));
    Layer layer = take_layer(p, &arena);
    /* In inference all layers use the same gates, so that the pages of the second set are never touched. */
    if (!p->training && index % layers_held(p)) layer.gates = layer_of(p, reserve, 0).gates;
    return layer;
}

static inline Matrix layer_input(const Plan *p, float *reserve, Index index) {
    return index ? layer_of(p, reserve, index - 1).dropped : take_x(p, &(Arena){reserve, 0});
}

/* What backward_data leaves of a layer for its weight gradients. */
typedef struct {
    Matrix gates;      /* the gradients of their input sides */
    Matrix candidates; /* GRU: the gradient of the candidate's recurrent side */
} GateGradients;

typedef struct {
    Matrix per_thread; /* a row for each thread */
    /* For a direct plan: */
    Index *tables;
    Matrix biases;    /* one layer's, as two rows of gates */
    float *recurrent; /* one layer's matrices, if they are packed */
    /* For the backward passes: */
    Matrix gradient;              /* of a layer's output, then of its input */
    Matrix dh, dc;                /* carried from step to step, a row for each sequence */
    float *strips;                /* a layer's input and previous states, packed for the weight gradient */
    GateGradients gate_gradients; /* for a direct plan */
} Scratch;

static inline Scratch take_scratch(const Plan *p, Arena *arena, int backward) {
    const Index gate_width = p->gates * output_width(p);
    Scratch scratch = {.per_thread = take(arena, 0, p->threads, THREAD_FLOATS)};
    if (p->direct) {
        scratch.tables = (Index *)take(arena, 0, 1, table_entries(p) * sizeof(Index) / sizeof(float)).data;
        scratch.biases = take(arena, 0, 2, gate_width);
        scratch.recurrent = take(arena, 0, packs_recurrent(p), gate_width * padded_hidden(p)).data;
    }
    if (!backward) return scratch;
    const Index widest = max(input_strips(p, 0) * STRIP, output_width(p));
    scratch.gradient = take(arena, 0, p->rows, widest);
    scratch.dh = take(arena, 0, p->batch, output_width(p));
    scratch.dc = take(arena, 0, p->batch, output_width(p));
    scratch.strips = take(arena, 0, p->rows, widest + output_width(p)).data;
    if (p->direct) {
        scratch.gate_gradients.gates = take(arena, 0, p->rows, gate_width);
        scratch.gate_gradients.candidates = take(arena, 0, p->cell == GRU ? p->rows : 0, output_width(p));
    }
    return scratch;
}

static inline Scratch scratch_of(const Arguments *a) { return take_scratch(a->plan, &(Arena){a->scratch, 0}, 0); }
static inline Scratch backward_scratch_of(const Arguments *a) {
    return take_scratch(a->plan, &(Arena){a->scratch, 0}, 1);
}

static inline float *tile_of(const Scratch *scratch, const Worker *worker) {
    return row_of(scratch->per_thread, worker->id);
}
static inline float *panel_of(const Scratch *scratch, const Worker *worker) {
    return tile_of(scratch, worker) + STEP_TILE;
}

/* A plan that is not direct writes them over the reserve, since its two backward passes need all layers' at once. */
static inline GateGradients gate_gradients_of(const Plan *p, const Layer *layer, const Scratch *scratch) {
    return p->direct ? scratch->gate_gradients : (GateGradients){layer->gates, layer->kept};
}
