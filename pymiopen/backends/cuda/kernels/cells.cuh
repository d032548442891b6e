// The cells, for one hidden unit of one sequence. CELL names one of them. Gates are in MIOpen's order.
//
// `forward` takes the input side and the recurrent side of each gate, advances h and c, and fills `saved`, whose first
// value is always the previous h. `backward` gives the gradients of both sides. It leaves in dh only the part that
// bypasses the recurrent matrix. It reads `saved` from FIRST_READ on.
#pragma once
#include "numbers.cuh"

struct Relu {
    static constexpr int GATES = 1, SAVED = 2, FIRST_READ = 1;
    static constexpr bool HAS_C = false, SIDES_DIFFER = false;

    static DEVICE void forward(const float *input, const float *recurrent, float &h, float &, float *saved) {
        const float z = input[0] + recurrent[0];
        saved[1] = h = z <= 0 ? 0 : z; // unlike fmaxf, this keeps a NaN
    }
    static DEVICE void backward(const float *saved, float &dh, float &, float *d_input, float *d_recurrent) {
        d_input[0] = d_recurrent[0] = saved[1] > 0 ? dh : 0;
        dh = 0;
    }
};

struct Tanh {
    static constexpr int GATES = 1, SAVED = 2, FIRST_READ = 1;
    static constexpr bool HAS_C = false, SIDES_DIFFER = false;

    static DEVICE void forward(const float *input, const float *recurrent, float &h, float &, float *saved) {
        saved[1] = h = Number::tanh(input[0] + recurrent[0]);
    }
    static DEVICE void backward(const float *saved, float &dh, float &, float *d_input, float *d_recurrent) {
        d_input[0] = d_recurrent[0] = dh * (1 - saved[1] * saved[1]);
        dh = 0;
    }
};

struct Lstm {
    static constexpr int GATES = 4, SAVED = 6, FIRST_READ = 1;
    static constexpr bool HAS_C = true, SIDES_DIFFER = false;

    static DEVICE void forward(const float *input, const float *recurrent, float &h, float &c, float *saved) {
        const float i = Number::sigmoid(input[0] + recurrent[0]), f = Number::sigmoid(input[1] + recurrent[1]);
        const float o = Number::sigmoid(input[2] + recurrent[2]), g = Number::tanh(input[3] + recurrent[3]);
        saved[1] = i, saved[2] = f, saved[3] = o, saved[4] = g, saved[5] = c;
        c = f * c + i * g;
        h = o * Number::tanh(c);
    }
    static DEVICE void backward(const float *saved, float &dh, float &dc, float *d_input, float *d_recurrent) {
        const float i = saved[1], f = saved[2], o = saved[3], g = saved[4], previous_c = saved[5];
        const float squashed = Number::tanh(f * previous_c + i * g);
        dc += dh * (o * (1 - squashed * squashed));
        d_input[0] = d_recurrent[0] = dc * (g * i * (1 - i));
        d_input[1] = d_recurrent[1] = dc * (previous_c * f * (1 - f));
        d_input[2] = d_recurrent[2] = dh * (squashed * o * (1 - o));
        d_input[3] = d_recurrent[3] = dc * (i * (1 - g * g));
        dc *= f;
        dh = 0;
    }
};

// The reset gate scales only the recurrent side of the last gate, so that side has a bias and a gradient of its own.
struct Gru {
    static constexpr int GATES = 3, SAVED = 5, FIRST_READ = 0;
    static constexpr bool HAS_C = false, SIDES_DIFFER = true;

    static DEVICE void forward(const float *input, const float *recurrent, float &h, float &, float *saved) {
        const float z = Number::sigmoid(input[0] + recurrent[0]), r = Number::sigmoid(input[1] + recurrent[1]);
        const float n = Number::tanh(input[2] + r * recurrent[2]);
        saved[1] = z, saved[2] = r, saved[3] = n, saved[4] = recurrent[2];
        h = (1 - z) * n + z * h;
    }
    static DEVICE void backward(const float *saved, float &dh, float &, float *d_input, float *d_recurrent) {
        const float previous_h = saved[0], z = saved[1], r = saved[2], n = saved[3], recurrent_n = saved[4];
        d_input[2] = dh * ((1 - z) * (1 - n * n));
        d_recurrent[2] = d_input[2] * r;
        d_input[0] = d_recurrent[0] = dh * ((previous_h - n) * z * (1 - z));
        d_input[1] = d_recurrent[1] = d_recurrent[2] * (recurrent_n * (1 - r));
        dh *= z;
    }
};

using Cell = CELL;
constexpr int GATES = Cell::GATES, SAVED = Cell::SAVED;
constexpr int BIASES = GATES + Cell::SIDES_DIFFER; // one for each gate, then the last gate's recurrent side
