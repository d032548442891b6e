// c = a b in full fp32, on Hopper's matrix instructions. It serves the large products that take all steps at once.
//
// Each block takes tiles of c in turn. Two warpgroups bring slices of a and b to shared memory, and split b's values as
// matrix.cuh describes. Two more multiply. A product with few tiles also divides its depth into parts, whose results
// `sum_parts` then adds up.
//
// A_ALONG_DEPTH and B_ALONG_DEPTH say whether the values of a's rows and of b's columns are neighbours in memory. If
// not, neighbouring lines are.
#include "matrix.cuh"
#include "ring.cuh"

// large_products.py repeats TILE, THREADS and STAGES.
constexpr int TILE = COLUMNS; // rows and columns
constexpr int BRINGING_THREADS = 2 * WARPGROUP_THREADS;
constexpr int MULTIPLYING_THREADS = 2 * WARPGROUP_THREADS;
constexpr int THREADS = MULTIPLYING_THREADS + BRINGING_THREADS;
constexpr int STAGES = 3; // more would leave too little L1 cache for the loads in flight
constexpr int A_PACKETS = TILE * SLICE_PACKETS;
using Slices = Ring<STAGES, COLUMN_PACKETS + A_PACKETS, true>; // b's slice, then a's

constexpr int BAND = 12;           // rows of tiles that are worked on together, so that they share b in the L2 cache
constexpr int PREFETCH_SLICES = 4; // so far ahead, a and b are fetched into the L2 cache

struct Factor {
    const u32 *values;
    alignas(8) u32 stride; // between lines if they run along the depth, and else between a line's values; below 2^24
    alignas(8) u32 lines;
};

struct LargeProductJob {
    Factor a, b;
    alignas(8) u32 depth;
    alignas(8) u32 parts, part_depth; // all parts but the last have that depth, in whole slices
    float *c;                         // [parts][rows][c_stride]
    alignas(8) u32 c_stride, adds;
};

// One tile of c, for one part of the depth.
struct Task {
    u32 row, column, part, start, end;

    static DEVICE u32 tiles(const Factor &factor) { return (factor.lines + TILE - 1) / TILE; }
    static DEVICE u32 count(const LargeProductJob &job) { return tiles(job.a) * tiles(job.b) * job.parts; }

    DEVICE Task(const LargeProductJob &job, u32 index) {
        const u32 all_tiles = tiles(job.a) * tiles(job.b);
        const u32 band_tiles = BAND * tiles(job.b);
        const u32 first_of_band = index % all_tiles / band_tiles * BAND;
        const u32 band_height = min(u32(BAND), tiles(job.a) - first_of_band);
        const u32 in_band = index % all_tiles % band_tiles;
        row = (first_of_band + in_band % band_height) * TILE;
        column = in_band / band_height * TILE;
        part = index / all_tiles;
        start = part * job.part_depth;
        end = min(start + job.part_depth, job.depth);
    }
};

// A thread's packets of one factor's slice, on their way from global memory. Neighbouring threads read
// neighbouring addresses.
template <bool ALONG_DEPTH> class Carried {
    const u32 stride, last_line;
    const bool is_aligned;
    const u32 *slice; // the next to load
    u32 depth_left;   // from that slice on

    static DEVICE u32 thread() { return threadIdx.x % BRINGING_THREADS; }
    static DEVICE u32 line(int i) {
        return ALONG_DEPTH ? thread() / SLICE_PACKETS + i * (TILE / COUNT) : thread() % TILE;
    }
    static DEVICE u32 packet(int i) { return ALONG_DEPTH ? thread() % SLICE_PACKETS : thread() / TILE * COUNT + i; }

    // A line beyond the matrix reads the last one instead. Its results are not stored.
    DEVICE const u32 *address(u32 line, u32 k) const {
        const u32 own = min(line, last_line);
        return slice + (ALONG_DEPTH ? own * stride + k : k * stride + own);
    }

    template <bool IS_WHOLE> DEVICE void load_singly() {
        FOR_UNROLLED (int i = 0; i < COUNT; i++) {
            const u32 first = packet(i) * PACKET_VALUES;
            const u32 *from = address(line(i), first);
            auto value = [&](u32 k) {
                return IS_WHOLE || first + k < depth_left ? from[ALONG_DEPTH ? k : k * stride] : 0;
            };
            packets[i] = make_uint4(value(0), value(1), value(2), value(3));
        }
    }

  public:
    static constexpr int COUNT = TILE * SLICE_PACKETS / BRINGING_THREADS;
    uint4 packets[COUNT];

    DEVICE Carried(const Factor &factor, u32 first_line, const Task &task)
        : stride(factor.stride), last_line(factor.lines - 1 - first_line),
          is_aligned(u64(factor.values) % sizeof(uint4) == 0 && stride % PACKET_VALUES == 0),
          slice(factor.values +
                (ALONG_DEPTH ? u64(first_line) * stride + task.start : u64(task.start) * stride + first_line)),
          depth_left(task.end - task.start) {}

    static DEVICE u32 place(int i) { return swizzled(line(i), packet(i)); }

    DEVICE void load_next() {
        if (depth_left < SLICE_VALUES) {
            load_singly<false>();
        } else if (ALONG_DEPTH && is_aligned) {
            FOR_UNROLLED (int i = 0; i < COUNT; i++)
                packets[i] = *reinterpret_cast<const uint4 *>(address(line(i), packet(i) * PACKET_VALUES));
        } else {
            load_singly<true>();
        }
        // A slice is 128 cache lines, and as many threads prefetch one each.
        const u32 ahead = PREFETCH_SLICES * SLICE_VALUES + (ALONG_DEPTH ? 0 : thread() / 4);
        if (thread() < TILE && ahead < depth_left) prefetch(address(ALONG_DEPTH ? thread() : thread() % 4 * 32, ahead));
        slice += ALONG_DEPTH ? SLICE_VALUES : SLICE_VALUES * stride;
        depth_left -= SLICE_VALUES;
    }
};

