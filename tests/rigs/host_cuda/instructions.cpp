// Instructions that involve more than one thread.
#include "include/narrow.h"
#include "threads.h"
#include <cstring>

namespace host_cuda {

// Warps. Each lane leaves its operands and waits; the last to come does the work of all.

static void finish_if_all_came(Warp &warp) {
    if (!warp.in_warp || warp.in_warp != warp.live) return;
    warp.instruction(warp);
    warp.ready |= warp.in_warp;
    warp.in_warp = 0;
}

static void together(void (*instruction)(Warp &)) {
    Warp &warp = *self().warp;
    if (warp.in_warp && warp.instruction != instruction) fail("the lanes of a warp are at different instructions");
    warp.instruction = instruction;
    warp.in_warp |= 1u << self().lane;
    if (warp.in_warp != warp.live) return wait_in(warp.in_warp);
    finish_if_all_came(warp);
    if (one_in(32)) yield();
}

unsigned shuffle(unsigned value, unsigned source_lane) {
    Thread &thread = self();
    thread.warp->operands[thread.lane][0] = value;
    thread.warp->operands[thread.lane][1] = source_lane;
    together([](Warp &warp) {
        for (unsigned lane = 0; lane < 32; lane++) {
            unsigned source = warp.operands[lane][1] % 32;
            warp.results[lane] = warp.live >> source & 1 ? warp.operands[source][0] : ~0u;
        }
    });
    return thread.warp->results[thread.lane];
}

template <Operands TYPE> static float element(unsigned word, int half) {
    if (TYPE == Operands::tf32) return float_of(word & ~0x1FFFu);
    return TYPE == Operands::f16 ? from_f16(word >> 16 * half) : from_bf16(word >> 16 * half);
}

// Counted in words, all three shapes have one layout. Lane 4g + t holds words t and t + 4 of rows g and g + 8 and of
// column g, and the sums of those rows in columns 2t and 2t + 1.
template <Operands TYPE> class Tile {
    static constexpr int PER_WORD = TYPE == Operands::tf32 ? 1 : 2;
    using Row = float __attribute__((vector_size(32)));
    Warp &warp;
    float a[16][8 * PER_WORD];

  public:
    explicit Tile(Warp &warp) : warp(warp) {
        if (warp.live != ~0u) fail("a product on tensor cores needs all 32 lanes");
        for (int lane = 0; lane < 32; lane++)
            for (int i = 0; i < 4; i++)
                for (int half = 0; half < PER_WORD; half++) {
                    int k = (lane % 4 + i / 2 * 4) * PER_WORD + half;
                    a[lane / 4 + i % 2 * 8][k] = element<TYPE>(warp.operands[lane][i], half);
                }
    }

    // Adds the product with 8 columns to each lane's four sums from `first_sum` on.
    template <class Word> void multiply(Word word_of_column, int first_sum) {
        Row b[8 * PER_WORD], products[16] = {};
        for (int column = 0; column < 8; column++)
            for (int k = 0; k < 8 * PER_WORD; k++)
                b[k][column] = element<TYPE>(word_of_column(column, k / PER_WORD), k % PER_WORD);
        for (int k = 0; k < 8 * PER_WORD; k++)
            for (int row = 0; row < 16; row++) products[row] += a[row][k] * b[k];
        for (int lane = 0; lane < 32; lane++)
            for (int i = 0; i < 4; i++) {
                float &sum = warp.sums[lane][first_sum + i];
                sum += products[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
                if (sum != sum) sum = float_of(0x7FFFFFFF);
            }
    }
};

template <Operands TYPE> static void multiply(Warp &warp) {
    Tile<TYPE>(warp).multiply([&](int column, int word) { return warp.operands[4 * column + word % 4][4 + word / 4]; },
                              0);
}

void mma(Operands type, float *sum, unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
    static constexpr void (*MULTIPLY[])(Warp &) = {multiply<Operands::f16>, multiply<Operands::bf16>,
                                                   multiply<Operands::tf32>};
    Thread &thread = self();
    unsigned *words = thread.warp->operands[thread.lane];
    words[0] = a0, words[1] = a1, words[2] = a2, words[3] = a3, words[4] = b0, words[5] = b1;
    thread.warp->sums[thread.lane] = sum;
    together(MULTIPLY[(int)type]);
}

// Hopper's matrix instruction, for one warp of the four. A column has 128 bytes of shared memory, and the hardware
// flips bits 4 to 6 of each address by its bits 7 to 9.
template <Operands TYPE> static void multiply_matrix(Warp &warp) {
    const unsigned start = warp.operands[0][4], columns = warp.operands[0][5];
    if (start % 1024 >= 128 || start % 32) fail("a matrix that is misaligned in shared memory");
    const char *shared = warp.block->shared->data;
    Tile<TYPE> tile(warp);
    for (unsigned first = 0; first < columns; first += 8) {
        auto word_of_column = [&](int column, int word) {
            const unsigned offset = start + (first + column) * 128 + 4 * word;
            return *(const unsigned *)(shared + (offset ^ (offset >> 7 & 7) << 4));
        };
        tile.multiply(word_of_column, first / 2);
    }
}

void matrix_product(Operands type, float *sums, const unsigned *rows, const void *columns, unsigned column_count) {
    static constexpr void (*MULTIPLY[])(Warp &) = {multiply_matrix<Operands::f16>, multiply_matrix<Operands::bf16>,
                                                   multiply_matrix<Operands::tf32>};
    Thread &thread = self();
    unsigned *words = thread.warp->operands[thread.lane];
    memcpy(words, rows, 16);
    words[4] = (const char *)columns - thread.warp->block->shared->data;
    words[5] = column_count;
    thread.warp->sums[thread.lane] = sums;
    together(MULTIPLY[(int)type]);
}

// Blocks and clusters. Released lanes count as having yielded, so the scheduler picks who leaves first.

// `waiting` gives a warp's mask of the lanes that wait in this meeting.
template <class Waiting>
static bool release_if_all_came(Meeting &meeting, Block *blocks, unsigned count, Waiting waiting) {
    if (!meeting.arrived || meeting.arrived != meeting.expected) return false;
    meeting.arrived = 0;
    for (Block *block = blocks; block < blocks + count; block++)
        for (Warp *warp = block->warps; warp < block->warps + block->warp_count; warp++) {
            warp->yielded |= std::invoke(waiting, *warp);
            std::invoke(waiting, *warp) = 0;
        }
    note_progress();
    return true;
}

template <class Waiting> static void meet(Meeting &meeting, Block *blocks, unsigned count, Waiting waiting) {
    meeting.arrived++;
    if (release_if_all_came(meeting, blocks, count, waiting)) yield();
    else wait_in(std::invoke(waiting, *self().warp));
}

static Block &own_block() { return *self().warp->block; }

void sync_block() { meet(own_block().meeting, &own_block(), 1, &Warp::in_block); }

void sync_some(unsigned name, unsigned threads) {
    if (!name || name >= NAMED_MEETINGS || threads % 32) fail("a named barrier that the rig lacks");
    Meeting &meeting = own_block().named[name];
    meeting.expected = threads;
    meet(meeting, &own_block(), 1, [=](Warp &warp) -> unsigned & { return warp.in_named[name]; });
}

void sync_cluster() {
    Cluster &cluster = *own_block().cluster;
    meet(cluster.meeting, cluster.blocks, cluster.size, &Warp::in_cluster);
}

void leave_meetings() {
    Block &block = own_block();
    Cluster &cluster = *block.cluster;
    self().warp->live &= ~(1u << self().lane);
    block.meeting.expected--;
    cluster.meeting.expected--;
    finish_if_all_came(*self().warp);
    release_if_all_came(block.meeting, &block, 1, &Warp::in_block);
    release_if_all_came(cluster.meeting, cluster.blocks, cluster.size, &Warp::in_cluster);
}

// Packets in global memory. Yielding only at times keeps loops moving, and is cheaper when no loop spins.

void before_load() {
    if (one_in(4)) yield();
}

void after_store() {
    note_progress();
    if (one_in(16)) yield();
}

// An mbarrier. Bytes may come before they are expected, which leaves `pending_bytes` negative.

struct Barrier {
    static constexpr unsigned VALID = 0xBA44;
    int pending_bytes : 22;
    unsigned arrivals : 10, arrived : 10, phase : 1, mark : 21;

    void count(long bytes) {
        long pending = pending_bytes + bytes;
        if (pending <= -(1 << 20) || pending >= 1 << 20) fail("a barrier's byte count is out of range");
        pending_bytes = pending;
        if (arrived == arrivals && !pending_bytes) arrived = 0, phase ^= 1;
        note_progress();
    }
};

// Where an address in this block's shared memory lies in that of `block`.
static void *mapped(const Block &block, void *address, size_t bytes) {
    size_t offset = (char *)address - own_block().shared->data, size = block.shared->size;
    if (offset >= size || offset + bytes > size) fail("an address outside shared memory");
    if (offset % std::min<size_t>(bytes, 16)) fail("a misaligned address in shared memory");
    return block.shared->data + offset;
}

static Barrier &barrier_in(const Block &block, void *address) {
    auto &barrier = *(Barrier *)mapped(block, address, sizeof(Barrier));
    if (barrier.mark != Barrier::VALID) fail("a barrier that is not initialised");
    return barrier;
}

void barrier_init(void *address, unsigned arrivals) {
    *(Barrier *)mapped(own_block(), address, sizeof(Barrier)) = {0, arrivals, 0, 0, Barrier::VALID};
}

void barrier_expect(void *address, unsigned bytes) {
    Barrier &barrier = barrier_in(own_block(), address);
    if (barrier.arrived == barrier.arrivals) fail("too many arrivals in one phase of a barrier");
    barrier.arrived++;
    barrier.count(bytes);
}

bool barrier_passed(void *address, unsigned parity) {
    if (parity > 1) fail("a parity other than 0 or 1");
    Barrier &barrier = barrier_in(own_block(), address);
    if (barrier.phase == parity) yield();
    return barrier.phase != parity;
}

// It first spoils the target, as a copy in flight would, so that a warp which reads too early gets NaNs.
void bulk_copy(void *to, const void *from, unsigned bytes, void *barrier) {
    if (bytes % 16 || (size_t)from % 16) fail("a misaligned bulk copy");
    memset(mapped(own_block(), to, bytes), 0xFF, bytes);
    if (one_in(2)) yield();
    memcpy(to, from, bytes);
    barrier_in(own_block(), barrier).count(-long(bytes));
}

void send_packet(unsigned rank, void *to, void *barrier, const void *packet) {
    if (one_in(16)) yield();
    Cluster &cluster = *own_block().cluster;
    if (rank >= cluster.size) fail("a packet for a rank outside the cluster");
    Block &target = cluster.blocks[rank];
    if (!target.meeting.expected) fail("a packet for a block that has exited");
    memcpy(mapped(target, to, 16), packet, 16);
    barrier_in(target, barrier).count(-16);
}

} // namespace host_cuda
