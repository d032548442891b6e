/* The weight gradients. A matrix's gradient is the transposed gate gradients times the values that the matrix
 * multiplied, summed over all rows. */
#pragma once
#include "sharing.h"

enum { MOST_TARGETS = 4 }; /* a layer has an input and a recurrent matrix for each direction */

/* One matrix of dw, and its bias. */
typedef struct {
    Matrix gradients;         /* [rows][gates * padded_hidden] */
    const float *strips;      /* the values that the matrix multiplied, as [strip][row][STRIP] */
    Index parts, width;       /* its columns are `parts` runs of `width`, each padded to whole strips */
    Index matrix_at, bias_at; /* offsets in dw */
    Matrix candidates; /* for GRU's recurrent matrix, the candidate's gradients, in place of those in `gradients` */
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

/* Compute and store some rows and strips of a target. Skip input has a bias but no matrix, so `strips` may be empty. */
static void gradient_task(const Plan *p, const Target *t, Range gates, Range strips, float *scratch, void *dw) {
    const Index height = gates.end - gates.begin;
    const Index across = strips.end - strips.begin;
    const Index stride = (across | 1) * STRIP; /* an odd number of cache lines, as in `take` */
    float *sums = scratch;
    float *transposed = sums + GRADIENT_ROWS;
    float *result = transposed + GRADIENT_ROWS * TRANSPOSED_STRIDE;
    const Index k_block = divide_up(p->rows, divide_up(p->rows, K_BLOCK));
    const Index per_part = divide_up(t->width, STRIP);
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
    /* Store the result in MIOpen's layout, which goes gate by gate and has no padding. */
    for (Index i = 0; i < height; i++) {
        Index strip = (gates.begin + i) / STRIP;
        Index unit = strip / p->gates * STRIP + i % STRIP;
        Index row = strip % p->gates * p->hidden + unit;
        if (unit >= p->hidden) continue;
        if (p->bias && !strips.begin) store_values(p, dw, t->bias_at + row, 1, sums + i);
        for (Index part = 0; part < t->parts; part++) {
            Index origin = part * per_part * STRIP - strips.begin * STRIP; /* of this part, in the result's row */
            Index begin = max(0, -origin);
            Index end = min(t->width, across * STRIP - origin);
            if (begin < end)
                store_values(p, dw, t->matrix_at + (row * t->parts + part) * t->width + begin, end - begin,
                             result + origin + begin);
        }
        result += stride;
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
    const Index gate_rows = p->gates * padded_hidden(p);
    Index height = GRADIENT_ROWS;
    Index across[MOST_TARGETS]; /* how many columns of tasks each target has */
    Index across_all = 0;
    for (Index i = 0; i < count; i++) {
        across[i] = max(1, divide_up(target_strips(targets + i) * STRIP, GRADIENT_COLUMNS));
        across_all += across[i];
    }
    while (worker->count > 1 && height > STRIP &&
           divide_up(gate_rows, height) * across_all < TASKS_PER_THREAD * worker->count)
        height = height / 2 / STRIP * STRIP;
    const Index down = divide_up(gate_rows, height);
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
        gradient_task(p, targets + i, (Range){begin, min(begin + height, gate_rows)},
                      (Range){part.begin * MOST_STRIPS, min(part.end * MOST_STRIPS, strips)},
                      row_of(scratch_of(a).per_thread, worker->id), a->out);
    }
}

static void backward_weights(const Arguments *a, Worker *worker) {
    const Plan *p = a->plan;
    const Index gate_count = p->gates * p->hidden;
    const Index states = p->directions * p->hidden;
    /* The biases follow the matrices, which have this many columns in all for each direction. */
    const Index columns = (p->skip ? 0 : p->input) + (p->layers - 1) * states + p->layers * p->hidden;
    Index matrix_at = 0;
    Index bias_at = p->directions * gate_count * columns;
    for (Index index = 0; index < p->layers; index++) {
        const Layer layer = layer_of(p, a->reserve, index);
        float *strips = scratch_of(a).strips;
        Target targets[MOST_TARGETS]; /* in the order of the flat weights */
        for (Index i = 0; i < 2 * p->directions; i++) {
            const Index direction = i % p->directions;
            const Index recurrent = i >= p->directions;
            Target *t = targets + i;
            *t = (Target){
                .gradients = layer.gates,
                .strips = strips,
                .parts = 1,
                .width = p->hidden,
                .matrix_at = matrix_at,
                .bias_at = bias_at,
                .candidates = {0},
            };
            t->gradients.data += direction * p->gates * padded_hidden(p);
            if (recurrent && p->cell == GRU)
                t->candidates = (Matrix){layer.kept.data + direction * padded_hidden(p), layer.kept.stride};
            if (!recurrent) {
                t->parts = index ? p->directions : !p->skip; /* skip input leaves layer 0 no input matrix */
                t->width = index ? p->hidden : p->input;
            }
            matrix_at += gate_count * t->parts * t->width;
            bias_at += gate_count;
            if (!recurrent && direction) { /* both directions read the same input */
                t->strips = targets[0].strips;
                continue;
            }
            if (recurrent)
                pack_strips(p, worker, (Matrix){layer.h.data + direction * padded_hidden(p), layer.h.stride},
                            p->previous + direction * p->rows, blocks(p), strips);
            else pack_strips(p, worker, layer_input(p, a->reserve, index), 0, target_strips(t), strips);
            strips += target_strips(t) * p->rows * STRIP;
        }
        everyone_waits(worker);
        run_targets(a, worker, targets, 2 * p->directions);
        everyone_waits(worker);
    }
}
