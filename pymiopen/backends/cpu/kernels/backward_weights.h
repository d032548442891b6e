/* The weight gradients. A matrix's gradient is the transposed gate gradients times the values that the matrix
 * multiplied, summed over all rows. */
#pragma once
#include "sharing.h"

enum { MOST_TARGETS = 4 }; /* a layer has an input and a recurrent matrix for each direction */

/* The gradient of one matrix, and of its bias. */
typedef struct {
    Matrix gradients;    /* [rows][gates * padded_hidden] */
    const float *strips; /* the values that the matrix multiplied, as [strip][row][STRIP] */
    Index parts, width;  /* its columns are `parts` runs of `width`, each padded to whole strips */
    void *matrix, *bias; /* the caller's. With no parts the matrix is not written, nor is a null bias */
    Matrix candidates;   /* for GRU's recurrent matrix, the candidate's gradients, in place of those in `gradients` */
} Target;

INLINE Index target_strips(const Target *t) { return t->parts * divide_up(t->width, STRIP); }

/* Copy `depth` rows of one strip of gradients to [column][k], so that a tile reads them in order. Also add each
 * column's sum to `sums`, which become the bias gradients. */
static void transpose(Matrix from, Index depth, float *to, float *sums) {
    typedef float Four __attribute__((vector_size(16), may_alias));
    Four partial[STRIP / 4] = {0}; /* summing block by block keeps the rounding error of long sums small */
    for (Index k = 0; k < depth; k += 4) {
        __builtin_prefetch(row_of(from, k) + STRIP);
        for (int part = 0; part < STRIP / 4; part++) {
            Four r[4];
            for (int i = 0; i < 4; i++) {
                r[i] = k + i < depth ? *(const Four *)(row_of(from, k + i) + 4 * part) : (Four){0};
                partial[part] += r[i];
            }
            for (int i = 0; i < 4; i++)
                *(Four *)(to + (4 * part + i) * TRANSPOSED_STRIDE + k) = (Four){r[0][i], r[1][i], r[2][i], r[3][i]};
        }
    }
    for (int part = 0; part < STRIP / 4; part++) *(Four *)(sums + 4 * part) += partial[part];
}

/* Transpose some gates' gradients, for `depth` rows from `k` on. Padding units are left out. Returns the number of
 * rows in `to`. */
static Index gather(const Plan *p, const Target *t, Range gates, Index k, Index depth, float *to, float *sums) {
    Index count = 0;
    for (Index strip = gates.begin / STRIP; strip < gates.end / STRIP; strip++, sums += STRIP) {
        const Index unit = strip / p->gates * STRIP;
        const int is_candidate = t->candidates.data && strip % p->gates == GRU_CANDIDATE;
        Matrix from = is_candidate ? t->candidates : t->gradients;
        from.data = row_of(from, k) + (is_candidate ? unit : strip * STRIP);
        transpose(from, depth, to + count * TRANSPOSED_STRIDE, sums);
        count += min(STRIP, p->hidden - unit);
    }
    return count;
}

/* Write some strips of one row to the caller's matrix, which has no padding. */
INLINE void store_row(const Plan *p, const Target *t, Index row, Range strips, const float *from) {
    for (Index part = 0; part < t->parts; part++) {
        const Index origin = (part * divide_up(t->width, STRIP) - strips.begin) * STRIP; /* of this part, in `from` */
        const Index begin = max(0, -origin);
        const Index end = min(t->width, (strips.end - strips.begin) * STRIP - origin);
        if (begin < end)
            store_values(p, t->matrix, (row * t->parts + part) * t->width + begin, end - begin, from + origin + begin);
    }
}

/* Compute and store some rows and strips of a target. For a bias alone, `strips` is empty. */
static void gradient_task(const Plan *p, const Target *t, Range gates, Range strips, float *scratch) {
    const Index height = gates.end - gates.begin;
    const Index across = strips.end - strips.begin;
    const Index stride = (across | 1) * STRIP; /* an odd number of cache lines, as in `take` */
    float *sums = scratch;
    float *transposed = sums + GRADIENT_ROWS;
    float *result = transposed + GRADIENT_ROWS * TRANSPOSED_STRIDE;
    const Index k_block = divide_up(p->rows, divide_up(p->rows, K_BLOCK));
    memset(sums, 0, height * sizeof *sums);
    for (Index k = 0; k < p->rows; k += k_block) {
        Index depth = min(k_block, p->rows - k);
        Index count = gather(p, t, gates, k, depth, transposed, sums);
        multiply((Product){
            .rows = count,
            .strips = across,
            .depth = depth,
            .a = transposed,
            .a_row = TRANSPOSED_STRIDE,
            .b = t->strips + (strips.begin * p->rows + k) * STRIP,
            .b_strip = p->rows * STRIP,
            .c = result,
            .c_row = stride,
            .add = k > 0,
        });
    }
    for (Index strip = gates.begin / STRIP; strip < gates.end / STRIP; strip++, sums += STRIP) {
        const GateRows rows = gate_rows(p, strip);
        if (t->bias && !strips.begin) store_values(p, t->bias, rows.first, rows.count, sums);
        for (Index i = 0; i < rows.count; i++, result += stride) store_row(p, t, rows.first + i, strips, result);
    }
}

