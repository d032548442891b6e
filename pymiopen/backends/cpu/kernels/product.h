/* Matrix products against packed strips. */
#pragma once
#include "vector.h"

/* A tile of the result lives in registers: at most TILE_ROWS by MOST_STRIPS, and widest where there are few rows. */
#define ACCUMULATORS (REGISTERS * 3 / 4)
#define TILE_ROWS (ACCUMULATORS / PER_STRIP < 6 ? ACCUMULATORS / PER_STRIP : 6)
#define MOST_STRIPS 4

/* c[rows][strips * STRIP] = a[rows][depth] * b, or += with `add`. */
typedef struct {
    Index rows, strips, depth;
    const float *a;
    Index a_row; /* this, b_strip and c_row are strides */
    const float *b;
    Index b_strip;
    float *c;
    Index c_row;
    int add;
} Product;

/* `rows` and `strips` are constants, so that the loops unroll. The tile prefetches its share of the next strips. */
INLINE void tile(int rows, int strips, const Product *t, const char *ahead, Index ahead_step) {
    const int vectors = strips * PER_STRIP;
    const float *a = t->a, *b = t->b;
    const Index a_row = t->a_row, b_strip = t->b_strip;
    Vector sums[TILE_ROWS][MOST_STRIPS * PER_STRIP];
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 16
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
            if (j % PER_STRIP == 0) __builtin_prefetch(t->c + i * t->c_row + j * LANES, 1);
        }
#pragma GCC unroll 4
    for (const float *end = b + t->depth * STRIP; b != end; a++, b += STRIP, ahead += ahead_step) {
        if (rows > 3) __builtin_prefetch(ahead, 0, 2);
        /* The shorter side is the inner loop, and stays in the registers that the sums leave free. */
#pragma GCC unroll 32
        for (int n = 0; n < rows * vectors; n++) {
            const int i = rows < vectors ? n % rows : n / vectors, j = rows < vectors ? n / rows : n % vectors;
            sums[i][j] += a[i * a_row] * AT(b + j / PER_STRIP * b_strip + j % PER_STRIP * LANES);
        }
    }
    float *c = t->c;
    const Index c_row = t->c_row, add = t->add;
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 16
        for (int j = 0; j < vectors; j++) {
            if (add) sums[i][j] += AT(c + i * c_row + j * LANES);
            AT(c + i * c_row + j * LANES) = sums[i][j];
        }
}

static __attribute__((noinline)) void run_tile(const Product *t, const char *ahead, Index ahead_step) {
#define TILE(rows, strips)                                                                                             \
    case rows * 8 + strips:                                                                                            \
        if (rows <= TILE_ROWS && rows * strips * PER_STRIP <= ACCUMULATORS) tile(rows, strips, t, ahead, ahead_step);  \
        break;
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
    switch (t->rows * 8 + t->strips) { TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6) }
}

static void multiply(Product p) {
    const Index tiles = divide_up(p.rows, TILE_ROWS), height = divide_up(p.rows, tiles),
                taller = p.rows - (height - 1) * tiles;
    const Index width = min(MOST_STRIPS, ACCUMULATORS / PER_STRIP / height);
    /* With one tile of rows no strip is used twice, so nothing is gained by keeping it in cache. */
    const Index k_block = tiles > 1 ? divide_up(p.depth, divide_up(p.depth, K_BLOCK)) : p.depth;
    const Index shares = max(1, tiles / width), ahead_step = 64 / shares;
    Product t = p;
    for (Index k = 0; k < p.depth; k += k_block) {
        t.depth = min(k_block, p.depth - k), t.add = p.add || k;
        for (Index strip = 0; strip < p.strips; strip += width) {
            t.strips = min(width, p.strips - strip), t.b = p.b + strip * p.b_strip + k * STRIP;
            const float *next = strip + width < p.strips ? t.b + width * p.b_strip : p.b + (k + t.depth) * STRIP;
            for (Index index = 0, row = 0, lane = 0, share = 0; index < tiles; index++, row += t.rows) {
                t.rows = height - (index >= taller);
                t.a = p.a + row * p.a_row + k, t.c = p.c + row * p.c_row + strip * STRIP;
                run_tile(&t, (const char *)(next + lane * p.b_strip) + share * t.depth * ahead_step, ahead_step);
                if (++lane == width) lane = 0, share += share + 1 < shares;
            }
        }
    }
}
