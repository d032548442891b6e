/* Matrix products against packed strips. */
#pragma once
#include "vector.h"

/* The result is computed a tile at a time, in ACCUMULATORS vector registers. A tile has at most TILE_ROWS rows and
 * MOST_STRIPS strips; the fewer its rows, the more strips fit. */
#define ACCUMULATORS (REGISTERS * 3 / 4)
#define TILE_ROWS (ACCUMULATORS / PER_STRIP < 6 ? ACCUMULATORS / PER_STRIP : 6)

/* c[rows][strips * STRIP] = a[rows][depth] * b, or += with `add`. */
typedef struct {
    Index rows, strips, depth;
    const float *a;
    Index a_row; /* floats from one row of a to the next */
    const float *b;
    Index b_strip; /* floats from one strip of b to the next */
    float *c;
    Index c_row; /* floats from one row of c to the next */
    int add;
} Product;

/* One tile. `rows` and `strips` are constants, so that the loops unroll. Meanwhile it prefetches weights for later
 * tiles, from `ahead` on, moving `ahead_step` bytes for each k. */
INLINE void tile(int rows, int strips, const Product *t, const char *ahead, Index ahead_step) {
    const int vectors = strips * PER_STRIP;
    const float *a = t->a;
    const float *b = t->b;
    const Index a_row = t->a_row;
    const Index b_strip = t->b_strip;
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
        /* One loop over all (i, j). The index with the smaller range changes fastest, so that its operands can stay
         * in the registers that the sums leave free. */
#pragma GCC unroll 32
        for (int n = 0; n < rows * vectors; n++) {
            const int i = rows < vectors ? n % rows : n / vectors;
            const int j = rows < vectors ? n / rows : n % vectors;
            sums[i][j] += a[i * a_row] * AT(b + j / PER_STRIP * b_strip + j % PER_STRIP * LANES);
        }
    }
    float *c = t->c;
    const Index c_row = t->c_row;
    const Index add = t->add;
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 16
        for (int j = 0; j < vectors; j++) {
            if (add) sums[i][j] += AT(c + i * c_row + j * LANES);
            AT(c + i * c_row + j * LANES) = sums[i][j];
        }
}

/* Jump to the copy of `tile` that is compiled for this size. */
static __attribute__((noinline)) void run_tile(const Product *t, const char *ahead, Index ahead_step) {
#define SIZE_CODE(rows, strips) ((rows) * 8 + (strips))
#define TILE(rows, strips)                                                                                             \
    case SIZE_CODE(rows, strips):                                                                                      \
        if (rows <= TILE_ROWS && rows * strips * PER_STRIP <= ACCUMULATORS) tile(rows, strips, t, ahead, ahead_step);  \
        break;
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
    switch (SIZE_CODE(t->rows, t->strips)) { TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6) }
}

/* A whole product, on this thread. */
static void multiply(Product p) {
    /* The rows are spread evenly: the first `taller` tiles have `height` of them, and the others one fewer. */
    const Index tiles = divide_up(p.rows, TILE_ROWS);
    const Index height = divide_up(p.rows, tiles);
    const Index taller = p.rows - (height - 1) * tiles;
    const Index width = min(MOST_STRIPS, ACCUMULATORS / PER_STRIP / height);
    /* With one tile of rows no strip is used twice, so nothing is gained by keeping it in cache. */
    const Index k_block = tiles > 1 ? divide_up(p.depth, divide_up(p.depth, K_BLOCK)) : p.depth;
    /* The tiles that use the same `width` strips prefetch the next `width` between them, a share of a strip each. */
    const Index shares = max(1, tiles / width);
    const Index ahead_step = CACHE_LINE / shares;
    Product t = p;
    for (Index k = 0; k < p.depth; k += k_block) {
        t.depth = min(k_block, p.depth - k);
        t.add = p.add || k;
        for (Index strip = 0; strip < p.strips; strip += width) {
            t.strips = min(width, p.strips - strip);
            t.b = p.b + strip * p.b_strip + k * STRIP;
            const float *next = strip + width < p.strips ? t.b + width * p.b_strip : p.b + (k + t.depth) * STRIP;
            Index row = 0;
            Index ahead_strip = 0;
            Index share = 0;
            for (Index index = 0; index < tiles; index++, row += t.rows) {
                t.rows = height - (index >= taller);
                t.a = p.a + row * p.a_row + k;
                t.c = p.c + row * p.c_row + strip * STRIP;
                const char *ahead = (const char *)(next + ahead_strip * p.b_strip) + share * t.depth * ahead_step;
                run_tile(&t, ahead, ahead_step);
                if (++ahead_strip == width) {
                    ahead_strip = 0;
                    share += share + 1 < shares; /* it stops at the last share */
                }
            }
        }
    }
}
