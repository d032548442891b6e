/* The functions that Python calls. */
#include <string.h>

#include "dropout.h"

/* The build for an instruction set, or null if this CPU cannot run it. */
EXPORT const Engine *rnn_engine(const char *name) {
#if defined(__x86_64__)
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    if (avx512 && !strcmp(name, "avx512")) return &engine_avx512;
    if (avx2 && !strcmp(name, "avx2")) return &engine_avx2;
#endif
    return !strcmp(name, "portable") ? &engine_portable : 0;
}

EXPORT Index rnn_reserve_floats(const Plan *p) { return reserve_before(p, 0, layers_held(p)).used; }

EXPORT Index rnn_scratch_floats(const Plan *p, Index backward) {
    Arena arena = {0, 0};
    take_scratch(p, &arena, backward);
    return arena.used;
}

EXPORT Index rnn_pack(const Engine *engine, const Arguments *a, Index backward, float *room) {
    return engine->pack_ahead(a, backward, room);
}

EXPORT int rnn_forward(const Engine *engine, const Arguments *a) {
    return pool_run(engine->forward, a, a->plan->threads);
}

EXPORT int rnn_backward_data(const Engine *engine, const Arguments *a) {
    return pool_run(engine->backward_data, a, a->plan->threads);
}

EXPORT int rnn_backward_weights(const Engine *engine, const Arguments *a) {
    return pool_run(engine->backward_weights, a, a->plan->threads);
}

/* A pass of a direct plan, as one run of 8-byte fields, which Python is quick to fill. */
typedef struct {
    const Engine *engine;
    Index threads;            /* the most that the caller allows just now */
    const Index *batch_sizes; /* as for rnn_fill_tables */
    Arguments arguments;      /* but for `parameters` and `gradients`, */
    void *lists[];            /* whose entries follow here */
} DirectCall;

/* The plan has no tables, so that it serves any lengths. They are made here, in the scratch memory. */
static int run_direct(Job *job, const DirectCall *call) {
    Arguments a = call->arguments;
    Plan plan = *a.plan;
    plan.threads = min(plan.threads, call->threads);
    a.plan = &plan;
    a.parameters = call->lists;
    a.gradients = call->lists + plan.layers * plan.directions * parameter_kinds(&plan);
    rnn_fill_tables(&plan, call->batch_sizes, 0, scratch_of(&a).tables);
    return pool_run(job, &a, plan.threads);
}

EXPORT int rnn_direct_forward(const DirectCall *call) { return run_direct(call->engine->forward, call); }
EXPORT int rnn_direct_backward(const DirectCall *call) { return run_direct(call->engine->backward, call); }

/* For verification: a layer's output before dropout, as [rows][output_width]. */
EXPORT void rnn_layer_output(const Arguments *a, Index layer, float *rows) {
    Index width = output_width(a->plan);
    Matrix h = layer_of(a->plan, a->reserve, layer).h;
    for (Index row = 0; row < a->plan->rows; row++) memcpy(rows + row * width, row_of(h, row), width * sizeof(float));
}

/* For verification: what dropout multiplied that output by, in the same shape. */
EXPORT void rnn_dropout_factors(const Arguments *a, Index layer, float *rows) {
    Index width = output_width(a->plan);
    for (Index row = 0; row < a->plan->rows; row++, rows += width) {
        for (Index column = 0; column < width; column++) rows[column] = 1;
        drop_row(a->plan, a->seed, layer, row, rows, rows);
    }
}
