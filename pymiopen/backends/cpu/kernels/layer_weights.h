/* A layer's weights for one pass: packed ahead for many calls, or else taken from the caller's parameters. */
#pragma once
#include "parameters.h"

typedef struct {
    Weights input, recurrent[2];
    const float *input_bias, *recurrent_bias; /* in the forward pass */
    int finite;                               /* known to be so, as in PackedLayer */
} LayerWeights;

INLINE LayerWeights unpacked_layer(const Plan *p, void *const *parameters, Index layer, int backward) {
    LayerWeights weights = {.input = input_weights(p, parameters, layer, backward)};
    for (Index direction = 0; direction < p->directions; direction++)
        weights.recurrent[direction] = recurrent_weights(p, parameters, layer, direction, backward);
    return weights;
}

static void pack_recurrent(LayerWeights *weights, const Worker *worker, float *room) {
    for (Index direction = 0; direction < weights->input.plan->directions; direction++)
        pack_share(weights->recurrent + direction, worker, room + direction * packed_floats(weights->recurrent));
}

/* In a direct call the threads share some packing here, so they must all wait before they use more than `input`. */
static LayerWeights layer_weights(const Arguments *a, Worker *worker, Index layer, int backward) {
    const Plan *p = a->plan;
    LayerWeights weights = unpacked_layer(p, a->parameters, layer, backward);
    if (p->direct) {
        const Scratch scratch = scratch_of(a);
        if (packs_recurrent(p)) pack_recurrent(&weights, worker, scratch.recurrent);
        if (backward) return weights;
        pack_biases(a, worker, layer, INPUT_BIAS, row_of(scratch.biases, 0));
        pack_biases(a, worker, layer, RECURRENT_BIAS, row_of(scratch.biases, 1));
        weights.input_bias = row_of(scratch.biases, 0);
        weights.recurrent_bias = row_of(scratch.biases, 1);
        return weights;
    }
    const PackedLayer *packed = a->packed + layer;
    weights.input.packed = packed->input[backward];
    for (Index direction = 0; direction < p->directions; direction++)
        weights.recurrent[direction].packed =
            packed->recurrent[backward] + direction * packed_floats(weights.recurrent);
    weights.input_bias = packed->input_bias;
    weights.recurrent_bias = packed->recurrent_bias;
    weights.finite = packed->finite;
    return weights;
}

static int all_finite(const float *values, Index count) {
    uint32_t overflows = 0;
    /* Only the exponent of infinity and NaN, which is all ones, carries into the top bit. */
    for (Index i = 0; i < count; i++) overflows |= ((Word){values[i]}.bits & FLOAT_INFINITY) + (1u << MANTISSA_BITS);
    return !(overflows >> 31);
}

static Index pack_ahead(const Arguments *a, int backward, float *room) {
    const Plan *p = a->plan;
    const Worker alone = {.id = 0, .count = 1};
    Arena arena = {room, 0};
    for (Index layer = 0; layer < p->layers; layer++) {
        LayerWeights weights = unpacked_layer(p, a->parameters, layer, backward);
        const Index recurrent_floats = p->directions * packed_floats(weights.recurrent);
        float *input = take(&arena, 0, !skips_input(p, layer), packed_floats(&weights.input)).data;
        float *recurrent = take(&arena, 0, 1, recurrent_floats).data;
        const Matrix biases = take(&arena, 0, backward ? 0 : 2, p->gates * output_width(p));
        if (!room) continue;

        PackedLayer *packed = a->packed + layer;
        if (!skips_input(p, layer)) pack_share(&weights.input, &alone, input);
        pack_recurrent(&weights, &alone, recurrent);
        packed->input[backward] = input;
        packed->recurrent[backward] = recurrent;
        if (backward) continue;
        pack_biases(a, &alone, layer, INPUT_BIAS, row_of(biases, 0));
        pack_biases(a, &alone, layer, RECURRENT_BIAS, row_of(biases, 1));
        packed->input_bias = row_of(biases, 0);
        packed->recurrent_bias = row_of(biases, 1);
        packed->finite = all_finite(recurrent, recurrent_floats);
    }
    return arena.used;
}