/* Copy this thread's share of a matrix to [strip][row][STRIP]. Row r comes from row `source_rows[r]`, or from row r
 * if `source_rows` is null. */
static void pack_strips(const Plan *p, Worker *worker, Matrix from, const Index *source_rows, Index strips, float *to) {
    enum { GROUP_ROWS = 8 };
    FOR_SHARE (group, divide_up(p->rows, GROUP_ROWS), worker)
        for (Index strip = 0; strip < strips; strip++)
            for (Index row = GROUP_ROWS * group; row < min(GROUP_ROWS * group + GROUP_ROWS, p->rows); row++)
                memcpy(to + (strip * p->rows + row) * STRIP,
                       row_of(from, source_rows ? source_rows[row] : row) + strip * STRIP, STRIP * sizeof *to);
}

/* Cut a layer's targets into tasks, and do them on all threads. */
static void run_targets(const Arguments *a, Worker *worker, const Target *targets, Index count) {
    enum { TASKS_PER_THREAD = 4 };
    const Plan *p = a->plan;
    const Index all_gates = p->gates * padded_hidden(p);
    Index height = GRADIENT_ROWS;
    Index across[MOST_TARGETS]; /* how many columns of tasks each target has */
    Index across_all = 0;
    for (Index i = 0; i < count; i++) {
        across[i] = max(1, divide_up(target_strips(targets + i) * STRIP, GRADIENT_COLUMNS));
        across_all += across[i];
    }
    while (worker->count > 1 && height > STRIP &&
           divide_up(all_gates, height) * across_all < TASKS_PER_THREAD * worker->count)
        height = height / 2 / STRIP * STRIP;
    const Index down = divide_up(all_gates, height);
    for (Index task; (task = next_task(worker, down * across_all)) >= 0;) {
        Index i = 0;
        Index column = task / down;
        Index begin = task % down * height;
        while (column >= across[i]) { /* find the target that this column belongs to */
            column -= across[i];
            i++;
        }
        Index strips = target_strips(targets + i);
        Range part = part_of(divide_up(strips, MOST_STRIPS), column, across[i]);
        gradient_task(p, targets + i, (Range){begin, min(begin + height, all_gates)},
                      (Range){part.begin * MOST_STRIPS, min(part.end * MOST_STRIPS, strips)},
                      row_of(scratch_of(a).per_thread, worker->id));
    }
}

static int wants_weight_gradients(const Arguments *a, Index layer) {
    for (Index direction = 0; direction < a->plan->directions; direction++)
        for (Index kind = 0; kind < parameter_kinds(a->plan); kind++)
            if (parameter(a->plan, a->gradients, layer, direction, kind)) return 1;
    return 0;
}

/* All but its `strips`. `kind` is INPUT or RECURRENT. */
static Target target_of(const Arguments *a, Index index, Index direction, Index kind, GateGradients gradients) {
    const Plan *p = a->plan;
    Target t = {
        .gradients = {gradients.gates.data + direction * p->gates * padded_hidden(p), gradients.gates.stride},
        .parts = kind == INPUT && index ? p->directions : 1,
        .width = kind == INPUT && !index ? p->input : p->hidden,
        .matrix = parameter(p, a->gradients, index, direction, kind),
        .bias = parameter(p, a->gradients, index, direction, kind == INPUT ? INPUT_BIAS : RECURRENT_BIAS),
    };
    if (!t.matrix || (kind == INPUT && skips_input(p, index))) t.parts = 0;
    if (kind == RECURRENT && p->cell == GRU)
        t.candidates = (Matrix){gradients.candidates.data + direction * padded_hidden(p), gradients.candidates.stride};
    return t;
}

static void layer_weight_gradients(const Arguments *a, Worker *worker, Index index) {
    const Plan *p = a->plan;
    const Layer layer = layer_of(p, a->reserve, index);
    const Scratch scratch = backward_scratch_of(a);
    const GateGradients gradients = gate_gradients_of(p, &layer, &scratch);
    Target targets[MOST_TARGETS];
    Index count = 0;
    int needs_input = 0;
    for (Index direction = 0; direction < p->directions; direction++) {
        Target input = target_of(a, index, direction, INPUT, gradients);
        input.strips = scratch.strips; /* both directions read the same */
        needs_input = needs_input || input.parts;
        if (input.parts || input.bias) targets[count++] = input;

        Target recurrent = target_of(a, index, direction, RECURRENT, gradients);
        float *states = scratch.strips + (input_strips(p, index) + direction * blocks(p)) * p->rows * STRIP;
        const Matrix h = {layer.h.data + direction * padded_hidden(p), layer.h.stride};
        if (recurrent.parts) pack_strips(p, worker, h, p->previous + direction * p->rows, blocks(p), states);
        recurrent.strips = states;
        if (recurrent.parts || recurrent.bias) targets[count++] = recurrent;
    }
    if (needs_input)
        pack_strips(p, worker, layer_input(p, a->reserve, index), 0, input_strips(p, index), scratch.strips);
    everyone_waits(worker);
    run_targets(a, worker, targets, count);
    everyone_waits(worker);
}

static void backward_weights(const Arguments *a, Worker *worker) {
    for (Index index = 0; index < a->plan->layers; index++) layer_weight_gradients(a, worker, index);
}
