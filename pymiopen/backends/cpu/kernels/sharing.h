/* How the threads share the work. */
#pragma once
#include "convert.h"
#include "product.h"

typedef struct {
    Index begin, end;
} Range;

INLINE Range part_of(Index total, Index part, Index parts) {
    return (Range){total * part / parts, total * (part + 1) / parts};
}

#define FOR_SHARE(i, total, worker)                                                                                    \
    for (Index i = part_of(total, (worker)->id, (worker)->count).begin,                                                \
               i##_end = part_of(total, (worker)->id + 1, (worker)->count).begin;                                      \
         i < i##_end; i++)

INLINE void everyone_waits(Worker *worker) { barrier_wait(worker->barrier, worker->count); }

/* The next task of this phase that no thread has taken, or -1. Everyone must wait before the next such phase. */
static Index next_task(Worker *worker, Index tasks) {
    Index task = __atomic_fetch_add(worker->next_task, 1, __ATOMIC_RELAXED) - worker->tasks_before;
    if (task < tasks) return task;
    worker->tasks_before += tasks + worker->count; /* each thread draws one number too many */
    return -1;
}

/* c = a * b, by all threads. */
static void multiply_all(Worker *worker, Index rows, Index strips, Index depth, Matrix a, const float *b, Matrix c) {
    Index height = 192, width = 16; /* a task's parts of a and c stay in L2 */
    while (worker->count > 1 && divide_up(rows, height) * divide_up(strips, width) < 6 * worker->count && height > 12) {
        if (height <= 96 && width > MOST_STRIPS) width /= 2;
        else height /= 2;
    }
    Index down = divide_up(rows, height), across = divide_up(strips, width), tiles = divide_up(rows, TILE_ROWS);
    for (Index task; (task = next_task(worker, down * across)) >= 0;) {
        Range part = part_of(tiles, task / across, down);
        Index row = part.begin * TILE_ROWS, strip = task % across * width;
        multiply((Product){min(part.end * TILE_ROWS, rows) - row, min(width, strips - strip), depth, row_of(a, row),
                           a.stride, b + strip * depth * STRIP, depth * STRIP, row_of(c, row) + strip * STRIP, c.stride,
                           0});
    }
}

/* One thread's part of a layer's recurrence. Directions and groups of sequences never wait for each other.
 * The members of a team split the hidden units, and meet once a step. */
typedef struct {
    Range directions, sequences;
    Index first, members; /* the team's threads */
} Share;

/* The estimated cycles of one step for one member. */
static double step_cycles(const Plan *p, Index groups, Index members) {
    double rows = divide_up(p->batch, groups), columns = divide_up(blocks(p), members) * p->gates * STRIP;
    double weight_bytes = 4 * columns * p->hidden, cached = 0.75 * p->cache_bytes;
    double arithmetic = rows * columns * p->hidden / (2 * LANES);
    double loads = weight_bytes / 32 + (weight_bytes > cached ? (weight_bytes - cached) / 8 : 0);
    double meeting = members > 1 ? 1000 + 100 * members + rows * p->hidden * (members - 1) / members : 0;
    return (arithmetic > loads ? arithmetic + loads / 4 : loads + arithmetic / 4) + rows * columns * 20 / LANES +
           meeting;
}

static Share share_of(const Plan *p, Worker *worker) {
    Index sides = 1, groups = 1, members = 1;
    double best = 1e300;
    for (Index s = 1; s <= min(p->directions, worker->count); s++)
        for (Index m = 1; m <= min(blocks(p), worker->count / s); m++) {
            Index g = min(p->batch, worker->count / s / m);
            double cycles = step_cycles(p, g, m) * p->directions / s;
            if (cycles < best) best = cycles, sides = s, groups = g, members = m;
        }
    Index team = worker->id / members;
    if (team >= sides * groups) return (Share){0};
    return (Share){part_of(p->directions, team / groups, sides), part_of(p->batch, team % groups, groups),
                   team * members, members};
}

typedef void StepPart(const void *step, Range blocks);

/* Do this member's blocks of a step, and wait for the others'. The blocks of a member that has not even started are
 * taken over: on a crowded machine it may be off its core for milliseconds, at every step. */
INLINE void step_together(const Plan *p, Worker *worker, const Share *share, StepPart *run, const void *step) {
    enum { PATIENCE = 64 };
    if (share->members == 1) {
        run(step, (Range){0, blocks(p)});
        return;
    }
    const Index turn = worker->turns++;
    for (Index i = 0, member = worker->id - share->first; i < share->members; i++) {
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

/* The share's sequences that reach a step; empty if none does. */
INLINE Range active(const Plan *p, const Share *share, Index step) {
    return (Range){share->sequences.begin, min(share->sequences.end, p->step_start[step + 1] - p->step_start[step])};
}

/* Chunk `index` of some blocks. Odd steps go backwards, starting with the weights that are still in cache. */
INLINE Range chunk_of(Range blocks, Index index, Index size, Index step) {
    if (step % 2) index = divide_up(blocks.end - blocks.begin, size) - 1 - index;
    Index begin = blocks.begin + index * size;
    return (Range){begin, min(begin + size, blocks.end)};
}

/* This thread's share of the caller's x or y arrays. `parts` is 1 for x, and the directions for y. */
static void load_rows(const Plan *p, Worker *worker, const void *array, Range rows, Index parts, Index width,
                      Matrix to) {
    FOR_SHARE (row, rows.end - rows.begin, worker)
        for (Index part = 0; part < parts; part++)
            load_values(p, array, (p->row_index[rows.begin + row] * parts + part) * width, width,
                        row_of(to, row) + part * padded_hidden(p));
}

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

/* This thread's share of one layer's states. Sequence i goes to row `first + i`. */
static void load_states(const Plan *p, Worker *worker, const void *array, Index layer, Matrix to, Index first) {
    FOR_SHARE (i, p->batch, worker)
        for (Index d = 0; d < p->directions; d++)
            load_values(p, array, state_offset(p, layer, d, i), p->hidden,
                        row_of(to, first + i) + d * padded_hidden(p));
}

/* Sequence i comes from the row that `rows` names, or without them from row `first + i`. */
static void store_states(const Plan *p, Worker *worker, void *array, Index layer, Matrix from, const Index *rows,
                         Index first) {
    FOR_SHARE (i, p->batch, worker)
        for (Index d = 0; d < p->directions; d++) {
            const float *state = row_of(from, rows ? rows[d * p->batch + i] : first + i) + d * padded_hidden(p);
            store_values(p, array, state_offset(p, layer, d, i), p->hidden, state);
        }
}
