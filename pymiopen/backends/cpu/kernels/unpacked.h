/* Products against weights that may not be packed. Those are read where they lie, or packed a panel at a time. */
#pragma once
#include "parameters.h"
#include "product.h"

enum { ROWS_AT_ONCE = 8 }; /* of the caller's matrix, in a product that reads it where it lies */

/* Add to each of the sums the products of `a` with one of the rows. Each lane of a sum is a part of a dot product. */
INLINE void add_dot_products(const float *a, const float *const *rows, Index begin, Index count, Vector *sums) {
    Index k = 0;
    for (; k + LANES <= count; k += LANES)
        for (int i = 0; i < ROWS_AT_ONCE; i++) sums[i] += AT(a + k) * load_unaligned(rows[i] + begin + k);
    if (k < count)
        for (int i = 0; i < ROWS_AT_ONCE; i++) sums[i] += AT(a + k) * load_first(rows[i] + begin + k, count - k);
}

/* One row of `a` times one strip of gates. The results for padding units are garbage. */
INLINE void forward_strip(const Weights *w, GateRows rows, const float *a, float *c) {
    const Index stride = w->parts * w->width;
    const float *matrix = (const float *)w->matrices[rows.direction] + rows.first * stride;
    Vector partial[STRIP];
    for (int first = 0; first < STRIP; first += ROWS_AT_ONCE) {
        const float *starts[ROWS_AT_ONCE];
        Vector sums[ROWS_AT_ONCE] = {0};
        for (int i = 0; i < ROWS_AT_ONCE; i++) starts[i] = matrix + min(first + i, rows.count - 1) * stride;
        for (Index part = 0; part < w->parts; part++)
            add_dot_products(a + part * padded_hidden(w->plan), starts, part * w->width, w->width, sums);
        for (int i = 0; i < ROWS_AT_ONCE; i++) partial[first + i] = sums[i];
    }
    for (int lane = 0; lane < STRIP; lane += LANES) {
        Vector sum = splat(0);
        for (int column = 0; column < LANES; column += 4) {
            Vector columns[4];
            load_four_columns((const float *)(partial + lane) + column, LANES, columns);
            sum += (columns[0] + columns[1]) + (columns[2] + columns[3]);
        }
        AT(c + lane) = sum;
    }
}

static void forward_in_place(const Product *p, const Weights *w, Index first_strip) {
    for (Index strip = 0; strip < p->strips; strip++) {
        const GateRows rows = gate_rows(w->plan, first_strip + strip);
        for (Index i = 0; i < p->rows; i++)
            forward_strip(w, rows, p->a + i * p->a_row, p->c + i * p->c_row + strip * STRIP);
    }
}

/* c += a * matrix, for one row of `a` and `count` columns. `height`, the matrix's rows, is a constant. */
INLINE void add_scaled_rows(int height, const float *a, const float *matrix, Index stride, Index count, float *c) {
    Vector factors[ROWS_AT_ONCE];
    for (int i = 0; i < height; i++) factors[i] = splat(a[i]);
    Index column = 0;
    for (; column + LANES <= count; column += LANES) {
        Vector sum = splat(0);
        for (int i = 0; i < height; i++) sum += factors[i] * load_unaligned(matrix + i * stride + column);
        AT(c + column) += sum;
    }
    if (column < count)
        for (int i = 0; i < height; i++)
            AT(c + column) += factors[i] * load_first(matrix + i * stride + column, count - column);
}

/* Add the product over one strip of gates, for some neighbouring columns, to every row of `c`. */
INLINE void backward_strip(const Product *p, const Weights *w, Index strip, Range columns, float *c) {
    const GateRows rows = gate_rows(w->plan, strip);
    const Index stride = w->parts * w->width;
    const Index count = columns.end - columns.begin;
    for (Index row = 0; row < rows.count;) {
        const float *matrix = (const float *)w->matrices[rows.direction] + (rows.first + row) * stride + columns.begin;
        const int is_whole = row + ROWS_AT_ONCE <= rows.count;
        for (Index i = 0; i < p->rows; i++) {
            const float *a = p->a + i * p->a_row + strip * STRIP + row;
            if (is_whole) add_scaled_rows(ROWS_AT_ONCE, a, matrix, stride, count, c + i * p->c_row);
            else add_scaled_rows(1, a, matrix, stride, count, c + i * p->c_row);
        }
        row += is_whole ? ROWS_AT_ONCE : 1;
    }
}

static void backward_in_place(const Product *p, const Weights *w, Index first_strip) {
    const Index part_strips = divide_up(w->width, STRIP);
    if (!p->add)
        for (Index i = 0; i < p->rows; i++) memset(p->c + i * p->c_row, 0, p->strips * STRIP * sizeof *p->c);
    for (Index part = 0; part < w->parts; part++) {
        const Index begin = max(first_strip, part * part_strips);
        const Index end = min(first_strip + p->strips, (part + 1) * part_strips);
        if (begin >= end) continue;
        const Range columns = {columns_of(w, begin).begin, columns_of(w, end - 1).end};
        for (Index strip = 0; strip < w->depth / STRIP; strip++)
            backward_strip(p, w, strip, columns, p->c + (begin - first_strip) * STRIP);
    }
}

/* Pack each panel just before its use, so that it never leaves the cache. */
static void multiply_in_panels(const Product *p, const Weights *w, Index first_strip, float *panel) {
    const Index k_block = divide_up(w->depth, divide_up(w->depth, K_BLOCK) * STRIP) * STRIP;
    for (Index k = 0; k < w->depth; k += k_block)
        for (Index strip = 0; strip < p->strips; strip += MOST_STRIPS) {
            Product t = *p;
            t.strips = min(MOST_STRIPS, p->strips - strip);
            t.depth = min(k_block, w->depth - k);
            t.a += k;
            t.b = panel;
            t.b_strip = t.depth * STRIP;
            t.c += strip * STRIP;
            t.add = p->add || k;
            pack(w, (Range){first_strip + strip, first_strip + strip + t.strips}, (Range){k, k + t.depth}, panel);
            multiply(t);
        }
}

/* A whole product on this thread, against `p.strips` strips of the weights from `first_strip` on. It sets p's `depth`,
 * `b` and `b_strip`. A forward product cannot `add`. */
INLINE void multiply_by(Product p, const Weights *w, Index first_strip, float *panel) {
    if (w->packed) {
        p.depth = w->depth;
        p.b_strip = w->depth * STRIP;
        p.b = w->packed + first_strip * p.b_strip;
        multiply(p);
    } else if (!reads_in_place(w->plan, p.rows)) {
        multiply_in_panels(&p, w, first_strip, panel);
    } else if (w->backward) {
        backward_in_place(&p, w, first_strip);
    } else {
        forward_in_place(&p, w, first_strip);
    }
}
