// The small kernels around the recurrence. They take any size, so they are compiled once for each type.
#include "dropout.cuh"
#include "numbers.cuh"
#include "schedule.cuh"

#define KERNEL(name, Job) extern "C" __global__ void name(const __grid_constant__ Job job)

// The most that one launch takes in its argument. helpers.py repeats these.
constexpr int MOST_LAYERS = 8;
constexpr int MOST_WORDS = 500;

DEVICE u64 warp_index() { return (u64(blockIdx.x) * blockDim.x + threadIdx.x) / 32; }

// Calls `work(index)` for every index below `count`, whatever the size of the grid.
template <class Work> DEVICE void for_each(u64 count, Work work) {
    const u64 block = u64(blockIdx.y) * gridDim.x + blockIdx.x;
    const u64 threads = u64(gridDim.y) * gridDim.x * blockDim.x;
    for (u64 index = block * blockDim.x + threadIdx.x; index < count; index += threads) work(index);
}

// Calls `work(row, column)` for every element. Along x the grid has a warp for each row, and y splits the columns.
template <class Work> DEVICE void for_each(u64 rows, u32 columns, Work work) {
    if (warp_index() >= rows) return;
    for (u32 column = 32 * blockIdx.y + threadIdx.x % 32; column < columns; column += 32 * gridDim.y)
        work(warp_index(), column);
}

