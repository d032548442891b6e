// The cells, for one hidden unit of one sequence. CELL names one of them. Each has:
//
//   forward   Takes the input side and the recurrent side of each gate, and advances h and c.
//   save      Gives the step's slopes: the derivatives that `backward` multiplies dh and dc by. Saving the gates
//             instead would be less exact, since rounding a saturated gate's output changes its derivative greatly.
//   backward  Gives the gradients of both sides of each gate. It leaves in dh only the part of the previous h's
//             gradient that does not go through the recurrent weights.
//
// SIDES_DIFFER says that the last gate's two sides are not simply added, so they need separate biases and gradients.
//
// Gates are in PyTorch's order if TORCH_ORDER is 1, and otherwise in MIOpen's.
#pragma once
#include "numbers.cuh"

struct OneGate {
    static constexpr int GATES = 1, SLOPES = 1;
    static constexpr bool HAS_C = false, SIDES_DIFFER = false;

    static DEVICE void backward(const float *slopes, float &dh, float &, float *d_input, float *d_recurrent) {
        d_input[0] = d_recurrent[0] = dh * slopes[0];
        dh = 0;
    }
};

struct Relu : OneGate {
    float z;

    DEVICE void forward(const float *input, const float *recurrent, float &h, float &) {
        z = input[0] + recurrent[0];
        h = z <= 0 ? 0 : z; // unlike fmaxf, this keeps a NaN
    }
    DEVICE void save(float *slopes) const { slopes[0] = z > 0; }
};

struct Tanh : OneGate {
    float squashed;

    DEVICE void forward(const float *input, const float *recurrent, float &h, float &) {
        h = squashed = Number::tanh(input[0] + recurrent[0]);
    }
    DEVICE void save(float *slopes) const { slopes[0] = 1 - squashed * squashed; }
};

struct Lstm {
    static constexpr int GATES = 4, SLOPES = 6;
    static constexpr bool HAS_C = true, SIDES_DIFFER = false;
    static constexpr int OUTPUT_GATE = TORCH_ORDER ? 3 : 2, CELL_GATE = TORCH_ORDER ? 2 : 3;
    float i, f, o, g, previous_c, squashed;

    DEVICE void forward(const float *input, const float *recurrent, float &h, float &c) {
        i = Number::sigmoid(input[0] + recurrent[0]);
        f = Number::sigmoid(input[1] + recurrent[1]);
        o = Number::sigmoid(input[OUTPUT_GATE] + recurrent[OUTPUT_GATE]);
        g = Number::tanh(input[CELL_GATE] + recurrent[CELL_GATE]);
        previous_c = c;
        c = f * c + i * g;
        squashed = Number::tanh(c);
        h = o * squashed;
    }
    DEVICE void save(float *slopes) const {
        // The first four belong to the gates. The output gate's multiplies dh, and the others multiply dc.
        slopes[0] = g * i * (1 - i);
        slopes[1] = previous_c * f * (1 - f);
        slopes[OUTPUT_GATE] = squashed * o * (1 - o);
        slopes[CELL_GATE] = i * (1 - g * g);
        slopes[4] = o * (1 - squashed * squashed); // from dh to dc
        slopes[5] = f;                             // from dc to the previous step's dc
    }
    static DEVICE void backward(const float *slopes, float &dh, float &dc, float *d_input, float *d_recurrent) {
        dc += dh * slopes[4];
        FOR_UNROLLED (int gate = 0; gate < GATES; gate++)
            d_input[gate] = d_recurrent[gate] = (gate == OUTPUT_GATE ? dh : dc) * slopes[gate];
        dc *= slopes[5];
        dh = 0;
    }
};

// The reset gate scales only the recurrent side of the last gate, so that side has a bias and a gradient of its own.
struct Gru {
    static constexpr int GATES = 3, SLOPES = 5;
    static constexpr bool HAS_C = false, SIDES_DIFFER = true;
    static constexpr int UPDATE_GATE = TORCH_ORDER ? 1 : 0, RESET_GATE = TORCH_ORDER ? 0 : 1;
    float z, r, n, recurrent_n, previous_h;

    DEVICE void forward(const float *input, const float *recurrent, float &h, float &) {
        z = Number::sigmoid(input[UPDATE_GATE] + recurrent[UPDATE_GATE]);
        r = Number::sigmoid(input[RESET_GATE] + recurrent[RESET_GATE]);
        recurrent_n = recurrent[2];
        previous_h = h;
        n = Number::tanh(input[2] + r * recurrent_n);
        h = (1 - z) * n + z * h;
    }
    DEVICE void save(float *slopes) const {
        slopes[0] = (previous_h - n) * z * (1 - z); // from dh to the update gate
        slopes[1] = recurrent_n * (1 - r);          // from n's recurrent side to the reset gate
        slopes[2] = (1 - z) * (1 - n * n);          // from dh to n's input side
        slopes[3] = r;                              // from n's input side to its recurrent side
        slopes[4] = z;                              // from dh to the previous step's dh
    }
    static DEVICE void backward(const float *slopes, float &dh, float &, float *d_input, float *d_recurrent) {
        d_input[UPDATE_GATE] = d_recurrent[UPDATE_GATE] = dh * slopes[0];
        d_input[2] = dh * slopes[2];
        d_recurrent[2] = d_input[2] * slopes[3];
        d_input[RESET_GATE] = d_recurrent[RESET_GATE] = d_recurrent[2] * slopes[1];
        dh *= slopes[4];
    }
};

using Cell = CELL;
constexpr int GATES = Cell::GATES;
constexpr int SLOPES = Cell::SLOPES;
constexpr int SAVED = SLOPES + 1;                  // after the slopes comes the previous h, for the weights' gradient
constexpr int BIASES = GATES + Cell::SIDES_DIFFER; // one for each gate, then the last gate's recurrent side
