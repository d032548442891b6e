// The recurrent weights on the chip, and their product with the group's vectors.
//
// The warps split the rows ROW_WARPS ways and the depth DEPTH_WARPS ways, and leave their sums in shared memory. In a
// warp, lanes 4g to 4g+3 hold rows 2g and 2g+1 of each tile, one packet of each chunk apiece. A dot product does not
// mind the order of its terms, so the tensor cores take these packets just as they lie.
#pragma once
#include "tiling.cuh"

constexpr int FRAGMENTS = 2 * WARP_TILES * WARP_CHUNKS;       // of 16 bytes, in each thread
constexpr int SUM_STRIDE = 16 * ROW_WARPS * WARP_TILES + 4; // free of bank conflicts

// The cell's side of the product.
struct Sums {
    float *sums;

    DEVICE Sums(uint4 *memory, const uint4 *)
        : sums(reinterpret_cast<float *>(memory + SHARED_FRAGMENTS * PRODUCT_THREADS)) {}

    // Other warps do it.
    template <class Exchange> DEVICE void multiply(Exchange &exchange, u32) {
        exchange.stand_by();
        __syncthreads();
    }

    // For a pair of this block's units.
    DEVICE float2 result(int sequence, int gate, int pair) const {
        const float *first = sums + sequence * SUM_STRIDE + gate * UNITS + 2 * pair;
        float2 total = *reinterpret_cast<const float2 *>(first);
        UNROLL for (int part = 1; part < DEPTH_WARPS; part++) {
            const float2 more = *reinterpret_cast<const float2 *>(first + part * BATCH * SUM_STRIDE);
            total.x += more.x, total.y += more.y;
        }
        return total;
    }
};

class Product : public Sums {
    // A fragment is half a packet of both rows. SHARED_FRAGMENTS of them, evenly spread, do not fit in registers.
    uint4 held[FRAGMENTS - SHARED_FRAGMENTS];
    uint4 *overflow;
    const int row_pair = threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
    const int row_warp = product_thread() / 32 % ROW_WARPS, depth_warp = product_thread() / 32 / ROW_WARPS;

    static DEVICE int shared_before(int index) { return index * SHARED_FRAGMENTS / FRAGMENTS; }
    static DEVICE bool is_shared(int index) { return shared_before(index + 1) > shared_before(index); }
    DEVICE uint4 &fragment(int index) {
        return is_shared(index) ? overflow[shared_before(index) * PRODUCT_THREADS] : held[index - shared_before(index)];
    }
    DEVICE uint4 fragment(int chunk, int tile, int half) { return fragment((chunk * WARP_TILES + tile) * 2 + half); }

    DEVICE int first_row(int tile) const { return (row_warp * WARP_TILES + tile) * 16 + 2 * row_pair; }
    DEVICE Slot slot(int sequence, int chunk) const {
        return Slot((depth_warp * WARP_CHUNKS * BATCH + sequence) * 4 + quarter) + chunk * BATCH * 4;
    }
    DEVICE int packet(int chunk) const { return (depth_warp * WARP_CHUNKS + chunk) * 4 + quarter; }
    DEVICE bool has_packet(int chunk) const {
        return ((DEPTH_WARPS - 1) * WARP_CHUNKS + chunk + 1) * 4 <= PACKETS || packet(chunk) < PACKETS;
    }
    DEVICE float *sum_at(int sequence, int tile) const {
        return sums + (depth_warp * BATCH + sequence) * SUM_STRIDE + first_row(tile);
    }