// For the kernels that compute 4 values in each warp. Each value is a sum, which 8 lanes share. They add its terms in a
// fixed order, so results repeat exactly, and the lane that `leads_sum` stores it.
DEVICE u64 value_index() { return warp_index() * 4 + threadIdx.x % 4; }
DEVICE bool leads_sum() { return threadIdx.x % 32 < 4; }
template <class Term> DEVICE float sum_of(u32 count, Term term) {
    float sum = 0;
    for (u32 k = threadIdx.x % 32 / 4; k < count; k += 8) sum += term(k);
    FOR_UNROLLED (int distance = 4; distance < 32; distance *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}

// Rearranges recurrent matrices into the fragments of weights.cuh: as they are for the forward pass, and transposed for
// the backward pass.
struct PackJob {
    uint4 *forward, *backward; // the first layer's; null for a form that is not wanted
    u64 layer_stride;
    alignas(8) int layers, directions, gates, hidden;
    const Value *matrices[2 * MOST_LAYERS]; // [layers][directions], each [gates][hidden][hidden]
};

// Writes the two fragments that hold one packet of two neighbouring rows. From `first` on, the matrix has `rows` more
// rows and `values` more columns. Anything beyond those is written as zero.
DEVICE void pack_pair(uint4 *pair, u32 packet, const Value *first, u64 row_stride, u64 stride, int rows, int values) {
    u32 words[2][4] = {};
    FOR_UNROLLED (int row = 0; row < 2; row++)
        FOR_UNROLLED (int i = 0; i < PACKET_VALUES; i++) {
            const u32 value = row < rows && i < values ? first[row * row_stride + i * stride] : 0;
            if constexpr (IS_WIDE) words[row][i] = narrow(with_plain_nan(widen(value)));
            else words[row][i / 2] |= value << (i % 2 * 16);
        }
    pair[packet / 4 * 8 + packet % 4] = make_uint4(words[0][0], words[1][0], words[0][1], words[1][1]);
    pair[packet / 4 * 8 + packet % 4 + 4] = make_uint4(words[0][2], words[1][2], words[0][3], words[1][3]);
}

DEVICE void pack_forward(const PackJob &job) {
    const u32 hidden = job.hidden;
    const u32 gates = job.gates;
    const u32 pairs = ceil_div(hidden, 2);
    const u32 packets = ceil_div(hidden, PACKET_VALUES);
    const u32 layer_pairs = job.directions * gates * pairs;
    for_each(job.layers * layer_pairs, packets, [&](u32 index, u32 packet) {
        const u32 gate = index / pairs % gates;
        const u32 row = index % pairs * 2;
        const u32 column = packet * PACKET_VALUES;
        const Value *from = job.matrices[index / pairs / gates] + (u64(gate) * hidden + row) * hidden + column;
        uint4 *layer = job.forward + index / layer_pairs * job.layer_stride;
        uint4 *to = layer + u64(index % layer_pairs) * ceil_div(packets, 4) * 8;
        pack_pair(to, packet, from, hidden, 1, hidden - row, hidden - column);
    });
}

DEVICE void pack_backward(const PackJob &job) {
    const u32 hidden = job.hidden;
    const u32 pairs = ceil_div(hidden, 2);
    const u32 gate_packets = ceil_div(hidden, PACKET_VALUES);
    const u32 packets = job.gates * gate_packets;
    for_each(job.layers * job.directions * packets, pairs, [&](u32 index, u32 pair) {
        const u32 matrix = index / packets;
        const u32 packet = index % packets;
        const u32 gate = packet / gate_packets;
        const u32 row = packet % gate_packets * PACKET_VALUES;
        const Value *from = job.matrices[matrix] + (u64(gate) * hidden + row) * hidden + 2 * pair;
        uint4 *layer = job.backward + matrix / job.directions * job.layer_stride;
        uint4 *to = layer + u64(matrix % job.directions * pairs + pair) * ceil_div(packets, 4) * 8;
        pack_pair(to, packet, from, 1, hidden, hidden - 2 * pair, hidden - row);
    });
}

// Writes what the recurrence kernels need before they start. It is one kernel, since a small call's time goes on its
// launches. Any of the three parts may be empty.
struct PrepareJob {
    int *starts; // a full batch's Schedule::starts, with its margins
    alignas(8) u32 start_count, margin, step_stride;
    uint4 *filled; // with `filling` in every word: mailboxes, or a wavefront's bridges
    u64 filled_packets;
    alignas(8) u32 filling;
    PackJob pack;
};

KERNEL(prepare, PrepareJob) {
    for_each(job.start_count, [&](u32 index) { job.starts[index] = (index - job.margin) * job.step_stride; });
    const uint4 filling = make_uint4(job.filling, job.filling, job.filling, job.filling);
    for_each(job.filled_packets, [&](u64 index) { job.filled[index] = filling; });
    if (job.pack.forward) pack_forward(job.pack);
    if (job.pack.backward) pack_backward(job.pack);
}

// Brings a small table from the host in the kernel's argument. A copy from host memory may wait, and a CUDA graph
// would keep only its address.
struct WordsJob {
    u64 *target;
    u64 count;
    u64 words[MOST_WORDS];
};

KERNEL(write_words, WordsJob) {
    for_each(job.count, [&](u32 index) { job.target[index] = job.words[index]; });
}

// Copies between a padded array and packed rows, in either direction. Padding is never read, and is written as zeros.
struct PaddingJob {
    Schedule schedule;
    Value *padded, *packed;
    alignas(8) int width, step_stride, sequence_stride, to_padded;
};

KERNEL(move_rows, PaddingJob) {
    const Schedule &schedule = job.schedule;
    for_each(u64(schedule.steps) * schedule.sequences, job.width, [&](u64 index, u32 column) {
        const int step = index / schedule.sequences;
        const int rank = index % schedule.sequences;
        const u64 row = u64(step) * job.step_stride + u64(schedule.sequence(rank)) * job.sequence_stride;
        Value &padded = job.padded[row * job.width + column];
        if (step < schedule.length(rank)) {
            Value &packed = job.packed[u64(schedule.starts[step] + rank) * job.width + column];
            if (job.to_padded) padded = packed;
            else packed = padded;
        } else if (job.to_padded) {
            padded = 0;
        }
    });
}

// c = a b, for `count` sets of matrices. It serves products so small that cuBLAS would take longer just to start.
struct Operand {
    Value *values;
    u64 batch_stride, row_stride, column_stride;

    DEVICE Value &operator()(u32 batch, u32 row, u32 column) const {
        return values[batch * batch_stride + row * row_stride + column * column_stride];
    }
};

struct ProductJob {
    Operand a, b, c;
    alignas(8) u32 rows, columns, depth, count;
    alignas(8) u32 adds; // whether to add the product to c
};

KERNEL(small_product, ProductJob) {
    const u32 index = value_index();
    const u32 column = index % job.columns;
    const u32 row = index / job.columns % job.rows;
    const u32 batch = index / job.columns / job.rows;
    const float sum = sum_of(batch < job.count ? job.depth : 0,
                             [&](u32 k) { return widen(job.a(batch, row, k)) * widen(job.b(batch, k, column)); });
    if (batch >= job.count || !leads_sum()) return;
    Value &result = job.c(batch, row, column);
    result = narrow(job.adds ? widen(result) + sum : sum);
}

// Skip input: every gate of every direction takes x itself, and dx is the sum of their gradients.
struct SkipJob {
    Value *x, *gates;
    alignas(8) int rows, hidden, copies;
};

KERNEL(spread_input, SkipJob) {
    for_each(job.rows, job.hidden, [&](u64 row, u32 unit) {
        const Value value = job.x[row * job.hidden + unit];
        for (int copy = 0; copy < job.copies; copy++) job.gates[(row * job.copies + copy) * job.hidden + unit] = value;
    });
}

KERNEL(sum_gates, SkipJob) {
    for_each(job.rows, job.hidden, [&](u64 row, u32 unit) {
        float sum = 0;
        for (int copy = 0; copy < job.copies; copy++)
            sum += widen(job.gates[(row * job.copies + copy) * job.hidden + unit]);
        job.x[row * job.hidden + unit] = narrow(sum);
    });
}

// Dropout, in place.
struct DropoutJob {
    Value *values;
    alignas(8) int rows, width;
    Dropout dropout;
};

KERNEL(dropout, DropoutJob) {
    const Mask mask(job.dropout);
    for_each(job.rows, job.width, [&](u64 row, u32 column) {
        const u64 index = row * job.width + column;
        job.values[index] = narrow(widen(job.values[index]) * mask[index]);
    });
}

// Adds up the partial sums of the biases' gradients that backward.cu left.
struct BiasJob {
    const float *parts; // [layers][count][directions][biases][hidden]
    alignas(8) int layers, count, directions, gates, biases, hidden;
    // [layers][directions]: the input side's and the recurrent side's, each [gates][hidden], or null if not wanted
    Value *gradients[2 * MOST_LAYERS][2];
};

KERNEL(sum_biases, BiasJob) {
    const u32 width = job.directions * job.biases * job.hidden;
    const u32 layer = value_index() / width;
    const u32 column = value_index() % width;
    const float sum = sum_of(layer < job.layers ? job.count : 0,
                             [&](u32 part) { return job.parts[(u64(layer) * job.count + part) * width + column]; });
    if (layer >= job.layers || !leads_sum()) return;
    const int unit = column % job.hidden;
    const int bias = column / job.hidden % job.biases;
    const int direction = column / job.hidden / job.biases;
    const int gate = min(bias, job.gates - 1);
    Value *input_side = job.gradients[layer * job.directions + direction][0];
    Value *recurrent_side = job.gradients[layer * job.directions + direction][1];
    const int index = gate * job.hidden + unit;
    // A gate's input-side and recurrent-side biases have the same gradient. The exception is a cell with one more bias
    // than gates: its last gate's recurrent side gets that extra sum instead.
    if (input_side && bias < job.gates) input_side[index] = narrow(sum);
    if (recurrent_side && (bias != job.gates - 1 || job.biases == job.gates)) recurrent_side[index] = narrow(sum);
}
