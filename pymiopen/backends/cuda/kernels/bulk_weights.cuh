// At its start, a block of a bulk tiling cuts its share of the weights into slices.
//
// A thread of the product has lines g and g + 8 of its warp's sixteen. They hold neighbouring rows of the panel, so
// that it can store their sums as a pair. Rows and columns beyond the matrix are zeros.
#pragma once
#include "bulk_memory.cuh"

// The first of a multiplying thread's two rows.
DEVICE int first_panel_row() { return threadIdx.x / 4 * 2; }

// Each thread reads two packets of a pair of rows from every slice. Neighbouring threads read neighbouring addresses:
// along the rows in the forward pass, and across them in the backward pass, which multiplies by the transposed matrix.
class WeightReader {
    static constexpr int ROW_PAIRS = PANEL_ROWS / 2;
    static constexpr int RUN =
        BACKWARD ? 2 : 4; // neighbours with the same rows. Two packets fill a sector of the cache.
    const u32 row_pair = threadIdx.x / RUN % ROW_PAIRS;
    const u32 first_packet = threadIdx.x / RUN / ROW_PAIRS * RUN + threadIdx.x % RUN; // the second is 4 further on
    const u32 row = own_panel() * PANEL_ROWS + 2 * row_pair;
    const u32 gate = row % BLOCK_ROWS / UNITS;
    const u32 unit = row / BLOCK_ROWS * UNITS + row % BLOCK_ROWS % UNITS;
    const Value *const matrix;

    template <bool IS_ALIGNED> static DEVICE Pair pair_at(const Value *from, bool has_first, bool has_second) {
        if (IS_ALIGNED) return has_first ? *reinterpret_cast<const Pair *>(from) : Pair{};
        return Pair::of_bits(has_first ? from[0] : 0, has_second ? from[1] : 0);
    }

    // The same packet of both rows, as words.
    template <bool IS_ALIGNED> DEVICE void read_in_pairs(u32 (&words)[2][4], u32 packet) const {
        const u32 column = packet % GATE_PACKETS * PACKET_VALUES;
        const bool exists = gate < GATES_OUT && packet < PACKETS;
        auto has = [&](int second, int i) { return exists && unit + second < HIDDEN && column + i < HIDDEN; };
        FOR_UNROLLED (int i = 0; i < PACKET_VALUES; i += 2) {
            Pair pairs[2]; // for each row, its values i and i + 1
            if (BACKWARD) {
                const Value *from = matrix + u64(packet / GATE_PACKETS * HIDDEN + column + i) * HIDDEN + unit;
                const Pair left = pair_at<IS_ALIGNED>(from, has(0, i), has(1, i));
                const Pair right = pair_at<IS_ALIGNED>(from + HIDDEN, has(0, i + 1), has(1, i + 1));
                FOR_UNROLLED (int second = 0; second < 2; second++)
                    pairs[second] = Pair::of_bits(left[second], right[second]);
            } else {
                FOR_UNROLLED (int second = 0; second < 2; second++) {
                    const Value *from = matrix + u64(gate * HIDDEN + unit + second) * HIDDEN + column + i;
                    pairs[second] = pair_at<IS_ALIGNED>(from, has(second, i), has(second, i + 1));
                }
            }
            FOR_UNROLLED (int second = 0; second < 2; second++)
                reinterpret_cast<Pair *>(words[second])[i / 2] = pairs[second];
        }
    }

    // The same, where the packets lie whole in memory.
    DEVICE void read_whole(u32 (&words)[2][4], u32 packet) const {
        const bool exists = gate < GATES_OUT && unit < HIDDEN && packet < PACKETS;
        FOR_UNROLLED (int second = 0; second < 2; second++) {
            const uint4 *from = reinterpret_cast<const uint4 *>(matrix + u64(gate * HIDDEN + unit + second) * HIDDEN);
            *reinterpret_cast<uint4 *>(words[second]) = exists ? from[packet] : make_uint4(0, 0, 0, 0);
        }
    }

  public:
    struct Packets {
        alignas(16) u32 words[2][2][4]; // [packet][row]
    };

