// The cells, for one hidden unit of one sequence. CELL names one of them. Gates are in MIOpen's order. Each has:
//
//   forward   Takes the input side and the recurrent side of each gate, and advances h and c.
//   save      Gives the step's slopes: the derivatives that `backward` multiplies dh and dc by. Saving the gates
//             instead would be less exact, since rounding a saturated gate's output changes its derivative greatly.
//   backward  Gives the gradients of both sides of each gate. It leaves in dh only the part of the previous h's
//             gradient that does not go through the recurrent weights.
//
// SIDES_DIFFER says that the last gate's two sides are not simply added, so they need separate biases and gradients.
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
    float i, f, o, g, previous_c, squashed;

    DEVICE void forward(const float *input, const float *recurrent, float &h, float &c) {
        i = Number::sigmoid(input[0] + recurrent[0]);
        f = Number::sigmoid(input[1] + recurrent[1]);
        o = Number::sigmoid(input[2] + recurrent[2]);
        g = Number::tanh(input[3] + recurrent[3]);
        previous_c = c;
        c = f * c + i * g;
        squashed = Number::tanh(c);
        h = o * squashed;
    }
    DEVICE void save(float *slopes) const {
        // The first four belong to the gates. The output gate's multiplies dh, and the others multiply dc.
        slopes[0] = g * i * (1 - i);
        slopes[1] = previous_c * f * (1 - f);
        slopes[2] = squashed * o * (1 - o);
        slopes[3] = i * (1 - g * g);
        slopes[4] = o * (1 - squashed * squashed); // from dh to dc
        slopes[5] = f;                             // from dc to the previous step's dc
    }
    static DEVICE void backward(const float *slopes, float &dh, float &dc, float *d_input, float *d_recurrent) {
        constexpr int OUTPUT_GATE = 2;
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
    float z, r, n, recurrent_n, previous_h;

    DEVICE void forward(const float *input, const float *recurrent, float &h, float &) {
        z = Number::sigmoid(input[0] + recurrent[0]);
        r = Number::sigmoid(input[1] + recurrent[1]);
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
        d_input[0] = d_recurrent[0] = dh * slopes[0];
        d_input[2] = dh * slopes[2];
        d_recurrent[2] = d_input[2] * slopes[3];
        d_input[1] = d_recurrent[1] = d_recurrent[2] * slopes[1];
        dh *= slopes[4];
    }
};

using Cell = CELL;
constexpr int GATES = Cell::GATES;
constexpr int SLOPES = Cell::SLOPES;
constexpr int SAVED = SLOPES + 1;                  // after the slopes comes the previous h, for the weights' gradient
constexpr int BIASES = GATES + Cell::SIDES_DIFFER; // one for each gate, then the last gate's recurrent side
