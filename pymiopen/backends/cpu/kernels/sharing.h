/* How the threads share the work. */
#pragma once
#include "unpacked.h"

INLINE void everyone_waits(Worker *worker) { barrier_wait(worker->barrier, worker->count); }

/* Take the next free one of a group of `tasks`, or return -1 if none is left. Every thread must call this until it
 * gets -1, and then call everyone_waits before the next group. */
static Index next_task(Worker *worker, Index tasks) {
    Index task = __atomic_fetch_add(worker->next_task, 1, __ATOMIC_RELAXED) - worker->tasks_before;
    if (task < tasks) return task;
    worker->tasks_before += tasks + worker->count; /* each thread's last call has advanced the counter too */
    return -1;
}

/* c = a times some strips of the weights, by all threads. */
static void multiply_all(Worker *worker, Index rows, Matrix a, const Weights *w, Range strips, Matrix c, float *panel) {
    enum { TASKS_PER_THREAD = 6, TALLEST = 192, SHORTEST = 12, WIDEST = 16 };
    const Index count = strips.end - strips.begin;
    /* A task is `height` rows by `width` strips. At its largest, its parts of a and c still fit in L2. It is halved
     * until there are enough tasks to keep the threads evenly busy. Weights that are not packed yet are packed by each
     * task that uses them, so their tasks are taller, and are narrowed first. */
    Index height = w->packed ? TALLEST : 2 * TALLEST;
    const Index narrows_from = w->packed ? height / 2 : height;
    Index width = WIDEST;
    while (worker->count > 1 && divide_up(rows, height) * divide_up(count, width) < TASKS_PER_THREAD * worker->count &&
           height > SHORTEST) {
        if (height <= narrows_from && width > MOST_STRIPS) width /= 2;
        else height /= 2;
    }
    Index down = divide_up(rows, height);
    Index across = divide_up(count, width);
    Index tiles = divide_up(rows, TILE_ROWS);
    for (Index task; (task = next_task(worker, down * across)) >= 0;) {
        Range part = part_of(tiles, task / across, down);
        Index row = part.begin * TILE_ROWS;
        Index strip = task % across * width;
        Product product = {
            .rows = min(part.end * TILE_ROWS, rows) - row,
            .strips = min(width, count - strip),
            .a = row_of(a, row),
            .a_row = a.stride,
            .c = row_of(c, row) + strip * STRIP,
            .c_row = c.stride,
        };
        multiply_by(product, w, strips.begin + strip, panel);
    }
}

/* One thread's part of a layer's recurrence. The threads form teams. A team has some directions and a group of
 * sequences to itself, so it never waits for another. Its members split the hidden units, and meet once a step. */
typedef struct {
    Range directions, sequences;
    Index first, members; /* the id of the team's first thread, and how many it has */
} Share;

/* The rough costs by which threads are formed into teams. */
enum {
    CACHE_BYTES_PER_CYCLE = 32,
    MEMORY_BYTES_PER_CYCLE = 8,
    MULTIPLY_ADDS_PER_CYCLE = 2 * LANES,
    CYCLES_PER_GATE_VECTOR = 20,
    CYCLES_PER_MEETING = 1000,
    CYCLES_PER_MEMBER = 100,
};

/* The estimated cycles of one step for one thread, with the batch cut into `groups` and teams of `members`. */
static double step_cycles(const Plan *p, Index groups, Index members) {
    double rows = divide_up(p->batch, groups);
    double columns = divide_up(blocks(p), members) * p->gates * STRIP;
    double weight_bytes = sizeof(float) * columns * p->hidden;
    double cached = 0.75 * p->cache_bytes; /* the weights' part of the cache */
    double arithmetic = rows * columns * p->hidden / MULTIPLY_ADDS_PER_CYCLE;
    double loads = weight_bytes / CACHE_BYTES_PER_CYCLE +
                   (weight_bytes > cached ? (weight_bytes - cached) / MEMORY_BYTES_PER_CYCLE : 0);
    /* The last term is for reading the states that the other members have written. */
    double meeting =
        members > 1 ? CYCLES_PER_MEETING + CYCLES_PER_MEMBER * members + rows * p->hidden * (members - 1) / members : 0;
    /* Loads and arithmetic overlap, so only a quarter of the shorter one counts. */
    double product = arithmetic > loads ? arithmetic + loads / 4 : loads + arithmetic / 4;
    return product + rows * columns * CYCLES_PER_GATE_VECTOR / LANES + meeting;
}

/* Try each way to form teams, and return this thread's part in the cheapest. It is empty if the thread is left over. */
static Share share_of(const Plan *p, Worker *worker) {
    Index sides = 1; /* 2 if each direction has its own teams */
    Index groups = 1;
    Index members = 1;
    double best = 1e300;
    for (Index s = 1; s <= min(p->directions, worker->count); s++)
        for (Index m = 1; m <= min(blocks(p), worker->count / s); m++) {
            Index g = min(p->batch, worker->count / s / m);
            double cycles = step_cycles(p, g, m) * p->directions / s;
            if (cycles < best) {
                best = cycles;
                sides = s;
                groups = g;
                members = m;
            }
        }
    Index team = worker->id / members;
    if (team >= sides * groups) return (Share){0};
    return (Share){
        .directions = part_of(p->directions, team / groups, sides),
        .sequences = part_of(p->batch, team % groups, groups),
        .first = team * members,
        .members = members,
    };
}

