/* What the Python side hands to the kernels. library.py mirrors these structs.
 *
 * The kernels compute in float, whatever the caller's type. A row is one step of one sequence. Sequences are sorted
 * longest first, and their rows are packed step after step. Hidden units come in blocks of STRIP, padded with zeros.
 * A row of gates is [direction][block][gate][STRIP], so that one block's gates are neighbours. A weight matrix is
 * packed as [strip of columns][k][STRIP], whatever the vector width; k is the index that a product sums over. */
#pragma once
#include <stdint.h>

#define CACHE_LINE 64 /* bytes */
#define STRIP 16      /* floats in a cache line */
#define EXPORT __attribute__((visibility("default")))
typedef int64_t Index;

enum { RELU, TANH, LSTM, GRU };            /* Plan.cell */
enum { FLOAT32, FLOAT16, BFLOAT16 };       /* Plan.dtype */
enum { GRU_GATES = 3, GRU_CANDIDATE = 2 }; /* the candidate, n, is the last of z r n */

typedef struct {
    Index cell, gates, directions, layers, input, hidden, bias, skip, dtype, training;
    Index batch, steps, rows, padding_rows;
    Index chunk_steps, chunk_rows; /* whose gates are in memory at once: a part in inference, all in training */
    Index threads, cache_bytes;    /* cache_bytes is the size of one core's L2 */
    double dropout;                /* the rate; 0 if this plan drops nothing */
    const Index *step_start;       /* [steps + 1] the first packed row of each step */
    const Index *order;            /* [batch] the caller's index of each sorted sequence */
    const Index *row_index;        /* [rows] the caller's row for each packed row */
    const Index *padding;          /* [padding_rows] the caller's rows that belong to no sequence */
    /* Sequence i's initial state is row i - batch of the state buffers, so these two may be negative. */
    const Index *previous; /* [directions][rows] the row that holds each row's previous state */
    const Index *last;     /* [directions][batch] the row that holds each sequence's final state */
} Plan;

typedef struct {
    const float *input, *recurrent;           /* columns are gates, for the forward pass */
    const float *input_bias, *recurrent_bias; /* a row of gates each; zeros without bias */
    const float *input_back, *recurrent_back; /* k runs over gates, for the backward pass */
    Index finite;                             /* no weight is infinite or NaN, so a zero state gives a zero product */
} LayerWeights;

/* One call of a pass. Its arrays are the caller's, in the caller's type:
 *
 *                      in  h_in  c_in  out  h_out  c_out
 *   forward            x   hx    cx    y    hy     cy
 *   backward_data      dy  dhy   dcy   dx   dhx    dcx
 *   backward_weights                   dw                */
typedef struct {
    const Plan *plan;
    const LayerWeights *weights;
    float *scratch;               /* rnn_scratch_floats() of them */
    float *reserve;               /* rnn_reserve_floats() of them */
    uint64_t seed;                /* of the dropout mask */
    const void *in, *h_in, *c_in; /* a null state means zeros */
    void *out, *h_out, *c_out;
} Arguments;

/* A point at which threads wait for each other. */
typedef struct {
    _Alignas(CACHE_LINE) int waiting;
    _Alignas(CACHE_LINE) unsigned phase; /* goes up when the last thread arrives */
} Barrier;

/* For how many steps one team member's blocks have been started, and finished. See step_together. */
typedef struct {
    _Alignas(CACHE_LINE) Index claimed;
    _Alignas(CACHE_LINE) Index done;
} Progress;

#define MOST_THREADS 256

/* One thread's view of a running pass. */
typedef struct {
    Index id, count; /* this thread's number, and the number of threads */
    Barrier *barrier;
    Progress *progress; /* [count] */
    Index *next_task;   /* a counter that all threads draw tasks from; it is never reset within a pass */
    Index tasks_before; /* its value when the current group of tasks began */
    Index turns;        /* the steps that its team has taken */
} Worker;

/* Every thread of a pass runs the same job. An engine is the three jobs, compiled for one instruction set. */
typedef void Job(const Arguments *, Worker *);
typedef struct {
    Job *forward, *backward_data, *backward_weights;
} Engine;

extern const Engine engine_portable, engine_avx2, engine_avx512;

/* Run a job on that many threads, the caller's among them. Returns 0, or the error from starting a thread. */
int pool_run(Job *job, const Arguments *arguments, Index threads);
void barrier_wait(Barrier *barrier, Index members);
/* Pause once in a waiting loop that has already gone round `spins` times. */
void relax(Index spins);