DEVICE void bring_slices(const LargeProductJob &job, const Task &task, Slices &slices) {
    Carried<A_ALONG_DEPTH> a(job.a, task.row, task);
    Carried<B_ALONG_DEPTH> b(job.b, task.column, task);
    b.load_next();
    a.load_next();
    FOR_ROLLED (u32 start = task.start; start < task.end; start += SLICE_VALUES) {
        const bool has_next = start + SLICE_VALUES < task.end;
        // Splitting takes long, so b's next slice is requested before it.
        uint4 packets[b.COUNT];
        FOR_UNROLLED (int i = 0; i < b.COUNT; i++) packets[i] = b.packets[i];
        if (has_next) b.load_next();
        uint4 *to = slices.next_free();
        FOR_UNROLLED (int i = 0; i < b.COUNT; i++) {
            to[CORRECTIONS_AT + b.place(i)] = split<COLUMN_SIDE>(packets[i]);
            to[b.place(i)] = packets[i];
        }
        FOR_UNROLLED (int i = 0; i < a.COUNT; i++) to[COLUMN_PACKETS + a.place(i)] = a.packets[i];
        slices.filled();
        if (has_next) a.load_next();
    }
}

// The first of a multiplying thread's two rows in the tile. The other is 8 further on.
DEVICE u32 own_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }

DEVICE void store_tile(const LargeProductJob &job, const Task &task, const MatrixSums &sums) {
    const u32 column = task.column + threadIdx.x % 4 * 2;
    const bool is_aligned = u64(job.c) % sizeof(float2) == 0 && job.c_stride % 2 == 0;
    const bool in_pairs = is_aligned && !job.adds && job.b.lines % 2 == 0;
    FOR_UNROLLED (int second = 0; second < 2; second++) {
        const u32 row = task.row + own_row() + 8 * second;
        if (row >= job.a.lines) break;
        float *to = job.c + (u64(task.part) * job.a.lines + row) * job.c_stride + column;
        FOR_UNROLLED (int eighth = 0; eighth < TILE / 8; eighth++, to += 8) {
            const float pair[2] = {sums.at(eighth, second, 0), sums.at(eighth, second, 1)};
            const u32 own = column + 8 * eighth;
            if (in_pairs) {
                if (own < job.b.lines) *reinterpret_cast<float2 *>(to) = make_float2(pair[0], pair[1]);
                continue;
            }
            FOR_UNROLLED (int half = 0; half < 2; half++)
                if (own + half < job.b.lines) to[half] = job.adds ? to[half] + pair[half] : pair[half];
        }
    }
}

DEVICE void multiply_slices(const LargeProductJob &job, const Task &task, Slices &slices) {
    MatrixSums sums;
    FOR_ROLLED (u32 start = task.start; start < task.end; start += SLICE_VALUES) {
        const uint4 *slice = slices.take();
        fence_shared_memory(); // in the warps that bring the slices, it would wait for their loads
        sums.add(slice + COLUMN_PACKETS, slice);
        slices.free_oldest();
    }
    store_tile(job, task, sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) large_product(const __grid_constant__ LargeProductJob job) {
    uint4 *memory = kept_shared_memory();
    Slices slices(memory, reinterpret_cast<u64 *>(memory + Slices::PACKETS));
    if (threadIdx.x == 0) slices.set_up(BRINGING_THREADS, MULTIPLYING_THREADS);
    block_sync();
    if (uniform(threadIdx.x) >= MULTIPLYING_THREADS) {
        lower_registers<88>();
        FOR_ROLLED (u32 index = blockIdx.x; index < Task::count(job); index += gridDim.x)
            bring_slices(job, Task(job, index), slices);
    } else {
        raise_registers<168>();
        FOR_ROLLED (u32 index = blockIdx.x; index < Task::count(job); index += gridDim.x)
            multiply_slices(job, Task(job, index), slices);
    }
}

struct PartsJob {
    const float *parts; // [count][rows][columns]
    float *c;
    alignas(8) u32 count, rows, columns, c_stride, adds;
};

// It takes a thread for each value of c.
extern "C" __global__ void sum_parts(const __grid_constant__ PartsJob job) {
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    const u32 size = job.rows * job.columns;
    if (index >= size) return;
    float &result = job.c[u64(index / job.columns) * job.c_stride + index % job.columns];
    float sum = job.adds ? result : 0;
    for (u32 part = 0; part < job.count; part++) sum += job.parts[part * size + index];
    result = sum;
}
