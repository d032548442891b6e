/* The weight gradients: for each matrix, (gate gradients)' * (what the matrix multiplied), over all rows. */
#pragma once
#include "sharing.h"

/* One matrix of dw, and its bias. */
typedef struct {
    Matrix gradients;    /* [rows][gates * padded_hidden] */
    const float *strips; /* the other factor, packed with k over rows */
    Index parts, width;  /* its columns are `parts` runs of `width`, each padded to whole strips */
    Index matrix_at, bias_at;
    Matrix candidates; /* where it has data, it stands in for the third gate of `gradients` */
} Target;

INLINE Index target_strips(const Target *t) { return t->parts * divide_up(t->width, STRIP); }

/* Copy a strip of gradients of `depth` rows to [column][k], so that a tile reads them in order; add them to `sums`. */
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

/* Transpose some gates' gradients from row `k` on, without the padding units. Returns how many are left. */
static Index gather(const Plan *p, const Target *t, Range gates, Index k, Index depth, float *to, float *sums) {
    Index count = 0;
    for (Index strip = gates.begin / STRIP; strip < gates.end / STRIP; strip++, sums += STRIP) {
        const Index unit = strip / p->gates * STRIP;
        const int is_candidate = t->candidates.data && strip % p->gates == 2;
        Matrix from = is_candidate ? t->candidates : t->gradients;
        from.data = row_of(from, k) + (is_candidate ? unit : strip * STRIP);
        transpose(from, depth, to + count * TRANSPOSED_STRIDE, sums);
        count += min(STRIP, p->hidden - unit);
    }
    return count;
}

/* Some rows and strips of a target. With no strips it is the bias alone, as skip input leaves it. */
static void gradient_task(const Plan *p, const Target *t, Range gates, Range strips, float *scratch, void *dw) {
    const Index height = gates.end - gates.begin, across = strips.end - strips.begin, stride = (across | 1) * STRIP;
    float *sums = scratch, *transposed = sums + GRADIENT_ROWS, *result = transposed + GRADIENT_ROWS * TRANSPOSED_STRIDE;
    const Index k_block = divide_up(p->rows, divide_up(p->rows, K_BLOCK)), per_part = divide_up(t->width, STRIP);
    memset(sums, 0, height * sizeof *sums);
    for (Index k = 0; k < p->rows; k += k_block) {
        Index depth = min(k_block, p->rows - k);
        Index count = gather(p, t, gates, k, depth, transposed, sums);
        multiply((Product){count, across, depth, transposed, TRANSPOSED_STRIDE,
                           t->strips + (strips.begin * p->rows + k) * STRIP, p->rows * STRIP, result, stride, k > 0});
    }
    for (Index i = 0; i < height; i++) {
        Index strip = (gates.begin + i) / STRIP, unit = strip / p->gates * STRIP + i % STRIP;
        Index row = strip % p->gates * p->hidden + unit;
        if (unit >= p->hidden) continue;
        if (p->bias && !strips.begin) store_values(p, dw, t->bias_at + row, 1, sums + i);
        for (Index part = 0; part < t->parts; part++) {
            Index origin = part * per_part * STRIP - strips.begin * STRIP; /* of this part, in the result's row */
            Index begin = max(0, -origin), end = min(t->width, across * STRIP - origin);
            if (begin < end)
                store_values(p, dw, t->matrix_at + (row * t->parts + part) * t->width + begin, end - begin,
                             result + origin + begin);
        }
        result += stride;
    }
}

/* This thread's share of [strip][row][STRIP]. `source_rows` says where each row comes from, if not from itself. */
static void pack_strips(const Plan *p, Worker *worker, Matrix from, const Index *source_rows, Index strips, float *to) {
    FOR_SHARE (group, divide_up(p->rows, 8), worker)
        for (Index strip = 0; strip < strips; strip++)
            for (Index row = 8 * group; row < min(8 * group + 8, p->rows); row++)
                memcpy(to + (strip * p->rows + row) * STRIP,
                       row_of(from, source_rows ? source_rows[row] : row) + strip * STRIP, STRIP * sizeof *to);
}

static void run_targets(const Arguments *a, Worker *worker, const Target *targets, Index count) {
    const Plan *p = a->plan;
    const Index gate_rows = p->gates * padded_hidden(p);
    Index height = GRADIENT_ROWS, across[4], across_all = 0;
    for (Index i = 0; i < count; i++)
        across_all += across[i] = max(1, divide_up(target_strips(targets + i) * STRIP, GRADIENT_COLUMNS));
    while (worker->count > 1 && height > STRIP && divide_up(gate_rows, height) * across_all < 4 * worker->count)
        height = height / 2 / STRIP * STRIP;
    const Index down = divide_up(gate_rows, height);
    for (Index task; (task = next_task(worker, down * across_all)) >= 0;) {
        Index i = 0, column = task / down, begin = task % down * height;
        while (column >= across[i]) column -= across[i++];
        Index strips = target_strips(targets + i);
        Range part = part_of(divide_up(strips, MOST_STRIPS), column, across[i]);
        gradient_task(p, targets + i, (Range){begin, min(begin + height, gate_rows)},
                      (Range){part.begin * MOST_STRIPS, min(part.end * MOST_STRIPS, strips)},
                      row_of(scratch_of(a).per_thread, worker->id), a->out);
    }
}

static void backward_weights(const Arguments *a, Worker *worker) {
    const Plan *p = a->plan;
    const Index gate_count = p->gates * p->hidden, states = p->directions * p->hidden;
    const Index columns = (p->skip ? 0 : p->input) + (p->layers - 1) * states + p->layers * p->hidden;
    Index matrix_at = 0, bias_at = p->directions * gate_count * columns;
    for (Index index = 0; index < p->layers; index++) {
        const Layer layer = layer_of(p, a->reserve, index);
        float *strips = scratch_of(a).strips;
        Target targets[4]; /* in the order of the flat weights */
        for (Index i = 0; i < 2 * p->directions; i++) {
            const Index direction = i % p->directions, recurrent = i >= p->directions;
            Target *t = targets + i;
            *t = (Target){layer.gates, strips, 1, p->hidden, matrix_at, bias_at, {0}};
            t->gradients.data += direction * p->gates * padded_hidden(p);
            if (recurrent && p->cell == GRU)
                t->candidates = (Matrix){layer.kept.data + direction * padded_hidden(p), layer.kept.stride};
            if (!recurrent) t->parts = index ? p->directions : !p->skip, t->width = index ? p->hidden : p->input;
            matrix_at += gate_count * t->parts * t->width, bias_at += gate_count;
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
