/* The passes, compiled once for each instruction set. The isa_*.c file sets ENGINE, LANES and REGISTERS. */
#include "backward_data.h"
#include "backward_weights.h"
#include "forward.h"

/* The lowest layer that has to run for the gradients that the caller wants. */
static Index lowest_needed_layer(const Arguments *a) {
    if (a->out || a->h_out || a->c_out) return 0;
    Index layer = 0;
    while (layer < a->plan->layers && !wants_weight_gradients(a, layer)) layer++;
    return layer;
}

/* Both backward passes, layer by layer, so that only one layer's gate gradients are in memory at once. */
static void backward(const Arguments *a, Worker *worker) {
    const Index lowest = lowest_needed_layer(a);
    load_dy(a, worker);
    for (Index index = a->plan->layers - 1; index >= lowest; index--) {
        layer_data_gradients(a, worker, index, index > lowest || a->out);
        if (wants_weight_gradients(a, index)) layer_weight_gradients(a, worker, index);
    }
    if (a->out) store_dx(a, worker);
}

const Engine ENGINE = {forward, backward_data, backward_weights, backward, pack_ahead};