/* Does one step's work for some blocks of hidden units. */
typedef void StepPart(const void *step, Range blocks);

/* Do this member's blocks of a step, then wait for the other members' blocks. If one of those has not been started
 * after PATIENCE spins, do it too: on a crowded machine its thread may be off its core for milliseconds, every step. */
INLINE void step_together(const Plan *p, Worker *worker, const Share *share, StepPart *run, const void *step) {
    enum { PATIENCE = 64 };
    if (share->members == 1) {
        run(step, (Range){0, blocks(p)});
        return;
    }
    const Index turn = worker->turns++;
    Index member = worker->id - share->first; /* goes round the team, starting with this thread */
    for (Index i = 0; i < share->members; i++) {
        Progress *progress = worker->progress + share->first + member;
        for (Index spins = 0; __atomic_load_n(&progress->done, __ATOMIC_ACQUIRE) <= turn; spins++) {
            Index unclaimed = turn;
            if (spins == (i ? PATIENCE : 0) && __atomic_load_n(&progress->claimed, __ATOMIC_RELAXED) == turn &&
                __atomic_compare_exchange_n(&progress->claimed, &unclaimed, turn + 1, 0, __ATOMIC_ACQ_REL,
                                            __ATOMIC_RELAXED)) {
                run(step, part_of(blocks(p), member, share->members));
                __atomic_store_n(&progress->done, turn + 1, __ATOMIC_RELEASE);
                for (Index other = 0; other < share->members; other++)
                    __builtin_prefetch(&worker->progress[share->first + other].done);
                break;
            }
            relax(spins);
        }
        if (++member == share->members) member = 0;
    }
}

/* The share's sequences that are long enough to have this step. If there are none, end <= begin. */
INLINE Range active(const Plan *p, const Share *share, Index step) {
    return (Range){share->sequences.begin, min(share->sequences.end, p->step_start[step + 1] - p->step_start[step])};
}

/* Chunk `index`, when the blocks are cut into chunks of `size`. Odd steps take the chunks in reverse order, so that
 * each step starts with the weights that the step before left in cache. */
INLINE Range chunk_of(Range blocks, Index index, Index size, Index step) {
    if (step % 2) index = divide_up(blocks.end - blocks.begin, size) - 1 - index;
    Index begin = blocks.begin + index * size;
    return (Range){begin, min(begin + size, blocks.end)};
}

/* Read this thread's share of some rows of the caller's x or dy. A row has `parts` runs of `width` values: one for x,
 * and one a direction for dy. */
static void load_rows(const Plan *p, Worker *worker, const void *array, Range rows, Index parts, Index width,
                      Matrix to) {
    FOR_SHARE (row, rows.end - rows.begin, worker)
        for (Index part = 0; part < parts; part++)
            load_values(p, array, (p->row_index[rows.begin + row] * parts + part) * width, width,
                        row_of(to, row) + part * padded_hidden(p));
}

/* Write this thread's share of the caller's y or dx, with zeros in the rows that belong to no sequence. */
static void store_rows(const Plan *p, Worker *worker, void *array, Index parts, Index width, Matrix from) {
    FOR_SHARE (row, p->rows, worker)
        for (Index part = 0; part < parts; part++)
            store_values(p, array, (p->row_index[row] * parts + part) * width, width,
                         row_of(from, row) + part * padded_hidden(p));
    Index bytes = parts * width * (p->dtype == FLOAT32 ? 4 : 2);
    FOR_SHARE (i, p->padding_rows, worker) memset((char *)array + p->padding[i] * bytes, 0, bytes);
}

INLINE Index state_offset(const Plan *p, Index layer, Index direction, Index sequence) {
    return ((layer * p->directions + direction) * p->batch + p->order[sequence]) * p->hidden;
}

/* Read this thread's share of one layer's states. Sequence i goes to row `first + i`. */
static void load_states(const Plan *p, Worker *worker, const void *array, Index layer, Matrix to, Index first) {
    FOR_SHARE (i, p->batch, worker)
        for (Index d = 0; d < p->directions; d++)
            load_values(p, array, state_offset(p, layer, d, i), p->hidden,
                        row_of(to, first + i) + d * padded_hidden(p));
}

/* Write this thread's share of one layer's states. Sequence i comes from row `rows[direction][i]`, or from row
 * `first + i` if `rows` is null. */
static void store_states(const Plan *p, Worker *worker, void *array, Index layer, Matrix from, const Index *rows,
                         Index first) {
    FOR_SHARE (i, p->batch, worker)
        for (Index d = 0; d < p->directions; d++) {
            const float *state = row_of(from, rows ? rows[d * p->batch + i] : first + i) + d * padded_hidden(p);
            store_values(p, array, state_offset(p, layer, d, i), p->hidden, state);
        }
}