    // fp32 on plain multiply-adds, ACROSS sequences at a time.
    template <class Exchange> DEVICE void multiply_plainly(const Exchange &exchange) {
        NO_UNROLL for (int first = 0; first < BATCH; first += ACROSS) {
            float sum[ACROSS][WARP_TILES][2] = {};
            UNROLL for (int chunk = 0; chunk < WARP_CHUNKS; chunk++) {
                Reads<ACROSS> reads;
                UNROLL for (int i = 0; i < ACROSS; i++)
                    reads.slots[i] = slot(first + i, chunk), reads.used[i] = has_packet(chunk);
                exchange.request(reads);
                exchange.complete(reads);
                UNROLL for (int tile = 0; tile < WARP_TILES; tile++) {
                    const uint4 low = fragment(chunk, tile, 0), high = fragment(chunk, tile, 1);
                    UNROLL for (int i = 0; i < ACROSS; i++) {
                        add_products(sum[i][tile][0], make_uint4(low.x, low.z, high.x, high.z), reads.packets[i]);
                        add_products(sum[i][tile][1], make_uint4(low.y, low.w, high.y, high.w), reads.packets[i]);
                    }
                }
            }
            UNROLL for (int i = 0; i < ACROSS; i++) UNROLL for (int tile = 0; tile < WARP_TILES; tile++) {
                const float kept = quarter % 2 ? sum[i][tile][1] : sum[i][tile][0];
                const float given = quarter % 2 ? sum[i][tile][0] : sum[i][tile][1];
                float total = kept + __shfl_xor_sync(~0u, given, 1);
                total += __shfl_xor_sync(~0u, total, 2);
                if (quarter < 2) sum_at(first + i, tile)[quarter] = total;
            }
        }
    }
    static DEVICE void add_products(float &sum, uint4 a, uint4 b) {
        sum = fmaf(__uint_as_float(a.x), __uint_as_float(b.x), sum);
        sum = fmaf(__uint_as_float(a.y), __uint_as_float(b.y), sum);
        sum = fmaf(__uint_as_float(a.z), __uint_as_float(b.z), sum);
        sum = fmaf(__uint_as_float(a.w), __uint_as_float(b.w), sum);
    }

    // The tensor cores read only the first 11 bits of an fp32 value. Two more products bring in the rest of each side,
    // which keeps fp32's range and nearly all its digits. They have a sum of their own, where they are not rounded away.
    static DEVICE u32 rest_of(u32 bits, u32 mask) {
        return __float_as_uint(__uint_as_float(bits) - __uint_as_float(bits & mask));
    }
    static DEVICE void add_tile(float (&sum)[2][4], uint4 rows, u32 a, u32 b, int half, u32 mask) {
        if (IS_WIDE) {
            const uint4 rests = make_uint4(rest_of(rows.x, mask), rest_of(rows.y, mask), rest_of(rows.z, mask),
                                           rest_of(rows.w, mask));
            Number::mma(sum[1], rows, rest_of(a, mask), rest_of(b, mask));
            Number::mma(sum[0], rows, a, b);
            Number::mma(sum[1], rests, a, b);
        } else {
            Number::mma(sum[HAS_TWO_SUMS ? half : 0], rows, a, b);
        }
    }
    static constexpr bool HAS_TWO_SUMS = IS_WIDE || ACROSS * WARP_TILES <= 2; // few sums would wait on each other
    static DEVICE float total(const float (&sum)[2][4], int at) {
        const bool is_infinite = IS_WIDE && fabsf(sum[0][at]) > __uint_as_float(Number::LARGEST); // its rest is a NaN
        return HAS_TWO_SUMS && !is_infinite ? sum[0][at] + sum[1][at] : sum[0][at];
    }

