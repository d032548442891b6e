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
enum { PACKED = 1, PADDED, BATCH_FIRST };  /* Plan.layout */
enum { GRU_GATES = 3, GRU_CANDIDATE = 2 }; /* the candidate, n, is the last of z r n */

typedef struct {
    Index cell, gates, directions, layers, input, hidden, bias, skip, dtype, training;
    Index gate_order[4]; /* where the caller's weights have each of our gates */
    Index direct;        /* it reads the caller's parameters, and its backward pass leaves the reserve as it is */
    Index batch, steps, rows, padding_rows, layout;
    Index chunk_steps, chunk_rows; /* whose gates are in memory at once: a part in inference, all in training */
    Index threads, cache_bytes;    /* cache_bytes is the size of one core's L2 */
    double dropout;                /* the rate; 0 if this plan drops nothing */
    /* The rest is set by rnn_fill_tables. */
    const Index *step_start; /* [steps + 1] the first packed row of each step */
    const Index *order;      /* [batch] the caller's index of each sorted sequence */
    const Index *row_index;  /* [rows] the caller's row for each packed row */
    const Index *padding;    /* [padding_rows] the caller's rows that belong to no sequence */
    /* Sequence i's initial state is row i - batch of the state buffers, so these two may be negative. */
    const Index *previous; /* [directions][rows] the row that holds each row's previous state */
    const Index *last;     /* [directions][batch] the row that holds each sequence's final state */
} Plan;

/* Fill a plan's tables, in `room`. Null stands for a batch in which all sequences have all steps, and for one that is
 * sorted already. */
void rnn_fill_tables(Plan *p, const Index *batch_sizes, const Index *sorted_order, Index *room) EXPORT;

/* A layer's weights, packed ahead for many calls. */
typedef struct {
    const float *input[2], *recurrent[2];     /* for the forward pass, and for the backward pass */
    const float *input_bias, *recurrent_bias; /* a row of gates each; zeros without bias */
    Index finite; /* no recurrent weight is infinite or NaN, so a zero state gives a zero product */
} PackedLayer;

/* The functions of an OpenMP runtime that the caller has loaded. */
typedef struct {
    void (*parallel)(void (*work)(void *), void *data, unsigned threads, unsigned flags); /* GOMP_parallel */
    int (*thread_number)(void);
    int (*thread_count)(void);
} OpenMp;

/* One call of a pass. Its arrays are the caller's, in the caller's type:
 *
 *                             in  h_in  c_in  out  h_out  c_out
 *   forward                   x   hx    cx    y    hy     cy
 *   backward_data, backward   dy  dhy   dcy   dx   dhx    dcx
 *
 * `parameters` and `gradients` list, for each layer and direction, the input matrix, the recurrent matrix, and their
 * biases if the network has any. A null input means zeros. In `backward`, a null gradient is not computed. */
typedef struct {
    const Plan *plan;
    PackedLayer *packed; /* unless the plan is direct */
    float *scratch;      /* rnn_scratch_floats() of them */
    float *reserve;      /* rnn_reserve_floats() of them */
    uint64_t seed;       /* of the dropout mask */
    const void *in, *h_in, *c_in;
    void *out, *h_out, *c_out;
    void *const *parameters, *const *gradients;
    const OpenMp *openmp; /* whose threads to run on; null for our own */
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

/* Every thread of a pass runs the same job. An engine is the jobs, compiled for one instruction set. */
typedef void Job(const Arguments *, Worker *);
typedef struct {
    Job *forward, *backward_data, *backward_weights;
    Job *backward; /* both backward passes of a direct plan */
    /* Pack `a->parameters` for one pass into `room`, and point `a->packed` there. Returns the floats that this takes,
     * and with a null room does no more. */
    Index (*pack_ahead)(const Arguments *a, int backward, float *room);
} Engine;

extern const Engine engine_portable, engine_avx2, engine_avx512;

/* Run a job on that many threads, the caller's among them. Returns 0, or the error from starting a thread. */
int pool_run(Job *job, const Arguments *arguments, Index threads);
void barrier_wait(Barrier *barrier, Index members);
/* Pause once in a waiting loop that has already gone round `spins` times. */
void relax(Index spins);