    DEVICE explicit WeightReader(const Value *matrix) : matrix(matrix) {}

    // Whether all that a thread reads at once is aligned, and lies wholly inside or outside the matrix.
    static constexpr int AT_ONCE = BACKWARD ? 2 : PACKET_VALUES;
    DEVICE bool is_aligned() const { return HIDDEN % AT_ONCE == 0 && u64(matrix) % (AT_ONCE * sizeof(Value)) == 0; }

    // As many of the slices from `first` to `end` as there is room for.
    template <bool IS_ALIGNED, int MOST> DEVICE void read(Packets (&slices)[MOST], u32 first, u32 end) const {
        FOR_UNROLLED (int i = 0; i < MOST; i++)
            FOR_UNROLLED (int k = 0; k < 2; k++) {
                const u32 own = (own_part() * SLICES + first + i) * SLICE_PACKETS + first_packet + 4 * k;
                const u32 packet = first + i < end ? own : PACKETS;
                if (IS_ALIGNED && !BACKWARD) read_whole(slices[i].words[k], packet);
                else read_in_pairs<IS_ALIGNED>(slices[i].words[k], packet);
            }
    }

    DEVICE void write(const Packets &packets, uint4 *slice) const {
        FOR_UNROLLED (int k = 0; k < 2; k++)
            FOR_UNROLLED (int second = 0; second < 2; second++) {
                const uint4 packet = *reinterpret_cast<const uint4 *>(packets.words[k][second]);
                const u32 line = row_pair / 8 * 16 + row_pair % 8 + 8 * second;
                slice[swizzled(line, first_packet + 4 * k)] = TF32 ? nudged(packet) : packet;
            }
    }
};

// The slices whose reads are in flight at once.
template <bool IS_ALIGNED> constexpr int READ_TOGETHER = IS_ALIGNED ? 4 : 1;

// The slices that stay in registers.
struct RegisterSlices {
    Fragments slices[REGISTER_SLICES ? REGISTER_SLICES : 1];

    // They get into the matrix instruction's order by way of shared memory.
    template <bool IS_ALIGNED> DEVICE void load(const WeightReader &reader, uint4 *room) {
        WeightReader::Packets packets[READ_TOGETHER<IS_ALIGNED>];
        FOR_UNROLLED (int slice = 0; slice < REGISTER_SLICES; slice++) {
            if (slice % READ_TOGETHER<IS_ALIGNED> == 0) reader.read<IS_ALIGNED>(packets, slice, REGISTER_SLICES);
            reader.write(packets[slice % READ_TOGETHER<IS_ALIGNED>], room);
            sync_multipliers();
            slices[slice] = Fragments::of(room);
            sync_multipliers();
        }
    }
};

template <bool IS_ALIGNED> DEVICE void pack_slices(const WeightReader &reader, uint4 *held, uint4 *streamed) {
    constexpr int TOGETHER = READ_TOGETHER<IS_ALIGNED>;
    FOR_ROLLED (u32 first = 0; first < OTHER_SLICES; first += TOGETHER) {
        WeightReader::Packets packets[TOGETHER];
        reader.read<IS_ALIGNED>(packets, REGISTER_SLICES + first, SLICES);
        FOR_UNROLLED (int i = 0; i < TOGETHER; i++) {
            const u32 slice = first + i;
            if (slice >= OTHER_SLICES) break;
            if (is_held(slice)) reader.write(packets[i], held + held_before(slice) * WEIGHT_PACKETS);
            else reader.write(packets[i], streamed + (slice - held_before(slice)) * WEIGHT_PACKETS);
        }
    }
}

DEVICE void pack_weights(const WeightSource &source, const SharedMemory &shared, RegisterSlices &in_registers) {
    const WeightReader reader(source.matrices[DIRECTIONS == 2 ? blockIdx.y : 0]);
    if (reader.is_aligned()) {
        pack_slices<true>(reader, shared.held, source.streamed());
        in_registers.load<true>(reader, shared.start);
    } else {
        pack_slices<false>(reader, shared.held, source.streamed());
        in_registers.load<false>(reader, shared.start);
    }
}