    // On tensor cores, 8 * ACROSS sequences at a time.
    template <class Exchange> DEVICE void multiply_in_tiles(const Exchange &exchange, u32 round) {
        constexpr int AT_ONCE = Exchange::CHUNKS_AT_ONCE;
        constexpr bool IS_EVEN = BATCH % (8 * ACROSS) == 0;
        NO_UNROLL for (int first = 0; first < BATCH; first += 8 * ACROSS) {
            // Always the same, but the compiler cannot tell. It would keep the weights' rests too, in no registers.
            const u32 mask = 0xFFFFE000 | (round + first) >> 30;
            float sum[ACROSS][WARP_TILES][2][4] = {};
            auto requested = [&](int start) {
                Reads<AT_ONCE * ACROSS> reads;
                reads.count = smaller(AT_ONCE, WARP_CHUNKS - start) * ACROSS;
                UNROLL for (int i = 0; i < AT_ONCE * ACROSS; i++) {
                    const int sequence = first + row_pair, further = i % ACROSS * 8, chunk = start + i / ACROSS;
                    reads.slots[i] = IS_EVEN ? slot(sequence, chunk) + 4 * further : slot(min(sequence + further, BATCH - 1), chunk);
                    reads.used[i] = has_packet(chunk);
                }
                exchange.request(reads);
                return reads;
            };
            auto next = requested(0);
            UNROLL for (int start = 0; start < WARP_CHUNKS; start += AT_ONCE) {
                auto reads = next;
                exchange.complete(reads);
                if (start + AT_ONCE < WARP_CHUNKS) next = requested(start + AT_ONCE); // comes during the products
                UNROLL for (int chunk = 0; chunk < smaller(AT_ONCE, WARP_CHUNKS - start); chunk++) UNROLL for (int half = 0; half < 2; half++) {
                    UNROLL for (int tile = 0; tile < WARP_TILES; tile++) {
                        const uint4 rows = fragment(start + chunk, tile, half);
                        UNROLL for (int i = 0; i < ACROSS; i++) {
                            const uint4 v = reads.packets[chunk * ACROSS + i];
                            add_tile(sum[i][tile], rows, half ? v.z : v.x, half ? v.w : v.y, half, mask);
                        }
                    }
                }
            }
            UNROLL for (int i = 0; i < ACROSS; i++) UNROLL for (int column = 0; column < 2; column++) {
                const int sequence = first + 8 * i + 2 * quarter + column;
                if (!IS_EVEN && sequence >= BATCH) continue;
                UNROLL for (int tile = 0; tile < WARP_TILES; tile++) {
                    const float first_row = total(sum[i][tile], column), second_row = total(sum[i][tile], column + 2);
                    *reinterpret_cast<float2 *>(sum_at(sequence, tile)) = make_float2(first_row, second_row);
                }
            }
        }
    }

  public:
    // `weights` is [DIRECTIONS][GATES_OUT][pairs of rows][chunks][2 halves][4 quarters], from pack_weights.
    DEVICE Product(uint4 *memory, const uint4 *weights) : Sums(memory, weights), overflow(memory + product_thread()) {
        constexpr int ROW_PAIRS = ceil_div(HIDDEN, 2), CHUNKS = ceil_div(PACKETS, 4);
        constexpr bool IS_WHOLE = GATES_OUT * UNITS == 16 * ROW_WARPS * WARP_TILES && HIDDEN % UNITS == 0;
        // Those for shared memory come first, while they can pass through empty registers.
        UNROLL for (int turn = 0; turn < 2; turn++) UNROLL for (int index = 0; index < FRAGMENTS; index++) {
            if (is_shared(index) != (turn == 0)) continue;
            const int half = index % 2, tile = index / 2 % WARP_TILES, chunk = index / 2 / WARP_TILES;
            const int gate = first_row(tile) / UNITS, unit = block_in_group() * UNITS + first_row(tile) % UNITS;
            const u64 row = (blockIdx.y * GATES_OUT + gate) * ROW_PAIRS + unit / 2;
            const uint4 *first = weights + (row * CHUNKS + depth_warp * WARP_CHUNKS) * 8 + quarter;
            const bool exists = (IS_WHOLE || (gate < GATES_OUT && unit < HIDDEN)) && has_packet(chunk);
            fragment(index) = exists ? first[chunk * 8 + half * 4] : make_uint4(0, 0, 0, 0);
        }
    }

    template <class Exchange> DEVICE void multiply(Exchange &exchange, u32 round) {
        exchange.receive(round);
        if constexpr (TENSOR_CORES) multiply_in_tiles(exchange, round);
        else multiply_plainly(exchange);
        __syncthreads();
    }
};
