/* What the Python side hands to the kernels. library.py mirrors these structs.
 *
 * Everything inside is float. Sequences are sorted longest first and packed, step after step. Hidden units come in
 * blocks of STRIP, padded with zeros, and a row of gates is [direction][block][gate][STRIP], so that one block's
 * gates are neighbours. A weight matrix is packed as [strip of columns][k][STRIP], whatever the vector width. */
#pragma once
#include <stdint.h>

#define STRIP 16 /* floats in a cache line */
#define EXPORT __attribute__((visibility("default")))
typedef int64_t Index;

enum { RELU, TANH, LSTM, GRU };
enum { FLOAT32, FLOAT16, BFLOAT16 };

typedef struct {
    Index cell, gates, directions, layers, input, hidden, bias, skip, dtype, training;
    Index batch, steps, rows, padding_rows;
    Index chunk_steps, chunk_rows; /* inference holds the gates of this much at a time; training, of everything */
    Index threads, cache_bytes;    /* the cache is one core's L2 */
    double dropout;                /* 0 where dropout does not act */
    const Index *step_start;       /* [steps + 1] the first packed row of each step */
    const Index *order;            /* [batch] the caller's index of each sorted sequence */
    const Index *row_index;        /* [rows] the caller's row for each packed row */
    const Index *padding;          /* [padding_rows] the caller's other rows */
    /* Sequence i's initial state is row i - batch of the state buffers, so these two may be negative. */
    const Index *previous; /* [directions][rows] the row that holds each row's previous state */
    const Index *last;     /* [directions][batch] the row that holds each sequence's final state */
} Plan;

typedef struct {
    const float *input, *recurrent;           /* columns are gates, for the forward pass */
    const float *input_bias, *recurrent_bias; /* a row of gates each; zeros without bias */
    const float *input_back, *recurrent_back; /* k runs over gates, for the backward pass */
    Index finite;                             /* whether `recurrent` times a zero state is sure to be zero */
} LayerWeights;

/* The caller's arrays. A backward pass has the gradients in their places: `in` is dy and `out` is dx. */
typedef struct {
    const Plan *plan;
    const LayerWeights *weights;
    float *scratch; /* rnn_scratch_floats() of them */
    float *reserve; /* rnn_reserve_floats() of them */
    uint64_t seed;
    const void *in, *h_in, *c_in; /* a null state means zeros */
    void *out, *h_out, *c_out;
} Arguments;

/* Threads that wait for each other. */
typedef struct {
    _Alignas(64) int waiting;
    _Alignas(64) unsigned phase;
} Barrier;

/* One thread's part of a team's steps: how many of them have been started, and finished. */
typedef struct {
    _Alignas(64) Index claimed;
    _Alignas(64) Index done;
} Progress;

#define MOST_THREADS 256

/* One thread's view of a running pass. */
typedef struct {
    Index id, count;
    Barrier *barrier;
    Progress *progress; /* [count] */
    Index *next_task;
    Index tasks_before; /* the tasks of earlier phases, which next_task has counted too */
    Index turns;        /* the steps that its team has taken */
} Worker;

typedef void Job(const Arguments *, Worker *);
typedef struct {
    Job *forward, *backward_data, *backward_weights;
} Engine;

extern const Engine engine_portable, engine_avx2, engine_avx512;

/* Run a job on that many threads, the caller's among them. Returns 0, or the error from starting a thread. */
int pool_run(Job *job, const Arguments *arguments, Index threads);
void barrier_wait(Barrier *barrier, Index members);
/* Pause in a loop that has waited that many times. */
void relax(Index spins);
